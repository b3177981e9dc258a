"""What the checks of every kind share: sample rows, and the rules for options."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score

from rbfflow.data.arrays import Floats
from rbfflow.data.errors import InputError
from rbfflow.plugin.arguments import Context, HeldOut, InnerFold, Rows
from rbfflow.plugin.components import Component
from rbfflow.plugin.contracts import BreachError


def context() -> Context:
    return Context(np.random.default_rng(0))


def blobs(*counts: int, spread: float = 0.07, features: int = 3) -> Rows:
    """A round cloud for each class, in shuffled order. By default they barely touch."""
    rng = np.random.default_rng(0)
    y = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    X = np.linspace(0.2, 0.8, len(counts))[y, None] + rng.normal(0, spread, (len(y), features))
    return Rows(X, y, len(counts), classes=tuple(map(str, range(len(counts)))))


def overlapping() -> Rows:
    return blobs(60, 20, spread=0.4)


def noise() -> Rows:
    """Rows far apart, whose features say nothing of their classes."""
    return blobs(60, 60, spread=100, features=10)


def ordinary() -> list[Rows]:
    """Two classes with the minority last and first, and three classes."""
    return [overlapping(), blobs(15, 60, spread=0.3), blobs(40, 15, 25, spread=0.2)]


def awkward() -> dict[str, Rows]:
    """What real tables come to once encoded, by description."""
    constant, repeated = overlapping(), overlapping()
    constant.X[:, 1] = 0
    repeated.X[:] = repeated.X > 0.5
    return {
        "a constant column": constant,
        "a few distinct rows, repeated": repeated,
        "a single feature": blobs(40, 12, spread=0.3, features=1),
        "more features than rows": blobs(12, 8, spread=0.3, features=30),
        "a class of one row": blobs(30, 1),
        "inner folds, one of which holds out a single class": _folded(overlapping()),
        "too few rows for any inner fold": replace(blobs(18, 2), inner_folds=()),
    }


def _folded(rows: Rows) -> Rows:
    every = np.arange(len(rows))
    parts = (every[::3], np.flatnonzero((every % 3 == 1) & (rows.y == 0)))
    folds = [InnerFold(rows.take(np.setdiff1d(every, part)), rows.take(part)) for part in parts]
    return replace(rows, inner_folds=folds)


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
    """Of outputs for rows whose labels are noise."""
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
