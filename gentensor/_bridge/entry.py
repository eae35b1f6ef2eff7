"""A wrapped call as one entry of PyTorch's tape, and the weights that it would leave out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from gentensor._bridge import sharing
from gentensor._bridge.tracers import outside_the_graph, refuse_tracing
from gentensor._core import calls, tape
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._ops.gradients import autograd
from gentensor.kernels.devices import find_device
from gentensor.nn._ledger import known_weights
from gentensor.nn._refusals import leaves_behind

_UNSEEN = (
    "a wrapped function used parameters that PyTorch cannot see; wrap a gt.nn.Module that holds "
    "them, or freeze them"
)


def refuse_unseen_weights(results: Sequence[Tensor]) -> None:
    """A leaf that the call made for itself, to differentiate by, is no weight."""
    for y in results:
        for leaf in [y] if y._is_leaf else leaves_behind(y):
            is_temporary = id(leaf) in calls.leaves_of_calls and id(leaf) not in known_weights
            if leaf._is_leaf and not is_temporary:
                raise RuntimeError(_UNSEEN)


@contextmanager
def refusing_torch_weights(is_recording: bool) -> Iterator[None]:
    """While PyTorch records, it refuses to hand over the memory of what requires a gradient."""
    try:
        with torch.set_grad_enabled(is_recording):
            yield
    except (RuntimeError, BufferError) as error:
        if "tensor.detach()" in str(error):
            error.add_note(
                "A wrapped function used a torch tensor that would get no gradient. Pass it as an "
                "argument, or make it a gentensor parameter of the wrapped module."
            )
        raise


@contextmanager
def on_current_stream(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    with ExitStack() as stack:
        for place in {x.device for x in tensors if x.is_cuda}:
            device, stream = find_device(str(place)), torch.cuda.current_stream(place)
            stack.enter_context(device.current())  # CuPy has a current stream for each GPU.
            stack.enter_context(device.library.cuda.Stream.from_external(stream))
        yield


class Entry(torch.autograd.Function):
    """One entry of PyTorch's tape, which holds a piece of ours."""

    @staticmethod
    def forward(
        ctx: Any,
        compute: Callable[[], tuple[list[Tensor], list[Tensor]]],
        state: list[Tensor],
        *tensors: torch.Tensor,
    ) -> tuple[torch.Tensor, ...]:
        leaves, own = compute()
        ctx.tape = leaves, [(t, t.detach(), t._is_leaf) for t in state], own
        results = tuple(map(sharing.theirs, _unshared(own, leaves)))
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        pairs = zip(results, own, strict=True)
        ctx.mark_non_differentiable(*(y for y, t in pairs if not t.requires_grad))
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        return outside_the_graph(Entry._gradients, ctx, cotangents)

    @staticmethod
    def _gradients(
        ctx: Any, cotangents: Sequence[torch.Tensor | None]
    ) -> tuple[torch.Tensor | None, ...]:
        refuse_tracing(cotangents)
        if torch.is_grad_enabled():
            raise RuntimeError("a wrapped module has no second derivatives in PyTorch; use gt.grad")
        tensors = ctx.saved_tensors  # Here PyTorch checks that none has been written to.
        leaves, then, results = ctx.tape
        pairs = [(y, g) for y, g in zip(results, cotangents, strict=True) if g is not None]
        # A later call may have frozen the module's tensors, or bound them to other memory.
        with on_current_stream(tensors), sharing.standing_in(then), tape.no_grad():
            seeds = [(y, views.from_components(sharing.ours(g), y._layout)) for y, g in pairs]
            found = {id(t): g for t, g in autograd.own_gradients(seeds, retain=True)}
            gradients = [
                sharing.theirs(found.pop(id(t))) if id(t) in found else None for t in leaves
            ]
        if found:
            raise RuntimeError(_UNSEEN)
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.tape = None
        return None, None, *gradients


def _unshared(results: Sequence[Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
    """The results, copied where a write by PyTorch would reach memory that is still needed."""
    needed = {version for step in tape.operations_behind(results) for version, *_ in step.saved}
    needed.update(t._version for t in leaves)
    unshared = []
    for y in results:
        unshared.append(y.detach().forward() if y._version in needed else y)
        needed.add(y._version)
    return unshared
