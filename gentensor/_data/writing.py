"""Writing one tensor into another, on the tape."""

from __future__ import annotations

from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data.views import Select
from gentensor._engine import moving
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.runtime.arrays import Role


class Overwritten(NamedTuple):
    """The step that wrote a value over the part that `select` takes of a tensor with `strides`."""

    select: Select
    strides: Shape
    value_shape: Shape


def check_writable(t: Tensor) -> None:
    form = t._array.form
    if form.role is not Role.WRITABLE or form.repeats:
        usual = "this tensor views read-only or broadcast memory; write to a copy() of it"
        raise ValueError(t._version.why_read_only or usual)
    if tape.is_recording() and (t._view.base if t._view else t)._is_leaf:
        raise RuntimeError(
            "a leaf tensor that requires a gradient can be changed in place only under gt.no_grad()"
        )
    if tape.is_recording() and t._view and not t._view.on_tape:
        raise RuntimeError("a view taken under gt.no_grad() can be written to only under it too")


def _all_of(t: Tensor) -> Tensor:
    return t


def write(target: Tensor, value: Tensor) -> None:
    """`value` has the target's layout, and broadcasts. One element may also be on the host.

    On the tape, the owner of the memory becomes a result of its old self and `value`.
    """
    if tape.wanted([target, value]):
        base, select = target._view[:2] if target._view else (target, _all_of)
        before, step = base._origin, Overwritten(select, base._array.form.strides, value.shape)
        tape.record("assignment", [base, value], [base], step, takes_deferred=True)
        tape.move_retention(base, before)
    moving.copy_into(target, value)
