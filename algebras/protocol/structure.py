"""What an algebra's fields hold: scalars, other algebras, tuples of those, or integers.

Generic code sees an element as a flat list of values, one for each `Entry`. So a rigid motion with
a quaternion and a vector for fields is, to that code, an algebra with seven fields.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from gentensor.algebras.protocol.kinship import Families
from gentensor.kernels.scalar.scalars import ScalarType

Maker: TypeAlias = Callable[[Any], Callable[..., Any]]
"""For an algebra, the function that makes an element of its flat values."""


@dataclass(frozen=True)
class Entry:
    """One of an element's flat values, such as "turn.w" or "terms[0]"."""

    name: str
    fixed: ScalarType | None = None
    """Its scalar, if it is an integer field, which no subscript changes."""


def entries_of(families: Families) -> list[Entry]:
    """One for each component of a nesting. That of a real has no name."""
    if not families:
        return [Entry("")]
    found, inner = [], entries_of(families[1:])
    for entry in families[0]._entries:
        if entry.fixed or len(families) == 1:
            found.append(entry)
        else:
            found += [replace(own, name=f"{entry.name}.{own.name}") for own in inner]
    return found


def width_of(families: Families) -> int:
    if not families:
        return 1
    inner = width_of(families[1:])
    return sum(1 if entry.fixed else inner for entry in families[0]._entries)


def validates(families: Families) -> bool:
    """Whether an algebra in the nesting, or that of a field, checks what it is given."""
    return any(
        hasattr(family, "__post_init__") or any(validates(own.families) for own in family._fields)
        for family in families
    )


def directions_of(families: Families) -> list[int]:
    """For each component, -1 or +1 if it is a bound that rounds down or up, and else 0."""
    if len(families) <= 1:
        return list((families and families[0].rounding) or [0] * width_of(families))
    inner = directions_of(families[1:])
    return [way for entry in families[0]._entries for way in ([0] if entry.fixed else inner)]


def built(families: Families, values: Iterator[object], make: Maker) -> Any:
    """The element of a nesting that takes the next of the values."""
    if not families:
        return next(values)
    family, inner = families[0], families[1:]
    own = [next(values) if e.fixed else built(inner, values, make) for e in family._entries]
    return make(family)(*own)


def spread(x: Any, families: Families) -> list[Any]:
    """The values that `built` takes, of an element of this nesting or a deeper one."""
    if not families:
        return [x]
    pairs = zip(x._values(), families[0]._entries, strict=True)
    return [part for value, e in pairs for part in spread(value, () if e.fixed else families[1:])]


@dataclass(frozen=True)
class Field:
    """A field, as its annotation declares it."""

    name: str
    families: Families = ()
    """The algebras between the field and the scalar."""
    scalar: ScalarType | None = None
    """The one scalar that it is held in, if it does not follow the subscript."""
    count: int | None = None
    """Its length, if it is a tuple."""

    @property
    def is_plain(self) -> bool:
        return not self.families and self.count is None

    def entries(self, scalar: ScalarType | None) -> list[Entry]:
        """Its flat values, in an algebra that may be held in one scalar."""
        items = [""] if self.count is None else [f"[{n}]" for n in range(self.count)]
        fixed = None if self.scalar is scalar else self.scalar
        return [
            Entry(f"{self.name}{item}.{own.name}".rstrip("."), own.fixed or fixed)
            for item in items
            for own in entries_of(self.families)
        ]

    def spread(self, value: Any) -> list[Any]:
        items = [value] if self.count is None else value
        return [part for item in items for part in spread(item, self.families)]

    def take(self, values: Iterator[object], make: Maker) -> object:
        """The field's value, from the next of the flat values."""
        if self.count is None:
            return built(self.families, values, make)
        return tuple(built(self.families, values, make) for _ in range(self.count))

    def _contents(self) -> tuple[object, ...]:
        return self.name, self.families, self.scalar, self.count
