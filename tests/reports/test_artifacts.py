import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from rbfflow import RBFClassifier
from rbfflow.reports.plots import save_explanation


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize(("noise", "classes", "keep_rows"), [(0, 2, 4000), (25, 12, 0)])
def test_a_table_and_two_pictures_are_written(noise, classes, keep_rows, tmp_path):
    y = np.arange(240) % classes
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(240, noise))).add_prefix("noise ")
    X["=$x_{$"] = y.astype(float)
    model = RBFClassifier(designer="ols", keep_rows=keep_rows, random_state=0).fit(X, y).model_
    save_explanation(model, tmp_path)
    table = pd.read_csv(tmp_path / "feature_relevance.csv")
    assert sorted(table.feature) == ["'=$x_{$", *sorted(X.columns[:-1])]
    assert table.relevance.sum() == pytest.approx(1)
    for name in ("feature_relevance.png", "map.png"):
        assert np.ptp(imread(tmp_path / name)[..., :3], axis=2).any(), "nothing drawn in color"
