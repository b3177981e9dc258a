"""The figures by which a scorecard is validated: Gini, KS and a table of score bands."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import auc, roc_curve

from rbfflow.plugin.arguments import Predictions
from rbfflow.validation.scores import CVScores

_BANDS = 10


@dataclass(frozen=True)
class ScoreBand:
    """The rows whose probability of the positive class lies from `low` to `high`.

    Attributes:
        share: Their share of all rows.
        expected: Their mean probability.
        actual: The share of them that are positive.
        caught: The share of all positive rows that is in this band or a higher one.
    """

    low: float
    high: float
    share: float
    expected: float
    actual: float
    caught: float


def gini_and_ks(cv_scores: CVScores) -> tuple[float, float] | None:
    """Return the means over folds of 2·AUC − 1, and of the largest recall less false alarm rate.

    Both are of the positive class against the rest. None if no fold has both.
    """
    figures = []
    for predictions in (fold.predictions for fold in cv_scores.folds):
        positive, weights = predictions.positive, predictions.sample_weight
        if (hits := predictions.truth == positive).any() and not hits.all():
            alarms, caught, _ = roc_curve(
                hits, predictions.scores[:, positive], sample_weight=weights
            )
            figures.append((2 * auc(alarms, caught) - 1, np.max(caught - alarms)))
    return tuple(np.mean(figures, axis=0)) if figures else None


def score_bands(predictions: Predictions) -> list[ScoreBand]:
    """Divide the rows into tenths by probability, the highest first. Ties share a band."""
    probability = predictions.probabilities[:, predictions.positive]
    hits, given = predictions.truth == predictions.positive, predictions.sample_weight
    weights = np.ones(len(hits)) if given is None else given
    tenths = np.arange(1, _BANDS) / _BANDS
    edges = np.quantile(probability, tenths, weights=weights, method="inverted_cdf")
    places = np.searchsorted(edges, probability)
    return [
        ScoreBand(
            low=probability[among := places == place].min(),
            high=probability[among].max(),
            share=weights[among].sum() / weights.sum(),
            expected=np.average(probability[among], weights=weights[among]),
            actual=np.average(hits[among], weights=weights[among]),
            caught=weights[hits & (places >= place)].sum() / weights[hits].sum(),
        )
        for place in np.unique(places)[::-1]
    ]
