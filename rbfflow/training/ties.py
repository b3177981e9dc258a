"""Make held-out scores tie where the model's own do.

In a table of few columns, many rows are equal and a threshold flags all of them or none. Their
held-out scores come from slightly different fits, so a threshold set on those would seem to flag
any share that was asked for.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.sampling import balanced_sample
from rbfflow.model.held_out import ValidationScores, share_out

_MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 1_000, 20_000, 1_000_000


def sample_rows(y: Ints, width: int) -> Ints:
    """Draw the training rows among which to look for frequent ones."""
    size = np.clip(_MAX_CELLS // width, _MIN_ROWS, _MAX_ROWS)
    return balanced_sample(y, size, np.random.default_rng(0))


def restore_ties(
    scores: ValidationScores,
    X: Floats,
    y: Ints,
    sample_weight: Floats | None,
    outputs_of: Callable[[Floats], Floats],
) -> ValidationScores:
    """Give each frequent row's share of the held-out scores the output that the model gives it.

    A row is frequent if it occurs over 1.5·√n times in n. Its copies then matter to an alert rate
    more than sampling error does, and no single one of them has much say in the fit.

    Args:
        X: The encoded rows of `sample_rows`, with their `y` and weights.
        outputs_of: The model's outputs for encoded rows, on the scale of `scores`.
    """
    # Unlike a matrix product, this rounds equal rows alike.
    keys = np.einsum("ij,j->i", X, np.random.default_rng(0).random(X.shape[1]))
    _, first, kinds, sizes = np.unique(keys, True, True, True)
    frequent = np.flatnonzero(sizes > 1.5 * np.sqrt(len(X)))
    if not len(frequent):
        return scores
    outputs, own = scores.outputs.astype(np.float64), outputs_of(X[first[frequent]])
    shares = share_out(scores.sampled, y, sample_weight)
    for label in np.flatnonzero(scores.sampled):
        # Held-out scores do not say which rows they are of, so the nearest of the class are taken.
        free = np.flatnonzero(scores.y == label)
        amounts = np.bincount(kinds, shares * (y == label))[frequent]
        counts = np.diff(amounts.cumsum().round(), prepend=0).astype(int)
        for output, count in zip(own, counts, strict=True):
            free = free[np.argsort(((outputs[free] - output) ** 2).sum(axis=1), kind="stable")]
            outputs[free[:count]], free = output, free[count:]
    return replace(scores, outputs=outputs)
