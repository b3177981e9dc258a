from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from threadpoolctl import threadpool_limits

from rbfflow import RBFClassifier
from rbfflow.builtin.designers import Auto
from rbfflow.builtin.designers.auto import bagging, designer, ridges
from rbfflow.builtin.solvers import Ridge, Weighted
from rbfflow.data.errors import Note
from rbfflow.plugin import Context, InnerFold, Network, Problem, Rows, Solution, Units


def design(rows, solver=None, listener=None, **options):
    context = Context(np.random.default_rng(0), listener)
    return Auto(**options).design(rows, solver or Ridge(), context)


def outputs(result, X):
    return Network(result.units, result.solution.weights, result.solution.bias).outputs(X)


def corner(count, features=20, seed=0):
    """The rare class fills a corner of two features. The others are irrelevant."""
    X = np.random.default_rng(seed).uniform(-1, 1, (count, features))
    return Rows(X, ((X[:, 0] > 0.4) & (X[:, 1] < -0.4)).astype(int), 2)


def overlapping(count, classes=2, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.choice(classes, count, p=np.append(0.85, np.full(classes - 1, 0.15 / (classes - 1))))
    return Rows(rng.normal(size=(count, 5)) + 1.5 * np.eye(5)[y], y, classes)


def test_it_finds_a_sharp_corner_among_more_features_than_it_grows_on():
    fresh = corner(2_000, features=300, seed=1)
    result = design(corner(800, features=300))
    assert roc_auc_score(fresh.y, outputs(result, fresh.X)[:, 1]) > 0.99
    features_read = np.isfinite(result.units.widths).sum(axis=1)
    assert features_read.min() == 1


def test_it_finds_features_that_act_only_together():
    def checkered(seed):
        X = np.random.default_rng(seed).uniform(-1, 1, (3_000, 20))
        return Rows(X, (X[:, 0] * X[:, 1] > 0.4).astype(int), 2)

    fresh = checkered(1)
    assert roc_auc_score(fresh.y, outputs(design(checkered(0)), fresh.X)[:, 1]) > 0.99


def test_growth_gets_the_relevant_features_though_the_first_ridge_network_is_best(monkeypatch):
    def first_is_best(*arguments, **keywords):
        first, *rest = ridges.ridge_members(*arguments, **keywords)
        return [replace(first, held_out=rest[-1].held_out)] * 5 + [rest[-1]]

    monkeypatch.setattr(designer, "ridge_members", first_is_best)
    monkeypatch.setattr(bagging, "_MAX_FEATURES", 4)
    rows = corner(600)
    read = np.isfinite(design(replace(rows, X=rows.X[:, ::-1])).units.widths)
    assert read[read.sum(axis=1) <= 4, -2:].any(axis=0).all()


def test_many_classes_come_near_the_bayes_rule():
    fresh = overlapping(5_000, classes=4, seed=1)
    predicted = outputs(design(overlapping(1_500, classes=4)), fresh.X).argmax(axis=1)
    bayes = balanced_accuracy_score(fresh.y, fresh.X[:, :4].argmax(axis=1))
    assert balanced_accuracy_score(fresh.y, predicted) > bayes - 0.04


def test_held_out_outputs_foretell_those_of_fresh_rows():
    result, fresh = design(overlapping(1_500)), overlapping(10_000, seed=1)
    held_out = result.solution.held_out
    foretold = roc_auc_score(held_out.y, held_out.outputs @ [-1, 1])
    found = roc_auc_score(fresh.y, outputs(result, fresh.X) @ [-1, 1])
    assert foretold == pytest.approx(found, abs=0.03)


def test_copies_within_a_group_do_not_flatter_the_probabilities():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(150), 4)
    X, y = rng.normal(size=(150, 4))[groups], (np.arange(150) % 5 == 0)[groups]
    fresh = rng.normal(size=(1_000, 4))
    grouped = RBFClassifier(split="random", random_state=0).fit(X, y, groups=groups)
    ungrouped = RBFClassifier(split="random", random_state=0).fit(X, y)
    assert (
        grouped.predict_proba(fresh)[:, 1].std() < 0.1 < ungrouped.predict_proba(fresh)[:, 1].std()
    )


def test_a_seed_repeats_a_large_fit_on_any_number_of_threads(monkeypatch):
    # The limits are lowered so that a small table is sampled and threaded like a large one.
    monkeypatch.setattr(designer, "_MAX_ROWS", 500)
    monkeypatch.setattr(bagging, "_MANY_ROWS", 100)
    rows, results = corner(1_000, features=3), []
    for threads in (1, 2):
        with threadpool_limits(threads):
            results.append(design(rows))
    np.testing.assert_array_equal(results[0].solution.weights, results[1].solution.weights)
    judged = np.bincount(results[0].solution.held_out.y)
    assert judged[0] < rows.counts[0]
    assert judged[1] == rows.counts[1]


@pytest.mark.parametrize("units", [1, 7, 130])
@pytest.mark.parametrize("rows", [300, 2_000])
def test_units_is_the_size_of_the_network(units, rows):
    assert len(design(corner(rows), units=units).units) == units


