"""Lowering: wide and compound operations become graphs of machine operations.

Differentiate first, lower second. The limbs of a wide sum are not smooth functions of its
operands: differentiating them would give d(x + y)/dx = 2.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import lru_cache, partial, reduce
from typing import Any, ClassVar, Protocol

import numpy as np

from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering import halves
from gentensor.kernels.lowering.activations import IN_FLOAT32
from gentensor.kernels.lowering.elementary import approximate, rounded
from gentensor.kernels.lowering.long_division import floor_divmod
from gentensor.kernels.scalar.graph import (
    Graph,
    Slot,
    Step,
    check_length,
    replay,
    trace,
    without_rules,
)
from gentensor.kernels.scalar.nodes import ELEMENTARY, Node, apply, bitcast, cast, constant, select
from gentensor.kernels.scalar.scalars import (
    FLOAT32,
    FLOAT64,
    INT64,
    ScalarType,
    encode,
    plain,
    promote,
)


class Wide(Protocol):
    """An instance of a wide type's class, with nodes for limbs."""

    scalar_type: ClassVar[ScalarType]

    def __init__(self, *limbs: Node) -> None: ...
    @property
    def limbs(self) -> tuple[Node, ...]: ...
    def __add__(self, other: Wide | float, /) -> Wide: ...
    def __sub__(self, other: Wide | float, /) -> Wide: ...
    def __mul__(self, other: Wide | float, /) -> Wide: ...
    def __truediv__(self, other: Wide | float, /) -> Wide: ...
    def __eq__(self, other: object, /) -> Node: ...  # type: ignore[override]
    def __neg__(self) -> Wide: ...
    def __abs__(self) -> Wide: ...
    def __lt__(self, other: Wide | float, /) -> Node: ...
    def __le__(self, other: Wide | float, /) -> Node: ...
    def __gt__(self, other: Wide | float, /) -> Node: ...
    def __ge__(self, other: Wide | float, /) -> Node: ...


def _check_size(graph: Graph) -> Graph:
    check_length(graph.steps)
    return graph


def _wide_rint(a: Wide) -> Wide:
    """Each limb rounded, which is out by one if a later limb breaks a tie in an earlier one."""
    near = reduce(operator.add, (widen(apply("rint", limb), a.scalar_type) for limb in a.limbs))
    near = _choose(a - near > 0.5, near + 1, _choose(a - near < -0.5, near - 1, near))
    return _choose(near == 0, widen(a.limbs[0] * 0, a.scalar_type), near)


def _wide_floor(a: Wide) -> Wide:
    near = _wide_rint(a)
    return _choose(near > a, near - 1, near)


def _wide_divmod(a: Wide, b: Wide) -> tuple[Wide, Wide]:
    """`//` and `%` as NumPy has them for floats: exact, and then rounded."""
    type_, a_head, b_head = a.scalar_type, a.limbs[0], b.limbs[0]
    quotient, rest = (type_.wide(*rounded(x, type_)) for x in floor_divmod(type_, a.limbs, b.limbs))
    by_infinity, wraps = abs(b_head) == np.inf, (a_head != 0) & ((a_head < 0) ^ (b_head < 0))
    quotient = _choose(by_infinity, widen(-cast(wraps, a_head.type), type_), quotient)
    rest = _choose(by_infinity, _choose(wraps, b, a), rest)
    quotient = _choose(quotient == 0, widen(a_head * 0 / b_head, type_), quotient)
    rest = _choose(rest == 0, widen(0 / b_head, type_), rest)
    undefined = widen(constant(np.nan, a_head.type), type_)
    is_defined = (abs(a_head) < np.inf) & (abs(b_head) > 0)
    overflows = (b_head == 0) | (is_defined & ~(abs(quotient.limbs[0]) < np.inf))
    quotient = _choose(overflows, a / b, _choose(is_defined, quotient, undefined))
    return quotient, _choose(is_defined, rest, undefined)


def _wide_pow(x: Wide, y: Wide) -> Wide:
    """A whole power is also multiplied out, so that it is exact wherever the type can hold it."""
    type_ = x.scalar_type
    near = type_.wide(*approximate("pow", type_, x.limbs, y.limbs))
    one, rest = widen(constant(1, x.limbs[0].type), type_), abs(y.limbs[0])
    product = one
    for bit in reversed(range(np.finfo(type_.dtype).maxexp.bit_length())):
        is_set = rest >= 2**bit
        rest = select(is_set, rest - 2**bit, rest)
        product = product * product * _choose(is_set, x, one)
    product = _choose(y < 0, one / product, product)
    # So near the polynomial's value, the product is as accurate as that even where it is not exact.
    agrees = abs((product - near).limbs[0]) < abs(near.limbs[0]) * (type_.epsilon / 8)
    return _choose((rest == 0) & (y.limbs[1] == 0) & agrees, product, near)


def _choose(condition: Node, first: Wide, second: Wide) -> Wide:
    pairs = zip(first.limbs, second.limbs, strict=True)
    return type(first)(*(select(condition, a, b) for a, b in pairs))


