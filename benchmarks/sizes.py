"""The size of a model on disk."""

import tempfile
from collections.abc import Callable
from pathlib import Path


def megabytes(save: Callable[[str], object]) -> float:
    """The size of the file that `save` writes to the path that it is given."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model"
        save(str(path))
        return path.stat().st_size / 1e6
