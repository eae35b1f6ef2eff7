"""The pure functions of tensors that the operator runs: a call, its gradients, and their maps.

A program is known by a name, since only that can be part of a graph. The gradient and the map of a
program are programs too, so the operator can be differentiated and mapped to any depth.
"""

from __future__ import annotations

import itertools
import uuid
import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary

import torch

from gentensor._bridge import calls, gpus, replays, sharing
from gentensor._bridge.apart import NoOperatorError, run_apart, taken_in
from gentensor._bridge.calls import Call, Flags, Outcome
from gentensor._bridge.editions import Recent
from gentensor._bridge.replays import Hearing, Recording
from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import saving, views
from gentensor._engine import door, moving
from gentensor._engine.recording import heard_by
from gentensor._ops.gradients import rules
from gentensor.random._streams import seeded_by

Tensors: TypeAlias = Sequence[torch.Tensor]
Sizes: TypeAlias = Sequence[int | torch.SymInt]
"""The shapes of a call's results, one after the other."""

_PROGRAMS: WeakValueDictionary[str, Program] = WeakValueDictionary()


class Ticket(NamedTuple):
    """What a backward pass needs to run a call again, and to know that it is the same call."""

    seed: int
    stamp: int
    """That of the tensors which the call reaches outside its state."""
    checksum: int
    """That of the results, if the call is not known to be pure."""


def named(name: str) -> Program:
    program = _PROGRAMS.get(name)
    if program is None:
        raise RuntimeError(
            f"the wrapped gentensor layer {name.partition(' ')[0]} is unknown in this process. An "
            "exported program holds only its name, and runs only where it was exported; build the "
            "model here, load its state_dict, and export it again"
        )
    return program


