"""What the evolutionary designers share: first units, and networks solved and scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rbfflow.builtin.designers.geometry import average_width
from rbfflow.plugin import (
    Bools,
    Context,
    Design,
    Floats,
    Ints,
    Problem,
    Rows,
    Solution,
    Solver,
    Units,
    note,
)

# A row is inside a unit when it is nearer than the width, where the activation is 1/e.
INSIDE = float(np.exp(-1))


@dataclass(frozen=True, eq=False)
class Unit:
    """One unit, with its activation on every row, which is therefore computed only once."""

    center: Floats
    width: float
    column: Floats


@dataclass(frozen=True, eq=False)
class Individual:
    """A network, and its score on the training rows."""

    units: tuple[Unit, ...]
    solution: Solution
    score: float


class Habitat:
    """The rows and the solver that networks evolve with."""

    def __init__(self, rows: Rows, solver: Solver, context: Context) -> None:
        # Without its inner folds, a solver that tunes itself does so in closed form at each call.
        self.rows = replace(rows, inner_folds=None)
        self.rng = context.rng
        self._tuning_is_honest = rows.inner_folds is None
        self._solver = solver
        self._context = context.quiet()
        rarest_first = np.argsort(rows.counts, kind="stable")
        self._members = [np.flatnonzero(rows.y == k) for k in rarest_first]

    def size(self, units: int, designer: str) -> int:
        """Return the option `units`, raised with a note to one for each class."""
        if units < self.rows.n_classes:
            note(
                f"The designer {designer!r} took one unit for each class, more than units={units}."
            )
        return max(units, self.rows.n_classes)

    def unit(self, center: Floats, width: float) -> Unit:
        column = Units(center[None], np.array([width])).activations(self.rows.X)[:, 0]
        return Unit(center, width, column)

    def first_units(self, count: int) -> list[Unit]:
        """Place units on random rows, dealt to the classes in turn from the rarest."""
        dealt = [self.rng.choice(self._members[i % len(self._members)]) for i in range(count)]
        centers = self.rows.X[dealt]
        width = average_width(centers, self.rows.X)
        return [self.unit(center, width) for center in centers]

    def unit_on(self, wanted: Bools | None, beside: Sequence[Unit]) -> Unit:
        """Place a unit of the others' mean width on a random wanted row, or on any if none is."""
        if wanted is not None and wanted.any():
            row = self.rng.choice(np.flatnonzero(wanted))
        else:
            row = self.rng.integers(len(self.rows))
        return self.unit(self.rows.X[row], sum(unit.width for unit in beside) / len(beside))

    def changes(self, count: int) -> Floats:
        """Draw relative changes of 5% to 25%, up or down."""
        draws = self.rng.uniform(-0.2, 0.2, count)
        return draws + np.copysign(0.05, draws)

    def solve(self, units: Sequence[Unit], start: Solution | None = None) -> Individual:
        """Fit these units' weights with the solver, and score the network."""
        columns = columns_of(units)
        problem = Problem(self.rows, geometry_of(units), columns.T)
        solution = self._solver.solve(problem, self._context, start)
        return Individual(tuple(units), solution, self.score(predict(columns, solution)))

    def score(self, predicted: Ints) -> float:
        """Return the G-mean, less one for each class that is never found.

        Among many classes the G-mean itself can be zero for every network, and guide no search.
        """
        rows = self.rows
        right = predicted == rows.y
        found = right if rows.sample_weight is None else right * rows.sample_weight
        recalls = np.bincount(rows.y, found) / rows.totals
        missed = len(recalls) - np.count_nonzero(recalls)
        return float((recalls ** (1 / len(recalls))).prod() - missed)

    def design(self, best: Individual) -> Design:
        """Return the best network's units, with its weights unless they must be tuned anew."""
        units = geometry_of(best.units)
        if best.solution.held_out is not None and not self._tuning_is_honest:
            return Design(units)
        # The search has seen every row, so none of them is held out any longer.
        return Design(units, replace(best.solution, held_out=None))


def columns_of(units: Sequence[Unit]) -> Floats:
    """Stack the units' activations, as (units, rows)."""
    return np.array([unit.column for unit in units])


def geometry_of(units: Sequence[Unit]) -> Units:
    return Units(
        np.array([unit.center for unit in units]), np.array([unit.width for unit in units])
    )


def predict(columns: Floats, solution: Solution) -> Ints:
    """Return the class with the largest output, for each row."""
    outputs = solution.weights.T @ columns + solution.bias[:, None]
    # argmax along so short an axis takes ten times as long as one comparison.
    return (
        (outputs[1] > outputs[0]).astype(np.intp) if len(outputs) == 2 else outputs.argmax(axis=0)
    )
