"""Where a table is: the loader that a source names, and the files that hold it."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rbfflow.data.errors import InputError, listing, note, unknown
from rbfflow.data.frames import TEXT, Table, blank_rows
from rbfflow.plugin.catalogue import installed
from rbfflow.plugin.components import Component

# A `map` that runs in other processes, and yields each result as soon as it is ready.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_KEY = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
# A scheme has two letters or more, so that C:\data.csv is a path.
_SCHEME = re.compile(r"([A-Za-z][\w-]+):(.*)", re.DOTALL)
# The loaders whose files may together be one table.
_PARTITIONED = ("parquet", "csv")
# Such a table's folder also holds its deleted rows. Each is told by what is in it.
_LAKE_TABLES = {
    "Delta": "_delta_log",
    "Iceberg": "metadata/[v0-9]*.metadata.json",
    "Hudi": ".hoodie",
}


@dataclass(frozen=True)
class Partition:
    """One of a table's files, or the whole of any other source.

    Attributes:
        location: What its loader is handed.
        name: Its path within the table's folder. Empty unless it is one of a folder's or a glob's.
        table: That folder's name.
    """

    location: str
    name: str = ""
    table: str = ""

    @property
    def keys(self) -> dict[str, str | None]:
        """The columns that Hive, Spark and pyarrow write into a path, as in `year=2024/`."""
        found = filter(None, map(_KEY.fullmatch, PurePosixPath(self.name).parent.parts))
        return {unquote(k[1]): None if k[2] == _HIVE_NULL else unquote(k[2]) for k in found}

    def with_path_columns(self, table: Table) -> Table:
        """Add the path's columns as text. They go first, so that the target stays last."""
        if not self.name:
            return table
        frame, headed = table.frame.copy(deep=False), table.reading.get("header", True)
        # An empty row of a text file is no data, and must stay empty to be seen as such.
        padding = blank_rows(frame) if "header" in table.reading else None
        for key, value in reversed(self.keys.items()):
            if key not in frame.columns:
                cells = pa.repeat(pa.scalar(value, pa.large_string()), len(frame))
                cells = cells if padding is None else pc.if_else(padding, None, cells)
                frame.insert(0, key if headed else "", pd.array(cells, TEXT), allow_duplicates=True)
        return replace(table, frame=frame, name=self.table)


def locate_partitions(data: str) -> tuple[Component, list[Partition]]:
    """Return a source's loader and its parts: the files of a folder or a glob, or else one."""
    scheme, location = _split_scheme(data) or ("", data)
    path = Path(location).expanduser()
    if scheme in ("", *_PARTITIONED) and location.strip():
        if _is_glob(location):
            root, found = _glob_matches(location)
            found = [p for p in found if not any(map(_is_hidden, p.relative_to(root).parts))]
            return _as_one_table(scheme, location, root, found)
        if _exists(path / _LAKE_TABLES["Delta"]):
            return installed().find("loader", "delta"), [Partition(str(path))]
        if _exists(path) and path.is_dir() and not any(path.glob("*[tT][sS][tT].[dD][aA][tT]")):
            return _as_one_table(scheme, location, path, [path])
    loader, location = locate(data)
    return loader, [Partition(location)]


def locate(data: str) -> tuple[Component, str]:
    """Return the loader of a single source, and the location to hand it."""
    if not (found := _split_scheme(data)):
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
    """List the single sources in a glob, or in a collection such as `keel:classic`."""
    scheme, location = _split_scheme(data) or ("", data)
    prefix = scheme and f"{scheme}:"
    loader = installed().of_kind("loader").get(scheme)
    if loader and hasattr(loader.factory, "expand"):
        return [prefix + part for part in loader.create({}).expand(location)]
    if not _is_path(scheme) or not _is_glob(location):
        return [data]
    return [prefix + str(path) for path in _glob_matches(location)[1]]


def relative_to(data: str, folder: Path) -> str:
    """Return the source with its path, if it has one, taken from `folder`."""
    scheme, location = _split_scheme(data, folder) or ("", data)
    prefix = scheme and f"{scheme}:"
    if _is_path(scheme):
        return prefix + str((folder / Path(location).expanduser()).absolute())
    loader = installed().of_kind("loader").get(scheme)
    if loader and hasattr(loader.factory, "relative_to"):
        return prefix + loader.create({}).relative_to(location, folder)
    return data


def would_read(data: str, output: str) -> bool:
    """Return whether a source reads what is written to `output`, now or on a later run.

    An output that ends in a slash is a folder, and stands for any file in it.
    """
    scheme, location = _split_scheme(data) or ("", data)
    written = Path(output).expanduser()
    if not _is_path(scheme):
        file = re.sub(r"^sqlite[+\w]*:///(file:)?|\?.*", "", location)
        return _real_parts(Path(file).expanduser()) == _real_parts(written)
    path, is_folder = Path(location).expanduser(), output.endswith(("/", os.sep))
    # If the output is a link, both its own place and what it points to may be read.
    places = (_real_parts(written), (*_real_parts(written.parent), written.name))
    if any(_is_within(place, _real_parts(path), is_folder) for place in places):
        return True
    # A link among the table's files may lead to it from anywhere.
    with suppress(InputError, OSError):  # A source that is not there is refused when it is read.
        if written.is_file():
            found = _glob_matches(location)[1] if _is_glob(location) else [path]
            return any(written.samefile(file) for each in found for file in files_in(each))
    return False


