"""The real numbers."""

from typing import Any, TypeVar

T = TypeVar("T")


class Real:
    """The scalar itself: `Real[S]` is S, and its elements are plain numbers.

    Args:
        value: A number, which is returned as it is.

    >>> from gentensor.algebras import Real
    >>> Real(1.5), Real[float]
    (1.5, <class 'float'>)
    """

    def __new__(cls, value: object) -> Any:
        return value

    def __class_getitem__(cls, scalar: T) -> T:
        return scalar
