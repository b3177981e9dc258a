import numpy as np
import pytest
from sklearn.preprocessing import minmax_scale

from rbfflow.builtin.designers import Incremental
from rbfflow.data.errors import Note
from rbfflow.plugin import Context, Rows


@pytest.fixture
def rows():
    X = minmax_scale(np.random.default_rng(0).random((50, 2)))
    return Rows(X, (X.sum(axis=1) > 1.3).astype(int), 2)


def units_of(rows, **options):
    return Incremental(**options).design(rows, None, Context(np.random.default_rng(1))).units


def plain_ran(rows, rng):
    centers, sigmas, weights, delta = np.empty((0, 2)), np.empty(0), np.empty((0, 2)), 0.5
    pool = list(rng.permutation(len(rows)))
    while pool:
        row = pool.pop(0)
        r = np.linalg.norm(centers - rows.X[row], axis=1)
        phi = np.exp(-(r**2) / (2 * sigmas**2))
        error = rows.targets[row] - phi @ weights
        if np.abs(error).max() > 0.1 and (r > delta).all():
            centers, weights = np.vstack([centers, rows.X[row]]), np.vstack([weights, error])
            sigmas = np.append(sigmas, r.min() if len(r) else delta)
            pool = list(rng.permutation(len(rows)))
        elif np.abs(error).max() > 0.1:
            i = r.argmin()
            centers[i] += (
                0.6 / sigmas[i] * (rows.X[row] - centers[i]) * phi[i] * (error @ weights[i])
            )
            weights[i] += 0.3 * error * phi[i]
        delta = max(0.05, delta * np.exp(-1 / 17))
    return centers, sigmas


def test_it_is_the_row_by_row_rule(rows):
    centers, sigmas = plain_ran(rows, np.random.default_rng(1))
    units = units_of(rows)
    assert 5 < len(units) < len(rows)
    np.testing.assert_allclose(units.centers, centers, atol=1e-8)
    np.testing.assert_allclose(units.widths, np.sqrt(2) * sigmas, atol=1e-8)


def test_the_cap_is_kept_and_told(rows):
    with pytest.warns(Note, match="units=3"):
        assert len(units_of(rows, units=3)) == 3
