"""The real numbers."""

from typing import Any


class Real:
    """The scalar itself: `Real[S]` is S, and its elements are plain numbers."""

    def __new__(cls, value: Any) -> Any:
        return value

    def __class_getitem__(cls, scalar: Any) -> Any:
        return scalar
