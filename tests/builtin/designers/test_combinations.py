"""Every designer with every solver, through the classifier."""

from itertools import cycle, islice

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import GridSearchCV

from rbfflow import RBFClassifier
from rbfflow.builtin.designers import KMeans, rbfflow_designers
from rbfflow.builtin.solvers import SVD, rbfflow_solvers
from rbfflow.plugin import Context, Rows
from rbfflow.plugin.catalogue import installed
from rbfflow.plugin.components import parse_spec

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.data.errors.Note")

SHORT = {"genetic": "genetic:generations=6,population=8", "co2rbfn": "co2rbfn:generations=15"}
DESIGNERS = [SHORT.get(name, name) for name in rbfflow_designers()]
SOLVERS = list(rbfflow_solvers())
PAPERS = [*DESIGNERS[1:], "kmeans:width=cluster,per_class=true", "purity:overlap=large,theta=0.9"]

DEGENERATE = {
    "three distinct rows": (np.eye(3)[[0, 1, 2] * 4], [0, 0, 1] * 4),
    "constant columns": (np.ones((8, 2)), [0] * 6 + [1] * 2),
    "the same rows with both labels": (np.eye(2)[[0, 0, 1, 1] * 2], [0, 1] * 4),
    "one row a class": (np.array([[0.0], [1.0], [2.0]]), [0, 1, 2]),
    "a spread whose square is zero": (np.array([[0], [0], [1e-300]]), [0, 0, 1]),
    "a spread whose square is subnormal": (np.array([[0], [0], [1e-158]]), [0, 0, 1]),
    "rows apart by rounding": (np.r_[1 + 1e-15 * np.arange(6), 0, 0][:, None], [0, 1] * 4),
}


def mixed_table(counts, seed):
    rng, y = np.random.default_rng(seed), np.repeat(range(len(counts)), counts)
    X = pd.DataFrame({"size": y + rng.normal(0, 0.15, len(y)), "noise": rng.random(len(y))})
    X["color"] = np.array(["red", "green", "blue"])[y]
    return X.mask(rng.random(X.shape) < 0.03), y


def fit(designer, solver, X, y, **recipe):
    return RBFClassifier(designer=designer, solver=solver, random_state=0, **recipe).fit(X, y)


def design(spec, X, y, listener=None):
    name, options = parse_spec(spec)
    designer = installed().find("designer", name).create(options)
    return designer.design(Rows(X, y, 2), SVD(), Context(np.random.default_rng(0), listener))


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("designer", DESIGNERS)
def test_learns_from_levels_and_missing_values(designer, solver):
    # Each designer and each solver meets both two classes and three.
    counts = [(70, 20), (50, 25, 20)][(DESIGNERS.index(designer) + SOLVERS.index(solver)) % 2]
    model, (X, y) = fit(designer, solver, *mixed_table(counts, 0)), mixed_table(counts, 1)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.85


@pytest.mark.parametrize(("designer", "solver"), list(zip(DESIGNERS, cycle(SOLVERS))))
def test_a_seed_repeats_exactly(designer, solver):
    X, y = mixed_table((50, 25, 20), 0)
    first, second = (fit(designer, solver, X, y).decision_function(X) for _ in range(2))
    np.testing.assert_array_equal(first, second)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("turn", "designer"), list(enumerate(["auto", *PAPERS])))
def test_degenerate_rows_give_a_finite_model(turn, designer):
    # The solvers take turns, so that each meets every designer and every table.
    solvers = islice(cycle(SOLVERS), turn, None)
    for (name, (X, y)), solver in zip(DEGENERATE.items(), solvers, strict=False):
        model, queries = fit(designer, solver, X, y), np.vstack([X, X + 0.3, X + 1e6])
        assert np.isfinite(model.decision_function(queries)).all(), name
        assert np.isfinite(model.predict_proba(queries)).all(), name


@pytest.mark.parametrize("designer", PAPERS)
def test_works_with_ridge_after_smote_and_hvdm(designer):
    model = fit(designer, "ridge", *mixed_table((70, 20), 0), resampler="smote", encoding="hvdm")
    X, y = mixed_table((70, 20), 1)
    assert balanced_accuracy_score(y, model.predict(X)) > 0.85


@pytest.mark.parametrize("designer", PAPERS)
@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_lengths_keep_their_meaning_under_scaling(designer, scale):
    X = np.random.default_rng(0).random((80, 3))
    y = (X[:, 0] > 0.7).astype(int)
    plain, scaled = design(designer, X, y).units, design(designer, scale * X, y).units
    np.testing.assert_allclose(scaled.centers / scale, plain.centers, rtol=1e-6)
    np.testing.assert_allclose(scaled.widths / scale, plain.widths, rtol=1e-6)


@pytest.mark.parametrize("designer", ["incremental", "ols", *SHORT.values()])
def test_iterative_designers_report_a_score_and_their_size(designer):
    X, steps, values = np.random.default_rng(0).random((80, 3)), [], []
    y = (X[:, 0] > 0.7).astype(int)
    units = design(
        designer, X, y, lambda *report: (steps.append(report[0]), values.append(report[1]))
    ).units
    assert len(steps) > 1
    assert steps == sorted(set(steps))
    assert values[-1]["units"] == len(units)
    assert values[-1].keys() & {"gmean", "squared_error"}
    np.testing.assert_array_equal(design(designer, X, y).units.centers, units.centers)


def test_a_grid_search_reaches_the_options_of_objects():
    X = np.random.default_rng(0).random((150, 2))
    model = RBFClassifier(designer=KMeans(), solver=SVD(), random_state=0)
    search = GridSearchCV(model, {"designer__units": [1, 20]}, cv=2).fit(X, X[:, 0] > X[:, 1])
    assert search.best_params_ == {"designer__units": 20}
