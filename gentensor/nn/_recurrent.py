"""Recurrent layers. The linear maps use the algebra's product, and gates act on each component."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, Unpack

from gentensor import _moved
from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import filling
from gentensor._engine.moving import real_zeros
from gentensor._ops.recurring.gates import Rule, masked, next_states
from gentensor._ops.reducing.addition import Kind, addition_of
from gentensor._ops.shaping import joining, shapes
from gentensor.algebras import Real
from gentensor.kernels.errors import ShapeError
from gentensor.nn._fused_cells import fused
from gentensor.nn._gates import GRU_RULE, LSTM_RULE, RELU_RULE, TANH_RULE
from gentensor.nn._inputs import check_input, closed_layout, widened_to
from gentensor.nn._lengths import real_steps, without_padding
from gentensor.nn._linear import Linear
from gentensor.nn._module import Module
from gentensor.nn._state import follow_wrappers
from gentensor.nn._stateless import dropout, probability
from gentensor.nn._weighted import (
    SequenceOptions,
    WeightOptions,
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


def _step(
    rule: Rule, given: Tensor, hidden: Tensor, state: Sequence[Tensor], mask: Tensor | None
) -> list[Tensor]:
    """The next state, from the two linear maps' results."""
    if given._layout.families != hidden._layout.families:  # The input is of a smaller subspace.
        given = widened_to(given, hidden._layout.families)
    drives = [given + hidden] if rule.is_summed else [given, hidden]
    return next_states(rule if mask is None else masked(rule), drives, state, mask)


class _Recurrent(Module):
    _Cell = _Cell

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
                self._rule.gates,
                algebra=closed_layout(self.algebra).algebra,
                **linear,
            )
            for layer in range(num_layers)
            for _ in range(directions)
        ]

    @property
    def _rule(self) -> Rule:
        raise NotImplementedError

    def _along_time(
        self,
        linears: tuple[Linear, Linear],
        x: Tensor,
        way: int,
        state: Sequence[Tensor],
        mask: Tensor | None,
    ) -> tuple[Tensor, Sequence[Tensor]]:
        """The outputs of one direction of one layer, and its final state."""
        for linear in linears:
            if isinstance(linear, Module):  # A call of it would do this, and it may not be called.
                follow_wrappers(linear, self)
        if found := fused(self._rule, linears, x, way, state, mask):
            return found
        (of_input, of_state), steps = linears, []
        masks = [None] * x.shape[1] if mask is None else shapes.unstack(mask, 1)
        for given, own in zip(shapes.unstack(of_input(x), 1)[::way], masks[::way], strict=True):
            state = _step(self._rule, given, of_state(state[0]), state, own)
            steps.append(state[0])
        return joining.stack(steps[::way], 1), state

    def _initial(self, x: Tensor, state: object) -> list[Tensor]:
        shape = len(self.cells), len(x), self.hidden_size
        layout = closed_layout(self.algebra).over(x._layout.scalar)
        if state is None:
            if addition_of(closed_layout(self.algebra)).kind is Kind.LINEAR:
                zeros = real_zeros(shape, layout, x._device)  # The same, and quicker to make.
            else:
                zeros = filling.zeros(shape, layout.algebra, device=x._device)
            return [zeros] * self._rule.states
        if self._rule.states == 1:
            state = [state]
        if not (isinstance(state, tuple | list) and len(state) == self._rule.states):
            raise TypeError(f"the state of an {type(self).__name__} is a pair (h, c)")
        parts = (check_input(self, part, shape, x, layout.families) for part in state)
        return [widened_to(part, layout.families) for part in parts]

    def forward(self, x: Any, state: Any = None, *, lengths: object = None) -> tuple[Tensor, Any]:
        """The outputs at each step, and the final state.

        Args:
            x: Sequences of shape `(N, time, input_size)`.
            state: The first state, by default zero.
            lengths: For each sequence, how many of its first steps are real: integers from 0 to
                `time`, in any order. The other steps give zeros, and change no state and no
                gradient, whatever they hold. The backward direction starts at the last real step.

        >>> import gentensor as gt
        >>> y, h = gt.nn.GRU(1, 2)(gt.ones((2, 3, 1)), lengths=[3, 1])
        >>> y[1, 1:].tolist(), y[1, 0].tolist() == h[0, 1].tolist()
        ([[0.0, 0.0], [0.0, 0.0]], True)
        """
        shape, widest = ("N", "time", self.input_size), closed_layout(self.algebra).families
        x = check_input(self, x, shape, self.cells[0].input.weight, widest)
        if not x.shape[1]:
            raise ShapeError(
                f"{type(self).__name__} needs at least one step of time, got shape {x.shape}"
            )
        initial, finals, directions = self._initial(x, state), [], 1 + self.bidirectional
        mask = None if lengths is None else real_steps(type(self).__name__, lengths, x)
        x = without_padding(x, mask)
        for layer in range(self.num_layers):
            x, outputs = dropout(x, self.dropout, self.training and layer > 0), []
            for number, way in enumerate((1, -1)[:directions], layer * directions):
                cell, first = self.cells[number], [t[number] for t in initial]
                output, final = self._along_time((cell.input, cell.hidden), x, way, first, mask)
                outputs.append(output)
                finals.append(final)
            x = without_padding(joining.concat(outputs, -1), mask)
        last = tuple(map(joining.stack, zip(*finals, strict=True)))
        return x, last if self._rule.states > 1 else last[0]

    def extra_repr(self) -> str:
        return f"{self.input_size}, {self.hidden_size}"


