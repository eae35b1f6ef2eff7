"""PyTorch's tracers and transforms: those that see an operator, and those that cannot."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch._C import _functorch
from torch._subclasses import FakeTensor
from torch._subclasses.functional_tensor import FunctionalTensor
from torch.autograd import forward_ad
from torch.fx import _symbolic_trace
from torch.utils import _python_dispatch

R = TypeVar("R")

_FAKE = torch._C._TorchDispatchModeKey.FAKE
_PROXY = torch._C._TorchDispatchModeKey.PROXY
_USUAL = (torch.Tensor, torch.nn.Parameter)


def has_memory(x: torch.Tensor) -> bool:
    """Whether it holds values, and is no tracer's or transform's stand-in for a tensor."""
    if type(x) not in _USUAL and isinstance(x, FakeTensor | FunctionalTensor):
        return False
    return not (x.is_meta or _functorch.is_functorch_wrapped_tensor(x))


def is_making_a_graph() -> bool:
    """Whether `torch.export`, `make_fx` or a mode of fake tensors is at work."""
    return _python_dispatch.is_in_torch_dispatch_mode() and bool(
        torch._C._get_dispatch_mode(_FAKE)
        or torch._C._get_dispatch_mode(_PROXY)
        or torch._ops._get_dispatch_mode_pre_dispatch(_PROXY)  # type: ignore[no-untyped-call]
    )


def refusal(tracer: str) -> RuntimeError:
    return RuntimeError(
        f"a wrapped gentensor layer cannot run under {tracer}, which would not see what it "
        "computes; call the model eagerly, or leave this layer outside the traced part"
    )


def refuse_tangents(tensors: Sequence[torch.Tensor]) -> None:
    if forward_ad._current_level >= 0:
        for x in tensors:
            if forward_ad.unpack_dual(x).tangent is not None:  # type: ignore[no-untyped-call]
                raise refusal("forward-mode differentiation")


def needs_the_operator(tensors: Sequence[torch.Tensor]) -> bool:
    """Whether something must see the call as an operator. What could not see it is refused."""
    if torch._C._get_tracing_state():
        raise refusal("torch.jit.trace or ONNX export")
    if torch._C._are_functorch_transforms_active() or is_making_a_graph():
        return True
    if _symbolic_trace.is_fx_symbolic_tracing():
        raise refusal("torch.fx")
    refuse_tangents(tensors)
    for x in tensors:
        if type(x) in _USUAL and x.is_cpu:
            continue
        if not has_memory(x):
            return True
    return False


@contextmanager
def unseen() -> Iterator[None]:
    """Within it, torch's operations are real ones that no tracer or transform hears of."""
    with (
        _python_dispatch._disable_current_modes(),
        torch._C.DisableTorchFunction(),
        torch._C._DisableFuncTorch(),
        torch._C._DisableAutocast(),
    ):
        yield


def outside_the_graph(reason: str, function: Callable[..., R], *args: object) -> R:
    """Call it as it is, while `torch.compile` compiles what is around it."""
    # Where the graph must be whole, as for a strict export, this is the error's message.
    torch._dynamo.graph_break(reason)
    return torch.compiler.disable(function)(*args)  # type: ignore[no-untyped-call, no-any-return]
