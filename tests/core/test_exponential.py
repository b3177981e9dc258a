import numpy as np

from rbfflow.core.exponential import exponentiate


def test_it_is_as_close_to_float64s_as_rounding_the_exponent_allows():
    exponents = np.linspace(-30, 0, 1_000_003, dtype=np.float32)
    values = exponents.copy()
    exponentiate(values, -30)
    errors = np.abs(values / np.exp(exponents, dtype=np.float64) - 1)
    assert (errors <= np.finfo(np.float32).eps * (1 - exponents)).all()


def test_exponents_are_clipped():
    values = np.array([-np.inf, -1e30, -31, 0, 1e-3, 1e30], np.float32)
    exponentiate(values, -30)
    np.testing.assert_allclose(values, np.exp([-30, -30, -30, 0, 0, 0]), rtol=4e-6)
