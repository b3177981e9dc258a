"""Networks grown a few units at a time, each unit on a few features, for sharp boundaries.

A product of Gaussians is a Gaussian. So a new unit is an old one times a bump on one feature, as
in Friedman's MARS, and three matrix products score every such pair against the residuals.
"""

from dataclasses import dataclass, replace

import numpy as np

from rbfflow.builtin.designers.auto.bumps import Bumps
from rbfflow.builtin.designers.auto.committee import (
    PENALTY,
    Committee,
    Sample,
    log_loss,
    reweigh,
    slopes,
)
from rbfflow.builtin.designers.auto.descent import descend
from rbfflow.plugin import Bools, Floats, Ints

_PARENTS_TRIED = 60
_SHORTLISTED_PER_UNIT = 6
# There are many more products than single bumps, so more of them look good by chance.
_PRODUCT_DISCOUNT = 0.8
# Growth stops after this many rounds that each gained less than this share of the held-out loss.
_PATIENCE, _LEAST_GAIN = 3, 0.003


@dataclass(frozen=True)
class Effort:
    """The most rows and rounds to grow on, and each round's new units and steps of descent."""

    rows: int
    rounds: int
    units: int
    steps: int

    @classmethod
    def for_rare_rows(cls, rare: int) -> "Effort":
        return cls(
            rows=min(150 + 15 * rare, 12_000),
            rounds=int(np.clip(np.sqrt(rare), 3, 30)),
            units=int(np.clip(0.6 * np.sqrt(rare), 8, 16)),
            steps=int(np.clip(rare / 10, 8, 60)),
        )


def grow(
    sample: Sample, judging: Floats, effort: Effort, rng: np.random.Generator
) -> tuple[Committee, list[float]]:
    """The committee at its best round, and each round's loss under the row weights `judging`."""
    features = len(sample.powers) // 2
    bumps = Bumps.covering(sample.powers[:features])
    blank = np.zeros((len(judging), 1, features), np.float32)
    hits, total = (sample.weights * sample.targets).sum(axis=2), sample.weights.sum(axis=2)
    committee = best = Committee(blank, blank, np.log((hits + 1) / (total - hits + 1))[..., None])
    activations = committee.activations(sample.powers)
    logits: Floats = committee.weights @ activations
    losses: list[float] = []
    stale = 0
    while len(losses) < effort.rounds and stale < _PATIENCE:
        fit = _Fit(activations, *slopes(logits, sample))
        committee = _extend(committee, fit, bumps, effort.units, rng)
        committee = descend(committee, sample, effort.steps, int(rng.integers(1 << 16)))
        activations = committee.activations(sample.powers)
        weights, logits = reweigh(committee.weights, activations, sample)
        committee = replace(committee, weights=weights)
        least = min(losses, default=np.inf)
        losses.append(float(log_loss(logits, sample.targets, judging).sum() / judging.sum()))
        best = committee if losses[-1] < least else best
        stale = 0 if losses[-1] < least * (1 - _LEAST_GAIN) else stale + 1
    return best, losses


@dataclass(frozen=True, eq=False)
class _Fit:
    """Where a committee stands: arrays of shape (networks, units or outputs or 1, rows)."""

    activations: Floats
    residuals: Floats
    curvature: Floats


def _extend(
    committee: Committee, fit: _Fit, bumps: Bumps, count: int, rng: np.random.Generator
) -> Committee:
    """Add to each network, at zero weight, the products of a unit and a bump that promise most."""
    each = np.arange(len(fit.activations))[:, None]
    parents, factors = _shortlist(fit, bumps, _SHORTLISTED_PER_UNIT * count, rng)
    candidates = fit.activations[each, parents] * bumps.values[factors]
    chosen = _select(fit, candidates, parents > 0, min(count, candidates.shape[1]))
    parents, factors = parents[each, chosen], factors[each, chosen]

    centers, precisions = committee.centers[each, parents], committee.precisions[each, parents]
    cells = each, np.arange(chosen.shape[1]), bumps.features[factors]
    precisions[cells] += bumps.precisions[factors]
    pull = bumps.precisions[factors] / precisions[cells]
    centers[cells] += pull * (bumps.centers[factors] - centers[cells])
    weights = np.zeros((*committee.weights.shape[:2], chosen.shape[1]), np.float32)
    return Committee(
        np.concatenate([committee.centers, centers], axis=1),
        np.concatenate([committee.precisions, precisions], axis=1),
        np.concatenate([committee.weights, weights], axis=2),
    )


def _shortlist(fit: _Fit, bumps: Bumps, size: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
    """The pairs of a unit and a bump whose product would gain most beside that unit alone."""
    networks, units, rows = fit.activations.shape
    outputs = fit.residuals.shape[1]
    # The bias is tried for every output, and a few other units for one output each.
    pairs = np.append(np.arange(outputs), outputs + rng.permutation((units - 1) * outputs))
    tried, output = np.divmod(pairs[: _PARENTS_TRIED + 2 * (outputs - 1)], outputs)
    parents = fit.activations[:, tried]
    pull = (parents * fit.residuals[:, output]).reshape(-1, rows)
    mass = (parents * parents * fit.curvature).reshape(-1, rows)
    own, overlap = mass.sum(axis=1, keepdims=True) + PENALTY, mass @ bumps.values.T
    slope = pull @ bumps.values.T - pull.sum(axis=1, keepdims=True) * overlap / own
    bend = np.maximum(mass @ bumps.squares.T - overlap**2 / own, 0) + PENALTY
    gains = (slope**2 / bend).reshape(networks, len(tried), -1)
    gains[:, tried > 0] *= _PRODUCT_DISCOUNT
    # Each network all but ignores half of the features in each round, so that the networks differ.
    gains *= rng.choice([0.01, 1], (networks, 1, bumps.features[-1] + 1))[..., bumps.features]
    gains = gains.reshape(networks, -1)
    size = min(size, gains.shape[1])
    parent, factor = np.divmod(np.argpartition(-gains, size - 1)[:, :size], len(bumps.values))
    return tried[parent], factor


def _select(fit: _Fit, candidates: Floats, is_product: Bools, count: int) -> Ints:
    """Forward selection under the loss's quadratic model, given the units already there."""
    weighted, present = candidates * fit.curvature, fit.activations
    cross = present @ weighted.mT
    hessian = (present * fit.curvature) @ present.mT + PENALTY * np.eye(present.shape[1])
    gram = weighted @ candidates.mT + PENALTY * np.eye(candidates.shape[1])
    gram -= cross.mT @ np.linalg.solve(hessian, cross)
    pulls = (candidates @ fit.residuals.mT).astype(np.float64)
    favor = np.where(is_product, _PRODUCT_DISCOUNT, 1.0)
    each, chosen = np.arange(len(gram)), []
    for _ in range(count):
        bends = np.maximum(gram.diagonal(axis1=1, axis2=2), PENALTY)
        best = (favor * ((pulls**2).sum(axis=2) + 1e-12) / bends).argmax(axis=1)
        chosen.append(best)
        favor[each, best] = -1
        shares = (gram[each, best] / bends[each, best, None])[..., None]
        pulls -= shares * pulls[each, best][:, None]
        gram -= shares * gram[each, best][:, None]
    return np.array(chosen).T
