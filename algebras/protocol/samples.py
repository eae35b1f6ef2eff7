"""A few elements of an algebra, the same in every run, on which its laws are tried."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice, product
from random import Random
from typing import Any, NamedTuple

import numpy as np

from gentensor.algebras.protocol.admission import made_whole
from gentensor.algebras.protocol.basics import inverse
from gentensor.algebras.protocol.equations import divides, has_zero, identity_of, variables
from gentensor.algebras.protocol.families import Families, components_of, defines
from gentensor.algebras.protocol.laws import GROUP_INVERSES, Law
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.recall import remembered
from gentensor.kernels.scalar.scalars import BOOL, ScalarType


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
_SHARES = (1, 1, 7, 7)
"""How often a drawn element is `zero`, is `one`, has whole components, and has any others."""
_RANGES = ((-2, 2), (0, 1), (-100, 100))
_BESIDE, _JUMP = 1e-9, 1e-2
"""A step away from 0, and a change in a component that no smooth `example` makes of that step."""


def states_its_elements(layout: Layout) -> bool:
    """Whether `example` is known to give only elements that the algebra is meant for."""
    if not layout.families:
        return not layout.scalar.objects
    return defines(layout.families[0], "example") or layout.validates or layout.is_vector_space


def _has_example(families: Families) -> bool:
    return any(
        defines(family, "example") or any(_has_example(own.families) for own in family._fields)
        for family in families
    )


def defines_example(layout: Layout) -> bool:
    """Whether an algebra in the nesting does, or that of a field."""
    return _has_example(layout.families)


def held_numbers(layout: Layout, numbers: Sequence[object]) -> list[object]:
    """A number for each component, rounded to the scalar unless it is for an integer field."""
    pairs = zip(numbers, layout.entries, strict=True)
    return [number if entry.fixed else layout.number(number) for number, entry in pairs]


def is_constrained(layout: Layout) -> bool:
    """Whether only some numbers make elements, so that polynomials which differ may yet agree."""
    return layout.validates or defines_example(layout)


def _has_nan(value: object) -> bool:
    return any(component != component for component in components_of(value))


def _is_isolated(layout: Layout, numbers: Sequence[object], element: object) -> bool:
    """Whether `example` jumps on both sides of these numbers, as `gt.normalize` does at 0."""
    has_own_zero = has_zero(layout) and not layout.is_vector_space
    if has_own_zero or not layout.scalar.is_float or 0 not in numbers:
        return False

    def jumps(step: float) -> bool:
        beside = layout.example([step if number == 0 else number for number in numbers])
        pairs = zip(components_of(element), components_of(beside), strict=True)
        return any(abs(a - b) > _JUMP for a, b in pairs)

    with suppress(ValueError, TypeError):
        return jumps(_BESIDE) and jumps(-_BESIDE)
    return False


def valid_example(layout: Layout, numbers: Sequence[object]) -> object | None:
    """What `example` makes of some numbers. None if it normalises them, and they are 0."""
    if layout.scalar.objects or not defines_example(layout):
        plain: object = layout.example(numbers)
        return plain
    with suppress(ZeroDivisionError), np.errstate(all="ignore"):
        element: object = layout.example(numbers)
        is_lost = _has_nan(element) and not any(map(_has_nan, numbers))
        return None if is_lost or _is_isolated(layout, numbers, element) else element
    return None


def _is_singular(element: object) -> bool:
    try:
        with np.errstate(all="ignore"):
            return not all(map(math.isfinite, components_of(inverse(element))))
    except ZeroDivisionError:
        return True


def presumes_inverses(layout: Layout) -> bool:
    """Whether the algebra is taken to consist of the elements that can be inverted.

    It is if it has no `zero` and does not state its elements. So the affine maps `a x + b` are a
    group, without those that have a = 0.
    """
    return not (has_zero(layout) or states_its_elements(layout))


def is_outside_group(law: Law, layout: Layout, example: Mapping[str, object]) -> bool:
    """Whether a law of inverses is not meant for an example, as `inverse` divides by zero on it."""
    if not (divides(law) and presumes_inverses(layout)):
        return False
    one = identity_of(layout, "one")
    return any(x != one and _is_singular(x) for x in example.values())


def at_zero(law: Law, layout: Layout) -> Iterator[dict[str, object]]:
    """The example that shows a ring to be no group, in which a law of groups divides by `zero`."""
    if law in GROUP_INVERSES and has_zero(layout):
        with suppress(Exception), np.errstate(all="ignore"):
            *others, divisor = variables(law, layout.families)
            zero = identity_of(layout, "zero")
            if layout.families:  # Its `example` may put another element in the place of zero.
                zero = valid_example(layout, components_of(zero))
            if zero is not None:
                yield dict.fromkeys(others, identity_of(layout, "one")) | {divisor: zero}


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


def _number(scalar: ScalarType, random: Random, bounds: tuple[int, int], whole: bool) -> object:
    """A number of the type that a kernel computes in, which cannot raise or grow without end."""
    low, high = bounds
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
                numbers = [_number(own, random, bounds, source.whole) for own in layout.scalars]
                if (element := valid_example(layout, numbers)) is not None:
                    found.append(element)
                    break
    return tuple(settle(layout, found) if domain.settled else found)


def drawn_element(layout: Layout, random: Random) -> object | None:
    """One of many elements for a longer test, or None if the algebra refuses the numbers.

    Some are identities, and many have small whole components, between which there are ties.
    """
    kind = random.choices(("zero", "one", "whole", "any"), _SHARES)[0]
    with suppress(Exception), np.errstate(all="ignore"):
        if kind in ("zero", "one"):
            numbers = held_numbers(layout, components_of(identity_of(layout, kind)))
        else:
            bounds = random.choice(_RANGES)
            numbers = [_number(own, random, bounds, kind == "whole") for own in layout.scalars]
        return valid_example(layout, numbers)
    return None


def _in_field(size: int, thousandths: int, scalar: ScalarType) -> object:
    """A number of this size for an integer field, or a smaller one of which three can be added."""
    most = 1 if scalar is BOOL else int(np.iinfo(scalar.dtype).max) // RUN
    return made_whole(max(-most, min(size, most)) * thousandths // 1000, scalar)


def _of_size(layout: Layout, size: int, random: Random | None = None) -> object | None:
    """An element whose components are this number, or at random a little less, if there is one."""
    thousandths = [random.randint(900, 999) if random else 1000 for _ in range(layout.width)]
    with suppress(Exception), np.errstate(all="ignore"):
        numbers: list[Any] = [
            _in_field(size, n, e.fixed) if e.fixed else layout.scalar.dtype.type(size * n // 1000)
            for n, e in zip(thousandths, layout.entries, strict=True)
        ]
        element: object = layout.example(numbers)
        # An `example` that squeezes numbers into a range puts these where rounding spoils all.
        if layout.scalar.is_float and defines_example(layout):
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
