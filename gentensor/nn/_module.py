"""`Module`, which finds the tensors and the other modules among its attributes."""

from __future__ import annotations

import textwrap
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar

from gentensor._core import tape
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._ops import assignment, conversion
from gentensor._ops.states import checked_state
from gentensor.algebras.protocol.nesting import Nested
from gentensor.kernels.devices import find_device

R = TypeVar("R", covariant=True)


class _HasForward(Protocol[R]):
    """Lets a type checker see that a call of a module gives what its own `forward` does."""

    _running: bool

    def forward(self, *args: Any, **kwargs: Any) -> R: ...


def _members(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, Module):
        return value._attributes()
    if isinstance(value, Mapping):
        return value.items()
    return enumerate(value) if isinstance(value, list | tuple) else ()


def _walk(value: Any, path: tuple[str, ...], seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(value) not in seen:
        seen.add(id(value))
        yield ".".join(path), value
        for name, member in _members(value):
            yield from _walk(member, (*path, str(name)), seen)


def _callables(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """The layers and functions in an attribute, for printing. An algebra is neither."""
    if not callable(value):
        for name, member in _members(value):
            yield from _callables(member, (*path, str(name)))
    elif not (isinstance(value, type | Nested) or path[0].startswith("_")):
        yield path, value


def modules_in(module: Module) -> dict[str, Module]:
    """The module and those inside it, by dotted name."""
    return {name: value for name, value in _walk(module, (), set()) if isinstance(value, Module)}


def rebind(t: Tensor, like: Tensor) -> None:
    """Give a tensor the memory, the scalar and the device of another."""
    t._array, t._layout, t._device, t._view = like._array, like._layout, like._device, None
    if t._grad is not None:
        t._grad = conversion.to(conversion.convert(t._grad, t._layout), t._device)


def tie_again(module: Module) -> None:
    """Take the views of parameters anew, once those have other memory."""
    for each in modules_in(module).values():
        each._tie(each._ties())


class Module:
    """The base class of layers and models. Define `forward`, and call the module.

    Its state is the tensors among its attributes, also inside lists, tuples, dicts and other
    modules. Those that require a gradient are its parameters. What a call stores in an attribute
    is no part of it. A view of a parameter, such as a tied weight, follows that parameter.
    """

    training = True
    _stored: frozenset[str] = frozenset()
    _running = False

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self: _HasForward[R], *args: Any, **kwargs: Any) -> R:
        outer, vars(self)["_running"] = self._running, True
        try:
            return self.forward(*args, **kwargs)
        finally:
            vars(self)["_running"] = outer

    def __setattr__(self, name: str, value: Any) -> None:
        def tensors(value: Any) -> list[Tensor]:
            return [t for _, t in _walk(value, (), set()) if isinstance(t, GenTensor)]

        # A call may update the state that there is, and make parameters, but adds nothing else.
        was_state = name not in self._stored and tensors(vars(self).get(name))
        is_stored = self._running and not (was_state or any(t._is_leaf for t in tensors(value)))
        if is_stored != (name in self._stored) and (not is_stored or tensors(value)):
            vars(self)["_stored"] = self._stored ^ {name}
        super().__setattr__(name, value)

    def _ties(self) -> dict[str, tuple[Any, Tensor]]:
        """The attributes that are views of a parameter: how each is taken, and from which."""
        recorded = {n: t for n, t in self._attributes() if isinstance(t, GenTensor) and t._origin}
        views = {name: t._view for name, t in recorded.items() if t._view}
        return {name: (v.select, v.base) for name, v in views.items() if v.base._origin is None}

    def _tie(self, ties: dict[str, tuple[Any, Tensor]]) -> None:
        with tape.enable_grad():
            vars(self).update({name: select(base) for name, (select, base) in ties.items()})

    def __getstate__(self) -> tuple[dict[str, Any], dict[str, tuple[Any, Tensor]]]:
        ties = self._ties()
        return {name: None if name in ties else value for name, value in vars(self).items()}, ties

    def __setstate__(self, state: tuple[dict[str, Any], dict[str, tuple[Any, Tensor]]]) -> None:
        vars(self).update(state[0])
        self._tie(state[1])

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        return [(name, value) for name, value in vars(self).items() if name not in self._stored]

    def _state(self) -> dict[str, Tensor]:
        """Each tensor once, leaving out the results of recorded operations."""
        found = dict(_walk(self, (), set()))
        for module in (value for value in found.values() if isinstance(value, Module)):
            for name, t in module._attributes():
                if isinstance(t, GenTensor) and t._origin and name not in module._ties():
                    warnings.warn(
                        f"{type(module).__name__}.{name} is the result of a recorded operation, so "
                        "it is neither trained nor saved; use gt.tensor(value, requires_grad=True)",
                        stacklevel=3,
                    )
        return {n: t for n, t in found.items() if isinstance(t, GenTensor) and t._origin is None}

    def parameters(self) -> list[Tensor]:
        """The tensors to train, each once."""
        return [tensor for tensor in self._state().values() if tensor.requires_grad]

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for tensor in self._state().values():  # One that was frozen may still have its last.
            tensor.grad = None

    def state_dict(self) -> dict[str, Tensor]:
        """A copy of the state, by dotted name."""
        return {name: tensor.detach().copy() for name, tensor in self._state().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Copy in a state. If any entry is missing, extra or unfit, nothing is changed."""
        own = self._state()
        with tape.no_grad():
            values = checked_state(own, state)
            for name, tensor in own.items():
                assignment.assign(tensor, values[name])

    def train(self, mode: bool = True) -> Self:
        """Set `training` on this module and those inside it."""
        for module in modules_in(self).values():
            module.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def to(self, device: str) -> Self:
        """Move the state to a device, in place, so that optimisers go on holding it."""
        target = find_device(device)
        away = [t for t in self._state().values() if t._device is not target]
        for t in away:
            t._version.writes += 1
            rebind(t, conversion.to(t.detach(), target))
        tie_again(self)
        return self

    def extra_repr(self) -> str:
        """The settings to print after the module's name."""
        return ""

    def __repr__(self) -> str:
        members = [
            f"{'.'.join(path)}: {getattr(value, '__name__', None) or repr(value)}"
            for name, attribute in self._attributes()
            for path, value in _callables(attribute, (str(name),))
        ]
        body = textwrap.indent("".join(f"\n{member}" for member in members), "  ")
        sizes = [(t.size, t.size * t._layout.width) for t in self.parameters()]
        count, reals = (sum(size[n] for size in sizes) for n in (0, 1))
        note = f"  # {count:,} parameters{f', {reals:,} reals' * (reals != count)}" * bool(count)
        return f"{type(self).__name__}({self.extra_repr()}{body}{chr(10) if body else ''}){note}"


class Preserving(Module):
    """A layer whose result is of its input's algebra, as type checkers are told here."""

    if TYPE_CHECKING:

        def __call__(self, x: Data[Element], *args: Any, **kwargs: Any) -> GenTensor[Element]: ...


class Sequential(Module):
    """Calls each of its layers, which may be any callables, on the result of the one before."""

    def __init__(self, *layers: Callable[[Any], Any]) -> None:
        if unfit := [layer for layer in layers if not callable(layer)]:
            raise TypeError(f"Sequential takes callables, one to an argument; got {unfit[0]!r}")
        self._layers = layers

    def forward(self, x: Any) -> Any:
        for layer in self._layers:
            x = layer(x)
        return x

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        return [
            *enumerate(self._layers),
            *(item for item in super()._attributes() if item[0] != "_layers"),
        ]

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self._layers[index]) if isinstance(index, slice) else self._layers[index]

    def __len__(self) -> int:
        return len(self._layers)
