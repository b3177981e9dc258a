"""Weighted sums of networks. A union of units is still one network."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np
from scipy.special import softmax

from rbfflow.builtin.designers.auto.sampling import rare_rows
from rbfflow.builtin.solvers.ridge import (
    hinge_loss,
)
from rbfflow.plugin import (
    Floats,
    HeldOut,
    Network,
    Rows,
    Units,
    balanced_weights,
)

# A member with less than this share of the largest's is not worth the time that it takes to score.
_NEGLIGIBLE = 0.05
_SLOPE_PENALTY = 0.3
# A blend tries every way to deal this many equal shares among its members.
_SHARES = 6


@dataclass(frozen=True, eq=False)
class Member:
    """A network and its held-out outputs. Members that are blended were judged on the same rows."""

    network: Network
    held_out: HeldOut

    @classmethod
    def judged_on(cls, rows: Rows, network: Network, outputs: Floats) -> "Member":
        return cls(network, HeldOut(rows.y, outputs, rows.sample_weight))

    @cached_property
    def hinge_loss(self) -> float:
        return float(
            hinge_loss(self.held_out.y, self.held_out.outputs.T, self.held_out.sample_weight)
        )


def union(networks: Sequence[Network], shares: Floats) -> Network:
    """Build the network whose outputs are the weighted sum of these networks' outputs."""
    return Network(
        Units.joined([network.units for network in networks]),
        np.vstack([s * network.weights for s, network in zip(shares, networks, strict=True)]),
        shares @ np.array([network.bias for network in networks]),
    )


def hinge_shares(members: Sequence[Member], tolerance: float) -> Floats:
    """Return shares that fall by e for each `tolerance` of relative loss above the best's."""
    losses = np.array([member.hinge_loss for member in members])
    return softmax(-losses / (tolerance * losses.min() + 1e-9))


def average(members: Sequence[Member], shares: Floats) -> Member:
    """Take the weighted mean of the members that have a share worth keeping."""
    kept = np.flatnonzero(shares >= _NEGLIGIBLE * shares.max()).tolist()
    return _weighted_sum([members[i] for i in kept], shares[kept] / shares[kept].sum())


def _weighted_sum(members: Sequence[Member], shares: Floats) -> Member:
    outputs = np.tensordot(shares, [member.held_out.outputs for member in members], axes=1)
    network = union([member.network for member in members], shares)
    return Member(network, replace(members[0].held_out, outputs=outputs))


def blend(members: Sequence[Member]) -> Member:
    """Average members of unlike scales as log-odds, under the posterior mean of their shares.

    So the shares are near even when rare rows are few, and near the best mixture when many.
    """
    scaled = [_as_log_odds(member) for member in members]
    parts = product(range(_SHARES + 1), repeat=len(members))
    mixtures = np.array([shares for shares in parts if sum(shares) == _SHARES]) / _SHARES
    return average(scaled, _posterior_mean(scaled, mixtures))


def amended(blended: Member, addition: Member) -> Member:
    """Add to a blend's log-odds as much of `addition` as the held-out rows support."""
    mixtures = np.column_stack([np.ones(_SHARES + 1), np.linspace(0, 1, _SHARES + 1)])
    return _weighted_sum([blended, addition], _posterior_mean([blended, addition], mixtures))


def _posterior_mean(members: Sequence[Member], mixtures: Floats) -> Floats:
    """Average the rows of `mixtures` by their class-balanced likelihood on the held-out rows."""
    y, sample_weight = members[0].held_out.y, members[0].held_out.sample_weight
    outputs = np.array([member.held_out.outputs.T for member in members])
    rivals = outputs - outputs[:, y, np.arange(len(y))][:, None]
    mixed = (np.tensordot(shares, rivals, 1).clip(-50, 50) for shares in mixtures)
    losses = np.array([np.log(np.exp(odds).sum(axis=0)) for odds in mixed])
    return softmax(-rare_rows(y) * losses @ balanced_weights(y, sample_weight)) @ mixtures


def _as_log_odds(member: Member) -> Member:
    """Rescale and shift the outputs for the least class-balanced log loss.

    Newton's method, on one slope and an intercept for each class.
    """
    network, y = member.network, member.held_out.y
    outputs = member.held_out.outputs.T
    outputs = outputs - outputs.mean(axis=0)
    spread = 2 * (outputs - outputs.mean(axis=1, keepdims=True)).std() + 1e-6
    outputs = np.ascontiguousarray(outputs / spread)
    n_classes, counts = len(outputs), np.bincount(y)
    weights = (
        balanced_weights(y, member.held_out.sample_weight)
        * counts[counts > 0].min()
        * np.count_nonzero(counts)
    )
    targets = np.eye(n_classes)[:, y]
    penalty = np.append(_SLOPE_PENALTY, np.full(n_classes, 1e-2))
    fitted = np.zeros(1 + n_classes)
    for _ in range(6):
        p = softmax(fitted[0] * outputs + fitted[1:, None], axis=0)
        errors, mass = (p - targets) * weights, p * weights
        deviations = outputs - (p * outputs).sum(axis=0)
        hessian = np.diag(penalty + np.append(np.vdot(mass, deviations**2), mass.sum(axis=1)))
        hessian[0, 1:] = hessian[1:, 0] = (mass * deviations).sum(axis=1)
        hessian[1:, 1:] -= mass @ p.T
        gradient = np.append(np.vdot(errors, outputs), errors.sum(axis=1)) + penalty * fitted
        fitted -= np.linalg.solve(hessian, gradient)
    # Held-out outputs that rank backward are noise, not a reason to reverse the network.
    slope, shift = max(fitted[0], 1e-2) / spread, fitted[1:]
    held_out = replace(member.held_out, outputs=slope * member.held_out.outputs + shift)
    rescaled = Network(network.units, slope * network.weights, slope * network.bias + shift)
    return Member(rescaled, held_out)
