"""Monotonic constraints: from the user's words to encoded columns, and what is refused.

A constraint holds for every input because each step keeps the column's order. The encoding gives
the column one rising scale and drops every term that reads it. Each unit's weight is within
`Units.weight_bounds`, which is checked on every solution. The calibration's slope is positive.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rbfflow.data.errors import InputError, listing, note, unknown
from rbfflow.data.frames import match
from rbfflow.data.schema import Schema, names_of
from rbfflow.training.plan import Plan
from rbfflow.training.training_set import TrainingSet

_KINDS = {"nominal": "categories", "date": "dates", "text": "text"}


def constrained(training_set: TrainingSet, wanted: Mapping[str, int], plan: Plan) -> TrainingSet:
    """Attach the constraints, as 1 or −1 by column, or refuse those that could not be kept."""
    if not wanted:
        return training_set
    check_recipe(plan)
    schema, kinds = training_set.schema, training_set.schema.features
    if len(training_set.classes) > 2:
        raise InputError(
            "A monotonic constraint is on the probability of one class out of two, and the target "
            f"has {len(training_set.classes)}: {listing(training_set.labels)}. Join them into two, "
            "or train without constraints."
        )
    ways: dict[str, int] = {}
    for given, way in wanted.items():
        name = _checked_column(given, schema)
        if ways.setdefault(name, way) != way:
            raise InputError(f"{name!r} is both increasing and decreasing. Choose one, or drop it.")
    if unread := [name for name in ways if name not in kinds]:
        note(f"Constrained, but not a feature, and so without any effect: {listing(unread)}.")
    return replace(training_set, constraints={n: way for n, way in ways.items() if n in kinds})


def _checked_column(given: str, schema: Schema) -> str:
    """Return the column's name as the table spells it, if it can be constrained."""
    kinds = schema.features
    if not (name := match([given], list(dict.fromkeys([*kinds, *schema.inputs]))).get(given)):
        raise unknown("feature to constrain:", given, kinds)
    if kinds.get(name, "numeric") != "numeric":
        raise InputError(
            f"Only a number can have a monotonic constraint, and {name!r} was read as "
            f"{_KINDS[kinds[name]]}. If it holds numbers, pass --numeric {name!r}. Otherwise "
            "convert it to numbers in the order that you mean."
        )
    if schema.history and name in (schema.history.clock.column, *schema.history.keys):
        raise InputError(
            f"{name!r} decides which earlier rows the history features are built from, so no "
            "constraint on it would hold. Train without that constraint, or without --entity."
        )
    if readers := [each.name for each in schema.built.values() if name in each.inputs.values()]:
        raise InputError(
            f"The constraint on {name!r} would not hold through the features that are built from "
            f"it: {listing(readers)}. Train with `rbfflow train`, which leaves those out."
        )
    return name


def check_recipe(plan: Plan) -> None:
    """Refuse a designer or solver that does not declare that it keeps constraints."""
    for choice, default in ((plan.designer, "auto"), (plan.solver, "ridge")):
        if not getattr(choice.instance, "keeps_constraints", False):
            kind = choice.component.kind
            raise InputError(
                f"The {kind} {choice.name!r} cannot keep a monotonic constraint. Use the {kind} "
                f"{default!r}, or train without constraints."
            )


def by_name(monotonic_cst: Any, columns: Sequence[str]) -> dict[str, int]:
    """Read scikit-learn's `monotonic_cst`: a mapping by name, or a value for each of `columns`."""
    if monotonic_cst is None:
        return {}
    if not isinstance(monotonic_cst, Mapping):
        if np.shape(monotonic_cst) != (len(columns),):
            raise InputError(
                f"monotonic_cst has the shape {np.shape(monotonic_cst)}, and X has {len(columns)} "
                "columns. Give one value for each, or a dict by column name."
            )
        monotonic_cst = dict(zip(columns, monotonic_cst, strict=True))
    for name, way in monotonic_cst.items():
        if np.ndim(way) or way not in (-1, 0, 1):
            raise InputError(
                f"monotonic_cst gives {name!r} the value {way}. Give 1 for increasing, -1 for "
                "decreasing, or 0 for no constraint."
            )
    return {str(name): int(way) for name, way in monotonic_cst.items() if way}


def encoded_directions(training_set: TrainingSet) -> dict[int, int]:
    """Return the constraints as `Rows.directions` has them: by encoded column, and for class 1."""
    numeric = names_of(training_set.schema.features, "numeric")
    sign, ways = 1 if training_set.positive == 1 else -1, training_set.constraints
    return {column: sign * ways[name] for column, name in enumerate(numeric) if name in ways}
