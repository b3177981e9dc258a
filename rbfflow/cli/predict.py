"""rbfflow predict"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import flags_of
from rbfflow.jobs.kinds import PredictJob

FOR_TRAINING = ["target", "drop", "nominal", "numeric", "group", "time", "date_format"]


def run_prediction(job: PredictJob) -> None:
    rows = _predict_here(job) if job.password_secret is None else _predict_in_flow(job)
    if job.output is not None:
        terminal.err.print(
            terminal.plain(f"Wrote {rows:,} predictions to {job.output}"), soft_wrap=True
        )


def _predict_here(job: PredictJob) -> int:
    from rbfflow.evaluation.predicting import predict_to_csv
    from rbfflow.tracking.finding import find_model

    return predict_to_csv(find_model(job.model)[0], job)


def _predict_in_flow(job: PredictJob) -> int:
    """Prefect takes seconds to start, so only a job that needs its secret pays for that."""
    from rbfflow import flows
    from rbfflow.flows.server import any_server

    with any_server():
        result = flows.predict(job)
    for message in result.notes:
        terminal.print_note(message)
    return result.rows


predict = flags_of(PredictJob, "model", "data", without=[*FOR_TRAINING, "experiment"])(
    run_prediction
)
