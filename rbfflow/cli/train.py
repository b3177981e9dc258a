"""rbfflow train"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import Json, flags_of
from rbfflow.cli.results import print_result
from rbfflow.data.progress import announce
from rbfflow.jobs.kinds import TrainJob


def run_training(job: TrainJob, *, json: Json = False) -> None:
    with terminal.showing_progress("Reading"):
        from rbfflow.analysis.cross_validation import CrossValidation, check_options
        from rbfflow.flows.handover import prepared_ahead
        from rbfflow.sources.reading import read_dataset

        check_options(job)
        with prepared_ahead([job], lambda: CrossValidation.prepare(job, read_dataset(job))):
            announce("Starting Prefect")
            from rbfflow import flows
            from rbfflow.flows.server import any_server

            with any_server():
                result = flows.train(job)
    print_result(result, json, File=job.output, Report=job.report)


train = flags_of(TrainJob, "data")(run_training)
