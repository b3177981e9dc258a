import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

from rbfflow.plugin import Predictions
from rbfflow.validation.scorecard import gini_and_ks, score_bands
from rbfflow.validation.scores import CVScores, Scored


def predictions(probability, truth, weights=None):
    both = np.column_stack([1 - probability, probability])
    return Predictions(
        classes=("good", "bad"),
        positive=1,
        truth=truth,
        predicted=both.argmax(axis=1),
        scores=both,
        probabilities=both,
        columns=pd.DataFrame(),
        sample_weight=weights,
    )


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    probability = rng.beta(1, 5, 1000)
    return probability, (rng.random(1000) < probability).astype(int)


def test_gini_and_ks_are_those_of_scikit_learn_and_scipy(rows):
    probability, truth = rows
    ks = ks_2samp(probability[truth == 1], probability[truth == 0]).statistic
    found = gini_and_ks(CVScores((Scored(predictions(*rows), {}),)))
    assert found == pytest.approx((2 * roc_auc_score(truth, probability) - 1, ks))


def test_the_bands_are_tenths_and_a_weight_counts_as_copies(rows):
    table = pd.DataFrame({"p": rows[0], "bad": rows[1]})
    tenths = table.groupby(pd.qcut(table.p, 10), observed=True).mean()[::-1]
    bands = pd.DataFrame(score_bands(predictions(*rows)))
    np.testing.assert_allclose(bands[["expected", "actual"]], tenths)
    np.testing.assert_allclose(bands.caught, tenths.bad.cumsum() / tenths.bad.sum())
    weights = np.arange(1000) % 3 + 1
    copied = pd.DataFrame(score_bands(predictions(*(np.repeat(a, weights) for a in rows))))
    np.testing.assert_allclose(pd.DataFrame(score_bands(predictions(*rows, 1.0 * weights))), copied)
