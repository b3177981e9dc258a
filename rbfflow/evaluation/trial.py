"""One recipe on one data set: the fits and scores of its folds."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from rbfflow.core.dataset import Dataset
from rbfflow.core.errors import collected_notes, unknown
from rbfflow.core.files import check_writable
from rbfflow.evaluation.assessment import Assessment, Scored
from rbfflow.evaluation.folding import Folding, make_folds
from rbfflow.evaluation.scoring import Metrics, choose_metrics, predict
from rbfflow.jobs.gate import POSITIVE_SCORES
from rbfflow.jobs.kinds import TrainJob
from rbfflow.learning.examples import Examples
from rbfflow.learning.fitting import Fit, Runner, fit, run_directly
from rbfflow.learning.plan import Plan
from rbfflow.learning.seen import SeenRows
from rbfflow.learning.stages import check_asked_size

_FIGURES = re.compile(r"\d[\d,.]*")


@dataclass(frozen=True, eq=False)
class FoldResult:
    """How one fold went."""

    scored: Scored
    train_rows: int
    resampled_rows: int
    units: int
    fit_seconds: float


@dataclass(frozen=True, eq=False)
class Trial:
    """Everything that a training needs, checked and ready to run."""

    dataset: Dataset
    examples: Examples
    folding: Folding
    plan: Plan
    metrics: Metrics
    seed: int
    keep_rows: int = 0
    notes: tuple[str, ...] = ()

    @classmethod
    def prepare(cls, job: TrainJob, dataset: Dataset) -> "Trial":
        """Raises InputError for whatever is wrong with the job, before any fitting."""
        plan, metrics = check_options(job)
        with collected_notes() as notes:
            examples = Examples.from_dataset(dataset, job.positive, job.gap)
            folding = make_folds(examples, job, dataset.folds)
        check_asked_size(plan, len(examples))
        told = (*dataset.notes, *notes)
        return cls(dataset, examples, folding, plan, metrics, job.seed, job.keep_rows, told)

    def run_fold(self, index: int, runner: Runner = run_directly) -> FoldResult:
        """Fit on the fold's training rows, which are all that the fit is handed, and score it."""
        fold, examples = self.folding.folds[index], self.examples
        fitted = fit(examples.take(fold.train), self.plan, self.seed + 1 + index, runner)

        def score() -> Scored:
            columns, truth = self.dataset.columns.iloc[fold.held_out], examples.y[fold.held_out]
            predictions = predict(fitted.model, columns, truth, examples.labels, examples.positive)
            return Scored.of(predictions, self.metrics)

        return FoldResult(
            scored=runner("score", score),
            train_rows=len(fold.train),
            resampled_rows=int(fitted.resampled_counts.sum()),
            units=len(fitted.model.network.units),
            fit_seconds=fitted.seconds,
        )

    def refit(self) -> Fit:
        """The model of all rows: the one that RBFClassifier makes with the same seed."""
        fitted = fit(self.examples, self.plan, self.seed, keep_rows=self.keep_rows)
        seen = SeenRows.of(self.dataset, self.examples.features)
        model = replace(fitted.model, origin=replace(fitted.model.origin, seen=seen))
        return replace(fitted, model=model)

    def all_notes(self, of_folds: list[str], of_refit: list[str]) -> list[str]:
        """The folds' notes mostly repeat the refit's with other figures, so each is told once."""
        told = {_FIGURES.sub("", text): text for text in of_refit}
        for text in of_folds:
            told.setdefault(_FIGURES.sub("", text), f"In a fold: {text}")
        return [*self.notes, *told.values()]

    def assess(self, results: list[FoldResult]) -> Assessment:
        return Assessment(tuple(result.scored for result in results), self.folding.repeats)


def check_options(job: TrainJob) -> tuple[Plan, Metrics]:
    """What can be checked without reading the table."""
    if job.output is not None:
        check_writable(Path(job.output))
    plan, metrics = Plan.from_recipe(job), choose_metrics(job.metric)
    job.check_names([*metrics, *POSITIVE_SCORES])
    if job.compare not in metrics:
        raise unknown("metric to compare:", job.compare, metrics)
    return plan, metrics


def fold_table(results: list[FoldResult]) -> pd.DataFrame:
    """A row per fold: its sizes, its time and its scores."""
    return pd.DataFrame(
        {
            "fold": number,
            "train_rows": result.train_rows,
            "resampled_rows": result.resampled_rows,
            "held_out_rows": len(result.scored.predictions.truth),
            "units": result.units,
            "fit_seconds": result.fit_seconds,
            **result.scored.scores,
        }
        for number, result in enumerate(results, start=1)
    )
