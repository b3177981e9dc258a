"""How a network gains units, each on a few features, for sharp boundaries.

A product of Gaussians is a Gaussian. So a new unit is an old one times a bump on one feature, as
in Friedman's MARS, and histograms of the residuals score every such pair.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfflow.builtin.designers.auto import loops
from rbfflow.builtin.designers.auto.bumps import BINS, FAVOR, Bumps
from rbfflow.builtin.designers.auto.grown import PENALTY, Grown, Sample
from rbfflow.plugin import Bools, Floats, Ints

_SEARCHED_ROWS = 16_384
_SHORTLISTED_PER_UNIT = 4
# Each round looks at this share of the features, so that networks on the same rows differ.
_FEATURE_SHARE = 0.8
# A feature that has paid is likelier to pay again: gains count by this power of its use so far.
_HABIT = 0.4
# A unit is dropped once the loss would rise by less than about half of this without it.
_LEAST_WORTH = 0.2


@dataclass(frozen=True, eq=False)
class Stage:
    """What a stage of growth may change.

    Attributes:
        allowed: Which features new units may read.
        required: Which features they must read one of.
        fixed: How many of the first units stay as they are.
        product_favor: What a product's gain counts for, beside a single bump's.
    """

    allowed: Bools
    required: Bools
    fixed: int = 0
    product_favor: float = 1.0

    def favor(self, parents: Ints) -> Floats:
        return np.where(parents > 0, self.product_favor, 1.0)


def extend(
    grown: Grown, sample: Sample, bumps: Bumps, count: int, stage: Stage, rng: np.random.Generator
) -> Grown:
    """Drop the units that do not pay, and add at zero weight the products that promise most."""
    fit = _Fit.of(grown, sample, rng)
    parents, features, shapes = _shortlist(fit, bumps, stage, _SHORTLISTED_PER_UNIT * count, rng)
    new = _products(grown.take(parents), features, bumps, shapes)
    favor = stage.favor(parents) * FAVOR[shapes] * fit.habit[features]
    new = new.take(_select(fit, new, parents, favor, min(count, len(parents))))
    pays = np.append(True, fit.worth >= _LEAST_WORTH)
    pays[: stage.fixed] = True
    return grown.take(np.flatnonzero(pays)).joined(new)


@dataclass(frozen=True, eq=False)
class _Fit:
    """Where a network stands on a run of a sample's rows, from `first` on.

    Attributes:
        activations: Of shape (units, rows).
        residuals: The loss's downhill slope in each output, of shape (outputs, rows).
        curvature: Each row's largest second derivative.
    """

    grown: Grown
    sample: Sample
    first: int
    activations: Floats
    residuals: Floats
    curvature: Floats

    @classmethod
    def of(cls, grown: Grown, sample: Sample, rng: np.random.Generator) -> "_Fit":
        rows = min(len(sample), _SEARCHED_ROWS)
        first = int(rng.integers(len(sample) - rows + 1))
        activations = grown.activations(sample.X, first, rows)
        p, weights = grown.weights.T @ activations, sample.weights[first : first + rows]
        loops.softmax(p)
        residuals = weights * (sample.targets[:, first : first + rows] - p)
        curvature = weights * (p * (1 - p)).max(axis=0)
        return cls(grown, sample, first, activations, residuals, curvature)

    @cached_property
    def worth(self) -> Floats:
        """Twice what the whole sample's loss would rise by without each unit but the bias."""
        masses = loops.masses(self.activations, self.curvature)[1:] * (
            len(self.sample) / len(self.curvature)
        )
        return np.square(self.grown.weights[1:]).sum(axis=1) * masses

    @cached_property
    def habit(self) -> Floats:
        """What each feature's gains count for."""
        use = np.sqrt(self.worth) @ (self.grown.precisions[1:] > 0)
        return (1 + use / (use.mean() + 1e-9)) ** _HABIT


