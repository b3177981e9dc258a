"""Where many rows are equal, a table of thresholds still describes what `predict` does."""

import numpy as np
import pandas as pd
import pytest

from rbfflow import RBFClassifier, decide

pytestmark = pytest.mark.filterwarnings("ignore::rbfflow.Note")


def coarse(rows=1200):
    """Two nominal columns, which make six distinct rows."""
    rng = np.random.default_rng(0)
    plan, region = rng.integers(3, size=rows), rng.integers(2, size=rows)
    X = pd.DataFrame({"plan": np.array([*"abc"])[plan], "region": np.array([*"ns"])[region]})
    return X, rng.random(rows) < 0.03 + 0.06 * plan + 0.1 * region


def one_heap(rows=1200):
    """A fifth of the rows are equal, and are the riskiest. The others all differ."""
    rng = np.random.default_rng(0)
    heap = np.arange(rows) % 5 == 0
    X = pd.DataFrame(np.where(heap[:, None], 3, rng.normal(size=(rows, 2))), columns=["a", "b"])
    return X, rng.random(rows) < np.where(heap, 0.4, 0.03)


@pytest.mark.parametrize("designer", ["auto", "kmeans:units=6"])
@pytest.mark.parametrize(("table", "tolerance"), [(coarse, 0.002), (one_heap, 0.02)])
def test_every_threshold_flags_what_the_table_says(designer, table, tolerance):
    X, y = table()
    model = RBFClassifier(designer=designer, threshold="budget:share=0.05", random_state=0)
    cuts = decide(model.fit(X, y)).cuts
    for cut in cuts:
        if table is coarse or cut.alert_rate < 0.22:
            at_cut = (
                model if cut.role == "current" else decide(model, threshold=cut.threshold).model
            )
            assert at_cut.predict(X).mean() == pytest.approx(cut.alert_rate, abs=tolerance), cut
