"""rbfflow train"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.jobs.kinds import TrainJob
from rbfflow.local.progress import announce


def run_training(job: TrainJob, *, json: Json = False) -> None:
    with terminal.showing_progress("Reading"):
        from rbfflow.evaluation.trial import Trial, check_options
        from rbfflow.local.handover import handing_over, read_ahead

        # Prefect takes seconds to start, so faults in the input are looked for first.
        check_options(job)
        if dataset := read_ahead(job):
            Trial.prepare(job, dataset)
        announce("Starting Prefect")
        from rbfflow import flows
        from rbfflow.flows.server import any_server

        with any_server(), handing_over(dataset):
            result = flows.train(job)
    print_result(result, json, saved_to=job.output)


train = flags_of(TrainJob, "data")(run_training)
