"""Which rows to spend time on."""

import numpy as np

from rbfflow.builtin.solvers.ridge import leads
from rbfflow.plugin import Floats, Ints, Rows, equal_shares

_LEAST_DIFFICULTY = 0.1


def rare_rows(y: Ints) -> int:
    """The rows outside the largest class. They, not the total, limit what can be learned."""
    return len(y) - int(np.bincount(y, minlength=1).max())


def difficulty(y: Ints, outputs: Floats) -> Floats:
    """The squared hinge of each row under a ridge network, with a floor that leaves no row out."""
    return np.clip(1 - leads(y, outputs.T), 0, 2) ** 2 + _LEAST_DIFFICULTY


def difficult_sample(
    rows: Rows, odds: Floats, total: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """As `balanced_sample`, drawn by the rows' odds, and how many rows each one drawn stands for.

    This is priority sampling, under which weighted sums are unbiased.
    """
    priority = odds / (1 - rng.random(len(rows)))
    cuts = np.zeros(rows.n_classes)
    for k, share in enumerate(equal_shares(total, rows.counts)):
        if share < rows.counts[k]:
            cuts[k] = -np.partition(-priority[rows.y == k], share)[share]
    drawn = np.flatnonzero(priority > cuts[rows.y])
    return drawn, np.maximum(1, cuts[rows.y[drawn]] / odds[drawn])
