"""The types of the options that resamplers share."""

from typing import Annotated

from pydantic import Field

Ratio = Annotated[float, Field(gt=0, le=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)] | None
