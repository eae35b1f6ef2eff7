"""A wrapped call under a tracer or a transform, where it is one use of the operator."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import NamedTuple

import torch

from gentensor._bridge import autocasting, calls, gpus, registration, seeds, sharing, sizes
from gentensor._bridge.apart import NoOperatorError, run_apart, taken_in
from gentensor._bridge.calls import Call, Outcome
from gentensor._bridge.editions import Recent
from gentensor._bridge.programs import Forward, Tensors
from gentensor._bridge.replays import Hearing
from gentensor._bridge.sizes import Shapes
from gentensor._bridge.tracers import unseen
from gentensor._engine.recording import heard_by
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.random._streams import seeded_by

FAILURES = (ArithmeticError, AssertionError, LookupError, RuntimeError, TypeError, ValueError)
_FILLS = 3


class Trial(NamedTuple):
    """What a run on made-up values has shown."""

    outcome: Outcome
    sizes: tuple[int, ...]
    reads: bool


class _Input(NamedTuple):
    dtype: torch.dtype
    device: torch.device
    is_leaf: bool


def _made_up(shape: tuple[int, ...], like: _Input, fill: int) -> torch.Tensor:
    """Values at random suit most functions, as no matrix is singular. Ones or zeros suit others."""
    if fill or not like.dtype.is_floating_point:
        x = torch.full(shape, int(fill < _FILLS - 1), dtype=like.dtype, device="cpu")
    else:
        x = torch.rand(shape, generator=torch.Generator().manual_seed(0), device="cpu")
    return x.to(like.device, like.dtype)


class Tracing:
    """The trials of one call, and the programs that they have led to."""

    def __init__(self, call: Call) -> None:
        self.call = call
        self._trials: Recent[Trial] = Recent()
        self._programs: list[tuple[Hashable, Forward]] = []

    def program(self, outcome: Outcome, is_recording: bool) -> Forward:
        key = outcome.outline.key, outcome[1:], is_recording
        for known, program in self._programs:
            if known == key:
                return program
        self._programs.append((key, Forward(self.call, outcome, is_recording)))
        return self._programs[-1][1]

    def _inputs(self, tensors: Tensors) -> tuple[_Input, ...]:
        """The tensors as the operator's kernel will get them."""
        is_cast = autocasting.result_type(self.call, tensors) is not None
        return tuple(
            _Input(
                autocasting.computing_type(self.call, n, x) if is_cast else x.dtype,
                x.device if x.is_cuda else torch.device("cpu"),
                x.requires_grad and torch.is_grad_enabled(),
            )
            for n, x in enumerate(tensors)
        )

    def trial(self, tensors: Tensors) -> Trial:
        shapes = tuple(tuple(map(sizes.example, x.shape)) for x in tensors)
        return self._trial(self._inputs(tensors), shapes)

    def _trial(self, inputs: tuple[_Input, ...], shapes: Shapes) -> Trial:
        key = inputs, shapes, torch.is_grad_enabled()
        if (known := self._trials.get(key)) is not None:
            return known
        errors = []
        for fill in range(_FILLS):
            try:
                with unseen():
                    return self._trials.add(key, self._run(inputs, shapes, fill))
            except (AlgebraError, NoOperatorError, ShapeError):
                raise
            except FAILURES as error:
                errors.append(error)
        errors[0].add_note("The wrapped layer was run on made-up values, to learn its shapes.")
        raise errors[0]

    def _run(self, likes: Sequence[_Input], shapes: Shapes, fill: int) -> Trial:
        call, edition, is_recording = self.call, self.call.edition, torch.is_grad_enabled()
        tensors = [_made_up(shape, like, fill) for shape, like in zip(shapes, likes, strict=True)]
        for x, t in zip(tensors, edition.walk.state, strict=False):
            if not fill and (own := sharing.theirs(t)).shape == x.shape:
                x.copy_(own)
        stand_ins, inputs = taken_in(call, tensors)
        draws: list[int] = []

        def seed() -> int:
            draws.append(0)
            return 0

        with gpus.on_their_devices(tensors), edition.restored(stand_ins), seeded_by(seed):
            for t, like in zip(inputs, likes, strict=True):
                t.requires_grad = like.is_leaf
            hearing = Hearing(edition, inputs)
            with heard_by(hearing):
                results, outline, written, _ = run_apart(call, inputs, is_recording)
            calls.refuse_unseen_weights(results, inputs)
            misses = calls.misses_of(results, inputs)
        if hearing.reads or edition.obstacle:  # Other values may take another path.
            misses = (frozenset(),) * len(results)
            buffers = [n for n in edition.buffers if not likes[n].is_leaf]
            written = tuple(sorted({*written, *buffers}))
        types = tuple((sharing.dtype_of(y._layout), y.ndim) for y in results)
        outcome = Outcome(outline, types, misses, written, bool(draws) or hearing.reads)
        return Trial(outcome, tuple(size for y in results for size in y.shape), hearing.reads)

    def _sizes(
        self, inputs: tuple[_Input, ...], first: Trial, shapes: Shapes
    ) -> tuple[int, ...] | None:
        try:
            trial = self._trial(inputs, shapes)
        except FAILURES:
            return None
        return trial.sizes if trial.outcome == first.outcome else None

    def operate(self, program: Forward, tensors: Tensors) -> Sequence[torch.Tensor]:
        """The call's results. Its writes are torch's own operations, which a graph keeps."""
        trial = partial(self._sizes, self._inputs(tensors), self.trial(tensors))
        expected = sizes.of_results([x.shape for x in tensors], trial)
        given = list(tensors)
        if program.takes_ticket:
            given.append(seeds.drawn() if program.draws else torch.tensor(0, device="cpu"))
        results = registration.call(program, given, expected)
        for n, new in zip(program.outcome.written, results[program.count :], strict=False):
            tensors[n].copy_(new)
        return program.outcome.outline.as_torch_has_them(results[: program.count])
