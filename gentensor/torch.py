"""gentensor modules and functions inside PyTorch models. It needs the `torch` extra."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

from gentensor._core import tape
from gentensor._core.extras import needing
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import autograd, creation, exchange, views
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.nn import Module

with needing("torch"):
    import torch
    from torch.utils import _pytree as pytree

__all__ = ["Wrapped", "wrap"]


def _ours(x: torch.Tensor) -> Tensor:
    if x.is_complex() or x.dtype in (torch.float16, torch.bfloat16):
        way = "torch.view_as_real(x)" if x.is_complex() else "x.float()"
        raise AlgebraError(f"a wrapped module does not compute in {x.dtype}; pass {way}")
    return creation.asarray(x.detach().resolve_neg())


def _theirs(t: Tensor) -> torch.Tensor:
    return torch.from_dlpack(exchange.exported(t.detach().components))  # type: ignore[attr-defined]


def _on_current_stream(tensors: Sequence[torch.Tensor]) -> AbstractContextManager[Any]:
    for x in tensors:
        if x.is_cuda:
            cupy = find_device(str(x.device)).xp
            stream = torch.cuda.current_stream(x.device)
            return cupy.cuda.Stream.from_external(stream)  # type: ignore[no-any-return]
    return nullcontext()


class _Call(torch.autograd.Function):
    """One entry of PyTorch's tape, which holds a piece of ours."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        with _on_current_stream(tensors):
            ctx.leaves, ctx.results, results = compute()
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        pairs = zip(results, ctx.results, strict=True)
        ctx.mark_non_differentiable(*(y for y, own in pairs if not own.requires_grad))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("a wrapped module has no second derivatives in PyTorch; use gt.grad")
        tensors = ctx.saved_tensors  # Here PyTorch checks that none has been written to.
        leaves, pairs = ctx.leaves, zip(ctx.results, cotangents, strict=True)
        with _on_current_stream(tensors), tape.no_grad():
            seeds = [
                (y, views.from_components(_ours(g), y._layout)) for y, g in pairs if g is not None
            ]
            found = {id(t): g for t, g in autograd.own_gradients(seeds, retain=True)}
            gradients = [_theirs(found[id(t)]) if id(t) in found else None for t in leaves]
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.leaves = ctx.results = None
        return None, *gradients


