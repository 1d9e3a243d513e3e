"""exp and log for compiled loops. Unlike calls to the C library, these vectorise."""

import math
from typing import Any

import numpy as np

from submodular.core.native.compiling import compiled_as, inlined
from submodular.core.native.simd import float_from_bits

_LOG_2 = math.log(2)
_EXP2_SERIES = tuple(_LOG_2**power / math.factorial(power) for power in range(12, -1, -1))
_ATANH_SERIES = tuple(2 / odd for odd in range(19, 0, -2))
_ROOT_HALF_BITS = int(np.float64(0.5**0.5).view(np.int64))


def _decay(x: float) -> float:
    exponent = max(x * (-1 / _LOG_2), -1023.0)
    whole = np.rint(exponent)
    fraction = exponent - whole
    # Written out, since a loop in here keeps the caller's loop from being vectorised.
    c, f = _EXP2_SERIES, fraction
    series = ((((c[0] * f + c[1]) * f + c[2]) * f + c[3]) * f + c[4]) * f + c[5]
    series = (((series * f + c[6]) * f + c[7]) * f + c[8]) * f + c[9]
    series = ((series * f + c[10]) * f + c[11]) * f + c[12]
    return series * float_from_bits((np.int32(whole) + 1023) << 52)


@compiled_as(_decay)
def decay(x: Any) -> Any:
    """Return exp(−x) for x ≥ 0: a number or, outside compiled code, an array of NumPy or CuPy."""
    return np.exp(-x)


@inlined
def log(x: float, less_one: float) -> float:
    """Return log x for a normal x > 0. Near 1 it is as accurate as `less_one`, which is x − 1."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    # x = 2^exponent · (1 + rest), with 1 + rest between √½ and √2.
    rest = float_from_bits(bits - (exponent << 52)) - 1 if exponent else less_one
    ratio = rest / (2 + rest)
    c, square = _ATANH_SERIES, ratio * ratio
    fourth = square * square  # Two short chains finish sooner than one long.
    high = (((c[0] * fourth + c[2]) * fourth + c[4]) * fourth + c[6]) * fourth + c[8]
    low = (((c[1] * fourth + c[3]) * fourth + c[5]) * fourth + c[7]) * fourth + c[9]
    return np.int32(exponent) * _LOG_2 + (high * square + low) * ratio
