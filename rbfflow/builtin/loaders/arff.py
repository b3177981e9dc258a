"""Reading KEEL .dat and Weka ARFF files, and folders of KEEL's partitions."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from rbfflow.builtin.loaders.files import TEXT, open_bytes, open_text, unpacked
from rbfflow.plugin import InputError, Request, Table, check_shape, listing, note, quoted_cell

_TEST_FILE = re.compile(r"(.+)-(\d+)-\d+tst\.dat", re.IGNORECASE)
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_BEFORE_COMMENT = re.compile(rf"(?:(?<!\w)(?:{_QUOTED})|[^%])*")
_CELL = re.compile(rf"\s*((?:\d+\s+)?(?:{_QUOTED})\s*|[^,]*)(,|$)")
_WORD = re.compile(rf"{_QUOTED}|\S+")
_ATTRIBUTE = re.compile(rf"({_QUOTED}|[^\s{{]+)\s*(?:\{{(.*)\}}|([A-Za-z]+)\b(.*))")
_WEIGHT = re.compile(r",\s*\{\s*(\d+\.?\d*(?:[eE][-+]?\d+)?|\.\d+)\s*\}\s*,?$")
# The column that rows' weights go into. Weka would need quotes to declare such a name.
_WEIGHT_COLUMN = "{weight}"
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_MISSING = frozenset({"?", "<null>", ""})
_NUMERIC = frozenset({"real", "integer", "numeric"})
# The fields of Java's SimpleDateFormat, in which ARFF declares a date, as strptime's.
_DATE_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*")
_DIRECTIVES = {
    "yy": "%y",
    "y": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "M": "%m",
    "d": "%d",
    "D": "%j",
    "EEEE": "%A",
    "E": "%a",
    "H": "%H",
    "h": "%I",
    "a": "%p",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "z": "%Z",
    "Z": "%z",
    "X": "%z",
}

Value = float | str | None


@dataclass
class Arff(BaseEstimator):
    """Reads a KEEL .dat or Weka ARFF file, or a folder of KEEL's partitions with its folds.

    Args:
        charset: The file's character set. UTF-8 by default.
    """

    suffixes: ClassVar[tuple[str, ...]] = (".arff", ".dat")

    charset: str | None = None

    @staticmethod
    def recognizes(path: Path) -> bool:
        """Return whether a file declares a relation. Plain tables may end in .dat too."""
        with open_bytes(path) as content:
            start = content.read(2**16).replace(b"\0", b"")
        return bool(re.search(rb"(?im)^\W{0,4}@(relation|attribute)\s|\A%", start))

    def load(self, request: Request) -> Table:
        path = Path(request.location)
        charset = self.charset or request.reading.get("charset")
        return _read_folds(path, charset) if path.is_dir() else _read_file(path, charset)


def _read_file(path: Path, charset: str | None) -> Table:
    with open_text(path, charset) as lines:
        frame, target = parse(lines, path.name)
    weight = _WEIGHT_COLUMN if _WEIGHT_COLUMN in frame else None
    return Table(frame, unpacked(path).stem, target, reading={"charset": charset}, weight=weight)


def _read_folds(folder: Path, charset: str | None) -> Table:
    """Read a KEEL partition from its test files, which together hold each row once."""
    matches = [found for path in folder.iterdir() if (found := _TEST_FILE.fullmatch(path.name))]
    partitions = sorted({(found[1], int(found[2])) for found in matches})
    if len(partitions) != 1:
        held = listing(f"{name}-{count}" for name, count in partitions) or "none"
        raise InputError(
            f"{folder} is a folder, so it must hold one KEEL partition (NAME-5-1tst.dat and so "
            f"on), and it holds {held}. To read a file, name the file."
        )
    [(name, count)] = partitions
    if len(matches) != count:
        raise InputError(f"{folder} holds {len(matches)} of the {count} test files of {name}.")
    paths = sorted((folder / found[0] for found in matches), key=lambda p: (len(p.name), p.name))
    parts = [_read_file(path, charset) for path in paths]
    first = parts[0].frame
    for path, part in zip(paths, parts, strict=True):
        if list(part.frame) != list(first):
            raise InputError(f"{path.name} has other attributes than {paths[0].name}.")
    frame = pd.concat([part.frame for part in parts], ignore_index=True)
    frame = frame.astype(dict.fromkeys(first.select_dtypes("category"), "category"))
    ends = np.cumsum([len(part.frame) for part in parts])
    folds = tuple(np.split(np.arange(len(frame)), ends[:-1]))
    return replace(parts[0], frame=frame, name=name, folds=folds)


def parse(lines: Iterable[str], name: str) -> tuple[pd.DataFrame, str | None]:
    """Return a file's table, and its target if `@outputs` or `@inputs` names one."""
    relation, number = _Relation(name), 1
    try:
        for number, raw in enumerate(lines, 1):  # noqa: B007
            if line := _uncommented(raw).strip():
                (relation.add_row if relation.in_data else relation.declare)(line)
        if not relation.in_data:
            raise _LineError("the file ends before @data")
    except _LineError as fault:
        raise InputError(f"{name}, line {number}: {fault}.") from None

    cells = pd.DataFrame(relation.rows, columns=list(relation.attributes), dtype=object)
    columns = {}
    for attribute in relation.attributes.values():
        columns[attribute.name] = attribute.column(cells[attribute.name])
        if attribute.undeclared:
            note(
                f"{name} does not declare {listing(attribute.undeclared, quote=quoted_cell)} for "
                f"{attribute.name!r}. Each was read as a category."
            )
    frame = pd.DataFrame(columns)
    if relation.inputs and relation.outputs:
        frame = frame[[c for c in frame if c in {*relation.inputs, *relation.outputs}]]
    outputs = relation.outputs or [c for c in frame if c not in relation.inputs]
    if len(relation.outputs) > 1:
        note(f"{name} has several outputs, {listing(outputs)}. Leave the others out with --drop.")
    if relation.weights:
        frame.insert(0, _WEIGHT_COLUMN, [relation.weights.get(row, 1.0) for row in frame.index])
    return frame, outputs[-1] if outputs and (relation.inputs or relation.outputs) else None


