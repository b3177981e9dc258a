"""Which loader a source names, and the place that it points to."""

import glob
import re
from pathlib import Path
from typing import Any

from rbfflow.data.errors import InputError, listing, unknown
from rbfflow.plugin.catalogue import installed
from rbfflow.plugin.components import Component

# A scheme has two letters or more, so that C:\data.csv is a path.
_SCHEME = re.compile(r"([A-Za-z][\w-]+):(.*)", re.DOTALL)


def locate(data: str) -> tuple[Component, str]:
    """The loader for a source, and the location to hand it."""
    if not (found := _scheme(data)):
        path = _existing(data)
        return _loader_of_file(path), str(path)
    scheme, location = found
    if location.startswith("//") and scheme not in installed().of_kind("loader"):
        raise InputError(
            f"There is no loader for {scheme}:// addresses. Download the file first or, for a "
            "database, put sql: before the URL."
        )
    if scheme == "keel" and scheme not in installed().of_kind("loader"):
        advice = "keel: sources need the package rbfflow-keel, from plugins/rbfflow-keel."
        raise InputError(" ".join([advice, *installed().faults]))
    loader = installed().find("loader", scheme)
    return loader, str(_existing(location)) if _suffixes(loader) else location


def expand(data: str) -> list[str]:
    """The single sources that a glob or a collection such as `keel:classic` stands for."""
    scheme, location = _scheme(data) or ("", data)
    prefix = scheme and f"{scheme}:"
    loader = installed().of_kind("loader").get(scheme)
    if loader and hasattr(loader.factory, "expand"):
        return [prefix + part for part in loader.create({}).expand(location)]
    path = Path(location).expanduser()
    if not _is_path(scheme) or not re.search(r"[*?[]", location) or path.exists():
        return [data]
    # A folder that exists is taken literally, though its name may hold brackets.
    root = next(parent for parent in path.parents if parent.exists())
    pattern = Path(glob.escape(str(root))) / path.relative_to(root)
    if not (paths := sorted(glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
        raise InputError(f"No file matches {location}.")
    return [prefix + path for path in paths]


def relative_to(data: str, folder: Path) -> str:
    """The source with its path, if it has one, taken from `folder`."""
    scheme, location = _scheme(data, folder) or ("", data)
    prefix = scheme and f"{scheme}:"
    if _is_path(scheme):
        return prefix + str((folder / Path(location).expanduser()).absolute())
    loader = installed().of_kind("loader").get(scheme)
    if loader and hasattr(loader.factory, "relative_to"):
        return prefix + loader.create({}).relative_to(location, folder)
    return data


def _scheme(data: str, folder: Path = Path()) -> tuple[str, str] | None:
    if _exists(folder / data):
        return None
    if found := _SCHEME.fullmatch(data):
        return found[1], found[2]
    return (data, "") if data in installed().of_kind("loader") else None


def _exists(path: Path) -> bool:
    try:
        return path.exists()
    except OSError:  # A URL may be too long for a file's name.
        return False


def _is_path(scheme: str) -> bool:
    loader = installed().of_kind("loader").get(scheme)
    return not scheme or bool(loader and _suffixes(loader))


def _suffixes(loader: Component) -> tuple[str, ...]:
    return tuple(getattr(loader.factory, "suffixes", ()))


def _existing(location: str) -> Path:
    path = Path(location).expanduser()
    if not location.strip():
        raise InputError("Name the data: a file, or a source such as sklearn:breast_cancer.")
    if not _exists(path):
        beside = [p.name for p in path.parent.glob("*")] if _exists(path.parent) else []
        advice = re.search(r" Did you mean .*", str(unknown("file", path.name, beside)))
        raise InputError(f"There is no file {location}.{advice[0] if advice else ''}")
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{location} is a pipe or a device. Save the table to a file first.")
    return path


def _loader_of_file(path: Path) -> Component:
    loaders = installed().of_kind("loader")
    if path.is_dir():
        return loaders["arff"]
    name = path.name.lower()
    if compressed := path.suffix.lower() in _ask(loaders["csv"], "compressions"):
        name = path.stem.lower()
    if name.endswith((".dat", ".txt")) or (compressed and "." not in name):
        return loaders["arff" if _ask(loaders["arff"], "recognizes")(path) else "csv"]
    suffixes: dict[str, Component] = {}
    # The first to claim an ending keeps it, and a plugin for JSON Lines keeps its files.
    for loader in sorted(loaders.values(), key=lambda loader: loader.name == "json_records"):
        for suffix in _suffixes(loader):
            suffixes.setdefault(suffix.lower(), loader)
    for suffix in sorted(suffixes, key=len, reverse=True):
        if name.endswith(suffix) or path.name.lower().endswith(suffix):
            return suffixes[suffix]
    if "." not in name:
        return loaders["csv"]
    raise InputError(
        f"No loader reads files like {path.name}. Known endings are {listing(suffixes, most=30)}. "
        f"If it is delimited text, write csv:{path}"
    )


def _ask(loader: Component, attribute: str) -> Any:
    return getattr(loader.factory, attribute)
