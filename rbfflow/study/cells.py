"""One recipe on one data set: all that a worker is sent, and all that it sends back."""

import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Generator
from contextlib import redirect_stdout
from dataclasses import dataclass, field

from threadpoolctl import threadpool_limits

from rbfflow.analysis import baselines
from rbfflow.analysis.cross_validation import CrossValidation, FoldResult
from rbfflow.analysis.scores import Metrics, choose_metrics
from rbfflow.data.errors import InputError, PluginError, collected_notes
from rbfflow.plugin import catalogue
from rbfflow.plugin.provenance import first_source_digest, home_of
from rbfflow.study.contenders import Contender
from rbfflow.study.keys import cell_key, method_key
from rbfflow.study.subjects import Subject
from rbfflow.training.fitting import Fit
from rbfflow.training.plan import Plan
from rbfflow.training.recipe import Recipe

# Notes and thread limits belong to the process, so a worker's threads take turns.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True, eq=False)
class Cell:
    """A unit of work. It holds its rows, so a worker needs none of the job's files.

    Attributes:
        extra_metrics: The specs of the metrics beyond the standard ones.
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
        return cell_key(self.subject, self.method, self.seed, self.with_model)

    @property
    def title(self) -> str:
        return f"{self.subject.name}: {self.contender.name}"

    def cv(self, recipe: Recipe, metrics: Metrics) -> CrossValidation:
        subject, plan = self.subject, Plan.from_recipe(recipe)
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
# Cells in the order that they finish. Closing it stops those that are still running.
Outcomes = Generator[tuple[Cell, Outcome], None, None]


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
