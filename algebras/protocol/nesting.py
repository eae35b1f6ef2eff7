"""`A[S]`: an algebra over a given scalar, and how its elements flatten into components."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial, reduce
from itertools import islice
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
    free_components,
    identity_element,
    is_element,
    not_an_algebra,
)
from gentensor.algebras.protocol.kinship import are_alike
from gentensor.algebras.protocol.real import Real
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.records import Record, record_of
from gentensor.algebras.protocol.rounding import stored_limbs, stored_node
from gentensor.algebras.protocol.structure import (
    Entry,
    Maker,
    built,
    directions_of,
    entries_of,
    validates,
    width_of,
)
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.interning import cached_property, interned
from gentensor.kernels.scalar.graph import Slot
from gentensor.kernels.scalar.nodes import (
    Node,
    as_node,
    constant,
    joint_type,
    select,
)
from gentensor.kernels.scalar.scalars import (
    BOOL,
    FLOAT32,
    FLOAT64,
    ScalarType,
    encode,
    plain,
)

MOST_COMPONENTS = 256

CHECKED: Maker = attrgetter("from_components")
"""Makes elements with their constructors, which may check or reduce the components."""


@dataclass(frozen=True, eq=False)
class Nested:
    """What `A[S]` evaluates to. Calling it makes an element of A, with fields of type S."""

    families: Families
    scalar: ScalarType | None

    def __call__(self, *fields: object, **named: object) -> Any:
        return self._held(self.families[0](*fields, **named))

    def from_components(self, *components: object) -> Any:
        """From values for the outermost algebra's components, or reals for all of them."""
        if len(components) != len(entries_of(self.families)):
            return self._held(self.families[0].from_components(*components))
        return self._held(built(self.families, iter(components), CHECKED))

    def _held(self, given: object) -> Any:
        element = embed(given, self.families)
        if self.scalar is None or any(isinstance(c, Node) for c in components_of(element)):
            return element
        layout = layout_for(self.families, self.scalar)
        stored = layout.encode(element)
        return layout.held(stored)

    def __getitem__(self, scalar: object) -> Any:
        if self.scalar is not None:
            raise AlgebraError(f"{self} has its scalar already")
        return reduce(lambda inner, family: over(family, inner), self.families[::-1], scalar)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        member = getattr(self.families[0], name)
        return partial(self._keeping_subscript, member) if inspect.ismethod(member) else member

    def _keeping_subscript(
        self, method: Callable[..., object], /, *given: object, **named: object
    ) -> object:
        """A class method that gives a subspace, as `graded` does, gives it over the same scalar."""
        result = method(*given, **named)
        if isinstance(result, AlgebraType) and are_alike((result,), self.families[:1]):
            return subscripted((result, *self.families[1:]), self.scalar)
        return result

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
        subscript = subscripted(inner, self.scalar) if inner or not bare else Real
        return getitem, (self.families[0], subscript)

    def __repr__(self) -> str:
        return describe(self.families, self.scalar.name if self.scalar else "")


_interned = interned(Nested)


def subscripted(families: Families, scalar: ScalarType | None) -> object:
    """The public name of a nesting, bare or over a scalar."""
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
    return subscripted((family, *families), type_)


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
    raise not_an_algebra(algebra)


