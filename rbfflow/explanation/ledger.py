"""One row's score, itemized by feature and by unit."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NotRequired, TypedDict

from rbfflow.explanation import phrases
from rbfflow.explanation.decoding import Value
from rbfflow.explanation.prototypes import Prototype

_FEATURES_PRINTED = 5
_BASELINE_PRINTED = 30


class UnitPart(TypedDict):
    """A unit's contribution. The unit None is all the units that are not named."""

    unit: int | None
    contribution: float


class FeaturePart(TypedDict):
    name: str
    value: Value
    contribution: float


class Ledger(TypedDict):
    """A row of `RowExplanations`, as JSON values."""

    row: Any
    ids: NotRequired[dict[str, Any]]
    prediction: str
    toward: str
    against: str
    score: float
    threshold: float
    far: bool
    bias: float
    baseline_score: float
    units: list[UnitPart]
    features: list[FeaturePart]


def heading(baseline: Mapping[str, Value], tolerance: float, canceling: int) -> Iterator[str]:
    shown = dict(itertools.islice(baseline.items(), _BASELINE_PRINTED))
    rest = f" and {len(baseline) - len(shown):,} more" if len(shown) < len(baseline) else ""
    yield f"Baseline, a typical training row: {phrases.of_values(shown)}{rest}"
    yield f"The lists add up to the score: by unit exactly, by feature within {tolerance:.0e}."
    if canceling:
        yield f"{canceling:,} units largely cancel each other, so the features say more."


def lines(row: Ledger, prototype: Callable[[int], Prototype]) -> Iterator[str]:
    ids = "".join(f", {name} {value}" for name, value in row.get("ids", {}).items())
    yield ""
    yield (
        f"Row {row['row']}{ids}: {row['prediction']}. Its score is {row['score']:+.3f}; "
        f"above {row['threshold']:+.3f}, {row['toward']} wins over {row['against']}."
    )
    if row["far"]:
        yield "  This row is far from every unit, so the model has little to go on."
    yield "  By feature"
    named, rest = row["features"][:_FEATURES_PRINTED], row["features"][_FEATURES_PRINTED:]
    for part in named:
        yield _item(part["contribution"], phrases.of_values({part["name"]: part["value"]}))
    if rest:
        yield _item(sum(part["contribution"] for part in rest), "the other features")
    yield _item(row["baseline_score"], "the baseline's score")
    yield "  By unit"
    # Units that cancel each other often cancel a large bias too, so the two are shown as one.
    others = [unit["contribution"] for unit in row["units"] if unit["unit"] is None]
    for unit in row["units"]:
        if unit["unit"] is not None:
            center = phrases.of_prototype(prototype(unit["unit"]))
            yield _item(unit["contribution"], f"unit {unit['unit']} at {center}")
    yield _item(row["bias"] + sum(others), "the other units and the bias" if others else "the bias")


def _item(amount: float, source: str) -> str:
    return f"  {amount:>+z9.3f}  {source}"
