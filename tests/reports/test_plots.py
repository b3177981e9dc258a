from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from rbfflow.plugin.arguments import Predictions, take
from rbfflow.reports import plots
from rbfflow.validation.scores import CVScores, Scored


def drawn(draw, predictions):
    draw(axes := Figure().subplots(), CVScores((Scored.of(predictions, {}),)))
    return [line.get_xydata() for line in axes.lines] + [i.get_array() for i in axes.images]


@pytest.mark.parametrize(
    ("draw", "tolerance"),
    [
        (plots._confusion, 0),
        (plots._precision_recall, 0),
        (plots._roc, 0),
        (plots._reliability, 0.03),
    ],
)
def test_a_weight_is_drawn_as_so_many_copies_of_the_row(draw, tolerance):
    rng = np.random.default_rng(0)
    shares = rng.dirichlet([2, 1], 2_000)
    truth = (rng.random(2_000) < shares[:, 1]).astype(int)
    columns = pd.DataFrame(index=range(2_000))
    plain = Predictions(("a", "b"), 1, truth, shares.argmax(axis=1), shares, shares, columns)
    copies = 4 - 3 * truth
    expected = drawn(draw, take(plain, np.arange(2_000).repeat(copies)))
    found = drawn(draw, replace(plain, sample_weight=copies / 4))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=tolerance + 1e-9)


def test_a_long_curve_keeps_its_ends_and_its_shape_in_few_points():
    x = np.linspace(0, 1, 500_000)
    few, heights = plots._visible(x, np.sqrt(x))
    assert len(few) < 4_000
    assert (few[0], few[-1]) == (0, 1)
    np.testing.assert_allclose(np.interp(x, few, heights), np.sqrt(x), atol=1e-3)
