"""An eager call as one entry of PyTorch's tape.

It goes round the dispatcher, which would cost more than a small layer does, and keeps what its
backward pass needs, where the operator would compute that again. A first call runs the module and
holds a piece of gentensor's tape. A second one like it is recorded, and later ones are replayed.
"""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

import torch
from torch._C._functorch import unwrap_if_dead

from gentensor._bridge import calls, gpus, registration, replays, sharing, tracers
from gentensor._bridge.apart import NoOperatorError
from gentensor._bridge.calls import Call, Flags, Outcome, Outline
from gentensor._bridge.editions import Recent, Walk
from gentensor._bridge.programs import Tensors, Ticket
from gentensor._bridge.registration import Context
from gentensor._bridge.replays import Hearing, Recording
from gentensor._bridge.seeds import Seed
from gentensor._bridge.tracing import Tracing
from gentensor._core.tensor import Tensor
from gentensor._data import saving
from gentensor._engine.recording import current, heard_by
from gentensor._ops.gradients import rules
from gentensor.kernels.runtime.arrays import Array
from gentensor.random._streams import seeded_by

Cotangents: TypeAlias = Sequence[torch.Tensor | None]
Gradients: TypeAlias = tuple[torch.Tensor | None, ...]

_IN_BACKWARD = "the backward pass of a wrapped layer's eager call is no part of any graph"
_writes_to = operator.attrgetter("_version.writes")


class Site:
    """The eager calls with one edition, one outline of arguments and like tensors."""

    def __init__(self, tracing: Tracing, tensors: Tensors) -> None:
        self.tracing, self.call = tracing, tracing.call
        self.described = replays.described(tensors)
        self.is_recording = torch.is_grad_enabled()
        self.has_gradients = self.is_recording and any(x.requires_grad for x in tensors)
        self.buffers = [n for n in self.call.edition.buffers if not tensors[n].requires_grad]
        self.patterns: set[Flags] = set()
        """Which of the results the backward passes so far have had cotangents for."""
        self.has_run = False
        self.is_hopeless = self.call.edition.obstacle is not None
        self.replay: _Replay | None = None


class Caller:
    """The uses of one call, eager or traced."""

    def __init__(self, call: Call) -> None:
        self.call, self.tracing = call, Tracing(call)
        self._sites: Recent[Site] = Recent()

    def site(self, tensors: Tensors) -> Site:
        key = replays.situation(
            tensors, torch.is_grad_enabled(), *[x.requires_grad for x in tensors]
        )
        return self._sites.get(key) or self._sites.add(key, Site(self.tracing, tensors))


