"""The components that installed packages offer through the hooks."""

from collections.abc import Iterable, Iterator
from functools import cache
from importlib import metadata

import pluggy

from rbfflow import hookspecs
from rbfflow.components import Component
from rbfflow.errors import InputError, note, unknown

KINDS = ("loader", "resampler", "designer", "solver", "metric")
_HOOKS = {f"rbfflow_{kind}s": kind for kind in KINDS}


class Catalogue:
    """Components by kind and name. A faulty plugin is recorded, and the others keep working."""

    def __init__(self, entry_points: Iterable[metadata.EntryPoint]) -> None:
        self.faults: list[str] = []
        self._components: dict[str, dict[str, Component]] = {kind: {} for kind in KINDS}
        self._manager = pluggy.PluginManager("rbfflow")
        self._manager.add_hookspecs(hookspecs)
        # Built-ins go first, so that no package can take their names. Entry points load one at a
        # time because pluggy's own loader stops at the first that fails.
        for entry in sorted(entry_points, key=lambda e: (_package(e) != "rbfflow", _package(e))):
            try:
                self._register(entry)
            except Exception as fault:
                self._record(entry, f"could not be loaded ({type(fault).__name__}: {fault})")

    def __iter__(self) -> Iterator[Component]:
        for components in self._components.values():
            yield from components.values()

    def of_kind(self, kind: str) -> dict[str, Component]:
        return dict(self._components[kind])

    def find(self, kind: str, name: str) -> Component:
        components = self._components[kind]
        if name not in components:
            raise InputError(" ".join([str(unknown(kind, name, components)), *self.faults]))
        return components[name]

    def _register(self, entry: metadata.EntryPoint) -> None:
        plugin = entry.load()
        self._manager.register(plugin, name=f"{_package(entry)}:{entry.name}")
        callers = self._manager.get_hookcallers(plugin) or []
        if not callers:
            self._record(entry, "implements no hook. Mark each with @rbfflow.plugin.hookimpl")
        others = self._manager.get_plugins() - {plugin}
        for caller in callers:
            if caller.name not in _HOOKS:
                self._record(entry, f"misspells a hook. {unknown('hook', caller.name, _HOOKS)}")
                continue
            for offered in self._manager.subset_hook_caller(caller.name, others)():
                for name, factory in offered.items():
                    version = entry.dist.version if entry.dist else ""
                    kind = _HOOKS[caller.name]
                    self._add(entry, Component(kind, name, factory, _package(entry), version))

    def _add(self, entry: metadata.EntryPoint, component: Component) -> None:
        holder = self._components[component.kind].setdefault(component.name, component)
        if holder is not component:
            self._record(
                entry,
                f"offers the {component.kind} {component.name!r}, a name that {holder.package} "
                "has taken. It is left out until it is renamed",
            )

    def _record(self, entry: metadata.EntryPoint, fault: str) -> None:
        stop = "" if fault.endswith((".", "?")) else "."
        self.faults.append(f"The plugin package {_package(entry)} {fault}{stop}")


@cache
def installed() -> Catalogue:
    """The catalogue of this environment."""
    catalogue = Catalogue(metadata.entry_points(group="rbfflow"))
    for fault in catalogue.faults:
        note(fault)
    return catalogue


def _package(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
