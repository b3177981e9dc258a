"""The train flow."""

from statistics import fmean

from prefect import flow

from rbfflow.errors import collected_notes
from rbfflow.evaluation.plots import save_plots
from rbfflow.evaluation.trial import FoldResult, Trial, fold_table
from rbfflow.fitting import Fit
from rbfflow.flows.chain import Chain
from rbfflow.flows.linking import linked_run
from rbfflow.flows.loading import load
from rbfflow.jobs.kinds import TrainJob
from rbfflow.jobs.results import TrainResult
from rbfflow.progress import announce
from rbfflow.tracking import record
from rbfflow.tracking.models import log_model
from rbfflow.tracking.run import Run


@flow(name="train", persist_result=False)
def train(job: TrainJob) -> TrainResult:
    """Cross-validate a recipe on a table, refit it on all rows, and log it all to MLflow."""
    chain = Chain()
    with linked_run("train", job.experiment) as run:
        dataset = load(chain, job)
        trial = chain("split", lambda: Trial.prepare(job, dataset))
        run.rename(f"{dataset.name}: {trial.plan.title}")
        run.log(record.of_trial(trial))
        run.log_dataset(dataset, "training")

        count = len(trial.folding.folds)
        branches = [chain.branch(f"fold {index + 1}") for index in range(count)]
        results = []
        with collected_notes() as fold_notes:
            for index, branch in enumerate(branches):
                announce(f"Fold {index + 1} of {count}", index, count + 2)
                results.append(trial.run_fold(index, branch))
        chain.join(branches)

        announce("Refitting on all rows", count, count + 2)
        with collected_notes() as refit_notes:
            fit = chain("refit", trial.refit)
        if job.output is not None:
            fit.model.save(job.output)

        announce("Logging", count + 1, count + 2)
        notes = trial.all_notes(fold_notes, refit_notes)
        return chain("log", lambda: _log(run, trial, results, fit, notes))


def _log(
    run: Run, trial: Trial, results: list[FoldResult], fit: Fit, notes: list[str]
) -> TrainResult:
    assessment, dataset = trial.assess(results), trial.dataset
    run.log(
        record.of_assessment(assessment)
        | record.of_folds(results)
        | record.of_fit(fit)
        | record.of_notes(notes)
    )
    model_uri = log_model(run, fit.model)
    run.log_table("folds", fold_table(results))
    with run.artifacts() as folder:
        save_plots(assessment, folder)
    return TrainResult(
        run_id=run.id,
        run_url=run.url,
        model_uri=model_uri,
        notes=notes,
        **assessment.summary(dataset),
        spread=assessment.spread,
        validation=trial.folding.description,
        recipe=trial.plan.specs,
        units=len(fit.model.network.units),
        fit_seconds=fmean(result.fit_seconds for result in results),
    )
