"""The rule of a recurrent layer, and the one map that a step takes each way."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple, TypeVar

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import tracing
from gentensor._engine.tracing import Traced
from gentensor._ops.elementwise import mapping
from gentensor._ops.shaping import shapes
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import Node, select

T = TypeVar("T")


class Rule(NamedTuple):
    """`function` gives one component of each of the next states.

    It takes that component of each gate of each *drive*, and then of each state. The drives are
    the input's affine map and the first state's, or if the rule `is_summed`, only their sum.
    If the rule `is_masked`, one more number follows, which is 0 in a padded step.
    """

    function: Callable[..., tuple[Node, ...]]
    gates: int
    states: int
    is_summed: bool
    is_masked: bool = False

    @property
    def drives(self) -> int:
        return 1 if self.is_summed else 2

    def traced(self, real: Layout) -> Traced:
        count = self.drives * self.gates + self.states + self.is_masked
        return tracing.trace_once(self.function, (real,) * count)


@cache
def masked(rule: Rule) -> Rule:
    """The rule that leaves the states as they are in a padded step."""

    def function(*parts: Node) -> tuple[Node, ...]:
        *given, mask = parts
        pairs = zip(rule.function(*given), given[-rule.states :], strict=True)
        is_real_step = mask != 0
        return tuple(select(is_real_step, new, old) for new, old in pairs)

    function.__name__ = rule.function.__name__
    return rule._replace(function=function, is_masked=True)


def next_states(
    rule: Rule, drives: Sequence[Tensor], states: Sequence[Tensor], mask: Tensor | None = None
) -> list[Tensor]:
    """One step, as a recorded map. A rule that `is_masked` needs the `mask` of shape `(batch,)`."""
    parts = [part for drive in drives for part in shapes.split(drive, rule.gates, -1)]
    reals = [t.components for t in (*parts, *states)]
    if mask is not None:
        reals.append(views.index(mask, (..., *[None] * (reals[0].ndim - 1))))
    results = mapping.apply_for_several(rule.function, reals)
    return [views.from_components(y, drives[0]._layout.over(y._layout.scalar)) for y in results]


def _in_runs(items: Sequence[T], *lengths: int) -> list[list[T]]:
    rest = iter(items)
    return [[next(rest) for _ in range(length)] for length in lengths]


def _on_reals(name: str, function: Callable[..., list[Node]], real: Layout, count: int) -> Traced:
    def on_vectors(*vectors: list[Node]) -> list[list[Node]]:
        return [[result] for result in function([node for (node,) in vectors])]

    graph = graphs.trace(on_vectors, *[real.slot] * count)
    return tracing.of_graph(name, graph, [real] * count, *[real] * len(graph.outputs))


@lru_cache(maxsize=256)
def going_forward(rule: Rule, traced: Traced) -> Traced:
    """From the gates of both products and of the biases, and the states, to drives and states.

    A mask comes after the states, here and going back.
    """
    lengths = rule.gates, rule.gates, rule.drives * rule.gates, rule.states + rule.is_masked

    def step(operands: list[Node]) -> list[Node]:
        given, hidden, biases, states = _in_runs(operands, *lengths)
        products = map(operator.add, given, hidden) if rule.is_summed else [*given, *hidden]
        drives = list(map(operator.add, products, biases))
        return drives + [state for (state,) in traced.graph(*([x] for x in drives + states))]

    return _on_reals(traced.name, step, traced.inputs[0], sum(lengths))


@lru_cache(maxsize=256)
def going_back(rule: Rule, traced: Traced) -> Traced:
    """From a step's drives and states, and the cotangents of its results, to their gradients.

    Each result has a cotangent from the next step's gates. Two more follow those for the first
    result: one from the next step's product, and one from outside.
    """
    lengths = len(traced.inputs), rule.states, 2

    def step(operands: list[Node]) -> list[Node]:
        known, cotangents, (from_product, from_outside) = _in_runs(operands, *lengths)
        cotangents[0] = cotangents[0] + from_product + from_outside
        found = pull_back(traced.graph, [[x] for x in known], [[g] for g in cotangents])
        return [gradient for (gradient,) in found[: len(found) - rule.is_masked]]

    return _on_reals(f"gradient of {traced.name}", step, traced.inputs[0], sum(lengths))
