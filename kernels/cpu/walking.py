"""Loop nests of any depth as run-time data, so that a new shape needs no new kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gentensor.kernels.cpu.builder import Operand, Value, Variables
from gentensor.kernels.loops import Loop


def table_of(loops: Sequence[Loop], offsets: Sequence[int] | None = None) -> list[int]:
    """The depth, each array's first offset, then each loop's size and strides, innermost first."""
    rows = [number for loop in reversed(loops) for number in (loop.size, *loop.strides)]
    return [len(loops), *(offsets or [0] * len(loops[0].strides)), *rows]


class Run(NamedTuple):
    """`length` points of the innermost loop from `position` on, the first of them at `offsets`."""

    position: Value
    length: Value
    offsets: list[Value]


class Table:
    """Generated code's view of what `table_of` wrote."""

    def __init__(self, address: Value, arrays: int) -> None:
        self._address, self._arrays = address, arrays
        self._depth = address[0]
        self._first = [address[1 + array] for array in range(arrays)]
        self._size, *self.strides = self._row(0)

    def _row(self, level: Operand) -> list[Value]:
        row = self._address + (level + 1) * (8 * (self._arrays + 1))
        return [row[n] for n in range(self._arrays + 1)]

    def locate(self, position: Value) -> tuple[list[Value], Value]:
        """Each array's offset at a point, and how many points the innermost loop has left."""
        function = position.function
        state = Variables(function, [position, self._size - position, *self._first])
        with function.loop(0, self._depth) as level:
            rest, left, *offsets = state.get()
            size, *strides = self._row(level)
            digits = Variables(function, [function.integer(0), rest])
            with function.when(rest < size, False):  # Division is slow, and often needless.
                digits.set([rest // size, rest % size])
            rest, index = digits.get()
            left = function.select(level.equals(0), size - index, left)
            moved = (offset + index * step for offset, step in zip(offsets, strides, strict=True))
            state.set([rest, left, *moved])
        _, left, *offsets = state.get()
        return offsets, left

    @contextmanager
    def runs(self, begin: Value, end: Value) -> Iterator[Run]:
        """Loop over the points from `begin` to `end`, a run of the innermost loop at a time."""
        position = Variables(begin.function, [begin])
        with begin.function.until(position, end) as current:
            offsets, left = self.locate(current)
            length = left.at_most(end - current)
            yield Run(current, length, offsets)
            position.set([current + length])
