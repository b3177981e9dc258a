"""Where a table is: the loader that a source names, and the files that hold it."""

import glob
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.types import infer_dtype

from rbfflow.data.errors import InputError, listing, note, unknown
from rbfflow.data.frames import Table, blank_rows, is_empty
from rbfflow.plugin.catalogue import installed
from rbfflow.plugin.components import Component

# A `map` that runs in other processes, and gives each result as soon as it is ready.
Spread = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]

_KEY = re.compile(r"([^=]+)=(.*)", re.DOTALL)
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
TEXT = pd.StringDtype("pyarrow")
_CONTENTS = {
    **dict.fromkeys(("integer", "floating", "mixed-integer-float", "decimal"), "numbers"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "dates"),
    **dict.fromkeys(("string", "categorical"), "text"),
    "boolean": "booleans",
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

    def completed(self, table: Table) -> Table:
        """With the path's columns, as text, and first, so that the last column stays the target."""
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


def partitions_of(folder: Path, files: Iterable[Path]) -> list[Partition]:
    """In the order of their names, with `part-2` before `part-10`."""
    root = folder.absolute()
    # One year of a table is still that table, with a column for the year.
    while _KEY.fullmatch(root.name):
        root = root.parent
    names = {path.relative_to(root).as_posix(): path for path in map(Path.absolute, files)}
    table = root.resolve().name.removesuffix(".parquet")
    return [Partition(str(names[name]), name, table) for name in sorted(names, key=_naturally)]


def require_files(partitions: list[Partition], wanted_by: str) -> None:
    if not partitions[0].name:
        raise InputError(
            f"{wanted_by} go by the files of a folder or a glob, and DATA is neither. "
            "Split the table into files, or do without."
        )


def _naturally(name: str) -> tuple[list[str], str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(30), name).split("/"), name


@dataclass
class Layout:
    """The columns of a table's first file, which its other files must have too.

    Attributes:
        contents: What a column holds, and the first file in which it held anything.
    """

    file: str
    columns: list[str]
    separator: str | None
    contents: dict[int, tuple[str, str]] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, file: str) -> "Layout":
        return cls(file, list(table.frame.columns), table.reading.get("separator"))

    def conformed(self, table: Table, file: str) -> Table:
        """The table with its columns in the first file's order."""
        # Another program saved it, in whose numbers a comma or a point may mean something else.
        if (separator := table.reading.get("separator")) != self.separator:
            raise _differing(
                f"{file} is separated by {separator!r}, and {self.file} by {self.separator!r}"
            )
        if list(table.frame.columns) != self.columns:
            self._check_names(list(table.frame.columns), file)
            table = replace(table, frame=table.frame[self.columns])
        for place, (name, column) in enumerate(table.frame.items()):
            if (content := _content(column)) is not None:
                usual, first = self.contents.setdefault(place, (content, file))
                if content != usual:
                    raise _differing(f"{name!r} holds {content} in {file}, and {usual} in {first}")
        return table

    def _check_names(self, names: list[str], file: str) -> None:
        if lacking := [name for name in self.columns if name not in names]:
            raise _differing(f"{file} lacks {listing(lacking)}, which {self.file} has")
        if extra := [name for name in names if name not in self.columns]:
            raise _differing(f"{file} has {listing(extra)}, which {self.file} lacks")
        if not len(set(names)) == len(names) == len(self.columns):
            raise _differing(
                f"{file} has {len(names):,} columns and {self.file} has {len(self.columns):,}, "
                "which cannot be matched by name"
            )


def _differing(how: str) -> InputError:
    return InputError(
        f"The files are not one table: {how}. Save them alike, or name those that belong "
        "together with a glob."
    )


def _content(column: pd.Series) -> str | None:
    """None if the column is empty, as writers then give it any type."""
    if is_empty(column):
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.cat.categories
    return _CONTENTS.get(infer_dtype(column), "other values")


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
