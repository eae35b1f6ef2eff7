"""Views: other ways to look at a tensor's memory. Taking one launches nothing."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, partial, reduce
from typing import NamedTuple, TypeAlias

from gentensor._core import tape
from gentensor._core.axes import as_axes, as_shape, broadcast_shape
from gentensor._core.tensor import Tensor, View
from gentensor._data import copying
from gentensor._engine import memory
from gentensor.algebras.protocol.nesting import Layout, layout_for, layout_of
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Shape, check_rank, check_size
from gentensor.kernels.runtime.arrays import Array, Key
from gentensor.kernels.scalar.scalars import plain

Select: TypeAlias = Callable[[Tensor], Tensor]


class Selected(NamedTuple):
    """The step that took a part of a tensor of this shape and layout.

    `select` gives a writable view of any such tensor, whatever its strides.
    """

    shape: Shape
    layout: Layout
    select: Select


class Permuted(NamedTuple):
    selected: Selected
    order: tuple[int, ...]


class Split(NamedTuple):
    """The step that took the components of elements."""

    selected: Selected


class Joined(NamedTuple):
    """The step that made elements of components."""


class Reshaped(NamedTuple):
    old_shape: Shape


class Broadcast(NamedTuple):
    old_shape: Shape


class Slid(NamedTuple):
    """The step that took windows `step` apart, along an axis that was `length` long."""

    axis: int
    length: int
    step: int


_TAKE_DEFERRED = (Selected, Permuted, Split)


def _view(
    name: str, t: Tensor, array: Array, layout: Layout, select: Select, step: object
) -> Tensor:
    """`select(t)`, whose memory is `array`."""
    result = memory.viewing(t, array, layout)
    if t._view is None:
        result._view = View(t, select, t._origin)
    else:
        base, earlier, _, on_tape = t._view
        # A chain of closures would overflow the stack when views are taken of views many times.
        result._view = View(base, Chain(earlier, select), base._origin, on_tape)
    if t._source() is None:
        return result
    if tape.is_recording():
        tape.record(name, [t], [result], step, takes_deferred=type(step) in _TAKE_DEFERRED)
    else:
        result._view = result._view._replace(on_tape=False)
    return result


def _part(name: str, t: Tensor, array: Array, layout: Layout, select: Select) -> Tensor:
    return _view(name, t, array, layout, select, Selected(t.shape, t._layout, select))


class Chain:
    """One selection after another."""

    def __init__(self, earlier: Select, last: Select) -> None:
        self.earlier, self.last = earlier, last

    def __call__(self, t: Tensor) -> Tensor:
        for link in _links(self):
            t = link(t)
        return t


def _links(select: Select) -> Iterator[Select]:
    pending = [select]
    while pending:
        link = pending.pop()
        if isinstance(link, Chain):
            pending += [link.last, link.earlier]
        else:
            yield link


def refresh(view: Tensor) -> None:
    """Take a view again, since a write has given its base a new place on the tape."""
    assert view._view is not None
    if tape.is_recording() and view._view.on_tape:
        fresh = view._view.select(view._view.base)
        before, view._origin = view._origin, fresh._origin
        view._view = view._view._replace(origin=view._view.base._origin)
        tape.move_retention(view, before)


def _basic_key(key: object, shape: Shape) -> Key:
    """The key in Python's integers: a 0-d array as a bound could change later."""
    items, axes, dropped = [], 0, 0
    for item in key if isinstance(key, tuple) else (key,):
        if isinstance(item, slice):
            bounds = (item.start, item.stop, item.step)
            item = slice(*[None if bound is None else operator.index(bound) for bound in bounds])
            axes += 1
        elif not (item is None or item is ...):
            if not hasattr(item, "__index__"):
                raise IndexError(
                    f"an index is an integer, array, slice, None or ..., got {type(item).__name__}"
                )
            item, axes, dropped = operator.index(item), axes + 1, dropped + 1
        items.append(item)
    if axes > len(shape):
        raise IndexError(f"too many indices for shape {shape}; use .components to reach inside")
    if axes < len(items):
        if items.count(...) > 1:
            raise IndexError("an index can only have a single ellipsis ('...')")
        check_rank(range(len(shape) + items.count(None) - dropped))
    return tuple(items)


def index(t: Tensor, key: object) -> Tensor:
    return _indexed(t, _basic_key(key, t.shape))


def _indexed(t: Tensor, key: Key) -> Tensor:
    return _part("index", t, t._array.indexed(key), t._layout, partial(_indexed, key=key))


def diagonal(t: Tensor) -> Tensor:
    """The main diagonal of the last two axes, as one last axis."""
    return _part("diagonal", t, t._array.diagonal(), t._layout, diagonal)


