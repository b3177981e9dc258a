"""Monotonic constraints hold for every row and step, in Python and in ONNX, or are refused."""

from dataclasses import dataclass, replace

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import rbfflow
from rbfflow import InputError, Note, PluginError, RBFClassifier
from rbfflow.builtin.designers.auto import Auto
from rbfflow.builtin.solvers import Ridge
from rbfflow.plugin import Design, Solution, Units

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")

# The data agree about debt and income, and defy the constraints on hump, late and year.
CONSTRAINTS = {"debt": 1, "income": -1, "hump": 1, "late": -1, "year": 1}
# The same sums in another order differ by this much.
ROUNDING = 1e-12


def loans(rows=700, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "age": rng.normal(40, 10, rows),
            "debt": rng.lognormal(7, 1, rows).round(-2),
            "income": np.where(rng.random(rows) < 0.15, np.nan, rng.normal(50, 15, rows)),
            "hump": rng.normal(size=rows),
            "late": rng.poisson(0.5, rows).astype(float),
            "year": rng.integers(2010, 2020, rows).astype(float),
            "town": [f"town {k}" for k in rng.integers(35, size=rows)],
            "day": rng.integers(19_000, 19_400, rows) * 86_400.0,
        }
    )
    risk = 1.5 * np.log(X.debt / 1_000 + 0.1) - (X.income.fillna(20) - 50) / 12 - X.hump**2
    risk += X.late + (X.age < 30) * X.hump - (X.year - 2015) / 5 + np.sin(X.day / 5e6)
    X["day"] = pd.to_datetime(X.day, unit="s")
    return X, np.where(rng.random(rows) < expit(risk - 2), "bad", "good")


def in_onnx(model, path):
    rbfflow.export(model, path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)

    def probabilities(X):
        X = X.assign(day=(X.day - pd.Timestamp(0)).dt.total_seconds())
        feed = {each.name: X[each.name].to_numpy()[:, None] for each in session.get_inputs()}
        return session.run(["probabilities"], feed)[0]

    return probabilities


@pytest.fixture(scope="module")
def scorers(tmp_path_factory):
    """Each gives the probability of its model's positive class, with its model."""
    (X, y), folder, found = loans(), tmp_path_factory.mktemp("constrained"), []
    for options in [
        {},
        {"positive": "good", "resampler": "smote", "designer": "auto:units=30"},
        {"encoding": "minmax", "solver": "ridge:penalty=1e-6"},
    ]:
        fitted = RBFClassifier(monotonic_cst=CONSTRAINTS, random_state=0, **options).fit(X, y)
        fitted.save(folder / "model.rbf")
        model = rbfflow.load_model(folder / "model.rbf")
        found += [(model, model.predict_proba), (model, in_onnx(model, folder / "model.onnx"))]
    return found


def worst_reversal(model, predict, X, name, values):
    """Set the column of every row to each of the ascending values in turn."""
    rows = X.loc[X.index.repeat(len(values))].assign(**{name: np.tile(values, len(X))})
    curves = predict(rows)[:, model.positive].reshape(len(X), -1)
    assert not np.isnan(curves).any()
    return -(CONSTRAINTS[name] * np.diff(curves)).min()


@settings(max_examples=15, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    seed=st.integers(0, 2**16),
    name=st.sampled_from(list(CONSTRAINTS)),
    anywhere=st.lists(st.floats(-1e100, 1e100), max_size=6),
)
def test_no_step_reverses_the_probability_of_any_row(scorers, seed, name, anywhere):
    rng, (X, _) = np.random.default_rng(seed), loans(12, seed)
    near = X[name].dropna().to_numpy()
    values = [*near, *near + 1e-7, *rng.normal(near.mean(), 3 * near.std(), 12), *anywhere]
    # Half of the rows are like none in training.
    X.loc[:5, ["age", "debt", "hump"]] *= rng.choice([-1e9, -10, 10, 1e9], (6, 3))
    X.loc[3:5, ["town", "day"]] = "nowhere", pd.Timestamp("2100-01-01")
    for model, predict in scorers:
        assert worst_reversal(model, predict, X, name, np.sort([*values, -1e100, 1e100])) < ROUNDING


def test_a_free_model_reverses_and_the_constrained_one_still_learns(scorers):
    (X, y), (model, _) = loans(2_000, seed=1), scorers[0]
    free = RBFClassifier(designer="auto:units=30", random_state=0).fit(*loans()).model_
    assert worst_reversal(free, free.predict_proba, X[:12], "late", np.arange(4.0)) > 0.05
    assert roc_auc_score(y == "bad", model.predict_proba(X)[:, 0]) > 0.8
    assert (model.constraints, free.constraints) == (CONSTRAINTS, {})
    np.testing.assert_allclose(scorers[1][1](X[:50]), model.predict_proba(X[:50]), atol=1e-9)


