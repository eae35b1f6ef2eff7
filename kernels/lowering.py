"""Lowering: wide and compound operations become graphs of machine operations.

Differentiate first, lower second. The limbs of a wide sum are not smooth functions of its
operands: differentiating them would give d(x + y)/dx = 2.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.graph import Graph, Slot, Step, replay, trace
from gentensor.kernels.nodes import Node, apply, bitcast, cast, constant, select
from gentensor.kernels.scalars import FLOAT64, ScalarType, encode, plain, promote


def _choose(condition: Node, first: Any, second: Any) -> Any:
    pairs = zip(first.limbs, second.limbs, strict=True)
    return type(first)(*(select(condition, a, b) for a, b in pairs))


_WIDE: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "neg": operator.neg,
    "abs": abs,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": lambda a, b: ~(a == b),
    "where": _choose,
    "max": lambda a, b: _choose((b < a) | ~(a == a), a, b),
    "min": lambda a, b: _choose((a < b) | ~(a == a), a, b),
    "fma": lambda a, b, c: a * b + c,
    "sqrt": lambda a: a.sqrt(),
    "unit_scale": lambda a: widen(apply("unit_scale", a.limbs[0]), a.scalar_type),
}


def widen(node: Node, type_: ScalarType) -> Any:
    """A plain node as an instance of a wide type's class, with nodes for limbs."""
    if node.type.is_integer and node.type.dtype.itemsize == 8:
        low = node & 0xFFFFFFFF  # Each half is exact in float64.
        return widen(cast(node - low, FLOAT64), type_) + widen(cast(low, FLOAT64), type_)
    limb = plain(type_.dtype)
    rest = cast(node, promote(node.type, limb))
    limbs = [cast(rest, limb)]
    while len(limbs) < type_.limbs:
        if rest.type is limb:
            limbs.append(constant(0, limb))
        else:
            rest = select(abs(limbs[-1]) < np.inf, rest - limbs[-1], 0)
            limbs.append(cast(rest, limb))
    return type_.wide(*limbs)


def _cast_wide(value: Any, type_: ScalarType) -> Any:
    limbs = [value] if isinstance(value, Node) else value.limbs
    if type_.wide:
        return reduce(operator.add, (widen(limb, type_) for limb in limbs))
    if not type_.is_float:
        raise AlgebraError(f"{value.scalar_type} does not convert to {type_}; go through float64")
    wider = promote(type_, limbs[0].type)
    return cast(reduce(operator.add, (cast(limb, wider) for limb in reversed(limbs))), type_)


def _on_limbs(step: Step, args: list[Any]) -> Any:
    if not step.type.wide and all(isinstance(arg, Node) for arg in args):
        return replay(step, args)
    if step.op == "const":
        limb = plain(step.type.dtype)
        return step.type.wide(*(constant(part, limb) for part in encode(step.number, step.type)))
    if step.op == "cast":
        return _cast_wide(args[0], step.type)
    return _WIDE[step.op](*args)


def stored(slot: Slot) -> Slot:
    """A slot as it lies in memory, each wide scalar as its limbs."""
    return Slot(plain(slot.type.dtype), slot.width * slot.type.limbs)


@lru_cache(maxsize=1024)
def expand_wide(graph: Graph) -> Graph:
    """The same function on limbs, by running each wide type's own Python methods."""

    def group(slot: Slot, limbs: list[Node]) -> list[Any]:
        wide, count = slot.type.wide, slot.type.limbs
        if not wide:
            return limbs
        return [wide(*limbs[start : start + count]) for start in range(0, len(limbs), count)]

    def on_limbs(*vectors: list[Node]) -> list[list[Node]]:
        results = graph.evaluate(_on_limbs, list(map(group, graph.inputs, vectors)))
        return [
            [cast(limb, stored(slot).type) for value in result for limb in value.limbs]
            if slot.type.wide
            else result
            for slot, result in zip(graph.outputs, results, strict=True)
        ]

    return trace(on_limbs, *map(stored, graph.inputs))


def _unit_scale(x: Node) -> Node:
    """2 ** -floor(log2(|x|)), kept normal, by negating the exponent's bits."""
    limits = np.finfo(x.type.dtype)
    bits = plain(f"i{x.type.dtype.itemsize}")
    unit, bias = 1 << limits.nmant, limits.maxexp - 1
    exponent = bitcast(x, bits) & (2 * bias + 1) * unit
    exponent = select(exponent < unit, unit, exponent)
    exponent = select(exponent < 2 * bias * unit, exponent, (2 * bias - 1) * unit)
    return bitcast(2 * bias * unit - exponent, x.type)


def _saturate(x: Node, type_: ScalarType) -> Node:
    """A float as an integer. Out of range, each machine's own conversion does something else."""
    limits = np.iinfo(type_.dtype)
    inside = select(x == x, Node("cast", type_, (x,)), 0)
    return select(x >= limits.max + 1, limits.max, select(x <= limits.min, limits.min, inside))


def _simple(step: Step, args: list[Node]) -> Node:
    if step.op in ("max", "min"):
        a, b = args
        ordered = select(a > b if step.op == "max" else a < b, a, b)
        return select(a != a, a, ordered) if step.type.is_float else ordered
    if step.op == "abs" and step.type.is_integer:
        return select(args[0] < 0, -args[0], args[0])
    if step.op == "unit_scale":
        return _unit_scale(args[0])
    if step.op == "cast" and step.type.is_integer and args[0].type.is_float:
        return _saturate(args[0], step.type)
    return replay(step, args)


@lru_cache(maxsize=1024)
def lower(graph: Graph) -> Graph:
    """The graph in the operations that the compiling back ends spell."""
    narrow = expand_wide(graph)
    return trace(lambda *vectors: narrow.evaluate(_simple, vectors), *narrow.inputs)
