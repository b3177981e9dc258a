"""Which columns are features, and of which kind."""

import re
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from rbfflow.data.dataset import Schema
from rbfflow.data.dates import are_dates, is_dated, may_be_dates
from rbfflow.data.errors import InputError, collected_notes, listing, note
from rbfflow.data.levels import (
    MISSING_WORDS,
    as_levels,
    is_typed_text,
    level_counts,
    merge_spellings,
    spelled_as,
    without,
)
from rbfflow.data.tables import Table
from rbfflow.sources.number_syntax import is_code
from rbfflow.sources.numbers import Numbers
from rbfflow.sources.source import Source

MAX_LEVELS = 1_000_000

ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^id[\W_]|^(index|key|row|unnamed: 0)$)|[a-z]I[dD]$"
)
_DATE_NAME = re.compile(r"(^|[\W_])(date|timestamp|datetime)($|[\W_])|_at$", re.IGNORECASE)
_ROWS_TO_JUDGE = 10


@dataclass(frozen=True)
class FeatureReader:
    """Reads the columns that have no other role.

    Attributes:
        missing: The spellings of a missing value, if the user gave any, now or in training.
    """

    numbers: Numbers
    missing: Collection[str] | None

    @classmethod
    def of(cls, frame: pd.DataFrame, table: Table, source: Source, like: Schema | None) -> Self:
        """A reader for these columns of a table."""
        earlier = like.reading if like else {}
        # A file with another separator came from another program, which may have another mark.
        saved_alike = earlier.get("separator") == table.reading.get("separator")
        earlier_mark = earlier.get("decimal") if saved_alike else None
        return cls(Numbers.of(frame, source, earlier_mark), source.missing)

    def infer(
        self, frame: pd.DataFrame, nominal: Collection[str], numeric: Collection[str]
    ) -> pd.DataFrame:
        """The columns worth training on. Each of the others is named in a note."""

        def read(column: pd.Series) -> pd.Series | str:
            if column.name in nominal:
                return self._nominal(column)
            if column.name in numeric:
                return self.numbers.read(column, required=True)
            return self._guess(column)

        # pyarrow does the work and releases the GIL. Sorting keeps the notes in a fixed order.
        with collected_notes() as notes, ThreadPoolExecutor(pa.cpu_count()) as pool:
            columns = list(pool.map(read, (column for _, column in frame.items())))
        for message in sorted(notes):
            note(message)

        features, unfit = {}, dict[str, list[str]]()
        for name, found in zip(frame, columns, strict=True):
            if isinstance(found, str):
                unfit.setdefault(found, []).append(name)
            else:
                features[name] = found
        asides = [f"{listing(names)} ({reason})" for reason, names in unfit.items()]
        advice = "To train on such a column, name it with --nominal or --numeric."
        if not features:
            why = f"These were set aside: {'; '.join(asides)}. {advice}" if asides else ""
            raise InputError(
                f"No column is left to train on. {why or 'Check --separator and --drop.'}"
            )
        for aside in asides:
            note(f"Set aside, and not trained on: {aside}. {advice}")
        for name, column in features.items():
            if column.dtype == "category" and len(column.cat.categories) > MAX_LEVELS:
                raise InputError(
                    f"{name!r} has {len(column.cat.categories):,} levels, and the limit is "
                    f"{MAX_LEVELS:,}. Leave it out with --drop."
                )
        return pd.DataFrame(features, copy=False)

    def conform(self, frame: pd.DataFrame, like: Schema) -> pd.DataFrame:
        """A model's features, each of the kind that it had in training."""
        features = {
            name: self.numbers.read(frame[name], required=True)
            if kind == "numeric"
            else self._as_trained(frame[name], like)
            for name, kind in like.features.items()
        }
        return pd.DataFrame(features, copy=False)

    def _as_trained(self, column: pd.Series, like: Schema) -> pd.Series:
        known = like.spellings.get(column.name, ())
        # A typed source may have had `NA` as a level.
        missing = [word for word in self._missing_in(column) if word not in known]
        levels = spelled_as(as_levels(column, missing), known)
        counts = level_counts(levels)
        if known and 2 * counts[levels.cat.categories.isin(known)].sum() < counts.sum():
            note(
                f"Most rows have a level of {column.name!r} that the model never saw. Check that "
                f"it is written as in training: {listing(known, most=3)}."
            )
        return levels

    def _missing_in(self, column: pd.Series) -> Collection[str]:
        if self.missing is not None:
            return self.missing
        return MISSING_WORDS if is_typed_text(column) else ()

    def _nominal(self, column: pd.Series) -> pd.Series:
        levels, missing = as_levels(column), self._missing_in(column)
        if self.missing is None and "NA" in missing and "NA" in levels.cat.categories:
            note(f"NA in {column.name!r} was read as missing. If it is a level, pass --missing ''.")
        return without(levels, missing)

    def _guess(self, column: pd.Series) -> pd.Series | str:
        """The column as a feature, or why it is not one."""
        if is_dated(column):
            return "dates"
        values = self.numbers.read(column, required=False)
        if values is not None and not is_code(column, values):
            return _unfit_numbers(values) or values
        levels = self._nominal(column)
        if reason := _unfit_levels(levels):
            return reason
        if values is not None:
            note(f"{column.name!r} holds codes, so it is nominal. If not, pass --numeric.")
        return merge_spellings(levels)


def _unfit_numbers(column: pd.Series) -> str | None:
    values, name = column.to_numpy(), str(column.name)
    if np.isnan(values[:1]).all() and np.isnan(values).all():
        return "empty"
    dated = may_be_dates(values)
    if dated and _DATE_NAME.search(name):
        return "dates"
    counts_up = values[0] in (0, 1) and values[-1] == values[0] + len(values) - 1
    if len(values) >= 2 * _ROWS_TO_JUDGE and counts_up and (np.diff(values) == 1).all():
        return "row numbers"
    if ID_NAME.search(name) and (values % 1 == 0).all() and column.nunique() > 0.9 * len(values):
        return "ids"
    if dated:
        note(f"{name!r} is a feature, but may be dates as numbers. If so, use --time or --drop.")
    return None


def _unfit_levels(column: pd.Series) -> str | None:
    levels, filled = column.cat.categories, column.count()
    if not filled:
        return "empty"
    if are_dates(levels):
        return "dates"
    if filled >= _ROWS_TO_JUDGE or ID_NAME.search(str(column.name)):
        words = levels[:: len(levels) // 200 + 1].str.count(" ").to_numpy().mean() + 1
        if words >= 4 and len(levels) > 0.5 * filled:
            return "free text"
        if len(levels) > 0.9 * filled:
            return "ids"
    return None
