"""The tensors that a call leaves behind, as recipes that each replay follows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from gentensor._compile.steps import Buffer, Operand
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import Version
from gentensor._data.views import Select
from gentensor._ops.gradients import rules
from gentensor._ops.grouping.table_rows import from_tensors
from gentensor.kernels.runtime.arrays import Array


class _Taken(NamedTuple):
    """A view of the tensor with some number."""

    base: int
    select: Select
    on_tape: bool


class Outputs:
    """Numbers some tensors, after the slots. Each is stored in a buffer, or is a view of another.

    `locate` tells where a stored one is, while they are being added.
    """

    def __init__(self, slots: Sequence[Tensor], locate: Callable[[Tensor], Operand]) -> None:
        self.recipes: list[Operand | _Taken] = []
        self.gradients: dict[int, tuple[int, ...]] = {}
        """The slots whose `grad` has changed, each with the numbers of the new one's tensors."""
        self.tensors = list(slots)
        self._numbers = {id(t): n for n, t in enumerate(slots)}
        self._locate: Callable[[Tensor], Operand] | None = locate

    def add(self, t: Tensor) -> int:
        assert self._locate is not None
        if id(t) not in self._numbers:
            view = t._view
            recipe: Operand | _Taken
            if view is not None and (id(view.base) in self._numbers or t.requires_grad):
                recipe = _Taken(self.add(view.base), view.select, view.on_tape)
            else:
                recipe = self._locate(t)
            self._numbers[id(t)] = len(self.tensors)
            self.tensors.append(t)
            self.recipes.append(recipe)
        return self._numbers[id(t)]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(recipe for recipe in self.recipes if isinstance(recipe, Operand))

    @property
    def sources(self) -> set[int]:
        """The numbers of those that are viewed, or that become gradients or get them."""
        bases = {recipe.base for recipe in self.recipes if isinstance(recipe, _Taken)}
        return bases.union(self.gradients, *self.gradients.values())

    @property
    def stored(self) -> list[int]:
        """The numbers of those that are no views."""
        first = len(self.tensors) - len(self.recipes)
        return [n for n, x in enumerate(self.recipes, first) if isinstance(x, Operand)]

    def finished(self) -> Outputs:
        """Let go of the tensors of the recorded call."""
        self.tensors, self._numbers, self._locate = [], {}, None
        return self

    def build(
        self,
        slots: Sequence[Tensor],
        memory: Memory,
        attach: Callable[[list[Tensor]], None] | None = None,
    ) -> list[Tensor]:
        """All the tensors by their numbers. `attach` may put the stored ones on the tape."""
        stored = [memory.tensor(x) for x in self.recipes if isinstance(x, Operand)]
        if attach is not None:
            attach(stored)
        tensors, rest = list(slots), iter(stored)
        for recipe in self.recipes:
            if isinstance(recipe, Operand):
                tensors.append(next(rest))
            else:
                with rules.recording(recipe.on_tape):
                    tensors.append(recipe.select(tensors[recipe.base]))
        for slot, numbers in self.gradients.items():
            own = [tensors[number] for number in numbers]
            slots[slot]._grad = from_tensors(slots[slot].shape, own) if own else None
        return tensors


class Memory:
    """The arrays of one replay that outlast it, and the count of writes to each."""

    __slots__ = ("arrays", "versions")

    def __init__(self, arrays: dict[Buffer, Array], versions: dict[Buffer, Version]) -> None:
        self.arrays, self.versions = arrays, versions

    def tensor(self, operand: Operand) -> Tensor:
        buffer, offset, form, layout = operand
        array = buffer.constant or self.arrays[buffer]
        if offset or form is not array.form:
            array = array.viewed(form, offset)
        t: Tensor = GenTensor(array, layout, buffer.device)
        t._version.writes = 1
        t._version = self.versions.setdefault(buffer, t._version)
        return t
