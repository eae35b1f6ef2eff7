"""Algebras whose elements add, and scale by numbers, component by component."""

from __future__ import annotations

import operator
import types
from functools import reduce
from typing import Any, Self

from gentensor.algebras.protocol.algebra import Algebra, Scalar
from gentensor.algebras.protocol.basics import sqrt, unit_scale
from gentensor.algebras.protocol.families import (
    Families,
    align,
    all_of,
    carrier_depth,
    embed,
    embedded_fields,
    families_of,
    identity_element,
    is_carrier,
    is_real,
    primal,
    trails,
)
from gentensor.algebras.protocol.forward import (
    is_differentiated_number,
    keeping_constants,
    with_derivatives,
)
from gentensor.algebras.protocol.laws import Laws
from gentensor.algebras.protocol.numeric import sign
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Condition, Element, Value
from gentensor.kernels.interning import interned


def _sum_of_squares(components: list[Value]) -> Value:
    return reduce(operator.add, (component * component for component in components))


def _absolute(x: Element) -> object:
    """`abs` of an element that carries derivatives. That of a single number is exact."""
    if not is_differentiated_number(x):
        return with_derivatives(abs, x)
    if is_real(primal(x)):
        return _with_value(where(trails(x, 0), -x, x), abs(primal(x)))
    return _with_value(x * sign(primal(x)), abs(primal(x)))


def _with_value(x: Value, value: Value) -> Value:
    if not is_carrier(x):
        return value
    first, *changes = embedded_fields(x)
    return x._unchecked(_with_value(first, value), *changes)


class VectorSpace(Algebra[Scalar]):
    """The base class of algebras that add, and scale by numbers, component by component.

    It is a `gt.Algebra` that already has `+`, `-`, `zero`, `abs` and `abs2`. Annotate the fields,
    and define `one` and `__mul__` to get matrix products, convolutions and layers. A number r then
    also stands for the element `r * one`.

    `laws=` in the class statement takes sets from `gt.laws`, joined with `|`.

    >>> import gentensor as gt
    >>> class Split(gt.VectorSpace, laws=gt.laws.commutative_ring):
    ...     re: gt.Scalar
    ...     im: gt.Scalar
    ...     one = (1, 0)
    ...     def __mul__(self, o):
    ...         return Split(self.re * o.re + self.im * o.im, self.re * o.im + self.im * o.re)
    >>> j = Split(0, 1)
    >>> j * j, 3 + 2 * j
    (Split(1, 0), Split(3, 2))
    """

    _scales = True

    def __init_subclass__(cls, *, laws: Laws | None = None, **options: object) -> None:
        if "zero" not in vars(cls):
            cls.zero = None
        super().__init_subclass__(laws=laws, **options)
        cls.zero = cls.zero or (0,) * len(cls._entries)

    @classmethod
    def _embed(cls, value: Value, inner: Families) -> Self:
        if (type(value) is int or (type(value) is float and cls.one is None)) and value == 0:
            zero: Self = identity_element((cls, *inner), "zero")
            return zero
        units = identity_element((cls,), "one")._values()
        return cls.from_components(
            *(
                embed(value if unit == 1 else value * unit, inner)
                if unit
                else identity_element(inner, "zero")
                for unit in units
            )
        )

    def _meet_scalar(self, scalar: object, name: str, reflected: bool) -> object:
        if name == "mul" or (name == "truediv" and not reflected):
            scaled = self._fieldwise(lambda field: self._operate(name, reflected, field, scalar))
            if name == "mul" or not is_carrier(self):
                return scaled
            return keeping_constants(self, scaled)
        return self._operate(name, reflected, *align(self, scalar))

    def __add__(self, other: Any) -> Any:
        return self._fieldwise(operator.add, other) if type(other) is type(self) else NotImplemented

    def __sub__(self, other: Any) -> Any:
        return self._fieldwise(operator.sub, other) if type(other) is type(self) else NotImplemented

    def __neg__(self) -> Self:
        return self._fieldwise(operator.neg)

    def _real_components(self) -> list[Value]:
        """The components, down to a scalar such as GF(7), whose fields are no coordinates."""
        return [
            part
            for field in self._values()
            for part in (field._real_components() if isinstance(field, VectorSpace) else [field])
        ]

    def abs2(self) -> Any:
        """The sum of the squared components."""
        return _sum_of_squares(self._real_components())

    def __abs__(self) -> Any:
        return self._length() if carrier_depth(families_of(self)) is None else _absolute(self)

    def _magnitude(self) -> Value:
        if type(self).__abs__ is VectorSpace.__abs__:
            return self._length()
        size: Value = abs(self)
        return self._length() if isinstance(size, VectorSpace) else size

    def _length(self) -> Value:
        """The Euclidean length. It overflows only if the result does, and has gradient 0 at 0."""
        scale: Value = unit_scale(self)
        components = self._real_components()
        length = sqrt(_sum_of_squares([component * scale for component in components])) / scale
        is_zero: Condition = all_of(component == 0 for component in components)
        return where(is_zero, 0 * scale, length)


@interned
def plain_vector(width: int) -> Any:
    """An algebra that only holds so many numbers."""
    fields = {"__annotations__": {f"m{n}": Scalar for n in range(width)}}
    return types.new_class(f"Vector{width}", (VectorSpace,), {}, lambda body: body.update(fields))
