"""Traced numbers: values that record the arithmetic done on them."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterable
from contextvars import ContextVar
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from gentensor.kernels.errors import AlgebraError, Failure, TraceError
from gentensor.kernels.scalar import powers
from gentensor.kernels.scalar.scalars import (
    BOOL,
    FLOAT64,
    Exact,
    ScalarType,
    common_type,
    exact,
    floating,
    plain,
    type_of,
)

COMPARISONS = frozenset({"lt", "le", "eq", "ne"})
ELEMENTARY = frozenset(
    {"exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "cbrt", "atan2", "erf"}
    | {"sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"}
)
_FLOAT_ONLY = frozenset({"div", "sqrt", "fma", "unit_scale", "rint", "next_up", *ELEMENTARY})
_SYMBOLS = {
    "and": "&",
    "or": "|",
    "xor": "^",
    "not": "~",
    "shl": "<<",
    "shr": ">>",
}
"""The operations that floats do not have."""
_ON_BOOLEANS = {"add": "or", "mul": "and", "max": "or", "min": "and"}


def _operator(op: str, *, swap: bool = False) -> Callable[[Node, object], Node]:
    def method(self: Node, other: object) -> Any:
        if not isinstance(other, Node) and type_of(other) is None:
            return NotImplemented
        return apply(op, other, self) if swap else apply(op, self, other)

    return method


class Node:
    """A traced real: one scalar operation on other nodes, a constant, or an input of a trace.

    A *weak* node comes from Python numbers alone, and takes the type of whatever it meets.

    An algebra gets nodes as its components, or from `as_traced`, and does not call this class. It
    may read `type`, which has `is_float`, the `dtype` of a limb, `wide` (the `gt.WideReal` class,
    or None) and `objects` (None unless it holds Python objects). The other attributes are private.

    >>> from gentensor.algebras.toolkit import Node, as_traced
    >>> x = as_traced(1.5) * 2
    >>> isinstance(x, Node), x.type.is_float, x.type.dtype
    (True, True, dtype('float64'))
    """

    __slots__ = ("args", "op", "type", "value", "weak")
    __array_ufunc__ = None

    def __init__(
        self,
        op: str,
        type_: ScalarType,
        args: tuple[Node, ...] = (),
        value: Any = None,
        weak: bool = False,
    ) -> None:
        self.op, self.type, self.args, self.value, self.weak = op, type_, args, value, weak

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __and__, __rand__ = _operator("and"), _operator("and", swap=True)
    __or__, __ror__ = _operator("or"), _operator("or", swap=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", swap=True)
    __lshift__, __rlshift__ = _operator("shl"), _operator("shl", swap=True)
    __rshift__, __rrshift__ = _operator("shr"), _operator("shr", swap=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", swap=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swap=True)
    __lt__, __gt__ = _operator("lt"), _operator("lt", swap=True)
    __le__, __ge__ = _operator("le"), _operator("le", swap=True)
    __eq__: Any = _operator("eq")
    __ne__: Any = _operator("ne")
    __hash__ = object.__hash__

    def __neg__(self) -> Node:
        return apply("neg", self)

    def __pos__(self) -> Node:
        return self

    def __abs__(self) -> Node:
        return apply("abs", self)

    def __invert__(self) -> Node:
        return apply("not", self)

    def __pow__(self, exponent: object) -> Node:
        if isinstance(exponent, int | np.integer | Node):
            if joint_type([self, as_node(exponent)]).is_integer:
                return integer_powers.get()(self, exponent)
            if not isinstance(exponent, Node):
                return _constant_power(self, int(exponent))
        return _operator("pow")(self, exponent)

    def __divmod__(self, other: Node | float) -> tuple[Node, Node]:
        return self // other, self % other

    def __rdivmod__(self, other: Node | float) -> tuple[Node, Node]:
        return other // self, other % self

    def __rpow__(self, base: object) -> Node:
        return as_node(base) ** self

    def __bool__(self) -> NoReturn:
        raise TraceError(
            "a Python `if` (or `and`, `or`, `not`, `max`, `min`) met a traced value, which stands "
            "for every element at once. Use gt.where(condition, a, b), gt.maximum or gt.minimum, "
            "and join conditions with &, | and ~"
        )

    def __float__(self) -> NoReturn:
        raise TraceError(
            "a traced value stands for every element at once, so it cannot become a Python "
            "number. Use gentensor's functions, such as gt.sqrt, in place of those of `math`"
        )

    __int__ = __index__ = __float__

    def __deepcopy__(self, memo: object) -> Node:
        return self

    def __repr__(self) -> str:
        return f"<traced {self.type}>"


def _constant_power(base: Node, exponent: int) -> Node:
    base = cast(base, type_ := base.type.computed)
    if powers.needs_float64(type_, exponent):
        wide = cast(base, FLOAT64)
        return cast(powers.by_squaring(wide, exponent, lambda: wide, lambda: 1 / wide), type_)
    if exponent in powers.BY_PRODUCTS or not powers.has_pow(type_, exponent):
        return powers.by_squaring(base, exponent, lambda: constant(1, type_), lambda: 1 / base)
    if abs(exponent) <= powers.exact_integers(type_):
        return apply("pow", base, constant(exponent, type_))
    # The type cannot hold the exponent, so its leading bits and the rest are taken apart.
    size = min(abs(exponent), int(np.finfo(type_.dtype).max) - exponent % 2)
    rest = size % (1 << (size // powers.exact_integers(type_)).bit_length())
    sign = 1 if exponent > 0 else -1
    leading = apply("pow", base, constant(sign * (size - rest), type_))
    return leading * _constant_power(base, sign * rest) if rest else leading


def _integer_power(base: Node, exponent: Node) -> Node:
    type_ = joint_type([base, exponent])
    factor, exponent, result = cast(base, type_), cast(exponent, type_), constant(1, type_)
    for bit in range(8 * type_.dtype.itemsize):
        result, factor = select(exponent >> bit & 1, result * factor, result), factor * factor
    failure = Failure(
        ValueError, "an integer has no negative integer powers; convert it to a float"
    )
    return Node("checked", type_, (result, exponent >= 0), failure)


def wrapping_power(base: Node, exponent: Node | int) -> Node:
    """A power of integers that wraps around, as their products do."""
    if isinstance(exponent, Node):
        return _integer_power(base, exponent)
    return _constant_power(base, int(exponent))


integer_powers: ContextVar[Callable[[Node, Any], Node]] = ContextVar(
    "integer_powers", default=wrapping_power
)
"""What `**` of two integers records."""


def constant(number: object, type_: ScalarType) -> Node:
    """A constant. It stays exact until a back end rounds it to its type."""
    return Node("const", type_, value=exact(number))


def as_node(value: object) -> Node:
    """A node for a node or a number."""
    if isinstance(value, Node):
        return value
    typed = type_of(value)
    if typed is None:
        raise TraceError(f"expected a number in a traced function, got {type(value).__name__}")
    return Node("const", typed[0], value=exact(value), weak=typed[1])


def cast(value: object, type_: ScalarType) -> Node:
    """`value` as a node of `type_`."""
    node = as_node(value)
    if node.weak and node.op == "const":
        number: Exact = node.value
        return Node("const", type_, value=number)
    if node.weak and node.op == "where":
        condition, first, second = node.args
        return Node("where", type_, (condition, cast(first, type_), cast(second, type_)))
    if node.type is type_:
        return node
    if type_ is BOOL:
        return apply("ne", node, 0)
    if node.op == "cast" and type_.is_half and node.args[0].type is type_ and node.type.is_float:
        return node.args[0]
    return Node("cast", type_, (node,))


def bitcast(node: Node, type_: ScalarType) -> Node:
    """The same bits, read as another type of the same size."""
    return Node("bitcast", type_, (node,))


def lookup(table: NDArray[np.integer], index: Node) -> Node:
    """An entry of a table that the kernel carries. An index that is out of bounds is clamped."""
    index = cast(index, plain(np.int32)) if index.type.dtype.itemsize < 4 else index
    inside = apply("min", apply("max", index, 0), len(table) - 1)
    return Node("lookup", plain(table.dtype), (inside,), table.tobytes())


def neighbour(x: Node, direction: int) -> Node:
    """The next float above, for a direction of 1, or below, for -1. A half gives a half."""
    if not x.type.is_half:
        return apply("next_up", x) if direction > 0 else -apply("next_up", -x)
    start = select(x == 0, constant(0.0 * direction, x.type), x)
    bits = bitcast(start, plain(np.int16))
    moved = bitcast(select(bits < 0, bits - direction, bits + direction), x.type)
    return select(x * direction < math.inf, moved, x)


def joint_type(nodes: list[Node]) -> ScalarType:
    """The type that `nodes` promote to."""
    return common_type(
        (node.type for node in nodes if not node.weak), (node.type for node in nodes if node.weak)
    )


def select(condition: object, first: object, second: object) -> Node:
    """`first` where `condition` holds, else `second`."""
    arms = [as_node(first), as_node(second)]
    type_, weak = joint_type(arms), all(arm.weak for arm in arms)
    arms = [arm if weak and arm.type is type_ else cast(arm, type_) for arm in arms]
    return Node("where", type_, (cast(condition, BOOL), *arms), weak=weak)


def select_each(condition: Node, first: Iterable[object], second: Iterable[object]) -> list[Node]:
    """`select` between two vectors, by one condition."""
    return [select(condition, *pair) for pair in zip(first, second, strict=True)]


def _compare_across_signs(op: str, a: Node, b: Node) -> Node:
    """uint64 and a signed integer have only float64 in common, where neighbours fall together."""
    unsigned = plain(np.uint64)
    by_bits = apply(op, cast(a, unsigned), cast(b, unsigned))
    by_sign = apply(op, cast(a, FLOAT64), cast(b, FLOAT64))
    return select((a < 0) | (b < 0), by_sign, by_bits)


class _Watch(threading.local):
    left = math.inf
    check: Callable[[Node], None]


watch = _Watch()
"""Once `left` more steps have been recorded, `check` sees the last."""


def apply(op: str, *operands: object) -> Node:
    """Record `op` on the operands, promoted to one type. Nothing is simplified."""
    watch.left -= 1
    if watch.left < 0:
        watch.check(as_node(operands[0]))
    nodes = [as_node(operand) for operand in operands]
    type_ = joint_type(nodes).computed
    if op in COMPARISONS and type_.is_float and all(node.type.is_integer for node in nodes):
        return _compare_across_signs(op, *nodes)
    if op in _FLOAT_ONLY:
        type_ = floating(type_)
    elif op in _SYMBOLS and type_.is_float:
        raise AlgebraError(f"`{_SYMBOLS[op]}` needs booleans or integers, got {type_}")
    elif type_ is BOOL and op in ("shl", "shr", "floordiv", "mod"):
        type_ = plain(np.int8)
    elif type_ is BOOL:
        if op in ("sub", "neg"):
            raise AlgebraError("booleans have no `-`; use ^ or ~, or convert them to integers")
        if op == "abs":
            return nodes[0]
        op = _ON_BOOLEANS.get(op, op)
        type_ = plain(np.uint8) if op in ("lt", "le") else BOOL
    args = tuple(cast(node, type_) for node in nodes)
    if op in COMPARISONS:
        return Node(op, BOOL, args)
    return Node(op, type_, args, weak=all(node.weak for node in nodes))