class _LineError(Exception):
    """What is wrong with the line that is being read."""


@dataclass
class _Attribute:
    name: str
    numeric: bool
    categories: list[str] = field(default_factory=list)
    date_format: str | None = None
    """For a date, its declared format, which is empty for ISO 8601."""
    undeclared: dict[str, None] = field(default_factory=dict)

    @cached_property
    def _declared(self) -> frozenset[str]:
        return frozenset(self.categories)

    @property
    def zero(self) -> Value:
        """The value that a sparse row leaves out."""
        return 0.0 if self.numeric else next(iter(self.categories), None)

    def read(self, cell: str) -> Value:
        if cell in _MISSING:
            return None
        text = _unquoted(cell)
        if self.numeric:
            try:
                return float(text)
            except ValueError:
                raise _LineError(
                    f"{quoted_cell(text[:40])} is no number, as {self.name!r} must be"
                ) from None
        if self.categories and text not in self._declared:
            self.undeclared[text] = None
        return text

    def column(self, values: pd.Series) -> pd.Series:
        if self.numeric or self.categories:
            return values.astype(float if self.numeric else "category")
        if self.date_format is not None:
            try:
                dates = pd.to_datetime(values, format=_strptime(self.date_format), utc=True)
                return dates.dt.tz_localize(None)
            except (ValueError, re.error):
                declared = self.date_format or "ISO 8601"
                note(f"{self.name!r} does not keep to {declared!r}, so it was read as text.")
        return values.astype(TEXT)


