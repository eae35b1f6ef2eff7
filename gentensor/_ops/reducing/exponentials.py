"""The logarithm of a sum of exponentials, with the largest real part taken out of the sum."""

from __future__ import annotations

import math
from functools import reduce

from gentensor._core.axes import Axes, as_axes
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, filling, views
from gentensor._data.creation import as_tensor
from gentensor._data.halves import in_float32
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, reductions
from gentensor.algebras.protocol import exp, isfinite, log, maximum, where
from gentensor.algebras.protocol.families import (
    components_of,
    families_of,
    holds_bounds,
    identity_element,
)
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.analysis.derivatives import with_gradient_of
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node, select


def _real_part(x: Value) -> Value:
    """The component in which the algebra's one is not 0. For an interval, it is the upper end."""
    one = components_of(identity_element(families_of(x), "one"))
    parts = [c for c, unit in zip(components_of(x), one, strict=True) if unit]
    largest: Value = reduce(maximum, parts)
    return largest


def _shift(t: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A real constant that keeps the exponentials in range. The axes are kept."""
    if not reductions.count_of(t, axes):
        shape = [1 if axis in axes else size for axis, size in enumerate(t.shape)]
        return filling.zeros(shape, t._layout.real.algebra, device=t._device)
    if not t._layout.families:
        return ordering.max(t.detach(), axes, keepdims=True)
    largest = ordering.max(mapping.apply(_real_part, [t.detach()]), axes, keepdims=True)
    shift: Tensor = where(isfinite(largest), largest, 0)
    return shift


def _term(x: Node, shift: Node) -> Node:
    """A real that equals an infinite shift counts as 1, so such reals share the gradient."""
    is_infinite_tie = (x == shift) & (abs(shift) == math.inf)
    return exp(with_gradient_of(select(is_infinite_tie, 0, x - shift), x))


def _logsumexp(total: Node, shift: Node) -> Node:
    return log(total) + shift


@timed
@in_float32
def logsumexp(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False
) -> GenTensor[Element]:
    """`log(sum(exp(t)))` over some axes, with no overflow or underflow on the way.

    Over empty axes it is -inf. Where a real result is infinite, the elements that equal it share
    the gradient.

    Args:
        t: Reals, or elements that have `exp` and `log`. Integers give floats.
        axis: An axis or several, by default all.
        keepdims: Whether those axes stay, with size 1.

    >>> import gentensor as gt
    >>> gt.logsumexp([[1000.0, 1000.0], [0.0, -float("inf")]], axis=1).tolist()
    [1000.6931471805599, 0.0]
    """
    t = as_tensor(t)
    if not (t._layout.is_vector_space or holds_bounds(t._layout.families)):
        raise AlgebraError(
            f"logsumexp needs elements that reals can scale, got {t._layout}; for the numbers that "
            "those hold, pass t.components"
        )
    t, axes = conversion.to_closed(conversion.with_division(t)), as_axes(axis, t.shape)
    shift = _shift(t, axes)
    if t._layout.families or t._layout.scalar.objects:  # Their `exp` may not fit in a fold.
        sums = reductions.sum(exp(t - shift), axes, keepdims=keepdims)
        logarithms: Tensor = log(sums) + views.reshape(shift, sums.shape)
        return logarithms
    total = reductions.sum_of(_term, [t, shift], axes)
    result = mapping.apply(_logsumexp, [total, views.reshape(shift, total.shape)])
    return reductions.kept(result, t, axes, keepdims)
