import numpy as np
import pytest
from imblearn.metrics import geometric_mean_score
from sklearn.metrics import make_scorer
from sklearn.model_selection import StratifiedKFold, cross_val_score

import rbfflow
from rbfflow.builtin.designers.co2rbfn import (
    biased_mutation,
    credit,
    operator_probabilities,
    random_mutation,
)
from rbfflow.builtin.designers.evolution import Habitat
from rbfflow.plugin import Context, Rows, Units


def habitat_of(X, y):
    return Habitat(
        Rows(np.array(X, dtype=float), np.array(y), 2), None, Context(np.random.default_rng(0))
    )


def test_credit_on_a_worked_example():
    units = Units(np.array([[0.0], [1.0], [9.0], [20.0], [30.0]]), np.array([4.0, 2, 1, 1, 1]))
    weights = np.array([[1, -2], [1, 0], [4, 0], [9, 9], [0.5, 0]])
    held = np.array([10, 10, 1, 0, 10])
    inside, wrong = np.arange(10) < held[:, None], np.arange(10) < 2
    contribution, error, overlap = credit(units, weights, inside, wrong)
    few = 6.2 - np.sqrt(301 / 5 - 6.2**2)
    assert contribution == pytest.approx(np.array([2, 1, 4 / few, 0, 0.5]) / (4 / few))
    assert error == pytest.approx([0.2, 0.2, 1, 1, 0.2])
    assert overlap == pytest.approx([0.75, 0.5, 0, 0, 0])


def test_first_units_are_dealt_from_the_rarest_class():
    habitat = habitat_of([[0], [0], [0], [6]], [0, 0, 0, 1])
    units = habitat.first_units(3)
    assert [unit.center[0] for unit in units] == [6, 0, 6]
    assert [unit.width for unit in units] == [2, 2, 2]


def test_random_mutation_keeps_to_its_ranges():
    habitat = habitat_of(np.eye(8), [0, 1] * 4)
    mutants = [random_mutation(habitat.unit(np.zeros(8), 2.0), habitat) for _ in range(400)]
    moves = np.abs([mutant.center for mutant in mutants]) / 2
    resizes = np.abs([mutant.width / 2 - 1 for mutant in mutants])
    assert set(np.count_nonzero(moves, axis=1)) == {1, 2}
    assert np.mean(resizes > 0) == pytest.approx(1 / 8, abs=0.05)
    for changes in (moves[moves > 0], resizes[resizes > 0]):
        assert 0.05 <= changes.min() < changes.max() <= 0.25


@pytest.mark.parametrize(
    ("strangers", "low", "high"), [(1, 1.05, 1.25), (2, 1, 1), (3, 0.75, 0.95)]
)
def test_biased_mutation_follows_the_units_own_class(strangers, low, high):
    X = [[0.8], [1.5], [-1.5], [5]] + [[-0.5]] * strangers
    habitat = habitat_of(X, [1] * 4 + [0] * strangers)
    for _ in range(20):
        mutant = biased_mutation(habitat.unit(np.zeros(1), 1.0), 1, habitat)
        assert 0 < mutant.center[0] <= 0.5
        assert low <= mutant.width <= high


def test_with_lms_it_finds_the_rare_class_of_a_real_table():
    data = rbfflow.load("keel:ecoli3")
    model = rbfflow.RBFClassifier(designer="co2rbfn:generations=50", solver="lms", random_state=0)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    scorer = make_scorer(geometric_mean_score, pos_label="positive")
    assert cross_val_score(model, data.X, data.y, cv=folds, scoring=scorer).mean() > 0.8


def probabilities(a, e, o):
    return operator_probabilities(*np.array([[a], [e], [o]], dtype=float))[0]


@pytest.mark.parametrize(
    ("measures", "expected"),
    [
        ((1, 0, 0), [1 / 19, 6 / 19, 6 / 19, 6 / 19]),
        ((0, 1, 1), [3 / 7, 3 / 7, 1 / 14, 1 / 14]),
        ((0.5, 0.5, 0.5), [0.2, 0.4, 0.2, 0.2]),
    ],
)
def test_the_fuzzy_rules_on_worked_examples(measures, expected):
    assert probabilities(*measures) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("measures", np.random.default_rng(0).random((12, 3)))
def test_the_operators_follow_mamdani_inference_over_nine_rules(measures):
    grid = np.linspace(0, 1, 6001)
    L, ML, MH = (np.maximum(1 - 3 * np.abs(grid - peak), 0) for peak in (0, 1 / 3, 2 / 3))
    a, e, o = measures
    rules = [
        ([(a, 0), (e, 1), (o, 1)], [MH, MH, L, L]),
        ([(a, 0.5), (e, 0.5), (o, 0.5)], [ML, MH, ML, ML]),
        ([(a, 1), (e, 0), (o, 0)], [L, MH, MH, MH]),
    ]
    cut = [
        np.minimum(max(1 - 2 * abs(value - peak), 0), labels)
        for conditions, labels in rules
        for value, peak in conditions
    ]
    union = np.max(cut, axis=0)
    centroids = np.trapezoid(union * grid) / np.trapezoid(union)
    assert probabilities(*measures) == pytest.approx(centroids / centroids.sum(), abs=1e-6)