class _Past:
    """What an entry needs besides the tensors that PyTorch saves, to run as the operator.

    PyTorch does not save buffers, since it would refuse to go back once one had changed.
    """

    __slots__ = ("buffers", "outcome", "seed", "site", "stamp", "state", "versions", "writes")

    def __init__(self, site: Site, tensors: Tensors, copied: Sequence[int]) -> None:
        self.site, self.seed = site, Seed()
        self.outcome: Outcome | None = None
        self.buffers: dict[int, torch.Tensor] = {}
        self.versions: list[int] = []
        for n in site.buffers:
            self.buffers[n] = tensors[n].clone() if n in copied else tensors[n]
            self.versions.append(self.buffers[n]._version)
        walk = site.call.edition.walk
        self.state = walk.state
        self.stamp = walk.stamp() if walk.foreign and site.has_gradients else 0
        self.writes = list(map(_writes_to, self.state))

    def save(self, ctx: Context, tensors: Tensors) -> None:
        if self.buffers:
            tensors = [x for n, x in enumerate(tensors) if n not in self.buffers]
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)

    def with_buffers(self, saved: Tensors) -> Tensors:
        tensors = list(saved)
        for n, x in self.buffers.items():
            tensors.insert(n, x)
        return tensors

    def refuse_writes(self) -> None:
        """Those that PyTorch cannot notice, to weights or to tensors outside the state."""
        walk = self.site.call.edition.walk
        if walk.foreign:
            walk.check_stamp(self.stamp)
        if self.writes == list(map(_writes_to, self.state)):
            return
        for n, name in enumerate(self.site.call.edition.names):
            if self.writes[n] != _writes_to(self.state[n]) and n not in self.buffers:
                raise RuntimeError(
                    f"{name} of a wrapped module was changed in place after the call; call "
                    "backward before the change"
                )

    def by_the_operator(self, ctx: Context, tensors: Tensors, cotangents: Cotangents) -> Gradients:
        site, outcome = self.site, self.outcome
        if outcome is None:
            obstacle = site.call.edition.obstacle or "its eager call could not be recorded"
            raise NoOperatorError(f"{obstacle}; trace its forward pass too")
        if self.seed.is_salted:
            raise NoOperatorError("it drew random numbers in a CUDA graph, which cannot be redrawn")
        self.refuse_writes()
        unwritten = (n for n in self.buffers if n not in outcome.written)
        is_changed = any(self.writes[n] != _writes_to(self.state[n]) for n in unwritten)
        if is_changed or self.versions != [x._version for x in self.buffers.values()]:
            raise RuntimeError(
                "this backward pass runs a wrapped layer again, and one of its buffers was changed "
                "after the call; call backward before the change"
            )
        program, needed = site.tracing.program(outcome, True), ctx.needs_input_grad[1:]
        if program.takes_ticket:
            with tracers.unseen():
                seed = 0 if self.seed.value is None else int(self.seed.value)
                ticket = torch.tensor(Ticket(seed, self.stamp, 0), device="cpu")
            tensors, needed = [*tensors, ticket], (*needed, False)
        found = registration.gradients(program, tensors, needed, cotangents)
        return None, *found[: site.call.count]


def _sorted_out(cotangents: Cotangents) -> tuple[Flags, list[torch.Tensor]]:
    arrived = [g for g in cotangents if g is not None]
    registration.refuse_vectorising(arrived)
    return tuple([g is not None for g in cotangents]), arrived


def _is_last_backward() -> bool:
    return not torch._C._autograd._get_current_graph_task_keep_graph()


class _Piece(NamedTuple):
    """A piece of gentensor's tape, and how the module's state was when it was recorded."""

    inputs: list[Tensor]
    results: list[Tensor]
    handed_out: list[Tensor]
    state: list[tuple[Tensor, Tensor, bool]]
    past: _Past | None


class _TapedContext(Context, Protocol):
    piece: _Piece | None


