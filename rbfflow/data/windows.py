"""Building history features, in one way for training and for every prediction.

    rows, history ─read→ tables ─count shared rows once→ events ─roll→ statistics ─formulas→

DuckDB holds, sorts and joins the tables, on disk where they exceed the budget, and pandas rolls the
windows. No name of a user's enters the SQL: columns are numbered, and entities are hashed.
"""

import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from rbfflow.data.arrays import Floats
from rbfflow.data.categories import MISSING_WORDS, TRUTHS, CategoryRule, as_categories, as_text
from rbfflow.data.dataset import Dataset
from rbfflow.data.errors import InputError, collected_notes, listing, note, quoted_cell
from rbfflow.data.frames import TEXT, as_frame, blank_rows, is_frame, match, named, plain
from rbfflow.data.history import TOKEN, BuiltFeature, History, Past
from rbfflow.data.rolling import with_earlier_rows
from rbfflow.data.schema import Schema, names_of

Frames = Iterable[pd.DataFrame]
# Returns the built columns of the rows from `start` up to `stop`.
Built = Callable[[int, int], pd.DataFrame]

_DEFAULT_MEMORY = 2**32
_MIN_MEMORY = 2**28
_BATCH_ROWS = 2**17
# A row that both tables hold counts once. Identical rows are paired off one to one.
_EVENTS = """
CREATE TABLE pairs AS
SELECT own.n, other.n AS paired, other.label AS known
FROM (SELECT n, id, row_number() OVER (PARTITION BY id ORDER BY n) AS copy
      FROM rows SEMI JOIN past USING (id)) own
JOIN (SELECT n, id, label, row_number() OVER (PARTITION BY id ORDER BY n) AS copy
      FROM past SEMI JOIN rows USING (id)) other USING (id, copy);
CREATE TABLE events AS
SELECT rows.* REPLACE (coalesce(known, label) AS label) FROM rows LEFT JOIN pairs USING (n)
UNION ALL SELECT * REPLACE (-1 AS n) FROM past ANTI JOIN pairs ON past.n = paired;
DROP TABLE past; DROP TABLE pairs
"""


def with_history(schema: Schema, X: Any, history: Any) -> Any:
    """Return rows from Python with the schema's built columns added."""
    if not (is_frame(history) or isinstance(history, Dataset | list | dict)):
        raise InputError(
            f"A {type(history).__name__} is no history. Give the earlier rows as a frame."
        )
    rows = as_log(X)
    with building(schema, [rows], [as_log(history)]) as built:
        rows = with_columns(rows, built(0, len(rows)))
    return rows.set_axis(X.index) if isinstance(X, pd.DataFrame) else rows


def with_columns(rows: pd.DataFrame, built: pd.DataFrame) -> pd.DataFrame:
    """Add built columns to their rows, in place of any of the same names."""
    kept = rows.drop(columns=built.columns, errors="ignore")
    return pd.concat([kept, built.set_axis(rows.index)], axis="columns")


