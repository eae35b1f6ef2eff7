"""Keeps a module's tensors and their twins in PyTorch on one memory, whichever side changes."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import NamedTuple, TypeAlias

import torch
from torch.utils.dlpack import from_dlpack

from gentensor._bridge import gpus
from gentensor._bridge.tracers import has_memory
from gentensor._bridge.writes import share_count
from gentensor._core.tensor import Tensor
from gentensor._data import creation, exchange, views
from gentensor._engine import memory
from gentensor._engine.memory import view_of
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT16
from gentensor.nn._ties import rebind

Place: TypeAlias = tuple[int, torch.Size, tuple[int, ...], torch.dtype, torch.device]

HALVES = {torch.float16: FLOAT16, torch.bfloat16: BFLOAT16}


def ours(x: torch.Tensor) -> Tensor:
    if x.is_complex():
        raise AlgebraError(f"a wrapped module holds its weights as reals, and cannot use {x.dtype}")
    half = HALVES.get(x.dtype)  # Unless it is named, a half is widened.
    algebra = None if half is None else layout_for((), half).algebra
    with gpus.joining_a_capture(str(x.device)) if x.is_cuda else nullcontext():
        return creation.asarray(x.detach().resolve_neg(), algebra)


def theirs(t: Tensor) -> torch.Tensor:
    with gpus.joining_a_capture(t.device) if t.device.startswith("cuda") else nullcontext():
        reals = exchange.handed_out(t.detach().components)
        if gpus.is_lent(reals._array):
            return gpus.given_back(reals._array, dtype_of(reals._layout))
        x = from_dlpack(exchange.producer_of(reals))
    return x if t.size else x.new_empty(x.shape)  # It then has the strides that torch would give.


@cache
def dtype_of(layout: Layout) -> torch.dtype:
    """That of a tensor of plain reals."""
    return theirs(memory.empty((0,), layout, find_device(None))).dtype


def can_share(x: torch.Tensor) -> bool:
    is_near = x.device.type in ("cpu", "cuda")
    return is_near and has_memory(x) and not x.is_complex()


def place_of(x: torch.Tensor) -> Place:
    return x.data_ptr(), x.shape, x.stride(), x.dtype, x.device


def read_like(t: Tensor, x: torch.Tensor) -> Tensor:
    """PyTorch's reals as elements of t's algebra, on the same memory if the layout allows."""
    reals = ours(x)
    return views.from_components(reals, t._layout.over(reals._layout.scalar))


class _Agreement(NamedTuple):
    """How one of our tensors was when it last agreed with a twin, that of any wrapper."""

    view: object
    writes: int
    is_leaf: bool
    place: Place


_AGREEMENTS: dict[int, _Agreement] = {}


class Binding(NamedTuple):
    """What one wrapper last had under a name."""

    tensor: Tensor
    place: Place
    is_parameter: bool


def agree(t: Tensor, x: torch.Tensor) -> Binding:
    if id(t) not in _AGREEMENTS:
        weakref.finalize(t, _AGREEMENTS.pop, id(t))
    if isinstance(x, torch.nn.Parameter):
        share_count(t._version, x)
    place = place_of(x)
    _AGREEMENTS[id(t)] = _Agreement(view_of(t), t._version.writes, t._is_leaf, place)
    return Binding(t, place, isinstance(x, torch.nn.Parameter))


def _hand_over(name: str, t: Tensor, x: torch.Tensor, before: Binding | None) -> None:
    """The module's tensor has changed, so its twin takes its memory, and stays the same object."""
    if before is None or before.place != place_of(x):
        raise RuntimeError(
            f"{name} has changed both in the module and in its wrapper, and one change would be "
            "lost; wrap the module again to keep its own value"
        )
    with torch.inference_mode(False):  # The twin must still be able to train.
        new = theirs(t)
    if before.is_parameter and (new.shape, new.dtype, new.device) != (x.shape, x.dtype, x.device):
        raise RuntimeError(
            f"the module's {name} is now {new.dtype} of shape {tuple(new.shape)} on {new.device}, "
            "which its wrapper's parameter is not; wrap the module again"
        )
    x.data = new
    if before.is_parameter:  # An earlier call may have saved it for its backward pass.
        torch.autograd.graph.increment_version(x)


