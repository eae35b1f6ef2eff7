"""Where each buffer was last written and last used, which tells whether a step may move."""

from __future__ import annotations

from collections.abc import Sequence

from gentensor._compile.steps import Buffer, Operand

_NEVER = -1


class Uses:
    """For a pass that takes steps in order, and may put one back at an earlier place."""

    def __init__(self) -> None:
        self._written: dict[Buffer, int] = {}
        self._used: dict[Buffer, int] = {}

    def add(self, place: int, inputs: Sequence[Operand], outputs: Sequence[Operand]) -> None:
        for table, operands in ((self._used, (*inputs, *outputs)), (self._written, outputs)):
            for operand in operands:
                table[operand.buffer] = max(place, table.get(operand.buffer, _NEVER))

    def last_write(self, *operands: Operand) -> int:
        """The last place that writes to any of their buffers, or -1."""
        return max((self._written.get(x.buffer, _NEVER) for x in operands), default=_NEVER)

    def last_use(self, *operands: Operand) -> int:
        """The last place that reads or writes any of their buffers, or -1."""
        return max((self._used.get(x.buffer, _NEVER) for x in operands), default=_NEVER)
