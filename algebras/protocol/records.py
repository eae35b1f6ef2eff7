"""How an element lies in memory, which is as a C struct does.

It is stored as a whole number of its own scalars, the slots. An integer field keeps its bits in as
many of those as it needs. So copies, views and kernels see one array of one scalar.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np

from gentensor.algebras.protocol.kinship import Families
from gentensor.algebras.protocol.structure import entries_of
from gentensor.kernels.interning import cached_property
from gentensor.kernels.scalar.graph import Slot
from gentensor.kernels.scalar.nodes import Node, bitcast, cast, constant
from gentensor.kernels.scalar.scalars import ScalarType, plain

_BITS = 8
"""In a byte."""


def _unsigned(size: int) -> ScalarType:
    return plain(f"u{size}")


class Place(NamedTuple):
    """Where a field begins in an element, in bytes, and what it holds: one, or `length`."""

    offset: int
    families: Families
    scalar: ScalarType
    length: int | None


@dataclass(frozen=True)
class Record:
    """Where each field and component of an element lies."""

    slot: Slot
    alignment: int
    places: dict[str, Place]
    fixed: tuple[ScalarType | None, ...]
    """The scalar of each component that is an integer field."""
    offsets: tuple[int, ...]
    """In bytes."""

    @cached_property
    def dtype(self) -> np.dtype[np.void]:
        """NumPy's view of an element, with a field for each component or limb."""
        formats: list[np.dtype[np.generic]] = []
        offsets: list[int] = []
        for fixed, offset in zip(self.fixed, self.offsets, strict=True):
            scalar = fixed or self.slot.type
            formats += [scalar.dtype] * scalar.limbs
            offsets += [offset + n * scalar.dtype.itemsize for n in range(scalar.limbs)]
        names = [f"f{n}" for n in range(len(formats))]
        size = self.slot.nbytes
        return np.dtype({"names": names, "formats": formats, "offsets": offsets, "itemsize": size})

    def to_slots(self, limbs: Sequence[object]) -> list[Any]:
        """The stored scalars of an element, from the limbs of its components."""
        element = np.zeros(1, self.dtype)
        element[0] = tuple(limbs)
        return list(element.view(self.slot.type.dtype))

    def from_slots(self, stored: Sequence[object]) -> list[Any]:
        return list(np.array(stored, self.slot.type.dtype).view(self.dtype)[0])

    def _pieces(self, offset: int, size: int) -> list[tuple[int, int, int]]:
        """For each limb that an integer touches: its number, and the shifts within it and that."""
        unit = self.slot.type.dtype.itemsize
        starts = range(offset, offset + size, unit)
        return [(at // unit, at % unit * _BITS, (at - offset) * _BITS) for at in starts]

    def unpack(self, slots: Sequence[Node]) -> list[Node]:
        """The components of a traced element, from its slots."""
        scalar = self.slot.type
        word, limb = _unsigned(scalar.dtype.itemsize), plain(scalar.dtype)
        limbs = list(slots)
        if scalar.wide:
            limbs = [Node("limb", limb, (x,), n) for x in slots for n in range(scalar.limbs)]
        components = []
        for fixed, offset in zip(self.fixed, self.offsets, strict=True):
            if fixed is None:
                components.append(slots[offset // Slot(scalar, 1).nbytes])
                continue
            bits = _unsigned(size := fixed.dtype.itemsize)
            parts = (
                _shifted(cast(_shifted(_same_bits(limbs[n], word), -within), bits), up)
                for n, within, up in self._pieces(offset, size)
            )
            components.append(cast(reduce(operator.or_, parts), fixed))
        return components

    def pack(self, components: Sequence[Node]) -> list[Node]:
        """The slots of a traced element, from its components. Padding is 0."""
        scalar = self.slot.type
        word, limb = _unsigned(scalar.dtype.itemsize), plain(scalar.dtype)
        free: dict[int, Node] = {}
        words: dict[int, Node] = {}
        for component, fixed, offset in zip(components, self.fixed, self.offsets, strict=True):
            if fixed is None:
                free[offset // Slot(scalar, 1).nbytes] = component
                continue
            bits = cast(component, _unsigned(size := fixed.dtype.itemsize))
            for n, within, up in self._pieces(offset, size):
                part = _shifted(cast(_shifted(bits, -up), word), within)
                words[n] = words[n] | part if n in words else part
        limbs = [
            _same_bits(words[n], limb) if n in words else constant(0, limb)
            for n in range(self.slot.scalars)
        ]
        if scalar.wide:
            starts = range(0, len(limbs), scalar.limbs)
            limbs = [Node("of_limbs", scalar, (*limbs[n : n + scalar.limbs],)) for n in starts]
        return [free.get(n, slot) for n, slot in enumerate(limbs)]


def _aligned(offset: int, alignment: int) -> int:
    return offset + -offset % alignment


@cache
def record_of(families: Families, scalar: ScalarType) -> Record:
    """The fields in order, each aligned as the largest scalar in it must be."""
    unit = Slot(scalar, 1).nbytes
    if not families:
        return Record(Slot(scalar, 1), unit, {}, (None,), (0,))
    places, end, alignment = {}, 0, unit
    offsets: list[int] = []
    for field in families[0]._fields:
        nesting = field.families if field.scalar else (*field.families, *families[1:])
        part = record_of(nesting, field.scalar or scalar)
        end, alignment = _aligned(end, part.alignment), max(alignment, part.alignment)
        places[field.name] = Place(end, nesting, field.scalar or scalar, field.count)
        for _ in range(field.count or 1):
            offsets += [end + offset for offset in part.offsets]
            end += part.slot.nbytes
    slot = Slot(scalar, _aligned(end, alignment) // unit)
    fixed = tuple(entry.fixed for entry in entries_of(families))
    return Record(slot, alignment, places, fixed, tuple(offsets))


def _same_bits(node: Node, scalar: ScalarType) -> Node:
    return bitcast(node, scalar) if node.type.is_float or scalar.is_float else cast(node, scalar)


def _shifted(bits: Node, up: int) -> Node:
    if up == 0:
        return bits
    return bits << up if up > 0 else bits >> -up
