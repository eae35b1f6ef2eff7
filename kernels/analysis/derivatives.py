"""Differentiation of scalar graphs, backward and forward, from one table of rules."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import NamedTuple

from gentensor.kernels.scalar.constants import natural_logarithm, root_of_pi
from gentensor.kernels.scalar.graph import Graph, Step, replay
from gentensor.kernels.scalar.nodes import Node, apply, cast, constant, select


def with_rule(value: Node, rule: Callable[..., Sequence[Node | None]], *args: Node) -> Node:
    """`value`, differentiated by a rule and not by the steps that compute it.

    `rule(g, *args)` gives g times the partial derivative by each argument, or None. That is
    differentiated in turn, for higher orders. Rules must be hashable, and like rules equal.
    """
    return Node("ruled", value.type, (value, *args), rule)


def _passing_on(g: Node, *args: Node) -> list[Node]:
    return [g] * len(args)


def with_gradient_of(value: Node, other: Node) -> Node:
    """`value`, differentiated as if it were `other`."""
    return with_rule(value, _passing_on, other)


def without_gradient(value: Node) -> Node:
    """`value`, which counts as a constant."""
    return with_rule(value, _passing_on)


def _pow_rule(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    by_base = g * apply("times_zero", b, apply("pow", a, b - 1))
    return by_base, select((a == 0) & (b >= 0), 0, g * y * apply("log", a))


def _atan2_rule(g: Node, y: Node, a: Node, b: Node) -> tuple[Node, Node]:
    scale = apply("unit_scale", apply("max", abs(a), abs(b)))
    a, b = a * scale, b * scale
    square = select((a == 0) & (b == 0), 1, a * a + b * b)
    return g * (b / square) * scale, g * (-a / square) * scale


def _sech(a: Node) -> Node:
    small = apply("exp", -abs(a))
    return with_rule(2 * small / (1 + small * small), _sech_rule, a)


def _sech_rule(g: Node, a: Node) -> tuple[Node]:
    return (-g * apply("tanh", a) * _sech(a),)


def _tanh_rule(g: Node, y: Node, a: Node) -> tuple[Node]:
    """Not 1 - y * y, which loses every digit in the tails."""
    sech = _sech(a)
    return (select(sech == 0, 0, g * sech * sech),)


def _asinh_rule(g: Node, y: Node, a: Node) -> tuple[Node]:
    scale = apply("unit_scale", apply("max", abs(a), 1))
    return (g * scale / apply("sqrt", (a * scale) ** 2 + scale * scale),)


_END_OF_THE_BELL = 30
"""Beyond this size, exp(-a * a) is 0 in every scalar."""


def _erf_rule(g: Node, y: Node, a: Node) -> tuple[Node]:
    """The choice keeps higher derivatives from being 0 times an infinity."""
    slope = constant(2 / root_of_pi(), a.type) * apply("exp", -a * a)
    return (select(abs(a) > _END_OF_THE_BELL, 0, g * slope),)


def _log(n: int, like: Node) -> Node:
    return constant(natural_logarithm(n), like.type)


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
    "limb": lambda g, y, a: (None,),
    "of_limbs": lambda g, y, *limbs: (None,) * len(limbs),
    "rint": lambda g, y, a: (None,),
    "next_up": lambda g, y, a: (g,),
    "checked": lambda g, y, a, holds: (g, None),
    "times_zero": lambda g, y, a, b: (apply("times_zero", g, b), apply("times_zero", a, g)),
    "exp": lambda g, y, a: (g * y,),
    "log": lambda g, y, a: (g / a,),
    "log1p": lambda g, y, a: (g / (1 + a),),
    "pow": _pow_rule,
    "sin": lambda g, y, a: (g * apply("cos", a),),
    "cos": lambda g, y, a: (-g * apply("sin", a),),
    "tan": lambda g, y, a: (g * (1 + y * y),),
    "atan2": _atan2_rule,
    "sinh": lambda g, y, a: (g * apply("cosh", a),),
    "cosh": lambda g, y, a: (g * apply("sinh", a),),
    "tanh": _tanh_rule,
    "exp2": lambda g, y, a: (g * _log(2, a) * y,),
    "expm1": lambda g, y, a: (g * apply("exp", a),),
    "log2": lambda g, y, a: (g / a / _log(2, a),),
    "log10": lambda g, y, a: (g / a / _log(10, a),),
    "cbrt": lambda g, y, a: (g / (3 * y * y),),
    "asin": lambda g, y, a: (g / apply("sqrt", (1 - a) * (1 + a)),),
    "acos": lambda g, y, a: (-g / apply("sqrt", (1 - a) * (1 + a)),),
    "asinh": _asinh_rule,
    "acosh": lambda g, y, a: (g / apply("sqrt", a - 1) / apply("sqrt", a + 1),),
    "atanh": lambda g, y, a: (g / ((1 - a) * (1 + a)),),
    "erf": _erf_rule,
    "floordiv": lambda g, y, a, b: (None, None),
    "mod": lambda g, y, a, b: (g, -g * (a // b)),
}


def _shares(step: Step, g: Node, result: Node, args: Sequence[Node]) -> Sequence[Node | None]:
    if step.op == "ruled":
        return [None, *step.value(g, *args[1:])]
    return _RULES[step.op](g, result, *args)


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
    vanishes: Node | None = None
    """Where it is known to be 0, and is carried only for the sake of its own derivative."""

    def masked(self) -> Node:
        value = self.value
        if self.vanishes is not None:
            value = select(self.vanishes & (value != value), 0, value)
        return value if self.guard is None else select(self.guard, value, 0)


def _total(parts: list[_Cotangent]) -> _Cotangent:
    guards = list({id(part.guard): part.guard for part in parts}.values())
    zeros = list({id(part.vanishes): part.vanishes for part in parts}.values())
    vanishes = None if any(zero is None for zero in zeros) else reduce(operator.and_, zeros)
    if len(guards) == 1:
        values = (part._replace(guard=None).masked() for part in parts)
        return _Cotangent(reduce(operator.add, values), guards[0], vanishes)
    always = any(guard is None for guard in guards)
    value = reduce(operator.add, (part.masked() for part in parts))
    return _Cotangent(value, None if always else reduce(operator.or_, guards), vanishes)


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
        shares = _shares(step, total.value, nodes[index], [nodes[arg] for arg in step.args])
        # The components of one `where` share a condition, and so get the very same guards.
        deciding = step.args[:1] * 3 if step.op == "where" else step.args
        guards = chosen(step.op, *deciding) if step.op in _CHOSEN else [None] * len(shares)
        for place, (arg, share, guard) in enumerate(zip(step.args, shares, guards, strict=True)):
            if total.guard is not None:
                guard = total.guard if guard is None else total.guard & guard
            if share is not None:
                vanishes = total.vanishes
                if (step.op, place) == ("times_zero", 1):
                    vanishes = nodes[step.args[0]] == 0
                parts[arg].append(_Cotangent(share, guard, vanishes))
    return gradients


def push_forward(
    graph: Graph, inputs: Sequence[Sequence[Node]], tangents: Sequence[Sequence[Node]]
) -> list[list[Node]]:
    """The derivative of each result along `tangents`, which are given for the first inputs.

    A rule multiplies by a partial derivative, so it serves in this direction too.
    """
    nodes = graph.values(replay, inputs)
    found: dict[int, Node] = {}
    for index, step in enumerate(graph.steps):
        if step.op == "input" and step.value[0] < len(tangents):
            found[index] = tangents[step.value[0]][step.value[1]]
        if not step.type.is_float or not found.keys() & step.args:
            continue
        args = [nodes[arg] for arg in step.args]
        guards = _CHOSEN[step.op](*args) if step.op in _CHOSEN else [None] * len(args)
        parts = []
        for place, arg in enumerate(step.args):
            if arg in found and (step.op, place) != ("ruled", 0):
                rule = _shares(step, found[arg], nodes[index], args)
                share = cast(found[arg], step.type) if step.op == "cast" else rule[place]
                parts += [] if share is None else [_Cotangent(share, guards[place]).masked()]
        if parts:
            found[index] = reduce(operator.add, parts)
    return [
        [found.get(index, constant(0, nodes[index].type)) for index in result]
        for result in graph.results
    ]
