"""rbfflow predict"""

from rbfflow.cli import terminal
from rbfflow.cli.flags import flags_of
from rbfflow.jobs.kinds import PredictJob

_FOR_TRAINING = ["target", "drop", "nominal", "numeric", "group", "time", "date_format"]


def run_prediction(job: PredictJob) -> None:
    from rbfflow.predicting import predict_to_csv
    from rbfflow.tracking.finding import find_model

    rows = predict_to_csv(find_model(job.model)[0], job)
    if job.output is not None:
        terminal.err.print(
            terminal.plain(f"Wrote {rows:,} predictions to {job.output}"), soft_wrap=True
        )


predict = flags_of(PredictJob, "model", "data", without=[*_FOR_TRAINING, "password_secret"])(
    run_prediction
)
