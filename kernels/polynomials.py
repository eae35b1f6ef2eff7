"""Exact expansion of a graph into polynomials, which decides identities between them."""

from __future__ import annotations

from collections import defaultdict
from fractions import Fraction
from itertools import count
from typing import TypeAlias

from gentensor.kernels.graph import Graph, Step

Polynomial: TypeAlias = dict[tuple[int, ...], Fraction]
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
    total: Polynomial = defaultdict(Fraction)
    for left, a in first.items():
        for right, b in second.items():
            total[tuple(sorted(left + right))] += a * b
    return {monomial: coefficient for monomial, coefficient in total.items() if coefficient}


def _expand(step: Step, args: list[Polynomial]) -> Polynomial:
    match step.op:
        case "const" if isinstance(step.value, Fraction):
            return {(): step.value} if step.value else {}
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
            return _product(args[0], {(): 1 / args[1][()]})
        case "cast" if step.type.is_float:
            return args[0]
    raise _NotPolynomialError


def expand(graph: Graph) -> list[list[Polynomial]] | None:
    """The results as polynomials in the inputs. None if they are not, or are too long to expand."""
    numbers = count()
    variables: list[list[Polynomial]] = [
        [{(next(numbers),): Fraction(1)} for _ in range(slot.width)] for slot in graph.inputs
    ]
    try:
        return graph.evaluate(_expand, variables)
    except _NotPolynomialError:
        return None
