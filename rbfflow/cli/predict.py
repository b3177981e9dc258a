"""rbfflow predict"""

from contextlib import AbstractContextManager, nullcontext

from rbfflow.cli import terminal
from rbfflow.cli.flags import flags_of
from rbfflow.data.errors import InputError
from rbfflow.jobs.predict_keys import PredictJob


def run_prediction(job: PredictJob, *, json: bool = False) -> None:
    """As a flow, so that MLflow records which model made the predictions."""
    if json and job.output is None:
        raise InputError("The predictions would mix with the JSON. Give the job an output.")
    from rbfflow.flows.launching import launch

    with _progress(job):
        result = launch("predict", job, check=lambda: None)
    for message in result.notes:
        terminal.print_note(message)
    if json:
        terminal.print_json(result.model_dump(mode="json"))
    _report(result.rows, job)


@flags_of(PredictJob, "model", "data", without=[*PredictJob.unused, "experiment"])
def predict(job: PredictJob) -> None:
    # Prefect takes seconds to start, so only a command that needs its secret pays for that.
    if job.password_secret is not None:
        run_prediction(job)
        return
    from rbfflow.flows.cluster import spread_of
    from rbfflow.io.predictions import write_predictions
    from rbfflow.tracking.finding import find_model

    with _progress(job):
        rows = write_predictions(find_model(job.model)[0], job, spread=spread_of(job))
    _report(rows, job)


def _progress(job: PredictJob) -> AbstractContextManager[None]:
    """Not on the terminal that the predictions go to, as it would draw over them."""
    shared = job.output is None and terminal.out.is_terminal
    return nullcontext() if shared else terminal.showing_progress("Scoring")


def _report(rows: int, job: PredictJob) -> None:
    if job.output is not None:
        message = terminal.plain(f"Wrote {rows:,} predictions to {job.output}")
        terminal.err.print(message, soft_wrap=True)
