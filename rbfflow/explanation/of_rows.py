"""The explanations of some rows."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.core.arrays import Ints
from rbfflow.explanation import ledger
from rbfflow.explanation.decoding import Value
from rbfflow.explanation.ledger import Ledger
from rbfflow.explanation.prototypes import Prototype

_UNITS_NAMED = 5
_ROWS_PRINTED = 10


@dataclass(frozen=True, eq=False, repr=False)
class RowExplanations:
    """What drove each row. The frames share the index of the rows that were explained.

    A row's score is the raw output of the class `toward` less that of the class `against`: with
    two classes the positive and the other, and with more the predicted and the runner-up.

    Attributes:
        rows: The columns `prediction`, `toward`, `against`, `score`, `threshold` (the score above
            which `toward` wins), `far`, `bias` and `baseline_score`.
        units: Each unit's contribution. With the bias, they add up to the score.
        features: Each feature's contribution, by integrated gradients. With the baseline's
            score, they add up to the score within `tolerance`.
        values: The rows' features, as the model read them.
        baseline: The typical row that the features' contributions are counted from.
        canceling: Units with large contributions that cancel each other. Reports sum them with
            the other units, and name them only if there are no others.
        prototype: Gives the unit of a number as a row in the data's own terms.
    """

    rows: pd.DataFrame
    units: pd.DataFrame
    features: pd.DataFrame
    values: pd.DataFrame
    baseline: dict[str, Value]
    tolerance: float
    canceling: Ints
    prototype: Callable[[int], Prototype]

    def to_json(self) -> dict[str, Any]:
        """The explanations as JSON values. Each row names its strongest units and sums the rest."""
        rows = list(ledgers(self))
        named = {part["unit"] for row in rows for part in row["units"] if part["unit"] is not None}
        return {
            "baseline": self.baseline,
            "tolerance": self.tolerance,
            "rows": rows,
            "prototypes": [asdict(self.prototype(unit)) for unit in sorted(named)],
        }

    def __repr__(self) -> str:
        lines = list(ledger.heading(self.baseline, self.tolerance, len(self.canceling)))
        for row in itertools.islice(ledgers(self), _ROWS_PRINTED):
            lines += ledger.lines(row, self.prototype)
        if (more := len(self.rows) - _ROWS_PRINTED) > 0:
            lines += ["", f"And {more:,} more rows."]
        return "\n".join(lines)


def ledgers(explained: RowExplanations) -> Iterator[Ledger]:
    """Each row's explanation by itself, with the largest contributions first."""
    index = [key if isinstance(key, int) else str(key) for key in explained.rows.index.tolist()]
    names = list(explained.features.columns)
    values = explained.values.astype(object).where(explained.values.notna(), None)
    parts = (explained.units.to_numpy(), explained.features.to_numpy(), values.to_numpy())
    telling = np.setdiff1d(explained.units.columns, explained.canceling)
    telling = telling if len(telling) else explained.canceling
    rows = explained.rows.to_dict("records")
    for key, row, units, features, cells in zip(index, rows, *parts, strict=True):
        order = telling[np.argsort(-np.abs(units[telling]), kind="stable")]
        named = order[:_UNITS_NAMED].tolist()
        by_unit: list[ledger.UnitPart] = [
            {"unit": unit, "contribution": float(units[unit])} for unit in named
        ]
        if len(rest := np.delete(units, named)):
            by_unit.append({"unit": None, "contribution": float(rest.sum())})
        by_feature: list[ledger.FeaturePart] = [
            {"name": names[j], "value": cells[j], "contribution": float(features[j])}
            for j in np.argsort(-np.abs(features), kind="stable")
        ]
        yield Ledger(row=key, **row, units=by_unit, features=by_feature)  # type: ignore[typeddict-item]
