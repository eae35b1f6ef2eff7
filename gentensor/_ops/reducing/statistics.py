"""Reductions that are sums of a function of the elements, and truth tests."""

from __future__ import annotations

import operator
from functools import lru_cache

from gentensor._core.axes import Axes, as_axes
from gentensor._core.operations import Binary
from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, views
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32
from gentensor._data.options import without_gradient
from gentensor._engine import tracing
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import means, reductions, spreads
from gentensor.algebras.protocol.basics import abs2
from gentensor.algebras.protocol.numeric import is_nonzero, square
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.analysis.linearity import bilinear_table
from gentensor.kernels.programs.primitives import Monoid
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import constant
from gentensor.kernels.scalar.scalars import BOOL


def _squared_distance(x: Value, centre: Value) -> Value:
    return abs2(x - centre)


def _dispersion(t: object, axis: Axes, ddof: float, keepdims: bool, *, root: bool) -> Tensor:
    t, ddof = means.divisible(as_tensor(t)), without_gradient("ddof", ddof)
    axes = as_axes(axis, t.shape)
    count = max(0, reductions.count_of(t, axes) - ddof)
    if spreads.can_scale(t):
        result = (spreads.standard_deviation if root else spreads.variance)(t, axes, float(count))
        others = [size for axis, size in enumerate(t.shape) if axis not in axes]
        return result if keepdims else views.reshape(result, others)
    total = reductions.sum_of(_squared_distance, [t, means.mean(t, axes, keepdims=True)], axes)
    result = means.averaged(total, count)
    if root:
        result = mapping.apply(spreads.root, (result,))
    return reductions.kept(result, t, axes, keepdims)


@timed
@in_float32
def var(t: object, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The variance over some axes, which is real for every algebra.

        var = sum(abs2(t - mean(t))) / (count - ddof)

    Args:
        t: A tensor of a vector space, or data for one. Integers give float64.
        axis: An axis or a sequence of axes. The default is all of them.
        ddof: What is taken from the count. The default is NumPy's; PyTorch's is 1.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> gt.var([3 + 4j, -3 - 4j]).item()
    25.0
    """
    return _dispersion(t, axis, ddof, keepdims, root=False)


@timed
@in_float32
def std(t: object, /, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Tensor:
    """The standard deviation over some axes, which is the square root of `gt.var`.

    It is right even where the variance would overflow. Where it is 0, so is its gradient.

    Args:
        t: A tensor of a vector space, or data for one. Integers give float64.
        axis: An axis or a sequence of axes. The default is all of them.
        ddof: What is taken from the count. The default is NumPy's; PyTorch's is 1.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> gt.std([3 + 4j, -3 - 4j]).item()
    5.0
    """
    return _dispersion(t, axis, ddof, keepdims, root=True)


@timed
def square_sum(t: object, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The sum of `t * t` over some axes. For the sum of the squared sizes, sum `gt.abs2(t)`.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> gt.square_sum([1j, 2])
    GenTensor((3., 0.), Complex[float64])
    """
    t = as_tensor(t)
    axes = as_axes(axis, t.shape)
    t = conversion.convert(t, reductions.with_wide_integers(t._layout))
    return reductions.kept(reductions.sum_of(square, [t], axes), t, axes, keepdims)


@timed
def square_mean(t: object, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The mean of `t * t` over some axes. For that of the squared sizes, average `gt.abs2(t)`.

    Args:
        t: A tensor of a vector space, or data for one. Integers give float64.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> gt.square_mean([1j, 2])
    GenTensor((1.5, 0.), Complex[float64])
    """
    t = means.divisible(as_tensor(t))
    axes = as_axes(axis, t.shape)
    is_bilinear = bilinear_table(tracing.trace_product(None, t._layout, t._layout).graph)
    result = means.mean_of(square, [t], axes, degree=2 if is_bilinear else None)
    return reductions.kept(result, t, axes, keepdims)


@lru_cache(maxsize=2)
def _joining(connective: Binary, start: bool) -> Monoid:
    combine = graphs.componentwise(connective, graphs.Slot(BOOL, 1))
    return Monoid(combine, graphs.trace(lambda: [[constant(start, BOOL)]]), True, True)


def _test(t: object, axis: Axes, keepdims: bool, monoid: Monoid) -> Tensor:
    t = as_tensor(t)
    axes = as_axes(axis, t.shape)
    return reductions.kept(reductions.reduced(t, axes, monoid, is_nonzero), t, axes, keepdims)


@timed
def any(t: object, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether some element along the axes is not the algebra's zero, as a tensor of booleans.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> gt.any([[0j, 0j], [0j, 1j]], axis=1).tolist()
    [False, True]
    """
    return _test(t, axis, keepdims, _joining(operator.or_, False))


@timed
def all(t: object, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether no element along the axes is the algebra's zero, as a tensor of booleans.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.all(gt.tensor([0.0, 2.0], MinPlus)).item()  # the zero is infinity
    True
    """
    return _test(t, axis, keepdims, _joining(operator.and_, True))
