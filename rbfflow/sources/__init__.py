"""From a user's source to a Dataset, and from predictions back to a file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from rbfflow.sources.source import Source

if TYPE_CHECKING:
    from rbfflow.sources.inspection import Inspection, inspect
    from rbfflow.sources.locations import expand, relative_to
    from rbfflow.sources.reading import load, read_batches, read_dataset
    from rbfflow.sources.writing import write_csv

__all__ = [
    "Inspection",
    "Source",
    "expand",
    "inspect",
    "load",
    "read_batches",
    "read_dataset",
    "relative_to",
    "write_csv",
]

# The command line builds its flags from Source, and must not wait for pandas to answer --help.
_HOMES = {
    "Inspection": "inspection",
    "expand": "locations",
    "inspect": "inspection",
    "load": "reading",
    "read_batches": "reading",
    "read_dataset": "reading",
    "relative_to": "locations",
    "write_csv": "writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
