"""Sums over axes, on the `fold` primitive."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from gentensor._core import tape
from gentensor._core.axes import Axes, as_axes, broadcast_shape
from gentensor._core.operations import Unary
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor, Tensor
from gentensor._data import conversion, halves, maps, saving, views
from gentensor._data.creation import as_tensor
from gentensor._engine import memory, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor._guard.memory import derived
from gentensor._ops.reducing import shifted_sums
from gentensor._ops.reducing.addition import Kind, addition_of, monoid_of_terms
from gentensor._ops.reducing.shifting import shifting_of
from gentensor._ops.shaping import shapes
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.programs.loops import Index, Nest, Shape, broadcast_access, counters
from gentensor.kernels.programs.primitives import Fold, Monoid
from gentensor.kernels.programs.recipes import real_addition
from gentensor.kernels.scalar.graph import identity
from gentensor.kernels.scalar.scalars import INT64, plain


class SelectiveSum(NamedTuple):
    """The step that took maxima or minima of each component. The sums keep the reduced axes."""

    terms: Tensor
    sums: Tensor
    axes: tuple[int, ...]


def _itself(x: Value) -> Value:
    return x


@lru_cache(maxsize=4096)
def _loops(shapes: tuple[Shape, ...], axes: tuple[int, ...], keepdims: bool) -> tuple[Nest, Shape]:
    """The loops of a reduction, and its result's shape."""
    shape = broadcast_shape(*shapes)
    indices = counters(len(shape))
    if keepdims:
        result = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
        written = tuple(Index() if axis in axes else own for axis, own in enumerate(indices))
    else:
        result = tuple(size for axis, size in enumerate(shape) if axis not in axes)
        written = tuple(own for axis, own in enumerate(indices) if axis not in axes)
    return Nest(shape, (*(broadcast_access(own, indices) for own in shapes), written)), result


def fold_terms(
    term: Traced,
    inputs: Sequence[Tensor],
    axes: tuple[int, ...],
    monoid: Monoid,
    keepdims: bool = False,
) -> Tensor:
    """`term` of broadcast tensors, combined over some axes. It is not recorded."""
    nest, shape = _loops(tuple([tensor.shape for tensor in inputs]), axes, keepdims)
    total = memory.empty(shape, term.outputs[0], inputs[0]._device)
    submit(Call(Fold(term.graph, monoid), nest, inputs, (total,)))
    return total


def reduced(t: Tensor, axes: tuple[int, ...], monoid: Monoid, term: Unary = _itself) -> Tensor:
    """A function of the elements, combined over some axes. It is not recorded."""
    return fold_terms(tracing.trace_once(term, (t._layout,)), [t], axes, monoid)


def kept(result: Tensor, t: Tensor, axes: tuple[int, ...], keepdims: bool = True) -> Tensor:
    """The result of reducing `t`, with the reduced axes as axes of size 1 if `keepdims`."""
    return views.reshape(result, _loops((t.shape,), axes, True)[1]) if keepdims else result


def record_sum(
    term: Traced, inputs: Sequence[Tensor], axes: tuple[int, ...], total: Tensor
) -> None:
    """Record `total` as the sum of `term`, whose components add as numbers."""
    if wanted := tape.wanted(inputs):
        nest, held = _loops(tuple([tensor.shape for tensor in inputs]), axes, True)
        maps.record("sum", term, inputs, [total], wanted, nest.sizes, held)


def linear_sum(term: Traced, inputs: Sequence[Tensor], axes: tuple[int, ...]) -> Tensor:
    """`term` of broadcast tensors, added as reals over some axes."""
    total = fold_terms(term, inputs, axes, real_addition(term.outputs[0].slot))
    record_sum(term, inputs, axes, total)
    return total


