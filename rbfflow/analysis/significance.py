"""Whether a difference in scores is more than the luck of the rows."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from rbfflow.analysis.scores import score
from rbfflow.data.arrays import Floats, Ints
from rbfflow.plugin.arguments import Predictions, take
from rbfflow.plugin.hookspecs import Metric
from rbfflow.training.plan import Choice

_RESAMPLES = (100, 500)
_RESAMPLED_ROWS = 10_000_000


def paired_gains(
    challenger: Predictions,
    champion: Predictions,
    metric: Choice[Metric],
    groups: Ints | None,
    seed: int,
) -> Floats:
    """How much better the challenger scores on each bootstrap resample in which both have a score.

    Rows are drawn within their class. Where there are groups, whole groups are drawn.
    """
    count = int(np.clip(_RESAMPLED_ROWS // len(challenger.truth), *_RESAMPLES))
    sign, gains = 1 if metric.instance.higher_is_better else -1, []
    for rows in _resamples(challenger.truth, groups, count, np.random.default_rng(seed)):
        new, old = score(take(challenger, rows), metric), score(take(champion, rows), metric)
        if new is not None and old is not None:
            gains.append(sign * (new - old))
    return np.array(gains)


def corrected_error(differences: Floats, held_out_ratio: float) -> float:
    """Nadeau and Bengio's standard error of a mean over folds that share their training rows."""
    return float(np.sqrt((1 / len(differences) + held_out_ratio) * differences.var(ddof=1)))


def chance_p_value(predictions: Predictions) -> float:
    """How often random scores would rank the positive rows this high (Mann-Whitney, one-sided).

    Weights play no part: a heavy row is no more evidence against chance than a light one.
    """
    scores = predictions.scores[:, predictions.positive]
    is_positive = predictions.truth == predictions.positive
    test = mannwhitneyu(
        scores[is_positive], scores[~is_positive], alternative="greater", method="asymptotic"
    )
    return float(np.nan_to_num(test.pvalue, nan=1.0))


def _resamples(
    truth: Ints, groups: Ints | None, count: int, rng: np.random.Generator
) -> Iterator[Ints]:
    if groups is None:
        classes = [np.flatnonzero(truth == label) for label in np.unique(truth)]
        for _ in range(count):
            yield np.concatenate([rng.choice(rows, len(rows)) for rows in classes])
        return
    codes, distinct = pd.factorize(groups)
    for _ in range(count):
        draws = np.bincount(
            rng.integers(len(distinct), size=len(distinct)), minlength=len(distinct)
        )
        yield np.repeat(np.arange(len(truth)), draws[codes])
