"""A named component, with its options, help and validation derived from its signature."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cached_property, partial
from types import GenericAlias
from typing import Any

import docstring_parser
from pydantic import ConfigDict, TypeAdapter, ValidationError

from rbfflow.data.errors import InputError, unknown
from rbfflow.plugin.contracts import check_metric, wrap_plugin_errors

# A comma starts a new option only before `name=`, so that a value may hold commas.
_NEXT_OPTION = re.compile(r",(?=\s*\w+\s*=)")


def parse_spec(spec: str) -> tuple[str, dict[str, str]]:
    """Split `name:option=value,option=value` into the name and the options as typed."""
    name, _, rest = spec.partition(":")
    options = {}
    for pair in _NEXT_OPTION.split(rest) if rest.strip() else ():
        option, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"In {spec!r}, {pair!r} has no value. Write name:option=value.")
        options[option.strip()] = value.strip()
    return name.strip(), options


@dataclass(frozen=True)
class Option:
    """One keyword of a component's constructor."""

    name: str
    annotation: Any
    default: Any
    help: str

    @property
    def required(self) -> bool:
        return self.default is inspect.Parameter.empty

    def convert(self, value: object) -> object:
        """Convert a value to the annotated type. Text that does not fit is read as JSON."""
        readings = [value]
        if isinstance(value, str):
            # Any text fits an option without a type, so there JSON goes first.
            readings.insert(0 if self.annotation is Any else 1, _literal(value))
        findings = []
        for reading in readings:
            try:
                return self._adapter.validate_python([reading])[0]
            except ValidationError as failure:
                findings += failure.errors()
        # That a value of the right type is out of bounds says more than that it is of no other.
        specific = [found for found in findings if not found["type"].endswith("_type")] or findings
        messages = dict.fromkeys(found["msg"] for found in specific)
        raise ValueError(" or ".join(text[:1].lower() + text[1:] for text in messages))

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        """The validator of a list of one value: pydantic takes no config for a bare dataclass."""
        config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
        listed: Any = GenericAlias(list, self.annotation)
        return TypeAdapter(listed, config=config)


@dataclass(frozen=True)
class Component:
    """An entry of the catalogue: a named factory of one of the seven kinds."""

    kind: str
    name: str
    factory: Callable[..., Any]
    package: str = "rbfflow"
    version: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name!r} of the package {self.package}"

    @property
    def description(self) -> str:
        """The first line of the docstring."""
        return (inspect.getdoc(self.factory) or "").partition("\n")[0]

    @property
    def maker(self) -> Callable[..., Any]:
        """The class or function behind the factory, which may be a `functools.partial` of it."""
        factory = self.factory
        while isinstance(factory, partial):
            factory = factory.func
        return factory

    @property
    def thread_safe(self) -> bool:
        """Whether the class itself declares that one instance may run on several threads at once.

        The declaration is not inherited, because a base class cannot vouch for a subclass's code.
        """
        return getattr(self.maker, "__dict__", {}).get("thread_safe") is True

    @cached_property
    def options(self) -> dict[str, Option]:
        documented = docstring_parser.parse(inspect.getdoc(self.factory) or "").params
        helps = {
            entry.arg_name: " ".join((entry.description or "").split()) for entry in documented
        }
        made = _made_defaults(self.factory)
        return {
            name: Option(
                name,
                Any if keyword.annotation is keyword.empty else keyword.annotation,
                made.get(name, keyword.default),
                helps.get(name, ""),
            )
            for name, keyword in inspect.signature(self.factory, eval_str=True).parameters.items()
            if keyword.kind not in (keyword.VAR_POSITIONAL, keyword.VAR_KEYWORD)
        }

    def convert(self, name: str, value: object) -> object:
        """Check one option's value, and convert it to the annotated type."""
        if name not in self.options:
            raise unknown(f"option of the {self.kind} {self.name!r}:", name, self.options)
        try:
            return self.options[name].convert(value)
        except ValueError as fault:
            raise InputError(
                f"The {self.kind} {self.name!r} cannot take {name}={value}: {fault}."
            ) from None

    def resolve(self, given: Mapping[str, object]) -> dict[str, object]:
        """Return every option's value: the given ones converted, the rest at their default."""
        values = {name: option.default for name, option in self.options.items()}
        values |= {name: self.convert(name, value) for name, value in given.items()}
        for name, option in self.options.items():
            if option.required and name not in given:
                raise InputError(
                    f"The {self.kind} {self.name!r} needs a value: write {self.name}:{name}=…"
                )
        return values

    def create(self, given: Mapping[str, object]) -> Any:
        """Make an instance with these options."""
        values = self.resolve(given)
        with wrap_plugin_errors(self, "setup"):
            instance = self.factory(**{name: values[name] for name in given})
            if self.kind == "metric":
                check_metric(instance)
        return instance


def _made_defaults(factory: object) -> dict[str, object]:
    """Call a dataclass's default factories, for which its signature has only a placeholder."""
    declared = fields(factory) if is_dataclass(factory) else ()
    return {f.name: f.default_factory() for f in declared if f.default_factory is not MISSING}


def _literal(text: str) -> object:
    word = text.lower()
    try:
        return json.loads({"none": "null", "true": word, "false": word}.get(word, text))
    except ValueError:
        return text
