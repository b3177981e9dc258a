"""Tables and queries of SQL databases, through SQLAlchemy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from rbfflow.builtin.loaders.files import StreamingLoader, frame_of
from rbfflow.plugin import InputError, Request, Table, unknown

if TYPE_CHECKING:
    import sqlalchemy as sa

_BATCH_ROWS = 50_000
_SQLITE = re.compile(r"(sqlite(?:\+\w+)?:///)([^?]+)(.*)")
# SQLSTATE: connection faults, deadlocks, too many connections, a server that stops or starts.
_TRANSIENT_STATES = ("08", "40", "53", "57P")
_BAD_ENCODING = "22021"
# Drivers give no code for a failure to connect.
_TRANSIENT_WORDS = re.compile(
    r"connection (refused|reset|timed out|timeout|is lost)|timeout expired|server closed"
    r"|(can't|could not) connect|(resolve|translate) host|no route to host|network is unreachable"
    r"|is the server running|system is (starting up|shutting down|in recovery|not yet)"
    r"|too many (clients|connections)|connection slots|database is locked",
    re.IGNORECASE,
)


@dataclass
class Sql(StreamingLoader):
    """Reads a table or a query from a database, as in sql:postgresql://user@host/name.

    A transient fault, such as a refused connection, is a ConnectionError.

    Args:
        table: The table or view, as NAME or SCHEMA.NAME.
        query: A query, in place of a table.
    """

    table: str | None = None
    query: str | None = None

    def batches(self, request: Request) -> Iterator[Table]:
        with self._result(request) as result:
            yield self._table(frame_of(result.fetchmany(_BATCH_ROWS), result.keys()))
            for rows in result.partitions(_BATCH_ROWS):
                yield self._table(frame_of(rows, result.keys()))

    def relative_to(self, location: str, folder: Path) -> str:
        found = _SQLITE.fullmatch(location)
        if not found or found[2].startswith((":memory:", "file:")):
            return location
        return f"{found[1]}{(folder / found[2]).absolute()}{found[3]}"

    def _table(self, frame: pd.DataFrame) -> Table:
        return Table(frame, self.table or "query")

    @contextmanager
    def _result(self, request: Request) -> Iterator["sa.CursorResult[Any]"]:
        import sqlalchemy as sa

        if (self.table is None) == (self.query is None):
            raise InputError("An sql: source needs one of --table and --query.")
        try:
            # The transaction is never committed, so a mistyped query changes nothing.
            with _engine(request).connect() as connection:
                if connection.dialect.driver == "psycopg":
                    _settle_session(connection)
                connection.execution_options(stream_results=True, no_parameters=True)
                if self.query is not None:
                    result = connection.exec_driver_sql(self.query)
                else:
                    result = connection.execute(_select(connection, str(self.table)))
                if not result.returns_rows:
                    raise InputError("The query returns no table. Write a SELECT.")
                with result:
                    yield result
        except sa.exc.SQLAlchemyError as fault:
            raise _translate_fault(fault, request.password) from None


def _engine(request: Request) -> "sa.Engine":
    import sqlalchemy as sa

    try:
        url = sa.make_url(request.location)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            "What follows sql: is not a database URL. Write sql:postgresql://user@host/name or "
            "sql:sqlite:///file.db."
        ) from None
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    if url.drivername == "postgresql+psycopg":
        # Under SQL_ASCII, the driver would return bytes in place of text.
        url = url.set(query={"client_encoding": "utf8", **url.query})
    if url.get_backend_name() != "sqlite":
        url = url.set(password=request.password)
    elif "uri" not in url.query:
        # SQLite would create a missing file, and commits a DROP without being asked.
        path = Path(url.database or "").absolute()
        if not path.is_file():
            raise InputError(f"There is no database file {path}.")
        url = url.set(database=path.as_uri(), query={**url.query, "mode": "ro", "uri": "true"})
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as fault:
        fix = "Run: pip install 'rbfflow[postgres]'" if fault.name == "psycopg" else "Install it."
        raise InputError(f"The database driver {fault.name} is missing. {fix}") from None


def _settle_session(connection: "sa.Connection") -> None:
    """Make PostgreSQL's values independent of the session's settings.

    Its time zone and its order of day and month stay, since they give a query its meaning.
    """
    from psycopg.pq import Format

    for setting in ("DateStyle = ISO", "IntervalStyle = postgres", "extra_float_digits = 3"):
        connection.exec_driver_sql(f"SET LOCAL {setting}")
    driver: Any = connection.connection.driver_connection
    for name in ("date", "timestamp", "timestamptz"):
        usual = driver.adapters.get_loader(driver.adapters.types[name].oid, Format.TEXT)
        driver.adapters.register_loader(name, _lenient(usual))


def _lenient(usual: Any) -> type:
    """Return a loader that gives zoned times in UTC, and text for what Python cannot hold.

    psycopg would fail on such a value, as on `infinity`, without naming its column.
    """
    from psycopg import DataError
    from psycopg.adapt import Loader

    class Lenient(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            self._usual = usual(oid, context)

        def load(self, data: Any) -> Any:
            try:
                value = self._usual.load(data)
                return value.astimezone(UTC) if getattr(value, "tzinfo", None) else value
            except (DataError, OverflowError):
                text = bytes(data).decode()
            # The session's zone can push the first and the last moment out of Python's years.
            if text.startswith(("9999-12-31 ", "10000-01-01 ")):
                return datetime.max.replace(microsecond=0, tzinfo=UTC)
            if text.startswith(("0001-01-01 ", "0001-12-31 ")):
                return datetime.min.replace(tzinfo=UTC)
            return text

    return Lenient


def _select(connection: "sa.Connection", name: str) -> "sa.Select[Any]":
    """Return the query for a whole table, ordered by its primary key."""
    import sqlalchemy as sa

    catalog = sa.inspect(connection)
    schema, _, table = name.partition(".")
    owner = schema if table and schema in catalog.get_schema_names() else None
    table = table if owner else name
    if not catalog.has_table(table, owner):
        names = [*catalog.get_table_names(owner), *catalog.get_view_names(owner)]
        raise unknown("table", table, names)
    # Rows come in no fixed order, and folds and the digest depend on it.
    key = catalog.get_pk_constraint(table, owner)["constrained_columns"]
    source = sa.table(table, *map(sa.column, key), schema=owner)
    return sa.select(sa.text("*")).select_from(source).order_by(*source.columns)


def _translate_fault(fault: Exception, password: str | None) -> Exception:
    """Return a ConnectionError for a transient fault, else an InputError, without the password."""
    cause = getattr(fault, "orig", None) or fault
    # A host may have several addresses, each with its line. A server's own answer counts most.
    lines = str(cause).strip().splitlines() or [""]
    message = next((line for line in lines if "FATAL:" in line), lines[0])
    state = getattr(cause, "sqlstate", None)
    transient = state.startswith(_TRANSIENT_STATES) if state else _TRANSIENT_WORDS.search(message)
    if password:
        message = message.replace(password, "***")
    if transient or getattr(fault, "connection_invalidated", False):
        return ConnectionError(f"The database is not available: {message}")
    if state == _BAD_ENCODING:
        message += ". Name the text's encoding in the URL, as in ?client_encoding=latin1."
    return InputError(f"The database refused: {message}")
