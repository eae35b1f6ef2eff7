"""A call of a wrapped function, as a function from a list of real tensors to another."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import NamedTuple, TypeAlias

import torch
from torch.utils import _pytree as pytree

from gentensor._bridge.editions import Edition
from gentensor._bridge.layouts import Argument, is_complex, layers_of
from gentensor._core import calls, tape
from gentensor._core.precision import Mode, precision
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import views
from gentensor._engine import memory
from gentensor._ops.gradients import autograd
from gentensor.nn._assignment import run_as_call
from gentensor.nn._ledger import Holder, known_weights
from gentensor.nn._module import Module
from gentensor.nn._phm import _Phm
from gentensor.nn._refusals import leaves_behind
from gentensor.nn._weighted import Weighted

Flags: TypeAlias = tuple[bool, ...]

_PLAIN = frozenset({type(None), type(...), bool, int, float, str, bytes})

_NO_MODULE = Holder()
"""Whose call it is when a function is wrapped."""

_UNSEEN = (
    "a wrapped function used parameters that PyTorch cannot see; wrap a gt.nn.Module that holds "
    "them, or freeze them"
)


class Outline(NamedTuple):
    """Nested arguments or results without their tensors. `spec` is None for a lone result."""

    spec: pytree.TreeSpec | None
    leaves: tuple[object, ...]
    places: tuple[int, ...]
    """Which of the leaves were tensors."""
    complexes: Flags
    """Which of those are complex in PyTorch."""

    @property
    def others(self) -> list[object]:
        return [x for x in self.leaves if type(x) not in _PLAIN]

    @property
    def key(self) -> Hashable:
        """It tells 1 from 1.0 and 0.0 from -0.0, but not one of the `others` from another."""
        plain = tuple([repr(x) if type(x) in _PLAIN else None for x in self.leaves])
        return self.spec, plain, self.places, self.complexes

    def filled(self, tensors: Iterable[object]) -> list[object]:
        leaves = list(self.leaves)
        for place, x in zip(self.places, tensors, strict=True):
            leaves[place] = x
        return leaves

    def rebuilt(self, tensors: Sequence[object]) -> object:
        if self.spec is None:
            return tensors[0]
        return pytree.tree_unflatten(self.filled(tensors), self.spec)

    def as_torch_has_them(self, reals: Sequence[torch.Tensor]) -> Sequence[torch.Tensor]:
        if True not in self.complexes:
            return reals
        pairs = zip(reals, self.complexes, strict=True)
        return [torch.view_as_complex(y) if flag else y for y, flag in pairs]


def as_reals(x: torch.Tensor) -> torch.Tensor:
    return torch.view_as_real(x.resolve_conj()) if x.is_complex() else x


def outlined(
    args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[Outline, list[torch.Tensor]]:
    leaves, spec = pytree.tree_flatten((args, kwargs))
    tensors = {n: x for n, x in enumerate(leaves) if isinstance(x, torch.Tensor)}
    rest = tuple([None if n in tensors else x for n, x in enumerate(leaves)])
    complexes = tuple([x.is_complex() for x in tensors.values()])
    return Outline(spec, rest, tuple(tensors), complexes), list(tensors.values())


class Outcome(NamedTuple):
    """All that one run has shown of a call, but for the sizes and the values of its results."""

    outline: Outline
    types: tuple[tuple[torch.dtype, int], ...]
    """Each result's dtype, and its number of axes."""
    misses: tuple[frozenset[int], ...]
    """For each result, the inputs from which it is known to get no gradient."""
    written: tuple[int, ...]
    draws: bool


