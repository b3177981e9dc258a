import zipfile

import numpy as np
import pandas as pd
import pytest

from rbfflow import load_model
from rbfflow.training.fitting import fit
from rbfflow.training.plan import Plan
from rbfflow.training.training_set import TrainingSet


@pytest.fixture
def training_set():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"place": np.arange(600) + 0.5, "city": rng.choice(["Oslo", "Lima", None], 600)}
    )
    return TrainingSet.of(X, np.repeat(["a", "b", "c"], [500, 90, 10]))


def saved_and_loaded(training_set, keep_rows, path):
    plan = Plan.of(None, None, "random:units=5", "svd", None)
    fit(training_set, plan, 0, keep_rows=keep_rows).model.save(path)
    return load_model(path)


def test_rare_classes_are_kept_whole_and_the_others_share_the_rest(training_set, tmp_path):
    kept = saved_and_loaded(training_set, 100, tmp_path / "m.rbf").info.kept
    rows = kept.features.numeric[:, 0].astype(int)
    assert np.bincount(kept.y).tolist() == [45, 45, 10]
    assert len(set(rows)) == 100
    assert (training_set.y[rows] == kept.y).all()


def test_kept_rows_come_back_from_the_model_file(training_set, tmp_path):
    kept = saved_and_loaded(training_set, 100, tmp_path / "m.rbf").info.kept
    rows = kept.features.numeric[:, 0].astype(int)
    assert (training_set.y[rows] == kept.y).all()
    assert list(map(str, kept.features.nominal[0])) == list(
        map(str, training_set.features.nominal[0][rows])
    )


def test_keeping_no_rows_leaves_them_out_and_changes_no_prediction(training_set, tmp_path):
    bare = saved_and_loaded(training_set, 0, tmp_path / "bare.rbf")
    full = saved_and_loaded(training_set, 100, tmp_path / "full.rbf")
    assert bare.info.kept is None
    assert b"kept rows" not in zipfile.ZipFile(tmp_path / "bare.rbf").read("model.json")
    assert b"kept rows" in zipfile.ZipFile(tmp_path / "full.rbf").read("model.json")
    assert np.array_equal(bare.network.weights, full.network.weights)


def test_stand_ins_are_distributed_as_the_rows_that_they_stand_for(training_set, tmp_path):
    info = saved_and_loaded(training_set, 0, tmp_path / "m.rbf").info
    assert info.summary.sizes.min() == 5
    made, real = info.rows.features.to_frame(), training_set.features.to_frame()
    assert np.bincount(info.rows.y).tolist() == [1000, 180, 20]
    assert made["place"].nunique() == len(real) / 5
    means = made["place"].groupby(info.rows.y).mean(), real["place"].groupby(training_set.y).mean()
    np.testing.assert_allclose(*means, atol=3)
    for city in ("Oslo", "Lima"):
        assert (made["city"] == city).mean() == (real["city"] == city).mean()