_WIDE: dict[str, Callable[..., Wide | Node]] = {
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
    "plus_product": lambda total, a, b: total.plus_product(a, b),
    "settled": lambda total: total.settled(),
    "sqrt": lambda a: a.sqrt(),
    "rint": _wide_rint,
    "floordiv": lambda a, b: _wide_divmod(a, b)[0],
    "mod": lambda a, b: _wide_divmod(a, b)[1],
    "pow": _wide_pow,
    "times_zero": lambda a, b: _choose(a == 0, a, a * b),
    "unit_scale": lambda a: widen(apply("unit_scale", a.limbs[0]), a.scalar_type),
}


def widen(node: Node, type_: ScalarType) -> Wide:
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
    wide: type[Wide] = type_.wide
    return wide(*limbs)


def _wide_to_integer(value: Wide, type_: ScalarType) -> Node:
    """Toward zero, and saturating, as for a plain float."""
    limits, whole = np.iinfo(type_.dtype), _wide_floor(abs(value))
    whole = _choose(value < 0, -whole, whole)
    # The head may be 2 ** 63 or 2 ** 64 where the sum is less, so the limbs add modulo 2 ** 64.
    parts = []
    for limb in whole.limbs:
        size = cast(select(abs(limb) < 2.0**64, abs(limb), 0), plain(np.uint64))
        parts.append(select(limb < 0, 0 - size, size))
    inside = cast(reduce(operator.add, parts), type_)
    below = select(value <= limits.min, limits.min, select(value == value, inside, 0))
    return select(value >= limits.max, limits.max, below)


def _rounded_to_odd(head: Node, tail: Node) -> Node:
    """The odd neighbour of an inexact sum, which a narrower float rounds as it would the sum."""
    bits = bitcast(head, INT64)
    toward_zero = select((tail < 0) == (head < 0), bits, bits - 1)
    return select(tail == 0, head, bitcast(toward_zero | 1, FLOAT64))


def _cast_wide(value: Wide | Node, type_: ScalarType) -> Wide | Node:
    if isinstance(value, Node):
        return widen(value, type_)
    limbs = list(value.limbs)
    limbs[1:] = [select(limb == 0, -0.0, limb) for limb in limbs[1:]]  # Only that adds to -0.0.
    if type_.wide:
        return reduce(operator.add, (widen(limb, type_) for limb in limbs))
    if not type_.is_float:
        return _wide_to_integer(value, type_)
    if type_.is_half:
        return cast(_rounded_to_odd(*(cast(limb, FLOAT64) for limb in limbs[:2])), type_)
    wider = promote(type_, limbs[0].type)
    if wider is not type_:
        return cast(_rounded_to_odd(*limbs[:2]), type_)
    return cast(reduce(operator.add, (cast(limb, wider) for limb in reversed(limbs))), type_)


def _on_limbs(step: Step, args: list[Any]) -> Any:
    if not step.type.wide and all(isinstance(arg, Node) for arg in args):
        return replay(step, args)
    if step.op == "const":
        limb = plain(step.type.dtype)
        return step.type.wide(*(constant(part, limb) for part in encode(step.number, step.type)))
    if step.op == "cast":
        return _cast_wide(args[0], step.type)
    if step.op == "limb":
        return args[0].limbs[step.value]
    if step.op == "of_limbs":
        return step.type.wide(*args)
    if step.op in ELEMENTARY - _WIDE.keys():
        return step.type.wide(*approximate(step.op, step.type, *(arg.limbs for arg in args)))
    if step.op == "checked":
        return step.type.wide(
            *(replay(step._replace(type=x.type), [x, args[1]]) for x in args[0].limbs)
        )
    if step.op not in _WIDE:
        raise AlgebraError(f"{step.type} has no `{step.op}`; use float32 or float64")
    return _WIDE[step.op](*args)


def stored(slot: Slot) -> Slot:
    """A slot as it lies in memory, each wide scalar as its limbs."""
    return Slot(plain(slot.type.dtype), slot.width * slot.type.limbs) if slot.type.wide else slot


@lru_cache(maxsize=1024)
def expand_wide(graph: Graph) -> Graph:
    """The same function on limbs, by running each wide type's own Python methods."""
    graph = without_rules(graph)
    types = [step.type for step in graph.steps] + [slot.type for slot in graph.inputs]
    if not any(type_.wide for type_ in types):
        return graph

    def group(slot: Slot, limbs: list[Node]) -> Sequence[Wide | Node]:
        wide, count = slot.type.wide, slot.type.limbs
        if not wide:
            return limbs
        return [wide(*limbs[start : start + count]) for start in range(0, len(limbs), count)]

    def ungroup(slot: Slot, values: Sequence[Wide | Node]) -> list[Node]:
        limbs: list[Node] = []
        for value in values:
            if isinstance(value, Node):
                limbs.append(value)
            else:
                limbs += [cast(limb, stored(slot).type) for limb in value.limbs]
        return limbs

    def on_limbs(*vectors: list[Node]) -> list[list[Node]]:
        results = graph.evaluate(_on_limbs, list(map(group, graph.inputs, vectors)))
        return list(map(ungroup, graph.outputs, results))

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


