"""What a network says of rows that come after all that it was trained on.

They all have the same position in time: the horizon. A network's value at one moment is mostly
that moment's accidents, so at the horizon each unit counts by its mean over the past instead.
"""

from collections.abc import Mapping

import numpy as np

from rbfflow.plugin import Floats, Network, Units

# Of a correction, in the column of the position: about a thousandth of the period.
_WIDTH = 0.002
_MOMENTS = 200
# In log-odds.
_NEGLIGIBLE = 1e-4


def with_forecast(network: Network, X: Floats, horizons: Mapping[int, float]) -> Network:
    """The network with corrections that are active only at the horizons of X's columns."""
    parts = [network, *(_corrections(network, X[:, j], j, end) for j, end in horizons.items())]
    units = Units(
        np.vstack([part.units.centers for part in parts]),
        np.vstack([part.units.widths for part in parts]),
    )
    return Network(units, np.vstack([part.weights for part in parts]), network.bias)


def _corrections(network: Network, times: Floats, column: int, horizon: float) -> Network:
    """A twin for each unit that reads the column, to make up its mean factor at the horizon."""
    centers, widths = network.units.centers, network.units.widths
    ranks = (np.arange(_MOMENTS) + 0.5) / _MOMENTS
    moments = np.append(np.quantile(times, ranks), horizon)[:, None]
    factors = np.exp(-(((moments - centers[:, column]) / widths[:, column]) ** 2))
    shortfalls = factors[:-1].mean(axis=0) - factors[-1]
    weights = shortfalls[:, None] * network.weights
    needed = abs(weights).max(axis=1) > _NEGLIGIBLE
    twins = Units(centers[needed], widths[needed])
    twins.centers[:, column], twins.widths[:, column] = horizon, _WIDTH
    return Network(twins, weights[needed], 0 * network.bias)
