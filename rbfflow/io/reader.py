"""Calling a source's loader, and checking the tables that it returns, one file at a time."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import infer_dtype

from rbfflow.data.errors import InputError, PluginError, listing, note
from rbfflow.data.frames import TEXT, Request, Table, check_shape, is_empty
from rbfflow.data.schema import Schema
from rbfflow.data.zones import kind_of_times
from rbfflow.io.locations import Partition, locate_partitions
from rbfflow.io.source import Source
from rbfflow.plugin.components import Component, parse_spec
from rbfflow.plugin.contracts import check_table, wrap_plugin_errors

LOADER_FIELDS = {
    "separator",
    "header",
    "skip_rows",
    "totals_row",
    "charset",
    "sheet",
    "table",
    "query",
}
# What a column holds, by pandas' name for the type of its cells.
_CONTENTS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "numbers"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "dates"),
    **dict.fromkeys(("string", "categorical"), "text"),
    "boolean": "booleans",
}


@dataclass(eq=False)
class Reader:
    """A loader with its options. It can be sent to another process, to read some partitions there.

    Attributes:
        in_batches: Whether the loader is asked for `batches`, and not to `load` the whole.
    """

    loader: Component
    options: dict[str, Any]
    request: Request
    in_batches: bool
    _first_file: "_FirstFile | None" = None

    @classmethod
    def of(
        cls, source: Source, like: Schema | None, password: str | None, need_batches: bool = True
    ) -> tuple["Reader", list[Partition]]:
        """Return a source's reader and its partitions.

        Args:
            like: A model's schema. The loader is then told how its training table was read.
            need_batches: Whether to use a loader's `batches` even if it does not declare, by
                `streams`, that they hold all that `load` returns.
        """
        component, partitions = locate_partitions(source.data)
        options = source.model_dump(include=LOADER_FIELDS, exclude_none=True)
        for option in sorted(options.keys() - component.options.keys()):
            flag = option.replace("_", "-")
            raise InputError(
                f"--{flag} does not apply to the {component.name} loader. Leave it out."
            )
        location, reads_files = partitions[0].location, hasattr(component.factory, "suffixes")
        if component.options and not reads_files and re.match(r"\s*\w+\s*=", location):
            options |= parse_spec(f"{component.name}:{location}")[1]
            partitions = [Partition("")]
        request = Request("", password=_password(source, password))
        if like is not None:
            same_loader = like.reading.get("loader") == component.name
            reading = {k: v for k, v in like.reading.items() if same_loader or k == "int96"}
            request = replace(request, columns=tuple(like.features), reading=reading)
            if source.charset is None and (charset := request.reading.get("charset")):
                note(
                    f"The file was read as {charset}, as in training. If it is not, pass --charset."
                )
        wanted = need_batches or getattr(component.factory, "streams", False)
        in_batches = wanted and hasattr(component.factory, "batches")
        return cls(component, options, request, in_batches), partitions

    def tables(self, partition: Partition) -> Iterator[Table]:
        """Yield a partition's batches, at least one. A loader without batches yields the whole."""
        for table in map(partition.with_path_columns, self._load(partition)):
            if partition.name:
                self._first_file = self._first_file or _FirstFile.of(table, partition.name)
                table = self._first_file.align(table, partition.name)
            yield table

    def first_rows(self, partitions: list[Partition]) -> Table:
        """Return the first batch that has rows, whose columns all later files must then match.

        Call it before the reader is sent to other processes, so that they agree on the columns.
        """
        for table in chain.from_iterable(map(self.tables, partitions)):
            if len(table.frame):
                break
        return table

    def _load(self, partition: Partition) -> Iterator[Table]:
        component, request = self.loader, replace(self.request, location=partition.location)
        reads_files = hasattr(component.factory, "suffixes")
        watched = _refuse_if_changed(Path(partition.location)) if reads_files else nullcontext()
        with name_file_in_errors(partition), watched, wrap_plugin_errors(component, "load"):
            loader = component.create(self.options)
            for table in loader.batches(request) if self.in_batches else [loader.load(request)]:
                check_table(table)
                check_shape(table.name, *table.frame.shape)
                if table.coded:
                    table = replace(
                        table, frame=table.frame.astype(dict.fromkeys(table.coded, TEXT))
                    )
                yield replace(table, reading={"loader": component.name, **table.reading})


