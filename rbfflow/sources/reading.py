"""Reading a source: whole, to train or evaluate on, or in batches, to predict."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import pandas as pd

from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, PluginError, collected_notes, note
from rbfflow.data.features import Features
from rbfflow.data.frames import as_frame, blank_rows, find, is_frame, plain
from rbfflow.data.numbers import Marks
from rbfflow.data.schema import Schema
from rbfflow.data.tables import Request, Table, check_shape
from rbfflow.plugin.components import parse_spec
from rbfflow.plugin.contracts import blaming, check_table
from rbfflow.sources.assembly import as_trained, assemble, assemble_like, rules_for
from rbfflow.sources.locations import locate
from rbfflow.sources.source import IN_MEMORY, Source, SourceFields
from rbfflow.sources.validating import validated

_LOADER_FIELDS = {
    "separator",
    "header",
    "skip_rows",
    "totals_row",
    "charset",
    "sheet",
    "table",
    "query",
}


class Batch(NamedTuple):
    """Some rows of a table: a model's features, and the id columns as the source has them."""

    features: Features
    ids: pd.DataFrame


def load(data: Any, **fields: Unpack[SourceFields]) -> Dataset:
    """Read a file, a pandas or polars frame, or a source such as "keel:yeast4".

    The keywords are the command line's reading options: `load("claims.csv", target="fraud")`.
    What was assumed is warned as a `Note`.

    Examples:
        >>> import rbfflow
        >>> rbfflow.load("sklearn:breast_cancer", drop=["mean radius"])
        <Dataset breast_cancer: 569 rows, 29 features, {'benign': 357, 'malignant': 212}>
    """
    if isinstance(data, str | PathLike):
        dataset = read_dataset(validated(Source, {"data": fspath(data), **fields}))
    else:
        dataset = read_frame(data, validated(Source, {"data": IN_MEMORY, **fields}))
    for message in dataset.notes:
        note(message)
    return dataset


def read_dataset(
    source: Source, like: Schema | None = None, password: str | None = None
) -> Dataset:
    """The source's features and labels. With `like`, read as that training table was."""
    if isinstance(source.in_memory, Dataset):
        return source.in_memory
    if source.in_memory is not None:
        return read_frame(source.in_memory, source, like)
    with collected_notes() as notes:
        [table] = tables(source, like, password)
        dataset = _assembled(table, source, like)
    return replace(dataset, notes=tuple(notes))


def read_frame(frame: Any, source: Source, like: Schema | None = None) -> Dataset:
    """As `read_dataset`, for a table that is in memory."""
    if not is_frame(frame):
        raise InputError(
            f"Cannot load a {type(frame).__name__}. Give a path, or a pandas or polars frame."
        )
    for option in sorted(source.model_dump(include=_LOADER_FIELDS, exclude_none=True)):
        raise InputError(f"{option} does not apply to a frame. Leave it out.")
    cells = as_frame(frame)
    check_shape("The frame", *cells.shape)
    # A copy, so that the user's later edits cannot reach the Dataset.
    columns = pd.DataFrame({n: plain(column) for n, (_, column) in enumerate(cells.items())})
    with collected_notes() as notes:
        dataset = _assembled(Table(columns.set_axis(cells.columns, axis=1), "frame"), source, like)
    return replace(dataset, notes=tuple(notes))


def _assembled(table: Table, source: Source, like: Schema | None) -> Dataset:
    return assemble(table, source) if like is None else assemble_like(table, source, like)


def read_batches(source: Source, like: Schema, password: str | None = None) -> Iterator[Batch]:
    """The rows to predict, in at least one batch. What was assumed is warned as a `Note`."""
    schema, marks, start = None, Marks(), 0
    for table in tables(source, like, password, in_batches=True):
        frame = as_trained(table, like)
        frame.index += start
        start += len(frame)
        # A row of nulls in a database is a case to predict. In a sheet or a file, it is layout.
        if "header" in table.reading and (blank := blank_rows(frame)).any():
            note(f"Empty rows in {table.name} were skipped.")
            frame = frame[~blank]
        schema = schema or rules_for(table, source, like)
        marks = marks if marks.proven else schema.marks_of(frame, source.decimal)
        yield Batch(schema.apply(frame, marks), _ids(frame, source, like).reset_index(drop=True))


def _ids(frame: pd.DataFrame, source: Source, like: Schema) -> pd.DataFrame:
    names = [find(name, list(frame.columns)) for name in source.id]
    names = names or [name for name in like.ids if name in frame]
    ids = frame[list(dict.fromkeys(names))]
    # Workbooks and Weka's files hold every number as a float, but the id 7 is not 7.0.
    return ids.astype(ids.select_dtypes(float).convert_dtypes().dtypes)


def tables(
    source: Source, like: Schema | None, password: str | None, in_batches: bool = False
) -> Iterator[Table]:
    """The source's table: whole, or in batches if asked and its loader can."""
    component, location = locate(source.data)
    options = source.model_dump(include=_LOADER_FIELDS, exclude_none=True)
    for option in sorted(options.keys() - component.options.keys()):
        flag = option.replace("_", "-")
        raise InputError(f"--{flag} does not apply to the {component.name} loader. Leave it out.")
    reads_files = hasattr(component.factory, "suffixes")
    if component.options and not reads_files and re.match(r"\s*\w+\s*=", location):
        options |= parse_spec(f"{component.name}:{location}")[1]
        location = ""
    request = Request(location, password=_password(source, password))
    if like is not None:
        same_loader = like.reading.get("loader") == component.name
        request = replace(
            request, columns=tuple(like.features), reading=like.reading if same_loader else {}
        )
        if source.charset is None and (charset := request.reading.get("charset")):
            note(f"The file was read as {charset}, as in training. If it is not, pass --charset.")
    watched = _unchanging(Path(location)) if reads_files else nullcontext()
    with watched, blaming(component, "load"):
        loader = component.create(options)
        batched = in_batches and hasattr(loader, "batches")
        for table in loader.batches(request) if batched else [loader.load(request)]:
            check_table(table)
            check_shape(table.name, *table.frame.shape)
            yield replace(table, reading={"loader": component.name, **table.reading})


@contextmanager
def _unchanging(path: Path) -> Iterator[None]:
    """A file that is overwritten while it is read seems to end early, or to be damaged."""
    before = _stamps(path)
    try:
        yield
    except (InputError, PluginError):
        if _stamps(path) == before:
            raise
    if _stamps(path) != before:
        raise InputError(
            f"{path.name} changed while it was read, so rows may have been missed. Run again once "
            "it is written. An export should write to another name, and then rename."
        )


def _stamps(path: Path) -> list[tuple[int, int, int]]:
    with suppress(OSError):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
    return []


def _password(source: Source, given: str | None) -> str | None:
    if given is not None:
        return given
    if source.password_env is not None:
        if source.password_env not in os.environ:
            # The name is not repeated, in case the password itself was typed in its place.
            raise InputError("The environment variable that --password-env names is not set.")
        return os.environ[source.password_env]
    if source.password_secret is not None:
        raise InputError("Only a flow can read a Prefect secret. Use --password-env here.")
    return None
