"""Ridge networks whose units share their widths, for smooth boundaries."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.spatial.distance import cdist

from rbfflow.builtin.designers.auto.blending import Member, hinge_shares
from rbfflow.builtin.designers.auto.sampling import difficulty, rare_rows
from rbfflow.builtin.solvers.ridge import fit_ridge, held_out_classes
from rbfflow.plugin import (
    Floats,
    HeldOut,
    Network,
    Problem,
    Rows,
    Units,
    equal_shares,
    parallel_map,
)

# Each round tries these multiples of a sharpness: the exponent at the typical distance.
_STEPS = np.array([0.2, 1, 5])
_FIRST_SHARPNESS = 0.5
_MIN_CENTERS = 100
_MANY_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A fitted network, with its outputs on the training rows and their slopes in the features."""

    member: Member
    outputs: Floats
    slopes: Floats


def ridge_members(
    rows: Rows, size: int, penalty: float | None, balance: float, rng: np.random.Generator
) -> Iterator[Member]:
    """Three rounds of three widths, the last with `size` centers. Each learns from the one before.

    It stretches the features by their relevance, centers its widths on the best so far, and draws
    its centers from the difficult rows.
    """
    odds: Floats = np.ones(len(rows))
    relevance, sharpness = np.ones(rows.X.shape[1]), _FIRST_SHARPNESS
    # Relevance learned from fewer rows than features is mostly noise, and would flatter the
    # held-out outputs, so it is flattened.
    trust = min(1, rare_rows(held_out_classes(rows)) / len(relevance))
    early = min(size, max(_MIN_CENTERS, size // 3))
    for count in (early, early, size):
        centers = _draw_centers(rows, count, odds, rng)
        with np.errstate(divide="ignore"):
            widths = typical_distance(rows.X, centers, relevance) / relevance
        layers = [
            Units(centers, np.tile(widths / np.sqrt(sharpness * step), (len(centers), 1)))
            for step in _STEPS
        ]
        with parallel_map(len(rows) >= _MANY_ROWS) as mapped:
            fits = list(mapped(partial(_fit, rows, penalty, balance), layers))
        members = [fit.member for fit in fits]
        yield from members

        shares = hinge_shares(members, tolerance=0.2)
        sharpness *= float(np.prod(_STEPS**shares))
        odds = difficulty(rows.y, np.tensordot(shares, [fit.outputs for fit in fits], 1))
        slopes = sum(s * step * f.slopes for s, step, f in zip(shares, _STEPS, fits, strict=True))
        steepness = np.sqrt(rows.weights @ np.square(slopes)) * relevance
        if steepness.max() > 0:
            relevance = (steepness / steepness.max()) ** trust
            relevance[relevance < 1e-6] = 0


def _fit(rows: Rows, penalty: float | None, balance: float, units: Units) -> _Fitted:
    activations = units.activations(rows.X)
    fit = fit_ridge(Problem(rows, units, activations), penalty, balance=balance)
    outputs = activations @ fit.weights + fit.bias
    # Up to the widths, the gradient of each row's own output is Σ wφ·(c − x).
    activations *= fit.weights.T[rows.y]
    slopes = activations @ units.centers - activations.sum(axis=1, keepdims=True) * rows.X
    # With no inner folds to judge on, the training outputs must choose among the widths.
    held_out = fit.held_out or HeldOut(rows.y, outputs)
    return _Fitted(Member(Network(units, fit.weights, fit.bias), held_out), outputs, slopes)


def _draw_centers(rows: Rows, size: int, odds: Floats, rng: np.random.Generator) -> Floats:
    """Rows drawn by their odds, as equally among the classes as their counts allow."""
    order = np.argsort(rng.exponential(size=len(rows)) / odds)
    shares = equal_shares(size, rows.counts)
    return rows.X[np.concatenate([order[rows.y[order] == k][:n] for k, n in enumerate(shares)])]


def typical_distance(X: Floats, centers: Floats, relevance: Floats | float = 1) -> float:
    """The median distance between a row and a center that differ, in stretched features."""
    squares = cdist(X[:: 1 + len(X) // 64] * relevance, centers * relevance, "sqeuclidean")
    squares = squares[squares > 1e-12]
    return float(np.sqrt(np.median(squares))) if len(squares) else 1.0
