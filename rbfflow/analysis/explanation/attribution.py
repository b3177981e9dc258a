"""Dividing each row's score among the units, and among the features."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rbfflow.analysis.explanation.decoding import Value, as_frame, by_feature, decode
from rbfflow.analysis.explanation.gradients import integrated_gradients
from rbfflow.analysis.explanation.of_rows import RowExplanations
from rbfflow.analysis.explanation.prototypes import Prototypes
from rbfflow.analysis.explanation.reach import Reach
from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.errors import InputError, collected_notes
from rbfflow.data.features import names_of
from rbfflow.model.model import Model

MAX_CONTRIBUTIONS = 250_000_000
_BLOCK_ROWS = 128
# Rounding error grows with the weights, so the tolerance is this share of their absolute sum.
_TOLERANCE = 1e-9


class Attribution:
    """Explains rows for one model. What does not depend on the rows is worked out once."""

    def __init__(self, model: Model) -> None:
        prototypes = Prototypes.of(model)
        self.model, self.units, self.reach = model, prototypes.units, Reach.of(model)
        self.prototype = cache(prototypes.describe)
        self.canceling = self.units.canceling(prototypes.reference.X)
        self.baseline = typical_row(model)
        self.tolerance = _TOLERANCE * max(1.0, float(np.abs(model.network.weights).sum()))
        with collected_notes():
            baseline = model.schema.read(pd.DataFrame([self.baseline]))
        self._start = model.encoding.transform(baseline)

    def explain(self, X: Any) -> RowExplanations:
        model, network = self.model, self.model.network
        features = model.schema.read(X)
        count, names = len(features), list(model.schema.features)
        self._check_size(count)
        outputs, far = np.empty((count, len(model.labels))), np.empty(count, dtype=bool)
        of_units, of_features = np.empty((count, len(self.units))), np.empty((count, len(names)))
        for start in range(0, count, _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            encoded = model.encoding.transform(features.take(block))
            outputs[block], far[block] = network.outputs(encoded), self.reach.far(encoded)
            toward, against = self._contest(outputs[block])
            weights = network.weights.T[toward] - network.weights.T[against]
            of_units[block] = self.units.contributions(encoded, weights)
            of_features[block] = by_feature(
                model, integrated_gradients(network.units, weights, self._start, encoded)
            )
        index = X.index if isinstance(X, pd.DataFrame) else pd.RangeIndex(count)
        return RowExplanations(
            rows=self._rows(outputs, far).set_axis(index),
            units=pd.DataFrame(of_units, index, copy=False).rename_axis(columns="unit"),
            features=pd.DataFrame(of_features, index, names),
            values=as_frame(features).set_axis(index),
            baseline=self.baseline,
            tolerance=self.tolerance,
            canceling=self.canceling,
            prototype=self.prototype,
        )

    def _check_size(self, rows: int) -> None:
        if rows * len(self.units) > MAX_CONTRIBUTIONS:
            raise InputError(
                f"{rows:,} rows × {len(self.units):,} units is past the limit of "
                f"{MAX_CONTRIBUTIONS:,} contributions. Explain "
                f"{MAX_CONTRIBUTIONS // len(self.units):,} rows or fewer at a time."
            )

    def _contest(self, outputs: Floats) -> tuple[Ints, Ints]:
        """The two classes whose outputs make each row's score."""
        if len(self.model.labels) == 2:
            toward = np.full(len(outputs), self.model.positive)
            return toward, 1 - toward
        ranks = np.argsort(-(outputs + self.model.offsets), axis=1, kind="stable")
        return ranks[:, 0], ranks[:, 1]

    def _rows(self, outputs: Floats, far: Bools) -> pd.DataFrame:
        model, every = self.model, np.arange(len(outputs))
        toward, against = self._contest(outputs)
        labels, at_baseline = np.array(model.labels), model.network.outputs(self._start)[0]
        return pd.DataFrame(
            {
                "prediction": labels[model.winners(outputs)],
                "toward": labels[toward],
                "against": labels[against],
                "score": outputs[every, toward] - outputs[every, against],
                "threshold": model.offsets[against] - model.offsets[toward],
                "far": far,
                "bias": model.network.bias[toward] - model.network.bias[against],
                "baseline_score": at_baseline[toward] - at_baseline[against],
            }
        )


def typical_row(model: Model) -> dict[str, Value]:
    """Each numeric feature's training median, and each nominal feature's commonest level.

    For a model that kept no rows, the level is the one nearest to the mean of the centers.
    """
    kinds = model.schema.features
    row = decode(model, model.network.units.centers.mean(axis=0), np.ones(model.encoding.width))
    row |= zip(names_of(kinds, "numeric"), model.encoding.scaling.fill.tolist(), strict=True)
    if (kept := model.info.kept) is not None:
        weights = pd.Series((model.info.class_counts / np.bincount(kept.y))[kept.y])
        for name, column in zip(names_of(kinds, "nominal"), kept.features.nominal, strict=True):
            level = weights.groupby(column.astype(object), dropna=False).sum().idxmax()
            row[name] = None if pd.isna(level) else level
    return row
