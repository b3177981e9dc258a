"""The tests, after Demšar (2006). Scores have a row for each block and a column for each recipe.

A block is a data set, a family of them, or a fold. Higher scores are better.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from pydantic import BaseModel
from scipy import stats

from rbfflow.data.arrays import Floats
from rbfflow.validation.significance import corrected_error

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
    """Return each recipe's mean rank. The best has rank 1, and ties share their ranks."""
    return stats.rankdata(-scores.round(_DECIMALS), axis=1).mean(axis=0)


def friedman(scores: Floats) -> Friedman:
    """Run Friedman's test, on two blocks or more and three recipes or more."""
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
    """Return the p-value of the two-sided signed-rank test. Ties are left out."""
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


class Standing(BaseModel):
    """A recipe's place among the others.

    Attributes:
        recipe: The recipe's name.
        rank: Its mean rank, where 1 is the best.
        score: The mean of the study's metric.
        p: Holm's adjusted p-value against the first, where there is a test.
        worse: Whether it is significantly worse than the first.
        too_few: Whether the data sets are so few that no result could be significant.
    """

    recipe: str
    rank: float
    score: float
    p: float | None
    worse: bool
    too_few: bool = False

    @property
    def verdict(self) -> str:
        if self.p is None:
            return ""
        undecided = "too few data sets to tell" if self.too_few else "no significant difference"
        return "worse" if self.worse else undecided


# Recipes on one side, and as many on the other. Each side's scores are averaged within a block.
Sides = tuple[Sequence[str], Sequence[str]]


@dataclass(frozen=True)
class Duel:
    """One side against another.

    Attributes:
        gain: The mean difference in score, positive where the first side is better.
        first_leads: Which side the test leans to. One large loss can put `gain` on the other.
        p: Unadjusted. None where there is only one block.
        adjusted: By Holm, among the duels that were asked for together.
        too_few: Whether even a win in every block would not have been significant.
    """

    gain: float
    wins: int
    ties: int
    losses: int
    first_leads: bool
    p: float | None = None
    adjusted: float | None = None
    too_few: bool = False

    @property
    def significant(self) -> bool:
        return self.adjusted is not None and self.adjusted < ALPHA

    def reversed(self) -> "Duel":
        return replace(
            self,
            gain=-self.gain,
            wins=self.losses,
            losses=self.wins,
            first_leads=not self.first_leads,
        )


@dataclass(frozen=True, eq=False)
class Scope:
    """Some of a study's scores, to be ranked and tested together.

    Attributes:
        title: A heading, such as "High IR".
        phrase: How a sentence refers to it, such as "on the 22 data sets of IR 9 or more".
        scores: A row for each block and a column for each recipe, with none missing.
        held_out_ratio: Given where the blocks are the folds of one data set.
    """

    title: str
    phrase: str
    scores: pd.DataFrame
    higher_is_better: bool = True
    held_out_ratio: float | None = None

    @property
    def of_folds(self) -> bool:
        return self.held_out_ratio is not None

    @property
    def testable(self) -> bool:
        return min(self.scores.shape) > 1

    @cached_property
    def friedman(self) -> Friedman | None:
        """Folds are not independent, and two recipes need no more than their own duel."""
        if self.of_folds or not self.testable or self.scores.shape[1] < 3:
            return None
        return friedman(self._merits.to_numpy())

    @cached_property
    def too_few(self) -> bool:
        """Whether the ranking could show no difference even if every block agreed on it."""
        blocks, recipes = self.scores.shape
        if self.friedman is None:
            return self.testable and self._too_few_for(recipes - 1)
        agreeing = friedman(np.tile(np.arange(float(recipes)), (blocks, 1)))
        widest = rank_p(np.array(recipes - 1.0), blocks, recipes) * (recipes - 1)
        return bool(max(agreeing.p, float(widest)) >= ALPHA)

    @cached_property
    def critical_difference(self) -> float | None:
        return critical_difference(*self.scores.shape) if self.friedman else None

    @cached_property
    def ranking(self) -> list[Standing]:
        """By mean rank or, over folds, by mean score. Each is tested against the first."""
        merits = self._merits
        ranks = pd.Series(mean_ranks(merits.to_numpy()), merits.columns)
        keys = pd.DataFrame({"rank": ranks, "loss": -merits.mean()})
        order = keys.sort_values(["loss", "rank"] if self.of_folds else ["rank", "loss"]).index
        first, *others = order
        p_values: list[float | None]
        if self.friedman:
            behind = (ranks[others] - ranks[first]).to_numpy()
            p_values = holm(rank_p(behind, *merits.shape)).tolist()
        else:
            p_values = [duel.adjusted for duel in self.duels([([first], [o]) for o in others])]
        any_differ = self.friedman is None or self.friedman.p < ALPHA
        return [
            Standing(
                recipe=name,
                rank=ranks[name],
                score=self.scores[name].mean(),
                p=p,
                worse=any_differ and p is not None and p < ALPHA,
                too_few=p is not None and self.too_few,
            )
            for name, p in zip(order, [None, *p_values], strict=True)
        ]

    @cached_property
    def pairs(self) -> dict[tuple[str, str], Duel]:
        """Every recipe against every other, both ways round."""
        pairs = list(combinations(self.scores.columns, 2))
        duels = dict(zip(pairs, self.duels([([a], [b]) for a, b in pairs]), strict=True))
        return duels | {(b, a): duel.reversed() for (a, b), duel in duels.items()}

    def duels(self, matches: Sequence[Sides]) -> list[Duel]:
        """Test each pair of sides, by Wilcoxon's test or, over folds, the corrected t-test."""
        merits, place = self._merits.to_numpy(), self.scores.columns.get_loc
        differences = [
            (merits[:, list(map(place, a))] - merits[:, list(map(place, b))]).mean(axis=1)
            for a, b in matches
        ]
        duels = [self._duel(d) for d in differences]
        if not self.testable:
            return duels
        adjusted = holm(np.array([duel.p for duel in duels])).tolist()
        too_few = self._too_few_for(len(duels))
        return [
            replace(d, adjusted=p, too_few=too_few) for d, p in zip(duels, adjusted, strict=True)
        ]

    def _too_few_for(self, duels: int) -> bool:
        """Return whether even a side that won every block would miss the level, after Holm."""
        return not self.of_folds and duels * 2.0 ** (1 - len(self.scores)) >= ALPHA

    def _duel(self, differences: Floats) -> Duel:
        gain, record = float(differences.mean()), tally(differences)
        if not self.testable:
            return Duel(gain, *record, gain > 0)
        if self.held_out_ratio is None:
            leads = signed_rank_sum(differences) > 0
            return Duel(gain, *record, leads, wilcoxon_p(differences))
        p = corrected_t_p(differences, self.held_out_ratio)
        return Duel(gain, *record, gain > 0, p)

    @cached_property
    def _merits(self) -> pd.DataFrame:
        return self.scores if self.higher_is_better else -self.scores