def sum_to(t: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting for a cotangent. Cotangents add as reals, whatever the algebra."""
    if t.shape == shape:
        return t
    added = t.ndim - len(shape)
    axes = (*range(added), *[added + axis for axis, size in enumerate(shape) if size == 1])
    term = tracing.unrounded(tracing.trace_once(_itself, (t._layout,)))
    total = halves.rounded(linear_sum(term, [t], axes), t._layout.scalar)
    return views.reshape(total, shape) if 1 in shape else total


def _selective_sum(terms: Tensor, axes: tuple[int, ...], monoid: Monoid) -> Tensor:
    total = reduced(terms, axes, monoid)
    held = _loops((terms.shape,), axes, True)[1]
    step = SelectiveSum(saving.kept(terms.detach()), views.reshape(total.detach(), held), axes)
    tape.record("sum", [terms], [total], step, [terms, total])
    return total


def in_pairs(
    function: Callable[[Tensor, Tensor], Tensor], terms: Tensor, associative: bool = True
) -> Tensor:
    """A fold along the first axis as element-wise steps: in pairs, if the laws allow."""
    rest: list[Tensor] = []
    while associative and len(terms) > 1:
        if len(terms) % 2:
            rest.insert(0, terms[-1])
        terms = function(terms[:-1:2], terms[1::2])
    return reduce(function, [*terms, *rest]).forward()


def with_wide_integers(layout: Layout) -> Layout:
    """Small integers and booleans are summed and multiplied in 64 bits, as in NumPy."""
    if layout.scalar.dtype.kind not in "biu" or not layout.is_vector_space:
        return layout
    return layout.over(plain(np.uint64) if layout.scalar.dtype.kind == "u" else INT64)


@derived
def _widened(term: Traced) -> Traced:
    (layout,) = term.outputs
    if (wide := with_wide_integers(layout)) is layout:
        return term
    return tracing.then(term, tracing.trace_once(conversion.converter(wide), (layout,)))


def sum_of(
    function: Callable[..., object], inputs: Sequence[Tensor], axes: tuple[int, ...]
) -> Tensor:
    """The sum over `axes` of `function` of broadcast tensors, in one kernel."""
    term = tracing.trace_once(function, tuple([t._layout for t in inputs]))
    if (scalar := term.outputs[0].scalar).is_half:
        return halves.rounded(_sum_of(tracing.unrounded(term), inputs, axes), scalar)
    return _sum_of(_widened(term), inputs, axes)


def _sum_of(term: Traced, inputs: Sequence[Tensor], axes: tuple[int, ...]) -> Tensor:
    kind, monoid = addition_of(term.outputs[0])
    if kind is Kind.LINEAR:
        return linear_sum(term, inputs, axes)
    if shifting := shifting_of(term.outputs[0]):
        return shifted_sums.over_axes(shifting, term, inputs, axes)
    if all(t.size for t in inputs):
        monoid = monoid_of_terms(term.outputs[0])
    if tape.wanted(inputs) is None:
        return fold_terms(term, inputs, axes, monoid)
    is_itself = term.graph is identity(inputs[0]._layout.slot) and term.inputs == term.outputs
    terms = inputs[0] if is_itself else maps.broadcast(term, inputs)
    if kind is Kind.SELECTIVE or not terms.size:
        return _selective_sum(terms, axes, monoid)
    return in_pairs(operator.add, shapes.flattened(terms, axes), monoid.associative)


@timed
def sum(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, accumulate: AlgebraOf = None
) -> GenTensor[Element]:
    """The sum over some axes, by the algebra's own `+`. An empty sum is the algebra's zero.

    Terms are added as a tree if the addition is known to be associative, and otherwise from left to
    right. Booleans and small integers are summed in 64 bits, as in NumPy.

    Args:
        t: A tensor, or data for one.
        axis: An axis or a sequence of axes. The default is all of them.
        keepdims: Whether the reduced axes stay in the result, with size 1.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.sum(gt.tensor([[3.0, 1.0], [2.0, 5.0]], MinPlus), axis=1)  # the minima
    GenTensor([1., 2.], MinPlus[float64])
    """
    t = as_tensor(t)
    if accumulate is not None:
        return conversion.accumulating(accumulate, lambda x: sum(x, axis, keepdims=keepdims), t)
    axes = as_axes(axis, t.shape)
    return kept(sum_of(_itself, [t], axes), t, axes, keepdims)


def count_of(t: Tensor, axes: tuple[int, ...]) -> int:
    return math.prod(t.shape[axis] for axis in axes)
