from itertools import combinations

import numpy as np
import pytest

from rbfflow.builtin.designers import Random
from rbfflow.plugin import Context, Rows


def units_of(X, units):
    rows = Rows(X, np.arange(len(X)) % 2, 2)
    return Random(units).design(rows, None, Context(np.random.default_rng(0))).units


def test_centers_are_rows_and_the_width_half_their_mean_distance():
    X = np.random.default_rng(0).random((100, 3))
    units = units_of(X, 7)
    distances = [np.linalg.norm(a - b) for a, b in combinations(units.centers, 2)]
    assert len({*map(tuple, units.centers)} & {*map(tuple, X)}) == 7
    assert units.widths == pytest.approx([np.mean(distances) / 2] * 7)


def test_a_few_distinct_rows_are_found_among_many_copies():
    X = np.zeros((5000, 1))
    X[[17, 4000], 0] = 1, 2
    assert sorted(units_of(X, 10).centers[:, 0]) == [0, 1, 2]
