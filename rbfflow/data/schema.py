"""The rules of a table's columns, and the typed features that they make of any table."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, Self
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.categories import (
    MISSING_WORDS,
    CategoryRule,
    as_text,
    is_typed_text,
    refuse_collections,
)
from rbfflow.data.dates import DateRule, as_seconds, from_seconds
from rbfflow.data.errors import InputError, listing, note
from rbfflow.data.frames import as_frame, match, name_of, named, plain
from rbfflow.data.history import BuiltFeature, Clock, History
from rbfflow.data.numbers import DecimalMarks, NumberRule, infinity_as_missing

Kind = Literal["numeric", "nominal", "date", "text"]
KINDS: tuple[Kind, ...] = ("numeric", "nominal", "date", "text")
Texts = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class Features:
    """Columns before encoding, each kind in the order of `kinds`.

    Attributes:
        numeric: Of shape (rows, numeric features), with NaN for a missing value.
        nominal: Categories of text.
        dates: Seconds since 1970 in UTC, with NaN for a missing value.
        texts: Strings, with "" for a missing value.
    """

    kinds: Mapping[str, Kind]
    numeric: Floats
    nominal: tuple[pd.Categorical, ...] = ()
    dates: tuple[Floats, ...] = ()
    texts: tuple[Texts, ...] = ()

    @classmethod
    def of(cls, kinds: Mapping[str, Kind], columns: Mapping[str, Any], rows: int) -> "Features":
        """Build the features from their columns, each in the form that `column` returns."""
        numbers, nominal, dates, texts = (
            tuple(columns[name] for name in names_of(kinds, kind)) for kind in KINDS
        )
        numeric = np.array(numbers, np.float64).reshape(len(numbers), rows).T
        return cls(kinds, numeric, nominal, dates, texts)

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, kinds: Mapping[str, Kind]) -> "Features":
        """Invert `to_frame`. Any other frame must be read by a Schema."""
        columns = {name: _from_frame_column(frame[name], kind) for name, kind in kinds.items()}
        return cls.of(kinds, columns, len(frame))

    def __len__(self) -> int:
        return len(self.numeric)

    def column(self, name: str) -> Any:
        """Return one feature's values."""
        return self._by_name[name]

    def take(self, index: Ints | slice) -> "Features":
        """Return some of the rows."""
        if isinstance(index, slice) and index.indices(len(self)) == (0, len(self), 1):
            return self
        nominal, dates = (tuple(c[index] for c in kind) for kind in (self.nominal, self.dates))
        texts = tuple(column[index] for column in self.texts)
        return Features(self.kinds, self.numeric[index], nominal, dates, texts)

    def to_frame(self) -> pd.DataFrame:
        """Return a frame with columns of float64, categories, datetime64 and strings."""
        columns = {
            name: as_frame_column(self.column(name), kind) for name, kind in self.kinds.items()
        }
        return pd.DataFrame(columns, pd.RangeIndex(len(self)), copy=False)

    @cached_property
    def _by_name(self) -> dict[str, Any]:
        names = [name for kind in KINDS for name in names_of(self.kinds, kind)]
        columns = [*self.numeric.T, *self.nominal, *self.dates, *self.texts]
        return dict(zip(names, columns, strict=True))


def names_of(kinds: Mapping[str, Kind], kind: Kind) -> list[str]:
    """Return the names of the features of one kind, in order."""
    return [name for name, its_kind in kinds.items() if its_kind == kind]


def as_frame_column(values: Any, kind: Kind) -> Any:
    """Return a feature's values in the type that `Features.to_frame` gives them."""
    if kind == "date":
        return from_seconds(values)
    if kind == "text":
        return pd.array(np.where(values == "", np.array(None), values), "string")
    return values.astype(np.float64, copy=False) if kind == "numeric" else values


def _from_frame_column(column: pd.Series, kind: Kind) -> Any:
    if kind == "date":
        return as_seconds(column)
    if kind == "text":
        return column.to_numpy(object, na_value="")
    return column.to_numpy() if kind == "numeric" else column.array


