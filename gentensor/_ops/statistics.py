"""Reductions that are sums of a function of the elements, and truth tests."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from gentensor._core.profiling import timed
from gentensor._core.tensor import Axes, Tensor
from gentensor._ops import conversion, mapping, operands, reductions
from gentensor._ops.options import without_gradient
from gentensor.algebras.protocol.functions import abs2, sqrt, where
from gentensor.algebras.protocol.numeric import is_nonzero, square
from gentensor.kernels import graph as graphs
from gentensor.kernels.nodes import constant
from gentensor.kernels.programs import Monoid
from gentensor.kernels.scalars import BOOL


def _squared_distance(x: Any, centre: Any) -> Any:
    return abs2(x - centre)


@timed
def var(t: Any, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The sum of `abs2(t - mean)` over `axis`, divided by the count less `ddof`. It is real."""
    t, ddof = reductions.divisible(operands.as_tensor(t)), without_gradient("ddof", ddof)
    axes = operands.as_axes(axis, t.shape)
    total = reductions.sum_of(_squared_distance, [t, reductions.mean(t, axes, keepdims=True)], axes)
    result = reductions.averaged(total, max(0, reductions.count_of(t, axes) - ddof))
    return reductions.kept(result, t, axes, keepdims)


def _root(x: Any) -> Any:
    return where(x == 0, 0, sqrt(x))


@timed
def std(t: Any, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The square root of `gt.var`. Where that is 0, so is the gradient."""
    return mapping.apply(_root, (var(t, axis, ddof=ddof, keepdims=keepdims),))  # type: ignore[no-any-return]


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
    return reductions.averaged(square_sum(t, axes, keepdims=keepdims), reductions.count_of(t, axes))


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
