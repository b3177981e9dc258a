"""A prediction: a model's labels and probabilities for a table, written to a file."""

from pathlib import Path

from rbfflow.data.errors import collected_notes
from rbfflow.io.predictions import Queue, write_predictions, write_queue
from rbfflow.io.writing import check_table_path
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.results import Result
from rbfflow.jobs.stages import DIRECT, Stages
from rbfflow.jobs.workers import spread_of
from rbfflow.model.model import Model
from rbfflow.reports.summary import Summary
from rbfflow.tracking.finding import find_model


class PredictResult(Result):
    """How many rows a prediction wrote, and with which model.

    Attributes:
        model_uri: The model that made the predictions.
        rows: How many rows were written.
    """

    model_uri: str
    rows: int

    def summary(self) -> Summary:
        places = {"Run": self.run_place, "Model": self.model_uri}
        return Summary(f"Predicted {self.rows:,} rows.", (), places, self.notes)


def check(job: PredictJob) -> None:
    """Refuse an output file that cannot be written."""
    if job.output is not None and job.folder is None:
        check_table_path(Path(job.output))


def check_input(job: PredictJob) -> PredictJob:
    """Check no more than the keys: a prediction is quick to fail."""
    check(job)
    return job


def write(job: PredictJob, model: Model, password: str | None = None) -> int:
    """Write the predictions, with no record in MLflow. Return the number of rows."""
    if job.top is not None:
        return write_queue(model, job, job.output, Queue(job.top, job.per, job.one_per), password)
    return write_predictions(model, job, job.output, password, spread_of(job))


def run(job: PredictJob, stages: Stages = DIRECT) -> PredictResult:
    """Write the predictions, and log which model made them."""
    # It loads all of training, which `write` does without.
    from rbfflow.tracking import record

    with stages.tracked(job) as tracked:
        model, uri = stages("load model", lambda: find_model(job.model))
        tracked.log(record.model_use_record(uri, job.data, output=job.output))
        # Rows that have gone to standard output cannot be taken back for a second try.
        retry = job.output is not None
        with collected_notes() as notes:
            rows = stages("predict", lambda: write(job, model, stages.password(job)), retry=retry)
        tracked.log(record.Record(metrics={"rows": rows}) | record.notes_tag(notes))
        return PredictResult(
            run_id=tracked.id, run_url=tracked.url, model_uri=uri, rows=rows, notes=notes
        )
