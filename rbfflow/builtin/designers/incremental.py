"""The incremental designer, after Pérez-Godoy et al. (2014): a resource-allocating network."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.geometry import SHORTEST
from rbfflow.builtin.metrics.labels import gmean
from rbfflow.plugin import Context, Design, Floats, Network, Rows, Solver, Units, note

# A point on the progress curve costs a pass over the rows, so one is made every so many units.
_REPORT_EVERY = 10


@dataclass
class Incremental(BaseEstimator):
    """RAN: add a unit at each row that is both badly predicted and far from every center.

    Any other badly predicted row adapts the nearest unit. It ends after a whole pass over the rows
    adds nothing. The rules and defaults are KEEL's, with a cap on the units.

    Args:
        units: The most units.
        epsilon: A row is badly predicted when an output is off by more than this.
        delta: How far is far, as a share of the features' typical range. It decays to a tenth.
        rate: The learning rate α of the weights and centers.
    """

    units: PositiveInt = 200
    epsilon: Annotated[float, Field(ge=0, lt=1)] = 0.1
    delta: PositiveFloat = 0.5
    rate: Annotated[float, Field(gt=0, le=1)] = 0.3

    thread_safe: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        from rbfflow.builtin.compiled import learn_until_novel

        # δ and the centers' step are lengths, set for features that span 0 to 1.
        scale = _typical_range(rows.X)
        X = np.ascontiguousarray(rows.X / scale)
        room = min(self.units, len(rows))
        centers, sigmas = np.zeros((room, X.shape[1])), np.ones(room)
        weights = np.zeros((room, rows.n_classes))
        size, delta, grew = 0, float(self.delta), True
        while grew:
            order, before = context.rng.permutation(len(rows)), size
            size, delta = learn_until_novel(
                X,
                rows.y,
                order,
                centers,
                sigmas,
                weights,
                size,
                float(self.epsilon),
                float(self.rate),
                delta,
                self.delta / 10,
            )
            grew = size > before
            units = Units(scale * centers[:size], scale * np.sqrt(2) * sigmas[:size])
            if context.listener is not None and (not grew or size % _REPORT_EVERY == 1):
                outputs = Network(units, weights[:size], np.zeros(rows.n_classes)).outputs(rows.X)
                score = gmean(rows.y, outputs.argmax(axis=1), rows.sample_weight)
                context.report(before + 1, gmean=score, units=size)
        if size == self.units:
            note(f"The designer 'incremental' stopped growing at its cap, units={self.units}.")
        return Design(units)


def _typical_range(X: Floats) -> float:
    """Return the root mean square range of the features that vary: 1 after min-max scaling."""
    ranges = np.ptp(X, axis=0)
    ranges = ranges[ranges > SHORTEST]
    return float(np.sqrt(np.mean(ranges**2))) if len(ranges) else 1.0
