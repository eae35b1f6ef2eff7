"""Exact expansion of a graph into polynomials, which decides identities between them."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from fractions import Fraction
from itertools import accumulate, chain, product
from typing import TypeAlias

from gentensor.kernels.scalar.graph import Graph, Step

Polynomial: TypeAlias = dict[tuple[int, ...], Fraction | int]
"""A non-zero coefficient for each monomial, which is a sorted tuple of variables."""

_MOST_TERMS = 200_000


class _NotPolynomialError(Exception):
    pass


def _sum(first: Polynomial, second: Polynomial, sign: int = 1) -> Polynomial:
    total = dict(first)
    for monomial, coefficient in second.items():
        total[monomial] = total.get(monomial, 0) + sign * coefficient
        if not total[monomial]:
            del total[monomial]
    return total


def _product(first: Polynomial, second: Polynomial) -> Polynomial:
    if len(first) * len(second) > _MOST_TERMS:
        raise _NotPolynomialError
    total: Polynomial = defaultdict(int)
    for left, a in first.items():
        for right, b in second.items():
            total[tuple(sorted(left + right))] += a * b
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _expand(step: Step, args: list[Polynomial]) -> Polynomial:
    match step.op:
        case "const" if isinstance(step.value, Fraction):
            return (
                {(): int(step.value) if step.value.denominator == 1 else step.value}
                if step.value
                else {}
            )
        case "add":
            return _sum(args[0], args[1])
        case "sub":
            return _sum(args[0], args[1], -1)
        case "neg":
            return _sum({}, args[0], -1)
        case "mul":
            return _product(args[0], args[1])
        case "fma":
            return _sum(_product(args[0], args[1]), args[2])
        case "div" if list(args[1]) == [()]:
            return _product(args[0], {(): Fraction(1, args[1][()])})
        case "cast" if step.type.is_float:
            return args[0]
    raise _NotPolynomialError


def expand(graph: Graph) -> list[list[Polynomial]] | None:
    """The results as polynomials in the inputs. None if they are not, or are too long to expand.

    The variables number the components of all inputs in turn.
    """
    starts = [0, *accumulate(slot.width for slot in graph.inputs)]
    uses = Counter(chain(*(step.args for step in graph.steps), *graph.results))
    values: dict[int, Polynomial] = {}
    try:
        for index, step in enumerate(graph.steps):
            if step.op == "input":
                values[index] = {(starts[step.value[0]] + step.value[1],): 1}
                continue
            values[index] = _expand(step, [values[arg] for arg in step.args])
            for arg in step.args:  # The partial sums of a large product would fill the memory.
                uses[arg] -= 1
                if not uses[arg]:
                    del values[arg]
    except _NotPolynomialError:
        return None
    return [[values[index] for index in result] for result in graph.results]


def where_unequal(first: Polynomial, second: Polynomial) -> dict[int, int]:
    """Small values for as few variables as possible, the rest being 0, at which the two differ.

    A polynomial of degree d that is not zero cannot vanish on a whole grid of d + 1 values a side.
    """
    difference = _sum(first, second, -1)
    used = set(min(difference, key=lambda monomial: (len(set(monomial)), monomial)))
    terms = {monomial: c for monomial, c in difference.items() if used.issuperset(monomial)}
    grid = product(range(1, max(map(len, terms)) + 2), repeat=len(used))
    points = (dict(zip(sorted(used), values, strict=True)) for values in grid)
    return next(
        point
        for point in points
        if sum(c * math.prod(point[n] for n in monomial) for monomial, c in terms.items())
    )
