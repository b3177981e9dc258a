from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from rbfflow.jobs.train import plan_training
from rbfflow.jobs.train_keys import TrainJob
from rbfflow.study.cells import run_cell
from rbfflow.validation.baselines import BASELINES


def test_a_cell_scores_what_a_training_does(prepare):
    grid = {"designers": ["kmeans:units=5"], "solvers": ["svd"], "resamplers": ["smote"]}
    [cell], [cheap] = prepare(**grid, rank_by="brier").cells, prepare(**grid).cells
    job = TrainJob(data="-", designer="kmeans:units=5", solver="svd", resampler="smote")
    cv = plan_training(job, cell.subject.dataset)
    expected = [cv.run_fold(index).scored.scores for index in range(5)]
    assert [fold.scored.scores for fold in run_cell(cell).folds] == expected
    # Unless it is asked for, the one score that would cost inner folds is left out.
    assert cheap.key != cell.key
    assert run_cell(cheap).folds[0].scored.scores == expected[0] | {"brier": None}


def test_a_worker_with_other_code_refuses_the_cell(prepare):
    [cell] = prepare().cells
    assert "other versions" in run_cell(replace(cell, method="another")).cause


def test_the_svc_baseline_is_scikit_learns_on_the_same_fold(prepare):
    cell = prepare(data="keel:glass1", baselines=["svc"]).cells[-1]
    X, y, fold = cell.subject.dataset.X, cell.subject.dataset.y, cell.subject.folding.folds[0]
    peer = make_pipeline(StandardScaler(), SVC(class_weight="balanced"))
    peer.fit(X.iloc[fold.train], y.iloc[fold.train])
    X, y = X.iloc[fold.held_out], y.iloc[fold.held_out]
    scores = run_cell(cell).folds[0].scored.scores
    assert scores["balanced_accuracy"] == pytest.approx(balanced_accuracy_score(y, peer.predict(X)))
    assert scores["roc_auc"] == pytest.approx(roc_auc_score(y, peer.decision_function(X)))


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns_from_text_missing_values_and_three_classes(
    prepare, make_claims, tmp_path, name
):
    claims = make_claims(240)
    claims.loc[(claims.status == "ok") & (claims.age > 60), "status"] = "late"
    claims.to_csv(tmp_path / "claims.csv", index=False)
    cell = prepare(data=str(tmp_path / "claims.csv"), baselines=[name], holdout=0.3).cells[-1]
    [fold] = run_cell(cell).folds
    assert fold.scored.scores["gmean"] > 0.7
    np.testing.assert_allclose(fold.scored.predictions.probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("name", BASELINES)
def test_each_baseline_learns_and_is_scored_by_weight(prepare, tmp_path, name):
    # The light rows are the more, and say the opposite of the heavy ones.
    rng = np.random.default_rng(0)
    heavy, y = rng.random(400) < 0.4, rng.random(400) < 0.4
    x = np.where(y == heavy, 2.5, 0.5)
    pd.DataFrame({"x": x, "w": 1 + 99 * heavy, "y": y}).to_csv(tmp_path / "t.csv", index=False)
    data = [{"data": str(tmp_path / "t.csv"), "target": "y", "weight": "w"}]
    [fold] = run_cell(prepare(data=data, baselines=[name], holdout=0.3).cells[-1]).folds
    assert fold.scored.scores["gmean"] > 0.8
