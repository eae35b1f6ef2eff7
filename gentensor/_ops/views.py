"""Views: other ways to look at a tensor's memory. NumPy or CuPy makes them, for any algebra."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from gentensor._core import tape
from gentensor._core.tensor import Data, Element, GenTensor, Tensor, View
from gentensor._core.versions import Version
from gentensor._ops import cotangents, operands, reductions
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.device import Array
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.loops import Shape, check_rank, check_size
from gentensor.kernels.scalars import plain

Select = Callable[[Tensor], Tensor]


def _view(
    name: str,
    t: Tensor,
    array: Array,
    layout: Layout,
    select: Select,
    back: Select | None,
    *,
    always_a_view: bool = False,
) -> Tensor:
    """`select(t)`, whose memory is `array`.

    `back` takes its cotangent to that of `t`. Without one, it is a part of `t`, whose gradient is
    zero elsewhere. `always_a_view` says that `select` gives a writable view of any tensor.
    """
    result: Tensor = GenTensor(array, layout, t._device)
    result._version = t._version
    if t._view is None:
        result._view = View(t, select, t._origin)
    else:
        base, earlier, _, on_tape = t._view
        # A chain of closures would overflow the stack when views are taken of views many times.
        result._view = View(base, _Chain(earlier, select), base._origin, on_tape)
    if tape.wanted([t]):
        backward = partial(_backward, t.shape, t._layout, select, back)
        tape.record(name, [t], [result], backward, takes_deferred=always_a_view)
    elif t.requires_grad:
        result._view = result._view._replace(on_tape=False)
    return result


def _backward(
    shape: Shape, layout: Layout, select: Select, back: Select | None, cotangent: tape.Cotangent
) -> tape.Gradients:
    if isinstance(cotangent, cotangents.Part):
        return [cotangents.Part(shape, layout, _Chain(select, cotangent.select), cotangent.values)]
    values = tape.whole(cotangent)
    return [back(values) if back else cotangents.Part(shape, layout, select, values)]


class _Chain:
    """One selection after another."""

    def __init__(self, earlier: Select, last: Select) -> None:
        self.earlier, self.last = earlier, last

    def __call__(self, t: Tensor) -> Tensor:
        steps: list[Select] = [self]
        while steps:
            step = steps.pop()
            if isinstance(step, _Chain):
                steps += [step.last, step.earlier]
            else:
                t = step(t)
        return t


def refresh(view: Tensor) -> None:
    """Take a view again, since a write has given its base a new place on the tape."""
    assert view._view is not None
    if tape.is_recording() and view._view.on_tape:
        fresh = view._view.select(view._view.base)
        before, view._origin = view._origin, fresh._origin
        view._view = view._view._replace(origin=view._view.base._origin)
        tape.move_retention(view, before)


def _basic_key(key: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """The key for the array, in Python's integers: a 0-d array as a bound could change later."""
    items = []
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            item = slice(*[None if bound is None else operator.index(bound) for bound in bounds])
        elif not (item is None or item is ...):
            if not hasattr(item, "__index__"):
                raise IndexError(
                    f"an index is an integer, array, slice, None or ..., got {type(item).__name__}"
                )
            item = operator.index(item)
        items.append(item)
    if sum(item is not None and item is not ... for item in items) > len(shape):
        raise IndexError(f"too many indices for shape {shape}; use .components to reach inside")
    if None in items:
        dropped = sum(isinstance(item, int) for item in items)
        check_rank(range(len(shape) + items.count(None) - dropped))
    return (*items, slice(None)) if ... in items else (*items, ...)


def index(t: Tensor, key: Any) -> Tensor:
    return _indexed(_basic_key(key, t.shape), t)


def _indexed(key: tuple[Any, ...], t: Tensor) -> Tensor:
    select = partial(_indexed, key)
    return _view("index", t, t._array[key], t._layout, select, None, always_a_view=True)


