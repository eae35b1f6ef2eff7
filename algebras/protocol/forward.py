"""Forward differentiation, by algebras that carry derivatives, as the dual numbers do.

Such an algebra is a vector space with a `chain_rule`, whose first field is a value and whose other
fields are its derivatives. Inside another vector space it is first brought to the outside, since a
quaternion of dual numbers is also a dual number of quaternions.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, cast

from gentensor.algebras.protocol.calculus import floating_point
from gentensor.algebras.protocol.families import (
    align,
    carrier_depth,
    defines,
    embedded_fields,
    families_of,
    is_carrier,
    own_method,
    primal,
)
from gentensor.algebras.protocol.kinship import are_alike, is_inner
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Condition, Constant, Element, V, Value


def _transposed(x: Element) -> Element:
    """An element of A[B] as one of B[A]."""
    fields: list[Element] = embedded_fields(x)
    columns = zip(*map(embedded_fields, fields), strict=True)
    return fields[0]._unchecked(*(x._unchecked(*column) for column in columns))


def _carrier_outside(x: Element) -> Element:
    if is_carrier(x):
        return x
    return _transposed(x._unchecked(*map(_carrier_outside, embedded_fields(x))))


def _carrier_inside(x: Element, depth: int) -> Element:
    if not depth:
        return x
    return _transposed(x)._fieldwise(lambda field: _carrier_inside(field, depth - 1))


@cache
def _extension(function: Callable[..., object]) -> Callable[..., Value]:
    @floating_point
    def extended(*operands: Element) -> Value:
        families = families_of(align(*operands)[0])
        depth = carrier_depth(families) or 0
        carrier = families[depth]

        def prepared(x: Element) -> object:
            if not is_inner(families_of(x), families[depth:]):
                return _carrier_outside(x)
            # In Dual[Dual], a Dual is a constant, which `chain_rule` could not tell by its class.
            return carrier._embed(x, families_of(x)) if isinstance(x, carrier) else x

        result: Element = carrier.chain_rule(function, *map(prepared, operands))
        keeps_algebra = are_alike(families_of(result)[1 : 1 + depth], families[:depth])
        return _carrier_inside(result, depth) if keeps_algebra else result

    return extended


def with_derivatives(function: Callable[..., object], *operands: object) -> Any:
    """`function` of the operands' values, with the derivatives that any of them carry.

    Args:
        function: A function of values, which the carrier's `chain_rule` gets. What is traced is
            kept for each function, so pass the same one every time.
        *operands: Numbers or elements.

    >>> from gentensor.algebras import Dual
    >>> from gentensor.algebras.toolkit import with_derivatives
    >>> with_derivatives(lambda x, y: x * x * y, Dual(3, 1), 2) == Dual(18, 12)
    True
    """
    if all(carrier_depth(families_of(x)) is None for x in operands):
        return function(*operands)
    return _extension(function)(*operands)


def function_of(function: Callable[..., Value], x: Element) -> Value:
    """An elementary function of an element that `needs_chain_rule`. The carrier's method leads."""
    outside = _carrier_outside(x)
    name = function.__name__
    if not defines(type(outside), name):
        extended: Value = with_derivatives(function, x)
        return extended
    result = own_method(outside, name)
    return _carrier_inside(result, carrier_depth(families_of(x)) or 0)


def is_differentiated_number(x: object) -> bool:
    """Whether x carries the derivatives of a single number, which is no vector."""
    return is_carrier(x) and not getattr(primal(x), "_scales", False)


def vanishing_with(change: Value, result: V, instead: V | Constant = 0) -> V:
    """A result that is proportional to `change`, with no NaN from 0 times an infinite slope.

    Args:
        change: A number or an element.
        result: What was computed from it.
        instead: What replaces the result where that is NaN and the change is 0.

    >>> from gentensor.algebras.toolkit import vanishing_with
    >>> vanishing_with(0.0, 0.0 * float("inf")) == 0, vanishing_with(2.0, 6.0) == 6
    (True, True)
    """
    if is_carrier(result) and is_carrier(change) and families_of(change) == families_of(result):
        value, *rest = embedded_fields(result)
        value = vanishing_with(embedded_fields(change)[0], value)
        result = cast(V, result._unchecked(value, *rest))
    is_spurious: Condition = (change == 0) & (result != result)
    return where(is_spurious, instead, result)


def keeping_constants(x: object, result: Value) -> Value:
    """A function of x alone that arithmetic has found, with derivative 0 wherever x has that."""
    depth = carrier_depth(families_of(x))
    if depth is None:
        return result
    given, found = cast(Element, x), cast(Element, result)
    if depth:
        given, found = _carrier_outside(given), _carrier_outside(found)
    (value, *changes), (outcome, *rest) = embedded_fields(given), embedded_fields(found)
    kept = given._unchecked(keeping_constants(value, outcome), *map(vanishing_with, changes, rest))
    return _carrier_inside(kept, depth)
