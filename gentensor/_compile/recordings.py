"""One recording of a function: how it is made from a call, and how it stands in for another."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

from gentensor._compile.customs import Customs
from gentensor._compile.floats import Formulae, plain
from gentensor._compile.nests import flattened
from gentensor._compile.outputs import Memory, Outputs
from gentensor._compile.recorder import Listener
from gentensor._compile.replay import Arenas, Replay
from gentensor._compile.reruns import Rerun, gradients_by_slot
from gentensor._compile.slots import Slots
from gentensor._compile.steps import Bound, Buffer, Late, Opaque, Step, buffers_of
from gentensor._compile.strands import Relay, Strand, strands_of
from gentensor._core import tape
from gentensor._core.tensor import Origin, Tensor
from gentensor._engine import moving
from gentensor._engine.memory import constant
from gentensor._engine.recording import heard_by
from gentensor._ops.grouping.table_rows import Rows, from_tensors, tensors_of
from gentensor.algebras.protocol.families import is_unrelated
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs.loops import Shape

Seeded: TypeAlias = tuple[bool, ...]
"""Which of the results that have a gradient get a cotangent."""


@dataclass
class _Backward:
    """The steps from some cotangents to the gradients of the slots."""

    steps: list[Step]
    cotangents: list[Buffer]
    outputs: Outputs
    gradients: dict[int, tuple[Shape, list[int]]]
    """The slots that get one, each with its shape and its tensors' numbers among the outputs."""
    reads: set[Buffer]
    """The buffers of the forward pass that it needs."""

    @cached_property
    def replay(self) -> Replay:
        given = self.reads | set(self.cotangents)
        return Replay(self.steps, given, buffers_of(self.outputs.operands) - given)


class _Entry(NamedTuple):
    """What a strand puts on the tape."""

    strand: Strand
    sources: list[int]
    saved: set[Buffer]


def _refuse(message: str, *cotangents: Tensor | None) -> tape.Gradients:
    raise RuntimeError(message)


def _to_hand_out(t: Tensor) -> Tensor:
    """The places of a sparse gradient are copied, as they may be a constant of the forward pass."""
    return t.detach() if t._layout.scalar.is_float else moving.copied(t, t._device)


def _why_spent(t: Tensor, since: int) -> str | None:
    """Why a backward pass from it would be refused, if it would."""
    try:
        tape.check_saved(tape.operations_behind([t], since))
    except RuntimeError as error:
        return str(error)
    return None


