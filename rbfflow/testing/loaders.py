"""The contract of a loader."""

import tempfile
from pathlib import Path

import pandas as pd

from rbfflow.data.errors import InputError
from rbfflow.data.frames import Request, Table
from rbfflow.plugin.contracts import BreachError, check_table
from rbfflow.plugin.hookspecs import Loader
from rbfflow.testing.requirements import require

_PASSWORD = "a-password-for-the-check"


def returns_a_valid_table(loader: Loader, location: str) -> None:
    """It returns a `Table` whose target, folds and reading options fit its frame."""
    table = _load(loader, Request(location))
    require(not table.frame.empty, f"returned an empty table for {location!r}")


def reads_the_same_again(loader: Loader, location: str) -> None:
    """It reads the same table when it is handed its own `reading`."""
    first = _load(loader, Request(location))
    second = _load(loader, Request(location, reading=first.reading))
    require(
        first.frame.equals(second.frame),
        "returned another table the second time, when handed its own reading options",
    )


def reads_the_same_in_batches(loader: Loader, location: str) -> None:
    """If it has `batches`, they make up the same table."""
    if not hasattr(loader, "batches"):
        return
    batches = list(loader.batches(Request(location)))
    require(batches, "yielded no batches")
    for batch in batches:
        check_table(batch)
    joined = pd.concat([batch.frame for batch in batches])
    require(
        joined.to_csv(index=False) == _load(loader, Request(location)).frame.to_csv(index=False),
        "yielded batches that do not add up to the table that it loads",
    )


def keeps_the_password_secret(loader: Loader, location: str) -> None:
    """No password is in a name, in `reading` or in a message."""
    try:
        table = _load(loader, Request(location, password=_PASSWORD))
        told = f"{table.name} {dict(table.reading)}"
    except InputError as refusal:
        told = str(refusal)
    require(_PASSWORD not in told, "let the password into a name, reading options or a message")


def refuses_a_damaged_file(loader: Loader, location: str) -> None:
    """If it has `suffixes`, a damaged file raises `InputError`."""
    if not (suffixes := getattr(loader, "suffixes", ())):
        return
    require(not isinstance(suffixes, str), "has suffixes that are one string, not a tuple of them")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"damaged{suffixes[0]}")
        path.write_bytes(bytes(range(256)))
        try:
            _load(loader, Request(str(path)))
        except InputError:
            return
        except Exception as fault:
            raise BreachError(f"met a damaged file with {fault!r}, not an InputError") from fault
    raise BreachError("read a table from a damaged file, in place of raising InputError")


def _load(loader: Loader, request: Request) -> Table:
    check_table(table := loader.load(request))
    return table


CHECKS = (
    returns_a_valid_table,
    reads_the_same_again,
    reads_the_same_in_batches,
    keeps_the_password_secret,
    refuses_a_damaged_file,
)
