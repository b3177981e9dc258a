"""The rows that the members of the blend are fitted and judged on."""

from dataclasses import replace

import numpy as np

from rbfflow.builtin.solvers.ridge import (
    held_out_classes,
    held_out_weights,
    margins,
)
from rbfflow.plugin import (
    Floats,
    InnerFold,
    Ints,
    Network,
    Rows,
    balanced_sample,
    equal_shares,
)

FOLDS = 5
# With fewer rare rows, growth is cautious and the density network earns a share.
FEW_RARE_ROWS = 150
_LEAST_DIFFICULTY = 0.1


def rare_rows(y: Ints) -> int:
    """Count the rows outside the largest class. They, not the total, limit what can be learned."""
    return len(y) - int(np.bincount(y, minlength=1).max())


def held_out_rows(rows: Rows) -> Rows:
    """Return the rows that members are judged on: all, or those that the inner folds hold out."""
    if rows.inner_folds is None:
        return rows
    X = np.vstack([fold.held_out.X for fold in rows.inner_folds])
    return Rows(X, held_out_classes(rows), rows.n_classes, sample_weight=held_out_weights(rows))


def difficulty(rows: Rows, network: Network) -> Floats:
    """Return each row's squared hinge loss, with a floor so that any row can be drawn."""
    outputs = network.outputs(rows.X, tolerance=_LEAST_DIFFICULTY / 2)
    return np.clip(1 - margins(rows.y, outputs.T), 0, 2) ** 2 + _LEAST_DIFFICULTY


def difficult_sample(
    rows: Rows, odds: Floats, total: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Draw a balanced sample by the rows' odds, with how many rows each one drawn stands for.

    This is priority sampling, under which weighted sums are unbiased.
    """
    priority = odds / (1 - rng.random(len(rows)))
    cuts = np.zeros(rows.n_classes)
    for k, share in enumerate(equal_shares(total, rows.counts)):
        if share < rows.counts[k]:
            cuts[k] = -np.partition(-priority[rows.y == k], share)[share]
    drawn = np.flatnonzero(priority > cuts[rows.y])
    return drawn, np.maximum(1, cuts[rows.y[drawn]] / odds[drawn])


def thinned(rows: Rows, most: int, rng: np.random.Generator) -> tuple[Rows, Ints]:
    """Sample about `most` of the rows, and their inner folds alike. Return their positions too."""

    def part_of(part: Rows, size: int) -> Rows:
        return replace(part.take(balanced_sample(part.y, size, rng)), inner_folds=None)

    sampled = balanced_sample(rows.y, most, rng)
    if rows.inner_folds is None:
        return rows.take(sampled), sampled
    folds = [
        InnerFold(part_of(fold.train, most), part_of(fold.held_out, most // FOLDS))
        for fold in rows.inner_folds
    ]
    return replace(rows.take(sampled), inner_folds=folds), sampled
