"""Which tensors the optimisers hold, so that a weight is not replaced behind an optimiser."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary, ref

from gentensor._core.tensor import Tensor


class Listing(Protocol):
    """Where a model held its weights when it listed them."""

    def successors(self, weight: Tensor) -> list[tuple[str, Tensor]]: ...


@dataclass
class _Record:
    """What is known of one optimiser."""

    successors: WeakValueDictionary[tuple[str, int], Tensor] = field(
        default_factory=WeakValueDictionary
    )
    """The weights that were assigned in the place of some of its own, by attribute and id."""
    listings: dict[int, Listing] = field(default_factory=dict)
    """Those that its weights came from, by the ids of the weights."""
    gradients: dict[int, ref[object]] = field(default_factory=dict)
    """Those of its last step, by the ids of their weights."""


_records: WeakKeyDictionary[object, _Record] = WeakKeyDictionary()

_last_listings: WeakValueDictionary[int, Listing] = WeakValueDictionary()


def register(optimizer: object) -> None:
    _records[optimizer] = _Record()


def note_listing(listing: Listing, weights: Sequence[Tensor]) -> None:
    for t in weights:
        _last_listings[id(t)] = listing


def take_listings(optimizer: object) -> None:
    found = {number: _last_listings.get(number) for number in _held_by(optimizer)}
    _records[optimizer].listings = {number: each for number, each in found.items() if each}


def _held_by(optimizer: object) -> set[int]:
    return set(map(id, getattr(optimizer, "params", ())))


def is_optimised(t: Tensor) -> bool:
    return any(id(t) in _held_by(optimizer) for optimizer in list(_records))


def note_replacement(attribute: str, old: Sequence[Tensor], new: Sequence[Tensor]) -> None:
    """An attribute that held the `old` weights now holds the `new` ones."""
    gone = set(map(id, old)).difference(map(id, new))
    for optimizer, record in list(_records.items()) if gone else ():
        successors = record.successors
        earlier = [successors.pop((attribute, number), None) for number in gone]
        if gone & _held_by(optimizer) or any(t is not None for t in earlier):
            successors.update({(attribute, id(t)): t for t in new})


def _successors(record: _Record, weights: Sequence[Tensor]) -> list[tuple[str, Tensor]]:
    """A weight that has a new gradient is in use, so only the others are looked for."""
    found, gradients = [], record.gradients
    if record.successors:
        found += [(key[0], t) for key, t in list(record.successors.items())]
    for t in weights if record.listings else ():
        if t._grad is not None:
            last, gradients[id(t)] = gradients.get(id(t)), ref(t._grad)
            if last is not None and last() is not t._grad:
                continue
        if listing := record.listings.get(id(t)):
            found += listing.successors(t)
    return found


def check_replacements(optimizer: object, weights: Sequence[Tensor]) -> None:
    """Refuse a step that would leave out the successor of one of the optimiser's weights."""
    for attribute, t in _successors(_records[optimizer], weights):
        if t._grad is not None and not is_optimised(t):
            raise RuntimeError(
                f"{attribute} was replaced after this optimiser was made, so its new weights would "
                "not be trained; make the optimiser again from model.parameters()"
            )
