"""The elementary functions as branch-free polynomials, written once for every precision.

Each takes normalised expansions, and the number of bits to get right. They serve plain floats on
the CPU, where calls into libm would not vectorise, and wide floats on every device.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import partial, reduce

import numpy as np

from gentensor.kernels.lowering import error_function
from gentensor.kernels.lowering.expansions import (
    Expansion,
    limbs_for,
    power_of_two,
    series,
    two_sum,
)
from gentensor.kernels.scalar.constants import natural_logarithm, pi
from gentensor.kernels.scalar.nodes import Node, apply, bitcast, cast, select
from gentensor.kernels.scalar.scalars import FLOAT64, INT64, ScalarType, plain

_GUARD_BITS = 4
_EXPONENT_BITS = 11
"""The exponential turns an absolute error into a relative one, and its argument has this size."""


def _rint(x: Node) -> Node:
    return apply("rint", x)


def _has_minus_sign(x: Expansion) -> Node:
    return bitcast(x.head, INT64) < 0


def _odd(x: Expansion, of_size: Expansion) -> Expansion:
    """An odd function of x, from its value at |x|."""
    return of_size.where(x.head < 0, -of_size).where(x.head == 0, x)


def _less_multiple(x: Expansion, k: Node, constant: Fraction) -> tuple[Expansion, Node]:
    """x - k * constant, for one float near that multiple (Cody and Waite), to about k * 2 ** -106.

    The flag says that this error is also small beside the result.
    """
    first, second = Expansion.of(constant, 2).limbs
    head, tail = apply("fma", k, -first, x.head), k * -second  # The head is exact.
    total = head + tail
    return Expansion([total, tail - (total - head)], x.length), abs(head) >= abs(tail) * 2.0**12


def _exponential(x: Expansion, bits: int) -> tuple[Node, Expansion]:
    """(k, p) such that exp(x) = 2 ** k * (1 + p), where p is accurate however small."""
    x = x.where(x.head > 1100, 1100).where(x.head < -1100, -1100)
    k = _rint(x.head * (1 / math.log(2)))
    if len(x.limbs) == 1 and bits < 64:
        r, _ = _less_multiple(x, k, natural_logarithm(2))
    else:
        r = (x - Expansion.of(natural_logarithm(2), x.length) * k).normalised()
    return k, r * series(r, lambda n: Fraction(1, math.factorial(n + 1)), 0.35, bits)


def _exp(x: Expansion, bits: int) -> Expansion:
    k, p = _exponential(x, bits)
    return p.plus_larger(1).tidied().scaled(k)


def _hyperbolic(x: Expansion, bits: int) -> tuple[Expansion, Expansion, Node]:
    """(s, c, k) such that sinh |x| = s * 2 ** k, and cosh x = c * 2 ** k."""
    k, p = _exponential(abs(x), bits)
    t = Expansion.of(power_of_two(-2 * apply("min", k, 200)), x.length)
    q = (p / (p + 1)).each(lambda limb: limb * t.head)  # exp(-|x|) = 2 ** k * (t - q)
    return (p + q - (t - 1)).normalised(), (p - q + (t + 1)).normalised(), k - 1


def _sinh(x: Expansion, bits: int) -> Expansion:
    s, _, k = _hyperbolic(x, bits)
    return _odd(x, s.scaled(k))


def _cosh(x: Expansion, bits: int) -> Expansion:
    _, c, k = _hyperbolic(x, bits)
    return c.scaled(k)


def _tanh(x: Expansion, bits: int) -> Expansion:
    s, c, _ = _hyperbolic(x, bits)
    return _odd(x, (s / c).normalised())


def _log(x: Expansion, bits: int, less_one: Expansion | None = None) -> Expansion:
    """With x = 2 ** k * (1 + f), it is k log 2 + 2 atanh(f / (2 + f))."""
    shift = select(x.head < 2.0**-1000, 100.0, 0.0)
    exponent = bitcast(x.head * power_of_two(cast(shift, FLOAT64)) * math.sqrt(2), INT64) >> 52
    k = bitcast(exponent | 0x433 << 52, FLOAT64) - (2.0**52 + 1023) - shift
    f = (x.scaled(-k) - 1).normalised()
    f = f if less_one is None else f.where(k == 0, less_one)
    s = f / (f + 2)
    twice = s.each(lambda limb: limb + limb)
    result = twice * series(s * s, lambda n: Fraction(1, 2 * n + 1), 0.03, bits)
    result = (result + Expansion.of(natural_logarithm(2), x.length) * k).normalised()
    result = result.where(x.head == math.inf, math.inf).where(x.head == 0, -math.inf)
    return result.where(x.head < 0, math.nan)


def _log1p(x: Expansion, bits: int) -> Expansion:
    result = _log((x + 1).normalised(), bits, x)
    return result.where((abs(x.head) < 2.0**-900) | (x.head == math.inf), x)


def _pow(x: Expansion, y: Expansion, bits: int) -> Expansion:
    result = _exp(_log(abs(x), bits + _EXPONENT_BITS) * y, bits)
    whole = reduce(operator.and_, (_rint(limb) == limb for limb in y.limbs))
    odd = reduce(operator.xor, (_rint(limb * 0.5) * 2 != limb for limb in y.limbs))
    is_unit = reduce(operator.and_, (limb == 0 for limb in x.limbs[1:]), abs(x.head) == 1)
    result = result.where(is_unit | (y.head == 0), 1)
    result = result.where(_has_minus_sign(x) & whole & odd, -result)
    undefined = (x.head < 0) & ((x.head > -math.inf) | (y.head != y.head)) & ~whole
    return result.where(undefined, math.nan)


def _turns(x: Node, digits: int, largest: int) -> list[Node]:
    """Terms of x * 2 / pi, modulo 4, for |x| below 2 ** largest (Payne and Hanek).

    The leading digits of 2 / pi give only multiples of 4, so a larger x uses later ones. They are
    53 bits each, and a barrel shifter picks them, as there are no tables to look up.
    """
    stages = [1 << n for n in reversed(range(max(0, (largest - 55) // 53).bit_length()))]
    window: list[Node | float] = [
        int(2 / pi() * 2 ** (53 * n + 53)) % 2**53 * 2.0**-53 for n in range(digits + sum(stages))
    ]
    for stage in stages:
        beyond = abs(x) >= 2.0 ** (53 * stage + 55)
        x = select(beyond, x * 2.0 ** (-53 * stage), x)
        window = [select(beyond, b, a) for a, b in zip(window, window[stage:], strict=False)]
    terms = []
    for n, digit in enumerate(window):
        part = x * 2.0 ** (-53 * n)
        terms += [part * digit, apply("fma", part, digit, -(part * digit))]
    large = 5  # So many terms can reach 4, as x is now below 2 ** 108.
    return [apply("fma", _rint(t * 0.25), -4, t) for t in terms[:large]] + terms[large:]


def _reduced(x: Expansion, bits: int) -> tuple[Node, Expansion]:
    """(k, r) such that x = k * pi / 2 + r, modulo 2 pi, for any x."""
    # A number of b bits may lie within about 2 ** -(b + 10) of a multiple of pi / 2.
    absolute = 2 * bits + 10
    digits, largest = math.ceil((108 + absolute) / 53), 128 if x.length == 1 else 1024
    terms = [term for limb in x.limbs for term in _turns(limb, digits, largest)]
    turns = Expansion.total([terms], limbs_for(absolute))
    quadrant = _rint(turns.head)
    r = Expansion.of((turns - quadrant).normalised(), x.length) * (pi() / 2)
    return quadrant, r.where(abs(x.head) < 0.78, x)


def _circular(x: Expansion, bits: int) -> tuple[Expansion, Expansion]:
    """The sine and the cosine."""
    quadrant, r = _reduced(x, bits)
    if len(x.limbs) == 1 and bits < 64:
        near = _rint(x.head * (2 / math.pi))
        rest, is_accurate = _less_multiple(x, near, pi() / 2)
        holds = is_accurate & (abs(x.head) < 2.0**20)
        quadrant, r = select(holds, near, quadrant), r.where(holds, rest)
    square = r * r
    s = r * series(square, lambda n: Fraction((-1) ** n, math.factorial(2 * n + 1)), 0.62, bits)
    c = series(square, lambda n: Fraction((-1) ** n, math.factorial(2 * n)), 0.62, bits)
    quadrant = quadrant - 4 * _rint(quadrant * 0.25 - 0.375)  # 0 to 3
    odd = (quadrant == 1) | (quadrant == 3)
    s, c = s.tidied(), c.tidied()
    s, c = s.where(odd, c), c.where(odd, -s)
    return s.where(quadrant >= 2, -s).where(x.head == 0, x), c.where(quadrant >= 2, -c)


def _tan(x: Expansion, bits: int) -> Expansion:
    s, c = _circular(x, bits)
    return (s / c).normalised().where(x.head == 0, x)


def _atan2(y: Expansion, x: Expansion, bits: int) -> Expansion:
    a, b = abs(y), abs(x)
    steep = a.head > b.head
    low, high = a.where(steep, b), b.where(steep, a)
    infinite = high.head == math.inf
    low = low.where(infinite, cast(low.head == math.inf, FLOAT64))
    high = high.where(infinite | (high.head == 0), 1)
    scale = apply("unit_scale", high.head)
    low, high = (side.each(lambda limb: limb * scale) for side in (low, high))
    far = low.head > high.head * math.tan(math.pi / 8)
    t = low.where(far, low - high) / high.where(far, low + high)
    angle = t * series(t * t, lambda n: Fraction((-1) ** n, 2 * n + 1), 0.172, bits)
    angle = angle.where(far, angle + pi() / 4)
    angle = angle.where(steep, -angle + pi() / 2)
    angle = angle.where(_has_minus_sign(x), -angle + pi()).normalised()
    angle = abs(angle).where(angle.head == 0, 0.0)
    return angle.where(_has_minus_sign(y), -angle).where(
        (x.head != x.head) | (y.head != y.head), math.nan
    )


def _exp2(x: Expansion, bits: int) -> Expansion:
    return _exp(
        x.where(x.head > 1100, 1100).where(x.head < -1100, -1100) * natural_logarithm(2), bits
    )


def _expm1(x: Expansion, bits: int) -> Expansion:
    k, p = _exponential(x, bits)
    power = (p + 1).normalised().scaled(k)
    result = (power - 1).normalised().where(power.head == math.inf, power)
    return result.where(k == 0, p.normalised()).where(x.head == 0, x)


def _log_to(base: int, x: Expansion, bits: int) -> Expansion:
    natural = _log(x, bits)
    result = (natural * (1 / natural_logarithm(base))).normalised()
    return result.where(_is_special(natural.head), natural)


def _cbrt(x: Expansion, bits: int) -> Expansion:
    root = _exp(_log(abs(x), bits + _EXPONENT_BITS) * Fraction(1, 3), bits)
    return _odd(x, root).where(_is_special(x.head), x)


def _complement(x: Expansion) -> Expansion:
    """The root of 1 - x * x."""
    return ((-x + 1).normalised() * (x + 1).normalised()).sqrt().normalised()


def _inverse_hyperbolic(
    x: Expansion, less_one: Callable[[Expansion], Expansion], bits: int
) -> Expansion:
    """log1p(less_one(x)), for a function that tends to log(2 x). A huge x is halved many times."""
    halvings = select(x.head > 2.0**700, 600.0, select(x.head > 2.0**400, 300.0, 0.0))
    result = _log1p(less_one(x.scaled(-cast(halvings, FLOAT64))).normalised(), bits)
    result = (result + Expansion.of(natural_logarithm(2), x.length) * halvings).normalised()
    return result.where(x.head == math.inf, x)


def _asinh(x: Expansion, bits: int) -> Expansion:
    return _odd(
        x, _inverse_hyperbolic(abs(x), lambda a: a + a * a / ((a * a + 1).sqrt() + 1), bits)
    )


def _acosh(x: Expansion, bits: int) -> Expansion:
    def less_one(a: Expansion) -> Expansion:
        excess = (a - 1).normalised()
        return excess + (excess * (a + 1)).sqrt()

    return _inverse_hyperbolic(x, less_one, bits).where(x.head < 1, math.nan)


def _atanh(x: Expansion, bits: int) -> Expansion:
    a = abs(x)
    gap = (-a + 1).normalised()
    result = _log1p(((a + a) / gap).normalised(), bits).each(lambda limb: limb * 0.5)
    return _odd(x, result.where(gap.head == 0, math.inf).where(gap.head < 0, math.nan))


def _erf(x: Expansion, bits: int) -> Expansion:
    size = abs(x)
    tail = _exp(-(size * size), bits) * error_function.scaled_complement(size, bits)
    result = (-tail).plus_larger(1).where(size.head > error_function.end_of_tail(bits), 1)
    is_near_zero = size.head < error_function.START_OF_TAIL
    return _odd(x, result.where(is_near_zero, error_function.near_zero(size, bits)).normalised())


_FUNCTIONS: dict[str, Callable[..., Expansion]] = {
    "exp": _exp,
    "log": _log,
    "log1p": _log1p,
    "pow": _pow,
    "sin": lambda x, bits: _circular(x, bits)[0],
    "cos": lambda x, bits: _circular(x, bits)[1],
    "tan": _tan,
    "atan2": _atan2,
    "sinh": _sinh,
    "cosh": _cosh,
    "tanh": _tanh,
    "exp2": _exp2,
    "expm1": _expm1,
    "log2": partial(_log_to, 2),
    "log10": partial(_log_to, 10),
    "cbrt": _cbrt,
    "asin": lambda x, bits: _atan2(x, _complement(x), bits),
    "acos": lambda x, bits: _atan2(_complement(x), x, bits),
    "asinh": _asinh,
    "acosh": _acosh,
    "atanh": _atanh,
    "erf": _erf,
}


def approximate(op: str, type_: ScalarType, *operands: Sequence[Node]) -> list[Node]:
    """The limbs of an elementary function, from those of its operands."""
    bits = (np.finfo(type_.dtype).nmant + 1) * type_.limbs + _GUARD_BITS
    length, limb = limbs_for(bits + _EXPONENT_BITS), plain(type_.dtype)

    def widened(limbs: Sequence[Node]) -> Expansion:
        given = Expansion([cast(part, FLOAT64) for part in limbs], len(limbs))
        if limb is not FLOAT64 and len(limbs) > 1:
            given = given.normalised().where(_is_special(given.head), given.head)
        return Expansion.of(given, length)

    return rounded(_FUNCTIONS[op](*map(widened, operands), bits), type_)


def rounded(value: Expansion, type_: ScalarType) -> list[Node]:
    """The limbs of a float type that are nearest to a normalised expansion."""
    rest, limb = value, plain(type_.dtype)
    head = cast(rest.head, limb)
    limbs = [head]
    for _ in range(type_.limbs - 1):
        rest = (rest - cast(limbs[-1], FLOAT64)).normalised()
        *earlier, last = limbs
        limbs = [*earlier, *two_sum(last, cast(rest.head, limb))]
    return (
        [
            select(_is_special(head), a, b)
            for a, b in zip([head, *[0] * type_.limbs], limbs, strict=False)
        ]
        if type_.wide
        else limbs
    )


def _is_special(x: Node) -> Node:
    return apply("or", ~(abs(x) < math.inf), x == 0)
