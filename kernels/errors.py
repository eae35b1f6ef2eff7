"""The errors that gentensor raises. They live in the lowest layer so that every layer has them."""

from typing import NamedTuple


class ShapeError(ValueError):
    """The shapes or axes do not fit the operation. It is a `ValueError`.

    >>> import gentensor as gt
    >>> gt.ones(3).reshape(2, 2)
    Traceback (most recent call last):
    gentensor.ShapeError: cannot reshape the 3 elements of shape (3,) into (2, 2)
    """


class AlgebraError(TypeError):
    """An algebra lacks an operation, or two algebras do not combine. It is a `TypeError`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.ones(3, Complex).field("w")
    Traceback (most recent call last):
    gentensor.AlgebraError: Complex[float64] has no field 'w'; its fields are re, im
    """


class TraceError(TypeError):
    """A traced or compiled function did something that a kernel cannot. It is a `TypeError`.

    The usual cause is an `if` on an element in `gt.map`, or reading a tensor in `gt.compile`. Use
    `gt.where` to choose between values.

    >>> import gentensor as gt
    >>> try:
    ...     gt.map(lambda x: x if x > 0 else 0, gt.ones(3))
    ... except gt.TraceError as error:
    ...     print("gt.where" in str(error))
    True
    """


class DeviceError(RuntimeError):
    """A device is unknown or unavailable, or operands are on two. It is a `RuntimeError`.

    >>> import gentensor as gt
    >>> gt.ones(3).to("gpu")
    Traceback (most recent call last):
    gentensor.DeviceError: unknown device 'gpu'; use 'cpu', 'cuda', 'cuda:1' or 'emulator'
    """


class Failure(NamedTuple):
    """The value of a `checked` step: what to raise where its condition does not hold."""

    error: type[Exception]
    message: str