@contextmanager
def building(
    schema: Schema,
    rows: Frames,
    history: Frames,
    memory: int | None = None,
    span: tuple[float, float] | None = None,
) -> Iterator[Built]:
    """Build a schema's history features for the rows, from their earlier rows and the history's.

    Args:
        rows: The rows' raw columns, in at least one batch. So too `history`.
        memory: The budget in bytes. What does not fit in half of it goes to a temporary folder,
            since the other half is for the batches that are read and any sample of them.
        span: The first and last time of the log, if `history` is only a part of it.
    """
    import duckdb

    definitions, rows, history = schema.history, iter(rows), iter(history)
    if definitions is None:
        raise InputError("The model has no history features. Leave the history out.")
    first_rows, first_history = next(rows), next(history)
    log = _Log(schema, definitions, first_rows, first_history)
    limit = max((memory or _DEFAULT_MEMORY) // 2, _MIN_MEMORY)
    with tempfile.TemporaryDirectory(prefix="rbfflow-") as folder:
        settings: dict[str, Any] = {
            "temp_directory": folder,
            "memory_limit": f"{limit}B",
            # Each thread needs memory of its own.
            "threads": max(1, min(pa.cpu_count(), limit // _MIN_MEMORY)),
        }
        try:
            with duckdb.connect(config=settings) as db:
                db.execute("SET enable_progress_bar = false; SET enable_external_access = false")
                log.load(db, chain([first_rows], rows), chain([first_history], history), span)
                yield log.build(db)
        except duckdb.OutOfMemoryException:
            raise InputError("The history features need more memory. Raise --memory.") from None


class _Log:
    """Reads rows and their history into a database, and builds their features there.

    A table there has the row's number `n`, its time `t`, a hash `id` by which it is recognized,
    its `label`, and the columns `k0`, `k1`, … for keys and `x0`, `x1`, … for numbers. A missing key
    is 0. Among the events, a row of the history has the number -1.
    """

    def __init__(
        self, schema: Schema, history: History, rows: pd.DataFrame, past: pd.DataFrame
    ) -> None:
        self.schema, self.history = schema, history
        self.keys = {name: f"k{n}" for n, name in enumerate(history.keys)}
        self.numbers = {name: f"x{n}" for n, name in enumerate(history.numbers)}
        # Times are whole numbers of ticks, so that a window's edges are exact.
        self.ticks = 10**6 if abs(history.start) < 1e11 else 1
        labels = [str(schema.target)] if history.uses_labels else []
        require_columns(rows, history.columns, "The table")
        require_columns(past, history.columns + labels, "The history")

        def shared(names: Iterable[str]) -> list[str]:
            return list(match(match(names, list(rows.columns)), list(past.columns)))

        self.ids = shared(schema.ids)
        self.entities = shared(history.entities)
        own_numbers = names_of(schema.unbuilt.features, "numeric")
        is_identified = set(self.ids) - {history.clock.column, *history.entities}
        self.compared = [] if is_identified else shared(own_numbers)
        rules = {name: schema.rules[name] for name in (*self.numbers, *self.compared)}
        self.number_schema = replace(schema, rules=rules, history=None)

    def load(self, db: Any, rows: Frames, past: Frames, span: tuple[float, float] | None) -> None:
        """Make the tables `rows` and `events`. Refuse a history that is out of date."""
        clock, first, last, count = self.history.clock, np.inf, -np.inf, 0
        for frame, times in map(self._timed, rows):
            if (untimed := np.isnan(times)).any() and not blank_rows(frame[untimed]).all():
                raise InputError(
                    f"Some rows have no time in {clock.column!r}, so their past is unknown. "
                    "Fill it in, or remove them."
                )
            first, last = np.fmin.reduce(times, initial=first), np.fmax.reduce(times, initial=last)
            count = self._append(db, "rows", frame, times, count)
        begins, ends, count = np.inf, -np.inf, 0
        for frame, times in map(self._timed, past):
            if (untimed := np.isnan(times)).any() and not blank_rows(frame[untimed]).all():
                note(f"Rows of the history with no time in {clock.column!r} were left out.")
            begins, ends = (
                np.fmin.reduce(times, initial=begins),
                np.fmax.reduce(times, initial=ends),
            )
            needed = (times >= first - 1.001 * self.history.reach) & (times <= last)
            count = self._append(db, "past", frame[needed], times[needed], count)
        self._check_span(db, first, *(span or (begins, ends)))
        db.execute(_EVENTS)

    def build(self, db: Any) -> Built:
        """Compute the statistics, in a table for each `by`. Return what applies the formulas."""
        pasts = {past: f"p{n}" for n, past in enumerate(self.history.pasts)}
        groupings = list(dict.fromkeys(past.by for past in pasts))
        for number, by in enumerate(groupings):
            own = {past: name for past, name in pasts.items() if past.by == by}
            db.execute(f"CREATE TABLE found (n BIGINT, {' DOUBLE, '.join(own.values())} DOUBLE)")
            for batch in self._statistics(db, own):
                db.from_arrow(batch).insert_into("found")
            db.execute(f"CREATE TABLE by{number} AS FROM found ORDER BY n; DROP TABLE found")
        db.execute("DROP TABLE events")
        formulas = ", ".join(self._formula(feature, pasts) for feature in self.history.features)
        tables = " POSITIONAL JOIN ".join(
            f"(FROM {table} WHERE n >= $start AND n < $stop)"
            for table in ["rows", *(f"by{number}" for number in range(len(groupings)))]
        )

        def built(start: int, stop: int) -> pd.DataFrame:
            found = db.execute(f"SELECT {formulas} FROM {tables}", {"start": start, "stop": stop})
            columns = (np.ma.filled(column, np.nan) for column in found.fetchnumpy().values())
            finite = (np.where(np.isfinite(column), column, np.nan) for column in columns)
            return pd.DataFrame(dict(zip(self.history.by_name, finite, strict=True)), copy=False)

        return built

    def _statistics(self, db: Any, pasts: dict[Past, str]) -> Iterator[pa.Table]:
        """Yield the rows' statistics for one `by`, in batches, with each row's number."""
        keys = [self.keys[name] for name in next(iter(pasts)).by]
        asked = {}
        for past, name in pasts.items():
            column = (
                past.column
                and (self.keys if past.statistic == "distinct" else self.numbers)[past.column]
            )
            delay = 0 if past.among == "all" else round(self.history.gap * self.ticks)
            asked[name] = past, column, max(round(past.window * self.ticks), 1), delay
        columns = {*keys, *(column for _, column, _, _ in asked.values() if column)}
        # DuckDB's own RANGE windows are 15 times slower once an entity has thousands of rows.
        events = db.cursor().sql(
            f"SELECT n, t, label::TINYINT AS label, {', '.join(columns)} FROM events "
            f"WHERE {keys[0]} IN (SELECT {keys[0]} FROM rows) ORDER BY {', '.join(keys)}, t, id"
        )
        reach = max(window + delay for _, _, window, delay in asked.values())
        for batch, known in with_earlier_rows(events.to_arrow_reader(_BATCH_ROWS), keys, reach):
            wanted = known + np.flatnonzero(batch.columns["n"][known:] >= 0)
            found = {"n": batch.columns["n"][wanted]}
            for name, (past, column, window, delay) in asked.items():
                values = batch.statistic(past, column, window, delay)[wanted]
                found[name] = pa.array(
                    values / self.ticks if past.statistic == "since" else values, from_pandas=True
                )
            yield pa.table(found)

    def _formula(self, feature: BuiltFeature, pasts: dict[Past, str]) -> str:
        columns = {
            name: self.numbers[source] if isinstance(source, str) else pasts[source]
            for name, source in feature.inputs.items()
        }
        formula = " ".join(columns.get(token, token) for token in TOKEN.findall(feature.formula))
        keys = dict.fromkeys(self.keys[name] for past in feature.pasts for name in past.by)
        known = " AND ".join(f"{key} != 0" for key in keys) or "true"
        return f"CASE WHEN {known} THEN try(({formula})::DOUBLE) END"

    def _timed(self, frame: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
        """Return the columns that are read, under the model's names, and the rows' times."""
        wanted = [*self.history.columns, *self.ids, *self.entities, *self.compared]
        found = match([*wanted, *filter(None, [self.schema.target])], list(frame.columns))
        frame = pd.DataFrame({name: plain(frame[its]) for name, its in found.items()}, copy=False)
        clock = self.history.clock
        times = clock.read(frame[clock.column]) if len(frame) else np.empty(0)
        return frame, np.where(np.abs(times) * self.ticks < 2.0**62, times, np.nan)

    def _append(self, db: Any, table: str, frame: pd.DataFrame, times: Floats, start: int) -> int:
        """Add a batch to a table, whose rows are numbered on from `start`. Return the next."""
        with collected_notes():  # They are reported when the rows are read as features.
            numbers = self.number_schema.apply(frame)
        keys = {
            name: _hashed(frame[name], exact=name in (*self.entities, *self.ids))
            for name in dict.fromkeys([*self.keys, *self.entities, *self.ids])
        }
        whole, fraction = np.divmod(np.nan_to_num(times, nan=self.history.start), 1)
        ticks = whole.astype(np.int64) * self.ticks + np.rint(fraction * self.ticks).astype(
            np.int64
        )
        identity = pd.util.hash_array(ticks)
        # A trip through a text file can change a number's last digit.
        rounded = [np.nan_to_num(numbers.column(n), nan=0.1).astype("f4") for n in self.compared]
        for part in [*keys.values(), *(each + np.float32(0) for each in rounded)]:
            identity = pd.util.hash_array(identity + pd.util.hash_array(part))
        columns = {
            "n": np.arange(start, start + len(frame)),
            "t": ticks,
            "id": identity,
            "label": self._labels(frame),
            **{k: keys[name] for name, k in self.keys.items()},
            **{x: pa.array(numbers.column(n), from_pandas=True) for n, x in self.numbers.items()},
        }
        db.register("batch", pa.table(columns))
        db.execute(f"CREATE TABLE IF NOT EXISTS {table} AS FROM batch LIMIT 0")
        db.execute(f"INSERT INTO {table} FROM batch")
        return start + len(frame)

    def _labels(self, frame: pd.DataFrame) -> pa.Array:
        """Return whether each row is of the positive class. An unknown label is null."""
        schema = self.schema
        if not self.history.uses_labels or schema.target not in frame:
            return pa.nulls(len(frame), pa.bool_())
        cells = as_categories(frame[schema.target], ["?", *(schema.reading.get("missing") or ())])
        labels = list(map(CategoryRule(schema.labels, ()).category_of, cells.cat.categories))
        if strange := [label for label in labels if label not in schema.labels]:
            raise InputError(
                f"{schema.target!r} holds {listing(strange, quote=quoted_cell)}, and the model's "
                f"classes are {listing(schema.labels)}. Write them so, and leave an unknown label "
                "empty."
            )
        positive = np.array([*(label == self.history.positive for label in labels), False])
        codes = cells.cat.codes.to_numpy()
        return pa.array(positive[codes], mask=codes < 0)

    def _check_span(self, db: Any, first: float, begins: float, ends: float) -> None:
        """Refuse a history that stops before the rows start, and note one that starts late."""
        history, clock = self.history, self.history.clock
        known = max(ends, history.start)
        query = f"SELECT min(t) / {self.ticks} FROM rows WHERE t > ?"
        (resumes,) = db.execute(query, [float(np.rint(known * self.ticks))]).fetchone()
        if resumes is not None and resumes - known > history.pause:
            state = "is empty" if ends == -np.inf else f"ends at {clock.moment(ends)}"
            raise InputError(
                f"The history {state}, and the rows go on from {clock.moment(resumes)}. Give one "
                f"that covers the {clock.length(history.reach)} up to then."
            )
        needed = max(first - history.reach, history.start)
        if np.isfinite(first) and min(begins, first) - needed > history.pause:
            note(
                f"The history starts at {clock.moment(min(begins, first))}, and the features look "
                f"back to {clock.moment(needed)}. The first rows see less than in training."
            )


def require_columns(frame: pd.DataFrame, names: list[str], what: str) -> dict[str, str]:
    """Map the names to the frame's columns, or refuse the frame if it lacks any."""
    found = match(names, list(frame.columns))
    if absent := [name for name in names if name not in found]:
        raise InputError(
            f"{what} lacks {listing(absent, 20)}, from which the model builds features. "
            f"It has {listing(frame.columns, 20)}."
        )
    return found


def as_log(table: Any) -> pd.DataFrame:
    """Return a table from Python as a frame of all its columns, with any labels."""
    if isinstance(table, Dataset):
        return table.columns.assign(**{str(table.y.name): table.y})
    return named(as_frame(table))


def key_texts(values: pd.Index) -> pd.Index:
    """Spell entities as text, so that 7, 7.0 and "7" are one. A missing value is ""."""
    if not isinstance(values.dtype, pd.StringDtype):
        values = pd.Index([as_text(value) for value in values], TEXT)
    texts = values.str.strip().str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
    return texts.where(~texts.isin(MISSING_WORDS), "")


def _hashed(column: pd.Series, exact: bool) -> NDArray[np.uint64]:
    """Hash entities or, ignoring case and how truth is spelled, categories. Missing is 0."""
    if column.dtype in (np.int64, np.int32) and (column.abs() < 10**18).all():
        return pd.util.hash_array(column.to_numpy(np.int64) + 2**62)
    codes, distinct = pd.factorize(column)
    texts = key_texts(distinct)
    if not exact:
        texts = pd.Index([TRUTHS.get(text, text) for text in texts.str.casefold()], TEXT)
    hashes = pd.util.hash_array(texts.to_numpy(object), categorize=False)
    whole = np.asarray(texts.str.fullmatch(r"0|-?[1-9][0-9]{0,17}"), bool)
    hashes[whole] = pd.util.hash_array(texts[whole].astype("int64").to_numpy() + 2**62)
    return np.append(np.where(texts == "", np.uint64(0), hashes), np.uint64(0))[codes]
