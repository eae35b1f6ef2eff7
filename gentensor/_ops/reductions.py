"""Sums over axes, on the `fold` primitive."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Axes, Data, Element, GenTensor, Tensor
from gentensor._guard.memory import derived
from gentensor._ops import conversion, mapping, means, operands, saving, scans, tracing, views
from gentensor._ops.addition import Kind, addition_of, monoid_of_terms
from gentensor._ops.tracing import Traced
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.selection import where
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.loops import Nest, Shape, broadcast_access, counters
from gentensor.kernels.programs import Fold, Monoid
from gentensor.kernels.recipes import real_addition
from gentensor.kernels.scalars import INT64, plain

_program = lru_cache(maxsize=1024)(Fold)


def _itself(x: Any) -> Any:
    return x


@lru_cache(maxsize=4096)
def _nest(shapes: tuple[Shape, ...], axes: tuple[int, ...]) -> tuple[Nest, Shape, Shape]:
    """The loops of a reduction, and its result's shape without and with the reduced axes."""
    shape = operands.broadcast_shape(*shapes)
    indices = counters(len(shape))
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    accesses = (
        *(broadcast_access(own, indices) for own in shapes),
        tuple(indices[n] for n in kept),
    )
    held = tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return Nest(shape, accesses), tuple(shape[n] for n in kept), held


def fold_terms(
    term: Traced,
    inputs: Sequence[Tensor],
    axes: tuple[int, ...],
    monoid: Monoid,
    keepdims: bool = False,
) -> Tensor:
    """`term` of broadcast tensors, combined over some axes. It is not recorded."""
    nest, shape, held = _nest(tuple([tensor.shape for tensor in inputs]), axes)
    (layout,), device = term.outputs, inputs[0]._device
    array = device.empty(shape, layout.slot)
    device.run(_program(term.graph, monoid), nest, [*(tensor._array for tensor in inputs), array])
    return GenTensor(array.reshape(*held, array.shape[-1]) if keepdims else array, layout, device)


def reduced(
    t: Tensor, axes: tuple[int, ...], monoid: Monoid, term: Callable[[Any], Any] = _itself
) -> Tensor:
    """A function of the elements, combined over some axes. It is not recorded."""
    return fold_terms(tracing.trace_once(term, (t._layout,)), [t], axes, monoid)


def kept(result: Tensor, t: Tensor, axes: tuple[int, ...], keepdims: bool = True) -> Tensor:
    """The result of reducing `t`, with the reduced axes as axes of size 1 if `keepdims`."""
    return views.reshape(result, _nest((t.shape,), axes)[2]) if keepdims else result


def record_sum(
    term: Traced, inputs: Sequence[Tensor], axes: tuple[int, ...], total: Tensor
) -> None:
    """Record `total` as the sum of `term`, whose components add as numbers."""
    if wanted := tape.wanted(inputs):
        nest, _, held = _nest(tuple([tensor.shape for tensor in inputs]), axes)
        mapping.record("sum", term, inputs, [total], wanted, nest.sizes, held)


def _linear_sum(term: Traced, inputs: Sequence[Tensor], axes: tuple[int, ...]) -> Tensor:
    total = fold_terms(term, inputs, axes, real_addition(term.outputs[0].slot))
    record_sum(term, inputs, axes, total)
    return total


def sum_to(t: Tensor, shape: Shape) -> Tensor:
    """Undo broadcasting for a cotangent. Cotangents add as reals, whatever the algebra."""
    if t.shape == shape:
        return t
    added = t.ndim - len(shape)
    axes = (*range(added), *[added + axis for axis, size in enumerate(shape) if size == 1])
    total = _linear_sum(tracing.trace_once(_itself, (t._layout,)), [t], axes)
    return views.reshape(total, shape) if 1 in shape else total


def _share(term: Any, total: Any, cotangent: Any, winners: Any) -> Any:
    return where(term == total, cotangent / winners, 0)


def _selective_sum(terms: Tensor, axes: tuple[int, ...], monoid: Monoid) -> Tensor:
    total = reduced(terms, axes, monoid)
    held = _nest((terms.shape,), axes)[2]
    elements, sums = saving.kept(terms.detach()), views.reshape(total.detach(), held)

    def backward(cotangent: Tensor) -> tape.Gradients:
        values, best = elements.components, sums.components
        winners = views.reshape(sum_of(operator.eq, (values, best), axes), best.shape)
        spread = views.reshape(cotangent, held).components
        shares = mapping.apply(_share, (values, best, spread, winners))
        return [views.from_components(conversion.astype(shares, values.algebra), terms._layout)]

    tape.record("sum", [terms], [total], backward, [terms, total])
    return total


def in_pairs(
    function: Callable[[Any, Any], Tensor], terms: Tensor, associative: bool = True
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


def sum_of(function: Callable[..., Any], inputs: Sequence[Tensor], axes: tuple[int, ...]) -> Tensor:
    """The sum over `axes` of `function` of broadcast tensors, in one kernel."""
    term = _widened(tracing.trace_once(function, tuple([t._layout for t in inputs])))
    kind, monoid = addition_of(term.outputs[0])
    if kind is Kind.LINEAR:
        return _linear_sum(term, inputs, axes)
    if all(t.size for t in inputs):
        monoid = monoid_of_terms(term.outputs[0])
    if tape.wanted(inputs) is None:
        return fold_terms(term, inputs, axes, monoid)
    terms = inputs[0] if function is _itself else mapping.broadcast(term, inputs)
    if kind is Kind.SELECTIVE or not terms.size:
        return _selective_sum(terms, axes, monoid)
    return in_pairs(operator.add, scans.flattened(terms, axes), monoid.associative)


@timed
def sum(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, accumulate: Any = None
) -> GenTensor[Element]:
    """The sum over `axis` by the algebra's own `+`. The sum of nothing is its zero.

    Terms are added as a tree if addition is known to be associative, else from left to right.
    `accumulate=DoubleFloat` adds in that scalar, and rounds once at the end.
    """
    t = operands.as_tensor(t)
    if accumulate is not None:
        return conversion.accumulating(accumulate, lambda x: sum(x, axis, keepdims=keepdims), t)
    axes = operands.as_axes(axis, t.shape)
    return kept(sum_of(_itself, [t], axes), t, axes, keepdims)


@timed
def mean(
    t: Data[Element], /, axis: Axes = None, *, keepdims: bool = False, accumulate: Any = None
) -> GenTensor[Element]:
    """The sum over `axis` divided by the number of terms. Integers give float64."""
    t = operands.as_tensor(t)
    if accumulate is not None:
        return conversion.accumulating(accumulate, lambda x: mean(x, axis, keepdims=keepdims), t)
    axes = operands.as_axes(axis, t.shape)
    return kept(means.mean(divisible(t), axes), t, axes, keepdims)


def divisible(t: Tensor) -> Tensor:
    """The tensor over a scalar that divides, for a mean."""
    if not t._layout.is_vector_space:
        raise AlgebraError(f"a mean divides by a count, so {t._layout} must be a gt.VectorSpace")
    return conversion.with_division(t)


def count_of(t: Tensor, axes: tuple[int, ...]) -> int:
    return math.prod(t.shape[axis] for axis in axes)


def averaged(total: Tensor, count: float) -> Tensor:
    return total / (count if total._layout.scalar.objects else float(count))