class RNN(_Recurrent):
    """A plain recurrent network: `h = tanh(input(x) + hidden(h))` at each step.

    `input` and `hidden` are `Linear` layers over the algebra, and the nonlinearity acts on each
    component.

    A call takes `(N, time, input_size)`, and optionally an initial state, and `lengths=` for padded
    sequences. It returns the last layer's outputs, of shape `(N, time, directions * hidden_size)`,
    and the final state. A state has shape `(num_layers * directions, N, hidden_size)`.

    Args:
        input_size: The number of the input's features, in elements.
        hidden_size: The number of the state's features, in elements.
        num_layers: The number of stacked layers.
        nonlinearity: "tanh" or "relu".
        bidirectional: Whether each layer also runs backward in time, and joins the two outputs.
        dropout: The probability of dropping an element between layers, in training.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        **options: `bias`, `fast`, `accumulate`, `side`, `init`, `polar` and `device`, which go to
            each `Linear`. `batch_first=True` is accepted, and is the only order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> rnn = gt.nn.RNN(3, 4, algebra=Quaternion)
    >>> y, h = rnn(gt.ones((2, 5, 3), rnn.algebra))
    >>> y.shape, h.shape
    ((2, 5, 4), (1, 2, 4))
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        nonlinearity: Literal["tanh", "relu"] = "tanh",
        bidirectional: bool = False,
        dropout: float = 0.0,
        algebra: AlgebraOf = Real,
        **options: Unpack[SequenceOptions],
    ) -> None:
        if nonlinearity not in ("tanh", "relu"):
            raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
        self.nonlinearity = nonlinearity
        super().__init__(
            input_size,
            hidden_size,
            num_layers,
            bidirectional=bidirectional,
            dropout=dropout,
            algebra=algebra,
            **options,
        )

    @property
    def _rule(self) -> Rule:
        return TANH_RULE if self.nonlinearity == "tanh" else RELU_RULE


class LSTM(_Recurrent):
    """Long short-term memory, with PyTorch's rule and order of gates.

    Two `Linear` layers over the algebra give the gates, and each component has gates of its own:

        i, f, g, o = the quarters of input(x) + hidden(h)
        c = sigmoid(f) c + sigmoid(i) tanh(g)
        h = sigmoid(o) tanh(c)

    A call takes `(N, time, input_size)`, and optionally an initial state, and `lengths=` for padded
    sequences. It returns the last layer's outputs, of shape `(N, time, directions * hidden_size)`,
    and the final state. A state is a pair `(h, c)`, each of shape
    `(num_layers * directions, N, hidden_size)`.

    Args:
        input_size: The number of the input's features, in elements.
        hidden_size: The number of the state's features, in elements.
        num_layers: The number of stacked layers.
        bidirectional: Whether each layer also runs backward in time, and joins the two outputs.
        dropout: The probability of dropping an element between layers, in training.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        **options: `bias`, `fast`, `accumulate`, `side`, `init`, `polar` and `device`, which go to
            each `Linear`. `batch_first=True` is accepted, and is the only order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> lstm = gt.nn.LSTM(3, 4, bidirectional=True, algebra=Quaternion)
    >>> y, (h, c) = lstm(gt.ones((2, 5, 3), lstm.algebra))
    >>> y.shape, h.shape
    ((2, 5, 8), (2, 2, 4))
    """

    @property
    def _rule(self) -> Rule:
        return LSTM_RULE


class GRU(_Recurrent):
    """Gated recurrent units, with PyTorch's rule and order of gates.

    Two `Linear` layers over the algebra give the gates, and each component has gates of its own:

        r, z, n = the thirds of input(x), and r', z', n' = the thirds of hidden(h)
        candidate = tanh(n + sigmoid(r + r') n')
        h = candidate + sigmoid(z + z') (h - candidate)

    A call takes `(N, time, input_size)`, and optionally an initial state, and `lengths=` for padded
    sequences. It returns the last layer's outputs, of shape `(N, time, directions * hidden_size)`,
    and the final state. A state has shape `(num_layers * directions, N, hidden_size)`.

    Args:
        input_size: The number of the input's features, in elements.
        hidden_size: The number of the state's features, in elements.
        num_layers: The number of stacked layers.
        bidirectional: Whether each layer also runs backward in time, and joins the two outputs.
        dropout: The probability of dropping an element between layers, in training.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        **options: `bias`, `fast`, `accumulate`, `side`, `init`, `polar` and `device`, which go to
            each `Linear`. `batch_first=True` is accepted, and is the only order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> gru = gt.nn.GRU(3, 4, 2, algebra=Quaternion)
    >>> y, h = gru(gt.ones((2, 5, 3), gru.algebra))
    >>> y.shape, h.shape
    ((2, 5, 4), (2, 2, 4))
    """

    @property
    def _rule(self) -> Rule:
        return GRU_RULE


_Cell.__qualname__ = "RNN._Cell"
_moved.publish(_Cell, "gentensor.nn")
