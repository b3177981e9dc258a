"""The rows that the checks hand to resamplers, designers and solvers."""

from dataclasses import replace

import numpy as np

from rbfflow.plugin.arguments import Context, InnerFold, Rows


def context() -> Context:
    return Context(np.random.default_rng(0))


def blobs(*counts: int, spread: float = 0.07, features: int = 3) -> Rows:
    """Make a round cloud for each class, in shuffled order. By default they barely touch."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = np.linspace(0.2, 0.8, len(counts))[y, None] + rng.normal(0, spread, (len(y), features))
    names = tuple((f"x{column}",) for column in range(features))
    return Rows(X, y, len(counts), classes=tuple(map(str, range(len(counts)))), names=names)


def overlapping() -> Rows:
    return blobs(60, 20, spread=0.4)


def constrained() -> Rows:
    """Make easy rows with a rising first column, and a falling second one that the data defy."""
    return replace(blobs(60, 30), directions={0: 1, 1: -1})


def noise() -> Rows:
    """Make rows that lie far apart, whose features do not predict their classes."""
    return blobs(60, 60, spread=100, features=10)


def ordinary() -> list[Rows]:
    """Make tables of two classes with the minority last and first, and one of three classes."""
    return [overlapping(), blobs(15, 60, spread=0.3), blobs(40, 15, 25, spread=0.2)]


def awkward() -> dict[str, Rows]:
    """Make the edge cases that real tables come to once encoded, by description."""
    constant, repeated = overlapping(), overlapping()
    constant.X[:, 1] = 0
    repeated.X[:] = repeated.X > 0.5
    return {
        "a constant column": constant,
        "a few distinct rows, repeated": repeated,
        "a single feature": blobs(40, 12, spread=0.3, features=1),
        "more features than rows": blobs(12, 8, spread=0.3, features=30),
        "a class of one row": blobs(30, 1),
        "inner folds, one of which holds out a single class": _folded(overlapping()),
        "too few rows for any inner fold": replace(blobs(18, 2), inner_folds=()),
    }


def _folded(rows: Rows) -> Rows:
    every = np.arange(len(rows))
    parts = (every[::3], np.flatnonzero((every % 3 == 1) & (rows.y == 0)))
    folds = [InnerFold(rows.take(np.setdiff1d(every, part)), rows.take(part)) for part in parts]
    return replace(rows, inner_folds=folds)
