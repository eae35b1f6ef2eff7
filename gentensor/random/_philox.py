"""Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011), and distributions, as traced arithmetic.

The generator has no state: 128 bits are a function of a key and two counters. Only operations that
IEEE 754 defines exactly are used, so every device gives the same bits.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gentensor.kernels.scalar.nodes import Node, apply, bitcast, cast, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64, plain

UINT64 = plain(np.uint64)

_ROUNDS = 10
_MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_KEY_STEPS = 0x9E3779B9, 0xBB67AE85
_LOW = 2**32 - 1

_DIGITS, _FRACTION_BITS, _EXPONENT_BIAS = 53, 52, 1023
"""Those of a float64."""

_TERMS = 12
"""So many terms give either series below to the last digit of a float64."""


class Bits(NamedTuple):
    """Two independent uint64."""

    first: Node
    second: Node


def _halves(word: Node) -> tuple[Node, Node]:
    """The low and the high 32 bits, each in a uint64."""
    word = cast(word, UINT64)
    return word & _LOW, word >> 32


def philox(key: Node, place: Node, draw: Node) -> Bits:
    """The bits for one place in one draw. Each argument has 64 bits."""
    a, b, c, d = *_halves(place), *_halves(draw)
    keys: Sequence[Node] = _halves(key)
    for _ in range(_ROUNDS):
        (low_a, high_a), (low_c, high_c) = (
            _halves(a * _MULTIPLIERS[0]),
            _halves(c * _MULTIPLIERS[1]),
        )
        a, b, c, d = high_c ^ b ^ keys[0], low_c, high_a ^ d ^ keys[1], low_a
        keys = [(own + step) & _LOW for own, step in zip(keys, _KEY_STEPS, strict=True)]
    return Bits(b << 32 | a, d << 32 | c)


def fraction(word: Node) -> Node:
    """One of the 2 ** 53 evenly spaced float64 from 0 up to, but not including, 1."""
    return cast(cast(word >> (64 - _DIGITS), INT64), FLOAT64) * 2.0**-_DIGITS


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    total = cast(coefficients[-1], FLOAT64)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


def _log(x: Node) -> Node:
    """With x = 2 ** k * m and m near 1, it is k log 2 + 2 atanh((m - 1) / (m + 1))."""
    k = (bitcast(x * math.sqrt(2), INT64) >> _FRACTION_BITS) - _EXPONENT_BIAS
    m = bitcast(bitcast(x, INT64) - (k << _FRACTION_BITS), FLOAT64)
    s = (m - 1) / (m + 1)
    atanh = s * _polynomial(s * s, [1 / (2 * n + 1) for n in range(_TERMS)])
    return cast(k, FLOAT64) * math.log(2) + 2 * atanh


def _sin(x: Node) -> Node:
    """For an x of at most pi / 2."""
    return x * _polynomial(x * x, [(-1) ** n / math.factorial(2 * n + 1) for n in range(_TERMS)])


def standard_normal(bits: Bits) -> Node:
    """By the transform of Box and Muller."""
    radius = apply("sqrt", -2 * _log(1 - fraction(bits.first)))
    return radius * _sin((fraction(bits.second) - 0.5) * math.pi)


def _high_product(x: Node, y: Node) -> Node:
    """The upper 64 bits of the product of two uint64."""
    (x0, x1), (y0, y1) = _halves(x), _halves(y)
    lower = x1 * y0 + (x0 * y0 >> 32)
    upper = x0 * y1 + (lower & _LOW)
    return x1 * y1 + (lower >> 32) + (upper >> 32)


def below(bits: Bits, count: Node) -> Node:
    """A uint64 below `count`, where 0 stands for 2 ** 64. The bias is at most 2 ** -64.

    It is the whole part of the count times a fraction of 128 bits.
    """
    middle = bits.first * count
    carries = middle + _high_product(bits.second, count) < middle
    return select(count == 0, bits.first, _high_product(bits.first, count) + cast(carries, UINT64))
