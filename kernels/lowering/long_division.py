"""The whole quotient and the remainder of two wide reals, without a rounding error on the way.

It is long division by the divisor's head, in signed digits that are whole floats. The unit of the
digit at place 0 is the last bit of that head. A later limb of the divisor may lie any distance
below the head, so its products with the quotient's digits wait until the division has come down to
their place, and are then taken from the dividend's digits. The steps span a limb's whole range.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from gentensor.kernels.lowering.expansions import Expansion
from gentensor.kernels.scalar.nodes import Node, apply, bitcast, cast, constant, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64, ScalarType

_BITS = 46
"""Of one digit. The few dozen digits that meet at one place then add up to less than the head."""

_BASE = 2.0**_BITS
_DIGITS_PER_LIMB = 3
_FRACTION_BITS = 52

_ZERO = constant(0, FLOAT64)


def _rint(x: Node) -> Node:
    return apply("rint", x)


def _scaled(x: Node, exponent: Node) -> Node:
    return Expansion([x], 1).scaled(exponent).head


def _term(digit: Node, exponent: Node) -> Node:
    """A digit's value. Only one that is 0 can have an exponent beyond the reach of `_scaled`."""
    return select(digit == 0, 0, _scaled(digit, exponent))


def _exponent(x: Node) -> Node:
    """floor(log2(|x|)) as a float, also for a subnormal x."""
    is_small = abs(x) < 1
    biased = bitcast(abs(select(is_small, x * 2.0**100, x)), INT64) >> _FRACTION_BITS
    return cast(biased, FLOAT64) - select(is_small, 1123.0, 1023.0)


def _placed(limb: Node, unit: Node) -> tuple[Node, list[Node]]:
    """The place of a limb's first digit, and its digits from there down."""
    place = _rint((_exponent(limb) - unit + 0.5) / _BITS - 0.5)
    rest, digits = _scaled(limb, -(unit + _BITS * place)), []
    for _ in range(_DIGITS_PER_LIMB):
        digits.append(_rint(rest))
        rest = (rest - digits[-1]) * _BASE
    return place, digits


class _Multiples:
    """One later limb of the divisor times the quotient, a digit at a time."""

    def __init__(self, limb: Node, unit: Node, steps: int) -> None:
        place, self._digits = _placed(limb, unit)
        delay = -1 - place
        # A stage for each bit of the delay holds digits back, as there is no table to look up.
        self._stages: list[tuple[int, Node, list[Node]]] = []
        for length in (1 << bit for bit in reversed(range(steps.bit_length()))):
            applies = delay >= length
            delay = select(applies, delay - length, delay)
            self._stages.append((length, applies, [_ZERO] * length))
        self._owed = [_ZERO] * (_DIGITS_PER_LIMB + 1)

    def next(self, quotient_digit: Node) -> Node:
        """The product's digit at the place of this digit of the quotient."""
        digit = quotient_digit
        for length, applies, earlier in self._stages:
            earlier.append(digit)
            digit = select(applies, earlier[-1 - length], digit)
        for n, own in enumerate(self._digits):
            high = _rint(digit * own / _BASE)
            self._owed[n] += high
            self._owed[n + 1] += apply("fma", digit, own, high * -_BASE)
        self._owed.append(_ZERO)
        return self._owed.pop(0)


def _digits(
    dividend: Sequence[Node], divisor: Sequence[Node], unit: Node, steps: int
) -> Iterator[tuple[Node, Node, Node]]:
    """From the top down: each place, with the quotient's digit and the remainder's."""
    head = _scaled(divisor[0], -unit)
    limbs = [_placed(limb, unit) for limb in dividend]
    later = [_Multiples(limb, unit, steps) for limb in divisor[1:]]
    carried = _ZERO
    for step in range(steps):
        place = limbs[0][0] - step
        quotient_digit = _rint(carried / head)
        digit = apply("fma", -quotient_digit, head, carried)
        for first, digits in limbs:
            for n, own in enumerate(digits):
                digit += select(place == first - n, own, 0)
        for multiples in later:
            digit -= multiples.next(quotient_digit)
        carried = select(place > 0, digit * _BASE, 0)
        yield place, quotient_digit, select(place > 0, 0, digit)


def _untied(x: Expansion) -> Expansion:
    """Where the first two limbs lie midway between two floats, the third chooses the head."""
    head, second, third, *rest = x.limbs
    moves = (head + 2 * second - head == 2 * second) & (third != 0) & ((second < 0) == (third < 0))
    return x.where(moves, Expansion([head + 2 * second, -second, third, *rest], x.length))


def floor_divmod(
    type_: ScalarType, a: Sequence[Node], b: Sequence[Node]
) -> tuple[Expansion, Expansion]:
    """`a // b` and `a % b` with a limb to spare, for finite numbers where b is not 0."""
    dividend, divisor = ([cast(limb, FLOAT64) for limb in limbs] for limbs in (a, b))
    if type_.dtype != np.float64:  # Each limb must lie below the last bit of the one before.
        divisor = Expansion(divisor, type_.limbs).normalised().limbs
    limits, unit = np.finfo(type_.dtype), _exponent(divisor[0]) - _FRACTION_BITS
    steps = math.ceil((limits.maxexp - limits.minexp + limits.nmant) / _BITS) + 1
    quotient = rest = Expansion.of(0, type_.limbs + 1)
    for place, quotient_digit, digit in _digits(dividend, divisor, unit, steps):
        scale = _BITS * place
        quotient += _term(quotient_digit, scale - _BITS)  # A first digit may round up to overflow.
        rest += _term(digit, unit + scale)
    # Below half the divisor there is nothing to divide, and its place 0 may never have been met.
    is_small = abs(dividend[0]) < 0.5 * abs(divisor[0])
    rest = rest.where(is_small, Expansion(dividend, type_.limbs)).normalised()
    quotient = quotient.where(is_small, 0)
    wraps = (rest.head != 0) & ((rest.head < 0) ^ (divisor[0] < 0))
    rest = rest.where(wraps, rest + Expansion(divisor, type_.limbs))
    quotient = (quotient - cast(wraps, FLOAT64) / _BASE).normalised()
    return _untied(quotient).each(lambda limb: limb * _BASE), _untied(rest.normalised())
