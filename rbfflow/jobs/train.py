"""A training: cross-validate a recipe, check it, refit it on all rows, and log it."""

import tempfile
import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypeVar

from pydantic import Field

from rbfflow.data.dataset import Dataset
from rbfflow.data.display import in_markdown
from rbfflow.data.errors import InputError, collected_notes, listing, note, unknown
from rbfflow.data.files import check_writable, replacing
from rbfflow.data.frames import find
from rbfflow.data.progress import announce
from rbfflow.explanation.phrases import format_constraints
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.registering import challenge, register
from rbfflow.jobs.scored import ScoredResult, check_limits
from rbfflow.jobs.stages import DIRECT, Stages, is_quick_to_read
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.info import ReasonCode
from rbfflow.model.model import Model
from rbfflow.model.parallel import parallel_map
from rbfflow.promotion.outcomes import Promotion
from rbfflow.reports.plots import plot_scores, save_explanation
from rbfflow.reports.summary import Line, Summary, Table
from rbfflow.reports.training import REPORT, render_report
from rbfflow.tracking import record
from rbfflow.tracking.models import log_model
from rbfflow.tracking.record import Record
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.run import Run, log_folds
from rbfflow.tracking.workspace import store_folder
from rbfflow.training.building import Building, build_features, suggest_entities
from rbfflow.training.constraints import check_recipe, constrained
from rbfflow.training.encoders import ENCODERS
from rbfflow.training.fitting import Fit
from rbfflow.training.plan import Plan, choose
from rbfflow.training.settling import Given
from rbfflow.training.stages import check_asked_size
from rbfflow.validation import baselines
from rbfflow.validation.comparison import Comparison, beats_chance, chance_note, compare
from rbfflow.validation.cross_validation import (
    CrossValidation,
    FoldResult,
    pooled,
    save_out_of_fold,
    split,
)
from rbfflow.validation.fairness import GroupFairness, find_proxies, measure_fairness, save_fairness
from rbfflow.validation.importance import mean_importance
from rbfflow.validation.leaks import Leak, audit
from rbfflow.validation.scores import POSITIVE_SCORES, CVScores, Metrics, choose_metrics
from rbfflow.validation.segments import Segmenting, save_segments, score_segments, segment

T = TypeVar("T")

# Folds run on threads between these sizes. Smaller fits spend their time in the interpreter. Larger
# ones keep the cores busy by themselves, and each would hold its own copy of the rows.
_MIN_THREADED_ROWS = 5_000
_MAX_THREADED_CELLS = 5_000_000


class TrainResult(ScoredResult):
    """What a training found.

    Attributes:
        std: Each metric's standard deviation over folds, where there are two or more.
        validation: How rows were held out, in words.
        split: The `time` and `group` columns that the folds followed, each None if there was none.
        split_reason: That choice and its reason, in a line.
        recipe: The recipe as it was resolved.
        constraints: 1 for each increasing column, and −1 for each decreasing one.
        units: The size of the model refitted on all rows.
        fit_seconds: The mean time of a fold's fit.
        leaks: What the audit for leakage suspects.
        beats_chance: Whether held-out rows are ranked better than luck would explain.
        promotion: What the gate decided. None unless the job registers its model.
    """

    std: dict[str, float]
    validation: str
    split: dict[str, str | None]
    split_reason: str
    recipe: dict[str, str]
    constraints: dict[str, int] = Field(default={})
    units: int
    fit_seconds: float
    leaks: list[Leak]
    beats_chance: bool
    promotion: Promotion | None = None

    @property
    def leak_reasons(self) -> list[str]:
        """Each finding of the audit once, though it may flag several columns."""
        return list(dict.fromkeys(leak.reason for leak in self.leaks))

    def summary(self) -> Summary:
        parts: list[Table | Line] = []
        if self.per_class[self.positive].recall == 0:
            parts.append(Line.warning(f"At its threshold the model catches no {self.positive!r}."))
        parts += [
            Line(", ".join(f"{kind} {spec}" for kind, spec in self.recipe.items())),
            Line(
                f"{self.units:,} units, {self.fit_seconds:.2f} s a fit, scored on {self.validation}"
            ),
            Line(self.split_reason),
            *self.score_tables(self.std),
            *self.fairness_parts(),
            *self.baseline_tables(),
        ]
        if self.constraints:
            promise = format_constraints(self.constraints)
            parts.append(Line(f"For every row, the probability of {self.positive} {promise}."))
        parts += [Line.warning(f"Possible leak: {reason}") for reason in self.leak_reasons]
        if not self.beats_chance:
            parts.append(Line.warning("The model is no better than chance."))
        if not self.leaks:
            parts.append(Line("The audit found no sign of a leak."))
        if self.promotion:
            is_rejected = self.promotion.decision == "rejected"
            parts.append((Line.warning if is_rejected else Line)(str(self.promotion)))
        places = {"Run": self.run_place, "Model": self.model_uri}
        return Summary(self.headline, parts, places, self.notes)

    def record(self) -> Record:
        """Return the findings for MLflow: leaks, and the verdicts against chance and baselines."""
        metrics = {"audit/leaks": len(self.leaks)}
        tags = {"beats_chance": str(self.beats_chance).lower(), "split": self.split_reason}
        if self.leaks:
            tags["leaks"] = "\n".join(self.leak_reasons)
        return (
            Record(metrics=metrics, tags=tags)
            | self.baseline_record()
            | self.fairness_record()
            | record.notes_tag(self.notes)
        )


