"""The operators under NumPy's names, for numbers, elements, tensors and the data for tensors."""

from collections.abc import Sequence
from typing import Any

from gentensor._data import operands, singles
from gentensor._data.creation import as_tensor, as_tensors
from gentensor.algebras.numpy_types import as_element
from gentensor.algebras.protocol.lifting import Data


def _operand(value: object, *others: object) -> Any:
    """A list would otherwise be joined by `+`, and repeated by `*`."""
    is_data = operands.is_operand(value) and not singles.is_single(value)
    if not is_data:
        return value
    return as_tensors(value, *(x for x in others if not singles.is_single(x)))[0]


def _read_data(name: str, values: Sequence[object]) -> list[object]:
    """The operands of an element-wise function, as tensors, elements and numbers."""
    for value in values:
        if not operands.is_operand(value):
            raise TypeError(
                f"{name} takes numbers, elements, tensors, lists, tuples and arrays, got "
                f"{type(value).__name__}; convert it with gt.tensor"
            )
    return [as_element(x) if singles.is_single(x) else as_tensor(x) for x in values]


Data.read = _read_data


def add(a: object, b: object, /) -> Any:
    """`a + b`."""
    return _operand(a, b) + _operand(b, a)


def subtract(a: object, b: object, /) -> Any:
    """`a - b`."""
    return _operand(a, b) - _operand(b, a)


def multiply(a: object, b: object, /) -> Any:
    """`a * b`."""
    return _operand(a, b) * _operand(b, a)


def divide(a: object, b: object, /) -> Any:
    """`a / b`."""
    return _operand(a, b) / _operand(b, a)


def floor_divide(a: object, b: object, /) -> Any:
    """`a // b`."""
    return _operand(a, b) // _operand(b, a)


def remainder(a: object, b: object, /) -> Any:
    """`a % b`."""
    return _operand(a, b) % _operand(b, a)


def pow(a: object, b: object, /) -> Any:
    """`a ** b`."""
    return _operand(a, b) ** _operand(b, a)


def equal(a: object, b: object, /) -> Any:
    """`a == b`."""
    return _operand(a, b) == _operand(b, a)


def not_equal(a: object, b: object, /) -> Any:
    """`a != b`."""
    return _operand(a, b) != _operand(b, a)


def less(a: object, b: object, /) -> Any:
    """`a < b`."""
    return _operand(a, b) < _operand(b, a)


def less_equal(a: object, b: object, /) -> Any:
    """`a <= b`."""
    return _operand(a, b) <= _operand(b, a)


def greater(a: object, b: object, /) -> Any:
    """`a > b`."""
    return _operand(a, b) > _operand(b, a)


def greater_equal(a: object, b: object, /) -> Any:
    """`a >= b`."""
    return _operand(a, b) >= _operand(b, a)


def bitwise_and(a: object, b: object, /) -> Any:
    """`a & b`."""
    return _operand(a, b) & _operand(b, a)


def bitwise_or(a: object, b: object, /) -> Any:
    """`a | b`."""
    return _operand(a, b) | _operand(b, a)


def bitwise_xor(a: object, b: object, /) -> Any:
    """`a ^ b`."""
    return _operand(a, b) ^ _operand(b, a)


def negative(a: object, /) -> Any:
    """`-a`."""
    return -_operand(a)


def bitwise_invert(a: object, /) -> Any:
    """`~a`."""
    return ~_operand(a)
