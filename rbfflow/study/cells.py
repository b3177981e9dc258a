"""A study's cells: the recipes, the data sets, and one recipe run on one data set."""

import hashlib
import sys
import threading
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, Literal

import pandas as pd
from pydantic import BaseModel
from threadpoolctl import threadpool_limits

from rbfflow.data.dataset import Dataset
from rbfflow.data.digests import digest
from rbfflow.data.errors import InputError, PluginError, collected_notes, note
from rbfflow.data.progress import announce
from rbfflow.io.locations import expand
from rbfflow.io.source import Source
from rbfflow.plugin import catalogue
from rbfflow.plugin.provenance import code_digest, first_source_digest, home_of
from rbfflow.study.design import Design, Entry, NamedRecipe
from rbfflow.training.fitting import Fit
from rbfflow.training.plan import Choice, Plan
from rbfflow.training.recipe import Recipe
from rbfflow.training.training_set import TrainingSet
from rbfflow.validation import baselines
from rbfflow.validation.cross_validation import CrossValidation, Folding, FoldResult, split
from rbfflow.validation.scores import Metrics, choose_metrics

FACTORS = ("designer", "solver", "resampler", "encoding", "threshold")


@dataclass(frozen=True, eq=False)
class Contender:
    """A recipe or, where there is none, the baseline of this name.

    Attributes:
        levels: The recipe's value for each factor, spelled one way however it was typed.
    """

    name: str
    recipe: Recipe | None = None
    levels: Mapping[str, str] = field(default_factory=dict)


def make_contenders(job: Design) -> list[Contender]:
    for name in job.baselines:
        baselines.check_name(name)
    contenders = [*map(_contender, [*_grid(job), *job.recipes]), *map(Contender, job.baselines)]
    by_name: dict[str, Contender] = {}
    for contender in contenders:
        if by_name.setdefault(contender.name, contender).levels != contender.levels:
            raise InputError(
                f"Two different recipes are called {contender.name!r}. "
                "Give each entry of recipes a name of its own."
            )
    return list(by_name.values())


def _grid(job: Design) -> list[NamedRecipe]:
    if not (job.designers or job.solvers or job.resamplers):
        if job.encoding or job.threshold != "none":
            raise InputError(
                "encoding and threshold apply to a grid, and this study has none. "
                "Add designers, or move them into each entry of recipes."
            )
        return [] if job.recipes else [NamedRecipe()]
    default = Recipe()
    return [
        NamedRecipe(
            designer=designer,
            solver=solver,
            resampler=resampler,
            encoding=job.encoding,
            threshold=job.threshold,
        )
        for designer, solver, resampler in product(
            job.designers or [default.designer],
            job.solvers or [default.solver],
            job.resamplers or [default.resampler],
        )
    ]


def _contender(recipe: NamedRecipe) -> Contender:
    plan = Plan.from_recipe(recipe)
    # The encoding stays as given, so that two designers that each take their own differ in one way.
    levels = plan.specs | {"encoding": recipe.encoding or "default"}
    return Contender(recipe.name or plan.title, recipe, levels)


Reader = Callable[[Source], Dataset]


@dataclass(frozen=True, eq=False)
class Subject:
    """A data set with its folds.

    Attributes:
        dataset: Its name is unique in the study, and its notes include those of the split.
    """

    dataset: Dataset
    training_set: TrainingSet
    folding: Folding

    @property
    def name(self) -> str:
        return self.dataset.name

    @property
    def family(self) -> str:
        return self.dataset.family or self.name

    @cached_property
    def digest(self) -> str:
        """Of all that a cell is handed: rows, rules, carried columns, positive class and folds."""
        dataset, training_set = self.dataset, self.training_set
        facts = (
            dataset.digest,
            digest(asdict(dataset.schema)),
            list(dataset.carried),
            training_set.positive,
            training_set.dependence.gap,
            training_set.dependence.reason,
        )
        hashed = hashlib.sha256(repr(facts).encode())
        if len(dataset.carried.columns):
            hashed.update(pd.util.hash_pandas_object(dataset.carried, index=False).to_numpy().data)
        for fold in self.folding.folds:
            for rows in (fold.train, fold.held_out):
                hashed.update(b"|" + rows.astype("<i8").tobytes())
        return hashed.hexdigest()

    def imbalance(self, high_ir: float) -> str:
        return "high" if self.dataset.imbalance_ratio >= high_ir else "low"


def read_subjects(job: Design, read: Reader) -> list[Subject]:
    entries = _single_entries(job)
    subjects = []
    for index, entry in enumerate(entries):
        announce("Reading", index, len(entries))
        try:
            subjects.append(_subject(entry, job, read))
        except InputError as fault:
            raise InputError(f"In the data set {entry.data}: {fault}") from None
    return _told_apart(subjects)


def _single_entries(job: Design) -> list[Entry]:
    """Globs and collections expanded, and a source that two of them hold kept once."""
    entries: dict[str, Entry] = {}
    for entry in job.data:
        for data in expand(entry.data):
            single = entry.model_copy(update={"data": data, "target": entry.target or job.target})
            entries.setdefault(single.model_dump_json(), single)
    return list(entries.values())


def _subject(entry: Entry, job: Design, read: Reader) -> Subject:
    dataset = read(entry)
    positive = job.positive if entry.positive is None else entry.positive
    with collected_notes() as notes:
        keys = job if entry.time else job.model_copy(update={"gap": 0.0, "labels_as_of": None})
        dataset, training_set, folding = split(dataset, keys, positive)
        if training_set.dependence.was_guessed:
            note(training_set.dependence.reason)
    dataset = replace(
        dataset,
        name=entry.name or dataset.name,
        family=entry.family or dataset.family,
        notes=(*dataset.notes, *notes),
    )
    return Subject(dataset, training_set, folding)


