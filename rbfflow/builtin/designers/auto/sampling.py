"""Which rows to spend time on."""

import numpy as np

from rbfflow.builtin.solvers.ridge import leads, sample_per_class
from rbfflow.plugin import Floats, Ints, Rows

_LEAST_DIFFICULTY = 0.1


def rare_rows(y: Ints) -> int:
    """The rows outside the largest class. They, not the total, limit what can be learned."""
    return len(y) - int(np.bincount(y, minlength=1).max())


def even_shares(counts: Ints, total: int) -> Ints:
    """`total` split evenly among the classes. What a small class cannot use goes to the others."""
    shares = np.zeros_like(counts)
    for done, k in enumerate(np.argsort(counts, kind="stable")):
        shares[k] = min(counts[k], (total - shares.sum()) // (len(counts) - done))
    return shares


def even_sample(rows: Rows, total: int, rng: np.random.Generator) -> Ints:
    """The positions of about `total` rows: all of the small classes, and some of the others."""
    return sample_per_class(rows.y, max(1, even_shares(rows.counts, total).max()), rng)


def difficulty(y: Ints, outputs: Floats) -> Floats:
    """The squared hinge of each row under a ridge network, with a floor that leaves no row out."""
    return np.clip(1 - leads(y, outputs.T), 0, 2) ** 2 + _LEAST_DIFFICULTY


def difficult_sample(
    rows: Rows, odds: Floats, total: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """As `even_sample`, drawn by the rows' odds, and how many rows each one drawn stands for.

    This is priority sampling, under which weighted sums are unbiased.
    """
    priority = odds / (1 - rng.random(len(rows)))
    cuts = np.zeros(rows.n_classes)
    for k, share in enumerate(even_shares(rows.counts, total)):
        if share < rows.counts[k]:
            cuts[k] = -np.partition(-priority[rows.y == k], share)[share]
    drawn = np.flatnonzero(priority > cuts[rows.y])
    return drawn, np.maximum(1, cuts[rows.y[drawn]] / odds[drawn])
