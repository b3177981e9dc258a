"""Each check catches a component that breaks it, and passes the one that it was derived from."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest

from rbfflow.builtin.solvers import Ridge
from rbfflow.plugin import Design, HeldOut, InputError, Problem, Solution, Table, Units
from rbfflow.testing import parametrize_with_checks
from rbfflow.testing.suite import checks_for

CALLS = itertools.count(1)


class Designer:
    """A unit at each class's mean."""

    def design(self, rows, solver, context):
        centers = np.array([rows.X[rows.y == k].mean(axis=0) for k in range(rows.n_classes)])
        return Design(self.spoil(Units(centers, np.ones(len(centers))), rows, solver))

    def spoil(self, units, rows, solver):
        return units


class Solver:
    """Least squares."""

    def solve(self, problem, context, start=None):
        weights = np.linalg.lstsq(problem.activations(), problem.rows.targets, rcond=1e-8)[0]
        return self.spoil(Solution(weights, np.zeros(weights.shape[1])), problem, start)

    def spoil(self, solution, problem, start):
        return solution


class Resampler:
    """Changes nothing."""

    def fit_resample(self, X, y):
        return X, y


class Metric:
    """The share of rows that are right."""

    higher_is_better = True

    def score(self, predictions):
        return float(np.mean(predictions.truth == predictions.predicted))


class Threshold:
    """Flags the upper half of the rows."""

    def offsets(self, validation, positive):
        own = np.eye(len(validation.counts))[positive]
        return self.spoil(-np.median(validation.leads[:, positive]) * own, validation)

    def spoil(self, offsets, validation):
        return offsets


class Loader:
    """A fixed table."""

    def load(self, request):
        return Table(pd.DataFrame({"x": [1, 2], "y": ["a", "b"]}), "fixed")


def breaking(base, **members):
    return type(f"Broken{base.__name__}", (base,), {"__doc__": "Broken."} | members)()


def threshold(spoil):
    return breaking(Threshold, spoil=staticmethod(spoil))


def designer(spoil):
    return breaking(Designer, spoil=staticmethod(spoil))


def solver(spoil):
    return breaking(Solver, spoil=staticmethod(spoil))


def resampler(fit_resample):
    return breaking(Resampler, fit_resample=staticmethod(fit_resample))


def metric(score):
    return breaking(Metric, score=staticmethod(score))


def loader(change):
    return breaking(Loader, load=lambda self, request: change(Loader.load(self, request), request))


def scribbled(array, result):
    array.flat[0] += 1
    return result


def leaking(solution, problem, start):
    outputs = problem.activations() @ solution.weights
    return replace(solution, held_out=HeldOut(problem.rows.y, outputs))


def memorizing(self, rows, solver, context):
    problem = Problem(rows, Units(rows.X, np.ones(len(rows))))
    return Design(problem.units, leaking(Solver().solve(problem, context), problem, None))


def needing_a_fold(units, rows, solver):
    assert rows.inner_folds is None or len(rows.inner_folds)
    return units