def check(job: TrainJob) -> tuple[Plan, Metrics]:
    """Refuse what is wrong with the keys. Return the components and the metrics that they name."""
    for path in (job.output, job.report):
        if path is not None:
            check_writable(Path(path))
    for name in job.baseline:
        baselines.check_name(name)
    for spec in job.features:
        choose("feature", spec)
    plan, metrics = Plan.from_recipe(job), choose_metrics(job.metric)
    if job.constraints:
        check_recipe(plan)
    check_limits(job, [*metrics, *POSITIVE_SCORES], job.protected)
    if job.compare is not None and job.compare not in metrics:
        raise unknown("metric to compare:", job.compare, metrics)
    return plan, metrics


def check_input(job: TrainJob) -> TrainJob:
    """Check a small table too. Return the job, which then carries it."""
    check(job)
    if not is_quick_to_read(job):
        return job
    plan_training(job, dataset := with_features(job, read_dataset(job)))
    return job.holding(dataset)


def with_features(job: TrainJob, dataset: Dataset, password: str | None = None) -> Dataset:
    """Add the history features of the job's entities, if it names any."""
    builders = [choose("feature", spec) for spec in job.features or ["history"] if job.entity]
    given = Given(gap=job.gap, labels_as_of=job.labels_as_of, positive=job.positive)
    constrained = [*job.increasing, *job.decreasing]
    return build_features(
        dataset, Building(job, builders, given, job.holdout, constrained, password)
    )


def plan_training(job: TrainJob, dataset: Dataset) -> CrossValidation:
    """Split the table into folds. Whatever is wrong with the job is refused here."""
    plan, metrics = check(job)
    with collected_notes() as notes:
        dataset, training_set, folding = split(dataset, job, job.positive)
        training_set = constrained(training_set, job.constraints, plan)
    _trusted(job, dataset)
    check_asked_size(plan, len(training_set))
    ENCODERS[plan.encoding].check_size(training_set)
    for name in job.baseline:
        baselines.check_size(name, dataset)
    told, by = (*dataset.notes, *notes, *suggest_entities(dataset)), segment(dataset, job.by, job)
    return CrossValidation(
        dataset,
        training_set,
        folding,
        plan,
        metrics,
        job.seed,
        job.keep_rows,
        told,
        by,
        protected=_protected(job, dataset),
        reason_codes=_reason_codes(job, dataset),
    )


def _protected(job: TrainJob, dataset: Dataset) -> dict[str, Segmenting]:
    """Divide the rows into the groups of each protected column, which must be no feature."""
    protected = segment(dataset, job.protected, job)
    if used := [name for name in protected if name in dataset.features]:
        raise InputError(
            f"{listing(used)} cannot be both protected and a feature. Give it no other role, and "
            "give a table or a frame in place of a Dataset."
        )
    return protected


