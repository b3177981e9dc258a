"""rbfflow run"""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rbfflow.cli.evaluate import run_evaluation
from rbfflow.cli.flags import Direct, Json
from rbfflow.cli.monitor import run_monitoring
from rbfflow.cli.predict import run_prediction
from rbfflow.cli.study import run_study
from rbfflow.cli.train import run_training
from rbfflow.data.errors import InputError
from rbfflow.io.source import validated
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.file import read_job_file
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.train_keys import TrainJob

Workers = Annotated[
    int | None,
    Parameter(help="For a study: run cells in this many processes here, whatever the job says."),
]
Fresh = Annotated[
    bool, Parameter(help="For a study: run even the cells that are finished.", show_default=False)
]


def run(
    job: Annotated[Path, Parameter(help="A TOML job file.")],
    /,
    *,
    workers: Workers = None,
    fresh: Fresh = False,
    direct: Direct = False,
    json: Json = False,
) -> None:
    match read_job_file(job).job:
        case StudyJob() as study:
            keys = dict(study) | {"fresh": fresh or study.fresh}
            if workers is not None:
                keys |= {"workers": workers, "dask": None}
            run_study(validated(StudyJob, keys, "--{}".format), direct=direct, json=json)
        case _ if workers is not None or fresh:
            raise InputError(f"--workers and --fresh are for a [study], which {job} is not.")
        case TrainJob() as training:
            run_training(training, direct=direct, json=json)
        case EvaluateJob() as evaluation:
            run_evaluation(evaluation, direct=direct, json=json)
        case MonitorJob() as monitoring:
            run_monitoring(monitoring, direct=direct, json=json)
        case _ if direct:
            raise InputError(
                f"--direct is for a [train], [evaluate], [monitor] or [study], which {job} is not."
            )
        case PredictJob() as prediction:
            run_prediction(prediction, json=json)
