"""`A[S]`: an algebra over a given scalar, and how its elements flatten into components."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from numbers import Rational
from operator import attrgetter, getitem
from typing import Any

import numpy as np

from gentensor.algebras.protocol.families import (
    AlgebraType,
    Families,
    components_of,
    describe,
    embed,
    families_of,
    identity_element,
    is_element,
)
from gentensor.algebras.protocol.real import Real
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.interning import cached_property, interned
from gentensor.kernels.scalar.graph import Slot
from gentensor.kernels.scalar.nodes import (
    Node,
    as_node,
    cast,
    constant,
    joint_type,
    neighbour,
    select,
)
from gentensor.kernels.scalar.scalars import (
    FLOAT32,
    FLOAT64,
    ScalarType,
    encode,
    exact,
    floating,
    plain,
)

MOST_COMPONENTS = 256


@dataclass(frozen=True, eq=False)
class Nested:
    """What `A[S]` evaluates to. Calling it makes an element of A, with fields of type S."""

    families: Families
    scalar: ScalarType | None

    def __call__(self, *fields: object, **named: object) -> Any:
        element = embed(self.families[0](*fields, **named), self.families)
        if self.scalar is None or any(isinstance(c, Node) for c in components_of(element)):
            return element
        layout = layout_for(self.families, self.scalar)
        stored = layout.encode(element)
        return layout.decode(stored) if self.scalar.wide else layout.build(stored)

    def __getitem__(self, scalar: object) -> Any:
        if self.scalar is not None:
            raise AlgebraError(f"{self} has its scalar already")
        return reduce(lambda inner, family: over(family, inner), self.families[::-1], scalar)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.families[0], name)

    def __instancecheck__(self, value: object) -> bool:
        return families_of(value) == self.families

    def _contents(self) -> tuple[object, ...]:
        return self.families, self.scalar

    def __mro_entries__(self, bases: tuple[object, ...]) -> Families:
        if len(self.families) > 1 or self.scalar not in (None, FLOAT64):
            raise AlgebraError(
                f"a subclass of {self} would not keep the subscript; subclass "
                f"{self.families[0].__name__}, and subscript the new algebra or give it `scalar =`"
            )
        return self.families[:1]

    def __reduce__(self) -> tuple[object, ...]:
        inner = self.families[1:]
        bare = self.scalar is None
        subscript = _nested(inner, self.scalar) if inner or not bare else Real
        return getitem, (self.families[0], subscript)

    def __repr__(self) -> str:
        return describe(self.families, self.scalar.name if self.scalar else "")


_interned = interned(Nested)


def _nested(families: Families, scalar: ScalarType | None) -> object:
    if not families and scalar is not None:
        return scalar.objects.algebra if scalar.objects else scalar.wide or scalar.dtype.type
    if families and families[-1].scalar is not None:
        scalar = None
    return families[0] if len(families) == 1 and scalar is None else _interned(families, scalar)


def over(family: AlgebraType, scalar: object) -> object:
    """`family[scalar]`. Equal subscripts give the same object."""
    families, type_ = parse(scalar)
    if family.scalar is not None and not families and type_ is plain(family.scalar):
        return family
    if hasattr(family, "scalar_type") or family.scalar is not None:
        raise AlgebraError(f"{family.__name__} is a scalar itself, and takes no subscript")
    if family.rounding and (
        families or not (type_ is None or type_.computed in (FLOAT32, FLOAT64))
    ):
        raise AlgebraError(f"{family.__name__} takes a float of 16 to 64 bits, got {scalar!r}")
    return _nested((family, *families), type_)


def weight_families(families: Families) -> Families:
    """The algebra whose elements act on these as a layer's weights."""
    return (families[0].weight_algebra or families[0], *families[1:]) if families else ()


