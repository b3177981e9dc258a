"""A Parzen network, which suspects any row that lies where the largest class is thin.

The other members learn where the rare rows were. With few of them, the next may be of a new kind.
"""

import numpy as np

from rbfflow.builtin.designers.auto.blending import Member
from rbfflow.builtin.designers.auto.ridges import typical_distance
from rbfflow.builtin.designers.auto.sampling import held_out_rows
from rbfflow.plugin import Ints, Network, Rows, Units, balanced_sample

_UNITS = 250
# The exponent at the typical distance.
_SHARPNESS = 4
# What a rare class's density counts for, beside the largest class's.
_RARE_WEIGHT = 0.2


def density_member(rows: Rows, largest: int, rng: np.random.Generator) -> Member:
    """The network of these rows, judged by leave-one-out or on their inner folds."""
    network, centers = _parzen(rows, largest, rng)
    if rows.inner_folds is None:
        outputs = network.outputs(rows.X)
        outputs[centers] -= network.weights
    else:
        outputs = np.vstack(
            [_parzen(f.train, largest, rng)[0].outputs(f.held_out.X) for f in rows.inner_folds]
        )
    return Member.judged_on(held_out_rows(rows), network, outputs)


def _parzen(rows: Rows, largest: int, rng: np.random.Generator) -> tuple[Network, Ints]:
    """A network whose outputs are the classes' weighted densities, and the rows at its centers."""
    drawn = balanced_sample(rows.y, _UNITS, rng)
    centers = rows.take(drawn)
    read = ~np.isin(np.arange(rows.X.shape[1]), list(rows.horizons))
    width = typical_distance(rows.X, centers.X, 1.0 * read) / np.sqrt(_SHARPNESS)
    weights = np.where(np.arange(rows.n_classes) == largest, 1, _RARE_WEIGHT)
    shares = centers.targets * centers.weights[:, None] / len(centers)
    units = Units(centers.X, np.tile(np.where(read, width, np.inf), (len(centers), 1)))
    return Network(units, shares * weights, np.zeros(rows.n_classes)), drawn
