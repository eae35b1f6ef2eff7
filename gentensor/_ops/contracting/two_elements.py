"""Recognises an algebra of two elements by its tables, and tells whether a tensor is of those."""

from __future__ import annotations

import operator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import door, memory, tracing
from gentensor._engine.calls import Call
from gentensor._engine.recording import current
from gentensor._engine.tracing import Traced
from gentensor._guard.memory import derived
from gentensor.algebras.protocol.families import identity_element
from gentensor.algebras.protocol.nesting import CHECKED, Layout, layout_for
from gentensor.kernels.lowering.evaluation import evaluate
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.bits import Pair
from gentensor.kernels.programs.loops import Nest, counters
from gentensor.kernels.programs.primitives import Fold
from gentensor.kernels.scalar.graph import Graph, Slot, trace
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import BOOL

_AND, _OR, _EXCLUSIVE_OR = [0, 0, 0, 1], [0, 1, 1, 1], [0, 1, 1, 0]
"""Tables on (zero, zero), (zero, one), (one, zero) and (one, one)."""

_PROBES = (2, 3, 6, 11)

_REFUSALS = (ArithmeticError, TypeError, ValueError)


class TwoElements(NamedTuple):
    """An algebra's zero and one, which its sum and product never leave."""

    pair: Pair
    is_whole: bool
    """Whether its scalar or its constructor allows no other element."""


def _table(operation: Graph, zero: Graph, one: Graph) -> list[int | None]:
    """0 stands for zero, 1 for one, and None for anything else."""
    both = np.stack([evaluate(constant)[0] for constant in (zero, one)])
    (results,) = evaluate(operation, both[[0, 0, 1, 1]], both[[0, 1, 0, 1]])
    numbers = {value: number for number, value in enumerate(both[:, 0].tolist())}
    return [numbers.get(value) for value in results[:, 0].tolist()]


def _is_bit(node: Node) -> bool:
    """Whether the form of an expression shows that it is 0 or 1."""
    if node.type is BOOL:
        return True
    match node.op:
        case "const":
            return node.value in (0, 1)
        case "cast" | "checked":
            return _is_bit(node.args[0])
        case "where":
            return all(map(_is_bit, node.args[1:]))
        case "and":
            return any(map(_is_bit, node.args))
        case "mod" if node.type.is_integer:
            return node.args[1].op == "const" and bool(node.args[1].value == 2)
    return False


def _holds_only_bits(layout: Layout) -> bool:
    with suppress(*_REFUSALS):
        given = Node("input", layout.scalar, value=(0, 0))
        identities = {layout.identity(name)[0].value for name in ("zero", "one")}
        return identities == {0, 1} and _is_bit(*layout.convert(layout.build([given], CHECKED)))
    return False


def _may_have_two(layout: Layout) -> bool:
    """Whether it is worth a look at the data: a few other numbers give nothing new."""
    both = [identity_element(layout.families, name) for name in ("zero", "one")]
    for number in _PROBES:
        with suppress(*_REFUSALS):
            x = layout.example([number])
            if x * x not in [x, *both] and x + both[0] not in both:
                return False
    return True


@derived
def two_elements_under(product: Traced) -> TwoElements | None:
    """None unless the product is `and`, and the sum an `or`, of an algebra's zero and one."""
    (layout,) = product.outputs
    scalar = layout.scalar
    if product.inputs != (layout, layout) or layout.width > 1 or scalar.objects or scalar.wide:
        return None
    try:
        zero, one = (
            trace(lambda: [layout.identity("zero")]),
            trace(lambda: [layout.identity("one")]),
        )
        add = tracing.trace_once(operator.add, (layout, layout))
        sums, products = (_table(traced.graph, zero, one) for traced in (add, product))
    except _REFUSALS:
        return None
    if add.outputs != (layout,) or add.checks or product.checks:
        return None
    if products != _AND or sums not in (_OR, _EXCLUSIVE_OR):
        return None
    is_whole = _holds_only_bits(layout)
    if not (is_whole or _may_have_two(layout)):
        return None

    def is_one(x: list[Node]) -> list[list[Node]]:
        """Shared memory may hold a number that is not reduced, which counts as `*` counts it."""
        ((reduced,),) = product.graph(x, *one())
        return [[reduced != zero()[0][0]]]

    pair = Pair(zero, one, trace(is_one, layout.slot), sums == _EXCLUSIVE_OR)
    return TwoElements(pair, is_whole)


@lru_cache(maxsize=64)
def _finding_others(pair: Pair) -> Fold:
    def is_other(x: list[Node]) -> list[list[Node]]:
        return [[(x[0] != pair.zero()[0][0]) & (x[0] != pair.one()[0][0])]]

    return Fold(trace(is_other, *pair.zero.outputs), recipes.real_addition(Slot(BOOL, 1)))


def are_all(elements: TwoElements, t: Tensor) -> bool:
    """Whether a tensor is known to hold no others. The data is asked only where that is no wait."""
    if elements.is_whole:
        return True
    if not t._device.is_host or current.recorder is not None:
        return False
    found = memory.empty((), layout_for((), BOOL), t._device)
    nest = Nest(t.shape, (tuple(counters(t.ndim)), ()))
    door.submit(Call(_finding_others(elements.pair), nest, (t,), (found,)))
    return not door.on_host(found).any()
