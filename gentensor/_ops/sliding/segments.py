"""One spatial axis of a convolution, cut into segments that are each a few loops with strides.

A *wide* side (a convolution's input, a transposed one's output) and a *narrow* side meet where
wide = narrow * stride + tap * dilation - padding.  The number of segments grows with the kernel at
most, and never with the image, the stride, the dilation or the padding.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from gentensor._ops.contracting.patterns import Edges
from gentensor.kernels.programs.loops import Index, ceil_div

T = TypeVar("T")


def _runs(count: int, key: Callable[[int], T]) -> Iterator[tuple[range, T]]:
    """`range(count)` cut where `key` changes. It must never go back to an earlier value."""

    def end_of_run(start: int, value: T) -> int:
        return bisect_left(range(count), True, start, key=lambda n: key(n) != value)

    start = 0
    while start < count:
        value = key(start)
        stop = end_of_run(start, value)
        yield range(start, stop), value
        start = stop


def _within(start: int, step: int, count: int, size: int) -> tuple[int, int]:
    """The bounds on n in `range(count)` for which `start + n * step` is in `range(size)`."""
    near, far = (-start, size - 1 - start) if step > 0 else (start + 1 - size, start)
    first, stop = ceil_div(near, abs(step)), far // abs(step) + 1
    return min(max(first, 0), count), min(max(stop, 0), count)


class Line(NamedTuple):
    """The index `start + position * along + tap * across + phase * beside`."""

    start: int
    along: int
    across: int
    beside: int = 0

    def of(self, position: Index, tap: Index, phase: Index) -> Index:
        steps = (position, self.along), (tap, self.across), (phase, self.beside)
        return sum((counter * step for counter, step in steps if step), Index(self.start))

    def moved(self, positions: int = 0, taps: int = 0, phases: int = 0) -> Line:
        distance = positions * self.along + taps * self.across + phases * self.beside
        return self._replace(start=self.start + distance)

    def at(self, positions: int, tap: int) -> slice:
        first = self.start + tap * self.across
        return slice(first, first + positions * self.along, self.along)


class Segment(NamedTuple):
    """A block of positions along one axis that all meet the same taps of the kernel.

    It stands for `phases` such blocks, which differ only in where they begin.
    """

    positions: int
    taps: int
    wide: Line
    narrow: Line
    kernel: Line
    phases: int = 1

    def part(self, positions: range, taps: range, phases: range) -> Segment:
        wide, narrow, kernel = (
            line.moved(positions.start, taps.start, phases.start)
            for line in (self.wide, self.narrow, self.kernel)
        )
        return Segment(len(positions), len(taps), wide, narrow, kernel, len(phases))

    def each_phase(self) -> Iterator[Segment]:
        for phase in range(self.phases):
            yield self.part(range(self.positions), range(self.taps), range(phase, phase + 1))

    def inside(self, line: Line, size: int) -> Iterator[Segment]:
        """The parts that keep only the taps where `line` is within `size`, if any tap is."""

        def taps(position: int) -> tuple[int, int]:
            return _within(line.moved(position).start, line.across, self.taps, size)

        for positions, (first, stop) in _runs(self.positions, taps):
            if first < stop:
                yield self.part(positions, range(first, stop), range(self.phases))


class Axis(NamedTuple):
    wide: int
    narrow: int
    kernel: int
    stride: int
    dilation: int
    padding: int

    @property
    def _reach(self) -> int:
        """How much of the padded wide side the windows span."""
        return (self.narrow - 1) * self.stride + (self.kernel - 1) * self.dilation + 1

    @property
    def is_sparse(self) -> bool:
        """Whether the padded wide side is far longer than the wide side and all the windows."""
        return max(self._reach, self.padding) > 2 * (self.wide + self.narrow * self.kernel)

    def places(self) -> NDArray[np.intp]:
        """The wide position of each tap of each window in turn, or `wide` if it is padding."""
        places = np.full((self.narrow, self.kernel), self.wide, np.intp)
        for s in self.gathering(Edges.TRIMMED)[0]:
            starts = np.asarray(range(s.wide.start, self.wide, self.stride)[: s.positions])
            offsets = np.asarray(range(0, s.taps * self.dilation, self.dilation))
            taps = slice(s.kernel.start, s.kernel.start + s.taps)
            places[s.narrow.at(s.positions, 0), taps] = starts[:, None] + offsets
        return places.ravel()

    def gathering(self, edges: Edges) -> tuple[list[Segment], tuple[int, int]]:
        """Segments for the narrow positions with terms, and the padding of the wide side."""
        wide = Line(0, self.stride, self.dilation)
        segment = Segment(self.narrow, self.kernel, wide, Line(0, 1, 0), Line(0, 0, 1))
        if edges is Edges.TRIMMED:
            wide = wide._replace(start=-self.padding)
            return list(segment._replace(wide=wide).inside(wide, self.wide)), (0, 0)
        return [segment], (self.padding, max(0, self._reach - self.wide - self.padding))

    def _phases(self) -> Iterator[Segment]:
        """Wide positions that agree modulo the stride meet the same taps, as in a convolution.

        A phase is numbered by its first tap, and its others follow `period` apart.
        """
        common = math.gcd(self.stride, self.dilation)
        period, lag = self.stride // common, self.dilation // common
        wide = Line(-self.padding, self.stride, 0, self.dilation)
        lines = wide, Line(0, 1, -lag), Line(0, 0, period, 1)
        whole, rest = divmod(self.kernel, period)
        for first, count, taps in ((0, rest, whole + 1), (rest, period - rest, whole)):
            if count and taps:
                positions = self.narrow + (taps - 1) * lag
                segment = Segment(positions, taps, *lines, period)
                yield from self._cropped(
                    segment.part(range(positions), range(taps), range(first, first + count))
                )

    def _cropped(self, segment: Segment) -> Iterator[Segment]:
        """The parts whose wide positions are not in the padding."""

        def positions(phase: int) -> tuple[int, int]:
            start = segment.wide.moved(phases=phase).start
            return _within(start, self.stride, segment.positions, self.wide)

        for phases, (first, stop) in _runs(segment.phases, positions):
            if first < stop:
                yield segment.part(range(first, stop), range(segment.taps), phases)

    def scattering(self, edges: Edges) -> tuple[list[Segment], tuple[int, int]]:
        """Segments for the wide positions with terms, and the padding of the narrow side."""
        phases = list(self._phases())
        if edges is not Edges.PADDED:
            return [part for p in phases for part in p.inside(p.narrow, self.narrow)], (0, 0)
        before = max([0, *(-p.narrow.moved(taps=p.taps - 1).start for p in phases)])
        after = max([0, *(p.narrow.start + p.positions - self.narrow for p in phases)])
        return [p._replace(narrow=p.narrow.moved(before)) for p in phases], (before, after)
