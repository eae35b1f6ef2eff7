"""The index pattern of a convolution and of its transpose.

Along each spatial axis a *wide* side (a convolution's input, a transposed one's output) and a
*narrow* side meet where  wide = narrow * stride + tap * dilation - padding.  Both the window and
its transpose are loops with strides, so the image is never unrolled.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gentensor._core.tensor import Tensor
from gentensor._ops import creation, mapping, reductions, views
from gentensor._ops.patterns import LEFT, RESULT, RIGHT, Edges, Padding, Passes, Pattern
from gentensor._ops.tracing import Traced
from gentensor.kernels.loops import Index, Nest, counters


class Line(NamedTuple):
    """The index `start + position * along + tap * across`."""

    start: int
    along: int
    across: int

    def of(self, position: Index, tap: Index) -> Index:
        terms = [
            counter * step for counter, step in ((position, self.along), (tap, self.across)) if step
        ]
        return sum(terms, Index(self.start))

    def at(self, positions: int, tap: int) -> slice:
        first = self.start + tap * self.across
        return slice(first, first + positions * self.along, self.along)


class Segment(NamedTuple):
    """A block of positions along one axis that all meet the same taps of the kernel."""

    positions: int
    taps: int
    wide: Line
    narrow: Line
    kernel: Line

    def inside(self, line: Line, size: int) -> Iterator[Segment]:
        """The segment cut into ones that keep only the taps where `line` is within `size`."""

        def taps(position: int) -> tuple[int, int]:
            at = line.start + position * line.along
            near, far = (-at, size - 1 - at) if line.across > 0 else (at + 1 - size, at)
            first = max(0, -(-near // abs(line.across)))
            count = min(self.taps, far // abs(line.across) + 1) - first
            return (first, count) if count > 0 else (0, 0)

        for (first, count), group in itertools.groupby(range(self.positions), taps):
            positions = list(group)
            lines = (
                own._replace(start=own.start + positions[0] * own.along + first * own.across)
                for own in (self.wide, self.narrow, self.kernel)
            )
            yield Segment(len(positions), count, *lines)


class Axis(NamedTuple):
    wide: int
    narrow: int
    kernel: int
    stride: int
    dilation: int
    padding: int

    def gathering(self, edges: Edges) -> tuple[list[Segment], tuple[int, int]]:
        """Segments that visit each narrow position, and the padding that the wide side needs."""
        wide = Line(0, self.stride, self.dilation)
        segment = Segment(self.narrow, self.kernel, wide, Line(0, 1, 0), Line(0, 0, 1))
        if edges is Edges.TRIMMED:
            wide = wide._replace(start=-self.padding)
            return list(segment._replace(wide=wide).inside(wide, self.wide)), (0, 0)
        reach = (self.narrow - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return [segment], (self.padding, max(0, reach - self.wide - self.padding))

    def _phases(self) -> Iterator[Segment]:
        """Wide positions that agree modulo the stride meet the same taps, as in a convolution."""
        period = self.stride // math.gcd(self.stride, self.dilation)
        for phase in range(min(self.stride, self.wide)):
            shift = phase + self.padding
            taps = [t for t in range(self.kernel) if (shift - t * self.dilation) % self.stride == 0]
            first = taps[0] if taps else 0
            yield Segment(
                len(range(phase, self.wide, self.stride)),
                len(taps),
                Line(phase, self.stride, 0),
                Line(
                    (shift - first * self.dilation) // self.stride,
                    1,
                    -period * self.dilation // self.stride,
                ),
                Line(first, 0, period),
            )

    def scattering(self, edges: Edges) -> tuple[list[Segment], tuple[int, int]]:
        """Segments that visit each wide position, and the padding that the narrow side needs."""
        phases = list(self._phases())
        if edges is not Edges.PADDED:
            return [part for p in phases for part in p.inside(p.narrow, self.narrow)], (0, 0)
        used = [phase for phase in phases if phase.taps]
        before = max([0, *(-p.narrow.start - (p.taps - 1) * p.narrow.across for p in used)])
        after = max([0, *(p.narrow.start + p.positions - self.narrow for p in used)])
        moved = [
            p._replace(narrow=p.narrow._replace(start=p.narrow.start + before)) for p in phases
        ]
        return moved, (before, after)


class Window(Pattern):
    """Input `(N, *space, in)`, kernel `(*taps, in / groups, out)`, result `(N, *space, out)`."""

    def __init__(
        self,
        batch: int,
        axes: Sequence[Axis],
        channels: tuple[int, int],
        groups: int,
        transposed: bool,
    ) -> None:
        self.name = "conv_transpose" if transposed else "conv"
        self.pads_left = not transposed and any(axis.padding for axis in axes)
        self._axes, self._transposed = axes, transposed
        self._channel_sizes = groups, channels[0] // groups, channels[1] // groups
        wide, narrow = [axis.wide for axis in axes], [axis.narrow for axis in axes]
        self.shapes = (
            (batch, *(narrow if transposed else wide), channels[0]),
            (*(axis.kernel for axis in axes), channels[0] // groups, channels[1]),
            (batch, *(wide if transposed else narrow), channels[1]),
        )

    def _sides(self, segment: Segment) -> tuple[Line, Line]:
        """The lines of the input and of the result."""
        return (
            (segment.narrow, segment.wide) if self._transposed else (segment.wide, segment.narrow)
        )

    def _nest(self, segments: Sequence[Segment]) -> Nest:
        rank, (_, inputs, outputs) = len(segments), self._channel_sizes
        n, *spatial, group, i, o = counters(2 * rank + 4)
        loops = list(zip(segments, spatial[:rank], spatial[rank:], strict=True))
        sizes = (*(s.positions for s in segments), *(s.taps for s in segments))
        return Nest(
            (self.shapes[LEFT][0], *sizes, *self._channel_sizes),
            (
                (n, *(self._sides(s)[0].of(p, t) for s, p, t in loops), group * inputs + i),
                (*(s.kernel.of(p, t) for s, p, t in loops), i, group * outputs + o),
                (n, *(self._sides(s)[1].of(p, t) for s, p, t in loops), group * outputs + o),
            ),
        )

    def _segments(
        self, target: int, edges: Edges
    ) -> tuple[list[tuple[Segment, ...]], dict[int, Padding]]:
        wide, narrow = (RESULT, LEFT) if self._transposed else (LEFT, RESULT)
        plans = [
            axis.scattering(edges) if target == wide else axis.gathering(edges)
            for axis in self._axes
        ]
        padding = ((0, 0), *(padding for _, padding in plans), (0, 0))
        paddings = {narrow if target == wide else wide: padding} if any(map(any, padding)) else {}
        return list(itertools.product(*(segments for segments, _ in plans))), paddings

    def passes(self, target: int, edges: Edges) -> Passes:
        blocks, paddings = self._segments(target, edges)
        return Passes(
            [*map(self._nest, blocks)], paddings, target == RIGHT and edges is Edges.TRIMMED
        )

    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        blocks, paddings = self._segments(RESULT, Edges.EXACT)
        if LEFT in paddings:
            axes = list(zip(a.shape, paddings[LEFT], strict=True))
            image = creation.zeros(
                [size + sum(pad) for size, pad in axes], a.algebra, device=a._device
            )
            image[tuple(slice(before, before + size) for size, (before, _) in axes)] = a
            a = image
        groups, inputs, outputs = self._channel_sizes
        rank, algebra = len(self._axes), product.outputs[0].algebra
        a = views.reshape(a, (*a.shape[:-1], groups, inputs, 1))
        b = views.reshape(b, (*b.shape[:-1], groups, outputs))
        b = views.permute_dims(b, (*range(rank), -2, -3, -1))
        result = creation.zeros(
            (*self.shapes[RESULT][:-1], groups, outputs), algebra, device=a._device
        )
        for segments in blocks:
            taps = list(itertools.product(*(range(s.taps) for s in segments)))
            sums = result[:, *(self._sides(s)[1].at(s.positions, 0) for s in segments)]
            terms = creation.zeros(
                (len(taps), *sums.shape[:-1], inputs, outputs), algebra, device=a._device
            )
            for number, tap in enumerate(taps):
                pairs = list(zip(segments, tap, strict=True))
                values = a[:, *(self._sides(s)[0].at(s.positions, t) for s, t in pairs)]
                weights = b[*(s.kernel.start + t * s.kernel.across for s, t in pairs)]
                terms[number] = mapping.broadcast(product, [values, weights])
            sums[...] = reductions.sum(terms, (0, -2))
        return views.reshape(result, self.shapes[RESULT])