def parse(algebra: object) -> tuple[Families, ScalarType | None]:
    """The nesting and the scalar, if it has one, of whatever a user gives as an algebra."""
    if isinstance(algebra, Nested):
        return algebra.families, algebra.scalar
    if algebra is Real:
        return (), None
    scalar = getattr(algebra, "scalar_type", None)
    if isinstance(scalar, ScalarType) and not is_element(algebra):
        return (), scalar
    if isinstance(algebra, AlgebraType):
        if not algebra._names:
            raise AlgebraError(f"{algebra.__name__} has no fields; annotate one for each component")
        return (algebra,), None
    if isinstance(algebra, np.dtype):
        return (), plain(algebra)
    if isinstance(algebra, type) and (
        issubclass(algebra, np.generic) or algebra in (bool, int, float)
    ):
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

    @property
    def bare(self) -> Any:
        """The algebra without its scalar."""
        return _nested(self.families, None) if self.families else Real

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
        return all(family._scales for family in self.families)

    @cached_property
    def real(self) -> Layout:
        """The layout of one component."""
        return layout_for((), self.scalar)

    @cached_property
    def computed(self) -> Layout:
        """The layout of arithmetic on it, which is over float32 for a half."""
        return self.over(self.scalar.computed)

    def over(self, scalar: ScalarType) -> Layout:
        return layout_for(self.families, scalar)

    @cached_property
    def validates(self) -> bool:
        """Whether components from outside must go through the constructors."""
        return any(hasattr(family, "__post_init__") for family in self.families)

    @property
    def _rounding(self) -> tuple[int, ...]:
        directions = (self.families and self.families[-1].rounding) or (0,)
        return tuple(directions) * (self.width // len(directions))

    def build(
        self,
        components: Sequence[object],
        make: Callable[[type], Callable[..., object]] = attrgetter("unchecked"),
    ) -> Any:
        """The element with these components. `make` gives each family's constructor."""

        def take(families: Families, rest: Iterator[object]) -> object:
            if not families:
                return next(rest)
            return make(families[0])(*[take(families[1:], rest) for _ in families[0]._names])

        return take(self.families, iter(components))

    def example(self, numbers: Sequence[object]) -> Any:
        """A valid element from any number for each component."""
        return self.build(numbers, attrgetter("example"))

    def number(self, value: object) -> Any:
        """A number rounded to the scalar."""
        limbs = encode(value, self.scalar)
        return self.scalar.wide(*limbs) if self.scalar.wide else limbs[0]

    def encode(self, value: object) -> list[Any]:
        """The stored scalars of an element, or of a real that embeds."""
        if self.scalar.objects and not self.families:
            return encode(value, self.scalar)
        components = components_of(embed(value, self.families))
        pairs = zip(components, self._rounding, strict=True)
        return [limb for pair in pairs for limb in self._encode(*pair)]

    def _encode(self, number: object, direction: int) -> Sequence[object]:
        limbs = encode(number, self.scalar)
        if direction and direction * exact(limbs[0]) < direction * exact(number):
            return [np.nextafter(limbs[0], limbs[0].dtype.type(direction * np.inf))]
        return limbs

    def _cast(self, node: Node, direction: int) -> Node:
        if direction and node.op == "const":
            return constant(self._encode(node.value, direction)[0], self.scalar)
        converted = cast(node, self.scalar)
        if not direction or self.scalar in (node.type, node.type.computed):
            return converted
        back = cast(converted, node.type)
        if direction > 0:
            return select(back < node, neighbour(converted, 1), converted)
        is_above = back > node
        if node.type.is_integer:  # Converting back saturates.
            is_above |= converted >= float(np.iinfo(node.type.dtype).max + 1)
        return select(is_above, neighbour(converted, -1), converted)

    def decode(self, stored: Sequence[Any]) -> Any:
        """The element that these stored scalars hold, with Python numbers for plain scalars."""
        wide, limbs = self.scalar.wide, self.scalar.limbs
        if wide:
            return self.build([wide(*stored[n : n + limbs]) for n in range(0, len(stored), limbs)])
        components = list(stored) if self.scalar.objects else [value.item() for value in stored]
        if self.scalar.is_integer:
            for n, infinity in self.infinities:
                if components[n] == encode(infinity, self.scalar)[0]:
                    components[n] = infinity
        return self.build(components)

    def identity(self, name: str) -> list[Node]:
        """The components of `zero` or `one`, as constants."""
        components = components_of(identity_element(self.families, name))
        for component in components:
            encode(component, self.scalar)  # Refuses an identity that the scalar cannot hold.
        return [constant(component, self.scalar) for component in components]

    @property
    @remembered
    def infinities(self) -> list[tuple[int, float]]:
        """The components at which the identities are infinite, as in a tropical algebra."""
        found = []
        for name in ("zero", "one"):
            if all(getattr(family, name) for family in self.families):
                components = components_of(identity_element(self.families, name))
                found += [(n, c) for n, c in enumerate(components) if abs(c) == math.inf]
        return found

    def convert(self, value: object) -> list[Node]:
        """The components of a traced element or real, embedded here and cast to the scalar."""
        nodes = [as_node(c) for c in components_of(embed(value, self.families))]
        converted = list(map(self._cast, nodes, self._rounding))
        for n, infinity in self.infinities if families_of(value) else ():
            # An integer holds an infinity as the end of its range, which must stay an infinity.
            if nodes[n].type.is_integer and nodes[n].type is not self.scalar and not nodes[n].weak:
                infinite = nodes[n] == constant(infinity, nodes[n].type)
                converted[n] = select(infinite, constant(infinity, self.scalar), converted[n])
        return converted

    def __reduce__(self) -> tuple[object, ...]:
        return layout_of, (self.algebra,)

    def __repr__(self) -> str:
        return repr(self.algebra) if self.families else self.scalar.name


_layout = interned(Layout)


@cache
def layout_for(families: Families, scalar: ScalarType) -> Layout:
    """The layout over `scalar`, or over the one that the innermost algebra needs in its place."""
    if families and families[-1].scalar is not None:
        scalar = plain(families[-1].scalar)
    elif families and families[-1].rounding:
        scalar = scalar if scalar.computed is FLOAT32 else FLOAT64
    if (width := _layout(families, scalar).width) > MOST_COMPONENTS:
        raise AlgebraError(
            f"{describe(families)} has {width:,} components, and at most {MOST_COMPONENTS} compile "
            "in reasonable time"
        )
    return _layout(families, scalar)


def rounded_alike(values: Sequence[object]) -> list[Value]:
    """Elements of an algebra with `rounding`, over one scalar: Fractions, if all are exact."""
    parts, families = [components_of(value) for value in values], families_of(values[0])
    components = [component for part in parts for component in part]
    layout = layout_for(families, floating(joint_type(list(map(as_node, components)))))
    if any(isinstance(component, Node) for component in components):
        return [layout.build(layout.convert(value)) for value in values]
    if all(isinstance(component, Rational) for component in components):
        return [layout.build(list(map(exact, part))) for part in parts]
    read = layout.decode if layout.scalar is FLOAT64 else layout.build
    return [read(layout.encode(value)) for value in values]


def layout_of(algebra: object, default: ScalarType = FLOAT64) -> Layout:
    """The layout of an algebra, over `default` if it is bare."""
    families, scalar = parse(algebra)
    return layout_for(families, scalar or default)