class _Taped(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: _TapedContext, compute: Callable[[], _Piece], *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        piece = compute()
        ctx.piece = piece._replace(handed_out=[])
        if piece.past is not None:
            piece.past.save(ctx, tensors)
        else:
            ctx.save_for_backward(*tensors)
            ctx.set_materialize_grads(False)
        results = tuple(map(sharing.theirs, piece.handed_out))
        pairs = zip(results, piece.results, strict=True)
        ctx.mark_non_differentiable(*(y for y, t in pairs if not t.requires_grad))
        return results

    @staticmethod
    def backward(ctx: _TapedContext, *cotangents: torch.Tensor | None) -> Gradients:
        if torch.compiler.is_dynamo_compiling():
            return tracers.outside_the_graph(_IN_BACKWARD, _along_the_tape, ctx, cotangents)
        return _along_the_tape(ctx, cotangents)


def _along_the_tape(ctx: _TapedContext, cotangents: Cotangents) -> Gradients:
    saved, piece = ctx.saved_tensors, ctx.piece
    assert piece is not None
    seeded, arrived = _sorted_out(cotangents)
    past, creates_graph = piece.past, torch.is_grad_enabled()
    tensors = saved if past is None else past.with_buffers(saved)
    if tracers.needs_the_operator(arrived):
        if past is None:
            raise tracers.refusal("a tracer of only the last of several backward passes")
        return past.by_the_operator(ctx, tensors, cotangents)
    if past is not None:
        past.site.patterns.add(seeded)
    numbers: list[int] = []

    def compute() -> _Piece:
        seeds = list(map(sharing.ours, arrived))
        for t, g in zip(seeds, arrived, strict=True):
            t.requires_grad = creates_graph and g.requires_grad
        results = [y for y, flag in zip(piece.results, seeded, strict=True) if flag]
        # A later call may have frozen the module's tensors, or bound them to other memory.
        with sharing.standing_in(piece.state), rules.recording(creates_graph):
            found = calls.gradients(list(zip(results, seeds, strict=True)), piece.inputs)
        numbers.extend(found)
        inputs, own = [*piece.inputs, *seeds], list(found.values())
        return _Piece(inputs, own, calls.unshared(own, inputs), piece.state, None)

    with gpus.on_their_devices([*tensors, *arrived]):
        if creates_graph:
            results = _Taped.apply(compute, *tensors, *arrived)  # type: ignore[no-untyped-call]
        else:
            results = map(sharing.theirs, compute().handed_out)
        found = dict(zip(numbers, results, strict=True))
    if _is_last_backward():
        ctx.piece = None
    return None, *map(found.get, range(len(piece.inputs)))


def run(site: Site, tensors: Tensors) -> tuple[Tensors, Outline]:
    """Call the module itself, whose state is on the memory of the first tensors."""
    call, edition = site.call, site.call.edition
    is_heard = site.has_run and not site.is_hopeless and current.recorder is None
    is_heard = is_heard and not gpus.is_capturing(tensors)
    may_run_again = site.has_gradients and not site.is_hopeless
    outlines = []

    def compute() -> _Piece:
        past = _Past(site, tensors, site.buffers if may_run_again else ())
        state = edition.walk.state
        inputs = [*state, *map(sharing.ours, tensors[call.first :])]
        for t, x in zip(inputs[call.first :], tensors[call.first :], strict=True):
            t.requires_grad = x.requires_grad
        writes = [t._version.writes for t in inputs]
        watched = saving.watched_by_caller(t for n, t in enumerate(inputs) if n not in site.buffers)
        hearing = Hearing(edition, inputs) if is_heard else None
        before = edition.present_walk() if is_heard else edition.walk
        with rules.recording(site.is_recording), seeded_by(past.seed, past.seed.salt), watched:
            with heard_by(hearing or current.recorder):
                results, outline = call.run(inputs, site.is_recording)
                handed_out = calls.unshared(results, [*inputs, *edition.walk.foreign])
            written = tuple(n for n, t in enumerate(inputs) if t._version.writes != writes[n])
            changed = [tensors[n] for n in written if n in site.buffers or n >= call.first]
            torch.autograd.graph.increment_version(changed)
            if site.is_recording:
                calls.refuse_unseen_weights(results, inputs)
            if not site.is_hopeless and set(written) <= set(site.buffers) and not outline.others:
                types = tuple((sharing.dtype_of(y._layout), y.ndim) for y in results)
                misses, draws = calls.misses_of(results, inputs), past.seed.value is not None
                past.outcome = Outcome(outline, types, misses, written, draws)
            if hearing is not None:
                _record(site, hearing, before, tensors, results, handed_out, past.outcome)
        site.has_run = True
        outlines.append(outline)
        return _Piece(
            inputs, results, handed_out, [(t, t.detach(), t._is_leaf) for t in state], past
        )

    with gpus.on_their_devices(tensors):
        return _Taped.apply(compute, *tensors), outlines[0]  # type: ignore[no-untyped-call]


def _record(
    site: Site,
    hearing: Hearing,
    before: Walk,
    tensors: Tensors,
    results: list[Tensor],
    handed_out: list[Tensor],
    outcome: Outcome | None,
) -> None:
    is_pure = not hearing.obstacle and hearing.is_on(tensors) and before.holds()
    if outcome is not None and is_pure:
        live = tuple([site.is_recording and y.requires_grad for y in results])
        patterns = (site.patterns or {live}) if True in live else set()
        patterns = {seeded for seeded in patterns if len(seeded) == len(live)}
        recording = Recording(hearing, results, handed_out, patterns)
        if not hearing.obstacle:
            site.replay = _Replay(recording, outcome, tuple([not flag for flag in live]))
            return
    site.is_hopeless = True


class _Replay(NamedTuple):
    recording: Recording
    outcome: Outcome
    constants: Flags
    """Which of the results have no gradient."""

    def run(self, tensors: Tensors, seed: Seed) -> tuple[Tensors, list[Array]]:
        if not (self.recording.draws or self.recording.is_on_a_gpu):
            return self.recording.run(tensors)
        with gpus.on_their_devices(tensors), seeded_by(seed):
            return self.recording.run(tensors)


class _ReplayedContext(Context, Protocol):
    past: _Past
    recording: Recording
    kept: list[Array] | None


class _Replayed(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: _ReplayedContext, given: tuple[Site, _Replay], *tensors: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        site, replay = given
        past = ctx.past = _Past(site, tensors, replay.outcome.written)
        results, kept = replay.run(tensors, past.seed)
        past.outcome, ctx.recording = replay.outcome, replay.recording
        # Hooks on saved tensors, as in checkpointing, are there to save memory.
        is_thrifty = kept and torch._C._autograd._top_saved_tensors_default_hooks(False)
        ctx.kept = None if is_thrifty else kept
        past.save(ctx, tensors)
        if True in replay.constants:
            ctx.mark_non_differentiable(*itertools.compress(results, replay.constants))
        return tuple(results)

    @staticmethod
    def backward(ctx: _ReplayedContext, *cotangents: torch.Tensor | None) -> Gradients:
        if torch.compiler.is_dynamo_compiling():
            return tracers.outside_the_graph(_IN_BACKWARD, _along_the_recording, ctx, cotangents)
        return _along_the_recording(ctx, cotangents)


_apply_replayed: Callable[..., Tensors] = super(torch.autograd.Function, _Replayed).apply
"""`apply` without its search for transforms, since none is active."""


def _along_the_recording(ctx: _ReplayedContext, cotangents: Cotangents) -> Gradients:
    past, recording, kept = ctx.past, ctx.recording, ctx.kept
    site, tensors = past.site, past.with_buffers(ctx.saved_tensors)
    seeded, arrived = _sorted_out(cotangents)
    past.refuse_writes()
    if kept and _is_last_backward():
        ctx.kept = None
    if tracers.needs_the_operator(arrived) or torch.is_grad_enabled():
        return past.by_the_operator(ctx, tensors, cotangents)
    if seeded not in recording.backward:
        if arrived:  # The next call is recorded with this backward pass too.
            site.patterns |= {seeded, *recording.backward}
            site.replay = None
        return past.by_the_operator(ctx, tensors, cotangents)
    if kept is None or replays.described(tensors) != site.described:
        return past.by_the_operator(ctx, tensors, cotangents)
    if not recording.is_on_a_gpu:
        return None, *recording.go_back(seeded, tensors, kept, arrived)
    with gpus.on_their_devices([*tensors, *arrived]):
        return None, *recording.go_back(seeded, tensors, kept, arrived)


def replay(site: Site, tensors: Tensors) -> tuple[Tensors, Outline] | None:
    """The results of a call, if it can be replayed."""
    own = site.replay
    if own is None or current.recorder is not None:
        return None
    if own.recording.draws and gpus.is_capturing(tensors):  # The recording's draws have no salt.
        return None
    written = own.outcome.written
    if written and replays.overlaps(tensors, written):
        return None
    if site.has_gradients:
        results = _apply_replayed((site, own), *map(unwrap_if_dead, tensors))
    else:
        results = own.run(tensors, Seed())[0]
    if written:
        torch.autograd.graph.increment_version([tensors[n] for n in written])
    return results, own.outcome.outline
