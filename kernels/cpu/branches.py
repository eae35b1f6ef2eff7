"""Finds the steps of a graph that serve only one arm of a `where`.

Vector code can skip such an arm whenever none of its lanes takes it. So a rare case, such as the
sine of a huge angle, costs nothing until it occurs.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gentensor.kernels.scalar.graph import Graph

_LEAST_STEPS = 24
"""A shorter arm costs less than a branch that is hard to predict."""

_LEAST_STEPS_AGAIN = 4
"""A second branch on the same condition is easy to predict."""

_DEEPEST = 12

Guard: TypeAlias = tuple[tuple[int, bool], ...]
"""Conditions, by their steps, and what each must be, from the outermost to the innermost."""


class Branch(NamedTuple):
    """Steps that matter only where `condition == holds`. Those in `results` are used outside."""

    condition: int
    holds: bool
    body: Schedule
    results: list[int]


Schedule: TypeAlias = list[int | Branch]


def _shared(first: Guard, second: Guard) -> Guard:
    while first != second[: len(first)]:
        first = first[:-1]
    return first


def _guards(graph: Graph) -> dict[int, Guard]:
    """For each step, what all of its uses have in common."""
    guards: dict[int, Guard] = {index: () for result in graph.results for index in result}
    for index, step in reversed(list(enumerate(graph.steps))):
        for place, arg in enumerate(step.args):
            guard = guards[index] if graph.steps[arg].args else ()
            if step.op == "where" and place and graph.steps[arg].args and len(guard) < _DEEPEST:
                guard += ((step.args[0], place == 1),)
            guards[arg] = _shared(guard, guards.get(arg, guard))
    return guards


@lru_cache(maxsize=1024)
def schedule(graph: Graph) -> Schedule:
    """The steps in an order to compute them, with each long arm as a branch before its `where`."""
    if "where" not in graph.ops:
        return [*range(len(graph.steps))]
    guards, done = _guards(graph), set[int]()
    users: list[list[int]] = [[] for _ in graph.steps]
    for index, step in enumerate(graph.steps):
        for arg in step.args:
            users[arg].append(index)

    def missing(target: int) -> set[int]:
        found, pending = set(), [target]
        while pending:
            if (index := pending.pop()) not in done and index not in found:
                found.add(index)
                pending += graph.steps[index].args
        return found

    branched = set[tuple[int, bool]]()

    def arrange(steps: Iterable[int], guard: Guard) -> Schedule:
        order: Schedule = []
        for index in sorted(index for index in steps if guards[index] == guard):
            step = graph.steps[index]
            for holds, arm in zip((True, False), step.args[1:], strict=False):
                if step.op == "where" and (inside := missing(arm)):
                    body = arrange(inside, guards[arm])
                    used = sorted(n for n in inside if not inside.issuperset(users[n]))
                    # A divisor from an arm that was skipped is 0, and would trap.
                    divides = any(graph.steps[n].op == "quot" for n in inside)
                    choice = step.args[0], holds
                    least = _LEAST_STEPS_AGAIN if choice in branched else _LEAST_STEPS
                    if divides or len(inside) >= least:
                        branched.add(choice)
                        order.append(Branch(*choice, body, used))
                    else:
                        order += body
            order.append(index)
            done.add(index)
        return order

    return arrange(range(len(graph.steps)), ())
