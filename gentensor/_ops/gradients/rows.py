"""A function of tensors on many rows at once, as one operation of the tape.

The function runs once, on the examples of a batch, and records its operations as it always does.
Its gradient is a backward pass through those, on the examples of the same batch. That pass is
recorded in the same way, and so gives derivatives of any order.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from functools import partial

from gentensor._core import tape
from gentensor._core.tensor import Operation, Origin, Tensor
from gentensor._data.concatenation import stacked
from gentensor._engine import moving
from gentensor._engine.batching import Batch
from gentensor._engine.recording import RowsReadError
from gentensor._ops.gradients import rules
from gentensor._ops.reducing.reductions import sum_to

OfRow = Callable[..., Sequence[Tensor]]


class _RecordedBatch:
    """A batch, and which operations of the tape are on its examples."""

    def __init__(self, size: int) -> None:
        self._batch = Batch(size)
        self._runs: list[range] = []
        """The numbers of the operations that were recorded while it listened."""
        self._entries: set[int] = set()
        """The numbers of the operations that made examples of rows."""

    def _is_inside(self, operation: Operation) -> bool:
        return any(operation.number in run for run in self._runs)

    def _entered(self, rows: Tensor) -> Tensor:
        example = self._batch.example(rows)
        if tape.wanted([rows]):
            tape.record("rows", [rows], [example], tape.Custom(lambda *arrived: arrived))
            assert example._origin is not None
            self._entries.add(example._origin.operation.number)
        return example

    def run(self, f: OfRow, inputs: Sequence[Tensor]) -> list[Tensor]:
        examples, start = list(map(self._entered, inputs)), tape.mark()
        with self._batch.listening():
            found = f(*examples)
            is_wanted = tape.wanted(found)
        self._runs.append(range(start, tape.mark()))
        results = [moving.copied(self._batch.rows(t), t._device) for t in found]
        if is_wanted:
            self._record([t._source() for t in found], results)
        return results

    def _record(self, tops: list[tape.Source | None], results: list[Tensor]) -> None:
        """One operation, whose sources are where the operations on examples begin."""
        operations = tape.operations_among(tops, self._is_inside)
        sources = dict.fromkeys(itertools.chain(tops, *(each.sources for each in operations)))
        ends = [
            source
            for source in sources
            if source is not None
            and not (isinstance(source, Origin) and self._is_inside(source.operation))
        ]
        backward = partial(self._backward, tops, operations, ends)
        tape.record("rows", [], results, tape.Custom(backward, takes_wanted=True)).sources += ends

    def _backward(
        self,
        tops: list[tape.Source | None],
        operations: list[Operation],
        ends: list[tape.Source],
        *arrived: Tensor | None,
        wanted: Sequence[bool] | None = None,
    ) -> tape.Gradients:
        chosen = ends if wanted is None else list(itertools.compress(ends, wanted))
        seeded = [top for top, g in zip(tops, arrived, strict=True) if g is not None]
        reached: list[tape.Source] = []

        def back(*cotangents: Tensor) -> list[Tensor]:
            found = rules.gradients_at(
                chosen, list(zip(seeded, cotangents, strict=True)), operations
            )
            reached.extend(found)
            return list(found.values())

        rows = self.run(back, [g for g in arrived if g is not None])
        found = dict(zip(reached, rows, strict=True))
        return [self._gradient(end, found[end]) if end in found else None for end in ends]

    def _gradient(self, end: tape.Source, rows: Tensor) -> Tensor:
        """What all the rows share gets the sum of their gradients."""
        has_rows = isinstance(end, Origin) and end.operation.number in self._entries
        return rows if has_rows else sum_to(rows, rows.shape[1:])


def for_each_row(f: OfRow, inputs: Sequence[Tensor]) -> list[Tensor]:
    """The stacked results of `f` on each row of the inputs, which have equal first axes.

    It takes the launches of one call, unless `f` reads a value that depends on the row.
    """
    size = len(inputs[0])
    if not size:  # One row tells the shapes.
        zeros = [moving.real_zeros(t.shape[1:], t._layout, t._device) for t in inputs]
        return [t[None][:0] for t in f(*zeros)]
    if size > 1:
        try:
            return _RecordedBatch(size).run(f, inputs)
        except RowsReadError:
            pass
    results = [f(*(t[n] for t in inputs)) for n in range(size)]
    return [stacked(column, 0) for column in zip(*results, strict=True)]
