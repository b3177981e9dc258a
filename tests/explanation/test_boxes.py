import itertools

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

from rbfflow.explanation.boxes import Box, NumericAxis, axes_of


@given(st.lists(st.integers(-5, 5), min_size=2, max_size=8))
def test_the_best_side_is_the_best_of_all_intervals(gains):
    count, price = len(gains), 1.5

    def worth(start, stop):
        return sum(gains[start:stop]) - price * ((start > 0) + (stop < count))

    side = NumericAxis(pd.Series(range(count))).best(np.array([*gains, 0.0]), price)
    first, last = np.flatnonzero(side.admits)[[0, -1]].tolist()
    intervals = itertools.combinations(range(count + 1), 2)
    assert worth(first, last + 1) == max(worth(*interval) for interval in intervals)


@given(st.integers(0, 10_000), st.sampled_from([1e-9, 1, 1e12]))
def test_a_boxs_conditions_hold_for_exactly_its_rows(seed, scale):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {
            "real": np.where(rng.random(60) < 0.2, np.nan, scale * rng.normal(size=60)),
            "whole": rng.integers(-3, 4, 60).astype(float),
            "level": pd.Categorical(rng.choice(["a", "b", "c", None], 60)),
        }
    )
    box = Box.around(axes_of(rows), rng.choice(60, 3)).tuned(rng.normal(size=60), price=0.1)
    held = [np.ones(60, dtype=bool), *(condition.holds(rows) for condition in box.conditions())]
    assert np.array_equal(np.all(held, axis=0), box.inside)
