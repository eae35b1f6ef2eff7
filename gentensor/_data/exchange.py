"""Tensors on their way out: as NumPy's arrays, through DLPack, and in pickles."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, copying, creation, dlpack, views
from gentensor._data.exposure import expose, shared_version
from gentensor._engine import door, memory
from gentensor._engine.recording import about_to_read, current
from gentensor._guard.fingerprints import Unseen
from gentensor.algebras.numpy_types import algebra_of, dtype_of
from gentensor.algebras.protocol.nesting import Layout, layout_of
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.runtime.arrays import HostArray, Role
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT64


def _without_hidden_axis(array: HostArray, layout: Layout) -> HostArray:
    if (dtype := dtype_of(layout.families, array.dtype)) is not None:
        array = array.view(dtype)
    return array[..., 0] if array.shape[-1] == 1 else array


def _lacks_dtype(layout: Layout) -> bool:
    """Whether NumPy has its elements only over a wider scalar. It has no complex halves."""
    has_own = dtype_of(layout.families, layout.scalar.computed.dtype) is not None
    return layout.scalar is BFLOAT16 or (layout.scalar.is_half and has_own)


def to_numpy(
    t: Tensor, order: str | Sequence[str] | None = None, *, read_only: bool = False
) -> HostArray:
    layout, read_only = t._layout, read_only or t.requires_grad
    views.refuse_integer_fields(layout, "a NumPy array")
    if layout.scalar.wide:
        t = conversion.convert(t.detach(), layout.over(FLOAT64))
    elif _lacks_dtype(layout):
        t = conversion.convert(t.detach(), layout.computed)
    array = door.read(t)
    if order is not None:
        array = array[..., conversion.positions(order, layout)]
        return array[..., 0] if array.shape[-1] == 1 else array
    if t._device.is_host:
        shared_version(t)
        if read_only:
            array.flags.writeable = False
        else:
            expose(t)
    return _without_hidden_axis(array, layout)


def as_numpy(t: Tensor, dtype: DTypeLike | None, copy: bool | None) -> HostArray:
    if tape.wanted([t]):
        # Libraries answer a TypeError by reading each element as a float.
        raise RuntimeError(
            "a tensor that requires a gradient would lose it as a NumPy array. Use gentensor's own "
            "function, or pass t.detach() or t.numpy() to use only its values"
        )
    array = to_numpy(t, read_only=bool(copy))
    native = None if dtype is None else algebra_of(np.dtype(dtype))
    if native and t._layout.width > 1 and array.dtype.kind != "c":
        if t._layout.families != native[:1]:
            raise AlgebraError(f"NumPy's {np.dtype(dtype)} cannot hold elements of {t._layout}")
        return np.asarray(np.array(array, native[1], copy=copy).view(np.dtype(dtype))[..., 0])
    is_converted = t._layout.scalar.wide or _lacks_dtype(t._layout)
    if copy is False and array.size and (is_converted or not t._device.is_host):
        raise ValueError(f"NumPy cannot view a tensor of {t._layout} on {t.device} without a copy")
    return np.array(array, dtype, copy=copy)


def _splits_numbers(t: Tensor) -> bool:
    """DLPack counts strides in whole complex numbers, and a GPU loads only aligned ones."""
    form = t._array.form
    whole = dtype_of(t._layout.families, form.dtype)
    unit = (form.dtype if whole is None else whole).itemsize
    steps = [step for size, step in zip(form.shape, form.strides, strict=True) if size > 1]
    start = 0 if t._device.is_host else t._array.address
    return any(place % unit for place in (start, *steps))


def handed_out(t: Tensor, copy: bool | None = None) -> Tensor:
    """A tensor whose memory another library may have: `t` itself, or else a copy."""
    layout, form = t._layout, t._array.form
    if layout.has_integers:
        raise BufferError(
            f"DLPack has no type for {layout}, which has an integer field; pass its fields "
            f"({', '.join(layout.fields)}) one at a time"
        )
    if layout.scalar.wide or layout.scalar.objects:
        way = "its .limbs" if layout.scalar.wide else "a tensor of floats"
        raise BufferError(f"DLPack has no type for {layout}; pass {way}")
    if t.requires_grad:
        raise BufferError("a tensor that requires a gradient cannot be shared; detach() it first")
    # PyTorch aborts on a negative stride, and writes to memory that is marked read-only.
    is_odd = any(step < 0 for step in form.strides) or _splits_numbers(t)
    if copy or is_odd or form.role is not Role.WRITABLE:
        if copy is False:
            raise BufferError(
                "a reversed, unaligned or read-only tensor cannot be shared without a copy"
            )
        return copying.copy(t)
    expose(t)
    shared_version(t)
    return t


def producer_of(t: Tensor, is_copy: bool = False) -> dlpack.Outgoing:
    """A tensor that has been handed out, in the shape and dtype that `t.numpy()` would give."""
    return dlpack.Outgoing(_without_hidden_axis(t._device.to_library(t._array), t._layout), is_copy)


def to_dlpack(t: Tensor, copy: bool | None = None, **options: object) -> object:
    """The other library's reads go round the door, so a failure must be raised first."""
    about_to_read(t)
    if not t._device.is_capturing():  # The graph can hold nothing that may fail.
        door.check(t._device)
    with t._device.current():
        own = handed_out(t, copy)
        return producer_of(own, own is not t).__dlpack__(copy=copy, **options)


def dlpack_device(t: Tensor) -> tuple[int, int]:
    return t._device.to_library(t._array).__dlpack_device__()


def contents(t: Tensor) -> object:
    """What the guard of remembered functions sees of the values, which must cost it no wait."""
    return door.on_host(t) if t._device.is_host and current.recorder is None else Unseen()


def _integer_fields(layout: Layout) -> tuple[tuple[str, str, int], ...]:
    """The name, the scalar and the offset of each."""
    pairs = zip(layout.entries, layout.record.offsets, strict=True) if layout.has_integers else ()
    return tuple((entry.name, entry.fixed.name, at) for entry, at in pairs if entry.fixed)


def _from_pickle(array: HostArray, layout: Layout, integers: tuple[object, ...]) -> Tensor:
    """A pickle finds its algebra by name, and that class may have other fields by now."""
    array, limbs = np.require(array, requirements=["C", "A"]), layout.scalar.limbs
    if array.dtype == layout.scalar.dtype:
        if integers == _integer_fields(layout) and array.shape[-1] == layout.slot.scalars:
            return memory.on_host(array, layout)
        # Release 0.1.0 ignored annotations, and held all fields in one scalar.
        if not integers and array.shape[-1] == layout.width * limbs:
            reals = array.reshape(*array.shape[:-1], layout.width, limbs)
            return creation.asarray(memory.on_host(reals, layout.real), layout.algebra)
    raise AlgebraError(f"the fields of {layout} have changed since this tensor was pickled")


def restore(
    array: HostArray, algebra: object, device: str, requires_grad: bool, *integers: object
) -> Tensor:
    """Release 0.1.0 pickled the layout in place of the algebra."""
    layout = algebra if isinstance(algebra, Layout) else layout_of(algebra)
    result = copying.to(_from_pickle(array, layout, integers), device)
    result.requires_grad = requires_grad
    return result


def pickled(t: Tensor) -> tuple[object, ...]:
    """What pickling and copying keep: the values, but neither the tape nor the gradient."""
    array = np.array(door.read(t), order="C")
    return array, t.algebra, t.device, t._is_leaf, *_integer_fields(t._layout)
