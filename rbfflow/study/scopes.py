"""The scores of all recipes over one set of blocks, and the tests that fit such blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Floats
from rbfflow.jobs.results import Standing
from rbfflow.study import statistics
from rbfflow.study.statistics import ALPHA, Friedman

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
        return statistics.friedman(self._merits.to_numpy())

    @cached_property
    def too_few(self) -> bool:
        """Whether the ranking could show no difference even if every block agreed on it."""
        blocks, recipes = self.scores.shape
        if self.friedman is None:
            return self.testable and self._too_few_for(recipes - 1)
        agreeing = statistics.friedman(np.tile(np.arange(float(recipes)), (blocks, 1)))
        widest = statistics.rank_p(np.array(recipes - 1.0), blocks, recipes) * (recipes - 1)
        return bool(max(agreeing.p, float(widest)) >= ALPHA)

    @cached_property
    def critical_difference(self) -> float | None:
        return statistics.critical_difference(*self.scores.shape) if self.friedman else None

    @cached_property
    def ranking(self) -> list[Standing]:
        """By mean rank or, over folds, by mean score. Each is tested against the first."""
        merits = self._merits
        ranks = pd.Series(statistics.mean_ranks(merits.to_numpy()), merits.columns)
        keys = pd.DataFrame({"rank": ranks, "loss": -merits.mean()})
        order = keys.sort_values(["loss", "rank"] if self.of_folds else ["rank", "loss"]).index
        first, *others = order
        p_values: list[float | None]
        if self.friedman:
            behind = (ranks[others] - ranks[first]).to_numpy()
            p_values = statistics.holm(statistics.rank_p(behind, *merits.shape)).tolist()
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
        """Wilcoxon's test or, over folds, the corrected t-test."""
        merits, place = self._merits.to_numpy(), self.scores.columns.get_loc
        differences = [
            (merits[:, list(map(place, a))] - merits[:, list(map(place, b))]).mean(axis=1)
            for a, b in matches
        ]
        duels = [self._duel(d) for d in differences]
        if not self.testable:
            return duels
        adjusted = statistics.holm(np.array([duel.p for duel in duels])).tolist()
        too_few = self._too_few_for(len(duels))
        return [
            replace(d, adjusted=p, too_few=too_few) for d, p in zip(duels, adjusted, strict=True)
        ]

    def _too_few_for(self, duels: int) -> bool:
        """Wilcoxon's least p is that of one side winning every block, and Holm multiplies it."""
        return not self.of_folds and duels * 2.0 ** (1 - len(self.scores)) >= ALPHA

    def _duel(self, differences: Floats) -> Duel:
        gain, tally = float(differences.mean()), statistics.tally(differences)
        if not self.testable:
            return Duel(gain, *tally, gain > 0)
        if self.held_out_ratio is None:
            leads = statistics.signed_rank_sum(differences) > 0
            return Duel(gain, *tally, leads, statistics.wilcoxon_p(differences))
        p = statistics.corrected_t_p(differences, self.held_out_ratio)
        return Duel(gain, *tally, gain > 0, p)

    @cached_property
    def _merits(self) -> pd.DataFrame:
        return self.scores if self.higher_is_better else -self.scores
