import numpy as np

from rbfflow.model.held_out import ValidationScores


def test_stored_scores_are_a_small_sample_that_still_stands_for_every_class():
    y = np.repeat([0, 1], [90_000, 300])
    outputs = np.random.default_rng(0).normal(size=(len(y), 2)) + 10 * y[:, None]
    stored = ValidationScores(y, outputs, np.bincount(y), np.ones(len(y))).compact(seed=0)
    assert (stored.y.dtype, stored.outputs.dtype) == (np.uint8, np.float32)
    assert stored.sampled.tolist() == [24_700, 300]

    scores = stored.widened()
    assert (scores.y.dtype, scores.sample_weight.dtype) == (np.int64, np.float64)
    np.testing.assert_allclose(np.bincount(scores.y, scores.weights), [90_000, 300])
    assert np.array_equal(scores.outputs[:, 0] > 5, scores.y == 1)


def test_stored_scores_tell_neither_a_rows_place_nor_its_exact_weight():
    rng = np.random.default_rng(0)
    y, outputs, weights = rng.integers(2, size=99), rng.normal(size=(99, 2)), rng.lognormal(size=99)
    stored, turned = (
        ValidationScores(y[::step], outputs[::step], np.bincount(y), weights[::step]).compact(0)
        for step in (1, -1)
    )
    assert np.array_equal(stored.outputs, turned.outputs)
    assert not np.isin(stored.sample_weight, weights.astype(np.float32)).any()
    np.testing.assert_allclose(np.sort(stored.sample_weight), np.sort(weights), rtol=0.004)
