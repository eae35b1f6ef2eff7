"""Torch modules that hold a gentensor module's state, and keep the two sides in step."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NoReturn, Self
from weakref import WeakSet, WeakValueDictionary

import torch
from torch.nn.utils.prune import BasePruningMethod
from torch.nn.utils.spectral_norm import SpectralNorm
from torch.nn.utils.weight_norm import WeightNorm
from torch.utils.hooks import RemovableHandle

from gentensor._bridge import sharing
from gentensor._core.tensor import GenTensor, Tensor
from gentensor.nn._ledger import known_weights
from gentensor.nn._module import Module, modules_in, tie_again
from gentensor.nn._refusals import named_state

_PARAMETERS: WeakValueDictionary[sharing.Place, torch.nn.Parameter] = WeakValueDictionary()


def _parameter(t: Tensor) -> torch.nn.Parameter:
    """Wrappers that share a tensor share its parameter."""
    fresh = torch.nn.Parameter(sharing.theirs(t), t._is_leaf)
    known = _PARAMETERS.get(place := sharing.place_of(fresh))
    if known is None or sharing.place_of(known) != place:
        known = _PARAMETERS[place] = fresh
    return known


def _refuse_setting(function: Module, name: str) -> None:
    settings = {str(key) for key, x in function._attributes() if not isinstance(x, GenTensor)}
    if name in settings:
        raise AttributeError(
            f"{name} is a setting of the wrapped {type(function).__name__}, which would not see "
            "this value; set it on that module"
        )


class Part(torch.nn.Module):
    """Holds the state of one gentensor module, and passes `train` and `eval` on to it."""

    _function: Any

    def __init__(self, function: Any) -> None:
        super().__init__()
        vars(self).update(_function=function, training=getattr(function, "training", True))

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, torch.nn.Module):
            self._refuse_replacing(name)
        if isinstance(function := vars(self).get("_function"), Module):
            if name == "training":
                self._pass_on_mode(function, value)
            elif not (name.startswith("_") or hasattr(self, name)):
                _refuse_setting(function, name)
        super().__setattr__(name, value)

    def _pass_on_mode(self, function: Module, mode: bool) -> None:
        """The layers without state have no parts, so they follow the one that holds them."""
        inner = (x._function for x in torch.nn.Module.modules(self) if isinstance(x, _Part))
        mirrored = (x for x in inner if isinstance(x, Module) and x is not function)
        others = {id(layer) for x in mirrored for _, layer in modules_in(x)}
        for _, layer in modules_in(function):
            if id(layer) not in others:
                layer.training = mode

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        self._refuse_replacing(name)
        super().add_module(name, module)

    def _refuse_replacing(self, name: str) -> None:
        own = self._function._attributes() if isinstance(self._function, Module) else ()
        is_layer = any(str(key) == name and callable(value) for key, value in own)
        if is_layer or isinstance(self._modules.get(name), Part):
            raise TypeError(
                f"{name} is a part of a wrapped gentensor module, which would go on calling its "
                "own; replace the layer in that module and wrap it again"
            )

    def train(self, mode: bool = True) -> Self:
        """The module decides for its layers, since its own `train` may keep some as they are."""
        if not (isinstance(self._function, Module) and isinstance(mode, bool)):
            return super().train(mode)
        self._function.train(mode)
        self._follow_mode(mode)
        return self

    def _follow_mode(self, mode: bool) -> None:
        mode = vars(self)["training"] = getattr(self._function, "training", mode)
        for child in self.children():
            if isinstance(child, _Part):
                child._follow_mode(mode)
            else:
                child.train(mode)


def _refuse_hook(self: torch.nn.Module, *args: object, **kwargs: object) -> NoReturn:
    raise RuntimeError(
        "a hook on a layer inside a wrapped gentensor module would never run, since PyTorch calls "
        "only the wrapper; register it on the wrapper, or wrap that layer by itself"
    )


class _Part(Part):
    """A layer, or a container of layers, inside a wrapped module."""

    __module__ = "gentensor.torch"  # Pickles name it.

    register_forward_hook = register_backward_hook = _refuse_hook
    register_full_backward_hook = register_full_backward_pre_hook = _refuse_hook

    def register_forward_pre_hook(self, hook: Any, **options: bool) -> RemovableHandle:
        """Those of torch's hooks that only compute a weight can run before the wrapper's call."""
        if not isinstance(hook, BasePruningMethod | SpectralNorm | WeightNorm):
            _refuse_hook(self)
        return super().register_forward_pre_hook(hook, **options)

    def compute(self, name: str) -> None:
        for hook in self._forward_pre_hooks.values():
            if name in (getattr(hook, "name", None), getattr(hook, "_tensor_name", None)):
                hook(self, ())


def _after_loading(wrapped: Mirror, _: object) -> None:
    wrapped.pass_on_changes()


_after_loading.__module__ = "gentensor.torch"


class Mirror(Part):
    """A whole module's state as parameters and buffers, which are called its tensors' twins."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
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
        self._settle()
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

    def _holder(self, name: str) -> tuple[torch.nn.Module | None, str]:
        """The part that a dotted name leads to, and the rest of the name."""
        *path, last = name.split(".")
        part: torch.nn.Module | None = self
        for step in path:
            part = None if part is None else part._modules.get(step)
        return part, last

    def _held(self, name: str) -> torch.Tensor | None:
        """The twin, unless a hook or a parametrisation computes it."""
        if name in self._parameters:
            return self._parameters[name]
        part, last = self._holder(name)
        return None if part is None else part._parameters.get(last, part._buffers.get(last))

    def _twins(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Those of the bound tensors' twins that PyTorch holds as its own parameters or buffers."""
        for name, binding in list(self._bound.items()):
            x = None if sharing.is_stood_in_for(binding.tensor) else self._held(name)
            if x is not None and sharing.can_share(x) and not self._is_lent(name, x):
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

    def _whole_state(self) -> dict[str, Tensor]:
        state = self._own_state()
        for name, before in self._bound.items():
            if before.is_parameter and name not in state:
                raise RuntimeError(f"the module has lost {name}; wrap it again")
        return state

    def _settle(self) -> dict[str, Tensor]:
        """Bring both sides up to date, and give the module's state."""
        with sharing.lock:
            state, pairs = self._whole_state(), {}
            for name, t in state.items():
                if (x := self._held(name)) is not None:
                    pairs[name] = t, x
                elif name not in self._bound:
                    pairs[name] = t, self._twin(name)
            self._bind(pairs)
            self._names = tuple(state)
            self._settled = [(name, t, t._array, t._is_leaf) for name, t in state.items()]
        return state

    def _is_settled(self, state: list[Tensor]) -> bool:
        """A quick check that no tensor has moved, frozen or thawed on either side since then."""
        if len(state) != len(self._settled):
            return False
        for now, (name, t, array, is_leaf) in zip(state, self._settled, strict=True):
            if now is not t or t._array is not array or t._is_leaf != is_leaf:
                return False
            x = self._held(name)
            if x is not None and (x.data_ptr() != array.address or x.requires_grad != is_leaf):
                return False
        return True

    def _is_lent(self, name: str, x: torch.Tensor) -> bool:
        """Whether x only stands in for a parameter, as under `torch.func.functional_call`."""
        before = self._bound.get(name)
        return before is not None and before.is_parameter and not isinstance(x, torch.nn.Parameter)

    def _twin(self, name: str) -> torch.Tensor:
        x = self._held(name)
        if x is not None:
            return x
        part, last = self._holder(name)
        if isinstance(part, _Part):
            part.compute(last)
        computed = getattr(part, last, None)
        if computed is None and name in self._bound:
            raise RuntimeError(f"the wrapper has lost {name}, which the module uses; wrap it again")
        if not isinstance(computed, torch.Tensor):
            raise RuntimeError(f"the module has gained {name}; wrap it again")
        return computed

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
        self._settle()
        super()._apply(*args, **kwargs)  # type: ignore[no-untyped-call]
        for x in (*self.parameters(), *self.buffers()):
            x.data = x.data.contiguous()
        self._settle()
        return self

    def _save_to_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._settle()
        super()._save_to_state_dict(*args, **kwargs)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        self._settle()
        super()._load_from_state_dict(*args, **kwargs)

    def __getstate__(self) -> dict[str, object]:
        self._settle()
        return {**vars(self), "_bound": {}, "_settled": []}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__({**state, "_calls": []})  # type: ignore[no-untyped-call]
        self._attach()
