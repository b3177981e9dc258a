"""Parquet files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from rbfflow.builtin.loaders.files import StreamingLoader, read_as, stored_frame
from rbfflow.plugin import Request, Table, check_shape

_BATCH_CELLS, _BATCH_ROWS, _BATCH_BYTES = 2**23, 2**18, 2**26


@dataclass
class Parquet(StreamingLoader):
    """Reads a Parquet file. Its dictionary columns are nominal, whatever they hold."""

    suffixes: ClassVar[tuple[str, ...]] = (".parquet", ".parquet.gzip", ".pq")

    def batches(self, request: Request) -> Iterator[Table]:
        path = Path(request.location)
        # In nanoseconds, Spark's 9999-12-31 wraps around to 1816, which an old model has learned.
        unit = request.reading.get("int96", "us")
        # Without a buffer a row group is read whole, and one may hold all of the file.
        options = {"pre_buffer": False, "buffer_size": 2**16, "coerce_int96_timestamp_unit": unit}
        with read_as("Parquet", path), pq.ParquetFile(path, **options) as file:
            check_shape(path.name, 0, file.metadata.num_columns)
            if not file.metadata.num_rows:
                yield Table(stored_frame(file.read()), path.stem)
            rows = min(_BATCH_CELLS // max(file.metadata.num_columns, 1), _BATCH_ROWS)
            for group in map(file.metadata.row_group, range(file.num_row_groups)):
                if group.total_byte_size > _BATCH_BYTES:
                    rows = min(rows, _BATCH_BYTES * group.num_rows // group.total_byte_size + 1)
            for batch in file.iter_batches(rows, use_threads=pa.cpu_count() > 1):
                yield Table(
                    stored_frame(pa.table(batch)), path.stem, total_rows=file.metadata.num_rows
                )