class Program:
    """`kept` pairs an input with the output that a backward pass must take in its place."""

    def __init__(self, name: str, origin: Forward, kept: Mapping[int, int]) -> None:
        self.name, self.origin, self.kept = name, origin, kept
        self._derived: dict[Hashable, Program] = {}
        _PROGRAMS[name] = self

    def run(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        raise NotImplementedError

    def blank(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        """Unset tensors like the results."""
        raise NotImplementedError

    def depends(self, output: int, on: int) -> bool:
        """Whether a gradient may pass from an output to an input."""
        return True

    def _gradient(self, wanted: Flags, seeded: Flags) -> Program:
        raise NotImplementedError

    @property
    def is_gradient(self) -> bool:
        return False

    def _once(self, key: Hashable, make: Callable[[], Program]) -> Program:
        return self._derived.get(key) or self._derived.setdefault(key, make())

    def gradient(self, wanted: Flags, seeded: Flags) -> Program:
        """From the inputs and the `seeded` outputs' cotangents, to the `wanted` gradients."""
        return self._once(("gradient", wanted, seeded), lambda: self._gradient(wanted, seeded))

    def mapped(self, inputs: Flags, outputs: Flags | None = None) -> Program:
        return self._once(("map", inputs, outputs), lambda: Mapped(self, inputs, outputs))


def _digits(*flags: Flags) -> str:
    return " ".join("".join(str(int(flag)) for flag in each) for each in flags)


def _checksum(results: Sequence[Tensor]) -> int:
    return zlib.crc32(b"".join(door.read(y.detach()).tobytes() for y in results))


class _Direct(Program):
    """A program that gentensor computes. Its second run on like tensors is recorded."""

    def __init__(self, name: str, origin: Forward, kept: Mapping[int, int]) -> None:
        super().__init__(name, origin, kept)
        self._seen: Recent[int | Recording] = Recent()

    def compute(self, inputs: Sequence[Tensor], checksum: int | None) -> list[Tensor]:
        """The results that may have gradients, on the tape if any input is a leaf."""
        raise NotImplementedError

    def _gradient(self, wanted: Flags, seeded: Flags) -> Program:
        return Gradient(self, wanted, seeded)

    def _results(self, tensors: Tensors, checksum: int | None = None) -> list[torch.Tensor]:
        """It writes to those inputs that the call does."""
        origin, key = self.origin, replays.situation(tensors)
        seen = self._seen.get(key, 0)
        with gpus.on_their_devices(tensors), seeded_by(lambda: origin.seed_of(tensors)):
            if isinstance(seen, Recording):
                return seen.run(tensors)[0]
            if gpus.is_capturing(tensors):
                seen = 0
            else:
                self._seen.add(key, seen + 1)
            edition = origin.call.edition
            stand_ins, inputs = taken_in(origin.call, tensors)
            unwritten = [t for n, t in enumerate(inputs) if n not in origin.outcome.written]
            with edition.restored(stand_ins), saving.watched_by_caller(unwritten):
                hearing = Hearing(edition, inputs) if seen == 1 and not edition.obstacle else None
                with heard_by(hearing), tape.no_grad():
                    own = calls.unshared(self.compute(inputs, checksum), inputs)
                if hearing is not None and hearing.is_on(tensors):
                    recording = Recording(hearing, (), own)
                    if not hearing.obstacle:
                        self._seen[key] = recording
            return list(map(sharing.theirs, own))


class Forward(_Direct):
    """A call. If it `takes_ticket`, a last input has the seed of its random numbers.

    After the results come the new values of the inputs that the call writes to, their old values,
    and the ticket, which a backward pass takes in the place of the seed.
    """

    def __init__(self, call: Call, outcome: Outcome, is_recording: bool) -> None:
        self.call, self.outcome, self._is_recording = call, outcome, is_recording
        self.draws = outcome.draws or call.edition.obstacle is not None
        self.takes_ticket = self.draws or bool(call.edition.walk.foreign)
        self.count = len(outcome.types)
        replaced = [*outcome.written, call.count] if self.takes_ticket else outcome.written
        kept = {n: m for m, n in enumerate(replaced, self.count + len(outcome.written))}
        function = call.edition.function
        label = getattr(function, "__name__", type(function).__name__)
        super().__init__(f"{label} {uuid.uuid4().hex}", self, kept)

    @cached_property
    def with_another_axis(self) -> Forward:
        """The same call, where each result has one more axis."""
        types = tuple((dtype, ndim + 1) for dtype, ndim in self.outcome.types)
        return Forward(self.call, self.outcome._replace(types=types), self._is_recording)

    def seed_of(self, tensors: Tensors) -> int:
        if not self.draws:
            raise NoOperatorError("whether it draws random numbers depends on its input")
        return int(tensors[self.call.count].reshape(-1)[0])

    def depends(self, output: int, on: int) -> bool:
        return output < self.count and on not in self.outcome.misses[output]

    def compute(self, inputs: Sequence[Tensor], checksum: int | None) -> list[Tensor]:
        is_for_gradient = any(t._is_leaf for t in inputs)
        is_recording = self._is_recording or is_for_gradient
        results, outline, written, replaced = run_apart(self.call, inputs, is_recording)
        if replaced and not is_for_gradient:
            results = [y.forward() for y in results]  # One may view an old value.
            for n, new in [(n, t.forward()) for n, t in replaced.items()]:
                moving.copy_into(inputs[n], new)
        types = tuple((sharing.dtype_of(y._layout), y.ndim) for y in results)
        expected = self.outcome
        if (outline, types) != (expected.outline, expected.types):
            raise NoOperatorError(
                f"it gave results of {[dtype for dtype, _ in types]} that are not like those it "
                "was traced with; their number, dtypes and axes must not depend on its input"
            )
        if not set(written) <= set(expected.written):
            raise NoOperatorError("which tensors it writes to depends on its input")
        if checksum is not None and checksum != _checksum(results):
            raise NoOperatorError(
                "it gave other results when it ran again for its gradient, and "
                f"{self.call.edition.obstacle}"
            )
        return results

    def run(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        written = self.outcome.written
        own = _with_copies(tensors, written)
        results = self._results(own)
        if [size for y in results for size in y.shape] != list(sizes):
            raise NoOperatorError(
                f"it gave results of shapes {[tuple(y.shape) for y in results]}, where its graph "
                f"expects {[tuple(y.shape) for y in self.blank(tensors, sizes)[: self.count]]}. If "
                "they depend on the sizes of its input, compile with dynamic=False. If they depend "
                "on values, call the layer eagerly"
            )
        more = [*(own[n] for n in written), *(_copy(tensors[n]) for n in written)]
        if self.takes_ticket:
            is_checked = self.call.edition.obstacle is not None
            checksum = _checksum(list(map(sharing.ours, results))) if is_checked else 0
            ticket = Ticket(int(tensors[-1]), self.call.edition.walk.stamp(), checksum)
            more.append(torch.tensor(ticket, device="cpu"))
        return results + more

    def blank(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        rest, device = iter(sizes), device_of(tensors[: self.call.count])
        results = [
            torch.empty(list(itertools.islice(rest, ndim)), dtype=dtype, device=device)
            for dtype, ndim in self.outcome.types
        ]
        results += [tensors[n].new_empty(tensors[n].shape) for n in 2 * self.outcome.written]
        if self.takes_ticket:
            results.append(tensors[-1].new_empty(len(Ticket._fields)))
        return results


def device_of(tensors: Tensors) -> torch.device:
    return next((x.device for x in tensors if not x.is_cpu), torch.device("cpu"))


def _copy(x: torch.Tensor) -> torch.Tensor:
    return x.detach().clone(memory_format=torch.contiguous_format)


def _with_copies(tensors: Tensors, numbers: Sequence[int]) -> Tensors:
    return [_copy(x) if n in numbers else x for n, x in enumerate(tensors)] if numbers else tensors


class Gradient(_Direct):
    """It runs the other program again. A recording keeps only what the gradients need of that."""

    def __init__(self, of: _Direct, wanted: Flags, seeded: Flags) -> None:
        super().__init__(f"{of.name}, gradient {_digits(wanted, seeded)}", of.origin, {})
        self._of, self._wanted, self._seeded = of, wanted, seeded

    @property
    def is_gradient(self) -> bool:
        return True

    def compute(self, inputs: Sequence[Tensor], checksum: int | None) -> list[Tensor]:
        count, is_differentiated = len(self._wanted), any(t._is_leaf for t in inputs)
        numbers = list(itertools.compress(range(count), self._wanted))
        for n in numbers:
            inputs[n]._is_leaf, inputs[n]._view = True, None
        results = itertools.compress(self._of.compute(inputs[:count], checksum), self._seeded)
        with rules.recording(is_differentiated):
            found = calls.gradients(list(zip(results, inputs[count:], strict=True)), inputs)
        return [found[n] if n in found else _zeros(inputs[n]) for n in numbers]

    def run(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        call, checksum = self.origin.call, None
        if self.origin.takes_ticket:
            ticket = Ticket(*tensors[call.count].tolist())
            call.edition.walk.check_stamp(ticket.stamp)
            checksum = ticket.checksum if call.edition.obstacle else None
        return self._results(_with_copies(tensors, self.origin.outcome.written), checksum)

    def blank(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        return [x.new_empty(x.shape) for x in itertools.compress(tensors, self._wanted)]


def _zeros(like: Tensor) -> Tensor:
    return views.components(moving.real_zeros(like.shape, like._layout, like._device))


class Mapped(Program):
    """Runs another for each item along the first axis of some `inputs`.

    The results that are flagged as `outputs`, by default all, are stacked. The rest are summed.
    """

    def __init__(self, each: Program, inputs: Flags, outputs: Flags | None) -> None:
        super().__init__(
            f"{each.name}, map {_digits(inputs, outputs or ())}", each.origin, each.kept
        )
        self._each, self._inputs, self._outputs = each, inputs, outputs

    @property
    def is_gradient(self) -> bool:
        return self._each.is_gradient

    def depends(self, output: int, on: int) -> bool:
        return self._each.depends(output, on)

    def _is_stacked(self, output: int) -> bool:
        return self._outputs is None or self._outputs[output]

    def _gradient(self, wanted: Flags, seeded: Flags) -> Program:
        inputs = [flag or n in self.kept for n, flag in enumerate(self._inputs)]
        inputs += [self._is_stacked(n) for n, flag in enumerate(seeded) if flag]
        outputs = tuple(itertools.compress(self._inputs, wanted))
        return self._each.gradient(wanted, seeded).mapped(tuple(inputs), outputs)

    def run(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        results = self.blank(tensors, sizes)
        totals = [y.zero_() for n, y in enumerate(results) if not self._is_stacked(n)]
        totals = [y.to(torch.promote_types(y.dtype, torch.float32)) for y in totals]
        for item in range(len(tensors[self._inputs.index(True)])):
            own = [x[item] if flag else x for x, flag in zip(tensors, self._inputs, strict=True)]
            rest = iter(totals)
            for n, y in enumerate(self._each.run(own, sizes)):
                if self._is_stacked(n):
                    results[n][item] = y
                else:
                    next(rest).add_(y)
        rest = iter(totals)
        return [y if self._is_stacked(n) else next(rest).to(y.dtype) for n, y in enumerate(results)]

    def blank(self, tensors: Tensors, sizes: Sizes) -> list[torch.Tensor]:
        count = tensors[self._inputs.index(True)].shape[0]
        pairs = zip(tensors, self._inputs, strict=True)
        each = self._each.blank(
            [x.new_empty(x.shape[1:]) if flag else x for x, flag in pairs], sizes
        )
        return [
            y.new_empty((count, *y.shape)) if self._is_stacked(n) else y for n, y in enumerate(each)
        ]
