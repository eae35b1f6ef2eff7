"""Arrays as plain descriptions of memory. Only a device can reach the elements.

Taking a view is arithmetic on an address and strides, and so is the same on every device.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from enum import Enum, auto
from functools import lru_cache
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np

from gentensor.kernels.programs.loops import Shape, check_size
from gentensor.kernels.scalar.graph import Slot

DType: TypeAlias = np.dtype[Any]
HostArray: TypeAlias = np.ndarray[Any, Any]
Key: TypeAlias = tuple[int | slice | EllipsisType | None, ...]


class Role(Enum):
    WRITABLE = auto()
    READ_ONLY = auto()
    COUNTER = auto()
    """It has no memory: each element is an int64 whose value is its own address."""


class Form:
    """All that a plan depends on, of an array. Make one with `form`, so that it is a quick key.

    An element is `scalars` adjacent values of `dtype`. Strides are in bytes.
    """

    __slots__ = ("dtype", "element_bytes", "nbytes", "role", "scalars", "shape", "strides")

    def __init__(self, shape: Shape, strides: Shape, dtype: DType, scalars: int, role: Role):
        self.shape, self.strides, self.dtype = shape, strides, dtype
        self.scalars, self.role = scalars, role
        self.element_bytes = scalars * dtype.itemsize
        self.nbytes = math.prod(shape) * self.element_bytes

    def with_axes(self, shape: Shape, strides: Shape) -> Form:
        return form(shape, strides, self.dtype, self.scalars, self.role)

    @property
    def is_dense(self) -> bool:
        """Whether the elements follow one another in C order."""
        axes = zip(
            self.shape, self.strides, dense_strides(self.shape, self.element_bytes), strict=True
        )
        return all(size < 2 or stride == dense for size, stride, dense in axes)

    @property
    def repeats(self) -> bool:
        """Whether an axis is broadcast."""
        if 0 not in self.strides or not self.nbytes:
            return False
        return any(n > 1 and not step for n, step in zip(self.shape, self.strides, strict=True))


form = lru_cache(maxsize=1 << 14)(Form)


def dense_strides(shape: Shape, element_bytes: int) -> Shape:
    strides = []
    for size in reversed(shape):
        strides.append(element_bytes)
        element_bytes *= max(1, size)
    return tuple(reversed(strides))


@lru_cache(maxsize=4096)
def dense_form(shape: Shape, slot: Slot) -> Form:
    check_size(shape, slot.nbytes)
    strides = dense_strides(shape, slot.nbytes) if all(shape) else (0,) * len(shape)
    return form(shape, strides, slot.type.dtype, slot.scalars, Role.WRITABLE)


class Array:
    """The elements at `address` in some device's memory, which `owner` keeps alive.

    The owner of a view is the whole array that it was taken from.
    """

    __slots__ = ("__weakref__", "address", "form", "owner")

    def __init__(self, owner: object, address: int, form: Form) -> None:
        self.owner, self.address, self.form = owner, address, form

    def __reduce__(self) -> tuple[object, ...]:
        raise TypeError("an address means nothing in a copy or a pickle")

    @property
    def whole(self) -> Array:
        return self.owner if isinstance(self.owner, Array) else self

    def viewed(self, form: Form, offset: int = 0) -> Array:
        whole = self.owner if type(self.owner) is Array else self
        return Array(whole, self.address + offset, form)

    def indexed(self, key: Key) -> Array:
        """As NumPy indexes by integers, slices, None and one ellipsis. It needs enough axes."""
        own, axis, offset = self.form, 0, 0
        shape: list[int] = []
        strides: list[int] = []
        for item in key:
            if isinstance(item, slice):
                start, stop, step = item.indices(own.shape[axis])
                size = len(range(start, stop, step))
                offset += start * own.strides[axis] if size else 0
                shape.append(size)
                strides.append(own.strides[axis] * (step if size > 1 else 1))
                axis += 1
            elif item is None:
                shape.append(1)
                strides.append(0)
            elif isinstance(item, int):
                size = own.shape[axis]
                if not -size <= item < size:
                    raise IndexError(
                        f"index {item} is out of bounds for axis {axis} with size {size}"
                    )
                offset += item % size * own.strides[axis]
                axis += 1
            else:
                skipped = len(own.shape) - (len(key) - 1 - key.count(None))
                shape += own.shape[axis : axis + skipped]
                strides += own.strides[axis : axis + skipped]
                axis += skipped
        rest = own.with_axes((*shape, *own.shape[axis:]), (*strides, *own.strides[axis:]))
        return self.viewed(rest, offset)

    def permuted(self, order: Shape) -> Array:
        return self.viewed(_permuted(self.form, order))

    def broadcast(self, shape: Shape) -> Array:
        return self.viewed(_broadcast(self.form, shape))

    def diagonal(self) -> Array:
        """That of the last two axes, as one last axis."""
        own = self.form
        shape = (*own.shape[:-2], min(own.shape[-2:]))
        return self.viewed(own.with_axes(shape, (*own.strides[:-2], sum(own.strides[-2:]))))

    def windows(self, axis: int, size: int, step: int) -> Array:
        """One axis as two: windows that begin `step` apart, and the `size` places in each."""
        own = self.form
        count, stride = (own.shape[axis] - size) // step + 1, own.strides[axis]
        apart = step * stride if count > 1 else 0
        shape = (*own.shape[:axis], count, size, *own.shape[axis + 1 :])
        strides = (*own.strides[:axis], apart, *own.strides[axis:])
        return self.viewed(form(shape, strides, own.dtype, own.scalars, Role.READ_ONLY))

    def reshaped(self, shape: Shape) -> Array | None:
        """None if no view has the elements in that shape."""
        found = _reshaped(self.form, shape)
        return None if found is None else self.viewed(found)

    def split(self, parts: Shape) -> Array:
        """Each element cut into equal parts, along new last axes of these sizes."""
        return self.viewed(_split(self.form, parts))

    def joined(self) -> Array | None:
        """The last axis as part of each element, or None if its items are not adjacent."""
        own = self.form
        if own.nbytes and own.shape[-1] > 1 and own.strides[-1] != own.element_bytes:
            return None
        scalars = own.scalars * own.shape[-1]
        return self.viewed(form(own.shape[:-1], own.strides[:-1], own.dtype, scalars, own.role))

    def part(self, offset: int, dtype: DType, scalars: int) -> Array:
        """Some adjacent scalars of each element, which begin at an offset in bytes."""
        own = self.form
        return self.viewed(form(own.shape, own.strides, dtype, scalars, own.role), offset)

    def read_only(self) -> Array:
        own = self.form
        return self.viewed(form(own.shape, own.strides, own.dtype, own.scalars, Role.READ_ONLY))

    def spanning(self, axes: int) -> tuple[Array, int, Shape]:
        """A view with one axis over all the memory that the first `axes` span, gaps included.

        The element at some indices is, along that axis, at `first` plus the sum of each index
        times its step. This gives the view, `first` and the steps.
        """
        own = self.form
        sizes = own.shape[:axes]
        strides = [
            stride if size > 1 else 0 for size, stride in zip(sizes, own.strides, strict=False)
        ]
        unit = math.gcd(*strides) or own.element_bytes
        steps = tuple(stride // unit for stride in strides)
        first, last = reach(sizes, steps)
        length = last - first + 1 if all(sizes) else 0
        line = own.with_axes((length, *own.shape[axes:]), (unit, *own.strides[axes:]))
        return self.viewed(line, first * unit), -first, steps


def counter(shape: Shape, steps: Shape, start: int = 0) -> Array:
    """The int64 whose value is `start` plus each index times its step. Only a map can read it."""
    return Array(None, start, form(shape, steps, np.dtype(np.int64), 1, Role.COUNTER))


def reach(shape: Sequence[int], strides: Sequence[int]) -> tuple[int, int]:
    """The least and the greatest offset of an element from the first."""
    spans = [(size - 1) * stride for size, stride in zip(shape, strides, strict=True)]
    return sum(span for span in spans if span < 0), sum(span for span in spans if span > 0)


@lru_cache(maxsize=4096)
def _permuted(own: Form, order: Shape) -> Form:
    return own.with_axes(tuple(own.shape[n] for n in order), tuple(own.strides[n] for n in order))


@lru_cache(maxsize=4096)
def _broadcast(own: Form, shape: Shape) -> Form:
    kept = [0 if size == 1 else step for size, step in zip(own.shape, own.strides, strict=True)]
    strides = (*[0] * (len(shape) - len(kept)), *kept)
    role = Role.READ_ONLY if own.role is Role.WRITABLE else own.role
    return form(shape, strides, own.dtype, own.scalars, role)


@lru_cache(maxsize=4096)
def _split(own: Form, parts: Shape) -> Form:
    scalars = own.scalars // math.prod(parts)
    strides = own.strides + dense_strides(parts, scalars * own.dtype.itemsize)
    return form(own.shape + parts, strides, own.dtype, scalars, own.role)


@lru_cache(maxsize=4096)
def _reshaped(own: Form, shape: Shape) -> Form | None:
    """From the last axis on, each new axis takes its elements from a run of evenly spaced ones."""
    if not own.nbytes:
        return own.with_axes(shape, (0,) * len(shape))
    old = [axis for axis in zip(own.shape, own.strides, strict=True) if axis[0] > 1]
    run, stride, strides = 1, own.element_bytes, []
    for size in reversed(shape):
        while run % size:
            longer, its_stride = old.pop()
            if run > 1 and its_stride != run * stride:
                return None
            stride = stride if run > 1 else its_stride
            run *= longer
        strides.append(stride)
        run, stride = run // size, stride * size
    return own.with_axes(shape, tuple(reversed(strides)))
