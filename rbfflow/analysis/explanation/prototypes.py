"""Units as rows in the data's own terms, and the few that matter most."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from rbfflow.analysis.explanation.decoding import Decoder, Value, column_shares
from rbfflow.analysis.explanation.relevance import Reference, relevance, shapley_importance
from rbfflow.analysis.explanation.units import MergedUnits
from rbfflow.data.arrays import Floats
from rbfflow.model.model import Model
from rbfflow.model.shapley import Shapley

_MAX_MAIN_FEATURES = 5
_NEIGHBORS = 20
# A further prototype must account for this share of the variance of its class's output.
_LEAST_SHARE = 0.005


@dataclass(frozen=True)
class Prototype:
    """A unit's center as a row.

    Attributes:
        unit: The unit's number.
        label: The class that it speaks for.
        values: Each feature that it reads: a number, None if missing, or else text.
        main_features: The few of them that decide whether a row is near it, the strongest first.
    """

    unit: int
    label: str
    values: dict[str, Value]
    main_features: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Prototypes:
    """A model's merged units, seen from the reference rows."""

    model: Model
    units: MergedUnits
    reference: Reference

    @classmethod
    def of(cls, model: Model) -> "Prototypes":
        return cls(model, MergedUnits.of(model.network), Reference.of(model))

    @cached_property
    def shapley(self) -> Shapley:
        return Shapley(self.model)

    @cached_property
    def relevance(self) -> pd.Series:
        """By the means that `relevance_method` names."""
        permuted = self.model.info.importance
        return relevance(self.model, permuted or shapley_importance(self.shapley, self.reference))

    def describe(self, unit: int) -> Prototype:
        model, center = self.model, self.units.cores.centers[unit]
        precision = self.units.cores.widths[unit] ** -2.0
        mean, variance = self._moments
        # How much of a typical row's distance from this unit lies in each feature.
        exponents = precision * ((center - mean) ** 2 + variance)
        read, distance = np.array([precision, exponents]) @ self.shares
        features = pd.Index(list(model.schema.features))
        strength = np.sqrt(distance * (self.relevance[features] + 1e-6))[read > 0]
        main = strength[strength >= 0.2 * strength.max()].nlargest(_MAX_MAIN_FEATURES)
        values = self._decoder.row(self._snapped(center), precision)
        return Prototype(
            unit,
            model.labels[self.units.speaks_for[unit]],
            {name: values[name] for name in strength.index},
            tuple(main.index),
        )

    def leading(self) -> list[int]:
        """For each class from the rarest up, the units that best retrace its output.

        Weights alone would mislead, as the largest often cancel each other. For the same reason
        a unit is passed over if the model gives the rows around it to another class.
        """
        model, units, X = self.model, self.units, self.reference.X
        outputs, activations = model.network.outputs(X), units.cores.activations(X)
        near = max(1, min(_NEIGHBORS, len(X) // 20))
        neighbors = np.argpartition(activations.T, -near)[:, -near:]
        upheld = (model.winners(outputs)[neighbors] == units.speaks_for[:, None]).mean(axis=1)
        leads = self._centered(outputs - outputs.mean(axis=1, keepdims=True))
        activations = self._centered(activations)
        most = 5 if len(model.labels) == 2 else 3
        chosen: list[int] = []
        for label in np.argsort(model.info.class_counts, kind="stable"):
            own = units.speaks_for == label
            speakers = np.flatnonzero(own & (upheld >= 0.75 * upheld[own].max(initial=0)))
            chosen += speakers[_select(activations[:, speakers], leads[:, label], most)].tolist()
        return chosen

    def _snapped(self, center: Floats) -> Floats:
        """The center, moved onto any value that many rows share and that it all but has.

        A mean of rows would otherwise read as an age of 26.96, or a commission of −61.
        """
        X, (_, variance) = self.reference.X, self._moments
        # The decoder knows each feature's range, but not that of the days between two dates.
        center = np.where(self.shares.max(axis=1) < 1, center.clip(X.min(0), X.max(0)), center)
        nearest = X[np.abs(X - center).argmin(axis=0), np.arange(len(center))]
        shared = (nearest == X).sum(axis=0) >= max(3, len(X) / 200)
        return np.where(shared & ((nearest - center) ** 2 < 1e-3 * variance), nearest, center)

    @cached_property
    def shares(self) -> Floats:
        return column_shares(self.model)

    @cached_property
    def _decoder(self) -> Decoder:
        return Decoder(self.model)

    @cached_property
    def _moments(self) -> tuple[Floats, Floats]:
        return self.reference.X.mean(axis=0), self.reference.X.var(axis=0)

    def _centered(self, columns: Floats) -> Floats:
        weights = self.reference.weights
        return (columns - weights @ columns) * np.sqrt(weights)[:, None]


def _select(columns: Floats, target: Floats, most: int) -> list[int]:
    """Forward selection among the columns that rise with the target, by the variance explained."""
    sizes = np.linalg.norm(columns, axis=0)
    rising = target @ columns > 0
    chosen: list[int] = []
    while len(chosen) < most and rising.any():
        left = np.linalg.norm(columns, axis=0)
        usable = rising & (left > 1e-6 * sizes)
        fits = np.divide(target @ columns, left, out=np.zeros_like(left), where=usable)
        best = int(fits.argmax())
        if fits[best] <= np.sqrt(_LEAST_SHARE) * np.linalg.norm(target) * bool(chosen):
            break
        chosen.append(best)
        direction = columns[:, best] / left[best]
        columns = columns - np.outer(direction, direction @ columns)
    return chosen
