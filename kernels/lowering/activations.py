"""`exp` and `tanh` for float32, in float32 itself, where a vector has twice the lanes.

Networks spend much time in these two. The other elementary functions compute in float64. Both
are within one ulp for every float32.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from gentensor.kernels.scalar.nodes import Node, apply, bitcast, constant, select
from gentensor.kernels.scalar.scalars import FLOAT32, plain

_INT32 = plain(np.int32)
_ROUNDER = 1.5 * 2**23
"""Adding it rounds a small float to a whole number, which then stands in the sum's last bits."""

_EXP = [1 / math.factorial(n) for n in range(2, 8)]
_TANH = (
    -0.33333322,
    0.13332982,
    -0.053929657,
    0.021664906,
    -0.008267145,
    0.0025850835,
    -0.0004563319,
)
"""(tanh(x) / x - 1) / x² in powers of x², up to |x| = 0.9: a least-squares fit at Chebyshev points,
made again for the rest as each coefficient was rounded."""


def _polynomial(x: Node, coefficients: Sequence[float]) -> Node:
    total = constant(coefficients[-1], FLOAT32)
    for coefficient in reversed(coefficients[:-1]):
        total = apply("fma", total, x, coefficient)
    return total


def _reduced(x: Node) -> tuple[Node, Node, Node]:
    """(k, tail, head) such that x = k log 2 + head + tail. Only the last 22 bits of k count."""
    shifted = apply("fma", x, 1 / math.log(2), _ROUNDER)
    k, first = shifted - _ROUNDER, float(np.float32(math.log(2)))
    return bitcast(shifted, _INT32), k * (first - math.log(2)), apply("fma", k, -first, x)


def _power_of_two(k: Node) -> Node:
    return bitcast(k + 127 << 23, FLOAT32)


def _exp(x: Node) -> Node:
    x = select(x > 89, 89, x)
    k, tail, head = _reduced(select(x < -104, -104, x))
    r = head + tail
    p = head + apply("fma", r * r, _polynomial(r, _EXP), tail)
    half = k >> 1  # Two steps reach both ends of the range.
    return (p + 1) * _power_of_two(half) * _power_of_two(k - half)


def _tanh(x: Node) -> Node:
    size, square = abs(x), x * x
    first, *rest = _TANH
    excess = apply("fma", square, first, square * square * _polynomial(square, rest))
    small = apply("fma", size, excess, size)
    k, _, r = _reduced(2 * select(size > 10, 10, size))  # Where the tail counts, tanh is flat.
    p, power = apply("fma", r * r, _polynomial(r, _EXP), r), _power_of_two(k)
    large = 1 - 2 / apply("fma", p, power, power + 1)
    sign = bitcast(x, _INT32) & -(2**31)
    return bitcast(bitcast(select(size < 0.9, small, large), _INT32) | sign, FLOAT32)


IN_FLOAT32: dict[str, Callable[[Node], Node]] = {"exp": _exp, "tanh": _tanh}
