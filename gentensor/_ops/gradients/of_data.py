"""The gradients of views, copies, writes and gathers, which only move cotangents about."""

from __future__ import annotations

from gentensor._core import tape
from gentensor._core.axes import at_axis, undoing
from gentensor._core.tape import Cotangent, Gradients
from gentensor._core.tensor import Tensor
from gentensor._data import copying, halves, views
from gentensor._data.concatenation import Concatenated
from gentensor._data.writing import Overwritten, write
from gentensor._engine.moving import real_zeros
from gentensor._ops.gradients.cotangents import Part, Total, add
from gentensor._ops.reducing.reductions import sum_to
from gentensor._ops.shaping import gathering
from gentensor.kernels.programs.loops import Shape, ceil_div


def selected(step: views.Selected, cotangent: Cotangent) -> Gradients:
    """A part sends back only itself, and a part of a part is a part."""
    if isinstance(cotangent, Part):
        select = views.Chain(step.select, cotangent.select)
        return [Part(step.shape, step.layout, select, cotangent.values)]
    return [Part(*step, tape.whole(cotangent))]


def permuted(step: views.Permuted, cotangent: Cotangent) -> Gradients:
    if isinstance(cotangent, Part):
        return selected(step.selected, cotangent)
    return [views.permute_dims(tape.whole(cotangent), undoing(step.order))]


def split(step: views.Split, cotangent: Cotangent) -> Gradients:
    if isinstance(cotangent, Part):
        return selected(step.selected, cotangent)
    return [views.from_components(tape.whole(cotangent), step.selected.layout)]


def joined(step: views.Joined, cotangent: Tensor) -> Gradients:
    return [views.components(cotangent)]


def reshaped(step: views.Reshaped, cotangent: Tensor) -> Gradients:
    return [views.reshape(cotangent, step.old_shape)]


def broadcast(step: views.Broadcast, cotangent: Tensor) -> Gradients:
    return [sum_to(cotangent, step.old_shape)]


def slid(step: views.Slid, cotangent: Tensor) -> Gradients:
    """Each element gets the sum of its places in the windows."""
    axis, length, apart = step
    before, after = cotangent.shape[:axis], cotangent.shape[axis + 2 :]
    count, size = cotangent.shape[axis : axis + 2]
    apart = apart if count > 1 else size
    # The axis is cut into rows of `apart`. Each window begins a row, so equal rows do not overlap.
    spanned = ceil_div(size, apart)
    rows = max(ceil_div(length, apart), count + spanned - 1)
    stored = cotangent._layout.scalar
    cotangent = halves.widened(cotangent) if spanned > 1 else cotangent
    total = real_zeros((*before, rows, apart, *after), cotangent._layout, cotangent._device)
    for row in range(spanned):
        places = slice(row * apart, (row + 1) * apart)
        values = views.index(cotangent, at_axis(axis + 1, places))
        key = (*at_axis(axis, slice(row, row + count)), slice(values.shape[axis + 1]))
        part = views.index(total, key)
        write(part, add(part, values) if row else values)
    line = views.reshape(halves.rounded(total, stored), (*before, rows * apart, *after))
    return [views.index(line, at_axis(axis, slice(length)))]


def copied(step: copying.Copied, cotangent: Tensor) -> Gradients:
    return [copying.to(cotangent, step.device)]


def concatenated(step: Concatenated, cotangent: Tensor) -> Gradients:
    return [views.index(cotangent, key) for key in step.keys]


def _laid_out_by(strides: Shape, cotangent: Tensor) -> Tensor:
    """A copy whose axes lie in memory as under these strides, and so give the same views."""
    order = sorted(range(len(strides)), key=lambda axis: -abs(strides[axis]))
    flips = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in strides)
    copy = copying.copy(views.permute_dims(views.index(cotangent, flips), order))
    return views.index(views.permute_dims(copy, undoing(order)), flips)


def overwritten(step: Overwritten, cotangent: Cotangent) -> Gradients:
    """The value gets the part that it was written to, and the old tensor the rest."""
    rest = tape.whole(cotangent)
    if rest is cotangent or step.select(rest)._version is not rest._version:
        rest = _laid_out_by(step.strides, rest)
    written = step.select(rest)
    gradient = sum_to(copying.copy(written), step.value_shape)
    write(written, real_zeros((), written._layout, written._device))
    residual = cotangent.residual if isinstance(cotangent, Total) else None
    if residual is not None and (lost := step.select(residual))._version is residual._version:
        write(lost, real_zeros((), lost._layout, lost._device))
        return [Total(rest, residual), gradient]
    return [Total(rest), gradient]


def gathered(step: gathering.Gathered, cotangent: Tensor) -> Gradients:
    values = views.permute_dims(cotangent, undoing(step.order))
    return [gathering.scatter_sum(values, step.indices, step.shape)]


def scattered(step: gathering.Scattered, cotangent: Tensor) -> Gradients:
    return [gathering.gather(cotangent, step.indices)]
