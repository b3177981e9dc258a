"""Growing a box from each of a few units, until they cover what the network gives one class."""

from collections.abc import Sequence

import numpy as np

from rbfflow.core.arrays import Bools, Floats, Ints
from rbfflow.explanation.boxes import Axis, Box

_MOST_BOXES = 12
_UNITS_TRIED = 8
_SEED_ROWS = (3, 20)
# Greed favors one large, impure box over several pure ones. So boxes are also grown with the rows
# of other classes counting this many times, and then let out.
_STRICTNESS = (1, 4)


def cover(axes: Sequence[Axis], neighbors: Ints, gains: Floats, price: float) -> dict[int, Box]:
    """Boxes by the unit that each grew from, the most valuable first.

    Args:
        neighbors: Of shape (rows, units): for each unit, the rows from the nearest on.
        gains: What covering each row is worth: positive for the class, negative for others.
        price: What a rule, and each term of it, must gain.
    """
    covers = (
        _pruned(_grown(axes, neighbors, np.minimum(gains, gains * strictness), price), gains, price)
        for strictness in _STRICTNESS
    )
    return max(covers, key=lambda boxes: _worth(boxes, gains, price))


def _grown(axes: Sequence[Axis], neighbors: Ints, gains: Floats, price: float) -> dict[int, Box]:
    """Add the best box that a promising unit grows into, for as long as one pays."""
    boxes: dict[int, Box] = {}
    while len(boxes) < _MOST_BOXES:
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


def _pruned(boxes: dict[int, Box], gains: Floats, price: float) -> dict[int, Box]:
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
