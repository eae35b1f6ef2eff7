"""Adds up the cotangents that reach one tensor, in time proportional to their own sizes.

A view of a row sends back a `Part`, which is no larger than the row. Parts are added in place into
one `Total`, so that n rows cost as much as the whole tensor, and not n times that.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion, creation, maps
from gentensor._data.copying import device_of
from gentensor._data.writing import write
from gentensor._engine import tracing
from gentensor._engine.moving import real_zeros
from gentensor._ops.grouping.table_rows import Rows
from gentensor.algebras.protocol.kinship import fits, refuse_namesakes
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.analysis.derivatives import without_gradient
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.scalar.graph import componentwise, trace
from gentensor.kernels.scalar.nodes import Node, cast, select


@dataclass(frozen=True, slots=True)
class Part(tape.Deferred):
    """A cotangent of this shape and layout that is zero outside the view that `select` takes."""

    shape: Shape
    layout: Layout
    select: Callable[[Tensor], Tensor]
    values: Tensor

    def whole(self) -> Tensor:
        result = real_zeros(self.shape, self.layout, self.values._device)
        write(self.select(result), self.values)
        return result


@dataclass(frozen=True, slots=True)
class Total(tape.Deferred):
    """A cotangent whose memory nothing else refers to, so that its holder may write to it."""

    tensor: Tensor
    residual: Tensor | None = None
    """What the rounding of halves has lost so far, without which a long sum would stall."""

    def whole(self) -> Tensor:
        return self.tensor


@lru_cache(maxsize=1024)
def _real_addition(layout: Layout) -> tracing.Traced:
    return tracing.of_graph("add", componentwise(operator.add, layout.slot), [layout] * 2, layout)


def add(first: Tensor, second: Tensor) -> Tensor:
    """Cotangents add as reals, even where the algebra's own addition is a maximum."""
    return maps.broadcast(_real_addition(first._layout), [first, second])


@lru_cache(maxsize=256)
def _compensated_addition(layout: Layout) -> tracing.Traced:
    """From a sum of halves, its residual and a term, to the next sum and residual.

    The residual has no gradient, so nothing is saved, and the operands may be written over.
    """

    def step(*vectors: list[Node]) -> list[list[Node]]:
        exact = [total + (residual + term) for total, residual, term in zip(*vectors, strict=True)]
        totals = [cast(x, layout.scalar) for x in exact]
        lost = (select(abs(t) < math.inf, x - t, 0) for x, t in zip(exact, totals, strict=True))
        return [totals, [without_gradient(cast(x, layout.scalar)) for x in lost]]

    return tracing.of_graph("add", trace(step, *[layout.slot] * 3), [layout] * 3, layout, layout)


def _accumulate_halves(first: Total, second: tape.Cotangent) -> Total:
    total, residual = first.tensor, first.residual
    if residual is None:
        residual = real_zeros(total.shape, total._layout, total._device)
    traced = _compensated_addition(total._layout)
    if not isinstance(second, Part):
        return Total(*maps.run(traced, [total, residual, tape.whole(second)], None, total._device))
    parts = [second.select(total), second.select(residual)]
    results = maps.run(traced, [*parts, second.values], None, total._device)
    for part, result in zip(parts, results, strict=True):
        write(part, result)
    return Total(total, residual)


def accumulate(first: tape.Cotangent, second: tape.Cotangent) -> Total | Rows:
    """The sum of two cotangents of one tensor. It may take over the memory of a `Total`."""
    if isinstance(first, Rows) and isinstance(second, Rows):
        return first.plus(second)
    if isinstance(first, Total) and first.tensor._layout.scalar.is_half:
        return _accumulate_halves(first, second)
    if not isinstance(second, Part):
        first, second = second, first
    if not isinstance(second, Part):
        return Total(add(tape.whole(second), tape.whole(first)))
    total = first.whole() if isinstance(first, tape.Deferred) else first.copy()
    part = second.select(total)
    write(part, add(part, second.values))
    return Total(total)


@lru_cache(maxsize=256)
def _without_integers(layout: Layout) -> tracing.Traced:
    """The integer fields of a cotangent are 0, so that adding its slots as floats keeps them so."""

    def cleared(slots: list[Node]) -> list[list[Node]]:
        pairs = zip(layout.unpack(slots), layout.entries, strict=True)
        return [layout.pack([cast(0, entry.fixed) if entry.fixed else x for x, entry in pairs])]

    return tracing.of_graph("cotangent", trace(cleared, layout.slot), [layout], layout)


def as_cotangent(t: Tensor, gradient: object, noun: str = "gradient") -> Tensor:
    """`gradient`, a tensor or the data for one, checked and converted to match `t`."""
    if not isinstance(gradient, GenTensor):
        gradient = creation.unchecked(gradient, t._layout, t._device)
    device_of((t, gradient))
    if not fits(gradient._layout.families, t._layout.families):
        refuse_namesakes(gradient._layout.families, t._layout.families)
        raise AlgebraError(f"the {noun} of a {t._layout} must be one too, got {gradient._layout}")
    if gradient.shape != t.shape:
        raise ShapeError(f"a {noun} must have its tensor's shape {t.shape}, got {gradient.shape}")
    gradient = conversion.convert(gradient, t._layout)
    if not t._layout.has_integers:
        return gradient
    return maps.broadcast(_without_integers(t._layout), [gradient])
