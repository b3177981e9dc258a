"""Which classes a metric can speak of, for rows that may lack some."""

import numpy as np

from rbfflow.plugin import Predictions


def has_two_classes(predictions: Predictions) -> bool:
    """Whether the rows are of more than one class."""
    return bool((predictions.truth != predictions.truth[:1]).any())


def scored_classes(predictions: Predictions) -> list[int]:
    """The classes to score against the rest: the positive one of two, or all that have a row."""
    if len(predictions.classes) == 2:
        return [predictions.positive]
    return np.flatnonzero(np.bincount(predictions.truth)).tolist()
