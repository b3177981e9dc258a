"""Delta tables."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from rbfflow.builtin.loaders.files import StreamingLoader, read_as, stored_frame
from rbfflow.plugin import InputError, Request, Table


@dataclass
class Delta(StreamingLoader):
    """Reads the current rows of a Delta table's folder. Needs the extra rbfflow[delta]."""

    suffixes: ClassVar[tuple[str, ...]] = (".delta",)

    def batches(self, request: Request) -> Iterator[Table]:
        try:
            from deltalake import DeltaTable
            from deltalake.exceptions import DeltaProtocolError
        except ImportError:
            raise InputError("To read Delta tables, run: pip install 'rbfflow[delta]'") from None
        from pyarrow import dataset, fs

        path = Path(request.location).resolve()
        # Arrow's own file system reads without calling back into Python from its threads.
        folder = fs.SubTreeFileSystem(str(path), fs.LocalFileSystem())
        options = dataset.ParquetReadOptions(coerce_int96_timestamp_unit="us")
        with read_as("a Delta table", path):
            try:
                rows = DeltaTable(path).to_pyarrow_dataset(
                    filesystem=folder, parquet_read_options=options
                )
            except DeltaProtocolError:
                raise InputError(
                    f"The Delta table {path.name} uses deletion vectors, column mapping or a later "
                    "feature, which cannot be read here. Export its current rows as Parquet."
                ) from None
            files = sorted(rows.get_fragments(), key=lambda file: file.path)
            if not files:
                yield Table(stored_frame(rows.to_table()), path.stem)
            for file in files:
                for batch in file.to_batches(rows.schema, batch_readahead=1):
                    yield Table(stored_frame(pa.table(batch)), path.stem)
