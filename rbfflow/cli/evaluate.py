"""rbfflow evaluate"""

from rbfflow import sources
from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.progress import announce


def run_evaluation(job: EvaluateJob, *, json: Json = False) -> None:
    with terminal.showing_progress("Reading"):
        from rbfflow.evaluation.examination import Examination
        from rbfflow.handover import handing_over
        from rbfflow.tracking.finding import find_model

        # Prefect takes seconds to start, so faults in the input are looked for first.
        model, _ = find_model(job.model)
        dataset = None
        if job.password_secret is None:
            dataset = Examination.prepare(
                job, model, sources.read_dataset(job, model.schema)
            ).dataset
        announce("Starting Prefect")
        from rbfflow import flows

        with handing_over(dataset):
            result = flows.evaluate(job)
    print_result(result, json)


evaluate = flags_of(EvaluateJob, "model", "data", without=["group", "time", "date_format"])(
    run_evaluation
)
