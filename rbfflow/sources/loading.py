"""Running a source's loader, and holding it to its contract."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from json import dumps

import numpy as np
import pandas as pd

from rbfflow.builtin.loaders.limits import check_shape
from rbfflow.components import Component, parse_spec
from rbfflow.dataset import Schema
from rbfflow.errors import InputError, PluginError
from rbfflow.sources.locations import locate
from rbfflow.sources.source import Source
from rbfflow.tables import Request, Table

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
    with _blamed_on(component):
        loader = component.create(options)
        batched = in_batches and hasattr(loader, "batches")
        for table in loader.batches(request) if batched else [loader.load(request)]:
            if fault := _fault_in(table):
                raise PluginError(f"{_named(component)} {fault}.")
            check_shape(table.name, *table.frame.shape)
            yield replace(table, reading={"loader": component.name, **table.reading})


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


def _named(component: Component) -> str:
    return f"The loader {component.name!r} of the package {component.package}"


@contextmanager
def _blamed_on(component: Component) -> Iterator[None]:
    try:
        yield
    except (InputError, PluginError, ConnectionError, TimeoutError, MemoryError):
        raise
    except Exception as fault:
        raise PluginError(f"{_named(component)} failed: {type(fault).__name__}: {fault}") from fault


def _fault_in(table: object) -> str | None:
    if not isinstance(table, Table):
        return f"returned a {type(table).__name__}, not a rbfflow.plugin.Table"
    if not isinstance(table.frame, pd.DataFrame):
        return f"returned a Table whose frame is a {type(table.frame).__name__}, not a DataFrame"
    if table.target is not None and table.target not in table.frame.columns:
        return f"names the target {table.target!r}, which is not one of its columns"
    if table.folds:
        rows = np.concatenate(table.folds)
        if rows.dtype.kind not in "iu" or not np.isin(rows, np.arange(len(table.frame))).all():
            return "returned folds that are not positions of its rows"
    try:
        dumps(dict(table.reading))
    except (TypeError, ValueError):
        return "returned reading options that are not JSON values"
    return None
