"""Weighted sums of networks. A union of units is still one network."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import log_softmax, softmax

from rbfflow.builtin.designers.auto.sampling import rare_rows
from rbfflow.builtin.solvers.ridge import hinge_loss
from rbfflow.plugin import Floats, HeldOut, Network, Units

# A member with less than this share of the largest's is not worth the time that it takes to score.
_NEGLIGIBLE = 0.05
_SLOPE_PENALTY = 0.3
_TEMPERATURE = 0.3


@dataclass(frozen=True, eq=False)
class Member:
    """A network and its honest outputs. Members that are blended were judged on the same rows."""

    network: Network
    held_out: HeldOut

    @cached_property
    def hinge_loss(self) -> float:
        return float(hinge_loss(self.held_out.y, self.held_out.outputs.T))


def union(networks: Sequence[Network], shares: Floats) -> Network:
    """The network whose outputs are the weighted sum of these networks' outputs."""
    return Network(
        Units(
            np.vstack([network.units.centers for network in networks]),
            np.vstack([network.units.widths for network in networks]),
        ),
        np.vstack([s * network.weights for s, network in zip(shares, networks, strict=True)]),
        shares @ np.array([network.bias for network in networks]),
    )


def hinge_shares(members: Sequence[Member], tolerance: float) -> Floats:
    """Shares that fall by e for each `tolerance` of relative loss above the best member's."""
    losses = np.array([member.hinge_loss for member in members])
    return softmax(-losses / (tolerance * losses.min() + 1e-9))


def average(members: Sequence[Member], shares: Floats) -> Member:
    """The weighted mean of the members that have a share worth keeping."""
    kept = np.flatnonzero(shares >= _NEGLIGIBLE * shares.max()).tolist()
    members, shares = [members[i] for i in kept], shares[kept] / shares[kept].sum()
    outputs = np.tensordot(shares, [member.held_out.outputs for member in members], axes=1)
    network = union([member.network for member in members], shares)
    return Member(network, HeldOut(members[0].held_out.y, outputs))


def blend(members: Sequence[Member]) -> Member:
    """Average members of unlike scales as log-odds, trusting a lead more as the rows grow."""
    scaled, losses = zip(*map(_as_log_odds, members), strict=True)
    evidence = np.sqrt(rare_rows(members[0].held_out.y))
    return average(scaled, softmax(-evidence * np.array(losses) / _TEMPERATURE))


def _as_log_odds(member: Member) -> tuple[Member, float]:
    """Rescale and shift the outputs for the least class-balanced log loss, which is returned too.

    Newton's method, on one slope and an intercept for each class.
    """
    network, y = member.network, member.held_out.y
    outputs = member.held_out.outputs.T
    outputs = outputs - outputs.mean(axis=0)
    spread = 2 * (outputs - outputs.mean(axis=1, keepdims=True)).std() + 1e-6
    outputs = np.ascontiguousarray(outputs / spread)
    n_classes, counts = len(outputs), np.bincount(y)
    weights = counts[counts > 0].min() / counts[y]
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
    held_out = HeldOut(y, slope * member.held_out.outputs + shift)
    loss = -(log_softmax(held_out.outputs.T, axis=0) * targets).sum(axis=0) @ weights
    rescaled = Network(network.units, slope * network.weights, slope * network.bias + shift)
    return Member(rescaled, held_out), float(loss / weights.sum())
