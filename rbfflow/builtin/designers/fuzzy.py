"""CO²RBFN's Mamdani system, which turns a unit's credit into the odds of each operator."""

import numpy as np

from rbfflow.plugin import Floats

REMOVE, RANDOM_MUTATION, BIASED_MUTATION, NULL = range(4)

# The output labels are triangles on [0, 1], each reaching to its neighbors' peaks.
_L, _ML, _MH, _H = range(4)
_STEP = 1 / 3
_PEAKS = np.arange(4) * _STEP

# The label of each operator, for a unit that is poor, middling or good on a measure.
_RULES = np.array(
    [
        [_MH, _MH, _L, _L],  # a is L; e is H; o is H
        [_ML, _MH, _ML, _ML],  # a is M; e is M; o is M
        [_L, _MH, _MH, _MH],  # a is H; e is L; o is L
    ]
)
_CONCLUDES = np.eye(len(_PEAKS))[_RULES]


def operator_probabilities(contribution: Floats, error: Floats, overlap: Floats) -> Floats:
    """Each operator's probability, of shape (units, operators), for measures in [0, 1]."""
    merits = np.array([contribution, 1 - error, 1 - overlap])
    memberships = np.maximum(1 - 2 * np.abs(merits[..., None] - [0, 0.5, 1]), 0)
    strengths = memberships.max(axis=0)
    heights = (strengths[:, :, None, None] * _CONCLUDES).max(axis=1)
    centroids = _centroid(heights)
    return centroids / centroids.sum(axis=1, keepdims=True)


def _centroid(heights: Floats) -> Floats:
    """The exact centroid of the union of the output labels, each cut off at its height.

    The union is the labels' sum less what neighbors share: a triangle half as high between them.
    """
    areas = _STEP * heights * (2 - heights) * [0.5, 1, 1, 0.5]
    # The outer labels are half triangles, which lean inward from their peaks.
    lean = _STEP**2 * (1 - (1 - heights) ** 3) / 6 @ [1, 0, 0, -1]
    lower = np.minimum(np.minimum(heights[..., 1:], heights[..., :-1]), 0.5)
    shared = _STEP * lower * (1 - lower)
    moment = areas @ _PEAKS + lean - shared @ (_PEAKS[1:] - _STEP / 2)
    return moment / (areas.sum(axis=-1) - shared.sum(axis=-1))
