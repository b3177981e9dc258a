"""The ordinary values that Shapley values are measured against, and how far rows lie from units."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from rbfflow.data.arrays import Bools, Floats, Ints
from rbfflow.data.rare import MIN_ROWS, blurred
from rbfflow.data.schema import Kind
from rbfflow.model.encoding import Encoding
from rbfflow.model.network import Units

# Of each player, in all groups and in one. Each value stands for five rows.
_MAX_VALUES, _MIN_GROUP_VALUES = 128, 16
_MAX_CELLS = 20_000
_MAX_GROUPS = 4
_POWER_STEPS = 8
# The time that reasons take goes with groups × the factors of all units.
_MAX_FACTORS = 60_000
_REACH_QUANTILE = 0.99
_SAME_POINT = 1e-5


@dataclass(frozen=True, eq=False)
class Players:
    """The sets of encoded columns that change together: a feature's own, or a pair of features'.

    Attributes:
        of_columns: Each encoded column's player.
        shares: Of shape (players, features). A pair's two features have a half each.
    """

    of_columns: Ints
    shares: Floats

    @classmethod
    def of(cls, encoding: Encoding, kinds: Mapping[str, Kind]) -> "Players":
        """Group an encoding's columns by the features that they are computed from."""
        inputs = encoding.inputs(kinds)
        numbers: dict[frozenset[str], int] = {}
        of_columns = [numbers.setdefault(frozenset(names), len(numbers)) for names in inputs]
        places, shares = (
            {name: j for j, name in enumerate(kinds)},
            np.zeros((len(numbers), len(kinds))),
        )
        for names, player in numbers.items():
            shares[player, [places[name] for name in names]] = 1 / len(names)
        return cls(np.array(of_columns), shares)

    def __len__(self) -> int:
        return len(self.shares)

    def read_by(self, units: Units) -> Ints:
        """Count each player's columns that each unit reads, as (units, players)."""
        columns = np.arange(len(self.of_columns))
        members = csr_array((np.ones_like(columns), (columns, self.of_columns)))
        return np.isfinite(column_widths(units)) @ members


@dataclass(frozen=True, eq=False)
class Background:
    """Equal groups of similar rows. A group stands for every combination of its players' values.

    So each player's values are stored sorted and blurred, and none of them is one row's own. The
    groups keep the broad correlations between columns.

    Attributes:
        values: Encoded, of shape (groups, values, encoded columns).
    """

    values: Floats

    @classmethod
    def draw(cls, X: Floats, ordinary: Ints, players: Players, units: Units) -> "Background":
        """Build the groups from a sample of the `ordinary` rows of X."""
        most = min(_MAX_VALUES, max(_MAX_CELLS // X.shape[1], _MIN_GROUP_VALUES))
        size = min(len(ordinary), MIN_ROWS * most)
        groups = [X[np.random.default_rng(0).choice(ordinary, size, replace=False)]]
        factors = max(1, int(np.count_nonzero(players.read_by(units))))
        room = size // (MIN_ROWS * _MIN_GROUP_VALUES)
        while 2 * len(groups) <= min(_MAX_GROUPS, room, _MAX_FACTORS // factors):
            groups = [half for group in groups for half in _halves(group)]
        rows, group = np.vstack(groups), np.repeat(np.arange(len(groups)), len(groups[0]))
        values = np.empty((len(groups) * max(1, len(groups[0]) // MIN_ROWS), X.shape[1]), "float32")
        for player in range(len(players)):
            # The groups are of one size, so no run of sorted rows spans two.
            block = np.column_stack([rows[:, columns := players.of_columns == player], group])
            values[:, columns] = blurred(block[np.lexsort(block.T)], len(values))[:, :-1]
        return cls(values.reshape(len(groups), -1, X.shape[1]))


def ordinary_rows(y: Ints, classes: int, positive: int) -> Ints:
    """Return the positions of the rows that are not positive; with many classes, of all."""
    others = np.flatnonzero(y != positive)
    return others if classes == 2 and len(others) else np.arange(len(y))


def column_widths(units: Units) -> Floats:
    """Return the widths as (units, encoded columns), even where a unit has only one."""
    return np.broadcast_to(units.widths.reshape(len(units), -1), units.centers.shape)


def read_columns(units: Units) -> Bools:
    """Mark the encoded columns that some unit reads, or all if none does."""
    read = np.asarray(np.isfinite(column_widths(units)).any(axis=0))
    return read | (not read.any())


def nearest_distances(X: Floats, centers: Floats, least: float = 0) -> Floats:
    """Return each row's Euclidean distance to its nearest center that is at `least` so far away."""
    squares = np.c_[X, np.ones(len(X))] @ np.c_[-2 * centers, (centers * centers).sum(axis=1)].T
    own = (X * X).sum(axis=1)
    if least:
        squares[squares < (least**2 - own)[:, None]] = np.inf
    return np.sqrt(np.maximum(squares.min(axis=1) + own, 0))


def reach_of(units: Units, X: Floats) -> float:
    """Return the distance within which nearly all these training rows have a center."""
    read = read_columns(units)
    # A new row will not have a center of its own, as a training row may.
    distances = nearest_distances(X[:, read], units.centers[:, read], least=_SAME_POINT)
    return float(np.quantile(distances, _REACH_QUANTILE, method="higher"))


def _halves(rows: Floats) -> tuple[Floats, Floats]:
    """Split the rows at the median of their first principal component, by power iteration."""
    centered = rows - rows.mean(axis=0)
    scores = centered[:, centered.var(axis=0).argmax()]
    for _ in range(_POWER_STEPS):
        scores = centered @ (scores @ centered)
        scores /= np.abs(scores).max() or 1
    order, half = np.argsort(scores, kind="stable"), len(rows) // 2
    return rows[order[:half]], rows[order[half : 2 * half]]
