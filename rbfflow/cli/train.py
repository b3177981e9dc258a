"""rbfflow train"""

from rbfflow import sources
from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.jobs.kinds import TrainJob
from rbfflow.progress import announce


def run_training(job: TrainJob, *, json: Json = False) -> None:
    with terminal.showing_progress("Reading"):
        from rbfflow.evaluation.trial import Trial, check_options
        from rbfflow.handover import handing_over

        # Prefect takes seconds to start, so faults in the input are looked for first.
        check_options(job)
        dataset = None
        if job.password_secret is None:
            dataset = Trial.prepare(job, sources.read_dataset(job)).dataset
        announce("Starting Prefect")
        from rbfflow import flows

        with handing_over(dataset):
            result = flows.train(job)
    print_result(result, json, saved_to=job.output)


train = flags_of(TrainJob, "data")(run_training)
