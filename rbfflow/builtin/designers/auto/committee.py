"""Logistic networks on the same rows, each with its own row weights, fitted side by side.

Every array has the networks as its first axis, so that a small table pays for numpy's calls once.
"""

from dataclasses import dataclass

import numpy as np

from rbfflow.plugin import Floats, Ints, Network, Units

# On the squared weights, against a loss that is summed over the rows.
PENALTY = 1.5
# Low enough to count as zero, and high enough that products of activations stay normal in float32.
LOWEST_EXPONENT = -18.0


@dataclass(frozen=True, eq=False)
class Sample:
    """What a committee is fitted to, in float32.

    Attributes:
        powers: [x, x², 1], of shape (2·features + 1, rows).
        targets: One against the rest, of shape (outputs, rows). Two classes need one output.
        weights: Of shape (networks, 1, rows), and zero for the rows that a network must not see.
    """

    powers: Floats
    targets: Floats
    weights: Floats


@dataclass(frozen=True, eq=False)
class Committee:
    """Networks of equal size. The first unit of each ignores every feature, and so is the bias.

    Attributes:
        centers: Of shape (networks, units, features).
        precisions: 1/d², of the same shape, and zero for the features that a unit ignores.
        weights: Of shape (networks, outputs, units).
    """

    centers: Floats
    precisions: Floats
    weights: Floats

    def activations(self, powers: Floats) -> Floats:
        """Of shape (networks, units, rows)."""
        pulls = self.precisions * self.centers
        constant = (pulls * self.centers).sum(axis=2, keepdims=True)
        return exp_product(np.concatenate([2 * pulls, -self.precisions, -constant], 2), powers)

    def networks(self, columns: Ints, n_features: int) -> list[Network]:
        """As ordinary networks, on a table in which this committee's features are `columns`."""
        networks = []
        for centers, precisions, weights in zip(
            self.centers, self.precisions, self.weights.astype(float), strict=True
        ):
            shape = len(centers) - 1, n_features
            units = Units(np.zeros(shape), np.full(shape, np.inf))
            units.centers[:, columns] = centers[1:]
            with np.errstate(divide="ignore"):
                units.widths[:, columns] = precisions[1:] ** -0.5
            if len(weights) == 1:
                weights = np.vstack([-weights, weights]) / 2
            networks.append(Network(units, weights[:, 1:].T, weights[:, 0]))
        return networks


def penalties(units: int) -> Floats:
    """The penalty on each unit's weight. The bias is all but free."""
    return np.append(1e-3, np.full(units - 1, PENALTY)).astype(np.float32)


def sigmoid(logits: Floats) -> Floats:
    """Several times as fast as scipy's in float32. The bound keeps p(1 − p) above zero."""
    return 1 / (1 + np.exp(-logits.clip(-15, 15)))


def log_loss(logits: Floats, targets: Floats, weights: Floats) -> Floats:
    """Each network's weighted sum."""
    softplus = np.maximum(logits, 0) + np.log(1 + np.exp(-np.minimum(abs(logits), 30)))
    return ((softplus - logits * targets) * weights).sum(axis=(1, 2))


def slopes(logits: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """The loss's downhill slope in each logit, and each row's largest curvature."""
    p = sigmoid(logits)
    return sample.weights * (sample.targets - p), sample.weights * (p * (1 - p)).max(
        1, keepdims=True
    )


def reweigh(weights: Floats, activations: Floats, sample: Sample) -> tuple[Floats, Floats]:
    """A step of Newton's method on the weights, halved until it helps, and the new logits."""
    penalty, logits = penalties(weights.shape[2]), weights @ activations
    residuals, curvature = slopes(logits, sample)
    hessian = (activations * curvature) @ activations.mT + np.diag(penalty)
    step = np.linalg.solve(hessian, (residuals @ activations.mT - penalty * weights).mT).mT
    change = step @ activations

    def objective(length: Floats) -> Floats:
        loss = log_loss(logits + length * change, sample.targets, sample.weights)
        return loss + ((weights + length * step) ** 2 @ penalty).sum(axis=1) / 2

    length = np.ones((len(weights), 1, 1), np.float32)
    before = objective(0 * length)
    for _ in range(8):
        if not (worse := objective(length) > before).any():
            break
        length[worse] /= 2
    return weights + length * step, logits + length * change


def exp_product(coefficients: Floats, powers: Floats) -> Floats:
    """Activations from the coefficients of their exponents, in one product for all networks."""
    exponents = coefficients.reshape(-1, len(powers)) @ powers
    np.exp(exponents.clip(LOWEST_EXPONENT, 0, out=exponents), out=exponents)
    return exponents.reshape(*coefficients.shape[:2], -1)
