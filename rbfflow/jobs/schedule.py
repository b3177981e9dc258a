"""When a job runs."""

from typing import Annotated, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator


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
