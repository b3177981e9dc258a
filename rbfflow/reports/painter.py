"""A run's PNG pictures, which another process draws while the run goes on.

Loading matplotlib and drawing would take longer than a small table's fits. A picture is noted down
as calls on its axes, and sent as a line of JSON. If the run is killed, the system closes the pipe,
and that ends the process.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass
class _Sketch:
    """Stands in for axes, for calls whose results are not used."""

    calls: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = field(default_factory=list)

    def __getattr__(self, method: str) -> Callable[..., None]:
        return lambda *arguments, **keywords: self.calls.append((method, arguments, keywords))


@dataclass(frozen=True)
class Painter:
    """Made by `painting`.

    Attributes:
        folder: Where the pictures go, and any file that belongs with them.
    """

    folder: Path
    _process: subprocess.Popen[bytes]
    _errors: IO[bytes]

    @contextmanager
    def picture(self, name: str, size: tuple[float, float] = (6, 5)) -> Iterator["Axes"]:
        sketch = _Sketch()
        yield cast("Axes", sketch)
        order = {"path": str(self.folder / name), "size": size, "calls": sketch.calls}
        line = json.dumps(order, default=lambda values: np.asarray(values).tolist())
        assert self._process.stdin is not None
        # If the process has stopped, `deliver` says why.
        with suppress(OSError):
            self._process.stdin.write(f"{line}\n".encode())
            self._process.stdin.flush()

    def deliver(self, folder: Path) -> None:
        """Wait for the last picture, and copy everything there."""
        # Closing the pipe is not enough, since a process that a plugin forked may hold it too.
        self._process.communicate(b"\n")
        if code := self._process.returncode:
            self._errors.seek(0)
            said = self._errors.read().decode(errors="replace").splitlines()
            cause = said[-1] if said else f"exit code {code}"
            raise ChildProcessError(f"The process that draws the pictures stopped: {cause}")
        shutil.copytree(self.folder, folder, dirs_exist_ok=True)


@contextmanager
def painting() -> Iterator[Painter]:
    """Enter it early, so that matplotlib loads meanwhile."""
    # -P keeps the script's folder off the path, where a module of ours could shadow a package.
    command = [sys.executable, "-P", str(Path(__file__).with_name("drawing.py"))]
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=errors, stderr=errors)
        try:
            yield Painter(Path(folder), process, errors)
        finally:
            if process.returncode is None:
                process.kill()
                process.communicate()
