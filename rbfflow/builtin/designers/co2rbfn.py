"""The cooperative-competitive designer, after Pérez-Godoy et al. (2010)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt
from scipy.spatial.distance import cdist
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.evolution import (
    INSIDE,
    Habitat,
    Individual,
    Unit,
    columns_of,
    geometry_of,
    predict,
)
from rbfflow.plugin import Bools, Context, Design, Floats, Rows, Solution, Solver, Units

_REMOVE, _RANDOM_MUTATION, _BIASED_MUTATION, _NULL = range(4)

# The fuzzy rules' output labels, low to high, are triangles on [0, 1] that reach
# to their neighbors' peaks.
_L, _ML, _MH, _H = range(4)
_STEP = 1 / 3
_PEAKS = np.arange(4) * _STEP
# The label of each operator, for a unit that is poor, middling or good on a measure:
# its contribution a, its error e or its overlap o.
_RULES = np.array(
    [
        [_MH, _MH, _L, _L],  # a is L; e is H; o is H
        [_ML, _MH, _ML, _ML],  # a is M; e is M; o is M
        [_L, _MH, _MH, _MH],  # a is H; e is L; o is L
    ]
)
_CONCLUDES = np.eye(len(_PEAKS))[_RULES]


@dataclass
class CO2RBFN(BaseEstimator):
    """CO²RBFN: the units of one small network evolve, each judged by its share of the credit.

    In each generation the solver fits the weights, and fuzzy rules on each unit's contribution,
    error and overlap draw its fate: removal, a random or a biased mutation, or nothing. The
    network with the best training G-mean is returned with its weights. It is reconstructed from
    the literature, not checked against the paper's text.

    Args:
        units: How many units, and at least one for each class.
        generations: How many generations.
    """

    units: PositiveInt = 5
    generations: PositiveInt = 200

    thread_safe: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        habitat = Habitat(rows, solver, context)
        best = network = habitat.solve(habitat.first_units(habitat.size(self.units, "co2rbfn")))
        for generation in range(1, self.generations + 1):
            network = habitat.solve(*_offspring(network, habitat))
            if network.score >= best.score:
                best = network
            context.report(
                generation,
                gmean=max(network.score, 0),
                best_gmean=max(best.score, 0),
                units=len(best.units),
            )
        return habitat.design(best)


def _offspring(network: Individual, habitat: Habitat) -> tuple[list[Unit], Solution]:
    """Make the next generation's units, and the weights that its solver may start from."""
    rng, solution, score = habitat.rng, network.solution, network.score
    units, columns = list(network.units), columns_of(network.units)
    inside, wrong = columns > INSIDE, predict(columns, solution) != habitat.rows.y
    credits = credit(geometry_of(units), solution.weights, inside, wrong)
    odds = operator_probabilities(*credits)
    operators = (rng.random((len(units), 1)) > odds.cumsum(axis=1)[:, :-1]).sum(axis=1)

    # Mutants are judged first, while the network still has every unit that it was solved with.
    for i, operator in enumerate(operators):
        if operator == _RANDOM_MUTATION:
            mutant = random_mutation(units[i], habitat)
        elif operator == _BIASED_MUTATION:
            mutant = biased_mutation(units[i], int(solution.weights[i].argmax()), habitat)
        else:
            continue
        columns[i] = mutant.column
        if (mutant_score := habitat.score(predict(columns, solution))) >= score:
            units[i], score = mutant, mutant_score
        columns[i] = units[i].column

    removed = operators == _REMOVE
    for i in range(len(units)):
        if removed[i]:
            neglected = wrong & (columns.max(axis=0) <= INSIDE) if rng.random() < 0.5 else None
            units[i] = habitat.unit_on(neglected, beside=units)
            columns[i] = units[i].column
    return units, Solution(solution.weights * ~removed[:, None], solution.bias)


def credit(
    units: Units, weights: Floats, inside: Bools, wrong: Bools
) -> tuple[Floats, Floats, Floats]:
    """Rate each unit's contribution, error and overlap from 0 to 1. `inside` is (units, rows)."""
    held = inside.sum(axis=1)
    few = held.mean() - held.std()
    contribution = np.abs(weights).max(axis=1) * (
        np.minimum(held / few, 1) if few > 0 else held > 0
    )
    error = np.where(held > 0, inside[:, wrong].sum(axis=1) / np.maximum(held, 1), 1)
    nearness = np.maximum(1 - cdist(units.centers, units.centers) / units.widths[:, None], 0)
    return contribution / (contribution.max() or 1), error, np.minimum(nearness.sum(axis=1) - 1, 1)


def random_mutation(unit: Unit, habitat: Habitat) -> Unit:
    """Move up to a quarter of the coordinates by 5% to 25% of the width; at times change that."""
    rng, features = habitat.rng, len(unit.center)
    width = unit.width * (1 + habitat.changes(1)[0]) if rng.random() < 1 / features else unit.width
    moved = rng.permutation(features)[: rng.integers(1, max(features // 4, 1) + 1)]
    center = unit.center.copy()
    center[moved] += unit.width * habitat.changes(len(moved))
    return habitat.unit(center, width)


def biased_mutation(unit: Unit, its_class: int, habitat: Habitat) -> Unit:
    """Step toward the unit's own rows, and widen if that wins more of them than narrowing sheds."""
    rows, center = habitat.rows, unit.center
    own, inside = rows.y == its_class, unit.column > INSIDE
    own_inside = rows.X[own & inside]
    if len(own_inside):
        reach = habitat.rng.uniform(0, unit.width / 2)
        center = center + np.clip(own_inside.mean(axis=0) - center, -reach, reach)
    own_in_ring = np.count_nonzero(own & (unit.column > INSIDE**4)) - len(own_inside)
    strangers_inside = np.count_nonzero(inside) - len(own_inside)
    change = np.sign(own_in_ring - strangers_inside) * abs(habitat.changes(1)[0])
    return habitat.unit(center, unit.width * (1 + change))


def operator_probabilities(contribution: Floats, error: Floats, overlap: Floats) -> Floats:
    """Apply the fuzzy rules to measures in [0, 1], for probabilities as (units, operators)."""
    merits = np.array([contribution, 1 - error, 1 - overlap])
    memberships = np.maximum(1 - 2 * np.abs(merits[..., None] - [0, 0.5, 1]), 0)
    strengths = memberships.max(axis=0)
    heights = (strengths[:, :, None, None] * _CONCLUDES).max(axis=1)
    centroids = _centroid(heights)
    return centroids / centroids.sum(axis=1, keepdims=True)


def _centroid(heights: Floats) -> Floats:
    """Compute the exact centroid of the union of the output labels, each cut off at its height.

    The union is the labels' sum less what neighbors share: a triangle half as high between them.
    """
    areas = _STEP * heights * (2 - heights) * [0.5, 1, 1, 0.5]
    # The outer labels are half triangles, which lean inward from their peaks.
    lean = _STEP**2 * (1 - (1 - heights) ** 3) / 6 @ [1, 0, 0, -1]
    lower = np.minimum(np.minimum(heights[..., 1:], heights[..., :-1]), 0.5)
    shared = _STEP * lower * (1 - lower)
    moment = areas @ _PEAKS + lean - shared @ (_PEAKS[1:] - _STEP / 2)
    return moment / (areas.sum(axis=-1) - shared.sum(axis=-1))
