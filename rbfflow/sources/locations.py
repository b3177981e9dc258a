"""Which loader a source names, and the place that it points to."""

import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from rbfflow.data.errors import InputError, listing, note, unknown
from rbfflow.plugin.catalogue import installed
from rbfflow.plugin.components import Component
from rbfflow.sources.partitions import Partition, partitions_of

# A scheme has two letters or more, so that C:\data.csv is a path.
_SCHEME = re.compile(r"([A-Za-z][\w-]+):(.*)", re.DOTALL)
# The loaders whose files may together be one table.
_PARTITIONED = ("parquet", "csv")


def locate_partitions(data: str) -> tuple[Component, list[Partition]]:
    """As `locate`, where a folder or a glob stands for its files."""
    scheme, location = _scheme(data) or ("", data)
    path = Path(location).expanduser()
    if scheme in ("", *_PARTITIONED) and location.strip():
        if _is_glob(location):
            root, found = _matches(location)
            found = [match for match in found if not any(map(_is_hidden, _below(root, match)))]
            return _as_one_table(scheme, location, root, found)
        if _exists(path) and path.is_dir() and not any(path.glob("*[tT][sS][tT].[dD][aA][tT]")):
            return _as_one_table(scheme, location, path, [path])
    loader, location = locate(data)
    return loader, [Partition(location)]


def _as_one_table(
    scheme: str, location: str, root: Path, paths: list[Path]
) -> tuple[Component, list[Partition]]:
    # Spark leaves a file of no bytes for a partition of no rows.
    files = [file for path in paths for file in files_in(path) if file.stat().st_size]
    kinds: dict[str, list[Path]] = {}
    for file in dict.fromkeys(files):
        kinds.setdefault(scheme or _kind_of(file), []).append(file)
    if others := kinds.pop("", []):
        note(f"Passed over in {location}, as no table: {listing(file.name for file in others)}.")
    if not kinds:
        raise InputError(f"{location} holds no Parquet or CSV file, and no KEEL partition.")
    if len(kinds) > 1 or not kinds.keys() <= {*_PARTITIONED}:
        examples = listing(files[0].name for files in kinds.values())
        raise InputError(
            f"The files of one table must be all Parquet or all CSV, and {location} holds "
            f"{examples}. Name one file, or a glob such as {str(root / '**/*.parquet')!r}."
        )
    [(kind, files)] = kinds.items()
    return installed().find("loader", kind), partitions_of(root, files)


def _kind_of(file: Path) -> str:
    with suppress(InputError):
        return _loader_of_file(file).name
    return ""


def files_in(path: Path) -> Iterator[Path]:
    """`glob` would pass over a folder that cannot be read, and its rows with it."""
    try:
        inside = [] if path.is_file() else list(path.iterdir())
    except OSError as fault:
        raise InputError(f"{path} cannot be read: {fault.strerror}.") from None
    yield from [path] if path.is_file() else []
    for entry in inside:
        if not _is_hidden(entry.name):
            yield from files_in(entry)


def _is_hidden(name: str) -> bool:
    """As markers, checksums and unfinished files are. `_day=1` is a partition."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _below(root: Path, path: Path) -> tuple[str, ...]:
    return path.relative_to(root).parts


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
    if not _is_path(scheme) or not _is_glob(location):
        return [data]
    return [prefix + str(path) for path in _matches(location)[1]]


def _is_glob(location: str) -> bool:
    return bool(re.search(r"[*?[]", location)) and not _exists(Path(location).expanduser())


def _matches(location: str) -> tuple[Path, list[Path]]:
    """The folder in which a glob starts, and what it finds there."""
    path = Path(location).expanduser()
    # A folder that exists is taken literally, though its name may hold brackets.
    root = next(parent for parent in path.parents if parent.exists())
    pattern = Path(glob.escape(str(root))) / path.relative_to(root)
    if not (paths := sorted(glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
        raise InputError(f"No file matches {location}.")
    return root, list(map(Path, paths))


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