@dataclass(frozen=True, eq=False)
class Layout:
    """An algebra with its scalar settled: all that is needed to store and trace its elements."""

    families: Families
    scalar: ScalarType

    @cached_property
    def algebra(self) -> Any:
        """The public name for this layout."""
        return subscripted(self.families, self.scalar)

    @property
    def bare(self) -> Any:
        """The algebra without its scalar."""
        return subscripted(self.families, None) if self.families else Real

    @cached_property
    def width(self) -> int:
        """The number of real components."""
        return width_of(self.families)

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """One for each component."""
        return tuple(entries_of(self.families))

    @cached_property
    def scalars(self) -> tuple[ScalarType, ...]:
        """That of each component."""
        return tuple(entry.fixed or self.scalar for entry in self.entries)

    @cached_property
    def has_integers(self) -> bool:
        """Whether some fields are integers of another scalar than the rest."""
        return any(family._has_integers for family in self.families)

    @cached_property
    def record(self) -> Record:
        """Where each field and component lies."""
        return record_of(self.families, self.scalar)

    @cached_property
    def slot(self) -> Slot:
        """How an element is stored."""
        return self.record.slot if self.has_integers else Slot(self.scalar, self.width)

    def pack(self, components: Sequence[Node]) -> list[Node]:
        """The slots that store some traced components."""
        return self.record.pack(components) if self.has_integers else list(components)

    def unpack(self, slots: Sequence[Node]) -> list[Node]:
        """The components that some traced slots store."""
        return self.record.unpack(slots) if self.has_integers else list(slots)

    def _limbs(self, stored: Sequence[Any]) -> list[Any]:
        return self.record.from_slots(stored) if self.has_integers else list(stored)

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
        return tuple(entry.name for entry in self.entries)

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
        return validates(self.families)

    def build(self, components: Sequence[object], make: Maker = attrgetter("_unchecked")) -> Any:
        """The element with these components. `make` gives each family's constructor."""
        return built(self.families, iter(components), make)

    def example(self, numbers: Sequence[object]) -> Any:
        """A valid element from any number for each component."""
        return self.build(numbers, attrgetter("_example"))

    def number(self, value: object) -> Any:
        """A number rounded to the scalar."""
        limbs = encode(value, self.scalar)
        return self.scalar.wide(*limbs) if self.scalar.wide else limbs[0]

    def encode(self, value: object) -> list[Any]:
        """The stored scalars of an element, or of a real that embeds."""
        if self.scalar.objects and not self.families:
            return encode(value, self.scalar)
        components = components_of(embed(value, self.families))
        each = map(stored_limbs, components, self.scalars, directions_of(self.families))
        limbs = [limb for own in each for limb in own]
        return self.record.to_slots(limbs) if self.has_integers else limbs

    def decode(self, stored: Sequence[Any]) -> Any:
        """The element that these stored scalars hold, with Python numbers for plain scalars."""
        if self.scalar.objects:
            return self.build(stored)
        wide, limbs = self.scalar.wide, iter(self._limbs(stored))
        components = [
            wide(*islice(limbs, self.scalar.limbs)) if wide and not e.fixed else next(limbs).item()
            for e in self.entries
        ]
        if self.scalar.is_integer:
            for n, infinity in self.infinities:
                if components[n] == encode(infinity, self.scalar)[0]:
                    components[n] = infinity
        return self.build(components)

    def held(self, stored: Sequence[Any]) -> Any:
        """As `decode`, but with NumPy's scalars, which compute as a kernel's do."""
        return self.decode(stored) if self.scalar.wide else self.build(self._limbs(stored))

    def identity(self, name: str) -> list[Node]:
        """The slots of `zero` or `one`, as constants."""
        components = components_of(identity_element(self.families, name))
        for component, scalar in zip(components, self.scalars, strict=True):
            encode(component, scalar)  # Refuses an identity that the scalar cannot hold.
        return self.pack(list(map(constant, components, self.scalars)))

    @property
    @remembered
    def infinities(self) -> list[tuple[int, float]]:
        """The components at which the identities are infinite, as in a tropical algebra."""
        found = []
        for name in ("zero", "one"):
            if all(getattr(family, name) for family in self.families):
                try:
                    components = components_of(identity_element(self.families, name))
                except ValueError:  # An inner algebra refuses it, as an interval does an infinity.
                    continue
                found += [(n, c) for n, c in enumerate(components) if abs(c) == math.inf]
        return found

    def convert(self, value: object) -> list[Node]:
        """The components of a traced element or real, embedded here and cast to the scalar."""
        nodes = [as_node(c) for c in components_of(embed(value, self.families))]
        converted = list(map(stored_node, nodes, self.scalars, directions_of(self.families)))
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
    if _layout(families, scalar).has_integers and (scalar.objects or scalar is BOOL):
        raise AlgebraError(
            f"{describe(families)} has an integer field, whose bits a tensor of {scalar} cannot "
            "hold; use floats, double words or integers for the other fields"
        )
    return _layout(families, scalar)


def layout_holding(value: object) -> Layout:
    """The layout of a number or an element, traced or not, over the scalar that it computes in."""
    return layout_for(families_of(value), joint_type(list(map(as_node, free_components(value)))))


def layout_of(algebra: object, default: ScalarType = FLOAT64) -> Layout:
    """The layout of an algebra, over `default` if it is bare."""
    families, scalar = parse(algebra)
    return layout_for(families, scalar or default)
