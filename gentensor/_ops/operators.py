"""What a tensor's operators do with their other operand."""

from __future__ import annotations

import operator
from typing import Any

from gentensor._core.operations import Binary, Unary
from gentensor._core.profiling import active
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import maps, operands
from gentensor._ops.contracting import products
from gentensor._ops.elementwise import mapping, powers
from gentensor.algebras.protocol.families import check_start

_NOT_PLAIN_MAPS: dict[Binary, Binary] = {
    operator.truediv: mapping.divide,
    operator.pow: powers.power,
    operator.matmul: products.matmul,
}


def _apply(function: Binary, left: object, right: object) -> Tensor:
    own = _NOT_PLAIN_MAPS.get(function)
    result: Tensor = own(left, right) if own else mapping.apply(function, (left, right))
    return result


def binary(function: Binary, t: Tensor, other: object) -> Any:
    """`function(t, other)`, or NotImplemented."""
    if isinstance(other, GenTensor):
        # Two small tensors would spend longer being classified than computed.
        if other._device is t._device and function not in _NOT_PLAIN_MAPS and not active.profiles:
            return maps.of_two(function, t, other)
        return _apply(function, t, other)
    if function is not operator.pow:  # An exponent is no element.
        other = operands.adapted(other, t._layout)
    return _apply(function, t, other) if operands.is_operand(other) else NotImplemented


def reflected(function: Binary, t: Tensor, other: object) -> Any:
    """`function(other, t)`, or NotImplemented."""
    if function in (operator.add, operator.mul):
        check_start(other, function.__name__, t._layout.families)
    if not isinstance(other, GenTensor):
        other = operands.adapted(other, t._layout)
    if not operands.is_operand(other):
        return NotImplemented
    if function is operator.pow:
        return powers.reflected_power(other, t)
    return _apply(function, other, t)


def compare(function: Binary, t: Tensor, other: object) -> Any:
    return binary(function, t, operands.comparable(other, t._layout))


def unary(function: Unary, t: Tensor) -> Tensor:
    return mapping.apply(function, (t,))