def _reason_codes(job: TrainJob, dataset: Dataset) -> tuple[ReasonCode, ...]:
    """Match the columns of the job's reason codes with the features."""
    features = list(dataset.features)
    codes = tuple(
        ReasonCode(code, reason.wording, tuple(find(name, features) for name in reason.columns))
        for code, reason in job.reasons.items()
    )
    uses = Counter(name for code in codes for name in set(code.features))
    if twice := [name for name, count in uses.items() if count > 1]:
        raise InputError(f"{listing(twice)} cannot be under two reason codes. Keep one.")
    return codes


def _trusted(job: TrainJob, dataset: Dataset) -> list[str]:
    """Return the columns that `trust` names, as the table spells them."""
    return [find(name, [*dataset.features, *dataset.carried]) for name in job.trust]


def run(job: TrainJob, stages: Stages = DIRECT) -> TrainResult:
    """Take a training's steps in order."""
    with stages.tracked(job) as tracked:
        announce("Loading")
        dataset = stages("load", lambda: read_dataset(job, None, stages.password(job)), retry=True)
        if job.entity:
            announce("Building features")
            build = partial(with_features, job, dataset, stages.password(job))
            dataset = stages("features", build, retry=True)
        cv = stages("split", lambda: plan_training(job, dataset))
        tracked.rename(f"{dataset.name}: {job.recipe_title}")
        tracked.log(record.setup_record(cv))
        tracked.log_dataset(dataset, "training")

        count = len(cv.folding.folds)
        folds, fold_notes = run_folds(cv, stages)
        scores = cv.score_folds(folds)
        announce("Looking for leaks", count, count + 2)
        importance = mean_importance([fold.importance for fold in folds])
        leaks = stages("audit", lambda: audit(cv, scores, importance, _trusted(job, cv.dataset)))
        fairness = measure_fairness(cv.protected, *pooled(cv, scores))
        comparisons = []
        for name in dict.fromkeys(job.baseline):
            announce(f"Comparing with {name}", count, count + 2)
            comparisons += stages(f"baseline {name}", partial(compare, cv, scores, name))

        announce("Refitting on all rows", count, count + 2)
        all_rows = stages.branch("all rows")
        with collected_notes() as refit_notes:
            fit = cv.refit(folds, all_rows)
        stages.join([all_rows])

        with _save_on_failure(fit.model, job.output, tracked.id):
            if registry := job.registered_name and Registry(tracked.store, job.registered_name):
                announce("Judging", count + 1, count + 2)
                candidate = stages(
                    "judge",
                    lambda: challenge(registry, job, cv, scores, fit.model, leaks, fairness),
                )
            announce("Logging", count + 1, count + 2)
            notes = cv.all_notes(fold_notes, refit_notes)
            result = stages(
                "log", lambda: _log(tracked, cv, folds, fit, leaks, fairness, comparisons, notes)
            )
            stages("report", lambda: _log_artifacts(tracked, cv, scores, fit.model, result))
            if registry:
                result.promotion = stages(
                    "register", lambda: register(registry, candidate, tracked, result.model_uri)
                )
                stages.publish("promotion", in_markdown(str(result.promotion)))
                stages.log_message(str(result.promotion))
            if (path := job.report) is not None:
                # It comes last, since it tells what the gate decided.
                render = partial(render_report, cv, scores, fit.model, result, job.reproduction)
                stages("page", lambda: _save_report(tracked, render(), Path(path)))
            stages.publish_summary("summary", result, tracked)
        return result


def run_folds(cv: CrossValidation, stages: Stages) -> tuple[list[FoldResult], list[str]]:
    """Fit and score each fold, side by side where that pays. Return their results and notes."""
    count, abandoned = len(cv.folding.folds), threading.Event()
    branches = [stages.branch(f"fold {index + 1}") for index in range(count)]

    def run_fold(index: int) -> tuple[FoldResult, list[str]]:
        def run_stage(stage: str, work: Callable[[], T], /) -> T:
            if abandoned.is_set():
                raise CancelledError
            return branches[index](stage, work)

        with collected_notes() as notes:
            return cv.run_fold(index, run_stage, permute=True), notes

    outcomes, threaded = [], _gains_from_threads(cv)
    # Threads that each set a warning filter for a moment can leave one another's behind.
    with warnings.catch_warnings(), parallel_map() if threaded else nullcontext(map) as mapped:
        try:
            coming = mapped(run_fold, range(count))
            for index in range(count):
                announce(f"Fold {index + 1} of {count}", index, count + 2)
                outcomes.append(next(coming))
        except BaseException as fault:
            abandoned.set()
            if threaded and not isinstance(fault, Exception):
                stages.abandon()
            raise
    stages.join(branches)
    return [result for result, _ in outcomes], [text for _, notes in outcomes for text in notes]


