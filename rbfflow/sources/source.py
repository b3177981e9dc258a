"""Where a table is, how to read it, and which role each column has."""

from pydantic import BaseModel, ConfigDict


class Source(BaseModel):
    """A table and how to read it. The fields are the keys of a job and the flags of a command.

    A reading option left at None is worked out from the file.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    data: str
    target: str | None = None
    drop: list[str] = []
    id: list[str] = []
    nominal: list[str] = []
    group: str | None = None
    time: str | None = None

    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    skip_rows: int | None = None
    charset: str | None = None
    missing: list[str] | None = None
    sheet: str | None = None
