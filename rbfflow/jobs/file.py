"""A job file: one TOML table that says what to run, and perhaps another that says when."""

import tomllib
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, model_validator

from rbfflow.core.errors import InputError
from rbfflow.core.validating import validated
from rbfflow.jobs.kinds import EvaluateJob, PredictJob, TrainJob
from rbfflow.jobs.schedule import Schedule
from rbfflow.jobs.study import StudyJob

Job = TrainJob | EvaluateJob | PredictJob | StudyJob


class JobFile(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    train: TrainJob | None = None
    evaluate: EvaluateJob | None = None
    predict: PredictJob | None = None
    study: StudyJob | None = None
    schedule: Schedule | None = None

    @property
    def kind(self) -> str:
        """The name of the job's table, which is also its flow's."""
        return next(kind for kind, value in self if isinstance(value, Job))

    @property
    def job(self) -> Job:
        return next(value for _, value in self if isinstance(value, Job))

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if sum(isinstance(value, Job) for _, value in self) != 1:
            raise ValueError(
                "A job file needs exactly one of [train], [evaluate], [predict] and [study]"
            )
        return self


def read_job_file(path: Path) -> JobFile:
    """The file's tables, with the job's paths taken from the file's own folder."""
    try:
        tables = validated(JobFile, tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except OSError as fault:
        raise InputError(f"Cannot read the job file {path}: {fault.strerror}.") from None
    except InputError as fault:
        raise InputError(f"In {path}: {fault}") from None
    except ValueError as fault:
        raise InputError(f"{path} is not valid TOML in UTF-8: {fault}.") from None
    folder = path.resolve().parent
    jobs = {kind: job.anchored(folder) for kind, job in tables if isinstance(job, Job)}
    return tables.model_copy(update=jobs)
