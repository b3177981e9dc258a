"""The predict flow."""

from prefect import flow

from rbfflow.flows.chain import Chain
from rbfflow.jobs.kinds import PredictJob
from rbfflow.predicting import predict_to_csv
from rbfflow.tracking.finding import find_model


@flow(name="predict", persist_result=False)
def predict(job: PredictJob) -> int:
    """Write a model's predictions for a table. Returns the number of rows."""
    chain = Chain()
    model, _ = chain("load model", lambda: find_model(job.model))
    return chain("predict", lambda: predict_to_csv(model, job))
