"""Keeps an operand's values for a backward pass, even if another library then writes over them."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from weakref import WeakValueDictionary

from gentensor._core import tape
from gentensor._core.contexts import Scope, Stack
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor._data.copying import Copied
from gentensor._engine import door, memory, moving
from gentensor._engine.recording import current
from gentensor.kernels.runtime.arrays import Array

_watched: Stack[frozenset[Version]] = ContextVar("watched", default=(frozenset(),))

_latest: WeakValueDictionary[object, Array] = WeakValueDictionary()
"""The last copy of each view on the host, so that a loop over one matrix keeps it only once."""


def watched_by_caller(tensors: Iterable[Tensor]) -> AbstractContextManager[None]:
    """Within it these tensors are not copied, since their own library checks them for writes."""
    return Scope(_watched, frozenset(t._version for t in tensors))


def is_watching() -> bool:
    return bool(_watched.get()[0])


def _have_same_bits(first: Tensor, second: Tensor) -> bool:
    bits = f"u{first._layout.scalar.dtype.itemsize}"
    return bool((door.on_host(first).view(bits) == door.on_host(second).view(bits)).all())


def _copy_of(t: Tensor) -> Array:
    """On another device, a comparison with the last copy would be a wait. Recordings copy too."""
    if not t._device.is_host or current.recorder is not None:
        return moving.copied(t, t._device)._array
    key = t._array.address, t._array.form
    copy = _latest.get(key)
    if copy is None or not _have_same_bits(GenTensor(copy, t._layout, t._device), t):
        copy = _latest[key] = moving.copied(t, t._device)._array
    return copy


def kept(t: Tensor) -> Tensor:
    """`t` for a backward pass to read: a copy on the tape, if a write to it could go unnoticed.

    Nothing may write to the result.
    """
    if not t._version.is_exposed or t._version in _watched.get()[0]:
        return t
    distinct = memory.part(t, tuple(slice(None if step else 1) for step in t._array.form.strides))
    result = memory.holding(_copy_of(distinct).broadcast(t.shape), t._layout, t._device)
    if tape.wanted([t]):
        tape.record("copy", [t], [result], Copied(t._device))
    return result
