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
    """The element-wise sum `a + b`, by the algebra's own addition.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.add(gt.tensor([1.0, 5.0], MinPlus), 3.0)  # the minimum
    GenTensor([1., 3.], MinPlus[float64])
    """
    return _operand(a, b) + _operand(b, a)


def subtract(a: object, b: object, /) -> Any:
    """The element-wise difference `a - b`.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.subtract([3 + 1j, 2j], 1.0)
    GenTensor([( 2., 1.), (-1., 2.)], Complex[float64])
    """
    return _operand(a, b) - _operand(b, a)


def multiply(a: object, b: object, /) -> Any:
    """The element-wise product `a * b`, by the algebra's own multiplication and in that order.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> i, j = gt.tensor([[0, 1, 0, 0], [0, 0, 1, 0]], Quaternion)
    >>> gt.multiply(i, j).z.item(), gt.multiply(j, i).z.item()
    (1.0, -1.0)
    """
    return _operand(a, b) * _operand(b, a)


def divide(a: object, b: object, /) -> Any:
    """The element-wise quotient `a / b`, which is the x with `x * b = a`. Integers give floats.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.divide([1 + 1j], [1j])
    GenTensor([(1., -1.)], Complex[float64])
    """
    return _operand(a, b) / _operand(b, a)


def floor_divide(a: object, b: object, /) -> Any:
    """The element-wise quotient `a // b`, rounded toward minus infinity.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.floor_divide([7, -7], 2).tolist()
    [3, -4]
    """
    return _operand(a, b) // _operand(b, a)


def remainder(a: object, b: object, /) -> Any:
    """The element-wise remainder `a % b`, which has the sign of `b`.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.remainder([7, -7], 3).tolist()
    [1, 2]
    """
    return _operand(a, b) % _operand(b, a)


def pow(a: object, b: object, /) -> Any:
    """The element-wise power `a ** b`.

    Integer exponents work in every algebra that has a one, and negative ones need an inverse.

    Args:
        a: The base: a tensor, data for one, an element or a number.
        b: The exponent, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.pow([1 + 1j, 2j], 2)
    GenTensor([( 0., 2.), (-4., 0.)], Complex[float64])
    """
    return _operand(a, b) ** _operand(b, a)


def equal(a: object, b: object, /) -> Any:
    """Whether `a == b`, as a boolean for each pair of elements.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.equal([1 + 1j, 1], 1.0).tolist()
    [False, True]
    """
    return _operand(a, b) == _operand(b, a)


def not_equal(a: object, b: object, /) -> Any:
    """Whether `a != b`, as a boolean for each pair of elements.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.not_equal([1 + 1j, 1], 1.0).tolist()
    [True, False]
    """
    return _operand(a, b) != _operand(b, a)


def less(a: object, b: object, /) -> Any:
    """Whether `a < b`, for each pair of elements. The algebra must have an order.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.less([1, 2, 3], 2).tolist()
    [True, False, False]
    """
    return _operand(a, b) < _operand(b, a)


def less_equal(a: object, b: object, /) -> Any:
    """Whether `a <= b`, for each pair of elements. The algebra must have an order.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.less_equal([1, 2, 3], 2).tolist()
    [True, True, False]
    """
    return _operand(a, b) <= _operand(b, a)


def greater(a: object, b: object, /) -> Any:
    """Whether `a > b`, for each pair of elements. The algebra must have an order.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.greater([1, 2, 3], 2).tolist()
    [False, False, True]
    """
    return _operand(a, b) > _operand(b, a)


def greater_equal(a: object, b: object, /) -> Any:
    """Whether `a >= b`, for each pair of elements. The algebra must have an order.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.greater_equal([1, 2, 3], 2).tolist()
    [False, True, True]
    """
    return _operand(a, b) >= _operand(b, a)


def bitwise_and(a: object, b: object, /) -> Any:
    """The element-wise `a & b`, of integers, booleans or an algebra that defines `&`.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.bitwise_and([12, 5], 6).tolist()
    [4, 4]
    """
    return _operand(a, b) & _operand(b, a)


def bitwise_or(a: object, b: object, /) -> Any:
    """The element-wise `a | b`, of integers, booleans or an algebra that defines `|`.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.bitwise_or([12, 5], 6).tolist()
    [14, 7]
    """
    return _operand(a, b) | _operand(b, a)


def bitwise_xor(a: object, b: object, /) -> Any:
    """The element-wise `a ^ b`, of integers, booleans or an algebra that defines `^`.

    Args:
        a: The left operand: a tensor, data for one, an element or a number.
        b: The right operand, which broadcasts against `a`.

    >>> import gentensor as gt
    >>> gt.bitwise_xor([12, 5], 6).tolist()
    [10, 3]
    """
    return _operand(a, b) ^ _operand(b, a)


def negative(a: object, /) -> Any:
    """The element-wise negative `-a`.

    Args:
        a: A tensor, data for one, an element or a number.

    >>> import gentensor as gt
    >>> gt.negative([1 + 2j])
    GenTensor([(-1., -2.)], Complex[float64])
    """
    return -_operand(a)


def bitwise_invert(a: object, /) -> Any:
    """The element-wise `~a`, of integers, booleans or an algebra that defines `~`.

    Args:
        a: A tensor, data for one, an element or a number.

    >>> import gentensor as gt
    >>> gt.bitwise_invert([True, False]).tolist()
    [False, True]
    """
    return ~_operand(a)
