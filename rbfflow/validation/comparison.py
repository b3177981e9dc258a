"""Compare a model with chance, with baselines on the same folds, and with another model."""

from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import stats

from rbfflow.data.arrays import Floats
from rbfflow.plugin.arguments import Predictions
from rbfflow.validation import baselines
from rbfflow.validation.cross_validation import CrossValidation
from rbfflow.validation.scores import CVScores, Metrics, Scored, score
from rbfflow.validation.significance import (
    CONFIDENCE,
    Interval,
    chance_p_value,
    corrected_error,
    interval,
    joint_chance_p_value,
    paired_gains,
)

# The first two judge the ranking. The G-mean judges the threshold too, which no baseline tunes.
_METRICS = ("roc_auc", "average_precision", "gmean")
# Stricter than the usual 0.05, since folds learn from each other's rows and so share their luck.
_CHANCE_SIGNIFICANCE = 0.01
_MAX_TESTED_CLASSES = 20
_MIN_FOLDS_FOR_T = 3


class Comparison(BaseModel):
    """A model against a baseline or another model on one metric, over the same rows.

    Attributes:
        baseline: The baseline or the other model.
        metric: The metric's name.
        score: The baseline's mean score.
        difference: The model's score less the baseline's.
        interval: The difference's 95% interval, within the possible range of −1 to 1.
        verdict: Whether the model is better or worse than the baseline.
    """

    baseline: str
    metric: str
    score: float
    difference: float
    interval: Interval
    verdict: Literal["better", "worse", "no clear difference"]


def beats_chance(predictions: Predictions) -> bool:
    """Test whether rows are ranked better than by luck: those of any one class, or of all."""
    counts = np.bincount(predictions.truth)
    present = np.argsort(-counts)[: np.count_nonzero(counts)]
    if len(present) == 2:
        return chance_p_value(replace(predictions, positive=present[0])) < _CHANCE_SIGNIFICANCE
    tested, level = present[:_MAX_TESTED_CLASSES], _CHANCE_SIGNIFICANCE / 2
    p_values = (chance_p_value(replace(predictions, positive=label)) for label in tested)
    any_class = any(p < level / len(tested) for p in p_values)
    return any_class or joint_chance_p_value(predictions) < level


def chance_note(cv_scores: CVScores) -> str:
    """Word the warning for a model that does not beat chance."""
    auc = cv_scores.means["roc_auc"]
    figure = "" if auc is None else f" Its ROC AUC is {auc:.2f}, where guessing gets 0.50."
    return (
        f"The model is no better than chance, as far as the held-out rows can tell.{figure} "
        "Do not rely on it: it needs more informative columns, or more rows."
    )


def compare(cv: CrossValidation, cv_scores: CVScores, baseline: str) -> list[Comparison]:
    """Fit the baseline on every fold, and compare the model with it on each metric."""
    metrics = {name: cv.metrics[name] for name in _METRICS}
    theirs = [
        baselines.run_fold(baseline, cv.dataset, cv.training_set, fold, metrics, cv.seed + 1 + n)[0]
        for n, fold in enumerate(cv.folding.folds)
    ]
    comparisons = (_compare(cv, cv_scores, theirs, baseline, metric) for metric in _METRICS)
    return [comparison for comparison in comparisons if comparison is not None]


def _compare(
    cv: CrossValidation, cv_scores: CVScores, theirs: list[Scored], baseline: str, metric: str
) -> Comparison | None:
    """Compare on one metric: by a corrected t interval or, with few folds, by the bootstrap."""
    pairs = zip(cv_scores.folds, theirs, strict=True)
    scores = np.array([[side.scores[metric] for side in pair] for pair in pairs], np.float64)
    folds = np.flatnonzero(~np.isnan(scores).any(axis=1)).tolist()
    if not folds:
        return None
    differences = scores[folds, 0] - scores[folds, 1]
    if len(folds) >= _MIN_FOLDS_FOR_T:
        error = corrected_error(differences, cv.folding.held_out_ratio)
        half_width = error * stats.t.isf((1 - CONFIDENCE) / 2, len(folds) - 1)
        low, high = differences.mean() - half_width, differences.mean() + half_width
    else:
        gains = [_resampled_gains(cv, n, cv_scores.folds[n], theirs[n], metric) for n in folds]
        if not (count := min(map(len, gains))):
            return None
        means = np.mean([each[:count] for each in gains], axis=0)
        low, high = np.quantile(means, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return _comparison(baseline, metric, scores[folds, 1].mean(), differences.mean(), (low, high))


def compare_on_rows(
    ours: Predictions, theirs: Predictions, name: str, metrics: Metrics
) -> list[Comparison]:
    """Compare two trained models' predictions for the same rows, by the bootstrap."""
    comparisons = []
    for metric in _METRICS:
        own, other = (score(side, metrics[metric]) for side in (ours, theirs))
        gains = paired_gains(ours, theirs, metrics[metric], seed=0)
        if own is not None and other is not None and len(gains):
            bounds = interval(np.append(own - other, gains))
            comparisons.append(_comparison(name, metric, other, own - other, bounds))
    return comparisons


def _comparison(
    baseline: str, metric: str, theirs: float, difference: float, bounds: Interval
) -> Comparison:
    low, high = bounds
    return Comparison(
        baseline=baseline,
        metric=metric,
        score=theirs,
        difference=difference,
        interval=(max(low, -1.0), min(high, 1.0)),
        verdict="better" if low > 1e-9 else "worse" if high < -1e-9 else "no clear difference",
    )


def _resampled_gains(
    cv: CrossValidation, index: int, ours: Scored, theirs: Scored, metric: str
) -> Floats:
    rows = cv.folding.folds[index].held_out
    blank = pd.DataFrame(index=range(len(rows)))
    first, second = (replace(side.predictions, columns=blank) for side in (ours, theirs))
    return paired_gains(first, second, cv.metrics[metric], cv.seed + index)
