"""The contract of a metric."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import softmax

from rbfflow.data.arrays import Floats, Ints
from rbfflow.model.held_out import leads
from rbfflow.plugin.arguments import Predictions, take
from rbfflow.plugin.contracts import check_metric, check_score
from rbfflow.plugin.hookspecs import Metric
from rbfflow.testing.requirements import given, require

_ROWS = 400


def returns_a_valid_score(metric: Metric, columns: Sequence[str]) -> None:
    """Ordinary predictions get a finite number."""
    require(_score(metric, _sample(columns)) is not None, "gave no score for ordinary predictions")
    _score(metric, _sample(columns, classes=3))


def says_which_way_is_better(metric: Metric, columns: Sequence[str]) -> None:
    """It sets `higher_is_better`, and good predictions score no worse than bad ones."""
    check_metric(metric)
    higher = metric.higher_is_better
    good, bad = (_score(metric, _sample(columns, skill=skill)) for skill in (4, -4))
    require(
        good is None or bad is None or good == bad or (good > bad) == higher,
        f"sets higher_is_better to {higher}, but scored good predictions {good} and bad ones {bad}",
    )


def copes_with_awkward_folds(metric: Metric, columns: Sequence[str]) -> None:
    """It copes with an absent class, one answer for all rows, and a single row."""
    usual, none = _sample(columns), np.zeros(_ROWS, dtype=int)
    cases = {
        "no row of the positive class": replace(usual, truth=none),
        "only rows of the positive class": replace(usual, truth=none + 1),
        "the same answer for every row": _predictions(usual.truth, np.eye(2)[none], usual.columns),
        "a single row": take(usual, np.array([0])),
    }
    for case, predictions in cases.items():
        with given(case):
            _score(metric, predictions)


def ignores_the_order_of_rows(metric: Metric, columns: Sequence[str]) -> None:
    """The score is the same in any order of the rows."""
    usual = _sample(columns)
    shuffled = take(usual, np.random.default_rng(0).permutation(_ROWS))
    require(_agree(metric, usual, shuffled), "gave another score for the same rows, shuffled")


def follows_the_positive_class(metric: Metric, columns: Sequence[str]) -> None:
    """The score is the same in any order of the classes."""
    usual = _sample(columns)
    swapped = Predictions(
        classes=usual.classes[::-1],
        positive=0,
        truth=1 - usual.truth,
        predicted=1 - usual.predicted,
        scores=usual.scores[:, ::-1],
        probabilities=usual.probabilities[:, ::-1],
        columns=usual.columns,
    )
    require(
        _agree(metric, usual, swapped),
        "gave another score when the positive class came first. Read predictions.positive",
    )


def leaves_its_input_alone(metric: Metric, columns: Sequence[str]) -> None:
    """It writes into nothing that it was handed."""
    handed, original = _sample(columns), _sample(columns)
    _score(metric, handed)
    require(
        all(map(np.array_equal, vars(handed).values(), vars(original).values())),
        "wrote into the predictions that it was handed, which the other metrics read too",
    )


def _sample(columns: Sequence[str], classes: int = 2, skill: float = 1.5) -> Predictions:
    rng = np.random.default_rng(0)
    truth = np.where(rng.random(_ROWS) < 0.7, 0, rng.integers(1, classes, _ROWS))
    outputs = skill * np.eye(classes)[truth] + rng.normal(size=(_ROWS, classes))
    # Held-out rows keep their places in the whole table as their index.
    frame = pd.DataFrame(rng.lognormal(size=(_ROWS, len(columns))), 3 * np.arange(_ROWS), columns)
    return _predictions(truth, outputs, frame)


def _predictions(truth: Ints, outputs: Floats, columns: pd.DataFrame) -> Predictions:
    return Predictions(
        classes=tuple("abc"[: outputs.shape[1]]),
        positive=1,
        truth=truth,
        predicted=outputs.argmax(axis=1),
        scores=leads(outputs),
        probabilities=softmax(outputs, axis=1),
        columns=columns,
    )


def _score(metric: Metric, predictions: Predictions) -> float | None:
    check_score(score := metric.score(predictions))
    return score


def _agree(metric: Metric, first: Predictions, second: Predictions) -> bool:
    one, other = _score(metric, first), _score(metric, second)
    return one is other if one is None or other is None else math.isclose(one, other, abs_tol=1e-9)


CHECKS = (
    returns_a_valid_score,
    says_which_way_is_better,
    copes_with_awkward_folds,
    ignores_the_order_of_rows,
    follows_the_positive_class,
    leaves_its_input_alone,
)
