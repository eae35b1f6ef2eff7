"""gentensor modules and functions inside PyTorch models. It needs the `torch` extra."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self
from weakref import WeakValueDictionary

from gentensor import random
from gentensor._core import tape
from gentensor._core.extras import needing
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import autograd, creation, exchange, views
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.nn._module import Module, modules_in, rebind, tie_again

with needing("torch"):
    import torch
    from torch.utils import _pytree as pytree

__all__ = ["Wrapped", "wrap"]

_PARAMETERS: WeakValueDictionary[Any, torch.nn.Parameter] = WeakValueDictionary()


def _ours(x: torch.Tensor) -> Tensor:
    if x.is_complex() or x.dtype in (torch.float16, torch.bfloat16):
        way = "torch.view_as_real(x)" if x.is_complex() else "x.float()"
        raise AlgebraError(f"a wrapped module does not compute in {x.dtype}; pass {way}")
    return creation.asarray(x.detach().resolve_neg())


def _theirs(t: Tensor) -> torch.Tensor:
    return torch.from_dlpack(exchange.exported(t.detach().components))  # type: ignore[attr-defined]


@contextmanager
def _on_current_stream(tensors: Iterable[torch.Tensor]) -> Iterator[None]:
    with ExitStack() as stack:
        for place in {x.device for x in tensors if x.is_cuda}:
            device, stream = find_device(str(place)), torch.cuda.current_stream(place)
            stack.enter_context(device.current())  # CuPy has a current stream for each GPU.
            stack.enter_context(device.xp.cuda.Stream.from_external(stream))
        yield


def _seed_from_torch() -> int:
    return int(torch.randint(2**62, (), device="cpu"))


@contextmanager
def _as_they_were(leaves: Sequence[Tensor], then: Sequence[Tensor]) -> Iterator[None]:
    """A later call may have bound the module's tensors to other memory than the tape read."""
    changed = [
        (t, t.detach(), old)
        for t, old in zip(leaves, then, strict=True)
        if t._array is not old._array
    ]
    try:
        for t, _, old in changed:
            rebind(t, old)
        yield
    finally:
        for t, now, _ in changed:
            rebind(t, now)


class _Call(torch.autograd.Function):
    """One entry of PyTorch's tape, which holds a piece of ours."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        leaves, own = compute()
        ctx.tape = leaves, [t.detach() for t in leaves], own
        results = tuple(map(_theirs, _unshared(own, leaves)))
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        pairs = zip(results, own, strict=True)
        ctx.mark_non_differentiable(*(y for y, t in pairs if not t.requires_grad))
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> Any:
        if torch.is_grad_enabled():
            raise RuntimeError("a wrapped module has no second derivatives in PyTorch; use gt.grad")
        tensors = ctx.saved_tensors  # Here PyTorch checks that none has been written to.
        leaves, then, results = ctx.tape
        pairs = [(y, g) for y, g in zip(results, cotangents, strict=True) if g is not None]
        with _on_current_stream(tensors), _as_they_were(leaves, then), tape.no_grad():
            seeds = [(y, views.from_components(_ours(g), y._layout)) for y, g in pairs]
            found = {id(t): g for t, g in autograd.own_gradients(seeds, retain=True)}
            gradients = [_theirs(found.pop(id(t))) if id(t) in found else None for t in leaves]
        if found:
            raise RuntimeError(
                "a wrapped function used parameters that PyTorch cannot see; wrap a gt.nn.Module "
                "that holds them, or freeze them"
            )
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.tape = None
        return None, *gradients


def _place(x: torch.Tensor) -> Any:
    return x.data_ptr(), x.shape, x.stride(), x.dtype, x.device


def _parameter(t: Tensor) -> torch.nn.Parameter:
    """Wrappers that share a tensor share its parameter."""
    fresh = torch.nn.Parameter(_theirs(t))
    known = _PARAMETERS.get(place := _place(fresh))
    if known is None or _place(known) != place:
        known = _PARAMETERS[place] = fresh
    return known


class _Part(torch.nn.Module):
    """Holds the state of one gentensor module, and passes `train` and `eval` on to it."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self._function, self.training = function, getattr(function, "training", True)

    def train(self, mode: bool = True) -> Self:
        if isinstance(self._function, Module):
            self._function.train(mode)
        return super().train(mode)