class Wrapped(torch.nn.Module):
    """What `wrap` gives. Its parameters and buffers have the names of the module's own state."""

    def __init__(self, function: Callable[..., Any], algebras: Any) -> None:
        super().__init__()
        self._function, self._algebras = function, algebras
        self._bound: dict[str, tuple[Any, Any]] = {}
        self.training = getattr(function, "training", True)
        for name, t in self._own_state().items():
            *path, last = name.split(".")
            holder: torch.nn.Module = self
            for part in path:
                if part not in holder._modules:
                    holder.add_module(part, torch.nn.Module())
                holder = holder.get_submodule(part)
            if t.requires_grad:
                holder.register_parameter(last, torch.nn.Parameter(_theirs(t)))
            else:
                holder.register_buffer(last, _theirs(t))

    def _own_state(self) -> dict[str, Tensor]:
        return self._function._state() if isinstance(self._function, Module) else {}

    def _twin(self, name: str) -> torch.Tensor:
        path, _, last = name.rpartition(".")
        return getattr(self.get_submodule(path), last)  # type: ignore[no-any-return]

    def _bind(self) -> dict[str, tuple[Tensor, torch.Tensor]]:
        """Point the module's state at PyTorch's, which `to` and its like may have replaced."""
        pairs = {name: (t, self._twin(name)) for name, t in self._own_state().items()}
        moved = []
        for name, (t, x) in pairs.items():
            place = (x.data_ptr(), x.shape, x.dtype, x.device) if x.is_contiguous() else object()
            known, array = self._bound.get(name, (None, None))
            if known != place or array is not t._array:
                reals = _ours(x)
                moved.append(
                    (t, views.from_components(reals, t._layout.over(reals._layout.scalar)))
                )
                self._bound[name] = place, moved[-1][1]._array
            t._is_leaf = x.requires_grad
        if moved and isinstance(self._function, Module):
            self._function._move(moved)
        return pairs

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        """A memory format would part the components of a weight, and is meant for images."""
        super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]
        for x in (*self.parameters(), *self.buffers()):
            x.data = x.data.contiguous()
        return self

    def train(self, mode: bool = True) -> Self:
        if isinstance(self._function, Module):
            self._function.train(mode)
        return super().train(mode)

    def _algebra_of(self, argument: int | str, x: torch.Tensor) -> Any:
        algebras = self._algebras
        if not isinstance(algebras, Mapping):
            return algebras if x.is_floating_point() or layout_of(algebras).validates else None
        if argument not in algebras and x.is_floating_point():
            raise TypeError(f"algebras= names none for argument {argument!r}")
        return algebras.get(argument)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        flat, structure = pytree.tree_flatten_with_path((args, kwargs))
        given = {n: x for n, (_, x) in enumerate(flat) if isinstance(x, torch.Tensor)}
        with _on_current_stream([*given.values()]):
            state = self._bind()
        recording = tape.enable_grad() if torch.is_grad_enabled() else tape.no_grad()
        outputs: list[Any] = []

        def compute() -> tuple[list[Tensor], list[Tensor], list[torch.Tensor]]:
            values, leaves = [x for _, x in flat], [t for t, _ in state.values()]
            with recording:
                for n, x in given.items():
                    key: Any = flat[n][0][1]
                    leaves.append(_ours(x))
                    leaves[-1].requires_grad = x.requires_grad
                    algebra = self._algebra_of(key.idx if hasattr(key, "idx") else key.key, x)
                    values[n] = creation.asarray(leaves[-1], algebra)
                own_args, own_kwargs = pytree.tree_unflatten(values, structure)
                outputs.extend(pytree.tree_flatten(self._function(*own_args, **own_kwargs)))
                results = [y for y in outputs[0] if isinstance(y, GenTensor)]
            for name, t in self._own_state().items():
                if name in state and t._array is not self._bound[name][1]:  # The call replaced it.
                    state[name][1].copy_(_theirs(t))
            return leaves, results, [*map(_theirs, _unshared(results, leaves))]

        tensors = [*(x for _, x in state.values()), *given.values()]
        results = iter(_Call.apply(compute, *tensors))  # type: ignore[no-untyped-call]
        values = [next(results) if isinstance(y, GenTensor) else y for y in outputs[0]]
        return pytree.tree_unflatten(values, outputs[1])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bound": {}}

    def __repr__(self) -> str:
        return f"Wrapped({self._function!r})"


def _unshared(results: Sequence[Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
    """The results, copied where a write by PyTorch would reach memory that is still needed."""
    needed = {version for step in tape.operations_behind(results) for version, _ in step.saved}
    needed.update(t._version for t in leaves)
    unshared = []
    for y in results:
        unshared.append(y.detach().forward() if y._version in needed else y)
        needed.add(y._version)
    return unshared


def wrap(module: Callable[..., Any], *, algebras: Any = None) -> Wrapped:
    """A gentensor module, or a function of tensors, as a `torch.nn.Module`.

    It takes and returns real torch tensors with the components on the last axis, and its
    parameters share the module's memory. `algebras` says how to read the inputs: one algebra for
    all, a list with one for each argument, or a dict by position or keyword. By default it is the
    first layer's. Integer and boolean inputs stay plain, unless the list or dict names them.
    """
    if not callable(module) or isinstance(module, type | torch.nn.Module):
        raise TypeError(f"wrap takes a gentensor module or a function of tensors, got {module!r}")
    if algebras is None:
        layers = module._modules() if isinstance(module, Module) else []
        found = [layout_of(layer.algebra) for layer in layers if hasattr(layer, "algebra")]
        if not found:
            raise TypeError("there is no layer to take the algebra from; pass algebras=")
        algebras = found[0].bare
    elif isinstance(algebras, list | tuple):
        algebras = dict(enumerate(algebras))
    for algebra in algebras.values() if isinstance(algebras, Mapping) else [algebras]:
        layout_of(algebra)
    return Wrapped(module, algebras)
