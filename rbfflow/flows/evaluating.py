"""The evaluate flow."""

from prefect import flow

from rbfflow.evaluation.assessment import Assessment
from rbfflow.evaluation.examination import Examination
from rbfflow.evaluation.plots import save_plots
from rbfflow.flows.chain import Chain
from rbfflow.flows.linking import linked_run
from rbfflow.flows.loading import load
from rbfflow.flows.naming import flow_run_name
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.jobs.results import EvaluateResult, LimitError
from rbfflow.local.handover import handed_over
from rbfflow.local.progress import announce
from rbfflow.promotion.drift import Drift
from rbfflow.promotion.limits import check_limits
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.run import Run


@flow(name="evaluate", flow_run_name=flow_run_name, persist_result=False)
def evaluate(job: EvaluateJob) -> EvaluateResult:
    """Score a trained model on a labeled table, log it to MLflow, and fail on a broken limit."""
    chain, ready = Chain(), handed_over(Examination)
    with linked_run("evaluate", job.experiment) as run:
        check_limits(job)
        model, uri = chain(
            "load model", lambda: (ready.model, ready.model_uri) if ready else find_model(job.model)
        )
        dataset = load(chain, job, model.schema, ready.dataset if ready else None)
        run.rename(f"{dataset.name}: evaluation")
        examination = ready or Examination.prepare(job, model, uri, dataset)
        run.log(record.of_examination(examination))
        run.log_dataset(dataset, "evaluation")
        announce("Scoring")
        assessment = chain("score", examination.assess)
        drift = chain("drift", lambda: Drift.measure(model, dataset))
        announce("Logging")
        result = chain("log", lambda: _log(run, job, examination, assessment, drift))
        if result.breaches:
            raise LimitError(result)
        return result


def _log(
    run: Run, job: EvaluateJob, examination: Examination, assessment: Assessment, drift: Drift
) -> EvaluateResult:
    notes = [*examination.notes, *drift.notes]
    run.log(record.of_assessment(assessment) | record.of_drift(drift) | record.of_notes(notes))
    with run.artifacts() as folder:
        save_plots(assessment, folder)
    return EvaluateResult(
        run_id=run.id,
        run_url=run.url,
        model_uri=examination.model_uri,
        notes=notes,
        **assessment.summary(examination.dataset),
        drift=drift.figures,
        feature_shifts=drift.feature_shifts,
        breaches=job.breaches(assessment.figures | drift.figures),
    )
