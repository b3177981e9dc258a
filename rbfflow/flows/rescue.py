"""Keeping a finished model when what follows its fit fails."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from rbfflow.data.errors import InputError, note
from rbfflow.model.model import Model
from rbfflow.tracking.workspace import store_folder


@contextmanager
def keeping(model: Model, output: str | None, name: str) -> Iterator[None]:
    """Write the job's model file, if any. If that or the block fails, say where the model is."""
    kept = None
    try:
        if output is not None:
            model.save(output)
            kept = Path(output)
        yield
    except BaseException as fault:
        if (kept := kept or _save_somewhere(model, f"{name}.rbf")) is None:
            raise
        message = f"The trained model is saved as {kept}."
        if isinstance(fault, OSError):
            raise OSError(f"{str(fault).rstrip('.')}. {message}") from fault
        fault.add_note(message)
        note(message)
        raise


def _save_somewhere(model: Model, name: str) -> Path | None:
    """The temporary folder may be on another disk than the one that is full."""
    with suppress(OSError, InputError):
        (folder := store_folder() / "unlogged").mkdir(parents=True, exist_ok=True)
        model.save(folder / name)
        return folder / name
    with suppress(OSError, InputError):
        # A folder that only its owner can read, since a model holds training rows.
        folder = Path(tempfile.mkdtemp(prefix="rbfflow-"))
        model.save(folder / name)
        return folder / name
    return None
