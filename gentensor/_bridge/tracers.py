"""PyTorch's tracers and transforms, which would take a wrapped layer's result for a constant."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch.autograd import forward_ad
from torch.fx._symbolic_trace import is_fx_symbolic_tracing
from torch.utils import _python_dispatch

R = TypeVar("R")

_FAKE = torch._C._TorchDispatchModeKey.FAKE
_PROXY = torch._C._TorchDispatchModeKey.PROXY


def _tracer(values: Sequence[object]) -> str | None:
    if torch._C._get_tracing_state():
        return "torch.jit.trace or ONNX export"
    if _python_dispatch.is_in_torch_dispatch_mode() and (
        torch._C._get_dispatch_mode(_FAKE)
        or torch._C._get_dispatch_mode(_PROXY)
        or torch._ops._get_dispatch_mode_pre_dispatch(_PROXY)  # type: ignore[no-untyped-call]
    ):
        return "torch.export, make_fx or fake tensors"
    if is_fx_symbolic_tracing() or any(isinstance(x, torch.fx.Proxy) for x in values):
        return "torch.fx"
    if torch._C._are_functorch_transforms_active():
        return "a transform of torch.func"
    for x in values:
        if isinstance(x, torch.Tensor):
            if torch._C._functorch.is_legacy_batchedtensor(x):
                return "a vectorised backward pass"
            if forward_ad.unpack_dual(x).tangent is not None:  # type: ignore[no-untyped-call]
                return "forward-mode differentiation"
            if x.is_cuda and torch.cuda.is_current_stream_capturing():
                return "the capture of a CUDA graph"
    return None


def refuse_tracing(values: Sequence[object]) -> None:
    if tracer := _tracer(values):
        raise RuntimeError(
            f"a wrapped gentensor layer cannot run under {tracer}, which would not see what it "
            "computes; call the model eagerly, or leave this layer outside the traced part"
        )


def outside_the_graph(function: Callable[..., R], *args: object) -> R:
    """Call it as it is, while `torch.compile` compiles what is around it."""
    if not torch.compiler.is_dynamo_compiling():
        return function(*args)
    # Where the graph must be whole, as for a strict export, this is the error's message.
    torch._dynamo.graph_break("a wrapped gentensor layer is no part of any graph; call it eagerly")
    return torch.compiler.disable(function)(*args)  # type: ignore[no-untyped-call, no-any-return]