@pytest.mark.parametrize("units", [None, 30])
@pytest.mark.parametrize("folded", [False, True])
def test_the_heavier_rows_decide_and_held_out_rows_keep_their_weights(units, folded):
    rng = np.random.default_rng(0)
    X, heavy = rng.normal(size=(600, 3)), np.arange(600) % 2 == 0
    y = (np.where(heavy, X[:, 0], -X[:, 0]) > 1).astype(int)
    rows = Rows(X, y, 2, sample_weight=np.where(heavy, 1.95, 0.05))
    if folded:
        first, second = (rows.take(part) for part in np.split(np.arange(600), 2))
        rows = replace(rows, inner_folds=[InnerFold(second, first), InnerFold(first, second)])
    result = design(rows, units=units)
    assert roc_auc_score(X[:, 0] > 1, outputs(result, X) @ [-1, 1]) > 0.98
    np.testing.assert_array_equal(result.solution.held_out.sample_weight, rows.sample_weight)


def test_the_grown_networks_learn_from_rows_that_no_inner_fold_trains_on():
    """As the latest rows are, in time order."""
    rows = corner(2_400, features=3)
    fold = InnerFold(rows.take(np.arange(600)), rows.take(np.arange(600, 2_400)))

    def grown(y):
        whole = replace(rows, y=y, inner_folds=[fold])
        guide = Network(Units(np.zeros((1, 3)), np.ones(1)), np.zeros((1, 2)), np.zeros(2))
        context = Context(np.random.default_rng(0))
        [member] = bagging.grown_members(whole, whole, None, guide, np.arange(3), context)
        return member.network.outputs(rows.X[rows.y == 0]) @ [-1, 1], member.held_out.outputs

    usual, judged = grown(rows.y)
    shifted, judged_again = grown(np.where(np.arange(2_400) < 2_000, rows.y, 1))
    assert shifted.mean() > usual.mean() + 1
    np.testing.assert_array_equal(judged, judged_again)


def test_a_given_penalty_gives_the_ridge_solution_for_those_units():
    rows, ridge = overlapping(200), Ridge(penalty=0.05)
    result = design(rows, ridge)
    expected = ridge.solve(Problem(rows, result.units), Context(np.random.default_rng(0)))
    np.testing.assert_allclose(result.solution.weights, expected.weights, atol=1e-6)


def test_another_solver_is_left_to_fit_the_weights():
    with pytest.warns(Note, match="one small network"):
        assert design(overlapping(200), Weighted()).solution is None


class Renamed(Ridge):
    pass


class Deferring:
    defers = True

    def solve(self, problem, context, start=None):
        raise AssertionError


@pytest.mark.parametrize("solver", [Renamed(), Deferring()])
def test_any_solver_that_defers_gets_the_blend(solver):
    rows = overlapping(200)
    found, expected = (
        RBFClassifier(solver=s, threshold="gmean", random_state=0) for s in (solver, "ridge")
    )
    np.testing.assert_array_equal(
        found.fit(rows.X, rows.y).decision_function(rows.X),
        expected.fit(rows.X, rows.y).decision_function(rows.X),
    )


def test_a_subclass_of_ridge_with_its_own_solve_is_obeyed_and_told_the_price():
    class Clipped(Ridge):
        def solve(self, problem, context, start=None):
            solution = super().solve(problem, context, start)
            return Solution(solution.weights.clip(0), solution.bias)

    rows = overlapping(200)
    with pytest.warns(Note, match="defers"):
        fitted = RBFClassifier(solver=Clipped(), random_state=0).fit(rows.X, rows.y)
    assert fitted.model_.network.weights.min() == 0


def test_progress_is_reported():
    names = []
    design(overlapping(200), listener=lambda step, values: names.extend(values))
    assert set(names) == {"ridge_loss", "growth_loss"}


RANDOM = np.random.default_rng(0).normal(size=(40, 3))
DEGENERATE = {
    "two rows": (RANDOM[:2], [0, 1]),
    "a class of one row": (RANDOM, [0] * 39 + [1]),
    "a third class of one row": (RANDOM, [0] * 29 + [1] * 10 + [2]),
    "a class for each row": (RANDOM[:8], range(8)),
    "constant columns": (np.ones((40, 3)), [0, 1] * 20),
    "each row under both labels": (np.repeat(RANDOM[:20], 2, axis=0), [0, 1] * 20),
    "two distinct rows": (np.tile(RANDOM[:2], (20, 1)), [0, 1] * 20),
    "a wild value": (np.vstack([RANDOM[1:], [1e6, 0, 0]]), [0, 1] * 20),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("inner_folds", [None, []])
@pytest.mark.parametrize("units", [None, 100])
@pytest.mark.parametrize("name", DEGENERATE)
def test_degenerate_tables_give_a_finite_network(name, units, inner_folds):
    X, y = DEGENERATE[name]
    result = design(Rows(X, np.array(y), max(y) + 1, inner_folds), units=units)
    assert np.isfinite(outputs(result, X)).all()
    assert (result.solution.held_out is None) == (inner_folds is not None)