@lru_cache(maxsize=4096)
def _resolved(given: Shape, old: Shape) -> Shape:
    check_rank(given)
    size, known = math.prod(old), -math.prod(given)
    new = tuple(size // known if n == -1 and known > 0 else n for n in given)
    if given.count(-1) > 1 or min(new, default=0) < 0 or math.prod(new) != size:
        raise ShapeError(f"cannot reshape the {size} elements of shape {old} into {given}")
    return new


def reshape(t: Tensor, shape: int | Iterable[int]) -> Tensor:
    """A view where possible, and else a copy."""
    given, old = as_shape(shape), t.shape
    if given == old:
        return t
    new = _resolved(given, old)
    if array := t._array.reshaped(new):
        return _view("reshape", t, array, t._layout, partial(reshape, shape=new), Reshaped(old))
    result = reshape(copying.copy(t), new)
    result._view = None
    return result


def permute_dims(t: Tensor, axes: Iterable[int]) -> Tensor:
    order = as_axes(tuple(axes), t.shape)
    if len(order) != t.ndim:
        raise ShapeError(
            f"expected a permutation of the {t.ndim} axes of {t.shape}, got {order}; to exchange "
            "two axes, use swapaxes"
        )
    select = partial(permute_dims, axes=order)
    step = Permuted(Selected(t.shape, t._layout, select), order)
    return _view("permute_dims", t, t._array.permuted(order), t._layout, select, step)


def order_in_memory(t: Tensor) -> tuple[int, ...]:
    """The axes from the slowest to the fastest. One that is broadcast counts as slow."""
    strides = t._array.form.strides
    return tuple(sorted(range(t.ndim), key=lambda axis: -abs(strides[axis] or math.inf)))


def broadcast_to(t: Tensor, shape: int | Iterable[int]) -> Tensor:
    new, old = as_shape(shape), t.shape
    if new == old:
        return t
    if broadcast_shape(old, new) != new:
        raise ShapeError(f"cannot broadcast shape {old} to the smaller {new}")
    check_size(new, t._layout.slot.nbytes)
    select = partial(broadcast_to, shape=new)
    return _view("broadcast_to", t, t._array.broadcast(new), t._layout, select, Broadcast(old))


def windows(t: Tensor, axis: int, size: int, step: int) -> Tensor:
    """A read-only view in which one axis has become two: the windows, and the places in each."""
    assert 1 <= size <= t.shape[axis]
    check_rank(range(t.ndim + 1))
    select = partial(windows, axis=axis, size=size, step=step)
    array = t._array.windows(axis, size, step)
    return _view("windows", t, array, t._layout, select, Slid(axis, t.shape[axis], step))


def refuse_integer_fields(layout: Layout, what: str) -> None:
    if layout.has_integers:
        example = next(entry.name for entry in layout.entries if entry.fixed)
        raise AlgebraError(
            f"{what} needs components of one scalar, and {layout} has the integer field {example}; "
            f"take its fields ({', '.join(layout.fields)}) one at a time, and join them with "
            "gt.from_fields"
        )


def _component_array(t: Tensor) -> Array:
    refuse_integer_fields(t._layout, "an axis of components")
    check_rank(t.shape + t._layout.component_shape)
    return t._array.split(t._layout.component_shape)


def components(t: Tensor) -> Tensor:
    step = Split(Selected(t.shape, t._layout, components))
    return _view("components", t, _component_array(t), t._layout.real, components, step)


def plain_components(t: Tensor) -> Tensor:
    """`components`, off the tape."""
    return memory.viewing(t, _component_array(t), t._layout.real)


def slots(t: Tensor) -> Tensor:
    """The stored scalars on a last axis, off the tape. An integer field shows as mere bits."""
    check_rank((*t.shape, 1))
    return memory.viewing(t, t._array.split((t._layout.slot.width,)), t._layout.real)


def element_shape(shape: Shape, layout: Layout) -> Shape:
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
    refuse_integer_fields(layout, "an axis of components")
    element_shape(reals.shape, layout)
    array = reals._array.joined() if layout.component_shape else reals._array.split(())
    if array is None:
        return from_components(copying.copy(reals), layout)
    return _view(
        "asarray", reals, array, layout, partial(_as_elements, algebra=layout.algebra), Joined()
    )


def _as_elements(reals: Tensor, algebra: object) -> Tensor:
    return from_components(reals, layout_of(algebra))


def field(t: Tensor, name: str) -> Tensor:
    layout = t._layout
    if name not in layout.fields:
        known = ", ".join(layout.fields) or "none"
        raise AlgebraError(f"{layout} has no field {name!r}; its fields are {known}")
    offset, families, scalar, length = layout.record.places[name]
    inner = layout_for(families, scalar)
    array = t._array.part(offset, inner.scalar.dtype, inner.slot.scalars * (length or 1))
    if length is not None:
        check_rank((*t.shape, length))
        array = array.split((length,))
    if inner.scalar is not layout.scalar:  # An integer field has no gradient.
        return memory.viewing(t, array, inner)
    return _part("field", t, array, inner, partial(field, name=name))


def limbs(t: Tensor) -> Tensor:
    scalar = t._layout.scalar
    if not scalar.wide:
        raise AlgebraError(f"only a wide scalar, such as DoubleFloat, has limbs; got {t._layout}")
    refuse_integer_fields(t._layout, "an axis of limbs")
    array = t._array.split((*t._layout.component_shape, scalar.limbs))
    check_rank(array.form.shape)
    return memory.viewing(t, array, layout_for((), plain(scalar.dtype)))


def spanning(t: Tensor, axes: int) -> tuple[Tensor, int, Shape]:
    """`Array.spanning`, off the tape."""
    array, first, steps = t._array.spanning(axes)
    return memory.viewing(t, array, t._layout), first, steps


_STORED_NAMES: dict[Callable[..., Tensor], str] = {
    _as_elements: "elements",
    _indexed: "index",
    broadcast_to: "broadcast_to",
    components: "components",
    diagonal: "diagonal",
    field: "field",
    permute_dims: "permute_dims",
    reshape: "reshape",
    windows: "windows",
}
"""What pickles call each kind of view. These names and the functions' keywords must stay."""

Description: TypeAlias = list[tuple[str, dict[str, object]]]


def described(select: Select) -> Description:
    """A selection as plain data."""
    links = [link if isinstance(link, partial) else partial(link) for link in _links(select)]
    return [(_STORED_NAMES[link.func], link.keywords) for link in links]


def from_description(description: Description) -> Select:
    functions = {name: function for function, name in _STORED_NAMES.items()}
    links: list[Select] = [partial(functions[name], **keywords) for name, keywords in description]
    return reduce(Chain, links)
