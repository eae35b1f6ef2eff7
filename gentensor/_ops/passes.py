"""Runs a program over a pattern, with the padding and the partial sums that its passes need."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from typing import TypeAlias

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import (
    cotangents,
    operands,
    reductions,
)
from gentensor._ops.patterns import (
    LEFT,
    Edges,
    Padding,
    Passes,
    Pattern,
    arranged,
)
from gentensor.algebras.protocol.families import identity_element
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels import recipes
from gentensor.kernels.device import Array, Device
from gentensor.kernels.loops import Shape
from gentensor.kernels.programs import Program

Key: TypeAlias = tuple[slice, ...]


@lru_cache(maxsize=1024)
def _frame(shape: Shape, padding: Padding) -> tuple[Shape, Key, list[Key]]:
    """The shape with its padding, where the tensor lies in that, and where the borders do."""
    inside = tuple(slice(low, low + size) for size, (low, _) in zip(shape, padding, strict=True))
    borders = [
        (*inside[:axis], side)
        for axis, (own, widths) in enumerate(zip(inside, padding, strict=True))
        for side, width in zip((slice(own.start), slice(own.stop, None)), widths, strict=True)
        if width
    ]
    padded = tuple(size + sum(widths) for size, widths in zip(shape, padding, strict=True))
    return padded, inside, borders


def _padded(t: Tensor, padding: Padding | None, with_zero_element: bool) -> Array:
    if padding is None:
        return t._array
    device, layout, (shape, inside, borders) = t._device, t._layout, _frame(t.shape, padding)
    array, zero = device.empty(shape, layout.slot), 0
    if with_zero_element and (layout.scalar.objects or not layout.is_vector_space):
        element = identity_element(layout.families, "zero")
        zero = device.upload(operands.single(element, layout)._array)
    if array.nbytes < device.launch_bytes:  # One fill is quicker than a launch for each border.
        borders = [()]
    for border in borders:
        device.assign(array[border], zero)
    device.assign(array[inside], t._array)
    return array


@lru_cache(maxsize=4096)
def _fast_passes(pattern: Pattern, order: tuple[int, ...], device: Device, size: int) -> Passes:
    """Padded or trimmed, whichever moves fewer bytes, for elements of about `size`."""

    def cost(passes: Passes) -> int:
        copied = [*passes.paddings, *[order[-1]] * len(passes.nests) * passes.overlap]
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
    order, device, shape = (
        (*[n for n, _ in inputs], target),
        inputs[0][1]._device,
        pattern.shapes[target],
    )
    nests, paddings, overlap = (
        arranged(pattern, order, Edges.EXACT)
        if exact
        else _fast_passes(pattern, order, device, layout.slot.nbytes)
    )
    arrays = [_padded(t, paddings.get(n), n == LEFT and pattern.pads_left) for n, t in inputs]
    if overlap:
        parts = cotangents.zeros((len(nests), *shape), layout, device)
        for nest, part in zip(nests, parts._array, strict=True):
            device.run(program, nest, [*arrays, part])
        return reductions.reduced(parts, (0,), recipes.real_addition(layout.slot))
    arrays.append(device.empty(shape, layout.slot))
    for nest in nests:
        device.run(program, nest, arrays)
    return GenTensor(arrays[-1], layout, device)
