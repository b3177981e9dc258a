"""Confidence intervals and significance tests for scores and for differences in scores.

Intervals of shares are computed from *draws*: an array of the estimate itself, followed by samples
from its posterior. Arithmetic on such arrays gives the draws of a derived figure.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu, norm, rankdata

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.plugin.arguments import Predictions, take
from rbfflow.plugin.hookspecs import Metric
from rbfflow.training.plan import Choice
from rbfflow.validation.scores import score

CONFIDENCE = 0.95
_DRAWS = 4_000
# The fewest and the most bootstrap resamples, and the rows that they may hold together.
_RESAMPLES = (100, 500)
_RESAMPLED_ROWS = 10_000_000
_SHUFFLES = 10
# Up to so many pairs of a positive row and another, the normal approximation is too coarse.
_MAX_EXACT_PAIRS = 1_000

Interval = tuple[float, float]


def effective_size(weights: Floats) -> float:
    """Return the number of unweighted rows that would be as informative as these (Kish)."""
    return float(weights.sum() ** 2 / (weights**2).sum())


def share_draws(
    hits: Bools, weights: Floats, rng: np.random.Generator, clusters: Ints | None = None
) -> Floats:
    """Return the draws of the weighted share of hits. Rows of one cluster may share their luck."""
    share = float(np.average(hits, weights=weights))
    shared = shared_variance(hits, weights, clusters, rng)
    return draws_around(share, effective_size(weights), rng, shared)


def shared_variance(
    values: Bools | Floats, weights: Floats, clusters: Ints | None, rng: np.random.Generator
) -> Floats | float:
    """Return draws of what clusters add to the variance of a weighted mean of these values.

    Few clusters leave that in doubt, so the draws spread as those behind Student's t do.
    """
    if clusters is None or (count := len(np.unique(clusters))) < 2:
        return 0.0
    influence = weights * (values - np.average(values, weights=weights)) / weights.sum()
    clustered = (np.bincount(clusters, influence) ** 2).sum() * count
    return (clustered / rng.chisquare(count - 1, _DRAWS) - influence @ influence).clip(0)


def draws_around(
    share: float, size: Floats | float, rng: np.random.Generator, shared: Floats | float = 0.0
) -> Floats:
    """Return the draws of a share that was observed in `size` rows, under Jeffreys' prior.

    `shared` is any further variance, as `shared_variance` gives it.
    """
    size = size / (1 + size * shared / max(share * (1 - share), 1e-12))
    return np.append(share, rng.beta(share * size + 0.5, (1 - share) * size + 0.5, _DRAWS))


def interval(draws: Floats) -> tuple[float, float]:
    """Return the 95% interval of some draws, widened if need be to include the estimate."""
    low, high = np.quantile(draws[1:], [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(min(low, draws[0])), float(max(high, draws[0]))


def paired_gains(
    challenger: Predictions,
    champion: Predictions,
    metric: Choice[Metric],
    seed: int,
) -> Floats:
    """Return the challenger's gain over the champion in each bootstrap resample.

    Rows are drawn within their class. Where there are clusters, whole ones are drawn. A resample in
    which either score is undefined is left out.
    """
    count = int(np.clip(_RESAMPLED_ROWS // len(challenger.truth), *_RESAMPLES))
    sign, gains = 1 if metric.instance.higher_is_better else -1, []
    rng = np.random.default_rng(seed)
    for rows in _resamples(challenger.truth, challenger.clusters, count, rng):
        new, old = score(take(challenger, rows), metric), score(take(champion, rows), metric)
        if new is not None and old is not None:
            gains.append(sign * (new - old))
    return np.array(gains)


def lead_over_chance(predictions: Predictions, metric: Choice[Metric], seed: int) -> float:
    """Return how much better the predictions score than when they are shuffled among the rows."""
    rng, own = np.random.default_rng(seed), score(predictions, metric)

    def shuffled() -> Predictions:
        order = rng.permutation(len(predictions.truth))
        names = ("predicted", "scores", "probabilities")
        return replace(predictions, **{name: getattr(predictions, name)[order] for name in names})

    scores = [s for _ in range(_SHUFFLES) if (s := score(shuffled(), metric)) is not None]
    sign = 1 if metric.instance.higher_is_better else -1
    return 0.0 if own is None or not scores else max(0.0, sign * (own - float(np.mean(scores))))


def paired_auc(challenger: Predictions, champion: Predictions) -> tuple[float, float, float]:
    """Return each model's ROC AUC for the positive class, and the difference's standard error.

    The error is DeLong's, with the rows of a cluster taken together.
    """
    hits, weights = challenger.truth == challenger.positive, challenger.sample_weight
    weights = np.ones(len(hits)) if weights is None else weights
    shares = weights / np.where(hits, weights[hits].sum(), weights[~hits].sum())
    new, old = (_placements(p.scores[:, p.positive], hits, shares) for p in (challenger, champion))
    ours, theirs = float(new[hits] @ shares[hits]), float(old[hits] @ shares[hits])
    influence = shares * (new - old - (ours - theirs))
    if challenger.clusters is not None:
        influence = np.bincount(challenger.clusters, influence)
    return ours, theirs, float(np.linalg.norm(influence))


def design_effect(predictions: Predictions) -> float:
    """Return how many times the variance of the ROC AUC is that of independent rows, at least 1."""
    hits = predictions.truth == predictions.positive
    if predictions.clusters is None or not 0 < hits.sum() < len(hits):
        return 1.0
    shares = 1 / np.where(hits, hits.sum(), (~hits).sum())
    placements = _placements(predictions.scores[:, predictions.positive], hits, shares)
    influence = shares * (placements - placements[hits].mean())
    if (alone := influence @ influence) < 1e-18:
        # A perfect ranking has no spread, but a cluster's rows are still one piece of evidence.
        influence = shares * np.where(hits, 1, -1)
        alone = influence @ influence
    return max(1.0, float((np.bincount(predictions.clusters, influence) ** 2).sum() / alone))


def corrected_error(differences: Floats, held_out_ratio: float) -> float:
    """Return the standard error of a mean over overlapping folds (Nadeau and Bengio)."""
    return float(np.sqrt((1 / len(differences) + held_out_ratio) * differences.var(ddof=1)))


def chance_p_value(predictions: Predictions) -> float:
    """Test whether the positive rows rank above the others (Mann-Whitney, one-sided).

    Weights play no part: a heavy row is no more evidence against chance than a light one. Rows
    that share their luck count for less.
    """
    scores = predictions.scores[:, predictions.positive]
    is_positive = predictions.truth == predictions.positive
    ours, others = scores[is_positive], scores[~is_positive]
    method = "auto" if len(ours) * len(others) <= _MAX_EXACT_PAIRS else "asymptotic"
    test = mannwhitneyu(ours, others, alternative="greater", method=method)
    p_value = float(np.nan_to_num(test.pvalue, nan=1.0))
    return float(norm.sf(norm.isf(p_value) / np.sqrt(design_effect(predictions))))


def joint_chance_p_value(predictions: Predictions) -> float:
    """Test whether rows rank high for their own class, in all classes together.

    The statistic is the sum of those ranks. Its mean and variance are exact under permutation of
    the labels (Hoeffding, 1951), so classes too small for a test of their own add up.
    """
    truth, rows = predictions.truth, len(predictions.truth)
    counts = np.bincount(truth, minlength=len(predictions.classes))
    ranks = rankdata(predictions.scores, axis=0) - (rows + 1) / 2
    ranks -= (ranks @ counts / rows)[:, None]
    variance = (ranks**2 @ counts).sum() / (rows - 1) * design_effect(predictions)
    return float(norm.sf(ranks[np.arange(rows), truth].sum() / np.sqrt(max(variance, 1e-12))))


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


def _placements(scores: Floats, hits: Bools, shares: Floats) -> Floats:
    """Return the share of the other class that each row outranks correctly. A tie is half."""
    rank = np.unique(scores, return_inverse=True)[1]
    positives, others = (np.bincount(rank, shares * side) for side in (hits, ~hits))
    below, above = others.cumsum() - others / 2, 1 - positives.cumsum() + positives / 2
    return np.where(hits, below[rank], above[rank])
