"""Units as rows in the data's own terms, how far they reach, and the few that matter most."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics.pairwise import euclidean_distances

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.explanation.decoding import Decoder, Value, column_shares
from rbfflow.explanation.relevance import Reference, relevance, shapley_importance
from rbfflow.model.background import column_widths
from rbfflow.model.model import Model
from rbfflow.model.network import Network, Units
from rbfflow.model.shapley import Shapley

_QUANTILE = 0.99
_MARGIN = 1.25
_AT_THREE_WIDTHS = np.exp(-9)
_SAME_POINT = 1e-5


@dataclass(frozen=True, eq=False)
class MergedUnits:
    """Units that share a center and read the same columns, taken together.

    Several widths on one center often carry large weights that cancel, and only their sum means
    anything. Merged units are numbered from 0 in the network's order.

    Attributes:
        numbers: For each of the network's units, the merged unit that it is part of.
        cores: Each merged unit's center, and its narrowest width in each column.
        speaks_for: The class that each merged unit adds most to at its center.
    """

    network: Network
    numbers: Ints
    cores: Units
    speaks_for: Ints

    @classmethod
    def of(cls, network: Network) -> "MergedUnits":
        centers, widths = network.units.centers, column_widths(network.units)
        numbers = _numbered(np.where(np.isfinite(widths), centers, np.inf))
        _, firsts = np.unique(numbers, return_index=True)
        narrowest = pd.DataFrame(widths).groupby(numbers).min().to_numpy()
        weights = pd.DataFrame(network.weights).groupby(numbers).sum().to_numpy()
        return cls(network, numbers, Units(centers[firsts], narrowest), weights.argmax(axis=1))

    def __len__(self) -> int:
        return len(self.cores)

    def contributions(self, X: Floats, weights: Floats) -> Floats:
        """Weight × activation, of shape (rows, merged units).

        Args:
            weights: One for each of the network's units, or a row of them for each row of X.
        """
        parts = len(self.numbers)
        membership = csr_array((np.ones(parts), (np.arange(parts), self.numbers)))
        return (self.network.units.activations(X) * weights) @ membership

    def canceling(self, X: Floats) -> Ints:
        """The merged units whose contributions to these rows mean nothing one by one.

        A unit that adds far more than the outputs ever vary is offset by its like: the units of
        the same widths.
        """
        weights = self.network.weights - self.network.weights.mean(axis=1, keepdims=True)
        own = weights[np.arange(len(weights)), self.speaks_for[self.numbers]]
        spread = (self.network.units.activations(X) @ weights).std(axis=0).max()
        oversized = np.abs(self.contributions(X, own)).mean(axis=0) > spread
        layers = _numbered(self.cores.widths)
        return np.flatnonzero(np.isin(layers, layers[oversized]))


def _numbered(rows: Floats) -> Ints:
    """Equal rows get one number, in order of first appearance."""
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]


@dataclass(frozen=True, eq=False)
class Reach:
    """A row is far if it is over three widths from every unit, or farther than training rows lie.

    Widths alone would not do: a very wide unit, or one that ignores most features, is near
    almost anything. For a model that kept no rows, they are all that there is to go by.

    Attributes:
        read: The encoded columns that some unit reads. The rest concerns only these.
        centers: The distinct centers.
        limit: A margin above the Euclidean distance within which nearly all kept rows have a
            center.
        bounds: The lowest and highest value of each column that is not far by itself. Among many
            columns, one wild value hardly changes the distance.
    """

    units: Units
    read: Bools
    centers: Floats
    limit: float = np.inf
    bounds: tuple[Floats | float, Floats | float] = (-np.inf, np.inf)

    @classmethod
    def of(cls, model: Model) -> "Reach":
        units = model.network.units
        read = np.asarray(np.isfinite(column_widths(units)).any(axis=0))
        read |= not read.any()
        centers = np.unique(units.centers[:, read], axis=0)
        if (kept := model.info.kept) is None:
            return cls(units, read, centers)
        X = model.encoding.transform(kept.features)[:, read]
        distances = euclidean_distances(X, centers)
        # A new row will not have a center of its own, as a training row may.
        distances[distances < _SAME_POINT] = np.inf
        limit = _MARGIN * float(np.quantile(distances.min(axis=1), _QUANTILE, method="higher"))
        # A column that is constant in the kept rows may be a rare level, so it sets no bound.
        slack = np.where(np.ptp(X, axis=0) > 0, np.ptp(X, axis=0) / 2, np.inf)
        return cls(units, read, centers, limit, (X.min(axis=0) - slack, X.max(axis=0) + slack))

    def far(self, X: Floats) -> Bools:
        """Which of these encoded rows are far from every unit."""
        far, (lowest, highest) = np.empty(len(X), dtype=bool), self.bounds
        for block, activations in self.units.blocks(X):
            rows = X[block, self.read]
            far[block] = (
                (activations.max(axis=1) < _AT_THREE_WIDTHS)
                | (euclidean_distances(rows, self.centers).min(axis=1) > self.limit)
                | ((rows < lowest) | (rows > highest)).any(axis=1)
            )
        return far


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