class Wrapped(_Part):
    """What `wrap` gives. Its parameters and buffers have the names of the module's own state."""

    def __init__(self, function: Callable[..., Any], algebras: Any) -> None:
        super().__init__(function)
        self._algebras = algebras
        self._bound: dict[str, tuple[Any, Any]] = {}
        modules = modules_in(function) if isinstance(function, Module) else {}
        for name, t in self._own_state().items():
            *path, last = name.split(".")
            part: Any = self
            for depth, step in enumerate(path, 1):
                part = part._modules.setdefault(step, _Part(modules.get(".".join(path[:depth]))))
            if t.requires_grad:
                part._parameters[last] = _parameter(t)
            else:
                part._buffers[last] = _theirs(t)

    def _own_state(self) -> dict[str, Tensor]:
        return self._function._state() if isinstance(self._function, Module) else {}

    def _twin(self, name: str) -> torch.Tensor:
        *path, last = name.split(".")
        part: Any = self
        try:
            for step in path:
                part = part._modules[step]
            known = {**part._buffers, **part._parameters}
            return known[last] if last in known else getattr(part, last)  # type: ignore[no-any-return]
        except (KeyError, AttributeError):
            raise RuntimeError(f"the module has gained {name}; wrap it again") from None

    def _bind(self, state: Mapping[str, tuple[Tensor, torch.Tensor]]) -> None:
        """Point the module's state at PyTorch's, which `to` and its like may have replaced."""
        moved = False
        for name, (t, x) in state.items():
            known, array = self._bound.get(name, (None, None))
            if known != _place(x) or array is not t._array or not x.is_contiguous():
                reals = _ours(x)
                rebind(t, views.from_components(reals, t._layout.over(reals._layout.scalar)))
                self._bound[name], moved = (_place(x), t._array), True
        if moved:
            tie_again(self._function)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        """A memory format would part the components of a weight, and is meant for images."""
        super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]
        for x in (*self.parameters(), *self.buffers()):
            x.data = x.data.contiguous()
        return self

    def _read(self, leaf: Tensor, path: Any) -> Tensor:
        argument, algebras = getattr(path[1], "idx", getattr(path[1], "key", None)), self._algebras
        is_float = leaf._layout.scalar.is_float
        if not isinstance(algebras, Mapping):
            return (
                creation.asarray(leaf, algebras)
                if is_float or layout_of(algebras).validates
                else leaf
            )
        if argument not in algebras and is_float:
            raise TypeError(f"algebras= names none for argument {argument!r}")
        return creation.asarray(leaf, algebras.get(argument))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        flat, structure = pytree.tree_flatten_with_path((args, kwargs))
        given = {n: x for n, (_, x) in enumerate(flat) if isinstance(x, torch.Tensor)}
        state = {name: (t, self._twin(name)) for name, t in self._own_state().items()}
        trained = [(t, x) for t, x in state.values() if t._is_leaf]
        recording = tape.enable_grad() if torch.is_grad_enabled() else tape.no_grad()
        outputs: list[Any] = []

        def compute() -> tuple[list[Tensor], list[Tensor]]:
            inputs = {n: _ours(x) for n, x in given.items()}
            writes = {n: t._version.writes for n, t in inputs.items()}
            with (
                recording,
                _frozen([t for t, x in trained if not x.requires_grad]),
                random._seeded_by(_seed_from_torch),
            ):
                for n, t in inputs.items():
                    t.requires_grad = given[n].requires_grad
                values = [
                    self._read(inputs[n], path) if n in inputs else x
                    for n, (path, x) in enumerate(flat)
                ]
                own_args, own_kwargs = pytree.tree_unflatten(values, structure)
                outputs.extend(pytree.tree_flatten(self._function(*own_args, **own_kwargs)))
            written = [given[n] for n, t in inputs.items() if t._version.writes != writes[n]]
            torch.autograd.graph.increment_version(written)
            return [*(t for t, _ in trained), *inputs.values()], [
                y for y in outputs[0] if isinstance(y, GenTensor)
            ]

        tensors = [*(x for _, x in trained), *given.values()]
        with _on_current_stream(tensors):
            self._bind(state)
            results = iter(_Call.apply(compute, *tensors))  # type: ignore[no-untyped-call]
            for name, t in self._own_state().items():
                if name in state and t._array is not self._bound[name][1]:  # The call replaced it.
                    state[name][1].data = _theirs(t)
        values = [next(results) if isinstance(y, GenTensor) else y for y in outputs[0]]
        return pytree.tree_unflatten(values, outputs[1])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_bound": {}}

    def __repr__(self) -> str:
        return f"Wrapped({self._function!r})"


@contextmanager
def _frozen(parameters: Sequence[Tensor]) -> Iterator[None]:
    try:
        for t in parameters:
            t._is_leaf = False
        yield
    finally:
        for t in parameters:
            t._is_leaf = True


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
        layers = modules_in(module).values() if isinstance(module, Module) else []
        found = [layout_of(layer.algebra) for layer in layers if hasattr(layer, "algebra")]
        if not found:
            raise TypeError("there is no layer to take the algebra from; pass algebras=")
        algebras = found[0].bare
    elif isinstance(algebras, list | tuple):
        algebras = dict(enumerate(algebras))
    for algebra in algebras.values() if isinstance(algebras, Mapping) else [algebras]:
        layout_of(algebra)
    return Wrapped(module, algebras)
