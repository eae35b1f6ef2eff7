"""Derivatives that a formula does not have, marked so that they come out as NaN.

A *doubt* is a traced 0. Its derivative is NaN along some directions, and 0 along all others.
Doubts add, and `gt.where` chooses among them.
"""

import math
from collections.abc import Iterable, Sequence

from gentensor.algebras import protocol as gt
from gentensor.algebras.toolkit import Node, Value, as_traced, with_rule


def both(a: Node, b: Node) -> Node:
    """A product that is 0 if a factor is, and else NaN. Of two doubts, it doubts second orders."""
    value: Node = gt.where((a == 0) | (b == 0), as_traced(0, like=a), math.nan)
    return with_rule(value, _rule_for_both, a, b)


def _rule_for_both(g: Node, a: Node, b: Node) -> list[Node]:
    return [both(g, b), both(a, g)]


def _unless_zero(g: Node) -> Node:
    return both(g, as_traced(1, like=g))


def _rule_for_doubt(g: Node, *args: Node) -> list[Node]:
    return [_unless_zero(g)] * len(args)


def doubt(like: Value, values: Iterable[Value]) -> Node:
    """The doubt of every direction that changes one of these values."""
    return with_rule(as_traced(0, like=like), _rule_for_doubt, *map(as_traced, values))


def _any_function(*args: Node) -> Node:
    """It stands for a function of which no derivative is known to be 0."""
    return with_rule(as_traced(1, like=args[0]), _rule_for_any_function, *args)


def _rule_for_any_function(g: Node, *args: Node) -> list[Node]:
    return [both(g, _any_function(*args))] * len(args)


def _rule_for_doubted(g: Node, value: Node, mark: Node) -> list[Node]:
    return [g, _unless_zero(g)]  # In a plain sum, the gradients of two results could cancel.


def doubted(results: Iterable[Node], mark: Node, inputs: Sequence[Node]) -> list[Node]:
    """The results, with NaN for each derivative that is in doubt, and for all of its own."""
    mark = both(mark, _any_function(*inputs))
    return [with_rule(result, _rule_for_doubted, result, mark) for result in results]
