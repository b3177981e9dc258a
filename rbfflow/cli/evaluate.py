"""rbfflow evaluate"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.jobs.results import EvaluateResult, GateError
from rbfflow.local.progress import announce


def run_evaluation(job: EvaluateJob, *, json: Json = False) -> None:
    try:
        print_result(_evaluate(job), json)
    except GateError as failure:
        print_result(failure.result, json)
        raise


def _evaluate(job: EvaluateJob) -> EvaluateResult:
    with terminal.showing_progress("Reading"):
        from rbfflow.evaluation.examination import Examination
        from rbfflow.local.handover import handing_over, read_ahead
        from rbfflow.promotion.limits import check_limits
        from rbfflow.tracking.finding import find_model

        # Prefect takes seconds to start, so faults in the input are looked for first.
        check_limits(job)
        model, _ = find_model(job.model)
        if dataset := read_ahead(job, model.schema):
            Examination.prepare(job, model, dataset)
        announce("Starting Prefect")
        from rbfflow import flows
        from rbfflow.flows.server import any_server

        with any_server(), handing_over(dataset):
            return flows.evaluate(job)


evaluate = flags_of(EvaluateJob, "model", "data", without=["group", "time", "date_format"])(
    run_evaluation
)