def _shortlist(
    fit: _Fit, bumps: Bumps, stage: Stage, size: int, rng: np.random.Generator
) -> tuple[Ints, Ints, Ints]:
    """The unit, feature and bump of the products that would gain most beside that unit alone."""
    parents, outputs = _draw_parents(fit, rng)
    allowed = rng.permutation(np.flatnonzero(stage.allowed))
    features = allowed[: max(2, round(_FEATURE_SHARE * len(allowed)))]
    if stage.fixed:
        features = np.union1d(features, np.flatnonzero(stage.required))
    gains = _gains(fit, bumps, features, parents, outputs) * FAVOR[:, None]
    best = gains.max(axis=1) * stage.favor(parents) * fit.habit[features, None]
    valid = stage.required[features, None] | ((fit.grown.precisions[parents] > 0) @ stage.required)
    ranked = np.argsort(-best, axis=None, kind="stable")
    feature, parent = np.divmod(ranked[valid.ravel()[ranked]][:size], len(parents))
    return parents[parent], features[feature], gains[feature, :, parent].argmax(axis=1)


def _draw_parents(fit: _Fit, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """Units to try, each for one output: the bias first, then the worthier more often."""
    outputs = len(fit.residuals)
    odds = np.sqrt(np.repeat(fit.worth, outputs) + 1e-6)
    others = outputs + np.argsort(rng.exponential(size=len(odds)) / odds)
    pairs = np.append(rng.permutation(outputs)[: loops.PARENTS // 2], others)
    return np.divmod(pairs[: loops.PARENTS], outputs)


def _gains(fit: _Fit, bumps: Bumps, features: Ints, parents: Ints, outputs: Ints) -> Floats:
    """Of a Newton step on each product, given its parent, as (features, bumps, parents)."""
    sums = np.zeros((len(features), BINS, 2 * loops.PARENTS), np.float32)
    arrays = fit.activations, fit.residuals, fit.curvature
    totals = loops.histograms(
        fit.sample.bins, fit.first, features, bumps.usual, arrays, parents, outputs, sums
    )
    sums[np.arange(len(features)), bumps.usual[features]] = totals - sums.sum(axis=1)
    pulls, masses = slice(len(parents)), slice(loops.PARENTS, loops.PARENTS + len(parents))
    values = bumps.values[features]
    moments, own = values @ sums, totals[masses] + PENALTY
    overlap = moments[..., masses]
    slope = moments[..., pulls] - totals[pulls] / own * overlap
    bend = (values * values) @ sums[..., masses] - overlap**2 / own
    return slope**2 / (np.maximum(bend, 0) + PENALTY)


def _products(parents: Grown, features: Ints, bumps: Bumps, shapes: Ints) -> Grown:
    """Each of these units times a bump, at zero weight."""
    centers, precisions = parents.centers.copy(), parents.precisions.copy()
    cells, factors = (np.arange(len(features)), features), (features, shapes)
    precisions[cells] += bumps.precisions[factors]
    pull = bumps.precisions[factors] / precisions[cells]
    centers[cells] += pull * (bumps.centers[factors] - centers[cells])
    return Grown(centers, precisions, np.zeros_like(parents.weights))


def _select(fit: _Fit, candidates: Grown, parents: Ints, favor: Floats, count: int) -> Ints:
    """Forward selection under the loss's quadratic model, given the bias and all the parents."""
    present = np.union1d(0, parents)
    n, rows = len(present), len(fit.curvature)
    both = np.empty((n + len(parents), rows), np.float32)
    fit.activations.take(present, axis=0, out=both[:n], mode="clip")
    loops.activate(fit.sample.X, fit.first, candidates.cells, both[n:])
    pulls = both[n:] @ fit.residuals.T
    both *= np.sqrt(fit.curvature)
    gram = both @ both.T
    explained = gram[n:, :n] @ np.linalg.solve(gram[:n, :n] + PENALTY * np.eye(n), gram[:n, n:])
    return loops.select(gram[n:, n:] - explained, pulls, favor, PENALTY, count)
