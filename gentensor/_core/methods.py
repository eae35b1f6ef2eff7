"""The functions that NumPy's users also call as methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

from gentensor import _ops
from gentensor.algebras.protocol import functions, numeric

if TYPE_CHECKING:
    from gentensor._core.tensor import Axes, Tensor


def _own(options: dict[str, Any]) -> dict[str, Any]:
    """`np.sum(t)` calls the method, and passes these as None."""
    return {name: x for name, x in options.items() if x is not None or name not in ("dtype", "out")}


class Methods:
    __slots__ = ()

    def _inverse_by_solving(self: Any) -> Any:
        from gentensor.linalg import inv

        return inv(self[..., None, None])[..., 0, 0]

    def conj(self) -> Self:
        """`gt.conj`."""
        return functions.conj(self)

    def round(self, decimals: int = 0) -> Self:
        """`gt.round`."""
        return numeric.round(self, decimals)

    def clip(self, min: Any = None, max: Any = None) -> Self:
        """`gt.clip`."""
        return numeric.clip(self, min, max)  # type: ignore[no-any-return]

    def ravel(self) -> Self:
        """`reshape(-1)`."""
        return _ops.views.reshape(self, -1)  # type: ignore[arg-type, return-value]

    def flatten(self) -> Self:
        """A copy of the elements, along one axis."""
        return _ops.views.reshape(self, -1).forward()  # type: ignore[arg-type, return-value]

    def transpose(self, *axes: Any) -> Self:
        """`gt.transpose`, with the axes as one tuple or as several arguments."""
        order = axes[0] if len(axes) == 1 and not hasattr(axes[0], "__index__") else axes or None
        return _ops.shapes.transpose(self, order)  # type: ignore[arg-type, return-value]

    def sum(self, axis: Axes = None, **options: Any) -> Self:
        """`gt.sum`."""
        return _ops.reductions.sum(self, axis, **_own(options))  # type: ignore[arg-type, return-value]

    def mean(self, axis: Axes = None, **options: Any) -> Self:
        """`gt.mean`."""
        return _ops.reductions.mean(self, axis, **_own(options))  # type: ignore[arg-type, return-value]

    def prod(self, axis: Axes = None, **options: Any) -> Self:
        """`gt.prod`."""
        return _ops.scans.prod(self, axis, **_own(options))  # type: ignore[arg-type, return-value]

    def max(self, axis: Axes = None, **options: Any) -> Self:
        """`gt.max`."""
        return _ops.ordering.max(self, axis, **_own(options))  # type: ignore[arg-type, return-value]

    def min(self, axis: Axes = None, **options: Any) -> Self:
        """`gt.min`."""
        return _ops.ordering.min(self, axis, **_own(options))  # type: ignore[arg-type, return-value]

    def argmax(self, axis: Axes = None, **options: Any) -> Tensor:
        """`gt.argmax`."""
        return _ops.ordering.argmax(self, axis, **_own(options))

    def argmin(self, axis: Axes = None, **options: Any) -> Tensor:
        """`gt.argmin`."""
        return _ops.ordering.argmin(self, axis, **_own(options))

    def var(self, axis: Axes = None, **options: Any) -> Tensor:
        """`gt.var`."""
        return _ops.statistics.var(self, axis, **_own(options))

    def std(self, axis: Axes = None, **options: Any) -> Tensor:
        """`gt.std`."""
        return _ops.statistics.std(self, axis, **_own(options))

    def any(self, axis: Axes = None, **options: Any) -> Tensor:
        """`gt.any`."""
        return _ops.statistics.any(self, axis, **_own(options))

    def all(self, axis: Axes = None, **options: Any) -> Tensor:
        """`gt.all`."""
        return _ops.statistics.all(self, axis, **_own(options))

    def cumsum(self, axis: int | None = None) -> Self:
        """`gt.cumsum`."""
        return _ops.scans.cumsum(self, axis)  # type: ignore[arg-type, return-value]

    def cumprod(self, axis: int | None = None) -> Self:
        """`gt.cumprod`."""
        return _ops.scans.cumprod(self, axis)  # type: ignore[arg-type, return-value]

    def argsort(self, axis: int | None = -1, **options: Any) -> Tensor:
        """`gt.argsort`."""
        return _ops.ordering.argsort(self, axis, **_own(options))

    def squeeze(self, axis: Axes = None) -> Self:
        """`gt.squeeze`."""
        return _ops.shapes.squeeze(self, axis)  # type: ignore[arg-type, return-value]

    def swapaxes(self, first: int, second: int) -> Self:
        """`gt.swapaxes`."""
        return _ops.shapes.swapaxes(self, first, second)  # type: ignore[arg-type, return-value]

    def dot(self, other: Any) -> Self:
        """`gt.dot`."""
        return _ops.multilinear.dot(self, other)  # type: ignore[arg-type, return-value]
