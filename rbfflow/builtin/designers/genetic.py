"""The Pittsburgh genetic designer, after Pérez-Godoy, Rivera, Carmona and del Jesus (2014)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt
from sklearn.base import BaseEstimator

from rbfflow.builtin.designers.evolution import INSIDE, Habitat, Individual, Unit, columns_of
from rbfflow.plugin import Bools, Context, Design, Floats, Rows, Solution, Solver

_Probability = Annotated[float, Field(ge=0, le=1)]

# A network before it is solved: its units, each with the weights that it inherits.
_Genome = dict[Unit, Floats]


@dataclass
class Genetic(BaseEstimator):
    """A genetic algorithm in which each individual is a whole network, solved by the solver.

    Fitness is the training G-mean, with ties to the smaller network, and the fittest is returned
    with its weights. It is reconstructed from the literature, not checked against the paper's text.

    Args:
        units: The most units in a network. The fewest is one for each class.
        population: How many networks.
        generations: How many generations.
        tournament: A parent is the fittest of this many networks, drawn at random.
        crossover: The probability that two parents swap random subsets of their units.
        mutation: The probability that a fifth of a child's units are deleted, added or changed.
    """

    units: PositiveInt = 10
    population: Annotated[int, Field(ge=2)] = 40
    generations: PositiveInt = 200
    tournament: PositiveInt = 3
    crossover: _Probability = 0.6
    mutation: _Probability = 0.1

    thread_safe: ClassVar[bool] = True

    def design(self, rows: Rows, solver: Solver, context: Context) -> Design:
        habitat = Habitat(rows, solver, context)
        breeder = Breeder(habitat, habitat.size(self.units, "genetic"))
        sizes = context.rng.integers(rows.n_classes, breeder.most + 1, self.population)
        ranked = _ranked([habitat.solve(habitat.first_units(size)) for size in sizes])
        for generation in range(1, self.generations + 1):
            ranked = _ranked([ranked[0], *self._children(ranked, breeder)])
            context.report(generation, gmean=max(ranked[0].score, 0), units=len(ranked[0].units))
        return habitat.design(ranked[0])

    def _children(self, ranked: list[Individual], breeder: "Breeder") -> list[Individual]:
        """Breed all of the next generation but its elite."""
        habitat, rng, count = breeder.habitat, breeder.habitat.rng, len(ranked) - 1
        inherited = [dict(zip(one.units, one.solution.weights, strict=True)) for one in ranked]
        parents = rng.integers(len(ranked), size=(count, self.tournament)).min(axis=1)
        genomes = [inherited[parent] for parent in parents]
        for i in 2 * np.flatnonzero(rng.random(count // 2) < self.crossover):
            genomes[i : i + 2] = breeder.cross(genomes[i], genomes[i + 1])
        for i in np.flatnonzero(rng.random(count) < self.mutation):
            genomes[i] = breeder.mutate(genomes[i])

        # A child with the same units as a living network is that network, and is not solved again.
        known = {frozenset(one.units): one for one in reversed(ranked)}
        children = []
        for genome, parent in zip(genomes, parents, strict=True):
            if (units := frozenset(genome)) not in known:
                start = Solution(np.array([*genome.values()]), ranked[parent].solution.bias)
                known[units] = habitat.solve([*genome], start)
            children.append(known[units])
        return children


@dataclass(frozen=True)
class Breeder:
    """Crossover and the six mutations. All keep a network between one unit a class and `most`."""

    habitat: Habitat
    most: int

    def cross(self, first: _Genome, second: _Genome) -> tuple[_Genome, _Genome]:
        """Give both children the units that the parents share, and deal the others at random."""
        if first.keys() == second.keys():
            return first, second
        rng, fewest = self.habitat.rng, self.habitat.rows.n_classes
        shared = [unit for unit in first if unit in second]
        pool = [(unit, weights) for unit, weights in (first | second).items() if unit not in shared]
        rng.shuffle(pool)
        least = max(0, fewest - len(shared), len(pool) + len(shared) - self.most)
        cut = rng.integers(least, len(pool) - least + 1)
        return (
            {unit: first[unit] for unit in shared} | dict(pool[:cut]),
            {unit: second[unit] for unit in shared} | dict(pool[cut:]),
        )

    def mutate(self, genome: _Genome) -> _Genome:
        """Apply one of the mutations, drawn at random, to a fifth of the units."""
        mutations: list[Callable[[_Genome, int], _Genome]] = [
            self.delete_at_random,
            self.delete_weakest,
            self.insert_at_random,
            self.insert_on_uncovered,
            self.shift_centers,
            self.rescale_widths,
        ]
        mutation = mutations[self.habitat.rng.integers(len(mutations))]
        return mutation(genome, max(round(len(genome) / 5), 1))

    def delete_at_random(self, genome: _Genome, count: int) -> _Genome:
        return self._without(genome, self._draw(genome, count))

    def delete_weakest(self, genome: _Genome, count: int) -> _Genome:
        weakest = sorted(genome, key=lambda unit: np.abs(genome[unit]).max())
        return self._without(genome, weakest[:count])

    def insert_at_random(self, genome: _Genome, count: int) -> _Genome:
        return self._with_more(genome, count, None)

    def insert_on_uncovered(self, genome: _Genome, count: int) -> _Genome:
        return self._with_more(genome, count, columns_of([*genome]).max(axis=0) <= INSIDE)

    def shift_centers(self, genome: _Genome, count: int) -> _Genome:
        """Move each coordinate, so that the center goes 5% to 25% of the width in all."""
        genome = dict(genome)
        for unit in self._draw(genome, count):
            shift = self.habitat.changes(len(unit.center)) * unit.width / np.sqrt(len(unit.center))
            genome[self.habitat.unit(unit.center + shift, unit.width)] = genome.pop(unit)
        return genome

    def rescale_widths(self, genome: _Genome, count: int) -> _Genome:
        genome, drawn = dict(genome), self._draw(genome, count)
        for unit, change in zip(drawn, self.habitat.changes(count), strict=True):
            genome[self.habitat.unit(unit.center, unit.width * (1 + change))] = genome.pop(unit)
        return genome

    def _draw(self, genome: _Genome, count: int) -> list[Unit]:
        units = [*genome]
        return [units[i] for i in self.habitat.rng.permutation(len(units))[:count]]

    def _without(self, genome: _Genome, doomed: list[Unit]) -> _Genome:
        doomed = doomed[: len(genome) - self.habitat.rows.n_classes]
        return {unit: weights for unit, weights in genome.items() if unit not in doomed}

    def _with_more(self, genome: _Genome, count: int, wanted: Bools | None) -> _Genome:
        room = min(count, self.most - len(genome))
        added = [self.habitat.unit_on(wanted, beside=[*genome]) for _ in range(room)]
        return genome | dict.fromkeys(added, np.zeros(self.habitat.rows.n_classes))


def _ranked(population: list[Individual]) -> list[Individual]:
    """Sort the fittest first. Among equals the order stays, so an elite keeps its place."""
    return sorted(population, key=lambda one: (-one.score, len(one.units)))
