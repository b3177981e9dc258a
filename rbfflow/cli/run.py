"""rbfflow run"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rbfflow.cli.evaluate import run_evaluation
from rbfflow.cli.flags import Json
from rbfflow.cli.predict import run_prediction
from rbfflow.cli.train import run_training
from rbfflow.jobs.file import read_job_file
from rbfflow.jobs.kinds import EvaluateJob, PredictJob, TrainJob


def run(job: Annotated[Path, Parameter(help="A TOML job file.")], /, *, json: Json = False) -> None:
    match read_job_file(job).job:
        case TrainJob() as training:
            run_training(training, json=json)
        case EvaluateJob() as evaluation:
            run_evaluation(evaluation, json=json)
        case PredictJob() as prediction:
            run_prediction(prediction)