class Recording:
    """It is made from a listener that has heard a whole call, and is no good if that gives up."""

    def __init__(
        self,
        listener: Listener,
        formulae: Formulae,
        result: object,
        patterns: Set[Seeded],
        why: str,
    ) -> None:
        self.formulae, self.why, self.replays = formulae, why, 0
        self.patterns = set(patterns)
        """Those that backward passes have asked for. A new one calls for a new recording."""
        self._outputs, flat = listener.changed_gradients(), flattened(result)
        self._numbers = [self._outputs.add(t) for t in flat.tensors]
        self._result = flat._replace(tensors=[], floats=list(map(plain, flat.floats)))
        if unknown := [x for x in flat.others if is_unrelated(x) and not isinstance(x, type)]:
            listener.give_up(f"it returns an object of type {type(unknown[0]).__name__}")
        self._steps, self._given, self._moments = listener.steps, listener.given, listener.moments
        self._note_memory(listener)
        self._sort_results(listener)
        self._replaced = (
            {} if self._live or listener.obstacle else self._replaced_gradients(listener)
        )
        self._outputs.finished()

    def _note_memory(self, listener: Listener) -> None:
        written = set().union(*(buffers_of(step.outputs) for step in self._steps))
        self._own = written.union(self._given)
        owners = [listener.operand(t).buffer for t in listener.slots.tensors]
        self._owners, tensors = owners, listener.slots.tensors
        self._written = [n for n, buffer in enumerate(owners) if buffer in written]
        self.writes_exposed = any(tensors[n]._version.is_exposed for n in self._written)
        self.sets_gradients = bool(self._outputs.gradients)
        self.may_raise = any(isinstance(step, Opaque) for step in self._steps)

    def _sort_results(self, listener: Listener) -> None:
        """Those on the tape can go back, unless the call has already spent what they saved."""
        stored = [self._outputs.tensors[n] for n in self._outputs.stored]
        self._live: list[int] = []
        self._spent: dict[int, str] = {}
        for number, t in enumerate(stored):
            source = t._source()
            if source is None:
                continue
            if not isinstance(source, Origin) or source.operation.retained:
                listener.give_up("it returns a tensor that keeps a gradient of its own")
            elif (why := _why_spent(t, listener.start)) is None:
                self._live.append(number)
            else:
                self._spent[number] = why
        self._plan_backward(listener, [stored[n] for n in self._live])

    def _replaced_gradients(self, listener: Listener) -> dict[int, tuple[int, int]]:
        """The slots whose gradients go unused and are replaced before anything can fail.

        Each has the slot and the group of that gradient.
        """
        every = [self._outputs, *self._moments]
        operands = [step.inputs + step.outputs for step in self._steps]
        used = set().union(*map(buffers_of, operands), *(buffers_of(x.operands) for x in every))
        passed_on = set(self._numbers).union(*(x.sources for x in every))
        groups = {buffer: group for group, buffer in enumerate(self._given)}
        unused = {
            id(t): (n, groups[buffer])
            for n, (t, buffer) in enumerate(zip(listener.slots.tensors, self._owners, strict=True))
            if buffer not in used and n not in passed_on
        }
        return {
            owner: unused[id(gradient)]
            for owner, gradient in enumerate(listener.first_gradients)
            if id(gradient) in unused and all(owner in x.gradients for x in every)
        }

    def _plan_backward(self, listener: Listener, live: list[Tensor]) -> None:
        slots = listener.slots.tensors
        outputs = dict(itertools.islice(enumerate(self._outputs.tensors), len(slots), None))
        strands = strands_of(live, outputs, listener.start)
        self.patterns = {each for each in self.patterns if len(each) == len(live)}
        self.patterns |= {strand.members for strand in strands}
        customs = Customs(tape.operations_behind(live, listener.start))
        if customs.may_change_state or set(map(id, customs.tensors)) & set(map(id, slots)):
            listener.give_up("a custom backward reaches a tensor or an object from outside")
        self._reads_variables = customs.has_variables
        self._backward: dict[Seeded, _Backward] = {}
        for seeded in self.patterns if not listener.obstacle else ():
            seeds = [t for t, flag in zip(live, seeded, strict=True) if flag]
            try:
                self._backward[seeded] = self._record_backward(listener, seeds)
            except (RuntimeError, TypeError, ValueError, ArithmeticError) as error:
                listener.give_up(f"its backward pass raises {error!r}")
        self._saved = set().union(*(backward.reads for backward in self._backward.values()))
        self._entries = list(map(self._entry_of, strands))

    def _entry_of(self, strand: Strand) -> _Entry:
        own = [
            backward
            for seeded, backward in self._backward.items()
            if any(itertools.compress(strand.members, seeded))
        ]
        sources = sorted({n for backward in own for n in backward.gradients})
        return _Entry(strand, sources, set().union(*(backward.reads for backward in own)))

    def _record_backward(self, listener: Listener, results: list[Tensor]) -> _Backward:
        seeds = [(t, moving.real_zeros(t.shape, t._layout, t._device)) for t in results]
        cotangents = [listener.declare(g._array, g._device) for _, g in seeds]
        listener.steps, listener.moments = [], []
        outputs = Outputs((), partial(listener.operand, is_own=True))
        with heard_by(listener), tape.no_grad():
            found = gradients_by_slot(seeds, listener.slots.tensors, listener.start)
            numbers = {
                n: (g.shape, [outputs.add(_to_hand_out(t)) for t in tensors_of(g)])
                for n, g in found.items()
            }
        steps = listener.steps
        if any(
            isinstance(step, Late | Bound) or buffers_of(step.outputs) & self._own for step in steps
        ):
            listener.give_up("its backward pass draws random numbers, or writes to a tensor")
        steps = [x._replace(spared=()) if isinstance(x, Opaque) else x for x in steps]
        reads = buffers_of(outputs.operands).union(*(buffers_of(step.inputs) for step in steps))
        return _Backward(steps, cotangents, outputs.finished(), numbers, reads & self._own)

    @property
    def is_complete(self) -> bool:
        return len(self.patterns) == len(self._backward)

    @cached_property
    def forward(self) -> Replay:
        """The passes run, and the fused kernels compile, only once a recording is used."""
        lasting = buffers_of(self._outputs.operands) | self._saved
        lasting = lasting.union(*(buffers_of(moment.operands) for moment in self._moments))
        return Replay(self._steps, set(self._given), lasting.difference(self._given))

    def backward_replays(self) -> list[Replay]:
        return [backward.replay for backward in self._backward.values()]

    def replay(
        self,
        slots: Slots,
        floats: Sequence[float],
        arenas: Arenas,
        rerun: Callable[[list[int]], Rerun],
    ) -> object:
        """`rerun` takes the slots that the call writes to, before it does."""
        tensors, forward = slots.tensors, self.forward
        again = rerun(self._written) if self._live else None
        self.replays += 1
        slots.drop_gradients(self._replaced)
        arrays = dict(zip(self._given, slots.groups, strict=True))
        memory = Memory(arrays, {b: t._version for b, t in zip(self._owners, tensors, strict=True)})
        for n in self._written:
            tensors[n]._version.writes += 1

        def on_failure(moment: int) -> None:
            self._moments[moment].build(tensors, memory)

        drawn = forward.run(memory, arenas, floats, on_failure)

        relays: list[Relay | None] = []

        def attach(stored: list[Tensor]) -> None:
            for number, why in self._spent.items():
                tape.record("compiled", [], [stored[number]], tape.Custom(partial(_refuse, why)))
            if again is not None:
                again.finish(drawn)
                for entry in self._entries:
                    relays.append(self._put_on_tape(entry, tensors, stored, memory, arenas, again))

        built = self._outputs.build(tensors, memory, attach)
        for relay in filter(None, relays):
            relay.watch(built)
        return self._result._replace(tensors=[built[n] for n in self._numbers]).rebuilt()

    def _put_on_tape(
        self,
        entry: _Entry,
        slots: list[Tensor],
        stored: list[Tensor],
        memory: Memory,
        arenas: Arenas,
        again: Rerun,
    ) -> Relay | None:
        members, passed = entry.strand
        arrays = {buffer: memory.arrays[buffer] for buffer in entry.saved}
        versions = {b: memory.versions[b] for b in entry.saved if b in memory.versions}
        results = [stored[n] for n in itertools.compress(self._live, members)]
        relay = Relay(passed) if passed else None

        def backward(*own: Tensor | None) -> tape.Gradients:
            rest = iter(own)
            arrived = [next(rest) if is_member else None for is_member in members]
            seeded = tuple([g is not None for g in arrived])
            retaining = relay.connect() if relay else []
            if not tape.is_recording():
                self.patterns.add(seeded)
            if self._reads_variables:
                again.check_settings()
            if tape.is_recording() or seeded not in self._backward or set(retaining) - {None}:
                found = again.gradients(self._live, arrived, retaining)
            else:
                saved = Memory(arrays.copy(), versions.copy())
                found = _go_back(self._backward[seeded], arrived, saved, arenas)
            return [None if n is None else found.get(n) for n in (*entry.sources, *retaining)]

        owned = zip(
            (*self._owners, *(x.buffer for x in self._outputs.operands)),
            slots + stored,
            strict=True,
        )
        saved = [t for buffer, t in owned if buffer in entry.saved]
        if entry.saved and not saved:  # So that the tape lets go of the rest after a backward pass.
            saved = [constant(0, stored[0]._device)]
        sources = [slots[n] for n in entry.sources] + (relay.inlets(results[0]) if relay else [])
        tape.record("compiled", sources, results, tape.Custom(backward), saved)
        return relay


def _go_back(
    backward: _Backward, arrived: Sequence[Tensor | None], memory: Memory, arenas: Arenas
) -> dict[int, Tensor | Rows]:
    for buffer, g in zip(backward.cotangents, (g for g in arrived if g is not None), strict=True):
        g = g if g._array.form is buffer.form else moving.copied(g, g._device)
        memory.arrays[buffer], memory.versions[buffer] = g._array, g._version
    backward.replay.run(memory, arenas)
    built = backward.outputs.build((), memory)
    return {
        slot: from_tensors(shape, [built[n] for n in numbers])
        for slot, (shape, numbers) in backward.gradients.items()
    }
