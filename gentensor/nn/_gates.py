"""What the recurrent layers do to each component at a step.

Each takes the gates of its drives and then its states, and gives the next states. The slopes of
both squashing functions come from one exponential, since a step's gradient computes all its gates.
"""

from __future__ import annotations

from gentensor._ops.recurring.gates import Rule
from gentensor.algebras.protocol import exp, tanh, where
from gentensor.kernels.analysis.derivatives import with_rule
from gentensor.kernels.scalar.nodes import Node
from gentensor.nn._activations import logistic


def _bell(c: Node) -> Node:
    """The logistic function's slope, in a form that keeps its digits in the tails."""
    small = exp(where(c > 0, -c, c))
    return with_rule(small / ((1 + small) * (1 + small)), _through_bell, c)


def _through_bell(g: Node, c: Node) -> tuple[Node]:
    return (-g * tanh(c / 2) * _bell(c),)


def _through_sigmoid(g: Node, c: Node) -> tuple[Node]:
    return (g * _bell(c),)


def _sigmoid(c: Node) -> Node:
    return with_rule(logistic(c), _through_sigmoid, c)


def _with_tanh(drive: Node, _: Node) -> tuple[Node]:
    return (tanh(drive),)


def _with_relu(drive: Node, _: Node) -> tuple[Node]:
    return (where(drive <= 0, 0, drive),)


def _lstm(*parts: Node) -> tuple[Node, Node]:
    entry, forget, new, exit, _, cell = parts
    cell = _sigmoid(forget) * cell + _sigmoid(entry) * tanh(new)
    return _sigmoid(exit) * tanh(cell), cell


def _gru(*parts: Node) -> tuple[Node]:
    (reset, update, new), (own_reset, own_update, own_new), old = parts[:3], parts[3:6], parts[6]
    candidate = tanh(new + _sigmoid(reset + own_reset) * own_new)
    return (candidate + _sigmoid(update + own_update) * (old - candidate),)


TANH_RULE = Rule(_with_tanh, gates=1, states=1, is_summed=True)
RELU_RULE = Rule(_with_relu, gates=1, states=1, is_summed=True)
LSTM_RULE = Rule(_lstm, gates=4, states=2, is_summed=True)
GRU_RULE = Rule(_gru, gates=3, states=1, is_summed=False)
