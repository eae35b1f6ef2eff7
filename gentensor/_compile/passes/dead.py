"""Drops the launches, and the results of maps, that nothing goes on to use."""

from __future__ import annotations

import itertools
from collections.abc import Sequence, Set
from functools import lru_cache

from gentensor._compile.steps import Buffer, Launch, Step, buffers_of
from gentensor.kernels.programs.loops import Nest
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.scalar.graph import trace, without_unused_inputs


@lru_cache(maxsize=4096)
def _with_only(program: Map, results: tuple[bool, ...]) -> tuple[Map, tuple[bool, ...]]:
    """The map of some of its results, and which of its inputs that reads."""
    graph = program.function
    fewer = trace(lambda *inputs: itertools.compress(graph(*inputs), results), *graph.inputs)
    used = fewer.used_inputs
    uniform = tuple(place for place, n in enumerate(used) if n in program.uniform)
    is_used = tuple(n in used for n in range(len(graph.inputs)))
    return Map(without_unused_inputs(fewer), uniform), is_used


@lru_cache(maxsize=4096)
def _on_only(nest: Nest, arrays: tuple[bool, ...]) -> Nest:
    return Nest(nest.sizes, tuple(itertools.compress(nest.accesses, arrays)))


def _pruned(step: Launch, results: tuple[bool, ...]) -> Launch:
    if all(results) or not isinstance(step.program, Map):
        return step
    program, is_used = _with_only(step.program, results)
    inputs, outputs = (
        itertools.compress(step.inputs, is_used),
        itertools.compress(step.outputs, results),
    )
    return Launch(program, _on_only(step.nest, is_used + results), tuple(inputs), tuple(outputs))


def without_dead(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    """A write may be to only a part of a buffer, so it never makes an earlier one needless."""
    live, kept = set(lasting), []
    for step in reversed(steps):
        if isinstance(step, Launch):
            results = tuple([operand.buffer in live for operand in step.outputs])
            if not any(results):
                continue
            step = _pruned(step, results)
        else:
            live |= buffers_of(step.outputs)
        live |= buffers_of(step.inputs)
        kept.append(step)
    return kept[::-1]
