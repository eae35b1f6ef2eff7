"""A few elements of an algebra, the same in every run, on which its laws are tried."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice, product
from random import Random
from typing import NamedTuple

import numpy as np

from gentensor.algebras.protocol.equations import identity_of
from gentensor.algebras.protocol.families import components_of, defines
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.scalar.scalars import BOOL


class Domain(NamedTuple):
    """Where components are drawn: each run of three elements takes the next of the `ranges`."""

    ranges: tuple[tuple[int, int], ...]
    whole: bool = False
    settled: bool = False
    """Whether the elements go through `settle`."""


WIDE = Domain(((-4, 4), (-1, 1), (-400, 400), (-(10**6), 10**6)))
MODERATE = Domain(((-4, 4), (0, 1)))
WHOLE = Domain(((-9, 9),), whole=True, settled=True)
UNIT = Domain(((0, 1),), settled=True)

RUN = 3
_MOST_ELEMENTS = 12
_MOST_NUMBERS = 32
"""Larger algebras get fewer elements, down to one run."""
_DECIMALS = 6
"""Enough that no sum or product of a few numbers lands on a pole or a step."""
_FLOAT_SIZES = (10**3, 10**9, 10**15, 10**21)
"""Near enough to each other that a limit between two is not lost in the rounding of the larger."""
_FIFTHS = (5, 4, -5, -5, -4, 5)
"""Two runs, as parts of a size, whose sums pass a limit and come back: one at either end."""
_BISECTIONS = 10


def states_its_elements(layout: Layout) -> bool:
    """Whether `example` is known to give only elements that the algebra is meant for."""
    if not layout.families:
        return not layout.scalar.objects
    return defines(layout.families[0], "example") or layout.validates or layout.is_vector_space


def settle(layout: Layout, elements: Sequence[object]) -> list[object]:
    """`zero + one * a` for each, which is a itself if the algebra is meant for a.

    It reduces a residue, and brings a negative number up to the zero of an algebra of lengths.
    An identity that makes all of the elements equal, or moves them a second time, is simply
    wrong, and is not applied.
    """
    settled = list(elements)
    for name, operation in (("one", operator.mul), ("zero", operator.add)):
        with suppress(Exception), np.errstate(all="ignore"):
            identity = identity_of(layout, name)
            moved = [operation(identity, a) for a in settled]
            if moved == settled or all(a == moved[0] for a in moved):
                continue
            if all(operation(identity, a) == a for a in moved):
                settled = moved
    return settled


def _number(layout: Layout, random: Random, bounds: tuple[int, int], whole: bool) -> object:
    """A number of the type that a kernel computes in, which cannot raise or grow without end."""
    scalar, (low, high) = layout.scalar, bounds
    if scalar is BOOL:
        return np.bool_(random.getrandbits(1))
    if scalar.is_integer:
        limits = np.iinfo(scalar.dtype)
        most = int(limits.max ** (1 / 3))  # The product of three must fit.
        return scalar.dtype.type(random.randint(max(low, -most, limits.min), min(high, most)))
    if scalar.objects:
        return scalar.objects.convert(random.randint(low, high))
    if whole:
        return np.float64(random.randint(low, high))
    return np.float64(round(random.uniform(low, high), _DECIMALS))


@remembered
def elements_of(layout: Layout, domain: Domain) -> tuple[object, ...]:
    """Valid elements. Where the algebra refuses some numbers, it is offered milder ones."""
    random = Random(0)
    count = max(RUN, min(_MOST_ELEMENTS, _MOST_NUMBERS // layout.width))
    if layout.scalar.objects:
        domain = WHOLE._replace(settled=domain.settled)
    found = []
    for n in range(count):
        for source in (domain, UNIT, WHOLE):
            bounds = source.ranges[n // RUN % len(source.ranges)]
            with suppress(Exception), np.errstate(all="ignore"):
                numbers = [
                    _number(layout, random, bounds, source.whole) for _ in range(layout.width)
                ]
                found.append(layout.example(numbers))
                break
    return tuple(settle(layout, found) if domain.settled else found)


def _of_size(layout: Layout, size: int, random: Random | None = None) -> object | None:
    """An element whose components are this number, or at random a little less, if there is one."""
    thousandths = [random.randint(900, 999) if random else 1000 for _ in range(layout.width)]
    with suppress(Exception), np.errstate(all="ignore"):
        numbers = [layout.scalar.dtype.type(size * n // 1000) for n in thousandths]
        element: object = layout.example(numbers)
        # An `example` that squeezes numbers into a range puts these where rounding spoils all.
        if layout.scalar.is_float and any(defines(own, "example") for own in layout.families):
            is_kept = {*map(abs, components_of(element))} <= {*map(abs, numbers)}
            return element if is_kept else None
        return element
    return None


def _large_sizes(layout: Layout) -> list[int]:
    """Sizes up to the largest that the scalar holds and the algebra accepts."""
    sizes: Sequence[int] = _FLOAT_SIZES
    if layout.scalar.is_integer:
        most = int(np.iinfo(layout.scalar.dtype).max)
        sizes = (round(most ** (1 / 3)), math.isqrt(most), most // 3, most)
    accepted, refused = 1.0, float(sizes[-1])
    if _of_size(layout, sizes[-1]) is not None:
        return list(sizes)
    for _ in range(_BISECTIONS):
        middle = math.sqrt(accepted * refused)
        if _of_size(layout, int(middle)) is None:
            refused = middle
        else:
            accepted = middle
    return [*(size for size in sizes if size < accepted), int(accepted)]


@remembered
def large_elements_of(layout: Layout) -> tuple[object, ...]:
    """Settled elements of several large sizes, in runs of three."""
    if not layout.families or not (layout.scalar.is_float or layout.scalar.is_integer):
        return ()
    random = Random(0)
    found: list[object] = []
    for size, fifths in product(_large_sizes(layout), _FIFTHS):
        offered = (_of_size(layout, size * n // 5, random) for n in (fifths, abs(fifths)))
        found += islice((element for element in offered if element is not None), 1)
    small = elements_of(layout, MODERATE)[:RUN]
    return tuple(settle(layout, [*found, *small])[: len(found)])


def has_enough(layout: Layout) -> bool:
    """Whether the algebra's constraints let through enough elements to try a law on."""
    return len({*map(repr, elements_of(layout, WIDE))}) >= (RUN if layout.scalar.is_float else 2)
