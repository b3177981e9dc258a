"""Format values, prototypes and conditions for printed explanations."""

from collections.abc import Mapping

from rbfflow.explanation.boxes import Between, Condition, Mentions
from rbfflow.explanation.prototypes import Prototype
from rbfflow.model.values import Value

CONSTRAINTS = {1: "never falls", -1: "never rises"}

_MAX_CHARACTERS = 80


def format_value(value: Value, digits: int = 4) -> str:
    """Format a value. A number keeps all its whole digits, and decimals up to `digits` in all."""
    if value is None:
        return "(missing)"
    if isinstance(value, str):
        return value if len(value) <= _MAX_CHARACTERS else f"{value[:_MAX_CHARACTERS]}…"
    if 10 ** (digits - 1) <= abs(value) < 1e15:
        return f"{value:.0f}" if abs(value) < 1e4 else f"{value:,.0f}"
    return f"{value:{',' if abs(value) >= 1e4 else ''}.{digits}g}"


def format_values(values: Mapping[str, Value]) -> str:
    return ", ".join(f"{name} = {format_value(value)}" for name, value in values.items())


def format_prototype(prototype: Prototype) -> str:
    signs = {name: "≥" if side > 0 else "≤" for name, side in prototype.sides.items()}
    return ", ".join(
        f"{name} {signs.get(name, '=')} {format_value(prototype.values[name])}"
        for name in prototype.main_features
    )


def format_condition(condition: Condition) -> str:
    name = condition.feature
    if isinstance(condition, Between):
        # A bound is given in full, so that the rule as read is the rule as measured.
        low, high = (format_value(bound, digits=15) for bound in (condition.low, condition.high))
        if condition.low is None:
            return f"{name} ≤ {high}"
        if condition.high is None:
            return f"{name} ≥ {low}"
        return f"{name} = {low}" if low == high else f"{low} ≤ {name} ≤ {high}"
    if isinstance(condition, Mentions):
        return f"{name} {'lacks' if condition.negated else 'has'} the word {condition.word}"
    verb = "is not" if condition.negated else "is"
    levels = ", ".join(map(format_value, condition.levels))
    return f"{name} {verb} {levels if len(condition.levels) == 1 else f'one of [{levels}]'}"


def format_constraints(constraints: Mapping[str, int]) -> str:
    """Say what a probability is guaranteed to do, such as "never falls with a higher debt"."""
    columns = {way: [n for n in constraints if constraints[n] == way] for way in CONSTRAINTS}
    return ", and ".join(
        f"{CONSTRAINTS[way]} with a higher {' or '.join(names)}"
        for way, names in columns.items()
        if names
    )


def format_share(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"
