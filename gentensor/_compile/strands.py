"""Sorts a call's results into those that go back together, which get one entry on the tape."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple
from weakref import ref

from gentensor._core import tape
from gentensor._core.tensor import Operation, Origin, Tensor


class Strand(NamedTuple):
    """A backward pass from any of its results frees nothing that another strand has saved."""

    members: tuple[bool, ...]
    """Which of the results that have a gradient are in it."""
    passed: list[int]
    """The numbers of the call's outputs that its gradient goes through on its way."""


def strands_of(results: Sequence[Tensor], outputs: dict[int, Tensor], since: int) -> list[Strand]:
    """`outputs` are all the tensors that the call leaves behind, by their numbers."""
    groups: list[tuple[set[int], set[Operation]]] = []
    for number, t in enumerate(results):
        members, behind = {number}, set(tape.operations_behind([t], since))
        for group in list(groups):
            if any(operation.saved for operation in group[1] & behind):
                groups.remove(group)
                members, behind = members | group[0], behind | group[1]
        groups.append((members, behind))
    strands = []
    for members, behind in groups:
        sources = {s for operation in behind for s in operation.sources if isinstance(s, Origin)}
        passed = [n for n, t in outputs.items() if t._origin in sources]
        strands.append(Strand(tuple(n in members for n in range(len(results))), passed))
    return strands


class Relay:
    """Brings a result that retains its gradient the part that comes from inside the call.

    It is an entry of the tape before the strand's own, with an inlet for each passed output.
    """

    def __init__(self, passed: list[int]) -> None:
        self._passed = passed
        self._origins: list[tuple[ref[Operation], int]] = []
        self._own: Operation | None = None

    def inlets(self, like: Tensor) -> list[Tensor]:
        """Put it on the tape. The inlets only stand for places there, so any float will do."""
        inlets = [like.detach() for _ in self._passed]
        tape.record("compiled", [], inlets, tape.Custom(lambda *arrived: []))
        assert inlets[0]._origin is not None
        self._own = inlets[0]._origin.operation
        return inlets

    def watch(self, outputs: Sequence[Tensor]) -> None:
        """Once the call's outputs are all on the tape."""
        origins = (outputs[n]._origin for n in self._passed)
        self._origins = [(ref(each.operation), each.output) for each in origins if each]

    def connect(self) -> list[int | None]:
        """For each inlet, the number of its output if that retains its gradient."""
        retained = tuple(
            (inlet, keeper)
            for inlet, (reference, output) in enumerate(self._origins)
            if (operation := reference()) is not None
            for number, keeper in operation.retained
            if number == output
        )
        assert self._own is not None
        self._own.retained = retained
        return [n if inlet in dict(retained) else None for inlet, n in enumerate(self._passed)]
