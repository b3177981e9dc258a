"""A job file: one TOML table that says what to run, and perhaps another that says when."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from rbfflow.data.errors import InputError
from rbfflow.io.source import validated
from rbfflow.jobs.evaluate_keys import EvaluateJob
from rbfflow.jobs.keys import Job
from rbfflow.jobs.monitor_keys import MonitorJob
from rbfflow.jobs.predict_keys import PredictJob
from rbfflow.jobs.study_keys import StudyJob
from rbfflow.jobs.train_keys import TrainJob


class Schedule(BaseModel):
    """The `[schedule]` table of a job file."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    cron: str | None = None
    """A cron line, such as "0 3 * * *"."""
    interval: Annotated[float, Field(ge=1, le=10**9)] | None = None
    """The seconds between runs."""
    timezone: str = "UTC"
    """The time zone that the cron line is read in, such as Europe/Madrid."""

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, timezone: str) -> str:
        try:
            ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError("It should name a time zone, such as Europe/Madrid") from None
        return timezone

    @model_validator(mode="after")
    def _repeats_one_way(self) -> Self:
        if (self.cron is None) == (self.interval is None):
            raise ValueError("Give exactly one of cron and interval")
        return self

    def __str__(self) -> str:
        if self.cron is None:
            return f"every {self.interval:,.10g} s"
        return f"cron {self.cron} ({self.timezone})"


class JobFile(BaseModel):
    """The tables of a job file."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    train: TrainJob | None = None
    evaluate: EvaluateJob | None = None
    monitor: MonitorJob | None = None
    predict: PredictJob | None = None
    study: StudyJob | None = None
    schedule: Schedule | None = None

    @property
    def job(self) -> Any:
        return next(value for _, value in self if isinstance(value, Job))

    @model_validator(mode="after")
    def _has_one_job(self) -> Self:
        if sum(isinstance(value, Job) for _, value in self) != 1:
            raise ValueError(
                "A job file needs exactly one of [train], [evaluate], [monitor], [predict] and "
                "[study]"
            )
        return self


def read_job_file(path: Path) -> JobFile:
    """Read a job file, with the job's paths taken from the file's own folder."""
    try:
        tables = validated(JobFile, tomllib.loads(path.read_text(encoding="utf-8-sig")))
        job = tables.job.anchored(path.resolve().parent)
        # Only now do its paths say where they lead, so its outputs are checked again.
        keys = job.model_dump(by_alias=True, exclude_unset=True)
        validated(type(job), keys)
        if (output := keys.get("output")) and Path(output).resolve() == path.resolve():
            raise InputError("The output would replace the job file. Name another.")
    except OSError as fault:
        raise InputError(f"Cannot read the job file {path}: {fault.strerror}.") from None
    except InputError as fault:
        raise InputError(f"In {path}: {fault}") from None
    except ValueError as fault:
        raise InputError(f"{path} is not valid TOML in UTF-8: {fault}.") from None
    return tables.model_copy(update={job.kind: job})
