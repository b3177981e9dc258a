"""A training's stages, which are tasks in the train flow."""

from functools import partial
from pathlib import Path
from statistics import fmean
from typing import TypedDict

from rbfflow.data.errors import collected_notes
from rbfflow.data.files import replacing
from rbfflow.data.progress import announce
from rbfflow.flows.chain import Chain
from rbfflow.flows.folds import run_folds
from rbfflow.flows.linking import linked_run, publish, recipe_title, tell
from rbfflow.flows.loading import load
from rbfflow.flows.promoting import challenge, register
from rbfflow.flows.rescue import keeping
from rbfflow.flows.summary import summary_of
from rbfflow.jobs.results import TrainResult
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.model.model import Model
from rbfflow.reports.painter import Painter, painting
from rbfflow.reports.plots import plot_scores, save_explanation
from rbfflow.tracking import record
from rbfflow.tracking.models import log_model
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.run import Run, log_folds
from rbfflow.training.fitting import Fit
from rbfflow.validation.comparison import Comparison, beats_chance, chance_note, compare
from rbfflow.validation.cross_validation import (
    CrossValidation,
    FoldResult,
    pooled,
    save_out_of_fold,
)
from rbfflow.validation.leaks import Leak, audit
from rbfflow.validation.scores import CVScores
from rbfflow.validation.segments import Segment, save_segments, score_segments


class _Findings(TypedDict):
    """The fields of a result that come from examining the folds."""

    leaks: list[Leak]
    baselines: list[Comparison]
    beats_chance: bool
    segments: list[Segment]


def run_train(job: TrainJob) -> TrainResult:
    chain = Chain()
    with linked_run("train", job) as run, painting() as painter:
        dataset = load(chain, job)
        cv = chain("split", lambda: plan_training(job, dataset))
        run.rename(f"{dataset.name}: {recipe_title(job)}")
        run.log(record.of_cross_validation(cv))
        run.log_dataset(dataset, "training")

        count = len(cv.folding.folds)
        results, fold_notes = run_folds(chain, cv)
        cv_scores = cv.score_folds(results)
        chain("plot", lambda: plot_scores(cv_scores, painter))
        findings = _examine(chain, job, cv, cv_scores)

        announce("Refitting on all rows", count, count + 2)
        refit = chain.branch("all rows")
        with collected_notes() as refit_notes:
            fit = cv.refit(results, refit)
        chain.join([refit])

        with keeping(fit.model, job.output, run.id):
            if registry := job.registered_name and Registry(run.store, job.registered_name):
                announce("Judging", count + 1, count + 2)
                candidate = chain(
                    "judge", lambda: challenge(registry, job, cv, cv_scores, fit.model)
                )
            chain("explain", lambda: save_explanation(fit.model, cv.training_set, painter))
            announce("Logging", count + 1, count + 2)
            notes = cv.all_notes(fold_notes, refit_notes)
            result = chain("log", lambda: _log(run, cv, results, cv_scores, fit, findings, notes))
            chain("report", lambda: _report(run, job, cv, cv_scores, result, fit.model, painter))
            if registry:
                result.promotion = chain(
                    "register", lambda: register(registry, candidate, run, result.model_uri)
                )
                tell(str(result.promotion))
        return result


def _examine(chain: Chain, job: TrainJob, cv: CrossValidation, cv_scores: CVScores) -> _Findings:
    def run_audit() -> _Findings:
        rows, predictions = pooled(cv, cv_scores)
        return _Findings(
            leaks=audit(cv, cv_scores),
            baselines=[],
            beats_chance=beats_chance(predictions),
            segments=score_segments(cv.by, rows, predictions),
        )

    count = len(cv.folding.folds)
    announce("Looking for leaks", count, count + 2)
    findings = chain("audit", run_audit)
    for name in dict.fromkeys(job.baseline):
        announce(f"Comparing with {name}", count, count + 2)
        findings["baselines"] += chain(f"baseline {name}", partial(compare, cv, cv_scores, name))
    return findings


def _log(
    run: Run,
    cv: CrossValidation,
    results: list[FoldResult],
    cv_scores: CVScores,
    fit: Fit,
    findings: _Findings,
    notes: list[str],
) -> TrainResult:
    notes = notes if findings["beats_chance"] else [*notes, chance_note(cv_scores)]
    run.log(
        record.of_scores(cv_scores)
        | record.of_folds(results)
        | record.of_fit(fit)
        | record.of_notes(notes)
    )
    result = TrainResult(
        run_id=run.id,
        run_url=run.url,
        model_uri=log_model(run, fit.model),
        notes=notes,
        **cv_scores.summary(cv.dataset),
        **findings,
        std=cv_scores.std,
        validation=cv.folding.description,
        recipe=cv.plan.specs,
        units=len(fit.model.network.units),
        fit_seconds=fmean(result.fit_seconds for result in results),
    )
    run.log(record.of_findings(result))
    log_folds(run, results)
    publish("summary", summary_of(result, run))
    return result


def _report(
    run: Run,
    job: TrainJob,
    cv: CrossValidation,
    cv_scores: CVScores,
    result: TrainResult,
    model: Model,
    painter: Painter,
) -> None:
    with run.artifacts() as folder:
        save_out_of_fold(cv, cv_scores, folder)
        save_segments(result.segments, folder)
        if job.report is not None:
            # It loads matplotlib, which a training otherwise leaves to the painter.
            from rbfflow.reports.training import REPORT, render_report

            page = render_report(job, cv, cv_scores, result, model)
            for path in (folder / REPORT, Path(job.report)):
                with replacing(path) as draft:
                    draft.write_text(page, encoding="utf-8")
        painter.deliver(folder)