def _next_up(x: Node) -> Node:
    bits = bitcast(x + 0.0, plain(f"i{x.type.dtype.itemsize}"))  # Adding turns -0.0 into 0.0.
    return select(x < np.inf, bitcast(select(x < 0, bits - 1, bits + 1), x.type), x)


def _shift(op: str, a: Node, b: Node) -> Node:
    """A machine shifts only by less than the width. NumPy shifts everything out."""
    width = 8 * a.type.dtype.itemsize
    if b.op == "const" and b.value in range(width):
        return Node(op, a.type, (a, b))
    inside = Node(op, a.type, (a, b & (width - 1)))
    outside = select(a < 0, ~constant(0, a.type), 0) if op == "shr" else 0
    return select((b >= 0) & (b < width), inside, outside)


def _floor_division(a: Node, b: Node) -> tuple[Node, Node]:
    """`//` and `%` from the machine's `quot`, which truncates and may trap. By 0 both give 0."""
    minus_one = b == -1 if a.type.dtype.kind == "i" else b != b
    quotient = Node("quot", a.type, (a, select((b == 0) | minus_one, 1, b)))
    quotient = select(minus_one, -a, quotient)
    rest = a - quotient * b
    low = (rest != 0) & ((rest < 0) ^ (b < 0))
    return select(b == 0, 0, quotient - low), select(b == 0, 0, select(low, rest + b, rest))


def _float_floor_division(a: Node, b: Node) -> tuple[Node, Node]:
    """`//` and `%` as NumPy has them, from C's `fmod`, which is exact."""
    rest = Node("fmod", a.type, (a, b))
    low = (rest != 0) & ((rest < 0) ^ (b < 0))
    quotient = apply("rint", (a - rest) / b) - low
    quotient = select(b == 0, a / b, select(quotient == 0, a / b * 0, quotient))
    return quotient, select(rest == 0, select(b < 0, -0.0, 0.0), select(low, rest + b, rest))


def _simple(step: Step, args: list[Node]) -> Node:
    match step.op:
        case "max" | "min":
            a, b = args
            ordered = select(a > b if step.op == "max" else a < b, a, b)
            return select(a != a, a, ordered) if step.type.is_float else ordered
        case "abs" if step.type.is_integer:
            return select(args[0] < 0, -args[0], args[0])
        case "unit_scale":
            return _unit_scale(args[0])
        case "next_up":
            return _next_up(args[0])
        case "times_zero":
            return select(args[0] == 0, args[0], args[0] * args[1])
        case "shl" | "shr":
            return _shift(step.op, *args)
        case "floordiv" | "mod":
            divide = _float_floor_division if step.type.is_float else _floor_division
            quotient, rest = divide(*args)
            return rest if step.op == "mod" else quotient
        case "cast" if step.type.is_integer and args[0].type.is_float:
            return _saturate(args[0], step.type)
        case "checked":
            raise AlgebraError(
                f"a step that can fail ({step.value.message}) cannot be part of a product, "
                "fold or scan; apply it to the operands first. If it is in `__post_init__`, let "
                "`+` and `*` make their results with `self.unchecked(...)`"
            )
    return replay(step, args)


def _polynomial(step: Step, args: list[Node]) -> Node:
    if step.op in IN_FLOAT32 and step.type is FLOAT32:
        return IN_FLOAT32[step.op](*args)
    if step.op in ELEMENTARY:
        return approximate(step.op, step.type, *([arg] for arg in args))[0]
    return replay(step, args)


def _for_cuda(step: Step, args: list[Node]) -> Node:
    is_native = step.op in ("max", "min") and step.type is FLOAT32
    return replay(step, args) if is_native else _simple(step, args)


def _rewritten(graph: Graph, rule: Callable[[Step, list[Node]], Node]) -> Graph:
    return _check_size(trace(lambda *vectors: graph.evaluate(rule, vectors), *graph.inputs))


def without_halves(graph: Graph, converts_float16: bool = False) -> Graph:
    """The same function, in which a float of 16 bits is no more than its bits."""
    if not any(step.type.is_half for step in graph.steps):
        return graph
    return _rewritten(graph, partial(halves.on_bits, converts_float16=converts_float16))


@lru_cache(maxsize=1024)
def lower(graph: Graph, cuda: bool = False) -> Graph:
    """The graph in the operations that the compiling back ends spell.

    CUDA has the elementary functions of plain floats, and a float32 `max` that propagates NaN.
    """
    narrow = without_halves(_check_size(expand_wide(_check_size(graph))), converts_float16=True)
    if not cuda and narrow.ops & ELEMENTARY:
        narrow = _rewritten(narrow, _polynomial)
    return _rewritten(narrow, _for_cuda if cuda else _simple)
