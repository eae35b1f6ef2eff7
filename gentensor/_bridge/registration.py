"""The operator `gentensor::call`, with its rules for shapes, gradients, `vmap` and autocast."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch._compile import _disable_dynamo
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from gentensor import nn
from gentensor._bridge import autocasting, programs, tracers
from gentensor._bridge.calls import Flags
from gentensor._bridge.programs import Forward, Program, Sizes, Tensors

_library = torch.library.Library("gentensor", "DEF")  # type: ignore[no-untyped-call]
_library.define(  # type: ignore[no-untyped-call]
    "call(str program, Tensor[] tensors, SymInt[] sizes) -> Tensor[]",
    # Inductor warms a graph up with one run, and would capture what no graph can hold, as dropout.
    tags=(torch.Tag.pt2_compliant_tag, torch.Tag.cudagraph_unsafe),
)
_OPERATOR = torch.ops.gentensor.call.default

_ON_ROWS = (nn.Linear, nn.PHMLinear)
"""Layers that take any number of leading axes."""
_ON_BATCHES = (nn.Conv1d, nn.Conv2d, nn.Conv3d)
"""Layers that take one."""


class Context(Protocol):
    """What PyTorch hands to the two passes of a function on its tape."""

    needs_input_grad: tuple[bool, ...]
    saved_tensors: tuple[torch.Tensor, ...]

    def save_for_backward(self, *tensors: torch.Tensor) -> None: ...
    def mark_non_differentiable(self, *tensors: torch.Tensor) -> None: ...
    def set_materialize_grads(self, value: bool) -> None: ...


def call(program: Program, tensors: Tensors, sizes: Sizes = ()) -> list[torch.Tensor]:
    results: list[torch.Tensor] = _OPERATOR(program.name, list(tensors), list(sizes))
    return results


def gradients(
    program: Program,
    tensors: Tensors,
    needed: Sequence[bool],
    cotangents: Sequence[torch.Tensor | None],
) -> list[torch.Tensor | None]:
    """One for each input, or None where none is needed or none arrives."""
    arrived = {n: g for n, g in enumerate(cotangents) if g is not None}
    refuse_vectorising(list(arrived.values()))
    wanted = tuple(
        flag and any(program.depends(output, n) for output in arrived)
        for n, flag in enumerate(needed)
    )
    seeded = tuple(
        output in arrived
        and any(flag and program.depends(output, n) for n, flag in enumerate(wanted))
        for output in range(len(cotangents))
    )
    if True not in wanted:
        return [None] * len(wanted)
    seeds = [g for output, g in arrived.items() if seeded[output]]
    found = iter(call(program.gradient(wanted, seeded), [*tensors, *seeds]))
    return [next(found) if flag else None for flag in wanted]


def refuse_vectorising(cotangents: Tensors) -> None:
    for g in cotangents:
        if torch._C._functorch.is_legacy_batchedtensor(g):
            raise tracers.refusal("is_grads_batched or vectorize=True (torch.func.vmap works)")


def _run(name: str, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
    with torch.no_grad():
        return programs.named(name).run(tensors, sizes)


def _blank(name: str, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
    return programs.named(name).blank(tensors, sizes)


def _below_autograd(
    keys: torch._C.DispatchKeySet, name: str, tensors: Tensors, sizes: Sizes
) -> list[torch.Tensor]:
    with torch._C._AutoDispatchBelowAutograd():
        below = keys & torch._C._after_autograd_keyset
        results: list[torch.Tensor] = _OPERATOR.redispatch(below, name, list(tensors), sizes)
    return results


class _Entry(Context, Protocol):
    program: Program


class _Differentiable(_SingleLevelFunction):
    """It serves one level of `torch.func` at a time, as the rules of torch's own operators do.

    A rule from `torch.library.register_autograd` does not work under those transforms.
    """

    @staticmethod
    def forward(
        ctx: _Entry, keys: torch._C.DispatchKeySet, name: str, sizes: Sizes, *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        program = ctx.program = programs.named(name)
        with torch.enable_grad(), forward_ad._set_fwd_grad_enabled(True):  # For the levels below.
            results = _below_autograd(keys, name, tensors, sizes)
        needed = list(itertools.compress(range(len(tensors)), ctx.needs_input_grad[3:]))
        ctx.mark_non_differentiable(
            *(y for m, y in enumerate(results) if not any(program.depends(m, n) for n in needed))
        )
        kept = program.kept
        ctx.save_for_backward(
            *(results[kept[n]] if n in kept else x for n, x in enumerate(tensors))
        )
        ctx.set_materialize_grads(False)
        return tuple(results)

    @staticmethod
    def backward(ctx: _Entry, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        found = gradients(ctx.program, ctx.saved_tensors, ctx.needs_input_grad[3:], cotangents)
        return None, None, None, *found


def _with_autograd(
    keys: torch._C.DispatchKeySet, name: str, tensors: Tensors, sizes: Sizes
) -> list[torch.Tensor]:
    tracers.refuse_tangents(tensors)
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)):
        return _below_autograd(keys, name, tensors, sizes)
    with enable_single_level_autograd_function():
        return list(_Differentiable.apply(keys, name, sizes, *tensors))  # type: ignore[attr-defined]


def _with_autocast(name: str, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
    """A gradient has the precision that its call had."""
    program = programs.named(name)
    origin = program.origin
    dtype = None if program.is_gradient else autocasting.result_type(origin.call, tensors)
    with torch._C._DisableAutocast():
        if dtype is None:
            return call(program, tensors, sizes)
        results = call(program, autocasting.widened(origin.call, tensors), sizes)
        return autocasting.rounded(results[: origin.count], dtype) + results[origin.count :]


def _with_vmap(
    info: object,
    axes: tuple[None, Sequence[int | None], object],
    name: str,
    tensors: Tensors,
    sizes: Sizes,
) -> tuple[list[torch.Tensor], list[int]]:
    moved = [x if n is None else x.movedim(n, 0) for x, n in zip(tensors, axes[1], strict=True)]
    program, flags = programs.named(name), tuple(n is not None for n in axes[1])
    results = _as_one_batch(program, moved, flags, sizes)
    if results is None:
        results = call(program.mapped(flags), moved, sizes)
    return results, [0] * len(results)


def _as_one_batch(
    program: Program, tensors: Tensors, mapped: Flags, sizes: Sizes
) -> list[torch.Tensor] | None:
    """A layer that treats each sample by itself takes those of a map all at once."""
    if not isinstance(program, Forward) or mapped != (False,) * program.call.first + (True,):
        return None
    *state, x = tensors
    edition, count = program.call.edition, x.shape[0]
    if "forward" in getattr(edition.function, "__dict__", ()):
        return None
    if type(edition.function) in _ON_ROWS and edition.reading.axis in (None, -1):
        return call(program.with_another_axis, tensors, [count, *sizes])
    if type(edition.function) in _ON_BATCHES and edition.reading.axis in (None, -1, 1):
        (y,) = call(program, [*state, x.flatten(0, 1)], [count * sizes[0], *sizes[1:]])
        return [y.view(count, *sizes)]
    return None


_KERNELS: dict[str, Callable[..., list[torch.Tensor]]] = {
    "CompositeExplicitAutograd": _run,
    "Autograd": _with_autograd,
    "AutocastCPU": _with_autocast,
    "AutocastCUDA": _with_autocast,
}

for _key, _kernel in _KERNELS.items():
    _library.impl(  # type: ignore[no-untyped-call]
        "call", _disable_dynamo(_kernel), _key, with_keyset=_key == "Autograd"
    )
torch.library.register_fake(_OPERATOR, _blank, lib=_library)
torch.library.register_vmap(_OPERATOR, _with_vmap, lib=_library)
