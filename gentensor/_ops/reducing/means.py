"""Means that overflow only if the result does.

One pass takes two sums, of the terms and of the terms made smaller. The second stands in where the
first has overflowed, so usual values keep every bit and nothing is read back to choose a path.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from gentensor._core import tape
from gentensor._core.axes import Axes, as_axes
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor, Tensor
from gentensor._data import conversion, halves, views
from gentensor._data.creation import as_tensor
from gentensor._engine import tracing
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions
from gentensor._ops.reducing.addition import Kind, addition_of
from gentensor.algebras.protocol.basics import fields_of
from gentensor.algebras.protocol.families import map_components
from gentensor.algebras.protocol.nesting import MOST_COMPONENTS, Layout
from gentensor.algebras.protocol.numeric import isfinite
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Value
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar.nodes import Node

SHRINK = 2.0**-40
"""No tensor has enough terms for their sum to overflow, once they are multiplied by this."""

WIDEST_WHOLE = 8
"""Elements with more components are summed by component, as their sums outgrow the registers."""

_MOST_REPEATED_STEPS = 16
"""A longer term is computed again from smaller operands only where it has overflowed."""


def adds_as_floats(layout: Layout) -> bool:
    """Whether sums can overflow, and scaling by a power of two prevents that."""
    is_scalable = layout.scalar.is_float and layout.is_vector_space
    return is_scalable and addition_of(layout).kind is Kind.LINEAR


def quotient(total: Value, shrunk: Value, count: Node) -> Value:
    """A mean, from the sum of its terms and that of the terms times `SHRINK`."""
    mean: Value = map_components(
        lambda plain, small: where(isfinite(plain), plain / count, small / (count * SHRINK)),
        total,
        shrunk,
    )
    return mean


def from_sums(total: Tensor, shrunk: Tensor, count: int) -> Tensor:
    """`quotient`, for sums that were taken apart."""
    return mapping.apply(quotient, (total, shrunk, float(count)))


def _mean(sums: Value, count: Node) -> Value:
    total, shrunk = fields_of(sums)
    return quotient(total, shrunk, count)


@cache
def _with_shrunk(
    term: Callable[..., Value], degree: int | None, is_long: bool
) -> Callable[..., object]:
    def both(*elements: Value) -> object:
        plain = term(*elements)
        shrunk = plain * SHRINK
        if degree is not None:
            again = term(*(x * SHRINK ** (1 / degree) for x in elements))
            shrunk = where(isfinite(plain), shrunk, again) if is_long else again
        return plain_vector(2).unchecked(plain, shrunk)

    return both


def mean_of(
    term: Callable[..., object],
    inputs: Sequence[Tensor],
    axes: tuple[int, ...],
    degree: int | None = None,
) -> Tensor:
    """The mean over `axes` of `term` of tensors, of which the first has the whole shape.

    If scaling all the operands by s scales the term by `s ** degree`, single terms may overflow.
    """
    count, layouts = reductions.count_of(inputs[0], axes), tuple([t._layout for t in inputs])
    stored = tracing.trace_once(term, layouts)
    plain, (layout,) = tracing.unrounded(stored), stored.outputs
    if not adds_as_floats(layout) or 2 * layout.width > MOST_COMPONENTS:
        total = reductions.sum_of(term, list(map(halves.widened, inputs)), axes)
        return halves.rounded(averaged(total, count), layout.scalar)
    is_long = len(plain.graph.steps) > _MOST_REPEATED_STEPS
    both = tracing.unrounded(tracing.trace_once(_with_shrunk(term, degree, is_long), layouts))
    sums = reductions.fold_terms(both, inputs, axes, real_addition(both.outputs[0].slot))
    result = mapping.apply(_mean, (sums, float(count)))
    if tape.wanted(inputs):
        total = result.detach()  # It stands for the sum, whose value no gradient reads.
        reductions.record_sum(plain, inputs, axes, total)
        tape.record("mean", [total], [result], tape.Custom(lambda g: [g / float(count)]))
    return halves.rounded(result, layout.scalar)


def _element(x: Value) -> Value:
    return x


def _of_elements(t: Tensor, axes: tuple[int, ...]) -> Tensor:
    """The mean of the elements, without the axes."""
    if t._layout.width > WIDEST_WHOLE and adds_as_floats(t._layout):
        return views.from_components(mean_of(_element, [t.components], axes), t._layout)
    return mean_of(_element, [t], axes)


@timed
def mean(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, accumulate: AlgebraOf = None
) -> GenTensor[Element]:
    """The sum over some axes, divided by the number of terms. It overflows only if the result does.

    Args:
        t: A tensor of a vector space, or data for one. Integers give float64.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end.

    Raises:
        AlgebraError: If reals cannot scale the elements, as in `MinPlus`.

    >>> import gentensor as gt
    >>> gt.mean([1 + 1j, 3 + 5j])
    GenTensor((2., 3.), Complex[float64])
    """
    t = as_tensor(t)
    if accumulate is not None:
        return conversion.accumulating(accumulate, lambda x: mean(x, axis, keepdims=keepdims), t)
    axes = as_axes(axis, t.shape)
    return reductions.kept(_of_elements(divisible(t), axes), t, axes, keepdims)


def divisible(t: Tensor) -> Tensor:
    """The tensor over a scalar that divides, for a mean."""
    if not t._layout.is_vector_space:
        raise AlgebraError(f"a mean divides by a count, so {t._layout} must be a gt.VectorSpace")
    return conversion.with_division(t)


def averaged(total: Tensor, count: float) -> Tensor:
    return total / (count if total._layout.scalar.objects else float(count))
