"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rbfflow.builtin.loaders.files import TEXT, StreamingLoader
from rbfflow.plugin import InputError, Request, Table, check_shape

_BATCH_CELLS, _BATCH_ROWS = 2**23, 2**18


@dataclass
class Parquet(StreamingLoader):
    """Reads a Parquet file. Its dictionary columns are nominal, whatever they hold."""

    suffixes: ClassVar[tuple[str, ...]] = (".parquet", ".parquet.gzip", ".pq")

    def batches(self, request: Request) -> Iterator[Table]:
        path = Path(request.location)
        with _opened(path) as file:
            check_shape(path.name, 0, file.metadata.num_columns)
            if not file.metadata.num_rows:
                yield Table(_frame(file.read()), path.stem)
            rows = min(_BATCH_CELLS // max(file.metadata.num_columns, 1), _BATCH_ROWS)
            for batch in file.iter_batches(rows, use_threads=pa.cpu_count() > 1):
                yield Table(_frame(pa.table(batch)), path.stem, total_rows=file.metadata.num_rows)


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Without a buffer a row group is read whole, and one may hold all of the file.
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**16) as file:
            yield file
    except (pa.ArrowException, OSError) as fault:
        raise InputError(f"{path.name} cannot be read as Parquet: {fault}") from None


def _frame(table: pa.Table) -> pd.DataFrame:
    # pandas stores an unnamed index as a last column, where it would be taken for the target.
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in stored if name in table.column_names]
    named = [name for name in index if not name.startswith("__index_level_")]
    if index:
        table = table.select([*named, *(name for name in table.column_names if name not in index)])
    for place, column in enumerate(table.columns):
        # Some writers store text as bytes. What is not UTF-8 stays bytes.
        if pa.types.is_binary(column.type) or pa.types.is_large_binary(column.type):
            with suppress(pa.ArrowInvalid):
                table = table.set_column(
                    place, table.field(place).name, column.cast(pa.large_string())
                )
    # Whole numbers with nulls would otherwise become floats, which lose the digits of long ids.
    whole = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
    whole = {c.type: whole[c.type] for c in table.columns if c.null_count and c.type in whole}
    text = dict.fromkeys([pa.string(), pa.large_string(), pa.string_view()], TEXT)
    return table.to_pandas(ignore_metadata=True, split_blocks=True, types_mapper=(whole | text).get)
