"""Where a table is, how to read it, and which role each column has."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal, Self, TypedDict, TypeVar, get_args

from pydantic import (
    BaseModel,
    ByteSize,
    ConfigDict,
    NonNegativeInt,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from rbfflow.data.errors import InputError, unknown
from rbfflow.io.memory import total_memory

# In a URL with any number of slashes, or as a key of a query or a connection string.
_PASSWORD = re.compile(
    r"://[^/:]*:[^?]*@|://[^/:]*:(?!\d+/).*@|^[\w+-]{2,}:/?[^/\\:@]*:[^/\\]*@"
    r"|(?:[?&;:,\s]|%3B|^)\w*(?:password|passwd|pwd)\s*(?:=|%3D)",
    re.IGNORECASE,
)
_DATABASE = re.compile(r"sql:[\w+]+://")
IN_MEMORY = "<frame>"
_SIZE = re.compile(r"\d*\.?\d+ ?[kmgt](i?b)?", re.IGNORECASE)
_EDGES = re.compile(r" *-?\d*\.?\d+ *(, *-?\d*\.?\d+ *)*")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}

M = TypeVar("M", bound=BaseModel)


class Source(BaseModel):
    """A table and how to read it. The fields are the keys of a job and the flags of a command.

    A reading option left at None is worked out from the file.
    """

    model_config = ConfigDict(
        extra="forbid", frozen=True, hide_input_in_errors=True, use_attribute_docstrings=True
    )

    data: str
    """The table: a file such as claims.csv, a folder or a glob of files, a database as sql:URL, or
    a built-in source such as sklearn:breast_cancer."""
    target: str | None = None
    """The column of class labels. By default the one that the file or the model names, or else the
    last column."""
    drop: list[str] = []
    """Columns to leave out."""
    id: list[str] = []
    """Columns that identify a row: never trained on, and carried into predictions."""
    nominal: list[str] = []
    """Columns to read as categories, exactly as typed."""
    numeric: list[str] = []
    """Columns to read as numbers, though they look like codes or ids."""
    date: list[str] = []
    """Columns to read as dates or times."""
    text: list[str] = []
    """Columns to read as free text."""
    weight: str | None = None
    """A column that says how much each row counts, in the fit and in the scores."""
    group: str | None = None
    """A column, such as a patient, whose rows are never split between training and scoring."""
    time: str | None = None
    """A column of dates or numbers. Each fold then trains on earlier rows and scores later ones."""

    separator: str | None = None
    """The character between cells, or 'tab' or 'space'."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, '.' or ','. The other one may group thousands."""
    header: bool | None = None
    """Whether the first row names the columns."""
    skip_rows: NonNegativeInt | None = None
    """The number of lines above the table."""
    totals_row: bool | None = None
    """Whether the last row holds totals, and is left out."""
    charset: str | None = None
    """The file's character set. UTF-8 by default."""
    missing: list[str] | None = None
    """Cell values that count as missing."""
    date_format: str | None = None
    """How dates are written, such as %d/%m/%Y."""
    sheet: str | None = None
    """The sheet of a workbook."""

    table: str | None = None
    """For sql: sources, the table or view to read."""
    query: str | None = None
    """For sql: sources, the query to run."""
    password_env: str | None = None
    """The environment variable that holds the database password."""
    password_secret: str | None = None
    """The Prefect Secret block that holds the database password."""

    @property
    def reported(self) -> list[str]:
        """The columns that results are broken down by, which are carried even if dropped."""
        return []

    @property
    def withheld(self) -> list[str]:
        """The reported columns that must never be features."""
        return []

    @property
    def entities(self) -> list[str]:
        """The columns by which history features are built."""
        return []

    @property
    def past(self) -> "Source | None":
        """The source of the rows' history, if one is named."""
        return None

    @property
    def in_memory(self) -> Any:
        """The frame or Dataset that was given in place of `data`, if any."""
        return None

    @property
    def budget(self) -> int | None:
        """The bytes beyond which the table is sampled. None if it is always read whole."""
        return None

    def anchored(self, folder: Path) -> Self:
        """Return a copy whose relative paths are taken from `folder`."""
        # The command line builds its flags from this class, and must not wait for the loaders.
        from rbfflow.io.locations import relative_to

        return self.model_copy(update={"data": relative_to(self.data, folder)})

    @field_validator("data", "history", check_fields=False)
    @classmethod
    def _holds_no_password(cls, data: str | None) -> str | None:
        """Refuse a password before anything records it, and text that could hide one."""
        if data is None:
            return None
        if _PASSWORD.search(data.removeprefix("sql:")):
            raise ValueError(
                "The URL holds a password, which would be logged with the run. Take it out, and "
                "name its environment variable with --password-env"
            )
        if data.startswith("sql:") and not _DATABASE.match(data):
            raise ValueError(
                "What follows sql: is not a database URL. Write sql:postgresql://user@host/name or "
                "sql:sqlite:///file.db, and name a password with --password-env"
            )
        return data

    @field_validator("separator")
    @classmethod
    def _is_one_character(cls, separator: str | None) -> str | None:
        if separator is None:
            return None
        character = _SEPARATOR_NAMES.get(separator.lower(), separator)
        if len(character) != 1 or not character.isascii() or character in '"\r\n\0':
            raise ValueError("The separator must be one ASCII character, or 'tab' or 'space'")
        return character

    @field_validator("charset")
    @classmethod
    def _is_known(cls, charset: str | None) -> str | None:
        try:
            "a".encode(charset or "utf-8")
        except LookupError:
            raise ValueError(f"Unknown character set {charset!r}. Try cp1252 or utf-16") from None
        return charset

    @model_validator(mode="after")
    def _has_one_password(self) -> Self:
        if self.password_env is not None and self.password_secret is not None:
            raise ValueError("Give either --password-env or --password-secret, not both")
        return self


