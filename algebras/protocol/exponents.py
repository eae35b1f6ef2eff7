"""Powers of an element: by an integer, a traced integer, a real or another element."""

from __future__ import annotations

import functools
import itertools
import operator
from numbers import Integral
from typing import Any

import numpy as np

from gentensor.algebras.protocol.basics import require
from gentensor.algebras.protocol.elementary import exp, log
from gentensor.algebras.protocol.families import (
    align,
    bounds_its_powers,
    components_of,
    describe,
    families_of,
    identity_element,
    is_real,
    map_components,
    missing,
    needs_chain_rule,
)
from gentensor.algebras.protocol.forward import keeping_constants, with_derivatives
from gentensor.algebras.protocol.lifting import elementwise
from gentensor.algebras.protocol.proofs import powers_by_squaring
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Element, V, Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.nodes import Node, cast, joint_type
from gentensor.kernels.scalar.powers import by_squaring, needs_float64
from gentensor.kernels.scalar.scalars import FLOAT64, plain

_MOST_WITHOUT_SQUARING = 3
"""Up to this exponent, squaring brackets the factors from the left, as a plain product does."""


def power(x: Element, exponent: Value) -> Any:
    """`x ** exponent`, for an algebra that has no `__pow__` of its own."""
    if isinstance(exponent, Integral):
        return _integer_power(x, int(exponent))
    has_power = all(callable(getattr(own, "power", None)) for own in families_of(x))
    if isinstance(exponent, Node) and exponent.type.dtype.kind in "biu" and not has_power:
        return _power_by_bits(x, exponent)
    if not is_real(exponent) or needs_chain_rule(x):
        return power_by_element(x, exponent)
    if not callable(method := getattr(x, "power", None)):
        raise missing(type(x), "powers but by integers", "power(self, exponent)")
    return method(exponent)


def power_by_element(base: Any, exponent: Any) -> Any:
    if needs_chain_rule(base) or needs_chain_rule(exponent):
        return with_derivatives(operator.pow, base, exponent)
    base = align(base, exponent)[0] if is_real(base) else base
    if type(base) is type(exponent) and base.rounding and hasattr(base, "power"):
        return base.power(exponent)  # Bounds on a real are as good an exponent as that real.
    if type(base) is type(exponent) and hasattr(base, "_power_by_element"):
        return base._power_by_element(exponent)
    return where(base == 0, where(exponent == 0, 1, base), exp(log(base) * exponent))


@elementwise
def multiply(x: V, y: V, /) -> V:
    """`x * y`, as a step of a power, in which an algebra may keep an infinity from becoming NaN."""
    product: V = getattr(type(x), "_times_in_power", operator.mul)(x, y)
    return product


def _integer_power(x: Any, exponent: int) -> Any:
    if bounds_its_powers(families_of(x)):
        return x.integer_power(exponent)
    if abs(exponent) > _MOST_WITHOUT_SQUARING and not powers_by_squaring(families_of(x)):
        factor = x if exponent > 0 else x.inverse()
        return functools.reduce(operator.mul, itertools.repeat(factor, abs(exponent)))
    traced = [c for c in components_of(x) if isinstance(c, Node)] if x._scales else []
    if traced and needs_float64(scalar := joint_type(traced), exponent):
        wide = map_components(lambda c: cast(c, FLOAT64), x)
        return map_components(lambda c: cast(c, scalar), _integer_power(wide, exponent))
    one = functools.partial(identity_element, families_of(x), "one")
    times = operator.mul if exponent == 2 else multiply  # A square stays a polynomial.
    result = by_squaring(x, exponent, one, x.inverse, times)
    return keeping_constants(x, result)


def unsigned_size(exponent: Node) -> Node:
    """The absolute value. It is unsigned, as the lowest integer has no opposite."""
    return cast(abs(exponent), plain(f"u{exponent.type.dtype.itemsize}"))


def _factor(x: Element, one: Element, exponent: Node) -> Value:
    """x, or its inverse where the exponent is negative. Elsewhere it need not have one."""
    try:
        invertible: Element = where(exponent < 0, x, one)
        factor: Value = where(exponent < 0, invertible.inverse(), x)
    except AlgebraError:
        message = f"{describe(families_of(x))} has no inverse, and so no negative powers"
        factor = require(x, exponent >= 0, message)
    return factor


def _power_by_bits(x: Element, exponent: Node) -> Value:
    """By repeated squaring, written out for each bit that the traced exponent can have."""
    families = families_of(x)
    if not powers_by_squaring(families):
        raise AlgebraError(
            f"powers in {describe(families)} take a product for each factor, so the exponent "
            "cannot be traced; take the power of the tensors, outside the mapped function"
        )
    one = identity_element(families, "one")
    result: Value = one
    factor = _factor(x, one, exponent) if exponent.type.dtype.kind == "i" else x
    size = cast(unsigned_size(exponent), plain(np.uint64))
    for bit in reversed(range(8 * exponent.type.dtype.itemsize)):
        leading, square = size >> bit, result * result
        product = where(leading & 1, square * factor, square)
        result = where(leading > 1, product, where(leading == 1, factor, result))
    return result
