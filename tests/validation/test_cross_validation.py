import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

import rbfflow
from rbfflow.io.reading import read_dataset
from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.validation.scores import CVScores, Scored

DESIGNER = "kmeans:units=8"


@pytest.fixture
def cv_of(tmp_path):
    def prepare(table, **keys):
        table.to_csv(tmp_path / "table.csv", index=False)
        job = TrainJob(data=str(tmp_path / "table.csv"), designer=DESIGNER, **keys)
        return plan_training(job, read_dataset(job))

    return prepare


def score_folds(cv):
    return cv.score_folds([cv.run_fold(index) for index in range(len(cv.folding.folds))])


def separable(**counts):
    labels = np.repeat(list(counts), list(counts.values()))
    x = 10 * np.repeat(range(len(counts)), list(counts.values()))
    return pd.DataFrame({"x": x + np.random.default_rng(0).random(len(x)), "label": labels})


def test_figures_are_the_means_of_scikit_learns_over_the_folds(cv_of, make_claims):
    cv = cv_of(make_claims())
    X, y = cv.dataset.X, cv.dataset.y.to_numpy(dtype=str)
    expected = []
    for n, (train, test) in enumerate(StratifiedKFold(5, shuffle=True, random_state=0).split(X, y)):
        model = rbfflow.RBFClassifier(designer=DESIGNER, random_state=n + 1).fit(
            X.iloc[train], y[train]
        )
        fraud, flagged = y[test] == "fraud", model.predict(X.iloc[test]) == "fraud"
        ranking = metrics.average_precision_score(fraud, -model.decision_function(X.iloc[test]))
        expected.append(
            [
                ranking,
                *metrics.precision_recall_fscore_support(fraud, flagged, average="binary")[:3],
            ]
        )
    cv_scores = score_folds(cv)
    fraud = cv_scores.per_class["fraud"]
    found = [cv_scores.means["average_precision"], fraud.precision, fraud.recall, fraud.f1]
    assert found == pytest.approx(np.mean(expected, axis=0))
    assert cv_scores.std["f1"] == pytest.approx(np.std(expected, axis=0, ddof=1)[3])


def test_repeats_split_anew_and_do_not_inflate_the_support(cv_of, make_claims):
    cv = cv_of(make_claims(), folds=2, repeats=3)
    assert len({tuple(fold.held_out) for fold in cv.folding.folds}) == 6
    assert cv.folding.description == "2 stratified folds, 3 times"
    assert score_folds(cv).per_class["fraud"].support == 30


def test_a_fold_that_lacks_the_minority_counts_as_neither_0_nor_1(cv_of):
    cv = cv_of(separable(ok=50, rare=3))
    cv_scores = score_folds(cv)
    assert [fold.scores["gmean"] for fold in cv_scores.folds].count(None) == 2
    assert cv_scores.means["gmean"] == cv_scores.per_class["rare"].recall == 1
    assert any("Some folds hold out no row of 'rare'" in text for text in cv.notes)


def test_a_class_of_one_row_is_trained_on_and_said_to_be_unscored(cv_of):
    cv = cv_of(separable(a=20, b=20, lone=1))
    assert score_folds(cv).per_class["lone"].recall is None
    assert any("No row of 'lone' could be held out" in text for text in cv.notes)


def test_a_minority_of_one_row_cannot_be_validated(cv_of):
    with pytest.raises(
        rbfflow.InputError, match=r"'rare' has 1 of the rows\. It needs at least two"
    ):
        cv_of(separable(ok=50, rare=1))


def test_a_class_that_first_appears_late_counts_as_missed(cv_of):
    early = separable(a=40, b=40).sample(frac=1, random_state=0)
    table = pd.concat([early, early[:10], separable(a=1, b=1, late=4)[2:]])
    table.insert(0, "day", range(len(table)))
    cv_scores = score_folds(cv_of(table, time="day", holdout=0.3))
    assert {label: s.recall for label, s in cv_scores.per_class.items()} == {
        "a": 1,
        "b": 1,
        "late": 0,
    }


def test_grouped_folds_expose_a_model_that_only_recognizes_patients(cv_of):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"patient": range(100), "ward": [f"w{n}" for n in range(100)]})
    patients["label"] = np.where(rng.random(100) < 0.3, "ill", "well")
    visits = patients.loc[patients.index.repeat(8)]
    assert score_folds(cv_of(visits, drop=["patient"], folds=3)).means["roc_auc"] > 0.95
    assert score_folds(cv_of(visits, group="patient", folds=3)).means["roc_auc"] < 0.65


def test_a_metric_named_twice_is_told_apart_by_its_options(cv_of, make_claims):
    specs = ["precision_at:alerts=3", "precision_at:alerts=9"]
    assert list(cv_of(make_claims(), metric=specs).metrics)[-2:] == specs
    assert list(cv_of(make_claims(), metric=specs[:1]).metrics)[-1] == "precision_at"


def test_a_metric_named_recall_is_not_mistaken_for_the_positive_class(cv_of):
    predictions = cv_of(separable(ok=50, rare=10)).run_fold(0).scored.predictions
    figures = CVScores((Scored(predictions, {"recall": 0.25}),)).figures
    assert figures == {"recall": 0.25, "precision": 1}


def test_time_folds_are_not_repeated(cv_of, make_claims):
    cv = cv_of(make_claims().assign(day=range(300)), target="status", time="day", repeats=4)
    assert cv.folding.description == "5 time-ordered folds"
    assert any("not repeated" in text for text in cv.notes)


def test_dropping_the_group_column_changes_nothing(cv_of, make_claims):
    table = make_claims().assign(card=np.arange(300) // 3)
    cv = cv_of(table, target="status", group="card", drop=["card"])
    assert list(cv.refit().model.schema.features) == ["amount", "age", "channel"]


def test_the_positive_class_is_found_whatever_its_case(cv_of):
    cv = cv_of(separable(true=30, false=10), positive=True)
    assert cv.training_set.labels[cv.training_set.positive] == "true"