@dataclass(frozen=True)
class TextRule:
    """How to read a column of free text.

    Attributes:
        missing: The cells that count as empty.
    """

    kind: ClassVar[Literal["text"]] = "text"

    missing: tuple[str, ...] = MISSING_WORDS

    def read(self, column: pd.Series) -> Texts:
        refuse_collections(column)
        raw = column.to_numpy(object, na_value="")
        # Some systems store an accent apart from its letter, which would split the word.
        cells = (normalize("NFC", as_text(cell)).strip() for cell in raw)
        return np.array(["" if text in self.missing else text for text in cells], dtype=object)


Rule = NumberRule | CategoryRule | DateRule | TextRule


@dataclass(frozen=True, eq=False)
class Schema:
    """How a table was read, kept with a model so that every later table is read the same way.

    Attributes:
        rules: Each feature's rule, in column order.
        target: The target column's name.
        labels: The target's classes, so that a later file's `TRUE` is the class `True`.
        ids: The id columns, which predictions carry through.
        reading: The reading options in force, as JSON values. Never a secret.
        inputs: For a table from Python, all of its columns, with any that were set aside.
        clock: The column that was named as the time.
        history: The definitions of those features that are built from earlier rows.
    """

    rules: Mapping[str, Rule]
    target: str | None = None
    labels: tuple[str, ...] = ()
    ids: tuple[str, ...] = ()
    reading: Mapping[str, Any] = field(default_factory=dict)
    inputs: tuple[str, ...] = ()
    clock: Clock | None = None
    history: History | None = None

    @cached_property
    def features(self) -> dict[str, Kind]:
        """Each feature's kind."""
        return {name: rule.kind for name, rule in self.rules.items()}

    @property
    def built(self) -> Mapping[str, BuiltFeature]:
        """The definitions of the history features, by name."""
        return {} if self.history is None else self.history.by_name

    @cached_property
    def unbuilt(self) -> Self:
        """The rules of the features that a table brings itself."""
        rules = {name: rule for name, rule in self.rules.items() if name not in self.built}
        return self if self.history is None else replace(self, rules=rules, history=None)

    def lacking(self, present: Collection[str]) -> list[str]:
        """Return the features that are not among these columns, and cannot be built."""
        return [name for name in self.unbuilt.rules if name not in present]

    def require_built(self, present: Collection[str]) -> None:
        """Refuse rows that come with neither their built columns nor a history."""
        if self.history and any(name in self.rules and name not in present for name in self.built):
            raise self.history.absent()

    @property
    def time(self) -> Clock | None:
        """The column that says when rows arose: the named one, or else the only date feature."""
        rules = self.rules.items()
        dates = [Clock(n, rule) for n, rule in rules if rule.kind == "date" and not rule.duration]
        return self.clock or (dates[0] if len(dates) == 1 else None)

    def read(self, X: Any) -> Features:
        """Read the features of a frame, matched by name, or of an array, matched by position."""
        if isinstance(X, Features):
            return X
        is_one_row = isinstance(X, pd.DataFrame) and len(X) == 1
        if is_one_row and self._plain_shape and X.columns.tolist() == list(self.rules):
            # Taking a frame apart by columns would be most of the time that one row takes.
            X = _as_numbers(X)
        if isinstance(X, np.ndarray) and X.dtype.kind == "f" and X.shape[1:] == self._plain_shape:
            # Every rule would leave these numbers as they are, and the array may be huge.
            return self._checked(Features(self.features, X))
        return self.apply(self._matched(as_frame(X)))

    def apply(self, frame: pd.DataFrame, marks: DecimalMarks | None = None) -> Features:
        """Read the features of a frame that has them all under the model's names."""
        raw = {name: plain(column) for name, column in frame.items() if name in self.rules}
        marks = marks or self.marks_of(raw)
        columns = {
            name: rule.read(raw[name], marks) if rule.kind == "numeric" else rule.read(raw[name])
            for name, rule in self.rules.items()
        }
        return self._checked(Features.of(self.features, columns, len(frame)))

    def marks_of(
        self, table: Mapping[str, pd.Series] | pd.DataFrame, decimal: str | None = None
    ) -> DecimalMarks:
        """Return the decimal marks that a table proves, which need not be those of training."""
        rules = {name: rule for name, rule in self.rules.items() if rule.kind == "numeric"}
        written = [table[name] for name in rules if is_typed_text(table[name])]
        settled = any(rule.decimal for rule in rules.values())
        return DecimalMarks.of(written, self.reading.get("missing") or (), decimal, settled)

    def respelled(
        self, missing: Collection[str] | None, date_format: str | None, forget_marks: bool
    ) -> Self:
        """Return the rules for a file that is known to be written unlike the training table."""
        rules = {}
        for name, rule in self.rules.items():
            if missing is not None:
                rule = replace(rule, missing=tuple(missing))
            if rule.kind == "date" and date_format:
                rule = replace(rule, format=date_format)
            if rule.kind == "numeric" and forget_marks:
                rule = replace(rule, decimal=None)
            rules[name] = rule
        return replace(self, rules=rules)

    @cached_property
    def _plain_shape(self) -> tuple[int] | None:
        """The shape of a row, if every feature is a number that its rule leaves as it is."""
        is_plain = (
            r.kind == "numeric" and r.takes_numbers_as_they_are for r in self.rules.values()
        )
        return (len(self.rules),) if all(is_plain) else None

    def _checked(self, features: Features) -> Features:
        """Read infinity as missing, and note the columns that have no value at all."""
        numeric = infinity_as_missing(features.numeric, names_of(self.features, "numeric"))
        if numeric is not features.numeric:
            features = replace(features, numeric=numeric)
        # In a single row, a missing value says nothing of its column.
        if len(features) > 1:
            empty = [name for name in self.rules if _is_empty(features.column(name))]
            if empty:
                note(f"No row here has a value in {listing(empty)}. Check the table's source.")
        return features

    def _matched(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the frame with the model's names on the columns that it reads."""
        labels = frame.columns.tolist()
        distinct = set(labels)
        if len(distinct) == len(labels) and distinct.issuperset(self.rules):
            return frame
        names = [name_of(label) for label in labels]
        if len(set(names)) < len(names):
            names = self._without_repeats(frame, names)
        names = [name or f"column_{n}" for n, name in enumerate(names, 1)]
        found = match(self.rules, names)
        if not any(isinstance(label, str) for label in labels) and not found:
            return self._by_position(frame)
        if absent := self.lacking(found):
            raise InputError(
                f"The model needs the columns {listing(absent)}. Add them to the table."
            )
        self.require_built(found)
        trained = {column: name for name, column in found.items()}
        return frame.set_axis([trained.get(name, n) for n, name in enumerate(names)], axis=1)

    def _without_repeats(self, frame: pd.DataFrame, names: list[str]) -> list[str]:
        repeated = pd.Index(names)[pd.Index(names).duplicated()]
        for name in repeated:
            if name in self.rules and f"{name}_2" not in (*self.rules, *self.inputs):
                raise InputError(f"More than one column is named {name!r}. Rename them.")
        return list(named(frame).columns)

    def _by_position(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Name unnamed columns by position or, for a model trained on an array, by number."""
        numbered = {f"x{label}" for label in frame.columns}
        if numbered.issuperset(self.rules):
            return frame.add_prefix("x")
        unnamed = all(re.fullmatch(r"x\d+", name) for name in self.rules)
        if not unnamed and frame.columns.tolist() != list(range(frame.shape[1])):
            raise InputError(
                f"The model needs the columns {listing(self.rules)}. Add them to the table."
            )
        for names in (self.inputs, tuple(self.rules)):
            if names and len(names) == frame.shape[1]:
                return frame.set_axis(list(names), axis=1)
        names = self.inputs or tuple(self.rules)
        raise InputError(
            f"Unnamed columns are matched by position, so the table must have the shape "
            f"(rows, {len(names)}), not {frame.shape}. Give the model's columns: {listing(names)}."
        )


def _as_numbers(frame: pd.DataFrame) -> Any:
    """Return the frame as an array of floats if it holds only plain numbers, and else unchanged."""
    values = frame.to_numpy()
    return values.astype(np.float64) if values.dtype in (np.float64, np.int64) else frame


def _is_empty(values: Any) -> bool:
    if isinstance(values, pd.Categorical):
        return bool(values.codes[0] < 0 and values.codes.max() < 0)
    if values.dtype == object:
        return not values.any()
    return bool(np.isnan(values[0]) and np.isnan(values).all())
