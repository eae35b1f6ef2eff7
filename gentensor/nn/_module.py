"""`Module`, which finds the tensors and the other modules among its attributes."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import assignment, conversion
from gentensor._ops.states import checked_state
from gentensor.algebras.protocol.nesting import Nested
from gentensor.kernels.devices import find_device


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


class Module:
    """The base class of layers and models. Define `forward`, and call the module.

    Its state is the tensors among its attributes, also inside lists, tuples, dicts and other
    modules. Those that require a gradient are its parameters.
    """

    training = True

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """What calling the module computes."""
        raise NotImplementedError(f"{type(self).__name__} must define forward")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def _attributes(self) -> Iterable[tuple[Any, Any]]:
        return vars(self).items()

    def _state(self) -> dict[str, Tensor]:
        """Each tensor once, leaving out results that a forward pass has stored."""
        return {
            name: value
            for name, value in _walk(self, (), set())
            if isinstance(value, GenTensor) and value._origin is None
        }

    def parameters(self) -> list[Tensor]:
        """The tensors to train, each once."""
        return [tensor for tensor in self._state().values() if tensor.requires_grad]

    def zero_grad(self) -> None:
        """Forget the gradients of all parameters."""
        for parameter in self.parameters():
            parameter.grad = None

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
        for _, value in list(_walk(self, (), set())):
            if isinstance(value, Module):
                value.training = mode
        return self

    def eval(self) -> Self:
        """`train(False)`."""
        return self.train(False)

    def to(self, device: str) -> Self:
        """Move the state to a device, in place, so that optimisers go on holding it."""
        target = find_device(device)
        for tensor in self._state().values():
            if tensor._device is not target:
                tensor._array = conversion.to(tensor.detach(), target)._array
                tensor._device, tensor._view = target, None
                tensor._version.writes += 1
                if tensor.grad is not None:
                    tensor.grad = conversion.to(tensor.grad, target)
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
            *(item for item in vars(self).items() if item[0] != "_layers"),
        ]

    def __getitem__(self, index: int | slice) -> Any:
        return Sequential(*self._layers[index]) if isinstance(index, slice) else self._layers[index]

    def __len__(self) -> int:
        return len(self._layers)
