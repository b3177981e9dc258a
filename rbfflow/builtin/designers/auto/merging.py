"""One network in place of the mean of several, with a fraction of their units.

Networks that were grown on the same table have many units nearly in common, and scoring would pay
for each. So units are selected forward until they reproduce the mean's logits, where those matter.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from rbfflow.builtin.designers.auto import loops
from rbfflow.builtin.designers.auto.growth import Grown, GrowthRows
from rbfflow.plugin import Floats

# The logits are compared on this many rows for each unit, within these bounds.
_ROWS_PER_UNIT, _FEWEST_ROWS, _MOST_ROWS = 4, 1_024, 4_096
# A unit is kept if it lowers the logits' mean squared error by this much.
_LEAST_GAIN = 4e-5
# On the squared change in a weight, which keeps near twins from canceling each other.
_PENALTY = 2.5e-4
# What every row counts for at least, beside the mean. Ranks matter among sure rows too.
_LEAST_DOUBT = 0.1


def mean_of(committee: list[Grown]) -> Grown:
    """Return the network whose logits are the mean of these networks'."""
    units = reduce(Grown.joined, (grown.take(np.arange(1, len(grown))) for grown in committee))
    bias = np.sum([grown.weights[:1] for grown in committee], axis=0)
    whole = replace(committee[0].take(np.arange(1)), weights=bias).joined(units)
    return replace(whole, weights=whole.weights / len(committee))


def merged(means: list[Grown], sample: GrowthRows) -> list[Grown]:
    """Reduce each of these networks, whose logits add up, to the units that it needs."""
    size = np.clip(_ROWS_PER_UNIT * max(map(len, means)), _FEWEST_ROWS, _MOST_ROWS)
    some = sample.take(np.arange(min(len(sample), size)))
    p = np.sum([mean.logits(some.X) for mean in means], axis=0)
    loops.softmax(p)
    doubt = some.weights * (p * (1 - p)).max(axis=0)
    doubt += _LEAST_DOUBT * doubt.mean()
    return [_reduced(mean, some.X, doubt / doubt.sum()) for mean in means]


def _reduced(grown: Grown, X: Floats, row_weights: Floats) -> Grown:
    centered = grown.activations(X, 0, X.shape[1])[1:]
    # The bias is always kept, so only what varies about the means has to be reproduced.
    centered -= (means := centered @ row_weights)[:, None]
    centered *= np.sqrt(row_weights)
    gram, weights = centered @ centered.T, grown.weights[1:]
    pulls, favor = gram @ weights, np.ones(len(gram))
    kept = loops.select(
        gram, pulls.copy(), favor, grown.signs[1:], _PENALTY, len(gram), _LEAST_GAIN
    )
    matrix = gram[np.ix_(kept, kept)] + _PENALTY * np.eye(len(kept))
    refitted = np.linalg.solve(matrix, pulls[kept] + _PENALTY * weights[kept])
    bias = grown.weights[0] + means @ weights - means[kept] @ refitted
    return replace(grown.take(np.append(0, 1 + kept)), weights=np.vstack([bias, refitted]))