class Call:
    """Its inputs are the module's state, and then the tensors among the arguments."""

    def __init__(self, edition: Edition, arguments: Outline, mode: Mode) -> None:
        self.edition, self.arguments, self.mode = edition, arguments, mode
        self.first = len(edition.names)
        """The number of the first input that is an argument."""
        self.count = self.first + len(arguments.places)
        paths = pytree.tree_leaves_with_path(arguments.rebuilt([0] * len(arguments.places)))
        steps = [paths[place][0][1] for place in arguments.places]
        self._names: list[Argument] = [getattr(x, "idx", getattr(x, "key", 0)) for x in steps]

    @cached_property
    def multiplies(self) -> bool:
        """Whether it has a layer that autocast would run in half precision, were it torch's."""
        return any(isinstance(x, Weighted | _Phm) for x in layers_of(self.edition.function))

    def run(self, inputs: Sequence[Tensor], is_recording: bool) -> tuple[list[Tensor], Outline]:
        """The state among the `inputs` is the module's own, or stands in for it already."""
        function, reading, arguments = self.edition.function, self.edition.reading, self.arguments
        reals = inputs[self.first : self.count]
        given = zip(reals, self._names, arguments.complexes, strict=True)
        with precision(self.mode), _refusing_torch_weights(is_recording):
            assert arguments.spec is not None
            elements = [reading.elements(*each) for each in given]
            writes = [t._version.writes for t in elements]
            args, kwargs = pytree.tree_unflatten(arguments.filled(elements), arguments.spec)
            if isinstance(function, Module):
                result = function(*args, **kwargs)
            else:
                result = run_as_call(_NO_MODULE, function, args, kwargs)
            for n, (x, t) in enumerate(zip(reals, elements, strict=True)):
                is_copy = t._version is not x._version and t._layout.scalar is x._layout.scalar
                if is_copy and t._version.writes != writes[n]:  # The write is the caller's too.
                    x[...] = reading.reals(t, arguments.complexes[n])
        leaves, spec = pytree.tree_flatten(result)
        results = {n: y for n, y in enumerate(leaves) if isinstance(y, GenTensor)}
        flags = tuple(
            [any(arguments.complexes) and is_complex(y._layout) for y in results.values()]
        )
        rest = tuple([None if n in results else y for n, y in enumerate(leaves)])
        is_lone = isinstance(result, GenTensor)
        outline = Outline(None if is_lone else spec, rest, tuple(results), flags)
        return list(map(reading.reals, results.values(), flags)), outline


def misses_of(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> tuple[frozenset[int], ...]:
    leaves = {id(t): n for n, t in enumerate(inputs) if t._is_leaf}
    found = []
    for y in results:
        behind = set(map(id, [y, *leaves_behind(y)]))
        found.append(frozenset(n for key, n in leaves.items() if key not in behind))
    return tuple(found)


def refuse_unseen_weights(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> None:
    """A leaf that the call made for itself, to differentiate by, is no weight."""
    seen = set(map(id, inputs))
    for y in results:
        for leaf in [y] if y._is_leaf else leaves_behind(y):
            is_temporary = id(leaf) in calls.leaves_of_calls and id(leaf) not in known_weights
            if leaf._is_leaf and not is_temporary and id(leaf) not in seen:
                raise RuntimeError(_UNSEEN)


def gradients(
    seeds: Sequence[tuple[Tensor, Tensor]], inputs: Sequence[Tensor]
) -> dict[int, Tensor]:
    """Those of the inputs that get one, as reals. The tape stays whole."""
    seeds = [(y, g) for y, g in seeds if y.requires_grad]
    found = {id(t): tape.whole(g) for t, g in autograd.own_gradients(seeds, retain=True)}
    return {n: views.components(found[id(t)]) for n, t in enumerate(inputs) if id(t) in found}


def unshared(results: Sequence[Tensor], inputs: Sequence[Tensor]) -> list[Tensor]:
    """The results off the tape, each dense and on memory that nothing else needs."""
    needed = {version for step in tape.operations_behind(results) for version, *_ in step.saved}
    needed.update(t._version for t in inputs)
    own = []
    for y in results:
        is_free = y._version not in needed and memory.is_whole(y) and not y._version.is_exposed
        own.append(y.detach() if is_free else y.detach().forward())
        needed.add(y._version)
    return own


@contextmanager
def _refusing_torch_weights(is_recording: bool) -> Iterator[None]:
    """While PyTorch records, it refuses to hand over the memory of what requires a gradient."""
    try:
        with torch.set_grad_enabled(is_recording):
            yield
    except (RuntimeError, BufferError) as error:
        if "tensor.detach()" in str(error):
            error.add_note(
                "A wrapped function used a torch tensor that would get no gradient. Pass it as an "
                "argument, or make it a gentensor parameter of the wrapped module."
            )
        raise
