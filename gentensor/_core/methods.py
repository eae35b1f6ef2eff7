"""The functions that NumPy's users also call as methods."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Generic, Self, SupportsIndex, TypeVar

from gentensor._core.axes import Axes
from gentensor._core.operations import Operations
from gentensor.algebras.protocol import basics, numeric

T = TypeVar("T")


def _own(options: dict[str, object]) -> dict[str, object]:
    """`np.sum(t)` calls the method, and passes these as None."""
    return {name: x for name, x in options.items() if x is not None or name not in ("dtype", "out")}


class Methods(Generic[T]):
    """Those whose results are of the tensor's own algebra."""

    __slots__ = ()
    _operations: Operations[T]

    def conj(self) -> Self:
        """`gt.conj`."""
        return basics.conj(self)

    def round(self, decimals: int = 0) -> Self:
        """`gt.round`."""
        return numeric.round(self, decimals)

    def clip(self, min: object = None, max: object = None) -> T:
        """`gt.clip`."""
        clipped: T = numeric.clip(self, min, max)
        return clipped

    def ravel(self) -> T:
        """`reshape(-1)`."""
        return self._operations.reshape(self, -1)

    def flatten(self) -> T:
        """A copy of the elements, along one axis."""
        return self._operations.copy(self.ravel())

    def transpose(self, *axes: SupportsIndex | Iterable[SupportsIndex] | None) -> T:
        """`gt.transpose`, with the axes as one tuple or as several arguments."""
        is_one_axis = (
            len(axes) == 1 and hasattr(axes[0], "__index__") and not getattr(axes[0], "ndim", 0)
        )
        order = axes[0] if len(axes) == 1 and not is_one_axis else axes or None
        return self._operations.transpose(self, order)

    def squeeze(self, axis: Axes = None) -> T:
        """`gt.squeeze`."""
        return self._operations.squeeze(self, axis)

    def swapaxes(self, first: int, second: int) -> T:
        """`gt.swapaxes`."""
        return self._operations.swapaxes(self, first, second)

    def sum(self, axis: Axes = None, **options: object) -> T:
        """`gt.sum`."""
        return self._operations.sum(self, axis, **_own(options))

    def mean(self, axis: Axes = None, **options: object) -> T:
        """`gt.mean`."""
        return self._operations.mean(self, axis, **_own(options))

    def prod(self, axis: Axes = None, **options: object) -> T:
        """`gt.prod`."""
        return self._operations.prod(self, axis, **_own(options))

    def max(self, axis: Axes = None, **options: object) -> T:
        """`gt.max`."""
        return self._operations.max(self, axis, **_own(options))

    def min(self, axis: Axes = None, **options: object) -> T:
        """`gt.min`."""
        return self._operations.min(self, axis, **_own(options))

    def cumsum(self, axis: int | None = None) -> T:
        """`gt.cumsum`."""
        return self._operations.cumsum(self, axis)

    def cumprod(self, axis: int | None = None) -> T:
        """`gt.cumprod`."""
        return self._operations.cumprod(self, axis)

    def dot(self, other: object) -> T:
        """`gt.dot`."""
        return self._operations.dot(self, other)


class Summaries(Generic[T]):
    """Those whose results are reals, integers or booleans."""

    __slots__ = ()
    _operations: Operations[T]

    def argmax(self, axis: Axes = None, **options: object) -> T:
        """`gt.argmax`."""
        return self._operations.argmax(self, axis, **_own(options))

    def argmin(self, axis: Axes = None, **options: object) -> T:
        """`gt.argmin`."""
        return self._operations.argmin(self, axis, **_own(options))

    def argsort(self, axis: int | None = -1, **options: object) -> T:
        """`gt.argsort`."""
        return self._operations.argsort(self, axis, **_own(options))

    def var(self, axis: Axes = None, **options: object) -> T:
        """`gt.var`."""
        return self._operations.var(self, axis, **_own(options))

    def std(self, axis: Axes = None, **options: object) -> T:
        """`gt.std`."""
        return self._operations.std(self, axis, **_own(options))

    def any(self, axis: Axes = None, **options: object) -> T:
        """`gt.any`."""
        return self._operations.any(self, axis, **_own(options))

    def all(self, axis: Axes = None, **options: object) -> T:
        """`gt.all`."""
        return self._operations.all(self, axis, **_own(options))
