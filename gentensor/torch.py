"""gentensor modules and functions inside PyTorch models. It needs the `torch` extra."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self
from weakref import WeakSet, WeakValueDictionary

from gentensor._core import tape
from gentensor._core.extras import needing
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import creation, saving
from gentensor._engine import door
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.nn._assignment import run_as_call
from gentensor.nn._ledger import Holder, known_weights
from gentensor.nn._module import Module, modules_in, tie_again
from gentensor.nn._refusals import named_state
from gentensor.random._streams import seeded_by

with needing("torch"):
    import torch
    from torch.utils import _pytree as pytree

    from gentensor._bridge import sharing
    from gentensor._bridge.entry import (
        Entry,
        on_current_stream,
        refuse_unseen_weights,
        refusing_torch_weights,
    )
    from gentensor._bridge.tracers import outside_the_graph, refuse_tracing

__all__ = ["Wrapped", "wrap"]

_PARAMETERS: WeakValueDictionary[sharing.Place, torch.nn.Parameter] = WeakValueDictionary()

_NO_MODULE = Holder()
"""Whose call it is when a function is wrapped."""


def _after_loading(wrapped: Wrapped, _: object) -> None:
    wrapped.pass_on_changes()


def _seed_from_torch() -> int:
    return int(torch.randint(2**62, (), device="cpu"))


def _parameter(t: Tensor) -> torch.nn.Parameter:
    """Wrappers that share a tensor share its parameter."""
    fresh = torch.nn.Parameter(sharing.theirs(t), t._is_leaf)
    known = _PARAMETERS.get(place := sharing.place_of(fresh))
    if known is None or sharing.place_of(known) != place:
        known = _PARAMETERS[place] = fresh
    return known


class _Part(torch.nn.Module):
    """Holds the state of one gentensor module, and passes `train` and `eval` on to it."""

    def __init__(self, function: Any) -> None:
        super().__init__()
        self._function, self.training = function, getattr(function, "training", True)

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, torch.nn.Module):
            self._refuse_replacing(name)
        super().__setattr__(name, value)

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        self._refuse_replacing(name)
        super().add_module(name, module)

    def _refuse_replacing(self, name: str) -> None:
        own = self._function._attributes() if isinstance(self._function, Module) else ()
        is_layer = any(str(key) == name and callable(value) for key, value in own)
        if is_layer or isinstance(self._modules.get(name), _Part):
            raise TypeError(
                f"{name} is a part of a wrapped gentensor module, which would go on calling its "
                "own; replace the layer in that module and wrap it again"
            )

    def train(self, mode: bool = True) -> Self:
        if isinstance(self._function, Module):
            self._function.train(mode)
        return super().train(mode)


class Wrapped(_Part):
    """What `wrap` gives. Its parameters and buffers have the names of the module's own state."""

    def __init__(self, function: Callable[..., object], algebras: Any) -> None:
        super().__init__(function)
        self._algebras = algebras
        self._bound: dict[str, sharing.Binding] = {}
        self._calls: list[None] = []
        """An entry for each call under way, in any thread."""
        modules = dict(modules_in(function)) if isinstance(function, Module) else {}
        for name, t in function._state().items() if isinstance(function, Module) else ():
            *path, last = name.split(".")
            part: Any = self
            for depth, step in enumerate(path, 1):
                part = part._modules.setdefault(step, _Part(modules.get(".".join(path[:depth]))))
            if id(t) in known_weights:  # A frozen weight may thaw.
                part._parameters[last] = _parameter(t)
            else:
                part._buffers[last] = sharing.theirs(t)
        self._attach()
        self.register_load_state_dict_post_hook(_after_loading)  # type: ignore[no-untyped-call]

    def _attach(self) -> None:
        self._bind(self._pairs())
        for _, module in modules_in(self._function) if isinstance(self._function, Module) else ():
            if module._ledger.wrappers is None:
                module._ledger.wrappers = WeakSet()
            module._ledger.wrappers.add(self)

    def pass_on_changes(self) -> None:
        """Give the module the tensors and the freezing that have changed on PyTorch's side."""
        if self._calls:
            return
        moved = {name for name, x in self._twins() if sharing.has_moved(self._bound[name], x)}
        if moved:
            state = self._own_state()
            self._bind({name: (state[name], self._twin(name)) for name in moved & state.keys()})
        self._share_freezing()

    def _twins(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Those of the bound tensors' twins that PyTorch holds as its own parameters or buffers."""
        for name, binding in list(self._bound.items()):
            if sharing.is_stood_in_for(binding.tensor):
                continue
            *path, last = name.split(".")
            part: Any = self
            for step in path:
                part = part and part._modules.get(step)
            x = part and part._parameters.get(last, part._buffers.get(last))
            if isinstance(x, torch.Tensor) and sharing.can_share(x) and not self._is_lent(name, x):
                yield name, x

    def _share_freezing(self) -> None:
        for name, x in self._twins():
            if isinstance(x, torch.nn.Parameter):
                sharing.share_freezing(name, self._bound[name].tensor, x)

    def named_modules(self, *args: Any, **kwargs: Any) -> Any:
        """Any listing of parameters comes this way, and must show which of them are frozen."""
        if not (torch.compiler.is_dynamo_compiling() or self._calls):
            self._share_freezing()
        return super().named_modules(*args, **kwargs)

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        super().requires_grad_(requires_grad)
        self._share_freezing()
        return self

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
            twin: torch.Tensor = known[last] if last in known else getattr(part, last)
        except (KeyError, AttributeError):
            raise RuntimeError(f"the module has gained {name}; wrap it again") from None
        return twin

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
        self._calls.append(None)
        try:
            with sharing.standing_in(lent.values()):
                if lent:
                    tie_again(self._function)
                yield
        finally:
            self._calls.pop()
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

    def _read(self, leaf: Tensor, path: pytree.KeyPath) -> Tensor:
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

    def _refuse_stale_weights(self, state: Mapping[str, tuple[Tensor, torch.Tensor]]) -> None:
        """PyTorch calls only the wrapper, so a hook on one of its parts never runs."""
        for name, (_, x) in state.items():
            if "." in name and self._is_lent(name, x):
                path, last = name.rsplit(".", 1)
                part = self.get_submodule(path)
                if last in vars(part) and part._forward_pre_hooks:
                    raise RuntimeError(
                        f"{name} is computed by a hook, as in pruning, that would never run; wrap "
                        "that layer by itself, or use torch.nn.utils.parametrize"
                    )

    def _call(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        if isinstance(self._function, Module):
            return self._function(*args, **kwargs)
        return run_as_call(_NO_MODULE, self._function, args, kwargs)

    def _run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        flat, structure = pytree.tree_flatten_with_path((args, kwargs))
        given = {n: x for n, (_, x) in enumerate(flat) if isinstance(x, torch.Tensor)}
        state = self._pairs()
        refuse_tracing([x for _, x in (*flat, *state.values())])
        is_recording = torch.is_grad_enabled()
        if is_recording:
            self._refuse_stale_weights(state)
        recording = tape.enable_grad() if is_recording else tape.no_grad()
        outputs: list[Any] = []

        def compute() -> tuple[list[Tensor], list[Tensor]]:
            inputs = {n: sharing.ours(x) for n, x in given.items()}
            writes = {n: t._version.writes for n, t in inputs.items()}
            leaves = [*(t for t, _ in trained), *inputs.values()]
            for device in {t._device for t in leaves}:
                door.check(device)  # Torch's own reads do not see an earlier call's failure.
            with recording, seeded_by(_seed_from_torch), saving.watched_by_caller(leaves):
                for n, t in inputs.items():
                    t.requires_grad = given[n].requires_grad
                values = [
                    self._read(inputs[n], path) if n in inputs else x
                    for n, (path, x) in enumerate(flat)
                ]
                own_args, own_kwargs = pytree.tree_unflatten(values, structure)
                with refusing_torch_weights(is_recording):
                    outputs.extend(pytree.tree_flatten(self._call(own_args, own_kwargs)))
            written = [given[n] for n, t in inputs.items() if t._version.writes != writes[n]]
            torch.autograd.graph.increment_version(written)
            results = [y for y in outputs[0] if isinstance(y, GenTensor)]
            if is_recording and not any(t._is_leaf for t in leaves):  # No backward pass will come.
                refuse_unseen_weights(results)
            return leaves, results

        with (
            on_current_stream([*(x for _, x in state.values()), *given.values()]),
            self._bound_for_a_call(state),
        ):
            trained = [(t, x) for t, x in state.values() if t._is_leaf]
            tensors = [*(x for _, x in trained), *given.values()]
            own = [t for t, _ in state.values()]
            results = iter(Entry.apply(compute, own, *tensors))  # type: ignore[no-untyped-call]
        values = [next(results) if isinstance(y, GenTensor) else y for y in outputs[0]]
        return pytree.tree_unflatten(values, outputs[1])

    def __getstate__(self) -> dict[str, object]:
        self._bind(self._pairs())
        return {**vars(self), "_bound": {}}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__({**state, "_calls": []})  # type: ignore[no-untyped-call]
        self._attach()

    def __repr__(self) -> str:
        return f"Wrapped({self._function!r})"


def wrap(module: Callable[..., object], *, algebras: Any = None) -> Wrapped:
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
