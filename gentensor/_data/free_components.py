"""The components of elements that have gradients: all but the integer fields."""

from __future__ import annotations

from functools import cache

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import memory
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.programs.loops import Shape


def free_places(layout: Layout) -> list[int]:
    """The numbers of the components that are no integer fields."""
    return [n for n, entry in enumerate(layout.entries) if not entry.fixed]


def free_shape(t: Tensor) -> Shape:
    """The shape of an array with a real for each of those components."""
    layout = t._layout
    return t.shape + (
        (len(free_places(layout)),) if layout.has_integers else layout.component_shape
    )


@cache
def _runs(layout: Layout) -> list[slice]:
    """The stretches of slots that hold those components."""
    runs: list[slice] = []
    for place in free_places(layout):
        slot = layout.record.offsets[place] // layout.real.slot.nbytes
        start = runs.pop().start if runs and runs[-1].stop == slot else slot
        runs.append(slice(start, slot + 1))
    return runs


def free_parts(t: Tensor) -> list[Tensor]:
    """Views of reals, off the tape, that together hold those components in order."""
    if not t._layout.has_integers:
        return [views.plain_components(t)]
    slots = views.slots(t)
    return [memory.part(slots, (..., run)) for run in _runs(t._layout)]


def split_as(reals: Tensor, layout: Layout) -> list[Tensor]:
    """A tensor of `free_shape`, as views that match the `free_parts` of a tensor of this layout."""
    if not layout.has_integers:
        return [reals]
    parts, start = [], 0
    for run in _runs(layout):
        end = start + run.stop - run.start
        parts.append(memory.part(reals, (..., slice(start, end))))
        start = end
    return parts
