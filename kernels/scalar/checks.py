"""Conditions that a kernel cannot raise an error for, and so reports through a flag."""

from __future__ import annotations

from functools import lru_cache

from gentensor.kernels.errors import Failure
from gentensor.kernels.scalar.graph import Graph, Slot, Step, replay, trace
from gentensor.kernels.scalar.nodes import Node, constant, select
from gentensor.kernels.scalar.scalars import INT64

NO_FAILURE = 2**63 - 1
"""The value of a flag that is clear."""


@lru_cache(maxsize=256)
def without_checks(graph: Graph) -> Graph:
    """The same function, for operands that are known to pass its checks or are checked later."""

    def rule(step: Step, args: list[Node]) -> Node:
        return args[0] if step.op == "checked" else replay(step, args)

    return trace(lambda *inputs: graph.evaluate(rule, inputs), *graph.inputs)


@lru_cache(maxsize=1024)
def with_flag(graph: Graph) -> tuple[Graph, tuple[Failure, ...]]:
    """The graph without `checked` steps, and what those may raise.

    If there are any, the graph gains a last input and a last result. The result is that input
    plus the number of the first check that fails, or else `NO_FAILURE`.
    """
    if "checked" not in graph.ops:
        return graph, ()
    failed: dict[Failure, Node] = {}

    def rule(step: Step, args: list[Node]) -> Node:
        if step.op != "checked":
            return replay(step, args)
        value, holds = args
        failed[step.value] = failed[step.value] | ~holds if step.value in failed else ~holds
        return value

    def flagged(*inputs: list[Node]) -> list[list[Node]]:
        results, (code,) = graph.evaluate(rule, inputs), inputs[-1]
        flag = constant(NO_FAILURE, INT64)
        for number, fails in reversed(list(enumerate(failed.values()))):
            flag = select(fails, code + number, flag)
        return [*results, [flag]]

    return trace(flagged, *graph.inputs, Slot(INT64, 1)), tuple(failed)
