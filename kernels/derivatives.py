"""Reverse-mode differentiation of scalar graphs, from one table of rules."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

from gentensor.kernels.graph import Graph, replay
from gentensor.kernels.nodes import Node, cast, constant, select

# For each operation: (cotangent, result, *arguments) -> a cotangent for each argument.
_RULES: dict[str, Callable[..., Sequence[Node | None]]] = {
    "add": lambda g, y, a, b: (g, g),
    "sub": lambda g, y, a, b: (g, -g),
    "mul": lambda g, y, a, b: (g * b, g * a),
    "div": lambda g, y, a, b: (g / b, -(g / b) * y),
    "fma": lambda g, y, a, b, c: (g * b, g * a, g),
    "neg": lambda g, y, a: (-g,),
    "abs": lambda g, y, a: (select(a == 0, 0, select(a < 0, -g, g)),),
    "sqrt": lambda g, y, a: (g / (y + y),),
    "max": lambda g, y, a, b: (select(a == b, g * 0.5, g),) * 2,
    "min": lambda g, y, a, b: (select(a == b, g * 0.5, g),) * 2,
    "where": lambda g, y, condition, a, b: (None, g, g),
    "cast": lambda g, y, a: (cast(g, a.type) if a.type.is_float else None,),
    "unit_scale": lambda g, y, a: (None,),
    "bitcast": lambda g, y, a: (None,),
}

# For operations that choose: the condition under which each argument is the one chosen.
_CHOSEN: dict[str, Callable[..., Sequence[Node | None]]] = {
    "where": lambda condition, a, b: (None, condition, ~condition),
    "max": lambda a, b: (~(a < b), ~(b < a)),
    "min": lambda a, b: (~(b < a), ~(a < b)),
}


class _Cotangent(NamedTuple):
    """A cotangent that counts only where `guard` holds.

    A zero in place of the guard would not do: it becomes NaN on meeting an unused infinity.
    """

    value: Node
    guard: Node | None

    def masked(self) -> Node:
        return self.value if self.guard is None else select(self.guard, self.value, 0)


def _total(parts: list[_Cotangent]) -> _Cotangent:
    guards = list({id(part.guard): part.guard for part in parts}.values())
    if len(guards) == 1:
        return _Cotangent(reduce(operator.add, (part.value for part in parts)), guards[0])
    always = any(guard is None for guard in guards)
    value = reduce(operator.add, (part.masked() for part in parts))
    return _Cotangent(value, None if always else reduce(operator.or_, guards))


def pull_back(
    graph: Graph, inputs: Sequence[Sequence[Node]], cotangents: Sequence[Sequence[Node] | None]
) -> list[list[Node]]:
    """The gradient of each input, given the cotangent (or None) of each result.

    Where every cotangent is zero, a NaN gradient becomes zero: the results went unused, as in
    the other arm of a later `where`. Other values pass, so second derivatives stay right.
    """
    nodes = graph.values(replay, inputs)
    parts: defaultdict[int, list[_Cotangent]] = defaultdict(list)
    seeds: list[Node] = []
    for result, vector in zip(graph.results, cotangents, strict=True):
        for index, seed in zip(result, vector or (), strict=False):
            parts[index].append(_Cotangent(seed, None))
            seeds.append(seed)
    unused = reduce(operator.and_, (seed == 0 for seed in seeds))

    @cache
    def chosen(op: str, *deciding: int) -> Sequence[Node | None]:
        return _CHOSEN[op](*(nodes[index] for index in deciding))

    gradients = [[constant(0, slot.type)] * slot.width for slot in graph.inputs]
    for index, step in reversed(list(enumerate(graph.steps))):
        if index not in parts or not step.type.is_float or step.op == "const":
            continue
        total = _total(parts.pop(index))
        if step.op == "input":
            value = total.masked()
            if not any(value is seed for seed in seeds):
                value = select(unused & (value != value), 0, value)
            gradients[step.value[0]][step.value[1]] = value
            continue
        shares = _RULES[step.op](total.value, nodes[index], *(nodes[arg] for arg in step.args))
        # The components of one `where` share a condition, and so get the very same guards.
        deciding = step.args[:1] * 3 if step.op == "where" else step.args
        guards = chosen(step.op, *deciding) if step.op in _CHOSEN else [None] * len(shares)
        for arg, share, guard in zip(step.args, shares, guards, strict=True):
            if total.guard is not None:
                guard = total.guard if guard is None else total.guard & guard
            if share is not None:
                parts[arg].append(_Cotangent(share, guard))
    return gradients
