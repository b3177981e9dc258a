"""A finished study's results as one tidy table, and the scopes that are cut from it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from rbfflow.analysis.scores import metric_column, scores_in
from rbfflow.data.errors import listing
from rbfflow.jobs.results import CellResult
from rbfflow.study.contenders import FACTORS
from rbfflow.study.effects import Effect, find_effects
from rbfflow.study.grid import Grid
from rbfflow.study.scopes import Scope
from rbfflow.study.subjects import Subject

# Wilcoxon's test cannot reach the 5% level with fewer, so each data set is also tested alone.
ENOUGH_DATA_SETS = 6


@dataclass(frozen=True, eq=False)
class Findings:
    """What the report, the terminal and Prefect all tell of.

    Attributes:
        results: In the order of the grid's cells.
        read_folds: A cell's table of folds, by its run id.
    """

    grid: Grid
    results: list[CellResult]
    read_folds: Callable[[str], pd.DataFrame]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each cell."""
        cells = pd.DataFrame(
            {
                "dataset": result.dataset,
                "family": cell.subject.family,
                "rows": len(cell.subject.training_set),
                "imbalance_ratio": cell.subject.dataset.imbalance_ratio,
                "recipe": result.recipe,
                **{factor: cell.contender.levels.get(factor) for factor in FACTORS},
            }
            for cell, result in zip(self.grid.cells, self.results, strict=True)
        )
        facts = {"units", "fit_seconds", "status", "run_id", "cause"}
        runs = pd.DataFrame(result.model_dump(include=facts) for result in self.results)
        scores = {
            metric_column(name, {*cells, *runs}): [r.metrics.get(name) for r in self.results]
            for name in self.grid.metrics
        }
        runs = runs.astype({"units": float, "fit_seconds": float})
        return pd.concat([cells, pd.DataFrame(scores, dtype=float), runs], axis="columns")

    @property
    def failures(self) -> list[CellResult]:
        return [result for result in self.results if result.status == "failed"]

    def column_of(self, metric: str) -> str:
        return str(scores_in(self.table, metric).name)

    def by_cell(self, column: str) -> pd.DataFrame:
        """A row for each data set and a column for each recipe."""
        return pd.DataFrame(
            self.table[column].to_numpy().reshape(len(self.grid.subjects), -1),
            [subject.name for subject in self.grid.subjects],
            [contender.name for contender in self.grid.contenders],
        )

    def mean(self, column: str) -> pd.Series:
        """Each recipe's mean over the data sets that are compared."""
        return self.by_cell(column).loc[self.scores.index].mean()

    @cached_property
    def scores(self) -> pd.DataFrame:
        """The scores that can be compared, with none missing.

        A recipe that lacks a score for most data sets goes first, so that it takes no data set
        from the others.
        """
        scores = self.by_cell(self.column_of(self.grid.job.rank_by)).dropna(how="all")
        return scores.loc[:, scores.isna().mean() < 0.5].dropna()

    @property
    def omissions(self) -> list[str]:
        """What the tests leave out, in sentences."""
        names = {
            "recipes": [c.name for c in self.grid.contenders if c.name not in self.scores.columns],
            "data sets": [s.name for s in self.grid.subjects if s.name not in self.scores.index],
        }
        return [
            f"For lack of scores, the ranking leaves out these {what}: {listing(left)}."
            for what, left in names.items()
            if left and not self.scores.empty
        ]

    @cached_property
    def subjects(self) -> list[Subject]:
        """Those that are compared."""
        return [subject for subject in self.grid.subjects if subject.name in self.scores.index]

    @cached_property
    def scopes(self) -> list[Scope]:
        """The whole study first, and then its parts. Empty if nothing could be scored."""
        job, subjects = self.grid.job, self.subjects
        if self.scores.empty:
            return []
        if len(subjects) == 1:
            return [self._of_folds(subjects[0])]
        scopes = [self._across("All", subjects, "", job.by_family)]
        low = [subject for subject in subjects if subject.imbalance(job.high_ir) == "low"]
        high = [subject for subject in subjects if subject not in low]
        if low and high:
            halves = (
                self._across("Low IR", low, f" of IR under {job.high_ir:g}", job.by_family),
                self._across("High IR", high, f" of IR {job.high_ir:g} or more", job.by_family),
            )
            scopes += [half for half in halves if len(half.scores) > 1]
        if not job.by_family and 1 < len({subject.family for subject in subjects}) < len(subjects):
            scopes.append(self._across("By family", subjects, "", by_family=True))
        if len(subjects) < ENOUGH_DATA_SETS:
            scopes += [self._of_folds(subject) for subject in subjects]
        return scopes

    @cached_property
    def effects(self) -> list[Effect]:
        if not self.scopes:
            return []
        by_name = {contender.name: contender for contender in self.grid.contenders}
        return find_effects([by_name[s.recipe] for s in self.scopes[0].ranking], self.scopes)

    def _across(self, title: str, subjects: list[Subject], which: str, by_family: bool) -> Scope:
        scores = self.scores.loc[[subject.name for subject in subjects]]
        phrase = f"the {len(scores):,} data sets{which}"
        if by_family:
            scores = scores.groupby(pd.Index([subject.family for subject in subjects])).mean()
            families = "one family" if len(scores) == 1 else f"{len(scores):,} families"
            phrase = f"the {families} of {phrase}"
        return Scope(title, f"on {phrase}", scores, self.grid.higher_is_better)

    def _of_folds(self, subject: Subject) -> Scope:
        run_ids = self.by_cell("run_id").loc[subject.name, self.scores.columns]
        metric = self.grid.job.rank_by
        scores = pd.DataFrame(
            {name: scores_in(self.read_folds(run_id), metric) for name, run_id in run_ids.items()},
            dtype=float,
        ).dropna()
        if scores.empty:  # The metric is defined in other folds for each recipe.
            scores = self.scores.loc[[subject.name]]
        phrase = f"on {subject.name} ({subject.folding.description})"
        return Scope(
            subject.name, phrase, scores, self.grid.higher_is_better, subject.folding.held_out_ratio
        )
