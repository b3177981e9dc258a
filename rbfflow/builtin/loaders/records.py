"""Columns from rows of Python values, as a database driver or a JSON parser gives them."""

from collections.abc import Iterable, Sequence

import pandas as pd

TEXT = pd.StringDtype("pyarrow")


def frame_of(rows: Iterable[Sequence[object]], names: Iterable[str]) -> pd.DataFrame:
    """Each column with the type that its values share, or as objects if they share none."""
    cells = pd.DataFrame(list(map(tuple, rows)), columns=list(names), dtype=object)
    frame = cells.infer_objects()
    for index, (_, column) in enumerate(frame.items()):
        # A null turns whole numbers into floats, which lose the last digits of long ids.
        if column.dtype.kind == "f" and column.abs().max() >= 2**53:
            frame.isetitem(index, cells.iloc[:, index])
    return _with_plain_text(frame)


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The frames end to end. Text stays text, though one of them holds only nulls."""
    return _with_plain_text(pd.concat(frames, ignore_index=True))


def _with_plain_text(frame: pd.DataFrame) -> pd.DataFrame:
    for index, (_, column) in enumerate(frame.items()):
        if pd.api.types.infer_dtype(column) == "string":
            frame.isetitem(index, column.astype(TEXT))
    return frame
