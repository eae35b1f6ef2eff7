"""Lays temporary buffers out in one block of memory, where each takes the place of dead ones."""

from __future__ import annotations

import bisect
from collections import defaultdict
from collections.abc import Sequence, Set

from gentensor._compile.steps import Buffer, Step
from gentensor.kernels.programs.loops import round_up

_ALIGNMENT = 256
"""Buffers begin on a cache line, and as cuBLAS likes them."""

_SMALL_SHARE = 16


class _Space:
    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []
        """Where each begins and ends, in order."""

    def take(self, nbytes: int) -> int:
        """The smallest gap that will do. Failing that, the space grows."""
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= nbytes]
        if fitting:
            start, end = gap = min(fitting, key=lambda gap: gap[1] - gap[0])
            self._gaps.remove(gap)
            self.give_back(start + nbytes, end)
            return start
        is_open = self._gaps and self._gaps[-1][1] == self.size
        start = self._gaps.pop()[0] if is_open else self.size
        self.size = start + nbytes
        return start

    def give_back(self, start: int, end: int) -> None:
        gaps, place = self._gaps, bisect.bisect(self._gaps, (start, end))
        if place < len(gaps) and gaps[place][0] == end:
            end = gaps.pop(place)[1]
        if place and gaps[place - 1][1] == start:
            place -= 1
            start = gaps.pop(place)[0]
        if start < end:
            gaps.insert(place, (start, end))


def laid_out(steps: Sequence[Step], temporaries: Set[Buffer]) -> tuple[dict[Buffer, int], int]:
    """The offset of each temporary, and the bytes that they take together."""
    used = [
        [x.buffer for x in step.inputs + step.outputs if x.buffer in temporaries] for step in steps
    ]
    # A small buffer that lasts would keep the gaps on its two sides apart.
    least = max(map(_size, temporaries), default=0) // _SMALL_SHARE
    (offsets, start), (others, size) = (
        _in_order([[x for x in own if (_size(x) < least) is is_small] for own in used])
        for is_small in (False, True)
    )
    return offsets | {buffer: start + offset for buffer, offset in others.items()}, start + size


def _in_order(used: Sequence[Sequence[Buffer]]) -> tuple[dict[Buffer, int], int]:
    ending: defaultdict[int, list[Buffer]] = defaultdict(list)
    for buffer, last in {buffer: n for n, own in enumerate(used) for buffer in own}.items():
        ending[last].append(buffer)
    space, offsets = _Space(), dict[Buffer, int]()
    for number, own in enumerate(used):
        for buffer in own:
            if buffer not in offsets:
                offsets[buffer] = space.take(_size(buffer))
        for buffer in ending[number]:
            space.give_back(offsets[buffer], offsets[buffer] + _size(buffer))
    return offsets, space.size


def _size(buffer: Buffer) -> int:
    return round_up(max(1, buffer.form.nbytes), _ALIGNMENT)