def _told_apart(subjects: list[Subject]) -> list[Subject]:
    """Data sets of one name are numbered in the job's order."""
    uses = Counter(subject.name for subject in subjects)
    taken, renamed = set(uses), []
    for subject in subjects:
        name, number = subject.name, 0
        while uses[subject.name] > 1 and name in taken:
            number += 1
            name = f"{subject.name} ({number})"
        taken.add(name)
        renamed.append(replace(subject, dataset=replace(subject.dataset, name=name)))
    return renamed


def method_key(contender: Contender, metrics: Metrics, sources: Callable[[str], str]) -> str:
    """What a cell runs: its components, their options, and the code behind them."""
    choices: list[Choice[Any]] = list(metrics.values())
    method = contender.name
    if contender.recipe is not None:
        plan = Plan.from_recipe(contender.recipe)
        method = plan.encoding
        choices += plan.choices
    # The order in which a job lists its metrics changes no score.
    choices.sort(key=lambda choice: (choice.component.kind, choice.spec))
    options = [(choice.name, dict(choice.options)) for choice in choices]
    return digest(method, options, code_digest((c.component for c in choices), sources))


class CellResult(BaseModel):
    """What one recipe or baseline scored on one data set.

    Attributes:
        dataset: The data set's name.
        recipe: The recipe's or the baseline's name.
        status: Whether it ran now, was taken from an earlier run, or failed.
        run_id: The cell's MLflow run.
        metrics: The mean over folds. Empty if the cell failed.
        units: The size of the model or, where none was made, the mean over folds.
        fit_seconds: The mean time of a fold's fit.
        model_uri: Its model, if one was logged.
        cause: Why the cell failed.
    """

    dataset: str
    recipe: str
    status: Literal["done", "reused", "failed"]
    run_id: str
    metrics: dict[str, float | None] = {}
    units: float | None = None
    fit_seconds: float | None = None
    model_uri: str | None = None
    cause: str | None = None


# Notes and thread limits belong to the process, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, eq=False)
class Cell:
    """A unit of work. It holds its rows, so a worker needs none of the job's files.

    Attributes:
        extra_metrics: The specs of the metrics beyond the standard ones, and `brier` if it is
            ranked. With none, no probability is scored that would cost inner folds.
        method: The key of the code that it must be run with.
    """

    subject: Subject
    contender: Contender
    extra_metrics: tuple[str, ...]
    seed: int
    with_model: bool
    method: str

    @property
    def key(self) -> str:
        calibrates = bool(self.extra_metrics)
        return digest(self.subject.digest, self.method, self.seed, self.with_model, calibrates)

    @property
    def title(self) -> str:
        return f"{self.subject.name}: {self.contender.name}"

    def cv(self, recipe: Recipe, metrics: Metrics) -> CrossValidation:
        subject = self.subject
        plan = replace(Plan.from_recipe(recipe), calibrates=bool(self.extra_metrics))
        dataset, training_set, folding = subject.dataset, subject.training_set, subject.folding
        return CrossValidation(
            dataset, training_set, folding, plan, metrics, self.seed, notes=dataset.notes
        )


@dataclass(frozen=True, eq=False)
class Finished:
    """A cell's folds, and its refit on all rows if a model was asked for."""

    folds: list[FoldResult]
    refit: Fit | None = None
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Failed:
    """Why a cell failed, as text: not every exception can travel between processes."""

    cause: str
    traceback: str = ""


Outcome = Finished | Failed


def run_cell(cell: Cell) -> Outcome:
    """With one BLAS thread, which also makes the scores the same however many workers run."""
    # Standard output is the study's own, and may be JSON.
    with _ONE_AT_A_TIME, redirect_stdout(sys.stderr), warnings.catch_warnings(action="ignore"):
        try:
            metrics = choose_metrics(cell.extra_metrics)
            if method_key(cell.contender, metrics, _as_imported()) != cell.method:
                return Failed(
                    "The worker has other versions of rbfflow, its components or the numerical "
                    "libraries than the study began with, or their source was edited since it "
                    "started. Install the same everywhere, and restart the workers."
                )
            with threadpool_limits(1):
                return _run(cell, metrics)
        except (InputError, PluginError) as fault:
            return Failed(str(fault), traceback.format_exc())
        except (Exception, SystemExit) as fault:
            return Failed(f"{type(fault).__name__}: {fault}", traceback.format_exc())


def _as_imported() -> Callable[[str], str]:
    """Every plugin is imported with the catalogue, so all are read before any can be edited."""
    for component in catalogue.installed():
        first_source_digest(home_of(component))
    return first_source_digest


def _baseline_fold(cell: Cell, index: int, metrics: Metrics) -> FoldResult:
    subject, name, seed = cell.subject, cell.contender.name, cell.seed + 1 + index
    fold, training_set = subject.folding.folds[index], subject.training_set
    scored, seconds = baselines.run_fold(name, subject.dataset, training_set, fold, metrics, seed)
    return FoldResult(scored, len(fold.train), len(fold.train), 0, seconds)


def _run(cell: Cell, metrics: Metrics) -> Finished:
    subject, contender = cell.subject, cell.contender
    indices = range(len(subject.folding.folds))
    if contender.recipe is None:
        folds = [_baseline_fold(cell, index, metrics) for index in indices]
        return Finished(folds, notes=list(subject.dataset.notes))
    cv = cell.cv(contender.recipe, metrics)
    with collected_notes() as fold_notes:
        folds = [cv.run_fold(index) for index in indices]
    with collected_notes() as refit_notes:
        refit = cv.refit() if cell.with_model else None
    return Finished(folds, refit, cv.all_notes(fold_notes, refit_notes))