def _gains_from_threads(cv: CrossValidation) -> bool:
    choices, features = (*cv.plan.choices, *cv.metrics.values()), cv.dataset.features
    is_safe = all(choice.component.thread_safe for choice in choices)
    return is_safe and len(features) >= _MIN_THREADED_ROWS and features.size <= _MAX_THREADED_CELLS


def _log(
    tracked: Run,
    cv: CrossValidation,
    folds: list[FoldResult],
    fit: Fit,
    leaks: list[Leak],
    fairness: list[GroupFairness],
    comparisons: list[Comparison],
    notes: list[str],
) -> TrainResult:
    """Log the scores, the model and the findings, and return them as the result."""
    scores = cv.score_folds(folds)
    rows, predictions = pooled(cv, scores)
    is_skilled = beats_chance(predictions)
    tracked.log(record.score_metrics(scores) | record.fold_metrics(folds) | record.fit_metrics(fit))
    result = TrainResult(
        run_id=tracked.id,
        run_url=tracked.url,
        model_uri=log_model(tracked, fit.model),
        notes=notes if is_skilled else [*notes, chance_note(scores)],
        **ScoredResult.fields_from(cv.dataset, scores),
        segments=score_segments(cv.by, rows, predictions),
        fairness=fairness,
        proxies=find_proxies(cv.dataset, cv.protected),
        std=scores.std,
        validation=cv.folding.description,
        split=cv.training_set.dependence.columns,
        split_reason=cv.training_set.dependence.reason,
        recipe=cv.plan.specs,
        constraints=dict(fit.model.constraints),
        units=len(fit.model.network.units),
        fit_seconds=fmean(fold.fit_seconds for fold in folds),
        leaks=leaks,
        beats_chance=is_skilled,
        baselines=comparisons,
    )
    tracked.log(result.record())
    log_folds(tracked, folds)
    return result


def _log_artifacts(
    tracked: Run, cv: CrossValidation, scores: CVScores, model: Model, result: TrainResult
) -> None:
    """Log the pictures and the tables."""
    with tracked.artifacts() as folder:
        plot_scores(scores, folder)
        save_explanation(model, folder)
        save_out_of_fold(cv, scores, folder)
        save_segments(result.segments, folder)
        save_fairness(result.fairness, folder)


def _save_report(tracked: Run, page: str, file: Path) -> None:
    """Write the page to the job's file, and log it."""
    with tracked.artifacts() as folder:
        for path in (folder / REPORT, file):
            with replacing(path) as draft:
                draft.write_text(page, encoding="utf-8")


@contextmanager
def _save_on_failure(model: Model, output: str | None, name: str) -> Iterator[None]:
    """Write the job's model file, if any. If that or the block fails, say where the model is."""
    kept = None
    try:
        if output is not None:
            model.save(output)
            kept = Path(output)
        yield
    except BaseException as fault:
        if (kept := kept or _save_somewhere(model, f"{name}.rbf")) is None:
            raise
        message = f"The trained model is saved as {kept}."
        if isinstance(fault, OSError):
            raise OSError(f"{str(fault).rstrip('.')}. {message}") from fault
        fault.add_note(message)
        note(message)
        raise


def _save_somewhere(model: Model, name: str) -> Path | None:
    """Save beside the store, or else in the temporary folder, which may be on another disk."""
    with suppress(OSError, InputError):
        (folder := store_folder() / "unlogged").mkdir(parents=True, exist_ok=True)
        model.save(folder / name)
        return folder / name
    with suppress(OSError, InputError):
        # A folder that only its owner can read, since a model may hold training rows.
        folder = Path(tempfile.mkdtemp(prefix="rbfflow-"))
        model.save(folder / name)
        return folder / name
    return None
