"""Runs code that was written for one tensor on many rows at once, with no more launches.

The code sees an *example*: a tensor with the shape of one row, whose own memory is never used. A
batch keeps a copy of that memory for each row. It listens at the door, and where a call touches an
example, it runs the call on the copies, with one more loop. The outputs are then examples too.
Nothing here is on the tape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

from gentensor._core.tensor import Tensor
from gentensor._engine import door, memory, moving
from gentensor._engine.calls import Call
from gentensor._engine.recording import (
    AlongLastAxes,
    Recorder,
    RowsReadError,
    Work,
    as_step,
    current,
    heard_by,
)
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.programs.loops import Index, Nest, counters
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.runtime.arrays import Array, HostArray, form, reach
from gentensor.kernels.scalar.scalars import plain


def _span(t: Tensor) -> Tensor:
    """All of the allocation that a tensor views, as one axis of plain scalars."""
    whole = t._array.whole
    own = whole.form
    first, last = reach(own.shape, own.strides)
    count = (last - first + own.element_bytes) // own.dtype.itemsize if own.nbytes else 0
    line = whole.viewed(form((count,), (own.dtype.itemsize,), own.dtype, 1, own.role), first)
    return memory.viewing(t, line, layout_for((), plain(own.dtype)))


@lru_cache(maxsize=4096)
def _with_rows(nest: Nest, size: int, batched: tuple[bool, ...]) -> Nest:
    """The nest inside one more loop, which runs along a new last axis of the batched arrays.

    The first axis of an array and the last loop of a nest mean something to some primitives.
    """
    (row,) = counters(1)
    accesses = []
    for access, is_batched in zip(nest.accesses, batched, strict=True):
        inner = [Index(i.start, tuple((loop + 1, step) for loop, step in i.steps)) for i in access]
        accesses.append((*inner, row) if is_batched else tuple(inner))
    return Nest((size, *nest.sizes), tuple(accesses))


class Batch:
    """The memory of `size` rows for each of its examples, for as long as the example lives."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._copies: WeakKeyDictionary[Array, tuple[Tensor, int]] = WeakKeyDictionary()
        """For an allocation: a copy of it in each row, and the address that a row stands for."""

    def has(self, t: Tensor) -> bool:
        """Whether a tensor is an example. Any other is the same in all the rows."""
        return t._array.whole in self._copies

    def adopt(self, t: Tensor) -> None:
        """Make an example of a tensor that is about to be written. Each row starts as it is."""
        if not self.has(t):
            span = _span(t)
            copies = memory.empty((self.size, *span.shape), span._layout, t._device)
            self._copies[t._array.whole] = copies, span._array.address
            if t._version.writes:
                moving.copy_into(copies, span)
            else:
                t._version.is_example = True

    def rows_last(self, example: Tensor) -> Tensor:
        """A view of an example's rows, along a new last axis."""
        copies, start = self._copies[example._array.whole]
        own, apart = example._array.form, copies._array.form.strides[0]
        longer = own.with_axes((*own.shape, self.size), (*own.strides, apart))
        array = copies._array.viewed(longer, example._array.address - start)
        return memory.viewing(copies, array, example._layout)

    def rows(self, t: Tensor) -> Tensor:
        """A view of what a tensor is in each row, along a new first axis."""
        if not self.has(t):
            return memory.viewing(t, t._array.broadcast((self.size, *t.shape)), t._layout)
        last = self.rows_last(t)
        return memory.viewing(last, last._array.permuted((t.ndim, *range(t.ndim))), t._layout)

    def example(self, rows: Tensor) -> Tensor:
        """One that stands for a copy of each subtensor along the first axis."""
        example = memory.empty(rows.shape[1:], rows._layout, rows._device)
        self.adopt(example)
        moving.copy_into(self.rows(example), rows)
        example._version.writes = 1
        return example

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Within it, examples may be operands. Whatever was listening hears the wider calls."""
        current.recorder = widener = _Widener(self, current.recorder)
        try:
            yield
        finally:
            current.recorder = widener.outer


class _Widener(Recorder):
    def __init__(self, batch: Batch, outer: Recorder | None) -> None:
        self._batch, self.outer = batch, outer

    @contextmanager
    def _outside(self) -> Iterator[None]:
        with heard_by(self.outer):
            try:
                yield
            finally:
                self.outer = current.recorder  # One that gives up puts another in its place.

    def takes_over(self, call: Call) -> bool:
        with self._outside():
            is_batched = any(map(self._batch.has, (*call.inputs, *call.outputs)))
            door.submit(self._widened(call) if is_batched else call)
        return True

    def _widened(self, call: Call) -> Call:
        batch, (program, nest, inputs, outputs, _) = self._batch, call
        if isinstance(program, Map) and any(batch.has(inputs[n]) for n in program.uniform):
            raise RowsReadError
        # All the rows share the flag of a map that may fail.
        for t in outputs[:-1] if isinstance(program, Map) and program.flagged else outputs:
            batch.adopt(t)
            t._version.writes += 1
        tensors = (*inputs, *outputs)
        wider = [batch.rows_last(t) if batch.has(t) else t for t in tensors]
        nest = _with_rows(nest, batch.size, tuple(map(batch.has, tensors)))
        return Call(program, nest, wider[: len(inputs)], wider[len(inputs) :])

    def step(
        self, work: Work, inputs: Sequence[Tensor], written: Sequence[Tensor], is_pure: bool
    ) -> Sequence[Tensor]:
        batch = self._batch
        with self._outside():
            if not any(map(batch.has, (*inputs, *written))):
                return as_step(work, inputs, written, is_pure)
            for t in written:
                batch.adopt(t)
                t._version.writes += 1
            batched = tuple(map(batch.has, (*inputs, *written)))
            given = [batch.rows(t) if batch.has(t) else t for t in inputs]
            if isinstance(work, AlongLastAxes):
                given = _aligned(given, batched)
            else:
                work = partial(_on_rows, work, batched, len(inputs))
            found = as_step(work, given, [batch.rows(t) for t in written], is_pure)
            return [batch.example(t) for t in found]

    def replay(self) -> None:
        raise RowsReadError

    def read(self, t: Tensor) -> None:
        if self._batch.has(t):
            raise RowsReadError
        with self._outside():
            (self.outer or Recorder()).read(t)

    def backward(self, t: Tensor) -> None:
        with self._outside():
            (self.outer or Recorder()).backward(t)

    def operation(
        self, function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
    ) -> object:
        return (self.outer or Recorder()).operation(function, args, kwargs)

    def late(self, values: Callable[[], HostArray], layout: Layout) -> Tensor:
        with self._outside():
            return (self.outer or Recorder()).late(values, layout)


def _aligned(tensors: Sequence[Tensor], batched: tuple[bool, ...]) -> list[Tensor]:
    """With new axes after the rows, so that those come before every axis of the other tensors."""
    pairs = list(zip(tensors, batched, strict=True))
    rank = max(t.ndim if has_rows else t.ndim + 1 for t, has_rows in pairs)
    return [
        memory.part(t, (slice(None), *[None] * (rank - t.ndim))) if has_rows else t
        for t, has_rows in pairs
    ]


def _on_rows(work: Work, batched: tuple[bool, ...], inputs: int, *tensors: Tensor) -> list[Tensor]:
    """A step, on the rows of the tensors that are `batched`. It writes those after its `inputs`."""
    batch = Batch(len(tensors[batched.index(True)]))
    given = [batch.example(t) if flag else t for t, flag in zip(tensors, batched, strict=True)]
    with batch.listening():
        results = work(*given)
    for target, example in zip(tensors[inputs:], given[inputs:], strict=True):
        moving.copy_into(target, batch.rows(example))
    return [batch.rows(t) for t in results]
