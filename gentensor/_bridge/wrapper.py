"""Sends each call of a wrapper one of three ways: replayed, run, or traced as the operator."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from contextlib import nullcontext
from functools import lru_cache

import torch

from gentensor._bridge import autocasting, calls, entry, sharing, tracers
from gentensor._bridge.calls import Call, Outline
from gentensor._bridge.editions import Edition, Editions
from gentensor._bridge.entry import Caller
from gentensor._bridge.layouts import Algebras, Reading
from gentensor._bridge.parts import Mirror
from gentensor._bridge.programs import Forward, Tensors
from gentensor._core.precision import current_mode

exported: set[Forward] = set()
"""The programs in graphs that may outlive their wrappers, and that know them only by name."""


@lru_cache(maxsize=16)
def _positional(count: int) -> Outline:
    """That of so many real tensors, which are the usual arguments."""
    with tracers.unseen():
        return calls.outlined((torch.empty(0),) * count, {})[0]


class Wrapper(Mirror):
    _axis: int | None = None
    """Pickles from before there was a choice of layout lack it."""

    def __init__(self, function: Callable[..., object], algebras: Algebras, axis: int | None):
        super().__init__(function)
        self._algebras, self._axis = algebras, axis
        self._start()

    def _start(self) -> None:
        self._editions = Editions(self._function, Reading(self._algebras, self._axis))

    def _edition(self, others: Sequence[object], is_eager: bool = False) -> Edition:
        """The present one, for tensors that hold values."""
        edition = self._editions.known(others)
        if edition is not None and self._is_settled(edition.walk.state):
            return edition
        find = self._editions.for_an_eager_call if is_eager else self._editions.current
        with sharing.lock:
            return find(others, self._settle())

    def _traced_edition(self, others: Sequence[object]) -> Edition:
        with tracers.unseen(), sharing.lock:
            return self._editions.current(others, self._settle())

    def _run(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
        key: Hashable
        given = [x for x in args if type(x) is torch.Tensor and not x.is_complex()]
        if len(given) == len(args) and not kwargs:
            arguments, key, others = _positional(len(given)), len(given), []
        else:
            arguments, given = calls.outlined(args, kwargs)
            given, key, others = list(map(calls.as_reals, given)), arguments.key, arguments.others
        names = self._names
        tensors = [*map(self._twin, names), *given]
        is_traced = tracers.needs_the_operator(tensors)
        edition = self._traced_edition(others) if is_traced else self._edition(others, True)
        if edition.names != names:
            tensors = [*map(self._twin, edition.names), *given]
        caller = caller_of(edition, arguments, key)
        if is_traced:
            return _traced(caller, tensors)
        dtype = autocasting.result_type(caller.call, tensors)
        if dtype is None:
            results, outline = self._eagerly(caller, tensors)
        else:
            with autocasting.widening(caller.call, tensors) as wide:
                results, outline = self._eagerly(caller, wide)
            results = autocasting.rounded(results, dtype)
        return outline.rebuilt(outline.as_torch_has_them(results))

    def _eagerly(self, caller: Caller, tensors: Tensors) -> tuple[Tensors, Outline]:
        site, edition = caller.site(tensors), caller.call.edition
        if (replayed := entry.replay(site, tensors)) is not None:
            return replayed
        pairs = dict(
            zip(edition.names, zip(edition.walk.state, tensors, strict=False), strict=True)
        )
        with sharing.lock:
            self._bind(pairs)
        # Threads take turns only if one of them may be running the module as the operator.
        turn = sharing.lock if self._editions.have_been_restored else nullcontext()
        with turn, self._bound_for_a_call(pairs):
            return entry.run(site, tensors)

    def __getstate__(self) -> dict[str, object]:
        return {name: x for name, x in super().__getstate__().items() if name != "_editions"}

    def __setstate__(self, state: dict[str, object]) -> None:
        super().__setstate__(state)
        self._start()


def caller_of(edition: Edition, arguments: Outline, key: Hashable) -> Caller:
    mode = current_mode()
    caller = edition.callers.get((key, mode))
    if not isinstance(caller, Caller):
        caller = Caller(Call(edition, arguments, mode))
        edition.callers.add((key, mode), caller)
    return caller


def _traced(caller: Caller, tensors: Tensors) -> object:
    tracing = caller.tracing
    program = tracing.program(tracing.trial(tensors).outcome, torch.is_grad_enabled())
    if tracers.is_making_a_graph():
        exported.add(program)
    return program.outcome.outline.rebuilt(tracing.operate(program, tensors))
