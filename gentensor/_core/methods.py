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
        """The conjugate of each element, as `gt.conj` gives it."""
        return basics.conj(self)

    def round(self, decimals: int = 0) -> Self:
        """Each component rounded, with ties going to even, as by `gt.round`.

        Args:
            decimals: The number of decimal places to keep.
        """
        return numeric.round(self, decimals)

    def clip(self, min: object = None, max: object = None) -> T:
        """The elements limited to a range, as by `gt.clip`.

        Args:
            min: The lower bound, or None for no bound.
            max: The upper bound, or None for no bound.
        """
        clipped: T = numeric.clip(self, min, max)
        return clipped

    def ravel(self) -> T:
        """The elements along one axis, in C order. It is a view where the strides allow one."""
        return self._operations.reshape(self, -1)

    def flatten(self) -> T:
        """A copy of the elements along one axis, in C order."""
        return self._operations.copy(self.ravel())

    def transpose(self, *axes: SupportsIndex | Iterable[SupportsIndex] | None) -> T:
        """A view with the axes permuted, as in NumPy. PyTorch's `transpose` is `swapaxes`.

        Args:
            *axes: The new order of all the axes, as one tuple or as several arguments. The default
                reverses them.
        """
        is_one_axis = (
            len(axes) == 1 and hasattr(axes[0], "__index__") and not getattr(axes[0], "ndim", 0)
        )
        order = axes[0] if len(axes) == 1 and not is_one_axis else axes or None
        return self._operations.transpose(self, order)

    def squeeze(self, axis: Axes = None) -> T:
        """A view without axes of size 1, as `gt.squeeze` gives it.

        Args:
            axis: The axes to drop. The default is all those of size 1.
        """
        return self._operations.squeeze(self, axis)

    def swapaxes(self, first: int, second: int) -> T:
        """A view with two axes exchanged, as `gt.swapaxes` gives it.

        Args:
            first: One axis.
            second: The other axis.
        """
        return self._operations.swapaxes(self, first, second)

    def sum(self, axis: Axes = None, **options: object) -> T:
        """The sum by the algebra's own `+`, as `gt.sum` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims` and `accumulate`.
        """
        return self._operations.sum(self, axis, **_own(options))

    def mean(self, axis: Axes = None, **options: object) -> T:
        """The sum divided by the number of terms, as `gt.mean` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims` and `accumulate`.
        """
        return self._operations.mean(self, axis, **_own(options))

    def prod(self, axis: Axes = None, **options: object) -> T:
        """The product, with the factors in order, as `gt.prod` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims`.
        """
        return self._operations.prod(self, axis, **_own(options))

    def max(self, axis: Axes = None, **options: object) -> T:
        """The greatest element, without its index, as `gt.max` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims` and `key`.
        """
        return self._operations.max(self, axis, **_own(options))

    def min(self, axis: Axes = None, **options: object) -> T:
        """The least element, without its index, as `gt.min` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims` and `key`.
        """
        return self._operations.min(self, axis, **_own(options))

    def cumsum(self, axis: int | None = None) -> T:
        """The running sums, as `gt.cumsum` gives them.

        Args:
            axis: The axis to go along. The default flattens the tensor.
        """
        return self._operations.cumsum(self, axis)

    def cumprod(self, axis: int | None = None) -> T:
        """The running products, with later factors on the right, as `gt.cumprod` gives them.

        Args:
            axis: The axis to go along. The default flattens the tensor.
        """
        return self._operations.cumprod(self, axis)

    def dot(self, other: object) -> T:
        """NumPy's dot product, with no conjugate, as `gt.dot` gives it.

        Args:
            other: The right operand.
        """
        return self._operations.dot(self, other)


class Summaries(Generic[T]):
    """Those whose results are reals, integers or booleans."""

    __slots__ = ()
    _operations: Operations[T]

    def argmax(self, axis: Axes = None, **options: object) -> T:
        """The index of the first greatest element, as `gt.argmax` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims` and `key`.
        """
        return self._operations.argmax(self, axis, **_own(options))

    def argmin(self, axis: Axes = None, **options: object) -> T:
        """The index of the first least element, as `gt.argmin` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims` and `key`.
        """
        return self._operations.argmin(self, axis, **_own(options))

    def argsort(self, axis: int | None = -1, **options: object) -> T:
        """The indices of a stable sort, as `gt.argsort` gives them.

        Args:
            axis: The axis to sort along. None flattens the tensor.
            **options: `descending` and `key`.
        """
        return self._operations.argsort(self, axis, **_own(options))

    def var(self, axis: Axes = None, **options: object) -> T:
        """The variance, which is real for every algebra, as `gt.var` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims`, and `ddof`, which is 0 by default.
        """
        return self._operations.var(self, axis, **_own(options))

    def std(self, axis: Axes = None, **options: object) -> T:
        """The standard deviation, which is real for every algebra, as `gt.std` gives it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims`, and `ddof`, which is 0 by default.
        """
        return self._operations.std(self, axis, **_own(options))

    def any(self, axis: Axes = None, **options: object) -> T:
        """Whether some element is not the algebra's zero, as `gt.any` tells it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims`.
        """
        return self._operations.any(self, axis, **_own(options))

    def all(self, axis: Axes = None, **options: object) -> T:
        """Whether no element is the algebra's zero, as `gt.all` tells it.

        Args:
            axis: An axis or a sequence of axes. The default is all of them.
            **options: `keepdims`.
        """
        return self._operations.all(self, axis, **_own(options))
