"""Keeps an operand's values for a backward pass, even if another library then writes over them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from weakref import WeakValueDictionary

import numpy as np

from gentensor._core import tape
from gentensor._core.contexts import Scope, Stack
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor.kernels.device import Array, Device

_watched: Stack[frozenset[Version]] = ContextVar("watched", default=(frozenset(),))

_latest: WeakValueDictionary[object, Array] = WeakValueDictionary()
"""The last copy of each view, so that a loop over one unchanging matrix keeps it only once."""


def watched_by_caller(tensors: Iterable[Tensor]) -> AbstractContextManager[None]:
    """Within it these tensors are not copied, since their own library checks them for writes."""
    return Scope(_watched, frozenset(t._version for t in tensors))


def _have_same_bits(first: Array, second: Array) -> bool:
    bits = f"u{first.itemsize}"
    return bool((first.view(bits) == second.view(bits)).all())


def _copy_of(t: Tensor, array: Array, device: Device) -> Array:
    key = device, device.address(array), array.shape, array.strides, array.dtype
    copy = _latest.get(key)
    if copy is None or not _have_same_bits(copy, array):
        copy = _latest[key] = device.empty(array.shape[:-1], t._layout.slot)
        device.assign(copy, array)
        if isinstance(copy, np.ndarray):
            copy.flags.writeable = False
    return copy


def kept(t: Tensor) -> Tensor:
    """`t` for a backward pass to read: a copy on the tape, if a write to it could go unnoticed.

    Nothing may write to the result.
    """
    if not t._version.is_exposed or t._version in _watched.get()[0]:
        return t
    device, array = t._device, t._array
    distinct = array[tuple(slice(None if stride else 1) for stride in array.strides[:-1])]
    with device.current():
        copy = _copy_of(t, distinct, device)
        if copy.shape != array.shape:
            copy = device.xp.broadcast_to(copy, array.shape)
    result: Tensor = GenTensor(copy, t._layout, device)
    if tape.wanted([t]):
        tape.record("copy", [t], [result], lambda cotangent: [cotangent])
    return result
