"""Columns by name: tidying a table's names, and finding those that a user or a model asks for."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools
from rbfflow.data.dataset import Schema
from rbfflow.data.errors import InputError, listing, note, unknown
from rbfflow.data.tables import Table


def tidy_name(name: object) -> str:
    return " ".join(str(name).split())


def named(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with a distinct name for each column, and its rows numbered from 0."""
    typed = [tidy_name(name) for name in frame.columns]
    taken, names, renamed = set(typed), dict[str, None](), []
    for position, name in enumerate(typed, 1):
        if not name or name in names:
            stem, number = (name, 2) if name else ("column", position)
            while f"{stem}_{number}" in taken:
                number += 1
            renamed += [f"{stem}_{number}"] if name else []
            name = f"{stem}_{number}"
            taken.add(name)
        names[name] = None
    if renamed:
        note(f"Some column names are repeated. The repeats were named {listing(renamed)}.")
    return frame.set_axis(list(names), axis=1).reset_index(drop=True)


def is_blank(column: pd.Series) -> Bools:
    blank = column.isna().to_numpy()
    if isinstance(column.dtype, pd.StringDtype):
        return blank | (column.str.lstrip(" \t") == "").to_numpy(bool, na_value=True)
    return blank


def blank_rows(frame: pd.DataFrame) -> Bools:
    blank = np.ones(len(frame), bool)
    for _, column in frame.items():
        if not blank.any():
            break
        blank[blank] = is_blank(column if blank.all() else column.iloc[np.flatnonzero(blank)])
    return blank


def match(wanted: Iterable[str], present: Sequence[str]) -> dict[str, str]:
    """Each wanted name's column, by exact name or else without regard to case and spacing."""
    wanted, exact = list(wanted), set(present)
    found = {name: name for name in wanted if name in exact}
    by_key: dict[str, list[str]] = {}
    for column in present:
        if column not in found:
            by_key.setdefault(_key(column), []).append(column)
    for name in wanted:
        if name not in found and (candidates := by_key.get(_key(name))):
            if len(candidates) > 1:
                raise InputError(f"{name!r} could mean any of the columns {listing(candidates)}.")
            found[name] = candidates[0]
    return found


def find(name: str, present: Sequence[str]) -> str:
    if found := match([name], present):
        return found[name]
    raise unknown("column", name, present)


def as_trained(table: Table, like: Schema) -> pd.DataFrame:
    """The table under the names of a model's training table. It must hold every feature."""
    frame, headed, name = named(table.frame), table.reading.get("header", True), table.name
    if not headed and like.reading.get("header") is False:
        frame = _by_position(frame, like, name)
    wanted = [*like.features, *filter(None, [like.target]), *like.ids]
    found = match(wanted, list(frame.columns))
    if absent := [feature for feature in like.features if feature not in found]:
        held = f"It has {listing(frame.columns)}." if headed else "It has no header row."
        raise InputError(
            f"{name} lacks columns that the model needs: {listing(absent, 20)}. {held}"
        )
    return frame.rename(columns={column: trained for trained, column in found.items()})


def _by_position(frame: pd.DataFrame, like: Schema, name: str) -> pd.DataFrame:
    every = [f"column_{position + 1}" for position in range(like.reading["width"])]
    while frame.shape[1] > len(every) and is_blank(frame.iloc[:, -1]).all():
        frame = frame.iloc[:, :-1]
    for names in (every, [column for column in every if column != like.target]):
        if len(names) == frame.shape[1]:
            return frame.set_axis(names, axis=1)
    raise InputError(
        f"{name} has {frame.shape[1]} columns and no header. The model was trained on a file with "
        f"{len(every)}: give all of those, or all but the target."
    )


def _key(name: str) -> str:
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()
