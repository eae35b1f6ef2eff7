"""Loop nests of any depth as run-time data, so that a new shape needs no new kernel."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gentensor.kernels.cpu.builder import Operand, Value, Variables
from gentensor.kernels.programs.loops import Loop

_MOST_LOOPS = 72
"""Merged loops have two points or more, and all of them together fewer than 2 ** 63."""


def table_of(loops: Sequence[Loop], offsets: Sequence[int] | None = None) -> list[int]:
    """The depth, each array's first offset, then each loop's size and strides, innermost first."""
    rows = [number for loop in reversed(loops) for number in (loop.size, *loop.strides)]
    return [len(loops), *(offsets or [0] * len(loops[0].strides)), *rows]


class Run(NamedTuple):
    """`length` points of the innermost loop from `position` on, the first of them at `offsets`."""

    position: Value
    length: Value
    offsets: list[Value]


def _moved(offsets: Sequence[Value], steps: Value, strides: Sequence[Value]) -> list[Value]:
    return [offset + steps * stride for offset, stride in zip(offsets, strides, strict=True)]


class Table:
    """Generated code's view of what `table_of` wrote."""

    def __init__(self, address: Value, arrays: int) -> None:
        self._address, self._arrays = address, arrays
        self._depth = address[0]
        self._first = [address[1 + array] for array in range(arrays)]
        self._size, *self.strides = self._row(0)
        self._counters = address.function.allocate(f"[{_MOST_LOOPS} x i64]")

    def _row(self, level: Operand) -> list[Value]:
        row = self._address + (level + 1) * (8 * (self._arrays + 1))
        return [row[n] for n in range(self._arrays + 1)]

    def locate(self, position: Value) -> list[Value]:
        """Set the counters to a point, and give each array's offset there."""
        function = position.function
        state = Variables(function, [position, *self._first])
        with function.loop(0, self._depth) as level:
            rest, *offsets = state.get()
            size, *strides = self._row(level)
            digits = Variables(function, [function.integer(0), rest])
            with function.when(rest < size, False):  # Division is slow, and often needless.
                digits.set([rest // size, rest % size])
            rest, self._counters[level] = digits.get()
            state.set([rest, *_moved(offsets, self._counters[level], strides)])
        return state.get()[1:]

    def _carry(self, offsets: Variables) -> None:
        """Go on to where the innermost loop begins again, as an odometer does."""
        function = self._address.function
        position = Variables(function, [function.integer(0)])
        with function.until(position, self._depth) as level:
            (size, *strides), counter = self._row(level), self._counters[level]
            stops = (level > 0) & (counter + 1 < size)
            following = function.select(stops, counter + 1, function.integer(0))
            self._counters[level] = following
            offsets.set(_moved(offsets.get(), following - counter, strides))
            position.set([function.select(stops, self._depth, level + 1)])

    @contextmanager
    def runs(self, begin: Value, end: Value) -> Iterator[Run]:
        """Loop over the points from `begin` to `end`, a run of the innermost loop at a time."""
        function = begin.function
        position, offsets = Variables(function, [begin]), Variables(function, self.locate(begin))
        with function.until(position, end) as current:
            length = (self._size - self._counters[0]).at_most(end - current)
            yield Run(current, length, offsets.get())
            position.set([current + length])
            self._carry(offsets)
