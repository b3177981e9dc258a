"""The tests, after Demšar (2006). Scores have a row for each block and a column for each recipe.

A block is a data set, a family of them, or a fold. Higher scores are better.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from rbfflow.analysis.significance import corrected_error
from rbfflow.data.arrays import Floats

ALPHA = 0.05
# Means of equal scores, summed in another order, differ in their last digits and are still ties.
_DECIMALS = 10


@dataclass(frozen=True)
class Friedman:
    """Friedman's χ², and Iman and Davenport's F with its p-value."""

    chi_square: float
    f: float
    p: float


def mean_ranks(scores: Floats) -> Floats:
    """The best has rank 1, and ties share their ranks."""
    return stats.rankdata(-scores.round(_DECIMALS), axis=1).mean(axis=0)


def friedman(scores: Floats) -> Friedman:
    """For two blocks or more, and three recipes or more."""
    scores, (n, k) = scores.round(_DECIMALS), scores.shape
    if not np.ptp(scores, axis=1).any():
        return Friedman(0.0, 0.0, 1.0)
    chi_square = float(stats.friedmanchisquare(*scores.T).statistic)
    disagreement = n * (k - 1) - chi_square
    f = (n - 1) * chi_square / disagreement if disagreement > 1e-9 else math.inf
    # F gives p = 0 when all blocks agree, though a few blocks may well do so by chance.
    all_agree = math.exp(-(n - 1) * math.lgamma(k + 1))
    return Friedman(chi_square, f, max(float(stats.f.sf(f, k - 1, (k - 1) * (n - 1))), all_agree))


def rank_p(differences: Floats, blocks: int, recipes: int) -> Floats:
    """Two-sided p-values of differences in mean rank."""
    return 2 * stats.norm.sf(np.abs(differences) / _rank_error(blocks, recipes))


def critical_difference(blocks: int, recipes: int) -> float:
    """Nemenyi's: the least difference in mean rank that is significant among all pairs."""
    q = stats.studentized_range.ppf(1 - ALPHA, recipes, np.inf) / math.sqrt(2)
    return float(q * _rank_error(blocks, recipes))


def holm(p: Floats) -> Floats:
    """P-values adjusted for all of them being tested."""
    order = np.argsort(p, kind="stable")
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return adjusted.clip(max=1)


def tally(differences: Floats) -> tuple[int, int, int]:
    """Wins, ties and losses."""
    signs = np.sign(differences.round(_DECIMALS))
    return int((signs > 0).sum()), int((signs == 0).sum()), int((signs < 0).sum())


def signed_rank_sum(differences: Floats) -> float:
    """R⁺ − R⁻, whose sign says which side Wilcoxon's test favors."""
    differences = _untied(differences)
    return float(np.sign(differences) @ stats.rankdata(np.abs(differences)))


def wilcoxon_p(differences: Floats) -> float:
    """The two-sided signed-rank test. Ties are left out."""
    differences = _untied(differences)
    if not len(differences):
        return 1.0
    # With equal differences among a few, scipy would try every permutation, at a second a test.
    method = "exact" if len(differences) <= 13 else "auto"
    return float(stats.wilcoxon(differences, method=method).pvalue)


def corrected_t_p(differences: Floats, held_out_ratio: float) -> float:
    """Nadeau and Bengio's t-test, which allows for folds sharing their training rows."""
    differences, n = differences.round(_DECIMALS), len(differences)
    if not differences.any():
        return 1.0
    error = corrected_error(differences, held_out_ratio)
    return float(2 * stats.t.sf(abs(differences.mean()) / error, n - 1)) if error else 0.0


def _untied(differences: Floats) -> Floats:
    differences = differences.round(_DECIMALS)
    return differences[differences != 0]


def _rank_error(blocks: int, recipes: int) -> float:
    return math.sqrt(recipes * (recipes + 1) / (6 * blocks))