def test_a_batch_that_is_scored_in_blocks_and_on_threads_has_no_reversal(scorers, monkeypatch):
    monkeypatch.setattr("rbfflow.model.network.MANY_ACTIVATIONS", 1)
    (model, predict), steps = scorers[0], np.sort(np.append(np.arange(9e3, step=90), [1e3] * 7))
    assert worst_reversal(model, predict, loans(41, 2)[0], "debt", steps) < ROUNDING


def test_a_constrained_number_is_not_read_as_categories_too():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"debt": 10.0 * rng.integers(150, size=2_000)})
    y = (X.debt % 70 == 0) ^ (rng.random(2_000) < 0.05)
    free, bound = (
        RBFClassifier(designer="auto:units=12", monotonic_cst=ways, random_state=0).fit(X, y).model_
        for ways in (None, {"debt": 1})
    )
    assert [term.inputs for term in free.encoding.terms] == [("debt",)]
    steps = np.arange(1_500.0, step=10)
    assert worst_reversal(free, free.predict_proba, X[:1], "debt", steps) > 0.3
    assert worst_reversal(bound, bound.predict_proba, X[:1], "debt", steps) < ROUNDING


def test_an_array_constrains_by_position_and_a_rare_first_class_is_pointed_out():
    X = np.random.default_rng(0).normal(size=(200, 3))
    X[:, 0], y = np.nan, (X[:, 2] < 1).astype(int)
    with pytest.warns(Note, match="rarer class, '0'.*positive='1'"):
        model = RBFClassifier(monotonic_cst=np.array([-1, 0, 1]), random_state=0).fit(X, y)
    assert model.model_.constraints == {"x2": 1}
    assert model.predict([[7, 0, -2], [7, 0, 2]]).tolist() == [1, 0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, "Only a number.*'town' was read as categories"),
        ({"monotonic_cst": {"day": 1}}, "'day' was read as dates"),
        ({"monotonic_cst": {"dept": 1}}, "'dept'.*debt"),
        ({"monotonic_cst": {"debt": 2}}, "'debt' the value 2. Give 1"),
        ({"monotonic_cst": [1, 0]}, r"shape \(2,\), and X has 8 columns"),
        ({"designer": "kmeans"}, "designer 'kmeans' cannot keep.*'auto'"),
        ({"solver": "svd"}, "solver 'svd' cannot keep.*'ridge'"),
    ],
)
def test_what_cannot_be_kept_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        RBFClassifier(**{"monotonic_cst": {"debt": 1}} | options).fit(*loans(100))


def test_many_classes_are_refused():
    with pytest.raises(InputError, match="out of two, and the target has 3"):
        RBFClassifier(monotonic_cst={"debt": 1}).fit(loans(90)[0], np.arange(90) % 3)


@dataclass
class Ramps:
    """A plugin's designer, which finds the constrained column by its name."""

    keeps_constraints = True

    def design(self, rows, solver, context):
        self.seen = {rows.names[column]: way for column, way in rows.directions.items()}
        debt = np.array(["debt" in names for names in rows.names])
        widths, sides = np.where(debt, 2, np.inf), np.int8(debt)
        return Design(Units(rows.X[:5], np.tile(widths, (5, 1)), np.tile(sides, (5, 1))))


def test_a_plugin_sees_names_and_constraints_and_is_held_to_them():
    X, y = loans(200)
    model = RBFClassifier(designer=(ramps := Ramps()), monotonic_cst={"debt": 1}).fit(X, y)
    # Directions are those of the second class, which here is the common one.
    assert ramps.seen == {("debt",): -1}
    assert roc_auc_score(y == "bad", model.predict_proba(X)[:, 0]) > 0.65

    class Careless(Ridge):
        def solve(self, problem, context, start=None):
            return Solution(np.tile([0.0, 1.0], (len(problem.units), 1)), np.zeros(2))

    class Heedless(Auto):
        def design(self, rows, solver, context):
            return super().design(replace(rows, directions={}), solver, context)

    for culprit in ({"solver": Careless(), "designer": ramps}, {"designer": Heedless(units=9)}):
        with pytest.raises(PluginError, match=r"less.*could break a monotonic constraint"):
            RBFClassifier(monotonic_cst={"debt": 1}, **culprit).fit(X, y)
