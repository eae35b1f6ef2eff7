"""Recurrent layers. The linear maps use the algebra's product, and gates act on each component."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Literal, Unpack

from gentensor import _moved
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import filling, views
from gentensor._ops.elementwise import mapping
from gentensor._ops.shaping import joining, shapes
from gentensor.algebras import Real
from gentensor.algebras import protocol as elements
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.scalar.nodes import Node
from gentensor.nn._activations import logistic, relu, tanh
from gentensor.nn._linear import Linear
from gentensor.nn._module import Module
from gentensor.nn._stateless import dropout, probability
from gentensor.nn._weighted import (
    SequenceOptions,
    WeightOptions,
    check_input,
    float_layout,
    linear_options,
    positive,
)


class _Cell(Module):
    def __init__(
        self,
        inputs: int,
        hidden: int,
        gates: int,
        algebra: AlgebraOf,
        **options: Unpack[WeightOptions],
    ) -> None:
        self.input = Linear(inputs, gates * hidden, algebra=algebra, **options)
        self.hidden = Linear(hidden, gates * hidden, algebra=algebra, **options)


class _Recurrent(Module):
    _Cell = _Cell
    _gates: ClassVar[int]
    _states: ClassVar[int] = 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        bidirectional: bool = False,
        dropout: float = 0.0,
        algebra: AlgebraOf = Real,
        **options: Unpack[SequenceOptions],
    ) -> None:
        linear = linear_options(type(self).__name__, options)
        self.algebra = float_layout(type(self).__name__, algebra, scales=True).algebra
        self.input_size = positive("input_size", input_size)
        self.hidden_size = positive("hidden_size", hidden_size)
        self.num_layers = positive("num_layers", num_layers)
        self.bidirectional = bool(bidirectional)
        self.dropout, directions = probability("dropout", dropout), 1 + self.bidirectional
        self.cells = [
            _Cell(
                directions * hidden_size if layer else input_size,
                hidden_size,
                self._gates,
                algebra=algebra,
                **linear,
            )
            for layer in range(num_layers)
            for _ in range(directions)
        ]

    def _step(self, given: Tensor, hidden: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        """The next state, from the two linear maps' results."""
        raise NotImplementedError

    def _initial(self, x: Tensor, state: object) -> list[Tensor]:
        shape = len(self.cells), len(x), self.hidden_size
        if state is None:
            return [filling.zeros(shape, x.algebra, device=x._device)] * self._states
        if self._states == 1:
            return [check_input(self, state, shape, x)]
        if not (isinstance(state, tuple | list) and len(state) == self._states):
            raise TypeError(f"the state of an {type(self).__name__} is a pair (h, c)")
        return [check_input(self, part, shape, x) for part in state]

    def forward(self, x: Any, state: Any = None) -> tuple[Tensor, Any]:
        x = check_input(self, x, ("N", "time", self.input_size), self.cells[0].input.weight)
        if not x.shape[1]:
            raise ShapeError(
                f"{type(self).__name__} needs at least one step of time, got shape {x.shape}"
            )
        initial, finals, directions = self._initial(x, state), [], 1 + self.bidirectional
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for number, way in enumerate((1, -1)[:directions], layer * directions):
                cell, current, steps = self.cells[number], tuple(t[number] for t in initial), []
                for given in shapes.unstack(cell.input(x), 1)[::way]:
                    current = self._step(given, cell.hidden(current[0]), *current)
                    steps.append(current[0])
                outputs.append(joining.stack(steps[::way], 1))
                finals.append(current)
            x = joining.concat(outputs, -1)
        last = tuple(map(joining.stack, zip(*finals, strict=True)))
        return x, last if self._states > 1 else last[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class RNN(_Recurrent):
    """`h = tanh(input(x) + hidden(h))` along the time of `(N, time, input_size)`, or with "relu".

    It gives the last layer's `(N, time, directions * hidden_size)`, and the final state
    `(layers * directions, N, hidden_size)`, which is also the shape of a first one. `dropout` acts
    between layers. The other options go to each `Linear`.
    """

    _gates = 1

    def __init__(
        self, *sizes: int, nonlinearity: Literal["tanh", "relu"] = "tanh", **options: Any
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
        super().__init__(*sizes, **options)
        self.nonlinearity = nonlinearity

    def _step(self, given: Tensor, hidden: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return ((tanh if self.nonlinearity == "tanh" else relu)(given + hidden),)


def _lstm(entry: Node, forget: Node, new: Node, exit: Node, cell: Node) -> tuple[Node, Node]:
    cell = logistic(forget) * cell + logistic(entry) * elements.tanh(new)
    return logistic(exit) * elements.tanh(cell), cell


def _gated(function: Callable[..., tuple[Node, ...]], *tensors: Tensor) -> tuple[Tensor, ...]:
    """One kernel on the components."""
    results = mapping.apply_for_several(function, [t.components for t in tensors])
    return tuple(
        views.from_components(y, tensors[0]._layout.over(y._layout.scalar)) for y in results
    )


class LSTM(_Recurrent):
    """Long short-term memory on `(N, time, input_size)`, with the gates in PyTorch's order.

    It gives `(N, time, directions * hidden_size)`, and the final state (h, c). Each of those two is
    `(layers * directions, N, hidden_size)`, as in a first state. The options are `RNN`'s, without
    `nonlinearity`.
    """

    _gates, _states = 4, 2

    def _step(self, given: Tensor, hidden: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return _gated(_lstm, *shapes.split(given + hidden, 4, -1), state[1])


def _gru(*parts: Node) -> tuple[Node]:
    (reset, update, new), (own_reset, own_update, own_new), old = parts[:3], parts[3:6], parts[6]
    candidate = elements.tanh(new + logistic(reset + own_reset) * own_new)
    return (candidate + logistic(update + own_update) * (old - candidate),)


class GRU(_Recurrent):
    """Gated recurrent units on `(N, time, input_size)`, with PyTorch's rule and order of gates.

    It gives `(N, time, directions * hidden_size)`, and the final state
    `(layers * directions, N, hidden_size)`, which is also the shape of a first one. The options are
    `RNN`'s, without `nonlinearity`.
    """

    _gates = 3

    def _step(self, given: Tensor, hidden: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        return _gated(_gru, *shapes.split(given, 3, -1), *shapes.split(hidden, 3, -1), *state)


_Cell.__qualname__ = "RNN._Cell"
_moved.publish(_Cell, "gentensor.nn")
