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
from gentensor._ops import autograd, creation, saving, views
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.kernels.devices import find_device
from gentensor.nn._module import Module, modules_in, tie_again
from gentensor.nn._refusals import named_state

with needing("torch"):
    import torch
    from torch.utils import _pytree as pytree

    from gentensor._bridge import sharing
    from gentensor._bridge.tracers import outside_the_graph, refuse_tracing

__all__ = ["Wrapped", "wrap"]

_PARAMETERS: WeakValueDictionary[Any, torch.nn.Parameter] = WeakValueDictionary()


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


class _Call(torch.autograd.Function):
    """One entry of PyTorch's tape, which holds a piece of ours."""

    @staticmethod
    def forward(
        ctx: Any, compute: Callable[..., Any], state: list[Tensor], *tensors: torch.Tensor
    ) -> Any:
        leaves, own = compute()
        ctx.tape = leaves, [(t, t.detach(), t._is_leaf) for t in state], own
        results = tuple(map(sharing.theirs, _unshared(own, leaves)))
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        pairs = zip(results, own, strict=True)
        ctx.mark_non_differentiable(*(y for y, t in pairs if not t.requires_grad))
        return results

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor | None) -> Any:
        return outside_the_graph(_Call._gradients, ctx, cotangents)

    @staticmethod
    def _gradients(ctx: Any, cotangents: Sequence[torch.Tensor | None]) -> Any:
        refuse_tracing(cotangents)
        if torch.is_grad_enabled():
            raise RuntimeError("a wrapped module has no second derivatives in PyTorch; use gt.grad")
        tensors = ctx.saved_tensors  # Here PyTorch checks that none has been written to.
        leaves, then, results = ctx.tape
        pairs = [(y, g) for y, g in zip(results, cotangents, strict=True) if g is not None]
        # A later call may have frozen the module's tensors, or bound them to other memory.
        with _on_current_stream(tensors), sharing.standing_in(then), tape.no_grad():
            seeds = [(y, views.from_components(sharing.ours(g), y._layout)) for y, g in pairs]
            found = {id(t): g for t, g in autograd.own_gradients(seeds, retain=True)}
            gradients = [
                sharing.theirs(found.pop(id(t))) if id(t) in found else None for t in leaves
            ]
        if found:
            raise RuntimeError(
                "a wrapped function used parameters that PyTorch cannot see; wrap a gt.nn.Module "
                "that holds them, or freeze them"
            )
        if not torch._C._autograd._get_current_graph_task_keep_graph():
            ctx.tape = None
        return None, None, *gradients