def require_files(partitions: list[Partition], wanted_by: str) -> None:
    """Refuse a source that is no folder or glob. `wanted_by` opens the message."""
    if not partitions[0].name:
        raise InputError(
            f"{wanted_by} go by the files of a folder or a glob, and DATA is neither. "
            "Split the table into files, or do without."
        )


def files_in(path: Path) -> Iterator[Path]:
    """Yield the visible files below a path. Unlike `glob`, refuse a folder that is unreadable."""
    try:
        inside = [] if path.is_file() else list(path.iterdir())
    except OSError as fault:
        raise InputError(f"{path} cannot be read: {fault.strerror}.") from None
    yield from [path] if path.is_file() else []
    for entry in inside:
        if not _is_hidden(entry.name):
            yield from files_in(entry)


def _as_one_table(
    scheme: str, location: str, root: Path, paths: list[Path]
) -> tuple[Component, list[Partition]]:
    """Return the one loader of the files in `paths`, and a partition for each file."""
    # Spark leaves a file of no bytes for a partition of no rows.
    files = [file for path in paths for file in files_in(path) if file.stat().st_size]
    _refuse_lake_tables(files)
    kinds: dict[str, list[Path]] = {}
    for file in dict.fromkeys(files):
        kinds.setdefault(scheme or _loader_name(file), []).append(file)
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
    return installed().find("loader", kind), _partitions(root, files)


def _refuse_lake_tables(files: list[Path]) -> None:
    homes = {file.absolute().parent for file in files}
    for folder in sorted(homes.union(*(home.parents for home in homes))):
        for kind in (kind for kind, sign in _LAKE_TABLES.items() if any(folder.glob(sign))):
            advice = "Name that folder itself" if kind == "Delta" else "Export it as Parquet"
            raise InputError(
                f"{folder} is a table of {kind}, whose files also hold deleted and outdated rows. "
                f"{advice}, to read its current rows."
            )


def _partitions(folder: Path, files: Iterable[Path]) -> list[Partition]:
    """Return the files as partitions in name order, with `part-2` before `part-10`."""
    root = folder.absolute()
    # One year of a table is still that table, with a column for the year.
    while _KEY.fullmatch(root.name):
        root = root.parent
    names = {path.relative_to(root).as_posix(): path for path in map(Path.absolute, files)}
    table = root.resolve().name.removesuffix(".parquet")
    return [Partition(str(names[name]), name, table) for name in sorted(names, key=_natural_order)]


def _natural_order(name: str) -> tuple[list[str], str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name).split("/"), name


def _loader_name(file: Path) -> str:
    """Return the name of a file's loader, or an empty string if none reads it."""
    with suppress(InputError):
        return _loader_of_file(file).name
    return ""


def _is_hidden(name: str) -> bool:
    """Return whether it names a marker, a checksum or an unfinished file. `_day=1` does not."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def _is_glob(location: str) -> bool:
    return bool(re.search(r"[*?[]", location)) and not _exists(Path(location).expanduser())


def _glob_matches(location: str) -> tuple[Path, list[Path]]:
    """Return the folder in which a glob starts, and the paths that it finds there."""
    path = Path(location).expanduser()
    # A folder that exists is taken literally, though its name may hold brackets.
    root = next(parent for parent in path.parents if parent.exists())
    pattern = Path(glob.escape(str(root))) / path.relative_to(root)
    if not (paths := sorted(glob.glob(str(pattern), recursive=True))):  # noqa: PTH207
        raise InputError(f"No file matches {location}.")
    return root, list(map(Path, paths))


def _real_parts(path: Path) -> tuple[str, ...]:
    return Path(os.path.realpath(path)).parts


def _is_within(parts: Sequence[str], pattern: Sequence[str], is_folder: bool) -> bool:
    """Return whether a path is, or lies below, one that a glob matches. It need not exist."""
    if not (parts and pattern):
        return is_folder or not pattern
    if pattern[0] == "**":
        return any(_is_within(parts[n:], pattern[1:], is_folder) for n in range(len(parts) + 1))
    fits = parts[0] == pattern[0] or fnmatch(parts[0], pattern[0])
    return fits and _is_within(parts[1:], pattern[1:], is_folder)


def _split_scheme(data: str, folder: Path = Path()) -> tuple[str, str] | None:
    """Return the two parts of `scheme:location`, or None for a plain path."""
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
    """Return the location as a path, or refuse it if there is no such file or folder."""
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
    """Choose a loader by the file's ending and, where that is ambiguous, its first bytes."""
    loaders = installed().of_kind("loader")
    if path.is_dir():
        return loaders["arff"]
    delimited: Any = loaders["csv"].factory
    name = path.name.lower()
    if path.suffix.lower() in delimited.compressions:
        name = path.stem.lower()
    if name.endswith((".dat", ".txt")) or "." not in name:
        readers: dict[str, Any] = {kind: loaders[kind].factory for kind in ("arff", "libsvm")}
        return loaders[next((kind for kind in readers if readers[kind].recognizes(path)), "csv")]
    suffixes: dict[str, Component] = {}
    # The first loader to claim an ending keeps it. Ours for JSON Lines yields to a plugin's.
    for loader in sorted(loaders.values(), key=lambda loader: loader.name == "json_records"):
        for suffix in _suffixes(loader):
            suffixes.setdefault(suffix.lower(), loader)
    for suffix in sorted(suffixes, key=len, reverse=True):
        if name.endswith(suffix) or path.name.lower().endswith(suffix):
            return suffixes[suffix]
    raise InputError(
        f"No loader reads files like {path.name}. Known endings are {listing(suffixes, most=30)}. "
        f"If it is delimited text, write csv:{path}"
    )
