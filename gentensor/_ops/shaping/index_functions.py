"""A function of indices, for `from_function`, with quotients and powers that suit its result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import maps
from gentensor._engine import door, tracing
from gentensor.algebras.protocol.basics import require
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node, apply, cast, integer_powers, wrapping_power
from gentensor.kernels.scalar.scalars import FLOAT64, ScalarType

Power: TypeAlias = Callable[[Node, Node | int], Node]

_JUST_BELOW_ONE = 1 - 2.0**-48
"""Room for the error of the float power by which an integer one is checked."""


class PowerOverflowError(OverflowError):
    """A power of indices that no machine integer holds."""


class NegativePowerError(ValueError):
    """A power of indices that is not whole."""


def _float_power(base: Node, exponent: Node | int) -> Node:
    power: Node = cast(base, FLOAT64) ** exponent
    return power


def _checked_power(bits: int, base: Node, exponent: Node | int) -> Node:
    if isinstance(exponent, Node):
        message = "an integer has no negative powers; ask from_function for a float algebra"
        exponent = require(abs(exponent), exponent >= 0, message, NegativePowerError)
    elif exponent < 0:
        return _float_power(base, exponent)
    fits = abs(apply("pow", cast(base, FLOAT64), exponent)) < 2.0**bits * _JUST_BELOW_ONE
    message = (
        "a power of the indices overflows 64 bits; ask from_function for a float algebra, or make "
        "the base an element, as in `GF(7)(3) ** i`"
    )
    power: Node = require(wrapping_power(base, exponent), fits, message, PowerOverflowError)
    return power


def _run(
    f: Callable[..., object], axes: Sequence[Tensor], scalar: ScalarType, power: Power
) -> Tensor:
    def from_function(*indices: Node) -> object:
        before = integer_powers.set(power)
        try:
            return f(*indices)
        finally:
            integer_powers.reset(before)

    traced = tracing.trace_guarded(from_function, tuple(axis._layout for axis in axes))
    if traced.returns_tuple:
        raise AlgebraError("from_function's function must return one element, not a tuple")
    if scalar.wide and scalar.epsilon < FLOAT64.epsilon:
        traced = tracing.widened(traced, scalar)
    return maps.broadcast(traced, axes)


def evaluate(f: Callable[..., object], axes: Sequence[Tensor], scalar: ScalarType | None) -> Tensor:
    """`f` of the broadcast indices, for a result over `scalar`, or over whichever holds it."""
    if scalar is not None and scalar.is_float:
        return _run(f, axes, scalar, _float_power)
    bits = 64 if scalar is not None and scalar.dtype == np.uint64 else 63
    device = axes[0]._device
    door.check(device)  # An earlier call's failure must not be taken for this one's.
    try:
        whole = _run(f, axes, FLOAT64, functools.partial(_checked_power, bits))
        door.check(device)
    except (PowerOverflowError, NegativePowerError):
        if scalar is not None:
            raise
        return _run(f, axes, FLOAT64, _float_power)
    return whole