def _parameter(t: Tensor) -> torch.nn.Parameter:
    """Wrappers that share a tensor share its parameter."""
    fresh = torch.nn.Parameter(sharing.theirs(t))
    known = _PARAMETERS.get(place := sharing.place_of(fresh))
    if known is None or sharing.place_of(known) != place:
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
        self._bound: dict[str, sharing.Binding] = {}
        modules = dict(modules_in(function)) if isinstance(function, Module) else {}
        for name, t in function._state().items() if isinstance(function, Module) else ():
            *path, last = name.split(".")
            part: Any = self
            for depth, step in enumerate(path, 1):
                part = part._modules.setdefault(step, _Part(modules.get(".".join(path[:depth]))))
            if t._is_leaf:
                part._parameters[last] = _parameter(t)
            else:
                part._buffers[last] = sharing.theirs(t)
        self._bind(self._pairs())

    def _own_state(self) -> dict[str, Tensor]:
        return named_state(self._function) if isinstance(self._function, Module) else {}

    def _pairs(self) -> dict[str, tuple[Tensor, torch.Tensor]]:
        """Each tensor of the module's state, with its twin."""
        pairs = {name: (t, self._twin(name)) for name, t in self._own_state().items()}
        for name, before in self._bound.items():
            if before.is_parameter and name not in pairs:
                raise RuntimeError(f"the module has lost {name}; wrap it again")
        return pairs

    def _is_lent(self, name: str, x: torch.Tensor) -> bool:
        """Whether x only stands in for a parameter, as under `torch.func.functional_call`."""
        before = self._bound.get(name)
        return before is not None and before.is_parameter and not isinstance(x, torch.nn.Parameter)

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

    def _bind(self, pairs: Mapping[str, tuple[Tensor, torch.Tensor]]) -> None:
        """Carry over what has changed on either side, such as by `to` or by an assignment."""
        moved = False
        try:
            for name, (t, x) in pairs.items():
                if sharing.can_share(x) and not self._is_lent(name, x):
                    moved |= sharing.reconcile(name, t, x, self._bound.get(name))
                    self._bound[name] = sharing.agree(t, x)
        finally:
            if moved:
                tie_again(self._function)

    @contextmanager
    def _bound_for_a_call(self, pairs: Mapping[str, tuple[Tensor, torch.Tensor]]) -> Iterator[None]:
        self._bind(pairs)
        lent = {
            name: (t, sharing.read_like(t, x), x.requires_grad)  # It refuses what cannot be shared.
            for name, (t, x) in pairs.items()
            if self._is_lent(name, x) or not sharing.can_share(x)
        }
        try:
            with sharing.standing_in(lent.values()):
                if lent:
                    tie_again(self._function)
                yield
        finally:
            if lent:
                tie_again(self._function)
        for name, t in self._own_state().items():
            if name in pairs and name not in lent:
                earlier, x = pairs[name]
                if t is not earlier:  # The call replaced it.
                    x.data = sharing.theirs(t)
                self._bound[name] = sharing.agree(t, x)

    def _apply(self, *args: Any, **kwargs: Any) -> Self:
        """A memory format would part the components of a weight, and is meant for images."""
        self._bind(self._pairs())
        super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]
        for x in (*self.parameters(), *self.buffers()):
            x.data = x.data.contiguous()
        self._bind(self._pairs())
        return self

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._bind(self._pairs())
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._bind(self._pairs())
        super()._load_from_state_dict(*args, **kwargs)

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
        return outside_the_graph(self._run, args, kwargs)

    def _run(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        flat, structure = pytree.tree_flatten_with_path((args, kwargs))
        given = {n: x for n, (_, x) in enumerate(flat) if isinstance(x, torch.Tensor)}
        state = self._pairs()
        refuse_tracing([x for _, x in (*flat, *state.values())])
        recording = tape.enable_grad() if torch.is_grad_enabled() else tape.no_grad()
        outputs: list[Any] = []

        def compute() -> tuple[list[Tensor], list[Tensor]]:
            inputs = {n: sharing.ours(x) for n, x in given.items()}
            writes = {n: t._version.writes for n, t in inputs.items()}
            leaves = [*(t for t, _ in trained), *inputs.values()]
            with recording, random._seeded_by(_seed_from_torch), saving.watched_by_caller(leaves):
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
            return leaves, [y for y in outputs[0] if isinstance(y, GenTensor)]

        with (
            _on_current_stream([*(x for _, x in state.values()), *given.values()]),
            self._bound_for_a_call(state),
        ):
            trained = [(t, x) for t, x in state.values() if t._is_leaf]
            tensors = [*(x for _, x in trained), *given.values()]
            own = [t for t, _ in state.values()]
            results = iter(_Call.apply(compute, own, *tensors))  # type: ignore[no-untyped-call]
        values = [next(results) if isinstance(y, GenTensor) else y for y in outputs[0]]
        return pytree.tree_unflatten(values, outputs[1])

    def __getstate__(self) -> dict[str, Any]:
        self._bind(self._pairs())
        return {**vars(self), "_bound": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)  # type: ignore[no-untyped-call]
        self._bind(self._pairs())

    def __repr__(self) -> str:
        return f"Wrapped({self._function!r})"


def _unshared(results: Sequence[Tensor], leaves: Sequence[Tensor]) -> list[Tensor]:
    """The results, copied where a write by PyTorch would reach memory that is still needed."""
    needed = {version for step in tape.operations_behind(results) for version, *_ in step.saved}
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

    Weights may be loaded, replaced or frozen through either the wrapper or the module. A call
    under a tracer that cannot see the module, such as `torch.jit.trace`, is a `RuntimeError`.
    """
    if not callable(module) or isinstance(module, type | torch.nn.Module):
        raise TypeError(f"wrap takes a gentensor module or a function of tensors, got {module!r}")
    if algebras is None:
        layers = [layer for _, layer in modules_in(module)] if isinstance(module, Module) else []
        found = [layout_of(layer.algebra) for layer in layers if hasattr(layer, "algebra")]
        if not found:
            raise TypeError("there is no layer to take the algebra from; pass algebras=")
        algebras = found[0].bare
    elif isinstance(algebras, list | tuple):
        algebras = dict(enumerate(algebras))
    for algebra in algebras.values() if isinstance(algebras, Mapping) else [algebras]:
        layout_of(algebra)
    return Wrapped(module, algebras)
