import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.model_selection import StratifiedKFold

import rbfflow
from rbfflow.evaluation.assessment import Assessment, Scored
from rbfflow.evaluation.trial import Trial
from rbfflow.jobs.kinds import TrainJob
from rbfflow.sources.reading import read_dataset

DESIGNER = "kmeans:units=8"


@pytest.fixture
def trial_of(tmp_path):
    def prepare(table, **keys):
        table.to_csv(tmp_path / "table.csv", index=False)
        job = TrainJob(data=str(tmp_path / "table.csv"), designer=DESIGNER, **keys)
        return Trial.prepare(job, read_dataset(job))

    return prepare


def assess(trial):
    return trial.assess([trial.run_fold(index) for index in range(len(trial.folding.folds))])


def separable(**counts):
    labels = np.repeat(list(counts), list(counts.values()))
    x = 10 * np.repeat(range(len(counts)), list(counts.values()))
    return pd.DataFrame({"x": x + np.random.default_rng(0).random(len(x)), "label": labels})


def test_figures_are_the_means_of_scikit_learns_over_the_folds(trial_of, make_claims):
    trial = trial_of(make_claims())
    X, y = trial.dataset.X, trial.dataset.y.to_numpy(dtype=str)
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
    assessment = assess(trial)
    fraud = assessment.per_class["fraud"]
    found = [assessment.means["average_precision"], fraud.precision, fraud.recall, fraud.f1]
    assert found == pytest.approx(np.mean(expected, axis=0))
    assert assessment.std["f1"] == pytest.approx(np.std(expected, axis=0, ddof=1)[3])


def test_repeats_split_anew_and_do_not_inflate_the_support(trial_of, make_claims):
    trial = trial_of(make_claims(), folds=2, repeats=3)
    assert len({tuple(fold.held_out) for fold in trial.folding.folds}) == 6
    assert trial.folding.description == "2 stratified folds, 3 times"
    assert assess(trial).per_class["fraud"].support == 30


def test_a_fold_that_lacks_the_minority_counts_as_neither_0_nor_1(trial_of):
    trial = trial_of(separable(ok=50, rare=3))
    assessment = assess(trial)
    assert [fold.scores["gmean"] for fold in assessment.folds].count(None) == 2
    assert assessment.means["gmean"] == assessment.per_class["rare"].recall == 1
    assert any("Some folds hold out no row of 'rare'" in text for text in trial.notes)


def test_a_class_of_one_row_is_trained_on_and_said_to_be_unscored(trial_of):
    trial = trial_of(separable(a=20, b=20, lone=1))
    assert assess(trial).per_class["lone"].recall is None
    assert any("No row of 'lone' could be held out" in text for text in trial.notes)


def test_a_minority_of_one_row_cannot_be_validated(trial_of):
    with pytest.raises(
        rbfflow.InputError, match=r"'rare' has 1 of the rows\. It needs at least two"
    ):
        trial_of(separable(ok=50, rare=1))


def test_a_class_that_first_appears_late_counts_as_missed(trial_of):
    early = separable(a=40, b=40).sample(frac=1, random_state=0)
    table = pd.concat([early, early[:10], separable(a=1, b=1, late=4)[2:]])
    table.insert(0, "day", range(len(table)))
    assessment = assess(trial_of(table, time="day", holdout=0.3))
    assert {label: s.recall for label, s in assessment.per_class.items()} == {
        "a": 1,
        "b": 1,
        "late": 0,
    }


def test_grouped_folds_expose_a_model_that_only_recognizes_patients(trial_of):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"patient": range(100), "ward": [f"w{n}" for n in range(100)]})
    patients["label"] = np.where(rng.random(100) < 0.3, "ill", "well")
    visits = patients.loc[patients.index.repeat(8)]
    assert assess(trial_of(visits, drop=["patient"])).means["roc_auc"] > 0.95
    assert assess(trial_of(visits, group="patient")).means["roc_auc"] < 0.65


def test_a_metric_named_twice_is_told_apart_by_its_options(trial_of, make_claims):
    specs = ["precision_at:alerts=3", "precision_at:alerts=9"]
    assert list(trial_of(make_claims(), metric=specs).metrics)[-2:] == specs
    assert list(trial_of(make_claims(), metric=specs[:1]).metrics)[-1] == "precision_at"


def test_a_metric_named_recall_is_not_mistaken_for_the_positive_class(trial_of):
    predictions = trial_of(separable(ok=50, rare=10)).run_fold(0).scored.predictions
    figures = Assessment((Scored(predictions, {"recall": 0.25}),)).figures
    assert figures == {"recall": 0.25, "precision": 1}


def test_time_folds_are_not_repeated(trial_of, make_claims):
    trial = trial_of(make_claims().assign(day=range(300)), target="status", time="day", repeats=4)
    assert trial.folding.description == "5 time-ordered folds"
    assert any("not repeated" in text for text in trial.notes)


def test_dropping_the_group_column_changes_nothing(trial_of, make_claims):
    table = make_claims().assign(card=np.arange(300) // 3)
    trial = trial_of(table, target="status", group="card", drop=["card"])
    assert list(trial.refit().model.schema.features) == ["amount", "age", "channel"]


def test_the_positive_class_is_found_whatever_its_case(trial_of):
    trial = trial_of(separable(true=30, false=10), positive=True)
    assert trial.examples.labels[trial.examples.positive] == "true"
