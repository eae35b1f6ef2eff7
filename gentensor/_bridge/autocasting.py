"""What a wrapped layer does under `torch.autocast`.

It computes in the precision of its weights, which are never cast, so no stale cast can be cached.
Arguments in half precision are widened, and results are rounded as those of torch's layers are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from gentensor._bridge.calls import Call
from gentensor._bridge.sharing import HALVES


def result_type(call: Call, tensors: Sequence[torch.Tensor]) -> torch.dtype | None:
    """What float32 results become, or None if autocast is off for the device of the call."""
    if not torch._C._is_any_autocast_enabled():
        return None
    device = "cuda" if any(x.is_cuda for x in tensors) else "cpu"
    if not torch.is_autocast_enabled(device):
        return None
    if True in call.arguments.complexes:
        return torch.float32
    if call.multiplies:
        return torch.get_autocast_dtype(device)
    given = {x.dtype for x in tensors[call.first : call.count] if x.is_floating_point()}
    is_half = len(given) == 1 and given.issubset(HALVES)
    return given.pop() if is_half else torch.float32


def computing_type(call: Call, number: int, x: torch.Tensor) -> torch.dtype:
    return torch.float32 if number >= call.first and x.dtype in HALVES else x.dtype


def widened(call: Call, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    return [
        x if x.dtype == computing_type(call, n, x) else x.float() for n, x in enumerate(tensors)
    ]


@contextmanager
def widening(call: Call, tensors: Sequence[torch.Tensor]) -> Iterator[list[torch.Tensor]]:
    """Gives the `widened` tensors, and then passes a write to any of them on to its original."""
    # A tensor that is made in inference mode does not count its writes.
    is_recording = torch.is_grad_enabled()
    with torch.inference_mode(False), torch.set_grad_enabled(is_recording):
        wide = widened(call, tensors)
    copies = [(x, y, y._version) for x, y in zip(tensors, wide, strict=True) if y is not x]
    yield wide
    for x, y, version in copies:
        if y._version != version:
            x.detach().copy_(y.detach())


def rounded(results: Sequence[torch.Tensor], dtype: torch.dtype) -> list[torch.Tensor]:
    return [y.to(dtype) if y.dtype == torch.float32 else y for y in results]
