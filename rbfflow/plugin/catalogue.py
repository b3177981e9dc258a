"""The components that installed packages offer through the hooks."""

import inspect
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import cache
from importlib import metadata
from typing import Any

import pluggy

from rbfflow.data.errors import InputError, note, unknown
from rbfflow.plugin import hookspecs
from rbfflow.plugin.components import Component

METHODS = {
    "loader": "load",
    "feature": "define",
    "resampler": "fit_resample",
    "designer": "design",
    "solver": "solve",
    "metric": "score",
    "threshold": "offsets",
}
KINDS = tuple(METHODS)
_HOOKS = {f"rbfflow_{kind}s": kind for kind in KINDS}
# A name must survive in name:option=value, in scheme:location and in an MLflow key.
_NAME = re.compile(r"[A-Za-z][\w-]+", re.ASCII)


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
            with self._recording_faults(entry, "could not be loaded"):
                self._register(entry)

    def __iter__(self) -> Iterator[Component]:
        for components in self._components.values():
            yield from components.values()

    def of_kind(self, kind: str) -> dict[str, Component]:
        return dict(self._components[kind])

    def find(self, kind: str, name: str) -> Component:
        """Return the named component, or raise an error that suggests the nearest name."""
        components = self._components[kind]
        if name not in components:
            raise InputError(" ".join([str(unknown(kind, name, components)), *self.faults]))
        return components[name]

    def _register(self, entry: metadata.EntryPoint) -> None:
        plugin = entry.load()
        self._manager.register(plugin, name=f"{_package(entry)}:{entry.name}")
        marked = [caller.name for caller in self._manager.get_hookcallers(plugin) or []]
        unmarked = [hook for hook in _HOOKS if hasattr(plugin, hook) and hook not in marked]
        for hook in unmarked:
            self._record(entry, f"does not mark {hook} with @rbfflow.plugin.hookimpl")
        if not marked and not unmarked:
            self._record(entry, "implements no hook. Mark each with @rbfflow.plugin.hookimpl")
        others = self._manager.get_plugins() - {plugin}
        for hook in marked:
            if hook not in _HOOKS:
                self._record(entry, f"misspells a hook. {unknown('hook', hook, _HOOKS)}")
                continue
            with self._recording_faults(entry, f"failed in {hook}"):
                offers = self._manager.subset_hook_caller(hook, others)()
                if not offers or not all(isinstance(offer, Mapping) for offer in offers):
                    raise TypeError("it must return a dict of classes by name")
                for offer in offers:
                    self._add(entry, _HOOKS[hook], offer)

    def _add(self, entry: metadata.EntryPoint, kind: str, offer: Mapping[str, Any]) -> None:
        package, version = _package(entry), entry.dist.version if entry.dist else ""
        for name, factory in offer.items():
            component = Component(kind, name, factory, package, version)
            if flaw := self._flaw(component):
                self._record(entry, f"offers the {kind} {name!r}, {flaw}. It is left out")
            else:
                self._components[kind][name] = component

    def _flaw(self, component: Component) -> str | None:
        """Return why a component cannot be registered, as a clause, or None."""
        factory, method = component.factory, METHODS[component.kind]
        if not isinstance(component.name, str) or not _NAME.fullmatch(component.name):
            return "but a name is a letter, then one or more letters, digits, _ or -"
        if holder := self._components[component.kind].get(component.name):
            return f"a name that {holder.package} has taken"
        if not callable(factory):
            return "but gives an instance in place of its class"
        if isinstance(factory, type) and not hasattr(factory, method):
            return f"whose class has no method {method}"
        try:
            inspect.signature(factory, eval_str=True)
        except Exception as fault:
            return f"whose options cannot be read ({type(fault).__name__}: {fault})"
        return None

    @contextmanager
    def _recording_faults(self, entry: metadata.EntryPoint, failure: str) -> Iterator[None]:
        """Run a plugin's code, which can then neither end the program nor print amid results."""
        try:
            with redirect_stdout(sys.stderr):
                yield
        except (Exception, SystemExit) as fault:
            self._record(entry, f"{failure} ({type(fault).__name__}: {fault})")

    def _record(self, entry: metadata.EntryPoint, fault: str) -> None:
        stop = "" if fault.endswith((".", "?")) else "."
        self.faults.append(f"The plugin package {_package(entry)} {fault}{stop}")


@cache
def installed() -> Catalogue:
    """Return the catalogue of this environment, and note its faults the first time."""
    catalogue = Catalogue(metadata.entry_points(group="rbfflow"))
    for fault in catalogue.faults:
        note(fault)
    return catalogue


def _package(entry: metadata.EntryPoint) -> str:
    return entry.dist.name if entry.dist else entry.module