def reshape(t: Data[Element], /, shape: int | Iterable[int]) -> GenTensor[Element]:
    """The elements, in order, in another shape, where one size may be -1. A view where possible."""
    t = operands.as_tensor(t)
    given, old = operands.as_shape(shape), t.shape
    if given == old:
        return t
    check_rank(given)
    known = -math.prod(given)
    new = tuple(t.size // known if size == -1 and known > 0 else size for size in given)
    if given.count(-1) > 1 or min(new, default=0) < 0 or math.prod(new) != t.size:
        raise ShapeError(f"cannot reshape the {t.size} elements of shape {old} into {given}")
    with t._device.current():
        array = t._array.reshape((*new, t._array.shape[-1]))
    result = _view(
        "reshape", t, array, t._layout, partial(reshape, shape=new), lambda g: reshape(g, old)
    )
    if not t._device.xp.may_share_memory(array, t._array):
        result._version, result._view = Version(), None
    return result


def permute_dims(t: Data[Element], /, axes: Iterable[int]) -> GenTensor[Element]:
    """A view whose axis n is axis `axes[n]` of `t`."""
    t = operands.as_tensor(t)
    order = operands.as_axes(tuple(axes), t.shape)
    if len(order) != t.ndim:
        raise ShapeError(f"expected a permutation of the {t.ndim} axes of {t.shape}, got {order}")
    undo = sorted(range(t.ndim), key=order.__getitem__)
    array = t._array.transpose((*order, t.ndim))
    return _view(
        "permute_dims",
        t,
        array,
        t._layout,
        partial(permute_dims, axes=order),
        lambda g: permute_dims(g, undo),
        always_a_view=True,
    )


def broadcast_to(t: Data[Element], /, shape: int | Iterable[int]) -> GenTensor[Element]:
    """A view that repeats `t` to fill `shape`. It cannot be written to."""
    t = operands.as_tensor(t)
    new, old = operands.as_shape(shape), t.shape
    if new == old:
        return t
    if operands.broadcast_shape(old, new) != new:
        raise ShapeError(f"cannot broadcast shape {old} to the smaller {new}")
    check_size(new, t._layout.slot.nbytes)
    array = t._device.xp.broadcast_to(t._array, (*new, t._array.shape[-1]))
    return _view(
        "broadcast_to",
        t,
        array,
        t._layout,
        partial(broadcast_to, shape=new),
        lambda g: reductions.sum_to(g, old),
    )


def component_array(t: Tensor) -> Array:
    check_rank(shape := t.shape + t._layout.component_shape)
    return t._array.reshape((*shape, t._layout.scalar.limbs))


def components(t: Tensor) -> Tensor:
    layout, array = t._layout, component_array(t)
    back = partial(from_components, layout=layout)
    return _view("components", t, array, layout.real, components, back, always_a_view=True)


def element_shape(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    """The shape of the elements whose components fill an array of reals."""
    rank = len(shape) - len(layout.component_shape)
    if shape[rank:] != layout.component_shape:
        raise ShapeError(
            f"the last axis must hold the {layout.width} components of {layout}, got shape "
            f"{shape}. To embed real numbers, use gt.tensor(reals).astype(algebra)"
        )
    return shape[:rank]


def from_components(reals: Tensor, layout: Layout) -> Tensor:
    """The elements whose components are on the last axis: a view, if those are adjacent."""
    shape = element_shape(reals.shape, layout)
    if layout.width > 1 and reals.size and reals._array.strides[-2] != layout.real.slot.nbytes:
        reals = reals.copy()
    array = reals._array.reshape((*shape, layout.width * layout.scalar.limbs))
    return _view(
        "asarray", reals, array, layout, partial(from_components, layout=layout), components
    )


def field(t: Tensor, name: str) -> Tensor:
    layout = t._layout
    if name not in layout.fields:
        known = ", ".join(layout.fields) or "none"
        raise AlgebraError(f"{layout} has no field {name!r}; its fields are {known}")
    inner = layout_for(layout.families[1:], layout.scalar)
    size = inner.width * inner.scalar.limbs
    start = layout.fields.index(name) * size
    array = t._array[..., start : start + size]
    return _view("field", t, array, inner, partial(field, name=name), None, always_a_view=True)


def limbs(t: Tensor) -> Tensor:
    scalar = t._layout.scalar
    if not scalar.wide:
        raise AlgebraError(f"only a wide scalar, such as DoubleFloat, has limbs; got {t._layout}")
    array = t._array.reshape((*t.shape, *t._layout.component_shape, scalar.limbs, 1))
    result: Tensor = GenTensor(array, layout_for((), plain(scalar.dtype)), t._device)
    result._version = t._version
    return result
