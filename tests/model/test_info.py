import zipfile

import numpy as np
import pandas as pd
import pytest

from rbfflow import load_model
from rbfflow.model.info import KeptRows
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


def test_rare_classes_are_kept_whole_and_the_others_share_the_rest(training_set):
    kept = KeptRows.draw(training_set.features, training_set.y, 100, seed=0)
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
