"""What the checks of every kind share: their assertions, and the checks on options."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from sklearn.metrics import roc_auc_score

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError
from rbfflow.plugin.arguments import HeldOut, Rows
from rbfflow.plugin.components import Component
from rbfflow.plugin.contracts import BreachError

_ARRAYS = ("X", "y", "targets", "weights", "counts")


@contextmanager
def given(case: str) -> Iterator[None]:
    """Name the case in a failure. To refuse it with an InputError is within the contract."""
    try:
        yield
    except InputError:
        pass
    except BreachError as breach:
        raise BreachError(f"{breach}, given {case}") from None
    except Exception as fault:
        raise BreachError(f"failed with {fault!r}, given {case}") from fault


def require(holds: object, breach: str) -> None:
    """Fail the check unless `holds`. `breach` ends a sentence about the component."""
    if not holds:
        raise BreachError(breach)


def require_repeated(first: list[Floats], second: list[Floats], source: str) -> None:
    require(
        len(first) == len(second) and all(map(np.array_equal, first, second)),
        f"gave another result with the same seed. Draw all randomness from {source}, and keep "
        "nothing from one call to the next",
    )


def require_unchanged(rows: Rows, original: Rows) -> None:
    same = [np.array_equal(getattr(rows, name), getattr(original, name)) for name in _ARRAYS]
    require(all(same), "wrote into the rows that it was handed, which later stages read too")


def require_held_out(held_out: HeldOut | None) -> None:
    """Fail if held-out outputs predict labels that are noise."""
    if held_out is not None:
        auc = roc_auc_score(held_out.y, (held_out.outputs @ [-1, 1]).round(9))
        require(
            auc < 0.8,
            f"returned held-out outputs with an AUC of {auc:.2f} on random labels, so they come "
            "from a fit that saw those rows",
        )


def require_learned(rows: Rows, outputs: Floats) -> None:
    right = np.average(outputs.argmax(axis=1) == rows.y, weights=rows.weights)
    require(
        right >= 0.8,
        f"reached a balanced accuracy of only {right:.2f} on well separated classes",
    )


def has_a_description(component: object) -> None:
    """Its class has a docstring."""
    # A dataclass without a docstring is given its signature as one.
    text = type(component).__doc__ or ""
    require(
        text.strip() and not text.startswith(f"{type(component).__name__}("),
        "has no docstring. Its first line is what `rbfflow plugins` shows",
    )


def stores_its_options(component: object) -> None:
    """Each option is stored under its own name."""
    for name in _entry(component).options:
        require(
            hasattr(component, name),
            f"does not keep its option {name!r} as an attribute of that name, so a run could not "
            "log it",
        )


def has_defaults_that_fit_their_types(component: object) -> None:
    """Each option's default passes its own annotation."""
    for option in _entry(component).options.values():
        try:
            if not option.required:
                option.convert(option.default)
        except ValueError as fault:
            raise BreachError(f"has {option.name}={option.default!r}, but {fault}") from None


def _entry(component: object) -> Component:
    return Component("component", type(component).__name__, type(component))


CHECKS = (has_a_description, stores_its_options, has_defaults_that_fit_their_types)