def standardized(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def refusing(table, request):
    raise InputError(f"Cannot log in with {request.password}.")


@dataclass
class Undocumented(Metric):
    top: int = 1


@dataclass
class Mistyped(Metric):
    """A count that is not whole."""

    top: int = 0.5


BREACHES = [
    ("has_a_description", Undocumented()),
    ("stores_its_options", breaking(Metric, __init__=lambda self, top=1: None)),
    ("has_defaults_that_fit_their_types", Mistyped()),
    ("returns_a_valid_design", designer(lambda u, *_: replace(u, centers=u.centers.T))),
    ("returns_a_valid_design", designer(lambda u, *_: replace(u, widths=0 * u.widths))),
    ("works_with_any_solver", designer(lambda u, rows, solver: (solver.penalty, u)[1])),
    (
        "copes_with_awkward_rows",
        designer(lambda u, r, _: replace(u, widths=u.centers * 0 + r.X.std(0))),
    ),
    ("copes_with_awkward_rows", designer(needing_a_fold)),
    (
        "repeats_with_the_same_seed",
        designer(lambda u, *_: Units(u.centers, u.widths * next(CALLS))),
    ),
    ("leaves_its_input_alone", designer(lambda u, rows, _: scribbled(rows.X, u))),
    ("separates_easy_classes", designer(lambda u, *_: replace(u, centers=u.centers + 99))),
    ("admits_to_reading_labels", breaking(Designer, reads_labels=False)),
    ("holds_rows_out_honestly", breaking(Designer, holds_rows_out=True, design=memorizing)),
    ("keeps_the_constraints_that_it_claims_to", breaking(Designer, keeps_constraints=True)),
    ("keeps_the_constraints_that_it_claims_to", breaking(Solver, keeps_constraints=True)),
    ("prefers_a_known_encoding", breaking(Designer, encoding="zscore")),
    ("returns_a_valid_solution", solver(lambda s, *_: replace(s, weights=s.weights[:, :2]))),
    ("returns_a_valid_solution", solver(lambda s, *_: replace(s, bias=s.bias * np.nan))),
    ("accepts_a_start", breaking(Solver, solve=lambda self, p, c: Ridge().solve(p, c))),
    (
        "copes_with_awkward_problems",
        solver(lambda s, p, _: (np.linalg.inv(p.activations().T @ p.activations()), s)[1]),
    ),
    ("repeats_with_the_same_seed", solver(lambda s, *_: replace(s, bias=s.bias + next(CALLS)))),
    ("leaves_its_input_alone", solver(lambda s, p, _: scribbled(p.activations(), s))),
    ("leaves_its_input_alone", solver(lambda s, p, _: scribbled(p.rows.targets, s))),
    ("separates_easy_classes", solver(lambda s, *_: replace(s, weights=-s.weights))),
    ("holds_rows_out_honestly", solver(leaking)),
    ("prefers_a_known_threshold", breaking(Solver, threshold="youden")),
    ("returns_valid_rows", resampler(lambda X, y: (X[1:], y))),
    ("returns_valid_rows", resampler(lambda X, y: (X[y == 0], y[y == 0]))),
    ("copes_with_awkward_rows", resampler(lambda X, y: (standardized(X), y))),
    ("repeats_with_the_same_seed", resampler(lambda X, y: (X + next(CALLS), y))),
    ("leaves_its_input_alone", resampler(lambda X, y: scribbled(X, (X, y)))),
    ("keeps_rows_with_their_labels", resampler(lambda X, y: (X[::-1], y))),
    ("returns_a_valid_score", metric(lambda p: p.truth == p.predicted)),
    ("says_which_way_is_better", breaking(Metric, higher_is_better=False)),
    ("says_which_way_is_better", breaking(Metric, higher_is_better=None)),
    ("copes_with_awkward_folds", metric(lambda p: p.predicted @ p.truth / p.truth.sum())),
    ("ignores_the_order_of_rows", metric(lambda p: float(p.scores[0, 0]))),
    ("follows_the_positive_class", metric(lambda p: p.probabilities[p.truth == 1, 1].mean())),
    ("leaves_its_input_alone", metric(lambda p: scribbled(p.scores, 1.0))),
    ("returns_valid_offsets", threshold(lambda offsets, _: offsets[:2])),
    ("copes_with_awkward_scores", threshold(lambda offsets, v: offsets / v.outputs.std())),
    ("gives_the_same_offsets_again", threshold(lambda offsets, _: offsets * next(CALLS))),
    ("follows_the_positive_class", threshold(lambda *_: np.array([0, 0.5]))),
    ("leaves_its_input_alone", threshold(lambda offsets, v: scribbled(v.outputs, offsets))),
    ("returns_a_valid_table", loader(lambda table, _: table.frame)),
    ("returns_a_valid_table", loader(lambda table, _: replace(table, target="label"))),
    ("returns_a_valid_table", loader(lambda table, _: replace(table, reading={"header": False}))),
    ("reads_the_same_again", loader(lambda t, _: replace(t, frame=t.frame.assign(x=next(CALLS))))),
    ("reads_the_same_in_batches", breaking(Loader, batches=lambda s, r: [s.load(r)] * 2)),
    ("keeps_the_password_secret", loader(lambda t, r: replace(t, reading={"key": r.password}))),
    ("keeps_the_password_secret", loader(refusing)),
    ("refuses_a_damaged_file", breaking(Loader, suffixes=(".txt",))),
    ("refuses_a_damaged_file", breaking(Loader, suffixes=(".txt",), load=lambda *_: int("x"))),
]
SOUND = [Designer(), Solver(), Resampler(), Metric(), Threshold(), Loader()]


def named(name, component):
    [check] = [check for check in checks_for(component) if check.name == name]
    return check


@parametrize_with_checks(SOUND)
def test_sound_components_pass(component, check):
    check(component)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(("name", "component"), BREACHES, ids=[name for name, _ in BREACHES])
def test_a_breach_is_caught_and_its_component_named(name, component):
    with pytest.raises(AssertionError, match=f"^{type(component).__name__} "):
        named(name, component)(component)


def test_every_check_is_shown_a_breach():
    every = {check.function for component in SOUND for check in checks_for(component)}
    assert {named(name, component).function for name, component in BREACHES} == every


def test_a_component_of_two_kinds_keeps_both_contracts():
    names = {check.name for check in checks_for(breaking(Designer, solve=Solver.solve))}
    assert {"returns_a_valid_design", "returns_a_valid_solution"} <= names


@pytest.mark.parametrize("thing", [Designer, "kmeans", Problem])
def test_only_instances_of_components_are_taken(thing):
    with pytest.raises(TypeError, match="Give an instance"):
        parametrize_with_checks([thing])
