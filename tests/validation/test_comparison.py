from dataclasses import replace
from math import comb

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.metrics import roc_auc_score

from rbfflow import InputError
from rbfflow.io.reading import read_frame
from rbfflow.jobs.train import check, plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.validation.comparison import beats_chance, compare
from rbfflow.validation.cross_validation import pooled
from rbfflow.validation.significance import chance_p_value, joint_chance_p_value


def validated(table, **keys):
    job = TrainJob(**{"data": "frame", "designer": "kmeans:units=12", **keys})
    cv = plan_training(job, read_frame(table, job))
    return cv, cv.score_folds([cv.run_fold(n) for n in range(len(cv.folding.folds))])


def ring(rows=600):
    """No straight line tells the classes apart."""
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])
    return table.assign(y=np.hypot(table["a"], table["b"]) > 1.8)


@pytest.mark.parametrize("validation", [{}, {"holdout": 0.3}])
def test_a_clear_lead_is_told_from_none(validation):
    cv, scores = validated(ring(), **validation)
    auc = compare(cv, scores, "logistic_regression")[0]
    assert auc.verdict == "better"
    assert 0 < auc.interval[0] < auc.difference < auc.interval[1]
    assert auc.score + auc.difference == pytest.approx(scores.means["roc_auc"])


def test_a_poor_recipe_is_worse_than_lightgbm_on_the_same_folds():
    table = ring().assign(y=lambda t: t["a"] * t["b"] > 0.3)
    cv, scores = validated(table, designer="kmeans:units=1")
    X, y, theirs = table[["a", "b"]], table["y"], []
    for fold in cv.folding.folds:
        peer = LGBMClassifier(class_weight="balanced", n_jobs=1, verbose=-1)
        peer.fit(X.iloc[fold.train], y[fold.train])
        chances = peer.predict_proba(X.iloc[fold.held_out])[:, 1]
        theirs.append(roc_auc_score(y[fold.held_out], chances))
    auc = compare(cv, scores, "lightgbm")[0]
    assert (auc.verdict, auc.score) == ("worse", pytest.approx(np.mean(theirs), abs=0.005))


@pytest.mark.parametrize("kind", ["date", "text"])
def test_a_baseline_learns_from_dates_and_text(kind):
    rng = np.random.default_rng(0)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 700, 400), "D")
    y = days.day_of_week == 6
    notes = [f"case {n} was {'odd' if hit else 'fine'} today" for n, hit in enumerate(y)]
    table = pd.DataFrame({"x": days if kind == "date" else notes, "y": y})
    cv, scores = validated(table, folds=3, **{kind: ["x"]})
    assert compare(cv, scores, "logistic_regression")[0].score > 0.95


def test_noise_is_no_better_than_chance():
    table, rng = ring(300), np.random.default_rng(0)
    shuffled = [table.assign(y=rng.permutation(table["y"])) for _ in range(8)]
    found = [beats_chance(pooled(*validated(each, folds=3))[1]) for each in (table, *shuffled)]
    assert found == [True] + [False] * 8


def test_an_unknown_baseline_is_refused_before_any_reading():
    with pytest.raises(InputError, match="Did you mean 'lightgbm'"):
        check(TrainJob(data="absent.csv", baseline=["lightgmb"]))


def test_many_small_classes_add_up_to_evidence():
    rng, y = np.random.default_rng(0), np.arange(300) % 30
    table = pd.DataFrame(rng.normal(size=(30, 6))[y] + rng.normal(0, 0.1, (300, 6))).add_prefix("x")
    cv, scores = validated(table.assign(y=y), holdout=0.2, designer="kmeans:units=30")
    predictions = pooled(cv, scores)[1]
    assert beats_chance(predictions)
    shuffled = [replace(predictions, truth=rng.permutation(predictions.truth)) for _ in range(400)]
    p_values = np.array([joint_chance_p_value(each) for each in shuffled])
    assert np.mean(p_values < 0.1) == pytest.approx(0.1, abs=0.04)


def test_two_positive_rows_that_outrank_all_others_beat_chance():
    table = pd.DataFrame({"x": np.append(np.linspace(0, 1, 90), np.linspace(3, 4, 10))})
    cv, scores = validated(table.assign(y=table.x > 2), holdout=0.2, designer="kmeans:units=2")
    predictions = pooled(cv, scores)[1]
    assert chance_p_value(predictions) == pytest.approx(1 / comb(20, 2))
    assert beats_chance(predictions)


def test_an_interval_stays_within_the_possible_range():
    cv, scores = validated(ring(120), folds=3)
    folds = [replace(f, scores=f.scores | {"roc_auc": n % 2}) for n, f in enumerate(scores.folds)]
    auc = compare(cv, replace(scores, folds=tuple(folds)), "logistic_regression")[0]
    assert auc.interval == (-1, 1)
