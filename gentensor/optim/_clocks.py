"""Step counts, which live on the parameters' device, and the rates that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import maps
from gentensor._engine import door, failures, memory, moving, tracing
from gentensor._engine.recording import late
from gentensor.algebras.protocol import fields_of, where
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.checks import NO_FAILURE
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.kernels.scalar.scalars import FLOAT64

_PAIR = layout_for((plain_vector(2),), FLOAT64)


@dataclass
class Tick:
    """The traced number of this step, from 1, and a running product that rates may update."""

    steps: Node
    factor: Node


Rates: TypeAlias = Callable[..., Sequence[Node | float]]
"""Takes a `Tick` and an optimiser's options, in float64. Gives the numbers that its rule takes."""


def unchanged(tick: Tick, *options: Node) -> Sequence[Node]:
    return options


class Reading(NamedTuple):
    """What a clock shows, on the host."""

    steps: int = 0
    factor: float = 1.0


@lru_cache(maxsize=256)
def _ticking(rates: Rates, options: int, real: Layout) -> tracing.Traced:
    def tick(before: object, flag: Node, given: object) -> tuple[object, object]:
        (steps, factor), (decay, *others) = fields_of(before), fields_of(given)
        now, is_clear = Tick(steps + 1, factor), flag == NO_FAILURE
        numbers = [cast(x, real.scalar) for x in (is_clear, decay, *rates(now, *others))]
        after = where(is_clear, _PAIR.build([now.steps, now.factor]), before)
        return after, plain_vector(len(numbers)).unchecked(*numbers)

    given = tracing.Uniform((plain_vector(options),), FLOAT64, weak=False)
    return tracing.trace(tick, (_PAIR, memory.INDICES, given))


class Clock:
    """Counts the steps of parameters that have always stepped together."""

    def __init__(self, start: Clock | Reading, device: Device) -> None:
        if isinstance(start, Clock):
            shown = start.shown
        else:
            shown = memory.on_host(np.array(start, np.float64), _PAIR)
        self.shown: Tensor = moving.copied(shown, device)
        self.device = device

    def read(self) -> Reading:
        steps, factor = door.read(self.shown).tolist()
        return Reading(int(steps), factor)

    def tick(
        self, rates: Rates, options: Callable[[], HostArray], count: int, real: Layout
    ) -> Tensor:
        """Count a step, unless a kernel has failed since the last read.

        `options` gives the decay and then `count` numbers. The result is one element over `real`:
        whether the step counts, the decay, and the rates.
        """
        traced = _ticking(rates, 1 + count, real)
        given = late(options, traced.inputs[-1], self.device)
        numbers = memory.empty((), traced.outputs[-1], self.device)
        inputs = self.shown, failures.flag_of(self.device), given
        maps.run_into(traced, inputs, (self.shown, numbers))
        return numbers
