"""Which tensors the optimisers hold, so that a weight is not replaced behind an optimiser."""

from __future__ import annotations

from collections.abc import Sequence
from weakref import WeakKeyDictionary, WeakValueDictionary

from gentensor._core.tensor import Tensor

_successors: WeakKeyDictionary[object, WeakValueDictionary[tuple[str, int], Tensor]]
_successors = WeakKeyDictionary()
"""For each optimiser, the weights that have replaced some of its own, by attribute and id."""


def register(optimizer: object) -> None:
    _successors[optimizer] = WeakValueDictionary()


def _held_by(optimizer: object) -> set[int]:
    return set(map(id, getattr(optimizer, "params", ())))


def is_optimised(t: Tensor) -> bool:
    return any(id(t) in _held_by(optimizer) for optimizer in list(_successors))


def note_replacement(attribute: str, old: Sequence[Tensor], new: Sequence[Tensor]) -> None:
    """An attribute that held the `old` weights now holds the `new` ones."""
    gone = set(map(id, old)).difference(map(id, new))
    for optimizer, successors in list(_successors.items()) if gone else ():
        earlier = [successors.pop((attribute, number), None) for number in gone]
        if gone & _held_by(optimizer) or any(t is not None for t in earlier):
            successors.update({(attribute, id(t)): t for t in new})


def check_replacements(optimizer: object) -> None:
    """Refuse a step that would leave out the successor of one of the optimiser's weights."""
    successors = _successors.get(optimizer)
    for key, t in list(successors.items()) if successors else ():
        if t._grad is not None and not is_optimised(t):
            raise RuntimeError(
                f"{key[0]} was replaced after this optimiser was made, so its new weights would "
                "not be trained; make the optimiser again from model.parameters()"
            )
