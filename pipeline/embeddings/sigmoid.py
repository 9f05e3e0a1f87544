"""The exponential and the sigmoid in plain arithmetic, which LLVM vectorises, unlike a call to the C library."""

import numpy as np

from ...base.jit import vectorised

_ONE = np.float32(1)
_MAX_EXPONENT = np.float32(40)


@vectorised
def exp(exponent: float) -> np.float32:
    """The Taylor series of exp(exponent / 256), squared eight times: four correct digits for |exponent| <= 10.

    `exponent` is clipped to ±`_MAX_EXPONENT`.
    """
    reduced = min(max(np.float32(exponent), -_MAX_EXPONENT), _MAX_EXPONENT) * np.float32(1 / 256)
    value = _ONE + reduced * (_ONE + reduced * (np.float32(1 / 2) + reduced * np.float32(1 / 6)))
    for _ in range(8):
        value *= value
    return value


@vectorised
def sigmoid(value: float) -> np.float32:
    return _ONE / (_ONE + exp(-value))
