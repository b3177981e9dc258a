"""A finished study as one tidy table, and the effect of each factor of its grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import pandas as pd

from rbfflow.data.errors import listing
from rbfflow.study.cells import FACTORS, CellResult, Contender, Subject
from rbfflow.study.grid import Grid
from rbfflow.study.statistics import Duel, Scope, Sides
from rbfflow.validation.scores import metric_column, scores_in

_MAX_CONTRASTS = 15

# Some factors, each with a level.
Setting = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Contrast:
    """One level of a factor against another.

    Attributes:
        within: The other factors that it holds fixed, though the study varies them.
        duels: One for each scope.
    """

    first: str
    second: str
    within: Setting
    duels: tuple[Duel, ...]

    @property
    def condition(self) -> str:
        held = " and ".join(f"the {factor} {level}" for factor, level in self.within)
        return held and f"with {held}"


@dataclass(frozen=True)
class Effect:
    """A factor's contrasts: over all other factors, and within each level of each."""

    factor: str
    overall: list[Contrast]
    conditional: list[Contrast]


@dataclass(frozen=True)
class _Match:
    """Two levels, and their two recipes under each setting of the other factors that has both."""

    first: str
    second: str
    pairs: dict[Setting, tuple[str, str]]

    @property
    def sides(self) -> Sides:
        return [a for a, _ in self.pairs.values()], [b for _, b in self.pairs.values()]

    @property
    def fixed(self) -> Setting:
        return _shared(list(self.pairs))

    def swapped(self) -> "_Match":
        return _Match(self.second, self.first, {s: (b, a) for s, (a, b) in self.pairs.items()})

    def parts(self) -> list["_Match"]:
        """Return the match at each level of each other factor that varies in it."""
        levels = {level for setting in self.pairs for level in setting} - set(self.fixed)
        return [
            _Match(self.first, self.second, {s: p for s, p in self.pairs.items() if level in s})
            for level in sorted(levels)
        ]


def find_effects(contenders: Sequence[Contender], scopes: Sequence[Scope]) -> list[Effect]:
    """Compare the levels of each factor, the better first. `contenders` come in ranking order."""
    effects = []
    for factor in FACTORS:
        if not (matches := _matches(factor, contenders)):
            continue
        duels = scopes[0].duels([match.sides for match in matches])
        matches = [m if d.gain >= 0 else m.swapped() for m, d in zip(matches, duels, strict=True)]
        parts = [part for match in matches for part in match.parts()]
        constant = _shared([setting for match in matches for setting in match.pairs])
        effects.append(
            Effect(factor, _tested(matches, constant, scopes), _tested(parts, constant, scopes))
        )
    return effects


def _matches(factor: str, contenders: Sequence[Contender]) -> list[_Match]:
    recipes: dict[str, dict[Setting, str]] = {}
    for contender in contenders:
        if levels := dict(contender.levels):
            level = levels.pop(factor)
            recipes.setdefault(level, {}).setdefault(tuple(levels.items()), contender.name)
    matches = [
        _Match(a, b, {setting: (recipes[a][setting], recipes[b][setting]) for setting in shared})
        for a, b in combinations(recipes, 2)
        if (shared := [setting for setting in recipes[a] if setting in recipes[b]])
    ]
    if len(matches) <= _MAX_CONTRASTS:
        return matches
    # In a sweep over many levels, it is enough to set the leading one against the rest.
    return [match for match in matches if match.first == matches[0].first]


def _shared(settings: list[Setting]) -> Setting:
    return tuple(level for level in settings[0] if all(level in other for other in settings))


def _tested(matches: list[_Match], constant: Setting, scopes: Sequence[Scope]) -> list[Contrast]:
    by_scope = [scope.duels([match.sides for match in matches]) for scope in scopes]
    return [
        Contrast(
            match.first,
            match.second,
            tuple(level for level in match.fixed if level not in constant),
            tuple(duels[index] for duels in by_scope),
        )
        for index, match in enumerate(matches)
    ]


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
        """Return one figure, with a row for each data set and a column for each recipe."""
        return pd.DataFrame(
            self.table[column].to_numpy().reshape(len(self.grid.subjects), -1),
            [subject.name for subject in self.grid.subjects],
            [contender.name for contender in self.grid.contenders],
        )

    def mean(self, column: str) -> pd.Series:
        """Return each recipe's mean over the data sets that are compared."""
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
