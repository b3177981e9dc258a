"""How far a table has moved from the one that a model was trained on."""

from dataclasses import dataclass

import numpy as np

from rbfflow.analysis.explanation.units import Reach
from rbfflow.data.arrays import Bools
from rbfflow.data.dataset import Dataset
from rbfflow.data.features import Features
from rbfflow.data.sampling import typical_rows
from rbfflow.model.model import Model
from rbfflow.model.profile import shifts

FIGURES = ("imbalance_shift", "feature_shift", "far_share", "seen_share")
_FLATTERING_SHARE = 0.01
_LOPSIDED_SHARE = 0.25
# A share of this many rows is within about 0.002 of the whole table's.
_MAX_ROWS = 50_000
_MAX_CELLS = 20_000_000


@dataclass(frozen=True)
class Drift:
    """A figure is None where it cannot be measured.

    Attributes:
        imbalance_shift: The table's imbalance ratio over the training table's.
        far_share: The share of rows that are far from every unit.
        seen_share: The share of rows that the model was trained on.
        feature_shifts: Each feature's population stability index, the largest first.
    """

    imbalance_shift: float | None
    far_share: float
    seen_share: float | None
    feature_shifts: dict[str, float]
    seen_positive_share: float | None = None

    @classmethod
    def measure(cls, model: Model, dataset: Dataset) -> "Drift":
        info = model.info
        features = dataset.read_by(model.schema).take(typical_rows(dataset.stands_for))
        has_every_class = set(model.labels) <= set(dataset.class_counts)
        seen = info.seen.rows_in(dataset, model.schema) if info.seen else None
        return cls(
            dataset.imbalance_ratio / info.imbalance_ratio if has_every_class else None,
            _far_share(model, features),
            _share(seen, dataset),
            shifts(info.profile, features) if info.profile else {},
            _share(seen, dataset, among=model.labels[model.positive]),
        )

    @property
    def feature_shift(self) -> float | None:
        return max(self.feature_shifts.values(), default=None)

    @property
    def figures(self) -> dict[str, float | None]:
        return {name: getattr(self, name) for name in FIGURES}

    @property
    def notes(self) -> list[str]:
        notes = flattery_notes(self.seen_share or 0)
        # A model of a sampled table has seen few of its rows, but all of the rare ones.
        if (positive := self.seen_positive_share or 0) > (self.seen_share or 0) + _LOPSIDED_SHARE:
            notes += flattery_notes(positive, "the positive class's rows here")
        return notes


def _share(hits: Bools | None, dataset: Dataset, among: str | None = None) -> float | None:
    weights = np.ones(len(dataset.y)) if dataset.stands_for is None else dataset.stands_for
    weights = weights if among is None else weights * (dataset.y == among).to_numpy()
    return None if hits is None or not weights.any() else float(np.average(hits, weights=weights))


def flattery_notes(seen_share: float, rows: str = "these rows") -> list[str]:
    if seen_share < _FLATTERING_SHARE:
        return []
    return [f"The model was trained on {seen_share:.0%} of {rows}, which flatters its scores."]


def _far_share(model: Model, features: Features) -> float:
    most = min(_MAX_ROWS, _MAX_CELLS // model.encoding.width)
    if len(features) > most:
        features = features.take(
            np.random.default_rng(0).choice(len(features), most, replace=False)
        )
    return float(Reach.of(model).far(model.encoding.transform(features)).mean())
