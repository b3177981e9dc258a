"""rbfflow predict"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import flags_of
from rbfflow.data.errors import InputError
from rbfflow.jobs.kinds import PredictJob


def run_prediction(job: PredictJob, *, json: bool = False) -> None:
    """As a flow, so that MLflow records which model made the predictions."""
    if json and job.output is None:
        raise InputError("The predictions would mix with the JSON. Give the job an output.")
    from rbfflow.flows.launching import launch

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
    from rbfflow.analysis.predicting import write_predictions
    from rbfflow.tracking.finding import find_model

    _report(write_predictions(find_model(job.model)[0], job), job)


def _report(rows: int, job: PredictJob) -> None:
    if job.output is not None:
        message = terminal.plain(f"Wrote {rows:,} predictions to {job.output}")
        terminal.err.print(message, soft_wrap=True)
