"""The floats of 8 and 16 bits in other libraries' files. Each is exactly some float32."""

from __future__ import annotations

from functools import cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Format(NamedTuple):
    """A sign bit if there is room for one, then an exponent, and then a fraction.

    `special` says what is not finite: IEEE's highest exponent, or else only a NaN, which has all
    bits of the exponent and the fraction set or takes the place of -0.
    """

    bits: int
    exponent_bits: int
    fraction_bits: int
    bias: int
    special: Literal["ieee", "all ones", "negative zero"]


FORMATS = {
    "F16": Format(16, 5, 10, 15, "ieee"),
    "BF16": Format(16, 8, 7, 127, "ieee"),
    "F8_E5M2": Format(8, 5, 2, 15, "ieee"),
    "F8_E4M3": Format(8, 4, 3, 7, "all ones"),
    "F8_E8M0": Format(8, 8, 0, 127, "all ones"),
    "F8_E5M2FNUZ": Format(8, 5, 2, 16, "negative zero"),
    "F8_E4M3FNUZ": Format(8, 4, 3, 8, "negative zero"),
}


@cache
def values(name: str) -> NDArray[np.float32]:
    """The value of each pattern of bits in one of the `FORMATS`."""
    form = FORMATS[name]
    fractions, exponents = 2**form.fraction_bits, 2**form.exponent_bits
    is_negative, magnitude = np.divmod(np.arange(2**form.bits), exponents * fractions)
    exponent, fraction = np.divmod(magnitude, fractions)
    sizes = (1 + fraction / fractions) * 2.0 ** (exponent - form.bias)
    if form.fraction_bits:  # Without a fraction there are no subnormals, and no zero.
        sizes[exponent == 0] = fraction[exponent == 0] / fractions * 2.0 ** (1 - form.bias)
    if form.special == "ieee":
        highest = exponent == exponents - 1
        sizes[highest] = np.where(fraction[highest], np.nan, np.inf)
    elif form.special == "all ones":
        sizes[magnitude == magnitude.max()] = np.nan
    else:
        sizes[(magnitude == 0) & (is_negative == 1)] = np.nan
    return np.asarray(np.where(is_negative, -sizes, sizes), np.float32)
