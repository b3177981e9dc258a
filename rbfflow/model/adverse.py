"""Adverse reasons: the Shapley values that push a row toward the positive class."""

from dataclasses import dataclass

import numpy as np

from rbfflow.data.errors import InputError
from rbfflow.data.schema import Features
from rbfflow.model.model import Model
from rbfflow.model.shapley import Shapley
from rbfflow.model.values import Value, as_frame, as_value

# A notice of adverse action names up to this many reasons.
USUAL_COUNT = 4


@dataclass(frozen=True)
class AdverseReason:
    """One thing that counts against a row.

    Attributes:
        code: None for a feature that no reason code covers.
        reason: The code's wording, or else the feature's name. A history feature is put into words.
        values: The row's value of each feature behind the reason.
        contribution: The sum of those features' Shapley values. It is always above 0.
    """

    code: str | None
    reason: str
    values: dict[str, Value]
    contribution: float


class Adverse:
    """Gives a model's adverse reasons, with features joined as its reason codes say."""

    def __init__(self, model: Model) -> None:
        if len(model.labels) != 2:
            raise InputError(
                f"Adverse reasons need a model of two classes, and this one has "
                f"{len(model.labels)}. Ask for the ordinary reasons instead."
            )
        self._model, self._shapley = model, Shapley(model)
        names, codes = list(model.schema.features), model.info.reason_codes
        coded = {name for code in codes for name in code.features}
        self._reasons: list[tuple[str | None, str, tuple[str, ...]]] = [
            *((code.code, code.wording, code.features) for code in codes),
            *((None, name, (name,)) for name in names if name not in coded),
        ]
        self._joins = np.array([[name in of for *_, of in self._reasons] for name in names], float)

    def reasons(self, features: Features) -> list[list[AdverseReason]]:
        """Return each row's reasons, the strongest first. Those in its favor are left out."""
        model = self._model
        totals = self._shapley.reasons(model.encoding.transform(features)).values @ self._joins
        totals[model.unanswered(features)] = 0
        found = []
        for row, amounts in zip(as_frame(model, features).to_dict("records"), totals, strict=True):
            against = np.count_nonzero(amounts > self._shapley.tolerance)
            reasons = []
            for place in np.argsort(-amounts, kind="stable")[:against]:
                code, wording, names = self._reasons[place]
                values = {name: as_value(row[name]) for name in names}
                if code is None and (built := model.schema.built.get(wording)):
                    wording = built.describe(row[wording])
                reasons.append(AdverseReason(code, wording, values, float(amounts[place])))
            found.append(reasons)
        return found
