"""rbfflow evaluate"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.data.progress import announce
from rbfflow.jobs.kinds import EvaluateJob
from rbfflow.jobs.results import EvaluateResult, LimitError


def run_evaluation(job: EvaluateJob, *, json: Json = False) -> None:
    try:
        print_result(_evaluate(job), json)
    except LimitError as failure:
        print_result(failure.result, json)
        raise


def _evaluate(job: EvaluateJob) -> EvaluateResult:
    with terminal.showing_progress("Reading"):
        from rbfflow.analysis.evaluation import Evaluation, check_limits, read_labeled
        from rbfflow.flows.handover import prepared_ahead
        from rbfflow.tracking.finding import find_model

        check_limits(job)
        model, uri = find_model(job.model)
        with prepared_ahead(
            [job], lambda: Evaluation.prepare(job, model, uri, read_labeled(job, model))
        ):
            announce("Starting Prefect")
            from rbfflow import flows
            from rbfflow.flows.server import any_server

            with any_server():
                return flows.evaluate(job)


evaluate = flags_of(EvaluateJob, "model", "data", without=EvaluateJob.unused)(run_evaluation)
