"""The local solver of Pérez-Godoy et al. (2014)."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.metrics.labels import gmean
from rbfflow.plugin import Context, Floats, Ints, Network, Problem, Solution

# Up to this many activations (64 MB) are kept between epochs; more are computed anew in each.
_KEPT_ACTIVATIONS = 8_000_000


@dataclass
class LMS(BaseEstimator):
    """Least mean squares: each row in turn corrects the weights of the units near it.

    e = t − Wᵀφ, then W += α·φeᵀ / max(‖φ‖, ‖φ‖²). KEEL divides by ‖φ‖, which diverges when many
    units respond, and the textbook by ‖φ‖², which explodes when none does.

    Args:
        rate: The learning rate α.
        epochs: Passes over the shuffled rows. One is made when going on from given weights.
        balanced: Whether a row's rate falls in proportion to the size of its class.
        bias: Whether each output has a constant term. The 2014 network has none.
    """

    rate: Annotated[float, Field(gt=0, lt=2)] = 0.3
    epochs: PositiveInt = 10
    balanced: bool = False
    bias: bool = False

    thread_safe: ClassVar[bool] = True

    def solve(self, problem: Problem, context: Context, start: Solution | None = None) -> Solution:
        rows = problem.rows
        rates = np.full(rows.n_classes, float(self.rate))
        if self.balanced:
            rates *= rows.totals.min() / rows.totals
        passes = self.epochs if start is None else 1
        epochs = (context.rng.permutation(len(rows)) for _ in range(passes))
        return descend(problem, context, start, epochs, rates, self.bias)


def descend(
    problem: Problem,
    context: Context,
    start: Solution | None,
    epochs: Iterable[Ints],
    rates: Floats,
    with_bias: bool,
) -> Solution:
    """Run LMS from `start`, or from zero. Each epoch lists the rows to learn from, in order."""
    from rbfflow.builtin.compiled import adapt

    rows, units, constant = problem.rows, problem.units, float(with_bias)
    weights = np.zeros((len(units), rows.n_classes)) if start is None else start.weights.copy()
    bias = start.bias.copy() if start is not None and with_bias else np.zeros(rows.n_classes)
    kept = problem.known_activations
    if kept is None and len(rows) * len(units) <= _KEPT_ACTIVATIONS:
        kept = problem.activations()
    if (sample_weight := rows.sample_weight) is not None:
        epochs = (_by_weight(order, sample_weight, context.rng) for order in epochs)
    for epoch, order in enumerate(epochs, start=1):
        if kept is not None:
            adapt(kept, rows.y, order, rates, weights, bias, constant)
        else:
            for part in np.array_split(order, 1 + len(order) * len(units) // _KEPT_ACTIVATIONS):
                activations = units.activations(rows.X[part])
                adapt(
                    activations, rows.y[part], np.arange(len(part)), rates, weights, bias, constant
                )
        if context.listener is not None:
            network = Network(units, weights, bias)
            outputs = network.outputs(rows.X) if kept is None else kept @ weights + bias
            score = gmean(rows.y, outputs.argmax(axis=1), sample_weight)
            context.report(epoch, gmean=score, units=len(units))
    return Solution(weights, bias)


def _by_weight(order: Ints, sample_weight: Floats, rng: np.random.Generator) -> Ints:
    """Redraw an epoch, so that each row comes up in proportion to its weight.

    To multiply the rate by the weight instead would make the rule diverge on a heavy row.
    """
    reached = sample_weight[order].cumsum()
    marks = (np.arange(len(order)) + rng.random()) * (reached[-1] / len(order))
    return rng.permutation(order[np.searchsorted(reached[:-1], marks, side="right")])
