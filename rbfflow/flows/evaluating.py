"""The evaluate flow."""

from prefect import flow

from rbfflow.evaluation.assessment import Assessment
from rbfflow.evaluation.examination import Examination
from rbfflow.evaluation.plots import save_plots
from rbfflow.flows.chain import Chain
from rbfflow.flows.linking import linked_run
from rbfflow.flows.loading import load
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.jobs.results import Result
from rbfflow.progress import announce
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model
from rbfflow.tracking.run import Run


@flow(name="evaluate", persist_result=False)
def evaluate(job: EvaluateJob) -> Result:
    """Score a trained model on a labeled table, and log it to MLflow."""
    chain = Chain()
    with linked_run("evaluate", job.experiment) as run:
        model, uri = chain("load model", lambda: find_model(job.model))
        dataset = load(chain, job, model.schema)
        run.rename(f"{dataset.name}: evaluation")
        examination = Examination.prepare(job, model, dataset)
        run.log(record.of_examination(examination, uri))
        run.log_dataset(dataset, "evaluation")
        announce("Scoring")
        assessment = chain("score", examination.assess)
        announce("Logging")
        return chain("log", lambda: _log(run, examination, assessment, uri))


def _log(run: Run, examination: Examination, assessment: Assessment, uri: str) -> Result:
    run.log(record.of_assessment(assessment) | record.of_notes(examination.notes))
    with run.artifacts() as folder:
        save_plots(assessment, folder)
    return Result(
        run_id=run.id,
        run_url=run.url,
        model_uri=uri,
        notes=list(examination.notes),
        **assessment.summary(examination.dataset),
    )
