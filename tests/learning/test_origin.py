import numpy as np
import pandas as pd
import pytest

from rbfflow import load_model
from rbfflow.learning.examples import Examples
from rbfflow.learning.fitting import fit
from rbfflow.learning.origin import KeptRows
from rbfflow.learning.plan import Plan


@pytest.fixture
def examples():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"row": np.arange(600.0), "city": rng.choice(["Oslo", "Lima", None], 600)})
    return Examples.of(X, np.repeat(["a", "b", "c"], [500, 90, 10]))


def saved_and_loaded(examples, keep_rows, path):
    plan = Plan.of(None, None, "random:units=5", "svd", None)
    fit(examples, plan, 0, keep_rows=keep_rows).model.save(path)
    return load_model(path)


def test_rare_classes_are_kept_whole_and_the_others_share_the_rest(examples):
    kept = KeptRows.draw(examples, 100, seed=0)
    rows = kept.features.numeric[:, 0].astype(int)
    assert np.bincount(kept.y).tolist() == [45, 45, 10]
    assert len(set(rows)) == 100
    assert (examples.y[rows] == kept.y).all()


def test_kept_rows_come_back_from_the_model_file(examples, tmp_path):
    kept = saved_and_loaded(examples, 100, tmp_path / "m.rbf").origin.kept
    rows = kept.features.numeric[:, 0].astype(int)
    assert (examples.y[rows] == kept.y).all()
    assert list(map(str, kept.features.nominal[0])) == list(
        map(str, examples.features.nominal[0][rows])
    )


def test_keeping_no_rows_leaves_them_out_and_changes_no_prediction(examples, tmp_path):
    bare = saved_and_loaded(examples, 0, tmp_path / "bare.rbf")
    full = saved_and_loaded(examples, 100, tmp_path / "full.rbf")
    assert bare.origin.kept is None
    assert b"kept/" not in (tmp_path / "bare.rbf").read_bytes()
    assert np.array_equal(bare.network.weights, full.network.weights)
