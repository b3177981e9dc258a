"""The scored rows that a threshold and a calibration are fitted on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rbfflow.core.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Evidence:
    """A network's outputs for a sample of the original rows.

    Attributes:
        counts: The rows of each class in the whole, before any sampling or resampling.
    """

    y: Ints
    outputs: Floats
    counts: Ints

    @cached_property
    def sampled(self) -> Ints:
        """The rows of each class that are here."""
        return np.bincount(self.y, minlength=len(self.counts))

    @cached_property
    def weights(self) -> Floats:
        """How many rows of the whole each row stands for."""
        return (self.counts / np.maximum(self.sampled, 1))[self.y]


def leads(outputs: Floats) -> Floats:
    """How far each class's output is above the best of the others'."""
    if outputs.shape[1] == 2:
        return outputs - outputs[:, ::-1]
    second, first = np.partition(outputs, -2, axis=1)[:, -2:].T[:, :, None]
    return outputs - np.where(outputs == first, second, first)