def has_moved(before: Binding, x: torch.Tensor) -> bool:
    """Whether the twin has been given other memory."""
    return before.place != place_of(x)


def share_freezing(name: str, t: Tensor, x: torch.Tensor, is_new: bool = False) -> None:
    """Freeze or thaw the side that has not changed. The module decides for a new tensor."""
    last = _AGREEMENTS.get(id(t))
    module_decides = is_new or (last is not None and last.is_leaf != t._is_leaf)
    if not module_decides:
        t._is_leaf = x.requires_grad
    elif isinstance(x, torch.nn.Parameter):
        x.requires_grad_(t._is_leaf)
    elif t._is_leaf != x.requires_grad:
        raise RuntimeError(
            f"{name} was a constant when the module was wrapped, so PyTorch holds it as a buffer "
            "and would not train it; wrap the module again"
        )
    if last is not None and last.is_leaf != t._is_leaf:
        _AGREEMENTS[id(t)] = last._replace(is_leaf=t._is_leaf)


def reconcile(name: str, t: Tensor, x: torch.Tensor, before: Binding | None) -> bool:
    """Make the side that has not changed follow the other. Tell whether t has other memory now."""
    last = _AGREEMENTS.get(id(t))
    is_new = before is not None and before.tensor is not t
    share_freezing(name, t, x, is_new)
    is_moved = is_new or (last is not None and last.view is not view_of(t))
    if last is not None and not is_moved and last.place == place_of(x) and x.is_contiguous():
        return False
    if place_of(theirs(t)) == place_of(x):
        return False
    if is_moved or (last is not None and last.writes != t._version.writes):
        _hand_over(name, t, x, before)
    rebind(t, read_like(t, x))
    return True


lock = threading.RLock()
"""It is held while a module is `borrowing`, which another thread must not take for a change."""

_STOOD_IN_FOR: list[int] = []


def is_stood_in_for(t: Tensor) -> bool:
    return id(t) in _STOOD_IN_FOR


@contextmanager
def standing_in(stand_ins: Iterable[tuple[Tensor, Tensor, bool]]) -> Iterator[None]:
    """Within it, each first tensor has the second's memory, and is a leaf or not as is said."""
    changed = []
    try:
        for t, other, is_leaf in stand_ins:
            if view_of(t) is not view_of(other) or t._is_leaf != is_leaf:
                changed.append((t, t.detach(), t._is_leaf))
                _STOOD_IN_FOR.append(id(t))
                rebind(t, other)
                t._is_leaf = is_leaf
        yield
    finally:
        for t, own, is_leaf in changed:
            rebind(t, own)
            t._is_leaf = is_leaf
            _STOOD_IN_FOR.remove(id(t))


@contextmanager
def borrowing(state: Sequence[Tensor], others: Sequence[Tensor]) -> Iterator[None]:
    """Within it, each tensor of the state is in every way the other, so it notices nothing."""
    before = [(t.detach(), t._view, t._origin, t._grad, t._is_leaf) for t in state]
    _STOOD_IN_FOR.extend(map(id, state))
    try:
        for t, other in zip(state, others, strict=True):
            memory.rebind(t, other)
            t._version, t._origin, t._grad, t._is_leaf = other._version, None, None, False
        yield
    finally:
        for t, (own, view, origin, gradient, is_leaf) in zip(state, before, strict=True):
            memory.rebind(t, own)
            t._version = own._version
            t._view, t._origin, t._grad, t._is_leaf = view, origin, gradient, is_leaf
            _STOOD_IN_FOR.remove(id(t))
