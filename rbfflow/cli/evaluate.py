"""rbfflow evaluate"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import Direct, Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.flows.launching import launch, quick_to_read
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.results import LimitError


def run_evaluation(job: EvaluateJob, *, direct: Direct = False, json: Json = False) -> None:
    try:
        with terminal.showing_progress("Reading"):
            result = launch("evaluate", job, lambda: _check(job), direct)
    except LimitError as failure:
        print_result(failure.result, json)
        raise
    print_result(result, json)


def _check(job: EvaluateJob) -> None:
    from rbfflow.tracking.finding import find_model
    from rbfflow.validation.evaluation import Evaluation, check_limits, read_labeled

    check_limits(job)
    model, uri = find_model(job.model)
    if quick_to_read([job]):
        Evaluation.prepare(job, model, uri, read_labeled(job, model))


evaluate = flags_of(EvaluateJob, "model", "data", without=EvaluateJob.unused)(run_evaluation)
