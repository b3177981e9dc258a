import numpy as np
import pytest

from rbfflow.builtin.designers.co2rbfn import operator_probabilities


def probabilities(a, e, o):
    return operator_probabilities(*np.array([[a], [e], [o]], dtype=float))[0]


@pytest.mark.parametrize(
    ("credit", "expected"),
    [
        ((1, 0, 0), [1 / 19, 6 / 19, 6 / 19, 6 / 19]),
        ((0, 1, 1), [3 / 7, 3 / 7, 1 / 14, 1 / 14]),
        ((0.5, 0.5, 0.5), [0.2, 0.4, 0.2, 0.2]),
    ],
)
def test_exact_values(credit, expected):
    assert probabilities(*credit) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("credit", np.random.default_rng(0).random((12, 3)))
def test_it_is_mamdani_inference_over_nine_rules(credit):
    grid = np.linspace(0, 1, 6001)
    L, ML, MH = (np.maximum(1 - 3 * np.abs(grid - peak), 0) for peak in (0, 1 / 3, 2 / 3))
    a, e, o = credit
    rules = [
        ([(a, 0), (e, 1), (o, 1)], [MH, MH, L, L]),
        ([(a, 0.5), (e, 0.5), (o, 0.5)], [ML, MH, ML, ML]),
        ([(a, 1), (e, 0), (o, 0)], [L, MH, MH, MH]),
    ]
    cut = [
        np.minimum(max(1 - 2 * abs(value - peak), 0), labels)
        for conditions, labels in rules
        for value, peak in conditions
    ]
    union = np.max(cut, axis=0)
    centroids = np.trapezoid(union * grid) / np.trapezoid(union)
    assert probabilities(*credit) == pytest.approx(centroids / centroids.sum(), abs=1e-6)
