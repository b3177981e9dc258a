"""A served model's history: each request's entities, looked up in a SQL table.

A logged model carries a copy of this module, so of rbfflow it imports only `data`.
"""

import os
import re
from contextlib import suppress
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sqlalchemy as sa

from rbfflow.data.arrays import Floats
from rbfflow.data.dates import from_seconds
from rbfflow.data.errors import InputError, listing, note, quoted_cell
from rbfflow.data.frames import match
from rbfflow.data.schema import Schema
from rbfflow.data.windows import as_log, building, key_texts, require_columns, with_columns

URL, TABLE, PASSWORD = "RBFFLOW_HISTORY", "RBFFLOW_HISTORY_TABLE", "RBFFLOW_HISTORY_PASSWORD"
# More than any time zone's offset, since the table's zone is not known.
_SLACK = 2 * 86_400
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
# Databases limit the values in one statement.
_MAX_VALUES = 30_000


class Lookup:
    """Adds a schema's built columns to requests, from the table that the environment names."""

    def __init__(self, schema: Schema) -> None:
        assert schema.history is not None
        self.schema, self.history = schema, schema.history
        self._latest = -np.inf

    def __call__(self, request: pd.DataFrame) -> pd.DataFrame:
        """Return the rows with their built columns. With no table, they must bring their own."""
        if not os.environ.get(URL):
            if len(match(self.schema.built, list(map(str, request)))) == len(self.schema.built):
                return request
            raise InputError(
                "The model builds features from earlier rows. Start it with the variables "
                f"{URL}, a database URL, and {TABLE}, a table with {listing(self._needed, 20)}."
            )
        rows = as_log(request)
        found = require_columns(rows, self.history.columns, "The request")
        times = self.history.clock.read(rows[found[self.history.clock.column]])
        entities = {name: rows[found[name]] for name in self.history.entities if name in found}
        try:
            with self._engine.connect() as connection:
                if connection.dialect.name == "postgresql":
                    connection.exec_driver_sql("SET LOCAL DateStyle = ISO")
                past = self._past(connection, entities, times)
                span = -np.inf, self._end(connection, past, times)
        except sa.exc.SQLAlchemyError as fault:
            cause = str(getattr(fault, "orig", None) or fault).strip().partition("\n")[0]
            raise ConnectionError(f"The history cannot be read: {cause}") from None
        with building(self.schema, [rows], [past], span=span) as built:
            return with_columns(rows, built(0, len(rows))).set_axis(request.index)

    @property
    def _needed(self) -> list[str]:
        labels = [str(self.schema.target)] if self.history.uses_labels else []
        return [*self.history.columns, *labels]

    @cached_property
    def _engine(self) -> sa.Engine:
        try:
            url = sa.make_url(os.environ[URL].removeprefix("sql:"))
        except (sa.exc.ArgumentError, ValueError):
            raise InputError(
                f"{URL} is not a database URL. Write postgresql://user@host/name or "
                "sqlite:///file.db."
            ) from None
        if url.drivername in ("postgres", "postgresql"):
            url = url.set(drivername="postgresql+psycopg")
        if url.get_backend_name() != "sqlite":
            url = url.set(password=os.environ.get(PASSWORD))
        elif not Path(url.database or "").is_file():
            raise InputError(f"There is no database file {url.database}. Check {URL}.")
        return sa.create_engine(url, pool_pre_ping=True)

    @cached_property
    def _table(self) -> sa.TableClause:
        """The table, with those of its columns that the model reads."""
        catalog = sa.inspect(self._engine)
        owner, _, name = os.environ.get(TABLE, "").rpartition(".")
        if not name or not catalog.has_table(name, owner or None):
            tables = listing([*catalog.get_table_names(), *catalog.get_view_names()], 20)
            raise InputError(f"Set {TABLE} to the table of the history. There are: {tables}.")
        types = {each["name"]: each["type"] for each in catalog.get_columns(name, owner or None)}
        found = require_columns(pd.DataFrame(columns=list(types)), self._needed, "The history")
        found |= match(
            [*self.schema.ids, *self.history.entities, *self.schema.unbuilt.rules], [*types]
        )
        self._names, self._types = found, {ours: types[its] for ours, its in found.items()}
        indexed = {index["column_names"][0] for index in catalog.get_indexes(name, owner or None)}
        if slow := [n for n in self.history.entities if n in found and found[n] not in indexed]:
            note(
                f"Index the history on each of {listing(slow)} with the time, or it is read whole."
            )
        # Without types, cells come as the driver has them, and the model's rules read them.
        return sa.table(name, *map(sa.column, set(found.values())), schema=owner or None)

    def _column(self, name: str) -> sa.ColumnClause[Any]:
        return self._table.c[self._names[name]]

    def _past(
        self, connection: sa.Connection, entities: dict[str, pd.Series], times: Floats
    ) -> pd.DataFrame:
        """Fetch the rows of these entities that lie within the features' reach."""
        query, time = sa.select(self._table), self._column(self.history.clock.column)
        values = {name: self._keys(name, cells) for name, cells in entities.items()}
        period: list[Any] = [sa.true()]
        if not np.isnan(times).all():
            first, last = np.nanmin(times) - 1.001 * self.history.reach, np.nanmax(times)
            if (ends := self._as_stored(connection, float(first), float(last))) is not None:
                period = [time >= ends[0], time <= ends[1]]
        if sum(map(len, values.values())) > _MAX_VALUES:
            query = query.where(*period)
        else:
            # With the period in each branch, each can use an index on its entity and the time.
            branches = (sa.and_(self._column(n).in_(keys), *period) for n, keys in values.items())
            query = query.where(sa.or_(sa.false(), *branches))
        result = connection.execute(query)
        return pd.DataFrame(result.all(), columns=list(result.keys()), dtype=object)

    def _keys(self, name: str, cells: pd.Series) -> list[Any]:
        """Return the distinct entities, in the type of the table's column."""
        texts = [text for text in key_texts(pd.factorize(cells)[1]) if text]
        kind = self._types[name]
        whole = [int(text) for text in texts if re.fullmatch(r"-?[0-9]{1,18}", text)]
        numbers = [sa.literal(number, sa.BigInteger) for number in whole]
        numbers += [sa.literal(float(t)) for t in texts if re.fullmatch(r"-?[0-9]+\.[0-9]+", t)]
        if isinstance(kind, sa.Integer | sa.Numeric | sa.Float):
            return numbers
        if isinstance(kind, sa.Uuid):
            return [
                sa.cast(text, sa.Uuid(as_uuid=False)) for text in texts if _UUID.fullmatch(text)
            ]
        # A column of SQLite's may have no type, and hold either.
        return [*texts, *numbers] if isinstance(kind, sa.types.NullType) else texts

    def _as_stored(
        self, connection: sa.Connection, first: float, last: float
    ) -> tuple[Any, Any] | None:
        """Return bounds that hold a period, in the form of the table's times, if it has one."""
        clock = self.history.clock
        time = self._column(clock.column)
        sample = connection.scalar(sa.select(time).where(time.is_not(None)).limit(1))
        is_iso = isinstance(sample, str) and re.match(r"\d{4}-\d\d-\d\d", sample)
        if clock.dates is not None and (is_iso or isinstance(sample, date)):
            days = from_seconds(np.array([first - _SLACK, last + _SLACK])).astype("M8[D]").tolist()
            return (str(days[0]), str(days[1])) if is_iso else (days[0], days[1])
        if isinstance(sample, str):
            raise InputError(
                f"The history has times such as {quoted_cell(sample)}, which a database cannot put "
                "in order. Store them as timestamps or numbers, or as 2024-01-31 09:30:00."
            )
        return None if clock.dates else (int(np.floor(first)), int(np.ceil(last)))

    def _end(self, connection: sa.Connection, past: pd.DataFrame, times: Floats) -> float:
        """Return how far the table is known to go. Ask only if that would be too early."""
        clock, time = self.history.clock, self._column(self.history.clock.column)
        with suppress(ValueError):  # No row was found.
            self._latest = max(self._latest, float(np.nanmax(clock.read(past[time.name]))))
        if np.fmax.reduce(times, initial=-np.inf) - self._latest > self.history.pause:
            latest = connection.scalar(sa.select(sa.func.max(time)))
            if latest is not None:
                self._latest = clock.read(pd.Series([latest], name=clock.column))[0]
        return float(self._latest)
