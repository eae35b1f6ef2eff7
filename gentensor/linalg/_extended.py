"""Floats that keep their exponent apart, for products that leave the range on the way.

Each real component gets an exponent of its own, so that those of a dual number may lie far apart.
Nothing here is recorded.
"""

from __future__ import annotations

import math
from typing import Any, Self

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import (
    Algebra,
    Scalar,
    clip,
    floating_point,
    floor,
    maximum,
    unit_scale,
    where,
)
from gentensor.algebras.protocol.families import any_of, components_of, families_of
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.scalar.nodes import Node, bitcast, cast
from gentensor.kernels.scalar.scalars import FLOAT64, INT64
from gentensor.linalg._coordinates import field_of, folded

_EXPONENT_OF_ZERO = -(2.0**40)
"""Below any other, so that a zero never sets the exponent of a sum."""

_BIAS, _FRACTION_BITS = 1023, 52  # Of a float64.


def _limit(exponent: Node) -> int:
    return int(np.finfo(exponent.type.dtype).maxexp) - 2


def _power_of_two(exponent: Node) -> Node:
    """`2 ** exponent`, held within the normal floats."""
    limit = _limit(exponent)
    whole = cast(clip(cast(exponent, FLOAT64), -limit, limit), INT64)
    return cast(bitcast((whole + _BIAS) << _FRACTION_BITS, FLOAT64), exponent.type)


def _exponent_of(power: Node) -> Node:
    return cast((bitcast(cast(power, FLOAT64), INT64) >> _FRACTION_BITS) - _BIAS, power.type)


class Extended(Algebra[Scalar]):
    """The real number `mantissa * 2 ** exponent`, whose mantissa is near 1."""

    mantissa: Scalar
    exponent: Scalar
    zero, one = (0, _EXPONENT_OF_ZERO), (1, 0)

    @classmethod
    def from_real(cls, value: Value | float) -> Self:
        return cls.unchecked(value, 0)._balanced()

    @classmethod
    def example(cls, *numbers: Value | float) -> Self:
        return cls.from_real(numbers[0])

    @floating_point
    def _balanced(self) -> Self:
        scale = unit_scale(self.mantissa)
        exponent = where(self.mantissa == 0, _EXPONENT_OF_ZERO, self.exponent - _exponent_of(scale))
        return type(self)(self.mantissa * scale, exponent)

    @floating_point
    def __add__(self, other: Self) -> Self:
        exponent = maximum(self.exponent, other.exponent)
        first, second = (x.mantissa * _power_of_two(x.exponent - exponent) for x in (self, other))
        return type(self)(first + second, exponent)._balanced()

    def __neg__(self) -> Self:
        return type(self)(-self.mantissa, self.exponent)

    def __mul__(self, other: Self) -> Self:
        product = type(self)(self.mantissa * other.mantissa, self.exponent + other.exponent)
        return product._balanced()

    def inverse(self) -> Self:
        return self.unchecked(1 / self.mantissa, -self.exponent)._balanced()


def can_extend(layout: Layout) -> bool:
    """Whether the elements are real floats, or vectors of them with a bilinear product."""
    return layout.scalar.is_float and (not layout.families or field_of(layout) is layout.real)


def is_extended(t: Tensor) -> bool:
    return Extended in t._layout.families


def _extended(x: Value) -> object:
    components = components_of(x)
    layout = layout_for(families_of(x), components[0].type)
    return layout.build([Extended.from_real(component) for component in components])


def extended(t: Tensor) -> Tensor:
    """The same elements, with an exponent for each component."""
    return mapping.apply(_extended, (t.detach(),))


def _rounded(x: Any) -> Any:
    if not isinstance(x, Extended):
        return x._fieldwise(_rounded)
    half = floor(x.exponent / 2)  # Two steps reach both ends of the range.
    return x.mantissa * _power_of_two(half) * _power_of_two(x.exponent - half)


def rounded(t: Tensor) -> Tensor:
    """Back to plain floats, which may overflow or vanish."""
    return mapping.apply(_rounded, (t,))


def split(t: Tensor) -> tuple[Tensor, Tensor]:
    """Extended elements as plain ones near 1, and the exponents of two that multiply them."""
    parts = coordinates(t)
    mantissas, exponents = parts.field("mantissa"), parts.field("exponent")
    exponent = ordering.max(exponents, -1, keepdims=True)
    plain = layout_for(t._layout.families[:-1], t._layout.scalar)
    aligned = mapping.apply(_shifted, (mantissas, exponents - exponent))
    return folded(aligned, plain), exponent[..., 0]


def _shifted(mantissa: Node, exponent: Node) -> Node:
    return where(exponent < -_limit(exponent), 0, mantissa * _power_of_two(exponent))


def _rank(x: Value) -> object:
    mantissa, exponent = (cast(part, FLOAT64) for part in components_of(x))
    return where(mantissa == 0, 0, exponent - _EXPONENT_OF_ZERO + abs(mantissa) / 2)


def ranks_by_size(t: Tensor) -> Tensor:
    """For extended reals, floats in the order of their sizes: 0 for zero, and else positive."""
    return mapping.apply(_rank, (t,))


def coordinates(t: Tensor) -> Tensor:
    """The extended reals of extended elements, on a new last axis."""
    pairs = t.components.reshape(*t.shape, t._layout.width // 2, 2)
    return views.from_components(pairs, layout_for((Extended,), t._layout.scalar))


def multipliers(t: Tensor) -> Tensor:
    """For each extended element x, on two new axes, the matrix whose row c holds `x * e_c`."""
    plain = layout_for(t._layout.families[:-1], t._layout.scalar)
    units = folded(ranges.eye(plain.width, plain.real.algebra, device=t._device), plain)
    return coordinates(t[..., None] * extended(units))


def _is_outside(x: Value, least: Node, most: Node) -> object:
    sizes = map(abs, components_of(x))
    return any_of(((size < least) & (size != 0)) | ~(size <= most) for size in sizes)


def leaves(t: Tensor, least: float, most: float = math.inf) -> bool:
    """Whether some component other than 0 has a size outside these bounds, or is NaN."""
    return bool(statistics.any(mapping.apply(_is_outside, (t.detach(), least, most))))
