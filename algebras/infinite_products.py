"""Complex products in which an infinity stays infinite, as C99's Annex G has them."""

import math
from collections.abc import Callable
from typing import TypeVar, cast

from gentensor.algebras import protocol as gt
from gentensor.algebras.complex_plane import with_sign_of
from gentensor.algebras.toolkit import Node, as_traced, is_real

A = TypeVar("A", bound=gt.Algebra)


def _map_fields(function: Callable[[Node], Node], z: A) -> A:
    return z.unchecked(*map(function, gt.fields_of(z)))


def _infinite_part(c: Node) -> Node:
    """1 with the sign of an infinity, and else 0."""
    size: Node = gt.where(gt.isinf(c), 1.0, as_traced(0, like=c))
    signed: Node = with_sign_of(c, size)
    return signed


@gt.floating_point
def _mended(x: A, y: A) -> A:
    """Where the formula has lost an infinity, it is taken again for the direction alone."""
    left, right = (
        gt.where(gt.isinf(z), _map_fields(_infinite_part, z), z * gt.unit_scale(z)) for z in (x, y)
    )
    infinite = _map_fields(lambda c: gt.where(c == 0, c, c * math.inf), left * right)
    product = x * y
    return cast(A, gt.where(gt.isnan(product) & (gt.isinf(x) | gt.isinf(y)), infinite, product))


def product_at_limits(x: gt.Algebra, y: gt.Algebra) -> gt.Algebra:
    product: gt.Algebra = x * y
    parts = gt.fields_of(product)
    if not all(is_real(c) and as_traced(c).type.is_float for c in parts):
        return product
    if any(isinstance(c, Node) for c in parts) or gt.isnan(product):
        return _mended(x, y)
    return product
