"""A Parzen network, which suspects any row that lies where the largest class is thin.

The other members learn where the rare rows were. With few of them, the next may be of a new kind.
"""

import numpy as np

from rbfflow.builtin.designers.auto.blending import Member
from rbfflow.builtin.designers.auto.ridges import typical_distance
from rbfflow.builtin.solvers.ridge import held_out_classes
from rbfflow.plugin import HeldOut, Ints, Network, Rows, Units, balanced_sample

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
    return Member(network, HeldOut(held_out_classes(rows), outputs))


def _parzen(rows: Rows, largest: int, rng: np.random.Generator) -> tuple[Network, Ints]:
    """A network whose outputs are the classes' weighted densities, and the rows at its centers."""
    drawn = balanced_sample(rows.y, _UNITS, rng)
    centers = rows.take(drawn)
    width = typical_distance(rows.X, centers.X) / np.sqrt(_SHARPNESS)
    weights = np.where(np.arange(rows.n_classes) == largest, 1, _RARE_WEIGHT) / centers.counts
    units = Units(centers.X, np.full(centers.X.shape, width))
    return Network(units, centers.targets * weights, np.zeros(rows.n_classes)), drawn
