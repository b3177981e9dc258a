"""The contract of a resampler."""

import copy
from typing import Any

import numpy as np

from rbfflow.plugin.arguments import Rows
from rbfflow.plugin.contracts import check_resampled
from rbfflow.plugin.hookspecs import Resampler
from rbfflow.testing import samples
from rbfflow.testing.requirements import given, require, require_repeated, require_unchanged


def returns_valid_rows(resampler: Resampler) -> None:
    """It returns finite rows of every class."""
    for rows in samples.ordinary():
        _resample(resampler, rows)


def copes_with_awkward_rows(resampler: Resampler) -> None:
    """It copes with the same awkward rows as a designer."""
    for case, rows in samples.awkward().items():
        with given(case):
            _resample(resampler, rows)


def repeats_with_the_same_seed(resampler: Resampler) -> None:
    """Two calls with the same seed give the same arrays."""
    first, second = (_resample(resampler, samples.overlapping()).X for _ in range(2))
    require_repeated([first], [second], "an option named random_state")


def leaves_its_input_alone(resampler: Resampler) -> None:
    """It writes into nothing that it was handed."""
    _resample(resampler, rows := samples.overlapping())
    require_unchanged(rows, samples.overlapping())


def keeps_rows_with_their_labels(resampler: Resampler) -> None:
    """Each row comes back under its own label."""
    rows = samples.blobs(60, 20, spread=0.12)
    resampled = _resample(resampler, rows)
    nearer_class = resampled.X.mean(axis=1) > 0.5
    require(
        np.average(nearer_class == resampled.y, weights=resampled.weights) >= 0.8,
        "returned rows that lie among another class than the one that they are labeled with",
    )


def _resample(resampler: Resampler, rows: Rows) -> Rows:
    seeded: Any = copy.deepcopy(resampler)
    if getattr(seeded, "random_state", 0) is None:
        seeded.random_state = 0
    result = seeded.fit_resample(rows.X, rows.y)
    check_resampled(result, rows)
    return Rows(result[0], result[1], rows.n_classes)


CHECKS = (
    returns_valid_rows,
    copes_with_awkward_rows,
    repeats_with_the_same_seed,
    leaves_its_input_alone,
    keeps_rows_with_their_labels,
)
