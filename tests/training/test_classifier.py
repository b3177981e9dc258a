import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import SMOTE
from sklearn.datasets import make_blobs
from sklearn.metrics import recall_score
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rbfflow
from rbfflow import InputError, RBFClassifier
from rbfflow.builtin.designers import KMeans
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.plugin import Design, Problem

QUICK = {"designer": "kmeans:units=10", "random_state": 0}


_DRAWN = "Centers are drawn from the rows, so a repeated row is not the same as a heavier one."
EXPECTED_FAILURES = {
    "check_classifiers_train": "Labels follow the threshold, and need not be the most probable.",
    "check_sample_weight_equivalence_on_dense_data": _DRAWN,
    "check_sample_weight_equivalence_on_sparse_data": _DRAWN,
}


@parametrize_with_checks(
    [RBFClassifier()], expected_failed_checks=lambda _: EXPECTED_FAILURES, xfail_strict=True
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("classes", [2, 3])
def test_what_check_classifiers_train_asks_beyond_the_most_probable_label(classes, dtype):
    X, y = make_blobs(90, centers=classes, random_state=0)
    X = X.astype(dtype)
    X.flags.writeable = y.flags.writeable = False
    model = RBFClassifier(random_state=0)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        model.fit(X, y[:-1])
    predicted = model.fit(X, y).predict(X.tolist())
    assert (predicted == y).mean() > 0.83
    scores, probabilities = model.decision_function(X), model.predict_proba(X)
    assert np.array_equal(scores > 0 if classes == 2 else scores.argmax(axis=1), predicted)
    assert probabilities.shape == (90, classes)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    for method in (model.predict, model.predict_proba, model.decision_function):
        with pytest.raises(InputError, match="X has 90 features"):
            method(X.T)


@pytest.fixture(scope="module")
def claims(make_claims):
    table = make_claims()
    return table.drop(columns="status"), table["status"]


@pytest.fixture(scope="module")
def fitted(claims):
    return RBFClassifier(**QUICK).fit(*claims)


@pytest.mark.parametrize(("resampler", "least"), [("none", 0.8), ("smote", 0.77)])
def test_the_default_finds_yeast4s_rare_class(resampler, least):
    data = rbfflow.load("keel:yeast4")
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(data.X, data.y))
    model = RBFClassifier(resampler=resampler, random_state=0)
    y = data.y.to_numpy(dtype=str)
    predicted = cross_val_predict(model, data.X, y, cv=folds)
    gmeans = [
        recall_score(y[rows], predicted[rows], average=None).prod() ** 0.5 for _, rows in folds
    ]
    assert np.mean(gmeans) >= least


def test_grid_search_reaches_a_designers_options_through_a_pipeline(claims):
    pipeline = make_pipeline(StandardScaler(), RBFClassifier(designer=KMeans(), random_state=0))
    search = GridSearchCV(
        pipeline, {"rbfclassifier__designer__units": [3, 7]}, cv=2, scoring="roc_auc"
    )
    search.fit(claims[0][["amount", "age"]], claims[1])
    (units,) = search.best_params_.values()
    assert len(search.best_estimator_[-1].model_.network.units) == units


def test_an_object_and_its_text_give_the_same_model(claims, fitted):
    by_object = RBFClassifier(designer=KMeans(units=10), random_state=0).fit(*claims)
    assert np.array_equal(by_object.predict_proba(claims[0]), fitted.predict_proba(claims[0]))


def test_an_imbalanced_learn_sampler_is_seeded_and_left_untouched(claims):
    sampler = SMOTE(k_neighbors=3)
    first, second = (RBFClassifier(resampler=sampler, **QUICK).fit(*claims) for _ in range(2))
    assert np.array_equal(first.decision_function(claims[0]), second.decision_function(claims[0]))
    assert sampler.random_state is None


def test_zero_is_the_threshold_of_the_decision_function(claims, fitted):
    above = fitted.decision_function(claims[0]) > 0
    assert np.array_equal(fitted.predict(claims[0]), fitted.classes_[above.astype(int)])


def test_the_papers_solvers_take_the_largest_raw_output(claims):
    model = RBFClassifier(solver="svd", **QUICK).fit(*claims).model_
    largest = model.classes_[model.outputs(claims[0]).argmax(axis=1)]
    assert np.array_equal(model.predict(claims[0]), largest)


def test_columns_are_matched_by_name_and_extra_ones_ignored(claims, fitted):
    shuffled = claims[0][["channel", "age", "amount"]].assign(comment="x")
    assert np.array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(claims[0]))


def test_a_new_level_and_an_empty_column_still_give_probabilities(claims, fitted):
    probabilities = fitted.predict_proba(claims[0].assign(channel="phone", age=None))
    assert np.allclose(probabilities.sum(axis=1), 1)


