"""Lets a contraction use the processor's own maximum and minimum, when no NaN can reach them.

gentensor's `max` propagates NaN, as NumPy's does. x86's does not, and the repair doubles the
cost of a tropical product. Looking at the range of the inputs costs far less.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import product
from typing import TypeAlias

import numpy as np

from gentensor.kernels.programs.loops import Walk
from gentensor.kernels.programs.primitives import Contract
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.host import at_address
from gentensor.kernels.scalar.graph import Step, identity, replay, trace
from gentensor.kernels.scalar.nodes import Node, select

_Range: TypeAlias = tuple[np.floating, np.floating]

_MONOTONE: dict[str, Callable[..., np.floating]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "max": max,
    "min": min,
}

_MOST_AT_ONCE = 1 << 26
"""The scalars that NumPy may look through in one call, which Ctrl-C cannot stop."""


def _unchecked(step: Step, args: list[Node]) -> Node:
    if step.op in ("max", "min"):
        a, b = args
        return select(a > b if step.op == "max" else a < b, a, b)
    return replay(step, args)


@lru_cache(maxsize=256)
def without_nan_checks(program: Contract) -> Contract | None:
    """The cheaper program, if the step is `max(sum, f(a, b))` or `min` for a simple enough f."""
    step = program.step
    last = step.steps[-1]
    simple = (
        step.ops <= {"input", *_MONOTONE}
        and step.outputs[0].width == 1
        and last.op in ("max", "min")
        and all(s.type is last.type for s in step.steps)
        and last.type.is_float
        and not last.type.wide
        and program.pack_left is identity(program.inputs[0])
        and program.pack_right is identity(program.inputs[1])
    )
    if not simple:
        return None
    return replace(program, step=trace(lambda *x: step.evaluate(_unchecked, x), *step.inputs))


def _range_of(step: Step, args: list[_Range]) -> _Range:
    """The least and greatest value of a step, or NaN if it may be NaN."""
    ends = [[low, high] + ([low.dtype.type(0)] if low < 0 < high else []) for low, high in args]
    values = [_MONOTONE[step.op](a, b) for a, b in product(*ends)]
    values += [end for pair in args for end in pair if math.isnan(end)]
    return np.min(values), np.max(values)


def _extremes(array: HostArray) -> _Range:
    """The least and the greatest scalar, or NaN if there is one."""
    if array.size <= _MOST_AT_ONCE:
        return array.min(), array.max()
    halves = np.array_split(array, 2, int(np.argmax(array.shape)))
    lows, highs = zip(*map(_extremes, halves), strict=True)
    return np.min(lows), np.max(highs)


def _scalars_read(program: Contract, walk: Walk, number: int, address: int) -> HostArray:
    """Those of one input. Where the loops of a sliding window overlap, they become one loop."""
    slot = program.inputs[number]
    sizes, strides = [slot.scalars], [slot.type.dtype.itemsize]
    loops = [(loop.strides[number], loop.size) for loop in walk.kept + walk.reduced]
    address += walk.offsets[number] + sum(min(0, step * (size - 1)) for step, size in loops)
    for step, size in sorted((abs(step), size) for step, size in loops if step and size > 1):
        apart, rest = divmod(step, strides[0])
        if rest or apart > sizes[0]:
            sizes, strides = [size, *sizes], [step, *strides]
        else:
            sizes[0] += apart * (size - 1)
    return at_address(address, tuple(sizes), tuple(strides), slot.type.dtype)


def cannot_give_nan(program: Contract, walk: Walk, addresses: Sequence[int]) -> bool:
    """Whether no step on these inputs gives NaN, whatever the sum so far."""
    infinity = program.step.outputs[0].type.dtype.type(np.inf)
    ranges = [[(-infinity, infinity)]]
    for n, slot in enumerate(program.inputs):
        ranges.append([_extremes(_scalars_read(program, walk, n, addresses[n]))] * slot.width)
    with np.errstate(all="ignore"):
        return not math.isnan(program.step.evaluate(_range_of, ranges)[0][0][0])
