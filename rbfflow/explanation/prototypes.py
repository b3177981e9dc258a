"""Describe units as rows of the data, pick those that matter most, and find rows far from all."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.schema import names_of
from rbfflow.explanation.decoding import Decoder, column_shares
from rbfflow.explanation.relevance import Reference, relevance, shapley_importance
from rbfflow.model.background import column_widths, nearest_distances, reach_of, read_columns
from rbfflow.model.model import Model
from rbfflow.model.network import Network, Units
from rbfflow.model.shapley import Shapley
from rbfflow.model.values import Value

_REACH_MARGIN = 1.25
_AT_THREE_WIDTHS = np.exp(-9)
_MAX_MAIN_FEATURES = 5
_NEIGHBORS = 20
# A further prototype must account for this share of the variance of its class's output.
_MIN_VARIANCE_SHARE = 0.005


@dataclass(frozen=True, eq=False)
class MergedUnits:
    """Units that share a center and read the same columns from the same sides, taken together.

    Several widths on one center often carry large weights that cancel, and only their sum means
    anything. Merged units are numbered from 0 in the network's order.

    Attributes:
        numbers: For each of the network's units, the merged unit that it is part of.
        cores: Each merged unit's center, and its narrowest width in each column.
        favors: The class that each merged unit adds most to at its center.
    """

    network: Network
    numbers: Ints
    cores: Units
    favors: Ints

    @classmethod
    def of(cls, network: Network) -> "MergedUnits":
        centers, widths = network.units.centers, column_widths(network.units)
        read, sides = np.isfinite(widths), network.units.column_sides
        numbers = _numbered(np.hstack([np.where(read, centers, np.inf), sides * read]))
        _, firsts = np.unique(numbers, return_index=True)
        narrowest = pd.DataFrame(widths).groupby(numbers).min().to_numpy()
        weights = pd.DataFrame(network.weights).groupby(numbers).sum().to_numpy()
        cores = replace(network.units.take(firsts), widths=narrowest)
        return cls(network, numbers, cores, weights.argmax(axis=1))

    def __len__(self) -> int:
        return len(self.cores)

    def contributions(self, X: Floats, weights: Floats) -> Floats:
        """Return weight × activation, of shape (rows, merged units).

        Args:
            weights: One for each of the network's units, or a row of them for each row of X.
        """
        parts = len(self.numbers)
        membership = csr_array((np.ones(parts), (np.arange(parts), self.numbers)))
        return (self.network.units.activations(X) * weights) @ membership

    def canceling(self, X: Floats) -> Ints:
        """Find the merged units whose large contributions to these rows cancel each other.

        A unit that adds far more than the outputs ever vary is offset by the other units of the
        same widths.
        """
        weights = self.network.weights - self.network.weights.mean(axis=1, keepdims=True)
        own = weights[np.arange(len(weights)), self.favors[self.numbers]]
        spread = (self.network.units.activations(X) @ weights).std(axis=0).max()
        oversized = np.abs(self.contributions(X, own)).mean(axis=0) > spread
        layers = _numbered(self.cores.widths)
        return np.flatnonzero(np.isin(layers, layers[oversized]))


@dataclass(frozen=True, eq=False)
class Reach:
    """Finds the rows that are far from every unit, where the model's scores mean little.

    A row is far if it is over three widths from every unit, or farther from the centers than
    training rows lie. Widths alone would not do: a very wide unit, or one that ignores most
    features, is near almost anything. Of an old model that kept no rows, only the widths are known.

    Attributes:
        read: The encoded columns that some unit reads. The rest concerns only these.
        centers: The distinct centers.
        limit: A margin above the Euclidean distance within which nearly all training rows have
            a center.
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
        read, reach, ends = read_columns(units), model.info.reach, model.encoding.limits
        centers = np.unique(units.centers[:, read], axis=0)
        if (kept := model.info.kept) is not None:
            ends = model.encoding.transform(kept.features)
            reach = reach_of(units, ends)
        if reach is None or ends is None:
            return cls(units, read, centers)
        lowest, highest = ends[:, read].min(axis=0), ends[:, read].max(axis=0)
        # A column that is constant in the kept rows may be a rare category, so it sets no bound.
        slack = np.where(highest > lowest, (highest - lowest) / 2, np.inf)
        return cls(units, read, centers, _REACH_MARGIN * reach, (lowest - slack, highest + slack))

    def far(self, X: Floats) -> Bools:
        """Mark the encoded rows that are far from every unit."""
        far, (lowest, highest) = np.empty(len(X), dtype=bool), self.bounds
        for block, activations in self.units.blocks(X):
            rows = X[block, self.read]
            far[block] = (
                (activations.max(axis=1) < _AT_THREE_WIDTHS)
                | (nearest_distances(rows, self.centers) > self.limit)
                | ((rows < lowest) | (rows > highest)).any(axis=1)
            )
        return far


