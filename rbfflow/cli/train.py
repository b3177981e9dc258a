"""rbfflow train"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import Direct, Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.flows.launching import launch, quick_to_read
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob


def run_training(job: TrainJob, *, direct: Direct = False, json: Json = False) -> None:
    with terminal.showing_progress("Reading"):
        result = launch("train", job, lambda: _check(job), direct)
    print_result(result, json, File=job.output, Report=job.report)


def _check(job: TrainJob) -> None:
    from rbfflow.io.reading import read_dataset
    from rbfflow.jobs.train import check_options

    check_options(job)
    if quick_to_read([job]):
        plan_training(job, read_dataset(job))


train = flags_of(TrainJob, "data")(run_training)
