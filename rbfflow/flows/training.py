"""The train flow."""

from statistics import fmean

from prefect import flow, get_run_logger

from rbfflow.core.errors import collected_notes
from rbfflow.evaluation.assessment import Assessment
from rbfflow.evaluation.plots import save_plots
from rbfflow.evaluation.trial import FoldResult, Trial
from rbfflow.explanation.artifacts import save_explanation
from rbfflow.flows.chain import Chain
from rbfflow.flows.linking import linked_run
from rbfflow.flows.loading import load
from rbfflow.flows.naming import flow_run_name
from rbfflow.flows.promoting import challenge, register
from rbfflow.flows.rescue import keeping
from rbfflow.jobs.kinds import TrainJob
from rbfflow.jobs.results import TrainResult
from rbfflow.learning.fitting import Fit
from rbfflow.local.handover import handed_over
from rbfflow.local.progress import announce
from rbfflow.tracking import record
from rbfflow.tracking.folds import log_folds
from rbfflow.tracking.models import log_model
from rbfflow.tracking.registry import Registry
from rbfflow.tracking.run import Run


@flow(name="train", flow_run_name=flow_run_name, persist_result=False)
def train(job: TrainJob) -> TrainResult:
    """Cross-validate a recipe on a table, refit it on all rows, and log it all to MLflow."""
    chain, ready = Chain(), handed_over(Trial)
    with linked_run("train", job.experiment) as run:
        dataset = load(chain, job, ready=ready.dataset if ready else None)
        trial = chain("split", lambda: ready or Trial.prepare(job, dataset))
        run.rename(f"{dataset.name}: {trial.plan.title}")
        run.log(record.of_trial(trial))
        run.log_dataset(dataset, "training")

        count = len(trial.folding.folds)
        with collected_notes() as fold_notes:
            results = _run_folds(chain, trial)
        assessment = trial.assess(results)

        if registry := job.registered_name and Registry(run.store, job.registered_name):
            announce("Judging", count, count + 2)
            candidate = chain("judge", lambda: challenge(registry, job, trial, assessment))

        announce("Refitting on all rows", count, count + 2)
        with collected_notes() as refit_notes:
            fit = chain("refit", trial.refit)

        announce("Logging", count + 1, count + 2)
        with keeping(fit.model, job.output, run.id):
            notes = trial.all_notes(fold_notes, refit_notes)
            result = chain("log", lambda: _log(run, trial, results, assessment, fit, notes))
            if registry:
                result.promotion = chain(
                    "register", lambda: register(registry, candidate, run, result.model_uri)
                )
                get_run_logger().info("%s", result.promotion)
        return result


def _run_folds(chain: Chain, trial: Trial) -> list[FoldResult]:
    count = len(trial.folding.folds)
    branches = [chain.branch(f"fold {index + 1}") for index in range(count)]
    results = []
    for index, branch in enumerate(branches):
        announce(f"Fold {index + 1} of {count}", index, count + 2)
        results.append(trial.run_fold(index, branch))
    chain.join(branches)
    return results


def _log(
    run: Run,
    trial: Trial,
    results: list[FoldResult],
    assessment: Assessment,
    fit: Fit,
    notes: list[str],
) -> TrainResult:
    run.log(
        record.of_assessment(assessment)
        | record.of_folds(results)
        | record.of_fit(fit)
        | record.of_notes(notes)
    )
    model_uri = log_model(run, fit.model)
    log_folds(run, results)
    with run.artifacts() as folder:
        save_plots(assessment, folder)
        save_explanation(fit.model, trial.examples, folder)
    return TrainResult(
        run_id=run.id,
        run_url=run.url,
        model_uri=model_uri,
        notes=notes,
        **assessment.summary(trial.dataset),
        std=assessment.std,
        validation=trial.folding.description,
        recipe=trial.plan.specs,
        units=len(fit.model.network.units),
        fit_seconds=fmean(result.fit_seconds for result in results),
    )
