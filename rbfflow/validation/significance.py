"""Intervals and tests: whether a score, or a difference in scores, is more than luck."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.plugin.arguments import Predictions, take
from rbfflow.plugin.hookspecs import Metric
from rbfflow.training.plan import Choice
from rbfflow.validation.scores import score

Interval = tuple[float, float]


LEVEL = 0.95
_DRAWS = 4_000


def effective_size(weights: Floats) -> float:
    """The number of equal rows that tell as much as these (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def share_draws(hits: Bools, weights: Floats, rng: np.random.Generator) -> Floats:
    """The weighted share of hits, followed by draws from its posterior under Jeffreys' prior.

    Arithmetic on such arrays gives a derived figure, followed by its own draws.
    """
    share = float(np.average(hits, weights=weights))
    return draws_around(share, effective_size(weights), rng)


def draws_around(share: float, size: float, rng: np.random.Generator) -> Floats:
    return np.append(share, rng.beta(share * size + 0.5, (1 - share) * size + 0.5, _DRAWS))


def interval(draws: Floats) -> tuple[float, float]:
    """It always holds the figure itself, which at 0 or 1 is beyond every draw."""
    low, high = np.quantile(draws[1:], [(1 - LEVEL) / 2, (1 + LEVEL) / 2])
    return float(min(low, draws[0])), float(max(high, draws[0]))


_RESAMPLES = (100, 500)
_RESAMPLED_ROWS = 10_000_000
_SHUFFLES = 10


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


def lead_over_chance(predictions: Predictions, metric: Choice[Metric], seed: int) -> float:
    """How much better the answers score than when they are dealt to the rows at random."""
    rng, own = np.random.default_rng(seed), score(predictions, metric)

    def shuffled() -> Predictions:
        order = rng.permutation(len(predictions.truth))
        names = ("predicted", "scores", "probabilities")
        return replace(predictions, **{name: getattr(predictions, name)[order] for name in names})

    scores = [s for _ in range(_SHUFFLES) if (s := score(shuffled(), metric)) is not None]
    sign = 1 if metric.instance.higher_is_better else -1
    return 0.0 if own is None or not scores else max(0.0, sign * (own - float(np.mean(scores))))


def paired_auc(
    challenger: Predictions, champion: Predictions, groups: Ints | None
) -> tuple[float, float, float]:
    """Each one's ROC AUC for the positive class, and the standard error of their difference.

    The error is DeLong's, with the rows of a group taken together.
    """
    hits, weights = challenger.truth == challenger.positive, challenger.sample_weight
    weights = np.ones(len(hits)) if weights is None else weights
    shares = weights / np.where(hits, weights[hits].sum(), weights[~hits].sum())
    new, old = (_placements(p.scores[:, p.positive], hits, shares) for p in (challenger, champion))
    ours, theirs = float(new[hits] @ shares[hits]), float(old[hits] @ shares[hits])
    influence = shares * (new - old - (ours - theirs))
    if groups is not None:
        influence = np.bincount(groups, influence)
    return ours, theirs, float(np.linalg.norm(influence))


def _placements(scores: Floats, hits: Bools, shares: Floats) -> Floats:
    """The share of the other class against which each row is in the right order. A tie is half."""
    rank = np.unique(scores, return_inverse=True)[1]
    positives, others = (np.bincount(rank, shares * side) for side in (hits, ~hits))
    below, above = others.cumsum() - others / 2, 1 - positives.cumsum() + positives / 2
    return np.where(hits, below[rank], above[rank])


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
