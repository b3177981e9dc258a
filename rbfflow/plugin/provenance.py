"""Digests of the code that a fit runs, by which an earlier result is known to be reusable."""

import hashlib
import sys
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

from rbfflow.data.digests import digest
from rbfflow.plugin.components import Component

# Their versions can change a fit, so they are part of `code_digest`.
_LIBRARIES = ("rbfflow", "numpy", "scipy", "pandas", "scikit-learn", "imbalanced-learn", "numba")


def source_digest(package: str) -> str:
    """Digest a top-level package's or module's Python files, as an edit changes no version."""
    module = sys.modules.get(package)
    files = [
        (file.relative_to(folder).as_posix(), file)
        for folder in getattr(module, "__path__", ())
        for file in Path(folder).rglob("*.py")
    ]
    if not files and (lone := getattr(module, "__file__", None)):
        files = [(package, Path(lone))]
    return digest(sorted((name, _file_digest(file)) for name, file in files if file.is_file()))


# A process goes on running the code that it imported, whatever happens to the files.
first_source_digest = cache(source_digest)


def code_digest(
    components: Iterable[Component], sources: Callable[[str], str] = first_source_digest
) -> str:
    """Digest the versions and sources of rbfflow and these components, and library versions."""
    own = [(c.package, c.version, sources(home_of(c))) for c in components]
    return digest(_versions(), sources("rbfflow"), own)


def home_of(component: Component) -> str:
    """Return the top-level package or module that defines a component."""
    return component.maker.__module__.partition(".")[0]


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in _LIBRARIES}


def _file_digest(file: Path) -> str:
    # Git may check the same file out with other line ends on a worker's machine.
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()
