"""Running a source's loader, and holding it to its contract."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace

from rbfflow.builtin.loaders.limits import check_shape
from rbfflow.core.dataset import Schema
from rbfflow.core.errors import InputError, note
from rbfflow.core.tables import Request, Table
from rbfflow.hooks.components import parse_spec
from rbfflow.hooks.contracts import blaming, check_table
from rbfflow.sources.locations import locate
from rbfflow.sources.source import Source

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
        if source.charset is None and (charset := request.reading.get("charset")):
            note(f"The file was read as {charset}, as in training. If it is not, pass --charset.")
    with blaming(component, "load"):
        loader = component.create(options)
        batched = in_batches and hasattr(loader, "batches")
        for table in loader.batches(request) if batched else [loader.load(request)]:
            check_table(table)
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
