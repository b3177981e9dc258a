"""A source's loader, and the tables that it gives: whole or in batches, a file at a time."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from rbfflow.data.arrays import Ints
from rbfflow.data.errors import InputError, PluginError, note
from rbfflow.data.frames import Request, Table, check_shape, join_frames
from rbfflow.data.schema import Schema
from rbfflow.io.locations import TEXT, Layout, Partition, locate_partitions
from rbfflow.io.source import Source
from rbfflow.plugin.components import Component, parse_spec
from rbfflow.plugin.contracts import blaming, check_table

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


@dataclass(eq=False)
class Reader:
    """Plain data, so that another process can be handed it with some of the partitions."""

    loader: Component
    options: dict[str, Any]
    request: Request
    layout: Layout | None = None

    @classmethod
    def of(
        cls, source: Source, like: Schema | None, password: str | None
    ) -> tuple["Reader", list[Partition]]:
        """With `like`, the loader is told how that training table was read."""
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
            request = replace(
                request, columns=tuple(like.features), reading=like.reading if same_loader else {}
            )
            if source.charset is None and (charset := request.reading.get("charset")):
                note(
                    f"The file was read as {charset}, as in training. If it is not, pass --charset."
                )
        return cls(component, options, request), partitions

    def whole(self, partitions: list[Partition]) -> Table:
        tables, rows = list[Table](), 0
        for partition in partitions:
            tables += self.tables(partition, in_batches=False)
            rows += len(tables[-1].frame)
            check_shape(tables[0].name, rows, tables[-1].frame.shape[1])
        return as_one(tables)

    def first_rows(self, partitions: list[Partition]) -> Table:
        """The first batch that has any. It settles the layout for readers in other processes."""
        for table in chain.from_iterable(map(self.tables, partitions)):
            if len(table.frame):
                break
        return table

    def tables(self, partition: Partition, in_batches: bool = True) -> Iterator[Table]:
        """At least one. A loader that cannot read in batches gives the whole."""
        return map(spelled_out, self.coded_tables(partition, in_batches))

    def coded_tables(self, partition: Partition, in_batches: bool = True) -> Iterator[Table]:
        """The same, with their text left as the loader coded it."""
        for table in map(partition.completed, self._loaded(partition, in_batches)):
            if partition.name:
                self.layout = self.layout or Layout.of(table, partition.name)
                table = self.layout.conformed(table, partition.name)
            yield table

    def _loaded(self, partition: Partition, in_batches: bool) -> Iterator[Table]:
        component, request = self.loader, replace(self.request, location=partition.location)
        reads_files = hasattr(component.factory, "suffixes")
        watched = _unchanging(Path(partition.location)) if reads_files else nullcontext()
        with naming(partition), watched, blaming(component, "load"):
            loader = component.create(self.options)
            batched = in_batches and hasattr(loader, "batches")
            for table in loader.batches(request) if batched else [loader.load(request)]:
                check_table(table)
                check_shape(table.name, *table.frame.shape)
                yield replace(table, reading={"loader": component.name, **table.reading})


def spelled_out(table: Table, rows: Ints | None = None) -> Table:
    """With its coded columns as text. Given the positions of `rows`, of those alone."""
    frame = table.frame.copy(deep=False) if rows is None else table.frame.take(rows)
    for name in table.coded:
        cells = frame[name].array
        frame[name] = pd.array(cells.categories, TEXT).take(cells.codes, allow_fill=True)
    return replace(table, frame=frame, coded=())


def as_one(tables: list[Table]) -> Table:
    if len(tables) == 1:
        return tables[0]
    return replace(tables[0], frame=join_frames([table.frame for table in tables]))


@contextmanager
def naming(partition: Partition) -> Iterator[None]:
    """Say which of many files a fault is in. In their several folders, all may have one name."""
    try:
        yield
    except InputError as fault:
        if not partition.name or str(fault).startswith(partition.name):
            raise
        raise InputError(f"In {partition.name}: {fault}") from None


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