@contextmanager
def name_file_in_errors(partition: Partition) -> Iterator[None]:
    """Add the file's path to an InputError in the block, if the table has several files."""
    try:
        yield
    except InputError as fault:
        if not partition.name or str(fault).startswith(partition.name):
            raise
        raise InputError(f"In {partition.name}: {fault}") from None


@dataclass
class _FirstFile:
    """The columns of a table's first file, which its other files must have too.

    Attributes:
        contents: By position and aspect, what a column holds, and the first file that showed it.
    """

    file: str
    columns: list[str]
    separator: str | None
    contents: dict[tuple[int, object], tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, file: str) -> "_FirstFile":
        return cls(file, list(table.frame.columns), table.reading.get("separator"))

    def align(self, table: Table, file: str) -> Table:
        """Return the table with its columns in the first file's order, or refuse it."""
        # Another program saved it, in whose numbers a comma or a point may mean something else.
        if (separator := table.reading.get("separator")) != self.separator:
            raise _not_one_table(
                f"{file} is separated by {separator!r}, and {self.file} by {self.separator!r}"
            )
        if list(table.frame.columns) != self.columns:
            self._check_names(list(table.frame.columns), file)
            table = replace(table, frame=table.frame[self.columns])
        for place, (name, column) in enumerate(table.frame.items()):
            for aspect in (_content, kind_of_times):
                if (content := aspect(column)) is None:
                    continue
                usual, first = self.contents.setdefault((place, aspect), (content, file))
                if content != usual:
                    raise _not_one_table(
                        f"{name!r} holds {content} in {file}, and {usual} in {first}"
                    )
        return table

    def _check_names(self, names: list[str], file: str) -> None:
        if lacking := [name for name in self.columns if name not in names]:
            raise _not_one_table(f"{file} lacks {listing(lacking)}, which {self.file} has")
        if extra := [name for name in names if name not in self.columns]:
            raise _not_one_table(f"{file} has {listing(extra)}, which {self.file} lacks")
        if not len(set(names)) == len(names) == len(self.columns):
            raise _not_one_table(
                f"{file} has {len(names):,} columns and {self.file} has {len(self.columns):,}, "
                "which cannot be matched by name"
            )


def _not_one_table(how: str) -> InputError:
    return InputError(
        f"The files are not one table: {how}. Save them alike, or name those that belong "
        "together with a glob."
    )


def _content(column: pd.Series) -> str | None:
    """Name what a column holds. Return None if it is empty, as writers then give it any type."""
    if is_empty(column):
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.categories
    return _CONTENTS.get(infer_dtype(column), "other values")


@contextmanager
def _refuse_if_changed(path: Path) -> Iterator[None]:
    """Refuse a file that is overwritten during the block: it may only seem to end early."""
    before = _file_states(path)
    try:
        yield
    except (InputError, PluginError):
        if _file_states(path) == before:
            raise
    if _file_states(path) != before:
        raise InputError(
            f"{path.name} changed while it was read, so rows may have been missed. Run again once "
            "it is written. An export should write to another name, and then rename."
        )


def _file_states(path: Path) -> list[tuple[int, int, int]]:
    with suppress(OSError):
        files = sorted(path.iterdir()) if path.is_dir() else [path]
        return [(stat.st_ino, stat.st_size, stat.st_mtime_ns) for stat in map(Path.stat, files)]
    return []


def _password(source: Source, given: str | None) -> str | None:
    """Return the database password that was given, or else that of the environment."""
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
