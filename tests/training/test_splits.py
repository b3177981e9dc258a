import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import StratifiedKFold

from rbfflow import InputError
from rbfflow.training.splits import Dependence, holdout, inner_splits, k_folds

Y = (np.arange(200) % 10 == 0).astype(int)


def rng():
    return np.random.RandomState(0)


def every_kind_of_split(y, dependence):
    return [
        *k_folds(y, dependence, 5, rng()),
        *holdout(y, dependence, 0.3, rng()),
        *inner_splits(y, dependence, 0),
    ]


def test_plain_folds_are_scikit_learns():
    expected = StratifiedKFold(5, shuffle=True, random_state=0).split(Y, Y)
    folds = k_folds(Y, Dependence(), 5, rng())
    assert [fold.held_out.tolist() for fold in folds] == [rows.tolist() for _, rows in expected]


def test_a_holdout_takes_its_share_of_each_class():
    (fold,) = holdout(Y, Dependence(), 0.25, rng())
    assert np.bincount(Y[fold.held_out]).tolist() == [45, 5]
    assert sorted([*fold.train, *fold.held_out]) == list(range(200))


def test_a_class_of_one_row_always_stays_in_training():
    folds = every_kind_of_split(np.append(Y, 2), Dependence())
    assert [200 in fold.train for fold in folds] == [True] * 11


@pytest.mark.parametrize("distinct", [20, 2000])
def test_no_group_is_on_both_sides(distinct):
    groups, y = rng().randint(distinct, size=4000), np.tile(Y, 20)
    folds = every_kind_of_split(y, Dependence.of(groups))
    assert len(folds) == 11
    for fold in folds:
        assert not set(groups[fold.train]) & set(groups[fold.held_out])
        assert y[fold.held_out].any()


@pytest.mark.parametrize(("gap", "days"), [(0, 0), ("7d", 7), ("48h", 2), ("3 days", 3)])
def test_training_rows_precede_held_out_ones_by_the_gap(gap, days):
    times = pd.Series(
        pd.Timestamp("2024-01-01") + pd.to_timedelta(rng().permutation(200) // 2, "D")
    )
    folds = every_kind_of_split(Y, Dependence.of(times=times, gap=gap))
    assert len(folds) >= 10
    for fold in folds:
        assert (times[fold.held_out].min() - times[fold.train].max()).days == days + 1


@pytest.mark.parametrize("lasting", [True, False])
def test_with_time_and_groups_later_rows_of_other_groups_are_scored(lasting):
    times, y = np.arange(2000), np.tile(Y, 10)
    groups = rng().randint(50, size=2000) if lasting else times // 7
    folds = every_kind_of_split(y, Dependence.of(groups, times))
    assert len(folds) == 11
    for fold in folds:
        assert times[fold.train].max() < times[fold.held_out].min()
        assert not set(groups[fold.train]) & set(groups[fold.held_out])
        assert min(len(fold.train), len(fold.held_out)) > 60


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"times": pd.date_range("2024-01-01", periods=3), "gap": "7"}, "a duration such as 7d"),
        ({"times": [1, 2, 3], "gap": "7d"}, "a number"),
        ({"times": [1, 2, 3], "gap": -1}, "a number"),
        ({"times": [1, None, 3]}, "none missing"),
        ({"gap": "7d"}, "Name the time column"),
    ],
)
def test_an_ambiguous_order_is_refused(columns, message):
    with pytest.raises(InputError, match=message):
        Dependence.of(**columns)
