"""Reductions that are sums of a function of the elements, and truth tests."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gentensor._core.profiling import timed
from gentensor._core.tensor import Axes, Tensor
from gentensor._ops import conversion, mapping, means, operands, reductions, spreads, tracing, views
from gentensor._ops.options import without_gradient
from gentensor.algebras.protocol.functions import abs2
from gentensor.algebras.protocol.numeric import is_nonzero, square
from gentensor.kernels import graph as graphs
from gentensor.kernels.linearity import bilinear_table
from gentensor.kernels.nodes import constant
from gentensor.kernels.programs import Monoid
from gentensor.kernels.scalars import BOOL


def _squared_distance(x: Any, centre: Any) -> Any:
    return abs2(x - centre)


def _dispersion(t: Any, axis: Axes, ddof: float, keepdims: bool, *, root: bool) -> Tensor:
    t, ddof = reductions.divisible(operands.as_tensor(t)), without_gradient("ddof", ddof)
    axes = operands.as_axes(axis, t.shape)
    count = max(0, reductions.count_of(t, axes) - ddof)
    if spreads.can_scale(t):
        result = (spreads.standard_deviation if root else spreads.variance)(t, axes, float(count))
        others = [size for axis, size in enumerate(t.shape) if axis not in axes]
        return result if keepdims else views.reshape(result, others)
    total = reductions.sum_of(_squared_distance, [t, reductions.mean(t, axes, keepdims=True)], axes)
    result = reductions.averaged(total, count)
    if root:
        result = mapping.apply(spreads.root, (result,))
    return reductions.kept(result, t, axes, keepdims)


@timed
def var(t: Any, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The sum of `abs2(t - mean)` over `axis`, divided by the count less `ddof`. It is real."""
    return _dispersion(t, axis, ddof, keepdims, root=False)


@timed
def std(t: Any, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The square root of `gt.var`, even if that is out of range. At 0, the gradient is 0."""
    return _dispersion(t, axis, ddof, keepdims, root=True)


@timed
def square_sum(t: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The sum of `t * t` over `axis`. For that of the squared sizes, sum `gt.abs2(t)`."""
    t = operands.as_tensor(t)
    axes = operands.as_axes(axis, t.shape)
    t = conversion.convert(t, reductions.with_wide_integers(t._layout))
    return reductions.kept(reductions.sum_of(square, [t], axes), t, axes, keepdims)


@timed
def square_mean(t: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean of `t * t` over `axis`."""
    t = reductions.divisible(operands.as_tensor(t))
    axes = operands.as_axes(axis, t.shape)
    is_bilinear = bilinear_table(tracing.trace_product(None, t._layout, t._layout).graph)
    result = means.mean_of(square, [t], axes, degree=2 if is_bilinear else None)
    return reductions.kept(result, t, axes, keepdims)


@lru_cache(maxsize=2)
def _joining(connective: Callable[[Any, Any], Any], start: bool) -> Monoid:
    combine = graphs.componentwise(connective, graphs.Slot(BOOL, 1))
    return Monoid(combine, graphs.trace(lambda: [[constant(start, BOOL)]]), True, True)


def _test(t: Any, axis: Axes, keepdims: bool, monoid: Monoid) -> Tensor:
    t = operands.as_tensor(t)
    axes = operands.as_axes(axis, t.shape)
    return reductions.kept(reductions.reduced(t, axes, monoid, is_nonzero), t, axes, keepdims)


@timed
def any(t: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element along `axis` is not the algebra's zero."""
    return _test(t, axis, keepdims, _joining(operator.or_, False))


@timed
def all(t: Any, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element along `axis` is the algebra's zero."""
    return _test(t, axis, keepdims, _joining(operator.and_, True))