@dataclass
class _Relation:
    name: str
    attributes: dict[str, _Attribute] = field(default_factory=dict)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    in_data: bool = False
    weights: dict[int, float] = field(default_factory=dict)
    rows_end_in_comma: bool = False
    rows: list[list[Value]] = field(default_factory=list)

    def declare(self, line: str) -> None:
        keyword, rest = [*line.split(maxsplit=1), ""][:2]
        match keyword.lower():
            case "@relation":
                pass
            case "@attribute":
                attribute = _attribute(rest)
                if self.attributes.setdefault(attribute.name, attribute) is not attribute:
                    raise _LineError(f"the attribute {attribute.name!r} is declared twice")
                check_shape(self.name, 0, len(self.attributes))
            case "@input" | "@inputs":
                self.inputs += self._named(rest)
            case "@output" | "@outputs":
                self.outputs += self._named(rest)
            case "@data" if self.attributes:
                self.in_data = True
            case _:
                raise _LineError(f"expected @attribute, and found {quoted_cell(line[:40])}")

    def add_row(self, line: str) -> None:
        attributes = list(self.attributes.values())
        if weight := _WEIGHT.search(line):
            self.weights[len(self.rows)], line = float(weight[1]), line[: weight.start()]
        if line.startswith("{") and (sparse := line.rstrip(", \t")).endswith("}"):
            self.rows.append(_sparse_row(sparse[1:-1], attributes))
            check_shape(self.name, len(self.rows), len(attributes))
            return
        cells = _cells(line)
        # After a row that ends in a comma, a last comma is no sign of an empty cell.
        spare = len(cells) > len(attributes) or self.rows_end_in_comma
        self.rows_end_in_comma = spare and not cells[-1]
        if self.rows_end_in_comma:
            cells.pop()
        if len(cells) == 1 < len(attributes):
            cells = _WORD.findall(line)
        if len(cells) != len(attributes):
            raise _LineError(f"{len(cells)} values for {len(attributes)} attributes")
        self.rows.append([a.read(cell) for a, cell in zip(attributes, cells, strict=True)])

    def _named(self, text: str) -> list[str]:
        declared = {name.casefold(): name for name in self.attributes}
        names = [_unquoted(cell) for cell in _cells(text) if cell]
        if unknown := [name for name in names if name.casefold() not in declared]:
            raise _LineError(f"no attribute is called {listing(unknown)}")
        return [name if name in self.attributes else declared[name.casefold()] for name in names]


def _attribute(text: str) -> _Attribute:
    if not (found := _ATTRIBUTE.fullmatch(text)):
        raise _LineError("write an attribute as '@attribute NAME TYPE' or '@attribute NAME {a, b}'")
    name, categories, kind = _unquoted(found[1]), found[2], (found[3] or "").lower()
    if categories is not None:
        return _Attribute(name, False, [_unquoted(cell) for cell in _cells(categories) if cell])
    if kind not in {*_NUMERIC, "string", "date"}:
        raise _LineError(
            f"{name!r} has the type {kind!r}, which is not supported. "
            "Use real, integer, numeric, string, date or a list of categories"
        )
    if kind == "date":
        return _Attribute(name, False, date_format=_unquoted(found[4].strip()))
    return _Attribute(name, kind in _NUMERIC)


def _strptime(date_format: str) -> str:
    """Translate a date format from Java's notation into strptime's."""

    def directive(found: re.Match[str]) -> str:
        if found[1] is not None:
            return found[1] or "'"
        return _DIRECTIVES.get(found[0]) or _DIRECTIVES.get(found[2], found[0])

    return _DATE_FIELD.sub(directive, date_format.replace("%", "%%")) or "ISO8601"


def _sparse_row(text: str, attributes: list[_Attribute]) -> list[Value]:
    row = [attribute.zero for attribute in attributes]
    for cell in filter(None, _cells(text)):
        pair = re.fullmatch(r"([0-9]{1,9})\s+(.+)", cell)
        if not pair or (index := int(pair[1])) >= len(row):
            raise _LineError(
                f"{quoted_cell(cell[:40])} is not an index below {len(row)} with a value"
            )
        row[index] = attributes[index].read(pair[2])
    return row


def _uncommented(line: str) -> str:
    return found[0] if "%" in line and (found := _BEFORE_COMMENT.match(line)) else line


def _cells(text: str) -> list[str]:
    if "'" not in text and '"' not in text:
        return [cell.strip() for cell in text.split(",")]
    cells = []
    for found in _CELL.finditer(text):
        cells.append(found[1].strip())
        if not found[2]:
            break
    return cells


def _unquoted(cell: str) -> str:
    if not cell.startswith(("'", '"')):
        return cell
    if not re.fullmatch(_QUOTED, cell):
        raise _LineError(f"the quote in {quoted_cell(cell[:40])} is not closed")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), cell[1:-1]).strip()
