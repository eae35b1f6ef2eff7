"""`A[S]`: an algebra over a given scalar, and how its elements flatten into components."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from gentensor.algebras.protocol.algebra import (
    Algebra,
    Families,
    components_of,
    describe,
    embed,
    families_of,
    identity_element,
)
from gentensor.algebras.protocol.vector_space import VectorSpace
from gentensor.algebras.real import Real
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.graph import Slot
from gentensor.kernels.nodes import Node, as_node, cast, constant, select
from gentensor.kernels.scalars import FLOAT64, ScalarType, encode, plain


@dataclass(frozen=True, eq=False)
class Nested:
    """What `A[S]` evaluates to. Calling it makes an element of A, with fields of type S."""

    families: Families
    scalar: ScalarType | None

    def __call__(self, *fields: Any, **named: Any) -> Any:
        element = embed(self.families[0](*fields, **named), self.families)
        if self.scalar is None or any(isinstance(c, Node) for c in components_of(element)):
            return element
        layout = layout_for(self.families, self.scalar)
        return layout.build([layout.number(value) for value in components_of(element)])

    def __getitem__(self, scalar: Any) -> Any:
        if self.scalar is not None:
            raise AlgebraError(f"{self} has its scalar already")
        families, type_ = parse(scalar)
        return _nested(self.families + families, type_)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.families[0], name)

    def __instancecheck__(self, value: Any) -> bool:
        return families_of(value) == self.families

    def __mro_entries__(self, bases: Any) -> Families:
        return self.families[:1]

    def __reduce__(self) -> tuple[Any, ...]:
        inner = self.families[1:]
        bare = self.scalar is None
        return over, (self.families[0], _nested(inner, self.scalar) if inner or not bare else Real)

    def __repr__(self) -> str:
        return describe(self.families, self.scalar.name if self.scalar else "")


@cache
def _nested(families: Families, scalar: ScalarType | None) -> Any:
    if not families and scalar is not None:
        return scalar.wide or scalar.dtype.type
    return families[0] if len(families) == 1 and scalar is None else Nested(families, scalar)


def over(family: Any, scalar: Any) -> Any:
    """`family[scalar]`. Equal subscripts give the same object."""
    if hasattr(family, "scalar_type"):
        raise AlgebraError(f"{family.__name__} is a scalar itself, and takes no subscript")
    families, type_ = parse(scalar)
    return _nested((family, *families), type_)


def parse(algebra: Any) -> tuple[Families, ScalarType | None]:
    """The nesting and the scalar, if it has one, of whatever a user gives as an algebra."""
    if isinstance(algebra, Nested):
        return algebra.families, algebra.scalar
    if algebra is Real:
        return (), None
    if isinstance(algebra, type) and issubclass(algebra, Algebra):
        if hasattr(algebra, "scalar_type"):
            return (), algebra.scalar_type
        if not algebra._names:
            raise AlgebraError(f"{algebra.__name__} has no fields; annotate one for each component")
        return (algebra,), None
    is_numpy = isinstance(algebra, type) and issubclass(algebra, np.generic)
    if is_numpy or isinstance(algebra, np.dtype) or any(algebra is t for t in (bool, int, float)):
        return (), plain(algebra)
    raise AlgebraError(
        f"expected an algebra, such as Quaternion, or a scalar, such as gt.float32; got {algebra!r}"
    )


@dataclass(frozen=True, eq=False)
class Layout:
    """An algebra with its scalar settled: all that is needed to store and trace its elements."""

    families: Families
    scalar: ScalarType

    @cached_property
    def algebra(self) -> Any:
        """The public name for this layout."""
        return _nested(self.families, self.scalar)

    @cached_property
    def width(self) -> int:
        """The number of real components."""
        return math.prod(len(family._names) for family in self.families)

    @cached_property
    def slot(self) -> Slot:
        return Slot(self.scalar, self.width)

    @cached_property
    def component_shape(self) -> tuple[int, ...]:
        """The axes that the components add to an array of reals: none, if there is only one."""
        return (self.width,) if self.width > 1 else ()

    @property
    def fields(self) -> tuple[str, ...]:
        """The names of the outermost fields."""
        return self.families[0]._names if self.families else ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each component, such as "eps.w"."""
        return tuple(map(".".join, product(*(family._names for family in self.families))))

    @cached_property
    def is_vector_space(self) -> bool:
        """Whether elements add and scale component by component."""
        return all(issubclass(family, VectorSpace) for family in self.families)

    @property
    def real(self) -> Layout:
        """The layout of one component."""
        return layout_for((), self.scalar)

    def over(self, scalar: ScalarType) -> Layout:
        return layout_for(self.families, scalar)

    def build(self, components: Sequence[Any]) -> Any:
        """The element with these components."""

        def take(families: Families, rest: Iterator[Any]) -> Any:
            if not families:
                return next(rest)
            return families[0](*[take(families[1:], rest) for _ in families[0]._names])

        return take(self.families, iter(components))

    def number(self, value: Any) -> Any:
        """A number rounded to the scalar."""
        limbs = encode(value, self.scalar)
        return self.scalar.wide(*limbs) if self.scalar.wide else limbs[0]

    def encode(self, value: Any) -> list[Any]:
        """The stored scalars of an element, or of a real that embeds."""
        components = components_of(embed(value, self.families))
        return [limb for component in components for limb in encode(component, self.scalar)]

    def decode(self, stored: Sequence[Any]) -> Any:
        """The element that these stored scalars hold, with Python numbers for plain scalars."""
        wide, limbs = self.scalar.wide, self.scalar.limbs
        if wide:
            return self.build([wide(*stored[n : n + limbs]) for n in range(0, len(stored), limbs)])
        components = [value.item() for value in stored]
        if self.scalar.is_integer:
            for n, infinity in self._infinities():
                if components[n] == encode(infinity, self.scalar)[0]:
                    components[n] = infinity
        return self.build(components)

    def identity(self, name: str) -> list[Node]:
        """The components of `zero` or `one`, as constants."""
        components = components_of(identity_element(self.families, name))
        for component in components:
            encode(component, self.scalar)  # Refuses an identity that the scalar cannot hold.
        return [constant(component, self.scalar) for component in components]

    def _infinities(self) -> list[tuple[int, float]]:
        """The components at which the identities are infinite, as in a tropical algebra."""
        found = []
        for name in ("zero", "one"):
            if all(getattr(family, name) for family in self.families):
                components = components_of(identity_element(self.families, name))
                found += [(n, c) for n, c in enumerate(components) if abs(c) == math.inf]
        return found

    def convert(self, value: Any) -> list[Node]:
        """The components of a traced element or real, embedded here and cast to the scalar."""
        nodes = [as_node(c) for c in components_of(embed(value, self.families))]
        converted = [cast(node, self.scalar) for node in nodes]
        for n, infinity in self._infinities() if families_of(value) else ():
            # An integer holds an infinity as the end of its range, which must stay an infinity.
            if nodes[n].type.is_integer and nodes[n].type is not self.scalar and not nodes[n].weak:
                infinite = nodes[n] == constant(infinity, nodes[n].type)
                converted[n] = select(infinite, constant(infinity, self.scalar), converted[n])
        return converted

    def __reduce__(self) -> tuple[Any, ...]:
        return layout_of, (self.algebra,)

    def __repr__(self) -> str:
        return describe(self.families, self.scalar.name)


@cache
def layout_for(families: Families, scalar: ScalarType) -> Layout:
    return Layout(families, scalar)


def layout_of(algebra: Any, default: ScalarType = FLOAT64) -> Layout:
    """The layout of an algebra, over `default` if it is bare."""
    families, scalar = parse(algebra)
    return layout_for(families, scalar or default)