@dataclass(frozen=True)
class Prototype:
    """A unit's center as a row.

    Attributes:
        unit: The unit's number.
        label: The class that it favors.
        values: Each feature that it reads: a number, None if missing, or else text.
        main_features: The few of them that decide whether a row is near it, the strongest first.
        sides: 1 for each number that it fits from its value up, and −1 from its value down.
    """

    unit: int
    label: str
    values: dict[str, Value]
    main_features: tuple[str, ...]
    sides: dict[str, int]


@dataclass(frozen=True, eq=False)
class Prototypes:
    """Describes a model's merged units, by comparing them with the reference rows."""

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
        """Each feature's relevance, measured as `relevance_method` says."""
        permuted = self.model.info.importance
        return relevance(self.model, permuted or shapley_importance(self.shapley, self.reference))

    def describe(self, unit: int) -> Prototype:
        """Decode a unit's center into the data's own values."""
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
        numbers, sides = names_of(model.schema.features, "numeric"), self.units.cores.column_sides
        one_sided = zip(numbers, sides[unit].tolist(), strict=False)
        return Prototype(
            unit,
            model.labels[self.units.favors[unit]],
            {name: values[name] for name in strength.index},
            tuple(main.index),
            {name: side for name, side in one_sided if side and values[name] is not None},
        )

    def leading(self) -> list[int]:
        """Pick the units that best reproduce each class's output, from the rarest class up.

        Weights alone would mislead, as the largest often cancel each other. For the same reason a
        unit is skipped if the model predicts another class for the rows around it.
        """
        model, units, X = self.model, self.units, self.reference.X
        outputs, activations = model.network.outputs(X), units.cores.activations(X)
        near = max(1, min(_NEIGHBORS, len(X) // 20))
        neighbors = np.argpartition(activations.T, -near)[:, -near:]
        agreement = (model.winners(outputs)[neighbors] == units.favors[:, None]).mean(axis=1)
        leads = self._centered(outputs - outputs.mean(axis=1, keepdims=True))
        activations = self._centered(activations)
        most = 5 if len(model.labels) == 2 else 3
        chosen: list[int] = []
        for label in np.argsort(model.info.class_counts, kind="stable"):
            own = units.favors == label
            candidates = np.flatnonzero(own & (agreement >= 0.75 * agreement[own].max(initial=0)))
            chosen += candidates[
                _forward_select(activations[:, candidates], leads[:, label], most)
            ].tolist()
        return chosen

    def _snapped(self, center: Floats) -> Floats:
        """Move the center onto any nearby value that many rows share.

        A mean of rows would otherwise read as an age of 26.96, or a commission of −61.
        """
        X, (_, variance) = self.reference.X, self._moments
        # The decoder knows each feature's range, but not that of the days between two dates.
        center = np.where(self.shares.max(axis=1) < 1, center.clip(X.min(0), X.max(0)), center)
        nearest = X[np.abs(X - center).argmin(axis=0), np.arange(len(center))]
        share = 2 * summary.resolution if (summary := self.model.info.summary) else 1 / 200
        shared = (nearest == X).sum(axis=0) >= max(3, share * len(X))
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


def _forward_select(columns: Floats, target: Floats, most: int) -> list[int]:
    """Greedily pick the columns that rise with the target and explain most of its variance."""
    sizes = np.linalg.norm(columns, axis=0)
    rising = target @ columns > 0
    chosen: list[int] = []
    while len(chosen) < most and rising.any():
        left = np.linalg.norm(columns, axis=0)
        usable = rising & (left > 1e-6 * sizes)
        fits = np.divide(target @ columns, left, out=np.zeros_like(left), where=usable)
        best = int(fits.argmax())
        if fits[best] <= (np.sqrt(_MIN_VARIANCE_SHARE) * np.linalg.norm(target) if chosen else 0):
            break
        chosen.append(best)
        direction = columns[:, best] / left[best]
        columns = columns - np.outer(direction, direction @ columns)
    return chosen


def _numbered(rows: Floats) -> Ints:
    """Number the rows in order of first appearance, so that equal rows share a number."""
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]