class BoundedSource(Source):
    """A source with the key `memory`: its table is sampled if it exceeds that budget."""

    memory: str | None = None
    """The memory for the table and its working copies, such as 2GB. A larger table is streamed,
    and a weighted sample kept. By default half of the machine's."""

    @property
    def budget(self) -> int:
        if self.memory is None:
            return total_memory() // 2
        return TypeAdapter(ByteSize).validate_python(self.memory)

    @field_validator("memory")
    @classmethod
    def _is_a_size(cls, memory: str | None) -> str | None:
        if memory is not None and not _SIZE.fullmatch(memory):
            raise ValueError("Give a size with its unit, such as 500MB or 2GB")
        return memory


def with_bands(text: str) -> tuple[str, list[float]]:
    """Split a column's name from the edges of any bands after it, as in `age:25,60`."""
    name, _, edges = text.rpartition(":")
    if not (name and _EDGES.fullmatch(edges)):
        return text, []
    return name, sorted({*map(float, edges.split(","))})


class SourceFields(TypedDict, total=False):
    """The keywords of `load`: every field of Source but `data` and `password_secret`."""

    target: str | None
    drop: list[str]
    id: list[str]
    nominal: list[str]
    numeric: list[str]
    date: list[str]
    text: list[str]
    weight: str | None
    group: str | None
    time: str | None
    separator: str | None
    decimal: Literal[".", ","] | None
    header: bool | None
    skip_rows: int | None
    totals_row: bool | None
    charset: str | None
    missing: list[str] | None
    date_format: str | None
    sheet: str | None
    table: str | None
    query: str | None
    password_env: str | None


def validated(model: type[M], values: Mapping[str, Any], spell: Callable[[str], str] = str) -> M:
    """Return the values as a model, or raise an InputError that names the faulty key.

    `spell` turns a key into what the user typed, such as a flag.
    """
    try:
        return model.model_validate(values)
    except ValidationError as failure:
        # A misspelt key also shows as a missing one, and is the more useful to hear of.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
        raise InputError(_explain(error, model, spell)) from None


def _explain(error: ErrorDetails, model: type[BaseModel], spell: Callable[[str], str]) -> str:
    """Word a validation error without its value, which may be a URL with a password in it."""
    path, keys = [], _keys(model)
    for part in error["loc"]:
        if part in keys:
            path.append(str(part))
            keys = _keys(keys[str(part)])
    key = spell(".".join(path)) if path else ""
    if error["type"] == "extra_forbidden":
        place = f"key in [{key}]:" if key else "key"
        return str(unknown(place, str(error["loc"][-1]), keys))
    if error["type"] == "missing":
        return f"{key} is missing. Add it."
    message = error["msg"].removeprefix("Value error, ").replace("Input should", "It should")
    if error["type"] == "list_type":
        message = 'It should be a list, such as ["a", "b"]'
    return f"{key}: {message}." if key else f"{message}."


def _keys(annotation: Any) -> dict[str, Any]:
    """Return the keys of the models anywhere in an annotation, each with its own annotation."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return {field.alias or name: field.annotation for name, field in fields}
    return {key: inner for part in get_args(annotation) for key, inner in _keys(part).items()}
