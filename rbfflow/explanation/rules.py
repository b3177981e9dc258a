"""Derive IF–THEN rules that imitate a network.

They are tuned on half of the model's stand-in or kept rows, and measured on the other half. A rule
is a box that is grown around a unit. It gains for each row of its class that it covers, loses for
each other row, and pays a price for each term in its conditions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.explanation.boxes import Axis, Box, Condition, axes_of
from rbfflow.explanation.prototypes import MergedUnits
from rbfflow.model.held_out import share_out
from rbfflow.model.model import Model
from rbfflow.model.summary import KeptRows, rule_words
from rbfflow.model.values import as_frame

_MAX_FEATURES = 20
# A rule on a feature that hardly matters beside the first would only list the tuning rows.
_MIN_RELEVANCE = 0.02
_MAX_BOXES = 12
_UNITS_TRIED = 8
_SEED_ROWS = (3, 20)
# Greedy search favors one large, impure box over several pure ones. So boxes are also grown with
# the rows of other classes counting this many times, and then widened.
_STRICTNESS = (1, 4)


@dataclass(frozen=True)
class Rule:
    """IF all the conditions hold, and no earlier rule's do, THEN the class is `label`.

    In JSON it also has `text`, which is the rule in words.

    Attributes:
        conditions: What must hold. Each has a `feature`, and then `low` and `high` (None for no
            bound), `levels` (categories) and `negated`, or `word` and `negated`.
        label: The class that it predicts.
        unit: The unit that it grew from. None for the last rule, which has no conditions.
        rows: How many of the measured rows it decides.
        coverage: The share of all rows that it decides.
        precision: The share of those that truly are of its class. On stand-ins, the model's mean
            probability of that class. None if it decides none.
        agreement: The share of those for which the network predicts its class.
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
        by_class: The same among the rows for which the network predicts each class.
        rows: How many rows were measured.
        stand_ins: Whether they were drawn from the model's summary, and are not training's own.
    """

    overall: float
    by_class: dict[str, float]
    rows: int
    stand_ins: bool = False


@dataclass(frozen=True, eq=False)
class _Half:
    """Half of the kept rows, with the network's predictions and weights that undo the sampling.

    Attributes:
        truth: The chance that each row is of each class: 0 or 1 for a training row.
    """

    frame: pd.DataFrame
    X: Floats
    truth: Floats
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
    """Return the rules in reading order. Shares are at the training class frequencies."""
    # Each class's kept rows are in random order, so every other one is a stratified half.
    tuning, measured = (_half(model, kept, slice(start, None, 2)) for start in (0, 1))
    rules, given = [], np.full(len(measured.X), -1)
    features = relevance.index[relevance >= _MIN_RELEVANCE * relevance.max()][:_MAX_FEATURES]
    axes = axes_of(tuning.frame[features], rule_words(model.encoding))
    for draft in _draft_rules(tuning, units, axes):
        decided = (given < 0) & _rows_meeting(draft.conditions, measured.frame)
        given[decided] = draft.label
        weights = measured.weights * decided
        rules.append(
            Rule(
                draft.conditions,
                model.labels[draft.label],
                draft.unit,
                rows=int(decided.sum()),
                coverage=float(weights.sum() / measured.weights.sum()),
                precision=_share(measured.truth[:, draft.label], weights),
                agreement=_share(measured.predicted == draft.label, weights),
            )
        )
    same = given == measured.predicted
    by_class = {
        label: share
        for index, label in enumerate(model.labels)
        if (share := _share(same, measured.weights * (measured.predicted == index))) is not None
    }
    overall = float(np.average(same, weights=measured.weights))
    return rules, Agreement(overall, by_class, len(same), stand_ins=model.info.kept is None)


def _half(model: Model, kept: KeptRows, part: slice) -> _Half:
    features, y = kept.features.take(part), kept.y[part]
    is_real = model.info.kept is not None
    # A stand-in's text and rare categories are not whole, so it brings their encoded values.
    X = model.encoding.transform(features) if is_real else kept.encoded(model.encoding)[part]
    outputs = model.network.outputs(X)
    # A stand-in may have been drawn just across the edge of its group's class.
    truth = np.eye(len(model.labels))[y] if is_real else model.calibration.probabilities(outputs)
    weights = share_out(np.array(model.info.class_counts), y, None)
    return _Half(as_frame(model, features), X, truth, model.winners(outputs), weights)


def _draft_rules(rows: _Half, units: MergedUnits, axes: Sequence[Axis]) -> Iterator[_Draft]:
    """Yield rules for each class from the least predicted up. The last gets all other rows."""
    totals = np.bincount(rows.predicted, rows.weights)
    *boxed, otherwise = (k for k in np.argsort(totals, kind="stable").tolist() if totals[k])
    neighbors = np.argsort(-units.cores.activations(rows.X).T).T
    # Halfway, on a log scale, between counting rows and counting classes equally: the first
    # would write no rule for a rare class, and the second would let it swallow its neighbors.
    weights = rows.weights / np.sqrt(totals[rows.predicted])
    undecided = np.ones(len(weights), dtype=bool)
    for label in boxed if axes else ():
        wanted = rows.predicted == label
        gains = np.where(wanted, weights, -weights) * undecided
        for unit, box in _cover(axes, neighbors, gains, _price(weights[wanted])).items():
            undecided &= ~box.inside
            yield _Draft(box.conditions(), label, unit)
    yield _Draft((), otherwise, None)


def _price(weights: Floats) -> float:
    """Return what a term must gain: about one row, and at least a small share of the class."""
    return max(0.75 * float(weights.mean()), 0.004 * float(weights.sum()))


def _rows_meeting(conditions: tuple[Condition, ...], rows: pd.DataFrame) -> Bools:
    return np.all([np.ones(len(rows), dtype=bool), *(c.holds(rows) for c in conditions)], axis=0)


def _share(hits: Bools | Floats, weights: Floats) -> float | None:
    return float(np.average(hits, weights=weights)) if weights.any() else None


def _cover(axes: Sequence[Axis], neighbors: Ints, gains: Floats, price: float) -> dict[int, Box]:
    """Cover one class with boxes. Return them by the unit each grew from, the best first.

    Args:
        neighbors: Of shape (rows, units): for each unit, the rows from the nearest on.
        gains: What covering each row is worth: positive for the class, negative for others.
        price: What a rule, and each term of it, must gain.
    """
    covers = (
        _prune_boxes(
            _grow_boxes(axes, neighbors, np.minimum(gains, gains * strictness), price), gains, price
        )
        for strictness in _STRICTNESS
    )
    return max(covers, key=lambda boxes: _worth(boxes, gains, price))


def _grow_boxes(
    axes: Sequence[Axis], neighbors: Ints, gains: Floats, price: float
) -> dict[int, Box]:
    """Add the best box that a promising unit grows into, for as long as one pays."""
    boxes: dict[int, Box] = {}
    while len(boxes) < _MAX_BOXES:
        left = gains * ~_inside(boxes, len(gains))
        promise = left[neighbors[: max(_SEED_ROWS)]].sum(axis=0)
        ranked = np.argsort(-promise, kind="stable").tolist()
        units = [unit for unit in ranked if unit not in boxes][:_UNITS_TRIED]
        if not units or not (left > 0).any():
            break
        grown = []
        for unit in units:
            wanted = neighbors[:, unit][left[neighbors[:, unit]] > 0]
            grown += [(unit, Box.around(axes, wanted[:n]).tuned(left, price)) for n in _SEED_ROWS]
        unit, box = max(grown, key=lambda pair: pair[1].worth(left, price))
        if box.worth(left, price) <= 0:
            break
        boxes[unit] = box
    return boxes


def _prune_boxes(boxes: dict[int, Box], gains: Floats, price: float) -> dict[int, Box]:
    """Tune each box again for what the others leave, and drop it if that no longer pays."""
    for unit in 2 * list(boxes):
        if unit not in boxes:
            continue
        box = boxes.pop(unit)
        left = gains * ~_inside(boxes, len(gains))
        if (box := box.tuned(left, price)).worth(left, price) > 0:
            boxes[unit] = box
    return dict(sorted(boxes.items(), key=lambda pair: -pair[1].worth(gains, price)))


def _worth(boxes: dict[int, Box], gains: Floats, price: float) -> float:
    covered = float(gains @ _inside(boxes, len(gains)))
    return covered - price * sum(box.terms for box in boxes.values())


def _inside(boxes: dict[int, Box], rows: int) -> Bools:
    return np.any([np.zeros(rows, dtype=bool), *(box.inside for box in boxes.values())], axis=0)
