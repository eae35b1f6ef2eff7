"""The errors that gentensor raises. They live in the lowest layer so that every layer has them."""

from typing import NamedTuple


class ShapeError(ValueError):
    """The shapes given do not fit the operation."""


class AlgebraError(TypeError):
    """An algebra lacks an operation, or two algebras do not combine."""


class TraceError(TypeError):
    """An element function did something that cannot be turned into a kernel."""


class DeviceError(RuntimeError):
    """A device is unknown or unavailable, or operands are on different devices."""


class Failure(NamedTuple):
    """The value of a `checked` step: what to raise where its condition does not hold."""

    error: type[Exception]
    message: str
