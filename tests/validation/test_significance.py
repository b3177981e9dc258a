from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from rbfflow.plugin.arguments import Predictions
from rbfflow.training.plan import choose
from rbfflow.validation.significance import paired_auc, paired_gains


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
        replace(predictions(truth[rows], second[rows]), clusters=rows if copies > 1 else None),
        predictions(truth[rows], first[rows]),
        choose("metric", "accuracy"),
        seed=0,
    )
    assert gains.mean() == pytest.approx(differences.mean(), rel=0.05)
    assert gains.std() == pytest.approx(differences.std() / np.sqrt(400), rel=0.12)


@pytest.mark.parametrize("copies", [1, 4])
def test_the_error_of_two_aucs_is_the_spread_of_their_difference(copies):
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(300), copies)
    truth, weights = (np.arange(300) % 5 == 0).astype(int)[rows], rng.uniform(1, 3, 300)[rows]

    def ranked(scores):
        both = np.column_stack([-scores, scores]).round(1)[rows]
        return Predictions(("a", "b"), 1, truth, truth, both, both, sample_weight=weights)

    found = []
    for _ in range(400):
        shared = rng.normal(np.arange(300) % 5 == 0)
        first, second = (ranked(rng.normal(shared, 0.6)) for _ in range(2))
        found.append(paired_auc(replace(first, clusters=rows if copies > 1 else None), second))
    ours, theirs, errors = np.transpose(found)
    assert ours[-1] == pytest.approx(
        roc_auc_score(truth, first.scores[:, 1], sample_weight=weights)
    )
    assert errors.mean() == pytest.approx(np.std(ours - theirs), rel=0.12)
