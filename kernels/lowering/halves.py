"""Floats of 16 bits as their bits. Every conversion to one rounds once, to the nearest even."""

from __future__ import annotations

import math

import numpy as np

from gentensor.kernels.scalar.graph import Step, replay
from gentensor.kernels.scalar.nodes import Node, bitcast, cast, constant, select
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, encode, plain

_BITS16, _BITS32 = plain(np.uint16), plain(np.uint32)
_SIGN = 1 << 31
_QUIET_NAN = 0x7FFF

_DROPPED = 13
"""How many more bits of fraction a float32 has than a float16."""
_REBIAS = (127 - 15) << 23
_SMALLEST_NORMAL, _OVERFLOW, _INFINITY = 2.0**-14, 65520.0, 0x7C00

_EXACT_INTEGERS, _STICKY_BIT = 2**53, 1 << 11


def _odd_float32(x: Node) -> Node:
    """A float64 as itself or its odd neighbour, which a narrower float rounds as it would x."""
    near = cast(x, FLOAT32)
    bits, back = bitcast(near, _BITS32), cast(near, FLOAT64)
    toward_zero = select(abs(back) > abs(x), bits - 1, bits)
    return select((back == x) | (x != x), near, bitcast(toward_zero | 1, FLOAT32))


def _as_float32(x: Node) -> Node:
    """Exactly, or else so that a second rounding gives what a single one would."""
    size = x.type.dtype.itemsize
    if x.type is FLOAT32 or size < 4:
        return cast(x, FLOAT32)
    if x.type.is_integer and size == 8:
        low = x & (_STICKY_BIT - 1)
        is_exact = (low == 0) | (abs(cast(x, FLOAT64)) < _EXACT_INTEGERS)
        x = select(is_exact, x, (x - low) | _STICKY_BIT)
    return _odd_float32(cast(x, FLOAT64))


def _rounded(bits: Node, dropped: int) -> Node:
    return (bits + ((1 << dropped - 1) - 1) + (bits >> dropped & 1)) >> dropped


def _to_bfloat16(x: Node) -> Node:
    """Rounding would carry some NaNs into infinities or zeros."""
    bits = _rounded(bitcast(select(x == x, x, math.nan), _BITS32), 16)
    return bitcast(cast(bits, _BITS16), BFLOAT16)


def _from_bfloat16(x: Node) -> Node:
    return bitcast(cast(bitcast(x, _BITS16), _BITS32) << 16, FLOAT32)


def _to_float16(x: Node) -> Node:
    """A float32 near a half has the spacing of float16's subnormals, so adding that rounds one."""
    size, half = abs(x), constant(0.5, FLOAT32)
    subnormal = bitcast(size + half, _BITS32) - bitcast(half, _BITS32)
    normal = _rounded(bitcast(size, _BITS32) - _REBIAS, _DROPPED)
    finite = select(size < _SMALLEST_NORMAL, subnormal, normal)
    bits = select(size < _OVERFLOW, finite, select(x == x, _INFINITY, _QUIET_NAN))
    return bitcast(cast(bits | (bitcast(x, _BITS32) & _SIGN) >> 16, _BITS16), FLOAT16)


def _from_float16(x: Node) -> Node:
    bits = cast(bitcast(x, _BITS16), _BITS32)
    size = bits & 0x7FFF
    normal = (size << _DROPPED) + select(size < _INFINITY, _REBIAS, 2 * _REBIAS)
    subnormal = bitcast(cast(size, FLOAT32) * 2.0**-24, _BITS32)
    return bitcast(select(size < 1 << 10, subnormal, normal) | (bits << 16 & _SIGN), FLOAT32)


def on_bits(step: Step, args: list[Node], converts_float16: bool) -> Node:
    """The rule that leaves a half only loads, stores, choices and bit casts.

    If the machine `converts_float16` to and from float32, those two casts stay as well.
    """
    if step.op == "const" and step.type.is_half:
        (number,) = encode(step.number, step.type)
        return bitcast(constant(number.view(np.uint16), _BITS16), step.type)
    if step.op != "cast" or not (step.type.is_half or args[0].type.is_half):
        return replay(step, args)
    (x,) = args
    if x.type is BFLOAT16:
        x = _from_bfloat16(x)
    elif x.type is FLOAT16:
        x = Node("cast", FLOAT32, (x,)) if converts_float16 else _from_float16(x)
    if not step.type.is_half:
        return cast(x, step.type)
    x = _as_float32(x)
    if step.type is BFLOAT16:
        return _to_bfloat16(x)
    return Node("cast", FLOAT16, (x,)) if converts_float16 else _to_float16(x)
