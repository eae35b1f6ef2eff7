"""Runs a program over a pattern, with the padding and the partial sums that its passes need."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import singles
from gentensor._engine import door, memory
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._engine.moving import real_zeros
from gentensor._ops.contracting.patterns import LEFT, Edges, Padding, Passes, Pattern, arranged
from gentensor._ops.reducing import reductions
from gentensor.algebras.protocol.families import identity_element
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import Nest, Shape, counters
from gentensor.kernels.programs.primitives import Program
from gentensor.kernels.runtime.device import Device


class _Frame(NamedTuple):
    """A shape with its padding, and the nests that write its inside and its borders."""

    shape: Shape
    inside: Nest
    borders: list[Nest]
    whole: Nest


def _box(starts: Sequence[int], sizes: Sequence[int]) -> Nest:
    """A nest over a part of its second array, and all of its first, which has no axes."""
    return Nest(tuple(sizes), ((), tuple(map(operator.add, counters(len(sizes)), starts))))


@lru_cache(maxsize=1024)
def _frame(shape: Shape, padding: Padding) -> _Frame:
    starts, rank = [before for before, _ in padding], len(shape)
    padded = tuple(size + sum(widths) for size, widths in zip(shape, padding, strict=True))
    borders = [
        _box(
            [*starts[:axis], start, *[0] * (rank - axis - 1)],
            [*shape[:axis], width, *padded[axis + 1 :]],
        )
        for axis, (before, after) in enumerate(padding)
        for start, width in ((0, before), (before + shape[axis], after))
        if width
    ]
    inside = Nest(shape, (tuple(counters(rank)), _box(starts, shape).accesses[1]))
    return _Frame(padded, inside, borders, _box([0] * rank, padded))


@remembered
def _zero(layout: Layout, is_element: bool) -> Tensor:
    """On the host, the algebra's zero, or one whose components are 0."""
    if is_element and (layout.scalar.objects or not layout.is_vector_space):
        return singles.single(identity_element(layout.families, "zero"), layout)
    return memory.on_host(np.zeros(layout.slot.scalars, layout.scalar.dtype), layout)


def _padded(t: Tensor, padding: Padding | None, with_zero_element: bool) -> Tensor:
    if padding is None:
        return t
    device, layout, frame = t._device, t._layout, _frame(t.shape, padding)
    result, zero = memory.empty(frame.shape, layout, device), _zero(layout, with_zero_element)
    is_small = result.size * layout.slot.nbytes < device.launch_bytes
    for border in [frame.whole] if is_small else frame.borders:  # One launch may be the quicker.
        submit(Call(door.copying(layout, not device.is_host), border, (zero,), (result,)))
    submit(Call(door.copying(layout), frame.inside, (t,), (result,)))
    return result


@lru_cache(maxsize=4096)
def _fast_passes(pattern: Pattern, order: tuple[int, ...], device: Device, size: int) -> Passes:
    """Padded or trimmed, whichever moves fewer bytes, for elements of about `size`."""

    def cost(passes: Passes) -> int:
        copied = list(passes.paddings)
        if passes.overlap:  # Each nest writes a result of its own.
            copied += [order[-1]] * len(passes.nests)
        elements = sum(passes.padded_size(n, pattern.shapes[n]) for n in copied)
        return elements * size + len(passes.nests) * device.launch_bytes

    padded = arranged(pattern, order, Edges.PADDED)
    if cost(padded) < (len(padded.nests) + 1) * device.launch_bytes:
        return padded
    return min(padded, arranged(pattern, order, Edges.TRIMMED), key=cost)


def run_passes(
    program: Program,
    pattern: Pattern,
    inputs: Sequence[tuple[int, Tensor]],
    target: int,
    layout: Layout,
    exact: bool = False,
) -> Tensor:
    """Run a program over a pattern. Each input comes with the tensor that it is indexed like."""
    order = (*[n for n, _ in inputs], target)
    device, shape = inputs[0][1]._device, pattern.shapes[target]
    nests, paddings, overlap = (
        arranged(pattern, order, Edges.EXACT)
        if exact
        else _fast_passes(pattern, order, device, layout.slot.nbytes)
    )
    padded = [_padded(t, paddings.get(n), n == LEFT and pattern.pads_left) for n, t in inputs]
    if overlap:
        parts = real_zeros((len(nests), *shape), layout, device)
        for n, nest in enumerate(nests):
            submit(Call(program, nest, padded, (memory.part(parts, (n,)),)))
        return reductions.reduced(parts, (0,), recipes.real_addition(layout.slot))
    result = memory.empty(shape, layout, device)
    for nest in nests:
        submit(Call(program, nest, padded, (result,)))
    return result
