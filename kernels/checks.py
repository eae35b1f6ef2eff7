"""Conditions that a kernel cannot raise an error for, and so hands back as extra results."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from gentensor.kernels.errors import Failure
from gentensor.kernels.graph import Graph, Step, replay, trace
from gentensor.kernels.nodes import Node


@lru_cache(maxsize=1024)
def with_flags(graph: Graph) -> tuple[Graph, tuple[Failure, ...]]:
    """The graph without `checked` steps, and with a last result that says where each fails."""
    if "checked" not in graph.ops:
        return graph, ()
    flags: dict[Failure, Node] = {}

    def rule(step: Step, args: list[Any]) -> Any:
        if step.op != "checked":
            return replay(step, args)
        value, holds = args
        flags[step.value] = flags[step.value] | ~holds if step.value in flags else ~holds
        return value

    flagged = trace(lambda *x: [*graph.evaluate(rule, x), flags.values()], *graph.inputs)
    return flagged, tuple(flags)
