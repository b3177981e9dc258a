from collections import Counter

import numpy as np
import pytest

from rbfflow.builtin.designers import Genetic
from rbfflow.builtin.designers.evolution import Habitat
from rbfflow.builtin.designers.genetic import Breeder
from rbfflow.builtin.solvers import Weighted
from rbfflow.plugin import Context, Rows

ROWS = Rows(np.r_[np.linspace(0, 1, 30), 9, 9.5][:, None], np.repeat([0, 1], [30, 2]), 2)


@pytest.fixture
def breeder():
    return Breeder(Habitat(ROWS, None, Context(np.random.default_rng(0))), most=6)


def genome_of(breeder, size):
    return {breeder.habitat.unit(np.array([i / 5]), 1.0): np.array([i, -i]) for i in range(size)}


def test_crossover_deals_out_the_parents_units_within_the_size_limits(breeder):
    first = genome_of(breeder, 5)
    second = genome_of(breeder, 3) | dict([*first.items()][:1])
    sizes = set()
    for _ in range(50):
        one, other = breeder.cross(first, second)
        assert Counter([*one, *other]) == Counter([*first, *second])
        sizes.add(len(one))
    assert sizes == {3, 4, 5, 6}


@pytest.mark.parametrize(("size", "sizes"), [(2, {2, 3}), (4, {3, 4, 5}), (6, {5, 6})])
def test_mutation_keeps_the_size_limits_and_spares_the_parent(breeder, size, sizes):
    genome = genome_of(breeder, size)
    before = [*genome]
    assert {len(breeder.mutate(genome)) for _ in range(60)} == sizes
    assert [*genome] == before


def test_the_guided_mutations_choose_the_weakest_unit_and_an_uncovered_row(breeder):
    genome = genome_of(breeder, 4)
    assert [*breeder.delete_weakest(genome, 1)] == [*genome][1:]
    assert all([*breeder.insert_on_uncovered(genome, 1)][-1].center >= 9 for _ in range(10))


def test_the_elite_never_worsens_and_ties_go_to_the_smaller_network():
    reports = {}
    context = Context(np.random.default_rng(0), reports.__setitem__)
    design = Genetic(generations=40, population=6, mutation=0.5).design(ROWS, Weighted(), context)
    fitness = [(values["gmean"], -values["units"]) for values in reports.values()]
    assert fitness == sorted(fitness)
    assert (fitness[-1], len(design.units)) == ((1, -2), 2)
