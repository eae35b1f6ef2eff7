"""Where `parameters()` found each weight, so that an optimiser can tell when one is replaced."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from weakref import ref

from gentensor._core import calls
from gentensor._core.tensor import Tensor
from gentensor.nn._containers import Path, is_container, members
from gentensor.nn._ledger import Holder
from gentensor.nn._state import Place, parameters_in


def _follow(value: object, path: Path) -> tuple[Path, object]:
    """As much of the path as still leads somewhere, and what is at its end."""
    for depth, key in enumerate(path):
        entries: dict[Hashable, object] = {}
        if isinstance(value, Holder):
            entries = dict(value._attributes())
        elif is_container(value):
            entries = dict(members(value))
        if key not in entries:
            return path[:depth], value
        value = entries[key]
    return path, value


class Listing:
    """One result of `parameters()`. It keeps neither the model nor its weights alive."""

    def __init__(self, model: Holder, places: Sequence[Place]) -> None:
        self._model = ref(model)
        self._places = {id(p.tensor): (ref(p.tensor), p.prefix + p.path) for p in places}

    def _path_of(self, t: Tensor) -> Path | None:
        reference, path = self._places.get(id(t), (None, None))
        return path if reference is not None and reference() is t else None

    def successors(self, weight: Tensor) -> list[tuple[str, Tensor]]:
        """The new weights that have taken this one's place, each with the name of that place."""
        model, path = self._model(), self._path_of(weight)
        if model is None or path is None:
            return []
        path, value = _follow(model, path)
        if value is weight:
            return []
        label = ".".join([type(model).__name__, *map(str, path)])
        new = (t for t in parameters_in(value) if self._path_of(t) is None)
        return [(label, t) for t in new if id(t) not in calls.leaves_of_calls]
