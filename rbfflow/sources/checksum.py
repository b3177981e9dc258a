"""A hash of every cell of a table that comes in batches, as it is stored."""

from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from xxhash import xxh3_64

from rbfflow.data.digests import digest


class Checksum:
    def __init__(self) -> None:
        self._hashes = defaultdict[tuple[int, int], xxh3_64](xxh3_64)

    def add(self, frame: pd.DataFrame) -> None:
        for place, (_, column) in enumerate(frame.items()):
            for part, content in enumerate(_bytes_of(column)):
                self._hashes[place, part].update(content)

    @property
    def text(self) -> str:
        return digest([each.hexdigest() for each in self._hashes.values()])


def _bytes_of(column: pd.Series) -> list[Any]:
    """Hashing cells one by one would take several times as long as reading them."""
    dtype = column.dtype
    if isinstance(dtype, pd.StringDtype):
        text = pa.array(column, pa.large_string())
        text = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
        text = text.fill_null("") if text.null_count else text
        _, offsets, content = text.buffers()
        ends = np.frombuffer(offsets, np.int64)[text.offset :][: len(text) + 1]
        return [np.diff(ends), content[ends[0] : ends[-1]]]
    if column.dtype == object:
        return _bytes_of(column.map(str).astype("string"))
    if isinstance(dtype, np.dtype):
        return [np.ascontiguousarray(column.to_numpy()).view(np.uint8)]
    if isinstance(dtype, pd.CategoricalDtype):
        return [np.ascontiguousarray(column.array.codes), *_bytes_of(dtype.categories.to_series())]
    return [pd.util.hash_pandas_object(column, index=False).to_numpy()]
