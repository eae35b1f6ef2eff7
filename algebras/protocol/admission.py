"""Checks the values that the structured fields of an element are given, and tidies their form."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from gentensor.algebras.protocol.basics import require
from gentensor.algebras.protocol.families import (
    describe,
    embed,
    families_of,
    is_real,
    is_unrelated,
    kind_of,
)
from gentensor.algebras.protocol.kinship import are_alike, is_inner, refuse_namesakes
from gentensor.algebras.protocol.structure import Field, built, spread
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar import nodes
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import BOOL, ScalarType, encode, exact


def _whole_number(name: str, number: object, scalar: ScalarType) -> int:
    value = exact(number)
    is_whole = value in (0, 1) if scalar is BOOL else abs(value) == math.inf or value % 1 == 0
    if not is_whole:
        raise AlgebraError(f"{name} holds {scalar}, got {number}; round it, or divide with //")
    held: int = encode(value, scalar)[0].item()
    return held


def _chooses_among_integers(node: Node) -> bool:
    """Whether it is a float only as `where(condition, math.inf, n)` is, and so need not round."""
    if node.op == "where":
        return all(map(_chooses_among_integers, node.args[1:]))
    is_widened = node.op == "cast" and node.type.is_float and not node.args[0].type.is_float
    return node.op == "const" or (is_widened and not node.args[0].type.objects)


def _whole_node(name: str, node: Node, scalar: ScalarType) -> Node:
    if node.op == "const":
        return nodes.constant(_whole_number(name, node.value, scalar), scalar)
    if _chooses_among_integers(node):
        if node.op == "cast":
            return _whole_node(name, node.args[0], scalar)
        condition, *arms = node.args
        return nodes.select(condition, *(_whole_node(name, arm, scalar) for arm in arms))
    held = nodes.cast(node, scalar)
    if not node.type.is_float and np.can_cast(node.type.dtype, scalar.dtype):
        return held
    is_kept = held == node
    message = f"{name} holds {scalar}, and a value is not whole or does not fit"
    if node.type.is_float:  # A larger float may be an integer that was rounded on its way here.
        is_kept &= abs(node) < 2 / node.type.epsilon
        is_kept |= (abs(node) == math.inf) & ((node > 0) == (held > 0)) & (held != 0)
        message += f", or is too large for {node.type} to hold exactly; compute it with integers"
    return require(held, is_kept, message)


def whole(name: str, value: object, scalar: ScalarType) -> object:
    """A real as exactly the value of an integer field. The ends of its range are infinities."""
    if not is_real(value):
        raise AlgebraError(f"{name} holds {scalar}, got {kind_of(value)}")
    if isinstance(value, Node):
        return _whole_node(name, value, scalar)
    return _whole_number(name, value, scalar)


def made_whole(number: Any, scalar: ScalarType) -> object:
    """Some value of an integer scalar, from any number."""
    if isinstance(number, Node):
        return number > 0 if scalar is BOOL else nodes.cast(number, scalar)
    if scalar is BOOL:
        return bool(number > 0)
    limits = np.iinfo(scalar.dtype)
    if (value := exact(number)) != value:
        return 0
    value = -value if value < 0 and not limits.min else value
    return int(max(limits.min, min(limits.max, value)))


def _item(name: str, field: Field, value: object, fixed: ScalarType | None) -> object:
    wanted, own = field.families, families_of(value)
    if wanted:
        if is_unrelated(value) or not (is_inner(own, wanted) or are_alike(own[:1], wanted[:1])):
            refuse_namesakes(own, wanted)
            raise AlgebraError(f"{name} holds a {describe(wanted)}, got {kind_of(value)}")
        value = embed(value, (*wanted, *own[len(wanted) :]))
    if fixed is None:
        return value
    parts = iter(spread(value, wanted))
    types = [entry.fixed or fixed for entry in Field("", wanted).entries(None)]
    held = (whole(name, part, type_) for part, type_ in zip(parts, types, strict=True))
    return built(wanted, held, lambda family: family._unchecked)


def admitted(owner: Any, field: Field, value: object) -> object:
    """What a field keeps of a value: a tuple for a list, and an element for a real that embeds."""
    name = f"{owner.__name__}.{field.name}"
    is_own = field.scalar is None or field.scalar.dtype == owner.scalar
    fixed = None if is_own and owner.scalar is not None else field.scalar
    if field.count is None:
        return _item(name, field, value, fixed)
    items = None if isinstance(value, str | dict | set) else _listed(value)
    if items is None or len(items) != field.count:
        got = kind_of(value) if items is None else len(items)
        raise AlgebraError(f"{name} holds a tuple of {field.count} values, got {got}")
    return tuple(_item(name, field, item, fixed) for item in items)


def _listed(value: Any) -> list[object] | None:
    return list(value) if is_unrelated(value) and np.iterable(value) else None
