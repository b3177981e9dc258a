"""Feather files."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import pyarrow as pa

from rbfflow.builtin.loaders.files import StreamingLoader, read_as, stored_frame
from rbfflow.plugin import Request, Table


@dataclass
class Feather(StreamingLoader):
    """Reads a Feather file, which is Arrow's own format. Its dictionary columns are nominal."""

    suffixes: ClassVar[tuple[str, ...]] = (".feather", ".arrow")

    def batches(self, request: Request) -> Iterator[Table]:
        path = Path(request.location)
        with read_as("Feather", path), pa.OSFile(str(path)) as content:
            file = pa.ipc.open_file(content)
            if not file.num_record_batches:
                yield Table(stored_frame(file.read_all()), path.stem)
            for number in range(file.num_record_batches):
                yield Table(stored_frame(pa.table(file.get_batch(number))), path.stem)
