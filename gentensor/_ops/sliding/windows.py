"""The index pattern of a convolution and of its transpose.

Each nest takes one segment of every spatial axis. Both the window and its transpose are loops with
strides, so an image is unrolled only where that is smaller than padding it.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import lru_cache

from gentensor._core.tensor import Tensor
from gentensor._data import filling, maps, views
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT, Edges, Padding, Passes, Pattern
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import indexing
from gentensor._ops.sliding.padding import pad
from gentensor._ops.sliding.segments import Axis, Line, Segment
from gentensor.kernels.programs.loops import Nest, counters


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
        self.is_sparse = any(axis.is_sparse for axis in axes)
        self._axes, self._transposed = axes, transposed
        self._channel_sizes = groups, channels[0] // groups, channels[1] // groups
        wide, narrow = [axis.wide for axis in axes], [axis.narrow for axis in axes]
        self.shapes = (
            (batch, *(narrow if transposed else wide), channels[0]),
            (*(axis.kernel for axis in axes), channels[0] // groups, channels[1]),
            (batch, *(wide if transposed else narrow), channels[1]),
        )

    def unrolled(self, x: Tensor) -> tuple[Window, Tensor]:
        """The same convolution, on an input with its windows end to end along each sparse axis.

        That input holds only as much of the padding as the windows meet.
        """
        axes = list(self._axes)
        for number, axis in enumerate(self._axes):
            if axis.is_sparse:
                widths = [(0, 1) if n == 1 + number else (0, 0) for n in range(x.ndim)]
                x = indexing.take(pad(x, widths), axis.places(), 1 + number)
                axes[number] = Axis(
                    x.shape[1 + number], axis.narrow, axis.kernel, axis.kernel, 1, 0
                )
        channels, groups = (x.shape[-1], self.shapes[RESULT][-1]), self._channel_sizes[0]
        return _remembered_window(len(x), tuple(axes), channels, groups, False), x

    def _sides(self, segment: Segment) -> tuple[Line, Line]:
        """The lines of the input and of the result."""
        return (
            (segment.narrow, segment.wide) if self._transposed else (segment.wide, segment.narrow)
        )

    def _nest(self, segments: Sequence[Segment]) -> Nest:
        rank, (_, inputs, outputs) = len(segments), self._channel_sizes
        n, *spatial, group, i, o = counters(3 * rank + 4)
        # Phases come after positions along each axis, as they do in memory.
        positions, phases = spatial[: 2 * rank : 2], spatial[1 : 2 * rank : 2]
        loops = list(zip(segments, positions, spatial[2 * rank :], phases, strict=True))
        kept = [size for s in segments for size in (s.positions, s.phases)]
        return Nest(
            (self.shapes[LEFT][0], *kept, *(s.taps for s in segments), *self._channel_sizes),
            (
                (n, *(self._sides(s)[0].of(*own) for s, *own in loops), group * inputs + i),
                (*(s.kernel.of(*own) for s, *own in loops), i, group * outputs + o),
                (n, *(self._sides(s)[1].of(*own) for s, *own in loops), group * outputs + o),
            ),
        )

    def _segments(
        self, target: int, edges: Edges
    ) -> tuple[list[list[Segment]], dict[int, Padding]]:
        """Those of each axis, and the padding that they need."""
        wide, narrow = (RESULT, LEFT) if self._transposed else (LEFT, RESULT)
        plans = [
            axis.scattering(edges) if target == wide else axis.gathering(edges)
            for axis in self._axes
        ]
        padding = ((0, 0), *(padding for _, padding in plans), (0, 0))
        paddings = {narrow if target == wide else wide: padding} if any(map(any, padding)) else {}
        return [segments for segments, _ in plans], paddings

    def _empty_sums(self, target: int) -> Nest:
        """A nest that gives every element of the input or the result a sum of no terms."""
        sizes = self.shapes[target][1:-1]
        everywhere, nowhere = Line(0, 1, 0), Line(0, 0, 1)
        return self._nest([Segment(size, 0, everywhere, everywhere, nowhere) for size in sizes])

    def passes(self, target: int, edges: Edges) -> Passes:
        if self._transposed and self.is_sparse:
            edges = Edges.TRIMMED  # What its padding crops off has no terms, so this is exact.
        by_axis, paddings = self._segments(target, edges)
        nests = [self._nest(segments) for segments in itertools.product(*by_axis)]
        if target == RIGHT:
            return Passes(nests, paddings, overlap=edges is Edges.TRIMMED)
        reached = [sum(s.positions * s.phases for s in segments) for segments in by_axis]
        if tuple(reached) != self.shapes[target][1:-1]:
            nests.insert(0, self._empty_sums(target))
        return Passes(nests, paddings)

    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        by_axis, paddings = self._segments(RESULT, Edges.EXACT)
        if LEFT in paddings:
            axes = list(zip(a.shape, paddings[LEFT], strict=True))
            image = filling.zeros(
                [size + sum(pad) for size, pad in axes], a.algebra, device=a._device
            )
            image[tuple(slice(before, before + size) for size, (before, _) in axes)] = a
            a = image
        groups, inputs, outputs = self._channel_sizes
        rank, algebra = len(self._axes), product.outputs[0].algebra
        a = views.reshape(a, (*a.shape[:-1], groups, inputs, 1))
        b = views.reshape(b, (*b.shape[:-1], groups, outputs))
        b = views.permute_dims(b, (*range(rank), -2, -3, -1))
        result = filling.zeros(
            (*self.shapes[RESULT][:-1], groups, outputs), algebra, device=a._device
        )
        phases = [[phase for s in segments for phase in s.each_phase()] for segments in by_axis]
        for segments in itertools.product(*phases):
            taps = list(itertools.product(*(range(s.taps) for s in segments)))
            sums = result[:, *(self._sides(s)[1].at(s.positions, 0) for s in segments)]
            terms = filling.zeros(
                (len(taps), *sums.shape[:-1], inputs, outputs), algebra, device=a._device
            )
            for number, tap in enumerate(taps):
                pairs = list(zip(segments, tap, strict=True))
                values = a[:, *(self._sides(s)[0].at(s.positions, t) for s, t in pairs)]
                weights = b[*(s.kernel.start + t * s.kernel.across for s, t in pairs)]
                terms[number] = maps.broadcast(product, [values, weights])
            sums[...] = reductions.sum(terms, (0, -2))
        return views.reshape(result, self.shapes[RESULT])


_remembered_window = lru_cache(maxsize=1024)(Window)
"""Plans are remembered by the identity of their pattern."""
