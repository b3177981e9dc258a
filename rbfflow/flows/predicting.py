"""The predict flow."""

from prefect import flow

from rbfflow.data.errors import collected_notes
from rbfflow.flows.chain import Chain
from rbfflow.flows.cluster import spread_of
from rbfflow.flows.linking import flow_run_name, linked_run
from rbfflow.flows.loading import RETRYING, password_of
from rbfflow.io.predictions import write_predictions
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.results import PredictResult
from rbfflow.tracking import record
from rbfflow.tracking.finding import find_model


@flow(
    name="predict",
    description=PredictJob.__doc__,
    flow_run_name=flow_run_name,
    persist_result=False,
)
def predict(job: PredictJob) -> PredictResult:
    """Write a model's predictions for a table, and log to MLflow which model made them.

    Examples:
        >>> import rbfflow
        >>> from rbfflow import flows
        >>> data = rbfflow.load("sklearn:iris")
        >>> rbfflow.RBFClassifier(designer="kmeans:units=5").fit(data.X, data.y).save("iris.rbf")
        >>> job = flows.PredictJob(model="iris.rbf", data="sklearn:iris", output="species.csv")
        >>> flows.predict(job).rows
        150
    """
    chain = Chain()
    with linked_run("predict", job) as run:
        model, uri = chain("load model", lambda: find_model(job.model))
        run.log(record.of_prediction(job, uri))

        def write() -> int:
            return write_predictions(model, job, password_of(job), spread_of(job))

        # Rows that have gone to standard output cannot be taken back for a second try.
        options = RETRYING if job.output else {}
        with collected_notes() as notes:
            rows = chain("predict", write, **options)
        run.log(record.Record(metrics={"rows": rows}) | record.of_notes(notes))
        return PredictResult(run_id=run.id, run_url=run.url, model_uri=uri, rows=rows, notes=notes)
