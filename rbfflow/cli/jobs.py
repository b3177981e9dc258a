"""The commands that run a job: train, evaluate, monitor, predict and run."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from rbfflow.cli import terminal
from rbfflow.cli.flags import Direct, Json, flags_of
from rbfflow.data.errors import InputError
from rbfflow.io.source import validated
from rbfflow.jobs import steps_of
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.file import read_job_file
from rbfflow.jobs.keys import Job
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.results import JobFailedError, Result
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.reports.summary import plain

Workers = Annotated[
    int | None,
    Parameter(help="For a study: run cells in this many processes here, whatever the job says."),
]


Fresh = Annotated[
    bool, Parameter(help="For a study: run even the cells that are finished.", show_default=False)
]


def run_job(job: Job, *, direct: Direct = False, json: Json = False) -> None:
    """Run the job and print its result, even if that is a failure."""
    if isinstance(job, PredictJob) and json and job.output is None:
        raise InputError("The predictions would mix with the JSON. Give the job an output.")
    try:
        with _progress(job):
            result = _launch(job, direct)
    except JobFailedError as failure:
        _print(job, failure.result, json)
        raise
    _print(job, result, json)


train = flags_of(TrainJob, "data", without=["reasons"])(run_job)
evaluate = flags_of(EvaluateJob, "model", "data", without=EvaluateJob.unused)(run_job)
monitor = flags_of(MonitorJob, "model", "data", without=MonitorJob.unused)(run_job)


@flags_of(PredictJob, "model", "data", without=[*PredictJob.unused, "experiment"])
def predict(job: PredictJob) -> None:
    # Prefect takes seconds to start, so only a command that needs its secret pays for that.
    if job.password_secret is not None:
        run_job(job)
        return
    from rbfflow.jobs.predict import write
    from rbfflow.tracking.finding import find_model

    with _progress(job):
        rows = write(job, find_model(job.model)[0])
    _print_written(job, rows)


def run(
    job: Annotated[Path, Parameter(help="A TOML job file.")],
    /,
    *,
    workers: Workers = None,
    fresh: Fresh = False,
    direct: Direct = False,
    json: Json = False,
) -> None:
    found = read_job_file(job).job
    if isinstance(found, StudyJob):
        keys = dict(found) | {"fresh": fresh or found.fresh}
        if workers is not None:
            keys |= {"workers": workers, "dask": None}
        found = validated(StudyJob, keys, "--{}".format)
    elif workers is not None or fresh:
        raise InputError(f"--workers and --fresh are for a [study], which {job} is not.")
    run_job(found, direct=direct, json=json)


def _launch(job: Job, direct: bool) -> Result:
    steps = steps_of(job.kind)
    job = steps.check_input(job)
    if direct:
        return steps.run(job)
    from rbfflow import flows

    return getattr(flows, job.kind)(job)


def _progress(job: Job) -> AbstractContextManager[None]:
    if isinstance(job, PredictJob) and job.output is None and terminal.out.is_terminal:
        return nullcontext()  # It would draw over the predictions.
    return terminal.showing_progress("Reading", lasting=isinstance(job, StudyJob))


def _print(job: Job, result: Any, as_json: bool) -> None:
    summary = result.summary()
    for message in summary.notes:
        terminal.print_note(message)
    if isinstance(job, TrainJob):
        files = {"File": job.output, "Report": job.report}
        summary = replace(summary, places={**summary.places, **files})
        for leak in result.leaks if as_json else ():
            terminal.print_note(f"Possible leak: {leak.reason}")
    if as_json:
        terminal.print_json(result.model_dump(mode="json"))
    if isinstance(job, PredictJob):
        _print_written(job, result.rows)
    elif not as_json:
        summary.print_to(terminal.out)


def _print_written(job: PredictJob, rows: int) -> None:
    if job.output is not None:
        terminal.err.print(plain(f"Wrote {rows:,} predictions to {job.output}"), soft_wrap=True)
