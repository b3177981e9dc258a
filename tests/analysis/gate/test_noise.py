import numpy as np
import pandas as pd
import pytest

from rbfflow.analysis.significance import paired_gains
from rbfflow.plugin.arguments import Predictions
from rbfflow.training.plan import choose


def predictions(truth, predicted):
    scores = np.eye(2)[predicted]
    return Predictions(("a", "b"), 1, truth, predicted, scores, scores, pd.DataFrame(index=truth))


@pytest.mark.parametrize("copies", [1, 9])
def test_the_std_is_that_of_a_paired_difference_over_groups(copies):
    rng = np.random.default_rng(0)
    truth = np.arange(400) % 2
    first = truth ^ (rng.random(400) < 0.3)
    second = np.where(rng.random(400) < 0.1, truth, first)
    differences = (second == truth).astype(int) - (first == truth)

    rows = np.repeat(np.arange(400), copies)
    gains = paired_gains(
        predictions(truth[rows], second[rows]),
        predictions(truth[rows], first[rows]),
        choose("metric", "accuracy"),
        groups=rows if copies > 1 else None,
        seed=0,
    )
    assert gains.mean() == pytest.approx(differences.mean(), rel=0.05)
    assert gains.std() == pytest.approx(differences.std() / np.sqrt(400), rel=0.12)