def test_integer_codes_stay_the_same_levels_beside_a_missing_value(claims):
    X = claims[0].assign(channel=pd.Categorical(np.where(claims[0]["channel"] == "web", 1, 2)))
    model = RBFClassifier(**QUICK).fit(X, claims[1])
    as_floats = X.assign(channel=X["channel"].astype(float))
    assert np.array_equal(model.predict_proba(as_floats), model.predict_proba(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda X: X.drop(columns="age"), "needs the columns 'age'"),
        (lambda X: X.assign(amount=1e200), "beyond ±1e\\+100 stands in 'amount'"),
        (lambda X: X.assign(age="old"), "'age' holds numbers.*'old'"),
        (lambda X: pd.concat([X, X["age"]], axis=1), "More than one column is named 'age'"),
    ],
)
def test_unusable_rows_are_refused_by_column(claims, fitted, change, message):
    with pytest.raises(InputError, match=message):
        fitted.predict(change(claims[0]))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"designer": "kmens"}, "Did you mean 'kmeans'"),
        ({"designer": "kmeans:unit=3"}, "Did you mean 'units'"),
        ({"designer": "kmeans:units=0"}, "cannot take units=0"),
        ({"designer": "kmeans:20"}, "name:option=value"),
        ({"designer": KMeans(units=-1)}, "cannot take units=-1"),
        ({"designer": KMeans}, "is not a designer"),
        ({"encoding": "robus"}, "Did you mean 'robust'"),
        ({"threshold": "cost"}, "cost:ratio="),
        ({"positive": "frod"}, "Did you mean 'fraud'"),
    ],
)
def test_a_bad_setting_names_its_fix(claims, settings, message):
    with pytest.raises(InputError, match=message):
        RBFClassifier(**settings).fit(*claims)


def test_too_many_units_are_refused_before_any_are_placed():
    X = np.arange(30_000.0)[:, None]
    with pytest.raises(InputError, match="20,000 units on 30,000 rows exceeds the limit"):
        RBFClassifier(designer="kmeans:units=20000").fit(X, X[:, 0] < 100)


def test_too_many_units_are_refused_though_the_rows_are_fewer(claims):
    with pytest.raises(InputError, match="exceeds the limit of 10,000 units"):
        RBFClassifier(designer="co2rbfn:units=100000").fit(*claims)


@pytest.mark.parametrize(("promise", "designs"), [(False, 6), (True, 1)])
def test_a_designers_held_out_outputs_are_trusted_only_on_its_promise(claims, promise, designs):
    class PassingOn:
        holds_rows_out = promise

        def design(self, rows, solver, context):
            designed.append(len(rows))
            units = KMeans(units=3).design(rows, solver, context).units
            return Design(units, solver.solve(Problem(rows, units), context))

    designed = []
    RBFClassifier(designer=PassingOn(), solver="ridge").fit(*claims)
    assert len(designed) == designs


def test_a_resampler_sees_no_row_that_its_fit_is_judged_on():
    class Spy:
        def design(self, rows, solver, context):
            for fold in rows.inner_folds:
                judged.append(len(fold.held_out))
                # A row past the range of the fold's training rows is clipped to their edge.
                assert not np.isin(fold.held_out.X[:, 0], np.unique(fold.train.X)[1:-1]).any()
                assert fold.train.counts[0] == fold.train.counts[1]
            return KMeans(units=3).design(rows, solver, context)

    judged = []
    X = np.arange(100.0)[:, None]
    RBFClassifier(designer=Spy(), solver="svd", resampler="duplicate").fit(X, X[:, 0] % 10 == 0)
    assert sum(judged[:5]) == 100


@pytest.mark.integration
def test_fitting_imports_neither_prefect_nor_mlflow():
    program = (
        "import rbfflow, sys; data = rbfflow.load('sklearn:iris');"
        "rbfflow.RBFClassifier().fit(data.X, data.y);"
        "assert not {'prefect', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_frame_from_pandas_is_read_as_the_training_file_was(tmp_path, make_claims):
    table = make_claims().fillna(-999)
    table["channel"] = np.where(table["channel"] == "web", "TRUE", "FALSE")
    table.insert(0, "branch", np.where(table["amount"] > 300, "007", "012"))
    table.to_csv(tmp_path / "claims.csv", index=False)
    job = TrainJob(data=str(tmp_path / "claims.csv"), missing=["-999"], designer="kmeans:units=8")
    cv = plan_training(job, read_dataset(job))
    model = cv.refit().model
    as_pandas_reads_it = pd.read_csv(tmp_path / "claims.csv")
    assert as_pandas_reads_it["channel"].dtype == bool
    assert np.array_equal(
        model.predict_proba(as_pandas_reads_it), model.predict_proba(cv.dataset.X)
    )


def test_rows_that_can_be_predicted_can_be_explained(claims):
    numbers = claims[0][["amount", "age"]]
    model = RBFClassifier(**QUICK).fit(numbers.to_numpy(), claims[1])
    assert (
        rbfflow.explain(model, numbers[:2]).to_json()
        == rbfflow.explain(model, numbers[:2].to_numpy()).to_json()
    )


def test_a_dataset_brings_its_column_rules_its_groups_and_its_weights(make_claims):
    rows = np.arange(300)
    table = make_claims().assign(branch=rows % 3, shop=rows % 20, exposure=1 + rows % 4)
    data = rbfflow.load(table, target="status", nominal=["branch"], group="shop", weight="exposure")
    whole = RBFClassifier(**QUICK).fit(data, data.y)
    in_parts = RBFClassifier(**QUICK).fit(data.X, data.y, data.weights, groups=data.groups)
    assert whole.model_.schema is data.schema
    np.testing.assert_array_equal(whole.predict_proba(data), in_parts.predict_proba(table))
