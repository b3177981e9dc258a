"""The sample of ordinary rows that Shapley values are measured against."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from rbfflow.data.arrays import Floats, Ints
from rbfflow.data.schema import Kind
from rbfflow.model.encoding import Encoding
from rbfflow.model.network import Units

_MAX_ROWS, _MIN_GROUP_ROWS = 256, 32
_MAX_CELLS = 20_000
_MAX_GROUPS = 4
# The time that reasons take goes with groups × the factors of all units.
_MAX_FACTORS = 60_000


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
        counts = np.zeros((len(self), len(units)), int)
        np.add.at(counts, self.of_columns, np.isfinite(column_widths(units)).T)
        return counts.T


@dataclass(frozen=True, eq=False)
class Background:
    """Equal groups of similar rows. A group stands for every combination of its players' values.

    So each player's values are stored sorted, and nothing says which of them made a row. The
    groups keep the broad correlations between columns.

    Attributes:
        values: Encoded, of shape (groups, values, encoded columns).
    """

    values: Floats

    @classmethod
    def draw(cls, X: Floats, ordinary: Ints, players: Players, units: Units) -> "Background":
        """Build the groups from a sample of the `ordinary` rows of X."""
        size = min(len(ordinary), _MAX_ROWS, max(_MAX_CELLS // X.shape[1], _MIN_GROUP_ROWS))
        groups = [X[np.random.default_rng(0).choice(ordinary, size, replace=False)]]
        factors = max(1, int(np.count_nonzero(players.read_by(units))))
        while 2 * len(groups) <= min(_MAX_GROUPS, size // _MIN_GROUP_ROWS, _MAX_FACTORS // factors):
            groups = [half for group in groups for half in _halves(group)]
        values = np.array(groups, np.float32)
        for player in range(len(players)):
            columns = players.of_columns == player
            block = values[:, :, columns]
            order = np.lexsort(block.transpose(2, 0, 1))
            values[:, :, columns] = np.take_along_axis(block, order[:, :, None], axis=1)
        return cls(values)


def ordinary_rows(y: Ints, classes: int, positive: int) -> Ints:
    """Return the positions of the rows that are not positive; with many classes, of all."""
    others = np.flatnonzero(y != positive)
    return others if classes == 2 and len(others) else np.arange(len(y))


def column_widths(units: Units) -> Floats:
    """Return the widths as (units, encoded columns), even where a unit has only one."""
    return np.broadcast_to(units.widths.reshape(len(units), -1), units.centers.shape)


def _halves(rows: Floats) -> tuple[Floats, Floats]:
    """Split the rows at the median of their first principal component."""
    scores = np.linalg.svd(rows - rows.mean(axis=0), full_matrices=False)[0][:, 0]
    order, half = np.argsort(scores, kind="stable"), len(rows) // 2
    return rows[order[:half]], rows[order[half : 2 * half]]
