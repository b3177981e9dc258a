import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from rbfflow.builtin.designers import Auto
from rbfflow.builtin.designers.auto.centers import Centers
from rbfflow.builtin.solvers import Ridge
from rbfflow.plugin import Context, Rows


def units_of(X, y, **options):
    context = Context(np.random.default_rng(0))
    return Auto(**options).design(Rows(X, y, 2), Ridge(), context).units


@pytest.mark.parametrize("units", [None, 40])
@pytest.mark.parametrize(("count", "copies"), [(200, 1), (100, 6), (1_800, 1)])
def test_no_center_is_a_row_or_near_one(count, copies, units):
    X, y = np.random.default_rng(0).normal(size=(count, 12)), (np.arange(count) < 20).astype(int)
    centers = units_of(X.repeat(copies, axis=0), y.repeat(copies), units=units).centers
    assert cdist(centers, X).min() > 0.3


def test_the_members_of_a_model_share_disjoint_groups_of_five_rows():
    # Each row has a column of its own, so a mean shows which rows it is of.
    y = (np.arange(60) < 17).astype(int)
    centers = units_of(np.column_stack([np.eye(60), 3 * y]), y).centers[:, :60]
    is_mean = np.isclose(centers.sum(axis=1), 1) & np.isclose(centers.max(axis=1), 0.2)
    groups = np.unique(centers[is_mean] > 0, axis=0)
    assert groups.sum(axis=1).tolist() == [5] * 12
    assert groups.sum(axis=0).max() == 1
    assert is_mean.sum() > 2 * len(groups)


def test_a_group_is_of_near_rows():
    rng = np.random.default_rng(0)
    clusters = 100 * rng.normal(size=(8, 1, 3)) + rng.normal(size=(8, 5, 3))
    centers = Centers(Rows(clusters.reshape(40, 3), np.arange(40) // 20, 2), 8, rng)
    assert cdist(clusters.mean(axis=1), centers.draw(40)).min(axis=1).max() < 1e-9


def test_the_centers_do_not_give_a_held_out_row_its_label():
    """Means of rows of one class would score over 0.8 on this noise."""
    rng, y = np.random.default_rng(0), (np.arange(600) % 4 == 0).astype(int)
    design = Auto().design(Rows(rng.normal(size=(600, 50)), y, 2), Ridge(), Context(rng))
    assert roc_auc_score(y, design.solution.held_out.outputs @ [-1, 1]) < 0.67
