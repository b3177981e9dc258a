"""A hash of a component's source, so that editing it reruns its cells and no others."""

import ast
import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, partial
from importlib.util import find_spec, resolve_name
from pathlib import Path

from rbfflow.plugin.components import Component

_LIBRARIES = {sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")}


def source_hash(component: Component) -> str:
    """Covers the module that defines the component, and all that it imports of its author's.

    Other installed libraries are left out. So is the core of rbfflow, which its version stands for.
    """
    factory = component.factory
    while isinstance(factory, partial):
        factory = factory.func
    home = factory.__module__
    sources: dict[str, bytes] = {}
    waiting = [home]
    while waiting:
        module = waiting.pop()
        if module not in sources and (file := _file_if_own(module, home)):
            sources[module] = file.read_bytes().replace(b"\r\n", b"\n")
            if file.suffix == ".py":
                package = module if file.stem == "__init__" else module.rpartition(".")[0]
                waiting.extend(_imported(sources[module], package))
    return hashlib.sha256(repr(sorted(sources.items())).encode()).hexdigest()


def _file_if_own(module: str, home: str) -> Path | None:
    top = module.partition(".")[0]
    if top in sys.stdlib_module_names:
        return None
    if top == "rbfflow":
        return _file(module) if module.startswith("rbfflow.builtin.") else None
    file = _file(module)
    if file is None or top == home.partition(".")[0]:
        return file
    return None if any(map(file.is_relative_to, _LIBRARIES)) else file


def _file(module: str) -> Path | None:
    """Found without importing anything, as a component may import numba only when it runs."""
    top, *inner = module.split(".")
    try:
        spec = find_spec(top)
    except ValueError:  # __main__ may have no spec.
        return None
    if spec is None:
        return None
    candidates = [] if inner or not spec.origin else [Path(spec.origin)]
    for folder in spec.submodule_search_locations or ():
        place = Path(folder, *inner)
        candidates += [place / "__init__.py", place.with_suffix(".py")]
    return next(filter(Path.is_file, candidates), None)


def _imported(source: bytes, package: str) -> Iterator[str]:
    for node in _import_statements(source):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif package or not node.level:
            origin = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                # `from package import module` does not depend on the package's other modules.
                submodule = f"{origin}.{alias.name}"
                yield submodule if _file(submodule) else origin


@cache
def _import_statements(source: bytes) -> list[ast.Import | ast.ImportFrom]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:  # A cell that imports it will say so.
        return []
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
