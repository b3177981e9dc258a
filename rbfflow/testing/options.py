"""Checks for every kind: help, validation and tracking all read a component's constructor."""

from rbfflow.plugin.components import Component
from rbfflow.plugin.contracts import BreachError
from rbfflow.testing.requirements import require


def has_a_description(component: object) -> None:
    # A dataclass without a docstring is given its signature as one.
    text = type(component).__doc__ or ""
    require(
        text.strip() and not text.startswith(f"{type(component).__name__}("),
        "has no docstring. Its first line is what `rbfflow plugins` shows",
    )


def stores_its_options(component: object) -> None:
    for name in _entry(component).options:
        require(
            hasattr(component, name),
            f"does not keep its option {name!r} as an attribute of that name, so a run could not "
            "log it",
        )


def has_defaults_that_fit_their_types(component: object) -> None:
    for option in _entry(component).options.values():
        try:
            if not option.required:
                option.convert(option.default)
        except ValueError as fault:
            raise BreachError(f"has {option.name}={option.default!r}, but {fault}") from None


def _entry(component: object) -> Component:
    return Component("component", type(component).__name__, type(component))


CHECKS = (has_a_description, stores_its_options, has_defaults_that_fit_their_types)
