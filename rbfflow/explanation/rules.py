"""IF–THEN rules that imitate a network: tuned on half of its kept rows, measured on the rest."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.core.arrays import Bools, Floats, Ints
from rbfflow.explanation.boxes import axes_of
from rbfflow.explanation.conditions import Condition
from rbfflow.explanation.covering import cover
from rbfflow.explanation.decoding import as_frame
from rbfflow.explanation.merging import MergedUnits
from rbfflow.learning.model import Model
from rbfflow.learning.origin import KeptRows

_MOST_FEATURES = 20


@dataclass(frozen=True)
class Rule:
    """IF all the conditions hold, and no earlier rule's do, THEN the class is `label`.

    Attributes:
        unit: The unit that it grew from. None for the last rule, which has no conditions.
        rows: How many of the measured rows it decides.
        coverage: The share of all rows that it decides.
        precision: The share of those that truly are of its class. None if it decides none.
        agreement: The share of those that the network gives its class.
    """

    conditions: tuple[Condition, ...]
    label: str
    unit: int | None
    rows: int
    coverage: float
    precision: float | None
    agreement: float | None


@dataclass(frozen=True)
class Agreement:
    """How often the rules give the network's label, on rows that they were not tuned on.

    Attributes:
        overall: The share of all rows.
        by_class: The share of the rows that the network gives each class.
        rows: How many rows were measured.
    """

    overall: float
    by_class: dict[str, float]
    rows: int


@dataclass(frozen=True, eq=False)
class _Half:
    """Kept rows with the network's answers, and the training rows that each stands for."""

    frame: pd.DataFrame
    X: Floats
    y: Ints
    predicted: Ints
    weights: Floats


@dataclass(frozen=True)
class _Draft:
    conditions: tuple[Condition, ...]
    label: int
    unit: int | None


def draw_rules(
    model: Model, kept: KeptRows, units: MergedUnits, relevance: pd.Series
) -> tuple[list[Rule], Agreement]:
    """The rules in the order that they are read. Shares are at the training class frequencies."""
    # Each class's kept rows are in random order, so every other one is a stratified half.
    tuning, measured = (_half(model, kept, slice(start, None, 2)) for start in (0, 1))
    rules, given = [], np.full(len(measured.y), -1)
    for draft in _drafts(tuning, units, list(relevance.index[:_MOST_FEATURES])):
        decided = (given < 0) & _meet(draft.conditions, measured.frame)
        given[decided] = draft.label
        weights = measured.weights * decided
        rules.append(
            Rule(
                draft.conditions,
                model.labels[draft.label],
                draft.unit,
                rows=int(decided.sum()),
                coverage=float(weights.sum() / measured.weights.sum()),
                precision=_share(measured.y == draft.label, weights),
                agreement=_share(measured.predicted == draft.label, weights),
            )
        )
    same = given == measured.predicted
    by_class = {
        label: share
        for index, label in enumerate(model.labels)
        if (share := _share(same, measured.weights * (measured.predicted == index))) is not None
    }
    return rules, Agreement(float(np.average(same, weights=measured.weights)), by_class, len(same))


def _half(model: Model, kept: KeptRows, part: slice) -> _Half:
    features, y = kept.features.take(part), kept.y[part]
    X = model.encoding.transform(features)
    weights = np.array(model.origin.class_counts)[y] / np.bincount(y)[y]
    return _Half(as_frame(features), X, y, model.winners(model.network.outputs(X)), weights)


def _drafts(rows: _Half, units: MergedUnits, features: list[str]) -> Iterator[_Draft]:
    """Boxes for each class from the least predicted up. The most predicted is what is left."""
    totals = np.bincount(rows.predicted, rows.weights)
    *boxed, otherwise = (k for k in np.argsort(totals, kind="stable").tolist() if totals[k])
    axes = axes_of(rows.frame[features])
    neighbors = np.argsort(-units.cores.activations(rows.X).T).T
    # Halfway, on a log scale, between counting rows and counting classes equally: the first
    # would write no rule for a rare class, and the second would let it swallow its neighbors.
    weights = rows.weights / np.sqrt(totals[rows.predicted])
    undecided = np.ones(len(weights), dtype=bool)
    for label in boxed if axes else ():
        wanted = rows.predicted == label
        gains = np.where(wanted, weights, -weights) * undecided
        for unit, box in cover(axes, neighbors, gains, _price(weights[wanted])).items():
            undecided &= ~box.inside
            yield _Draft(box.conditions(), label, unit)
    yield _Draft((), otherwise, None)


def _price(weights: Floats) -> float:
    """A term must win more than a row or so, and more than a small share of the class."""
    return max(0.75 * float(weights.mean()), 0.004 * float(weights.sum()))


def _meet(conditions: tuple[Condition, ...], rows: pd.DataFrame) -> Bools:
    return np.all([np.ones(len(rows), dtype=bool), *(c.holds(rows) for c in conditions)], axis=0)


def _share(hits: Bools, weights: Floats) -> float | None:
    return float(np.average(hits, weights=weights)) if weights.any() else None
