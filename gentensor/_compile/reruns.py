"""Runs a replayed call once more in plain Python, for a backward pass that was not recorded.

That is one with `create_graph`, the first that gives cotangents to only some of the results, or one
that goes through a result which retains its gradient.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gentensor._compile.nests import flattened
from gentensor._compile.outputs import Outputs
from gentensor._compile.steps import Buffer, Operand
from gentensor._core import tape
from gentensor._core.tensor import Origin, Tensor
from gentensor._engine import door, memory, moving
from gentensor._engine.recording import Recorder, heard_by
from gentensor._ops.gradients import autograd, rules
from gentensor._ops.grouping.table_rows import Rows, gradient_of, tensors_of
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.runtime.arrays import HostArray


def gradients_by_slot(
    seeds: Sequence[tuple[Tensor, Tensor]], slots: Sequence[Tensor], since: int
) -> dict[int, Tensor | Rows]:
    """Go back through the operations from a mark on, as far as the slots."""
    sources = [t._source() for t in slots]
    numbers = {
        s if isinstance(s, Origin) else id(s): n for n, s in enumerate(sources) if s is not None
    }
    found = {}
    for end, gradient in rules.gradients(seeds, retain=True, since=since):
        number = numbers.get(end if isinstance(end, Origin) else id(end))
        if number is not None:
            found[number] = gradient
        elif isinstance(end, Origin) or any(t._view and t._view.base is end for t in slots):
            raise RuntimeError("a gradient goes round the tensors that the function was given")
    return found


def _from_others(t: Tensor, seeds: Sequence[tuple[Tensor, Tensor]], since: int) -> Tensor | None:
    """The gradient that reaches one result from the others."""
    autograd.retain_grad(t)
    ends = rules.gradients([seed for seed in seeds if seed[0] is not t], retain=True, since=since)
    return next((tape.whole(gradient) for end, gradient in ends if end is t), None)


class _Echo(Recorder):
    """Gives the random numbers and the rates of the first run."""

    def __init__(self, drawn: Sequence[HostArray]) -> None:
        self._drawn = iter(drawn)

    def late(self, values: Callable[[], HostArray], layout: Layout) -> Tensor:
        return memory.on_host(next(self._drawn), layout)


def _copy(t: Tensor) -> Tensor:
    return moving.copied(t, t._device)


def _anywhere(t: Tensor) -> Operand:
    return Operand(Buffer(t._device, t._array.form), 0, t._array.form, t._layout)


class Rerun:
    """`call` runs the function. `is_unchanged` tells whether its Python state is as it was."""

    def __init__(
        self,
        call: Callable[[], object],
        is_unchanged: Callable[[], bool],
        slots: list[Tensor],
        written: list[int],
    ) -> None:
        self._call, self._is_unchanged, self._slots = call, is_unchanged, slots
        self._before = {n: _copy(slots[n]) for n in written}
        self._gradients = list(map(gradient_of, slots))

    def finish(self, drawn: Sequence[HostArray]) -> None:
        """Once the call has run."""
        self._drawn = drawn
        read = [t for n, t in enumerate(self._slots) if n not in self._before]
        self._read = [(t, t._array, t._is_leaf, t._version.writes) for t in read]
        self._exposed = {id(t): _copy(t) for t in read if t._version.is_exposed}
        for t in read:
            t._version.is_saved = True  # If it is handed to another library, it gets a checksum.

    def _has_changed(self, t: Tensor) -> bool:
        copy, has_changed = self._exposed.get(id(t)), t._version.has_changed
        if copy is None:
            return bool(has_changed and has_changed())
        return door.read(copy).tobytes() != door.read(t).tobytes()

    @contextmanager
    def _as_before(self) -> Iterator[None]:
        slots, gradients = self._slots, list(map(gradient_of, self._slots))
        now = {n: _copy(slots[n]) for n in self._before}

        def put(values: dict[int, Tensor], own: list[Tensor | Rows | None]) -> None:
            for n, value in values.items():
                if not slots[n]._array.form.repeats:
                    moving.copy_into(slots[n], value)
            for t, gradient in zip(slots, own, strict=True):
                t._grad = gradient

        put(self._before, self._gradients)
        try:
            yield
        finally:
            put(now, gradients)

    def check_settings(self) -> None:
        """For a backward pass that has recorded the values of a custom backward's variables."""
        if not self._is_unchanged():
            raise RuntimeError(
                "a custom backward in a compiled function reads variables, and a setting of that "
                "function was changed after the call; pass those values to it as arguments, or "
                "call backward before the change"
            )

    def gradients(
        self, live: list[int], arrived: Sequence[Tensor | None], retaining: Sequence[int | None]
    ) -> dict[int, Tensor | Rows]:
        """Those of the slots, and those that the outputs with some numbers get inside the call.

        `live` numbers the stored results that the cotangents are for.
        """
        is_same = all(
            (t._array, t._is_leaf, t._version.writes) == tuple(then) and not self._has_changed(t)
            for t, *then in self._read
        )
        if not (is_same and self._is_unchanged()):
            raise RuntimeError(
                "this backward pass runs a compiled function again, and a tensor or a setting that "
                "it uses was changed after the call; call backward before the change"
            )
        with self._as_before():
            since, outputs = tape.mark(), Outputs(self._slots, _anywhere)
            with heard_by(_Echo(self._drawn)), tape.enable_grad():
                result = self._call()
            for t, before in zip(self._slots, self._gradients, strict=True):
                for each in tensors_of(gradient_of(t)) if t._grad is not before else ():
                    outputs.add(each)
            for t in flattened(result).tensors:
                outputs.add(t)
            results = [outputs.tensors[outputs.stored[n]] for n in live]
            seeds = [(t, g) for t, g in zip(results, arrived, strict=True) if g is not None]
            found = gradients_by_slot(seeds, self._slots, since)
            for n in (n for n in retaining if n is not None):
                if (inner := _from_others(outputs.tensors[n], seeds, since)) is not None:
                    found[n] = inner
            return found
