"""Where the random numbers have got to: a key, and the number of the next draw."""

from __future__ import annotations

import operator
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor.kernels.runtime.device import Device

_GENERATOR = "Philox4x32-10"
_WORD = 2**64


class _Stream:
    """It also counts the children that it has forked since it was seeded.

    A child's seed is its parent's state and its number among the children, so children differ from
    each other and from the parent, whose own numbers stay as they would have been.
    """

    def __init__(self, key: int, draw: int, forks: int = 0) -> None:
        self.key, self.draw, self.forks = key, draw, forks
        self._counting = threading.Lock()

    @classmethod
    def seeded(cls, entropy: int | Sequence[int] | None) -> _Stream:
        key, draw = np.random.SeedSequence(entropy).generate_state(2, np.uint64).tolist()
        return cls(key, draw)

    def take(self) -> tuple[int, int]:
        with self._counting:
            draw, self.draw = self.draw, (self.draw + 1) % _WORD
        return self.key, draw

    def seed_for_child(self) -> list[int]:
        with self._counting:
            self.forks += 1
            return [self.forks, self.key, self.draw]


_stream = _first_stream = _Stream.seeded(None)
_own_seed: list[int] = []
_forking = threading.local()


def _before_fork() -> None:
    _forking.seed = _stream.seed_for_child()


def _in_child() -> None:
    global _stream
    _stream = _Stream.seeded(_forking.seed)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)


class _Override(threading.local):
    stream: Callable[[], _Stream] | None = None
    salt: Callable[[Device], Tensor] | None = None


_override = _Override()


def next_draw() -> tuple[int, int]:
    """The key and a number that no other draw has."""
    return (_override.stream() if _override.stream else _stream).take()


def salt_of_graph(device: Device) -> Tensor | None:
    """While a graph is being captured, an int64 on the device that is new at each replay."""
    return _override.salt(device) if _override.salt and device.is_capturing() else None


@contextmanager
def seeded_by(
    draw_seed: Callable[[], int], salt: Callable[[Device], Tensor] | None = None
) -> Iterator[None]:
    """Within it, this thread's numbers follow from one seed, drawn when they are first needed.

    A graph would keep that seed for ever, so it can hold a draw only if there is a `salt`.
    """
    outer = _override.stream, _override.salt
    _override.stream, _override.salt = cache(lambda: _Stream.seeded(draw_seed())), salt
    try:
        yield
    finally:
        _override.stream, _override.salt = outer


def seed(n: int) -> None:
    """Make the random numbers that follow repeatable, such as the initial weights of layers.

    A seed gives the same bits on every device. Processes that are forked afterwards each draw
    numbers of their own, which are repeatable too.

    Args:
        n: An integer that is not negative.

    >>> import gentensor as gt
    >>> gt.random.seed(7)
    >>> first = gt.random.uniform(3).tolist()
    >>> gt.random.seed(7)
    >>> gt.random.uniform(3).tolist() == first
    True
    """
    global _stream, _own_seed
    _stream = _Stream.seeded(n)
    _own_seed = [_stream.key]


def follow_seed(n: int) -> None:
    """Start again from another library's seed, together with the last one given to `seed`."""
    global _stream
    _stream = _Stream.seeded([n % _WORD, *_own_seed])


def is_untouched() -> bool:
    """Whether the numbers still follow from the entropy that the process began with."""
    return _stream is _first_stream


def get_state() -> dict[str, Any]:
    """The state of the random generator, as a dict for `gt.save` and `gt.random.set_state`.

    >>> import gentensor as gt
    >>> sorted(gt.random.get_state())
    ['draw', 'forks', 'generator', 'key']
    """
    return {
        "generator": _GENERATOR,
        "key": _stream.key,
        "draw": _stream.draw,
        "forks": _stream.forks,
    }


def set_state(state: Mapping[str, Any]) -> None:
    """Restore the random generator, so that a resumed run and its workers draw the same numbers.

    Args:
        state: What `gt.random.get_state` gave. A state that release 0.1.0 saved is of another
            generator, and serves as a seed.

    Raises:
        ValueError: If the mapping is not such a state.

    >>> import gentensor as gt
    >>> state = gt.random.get_state()
    >>> first = gt.random.uniform(3).tolist()
    >>> gt.random.set_state(state)
    >>> gt.random.uniform(3).tolist() == first
    True
    """
    global _stream
    if not isinstance(state, Mapping):
        raise TypeError(f"set_state takes what get_state gave, got {type(state).__name__}")
    if state.get("bit_generator") == "PCG64":
        _stream = _Stream.seeded([state["state"]["state"], state["state"]["inc"]])
        return
    numbers = [operator.index(state.get(name, -1)) for name in ("key", "draw", "forks")]
    if state.get("generator") != _GENERATOR or not all(0 <= n < _WORD for n in numbers):
        raise ValueError(f"set_state takes what get_state gave, got {dict(state)}")
    _stream = _Stream(*numbers)
