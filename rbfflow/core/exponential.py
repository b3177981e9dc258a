"""A float32 exponential for activations, compiled. Importing this module loads numba.

numpy's must handle every float, and without AVX-512 it takes five times as long as this one.
Nothing is cached on disk, so that a model also scores where no folder can be written to.
"""

import numpy as np
from numba import njit
from numpy.polynomial import Chebyshev, Polynomial

from rbfflow.core.arrays import Floats

_LOG2_E = np.float32(np.log2(np.e))
# 2ʳ for |r| ≤ ½ to within float32's rounding, the highest power first.
_COEFFICIENTS = tuple(
    Chebyshev.interpolate(np.exp2, 6, domain=[-0.5, 0.5])
    .convert(kind=Polynomial)
    .coef[::-1]
    .astype(np.float32)
)
_EXPONENT_BIAS, _MANTISSA_BITS = np.int32(127), np.int32(23)


@njit("void(float32[::1], float32)", nogil=True, fastmath={"contract", "nnan", "nsz"})
def exponentiate(values: Floats, lowest: np.float32) -> None:
    """Replace each x, clipped to [lowest, 0], by eˣ = 2ʳ·2ⁿ, where n is whole."""
    for i in range(len(values)):
        power = min(max(values[i], lowest), np.float32(0)) * _LOG2_E
        whole = np.rint(power)
        fraction = _COEFFICIENTS[0]
        for coefficient in _COEFFICIENTS[1:]:
            fraction = fraction * (power - whole) + coefficient
        bits = np.int32((np.int32(whole) + _EXPONENT_BIAS) << _MANTISSA_BITS)
        values[i] = fraction * bits.view(np.float32)
