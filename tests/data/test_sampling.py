import numpy as np
import pytest

from rbfflow.data.sampling import balanced_sample, equal_shares


def test_equal_shares_pass_on_what_a_small_group_cannot_use():
    assert equal_shares(100, np.array([500, 4, 60])).tolist() == [48, 4, 48]
    assert equal_shares(100, np.array([5, 4])).tolist() == [5, 4]


@pytest.mark.parametrize(
    ("size", "expected"), [(23, [10, 3, 0, 10]), (1, [1, 1, 0, 1]), (500, [100, 3, 0, 20])]
)
def test_a_sample_keeps_small_classes_whole_and_loses_none(size, expected):
    y = np.random.default_rng(0).permutation(np.repeat([0, 1, 3], [100, 3, 20]))
    sample = balanced_sample(y, size, np.random.default_rng(0))
    assert np.bincount(y[sample]).tolist() == expected
    assert (np.diff(sample) > 0).all()
