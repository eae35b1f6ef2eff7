"""Double words as whole numbers: conversions, roundings and remainders, against Fractions."""

import itertools
import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import GF, DoubleDouble, DoubleFloat

WIDE = [DoubleFloat, DoubleDouble]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def fractions(t):
    return [Fraction(*x.as_integer_ratio()) for x in t.tolist()]


@pytest.mark.parametrize("integer", INTEGERS)
@pytest.mark.parametrize("wide", WIDE)
def test_conversions_to_and_from_integers(wide, integer, device):
    limits = np.iinfo(integer)
    near = [
        sign * (2**n + k)
        for n in (0, 7, 31, 32, 53, 63, 64)
        for k in range(-3, 4)
        for sign in (1, -1)
    ]
    whole = [n for n in near if limits.min <= n <= limits.max]
    assert fractions(gt.tensor(np.array(whole, integer), device=device).astype(wide)) == whole
    t = gt.tensor(
        [n + Fraction(k, 2) for n in near for k in (0, 1)] + [2**100], wide, device=device
    )
    expected = [min(max(int(x), limits.min), limits.max) for x in fractions(t)]
    assert t.astype(integer).tolist() == expected


@pytest.mark.parametrize("wide", WIDE)
def test_roundings(wide, device):
    heads = [0, Fraction(1, 2), 1, Fraction(5, 2), 2**23 + 1, 2**24, 2**52 + 1, 2**53, 2**80]
    tails = [0, Fraction(1, 2**90), Fraction(1, 2), Fraction(3, 2)]
    values = [s * a + r * b for a in heads for b in tails for s in (1, -1) for r in (1, -1)]
    t = gt.tensor(values, wide, device=device)
    pairs = [
        (gt.floor, math.floor),
        (gt.ceil, math.ceil),
        (gt.trunc, math.trunc),
        (gt.round, round),
    ]
    for ours, python in pairs:
        assert fractions(ours(t)) == [python(x) for x in fractions(t)]
        special = np.array([0.0, -0.0, 0.25, -0.25, math.inf, -math.inf, math.nan])
        found = ours(gt.tensor(special, wide, device=device)).numpy()
        assert repr(found) == repr(getattr(np, python.__name__)(special))


def test_a_double_double_is_rounded_once_to_float32(device):
    ties = [sign * (1 + Fraction(n, 2**24)) for n in (1, 3) for sign in (1, -1)]
    values = [tie * (1 + Fraction(side, 2**80)) for tie in ties for side in (-1, 0, 1)]
    found = gt.tensor(values, DoubleDouble, device=device).astype(gt.float32)
    assert found.tolist() == [round(x * 2**23) / 2**23 for x in values]


def operands(wide, rng):
    """Pairs of any sizes, with limbs any distance apart, and near multiples of each other."""
    limits = np.finfo(wide.scalar_type.dtype)
    lowest, bits = limits.minexp - limits.nmant, limits.nmant + 1

    def number(top):
        gap = bits + int(rng.choice([0, 1, 20, rng.integers(limits.maxexp - lowest)]))
        digits = [Fraction(rng.choice([rng.uniform(-1, 1), 0.5, -0.75, 0])) for _ in range(2)]
        return (digits[0] or 1) * Fraction(2) ** top + digits[1] * Fraction(2) ** (top - gap)

    pairs = [(2**100, 7), (2**100, 2**64 + 1), (10**30 + 7, Fraction(1, 10))]
    largest, least = Fraction(float(limits.max)), Fraction(2) ** lowest
    pairs += itertools.product((largest, -largest), (3 * least, largest * 2 / 3, 1 + least, 3))
    for _ in range(400):
        low, high = sorted(map(int, rng.integers(lowest + 9, limits.maxexp - 9, 2)))
        b = number(low)
        pairs += [(number(high), b), (b, number(high)), (b * int(rng.integers(-99, 99)), b)]
        pairs.append((number(min(low + int(rng.integers(2 * bits)), high)), b))
    return [pair for pair in pairs if wide(pair[1])]


@pytest.mark.parametrize("wide", WIDE)
def test_remainders_and_quotients_are_the_exact_ones_rounded(wide, device, rng):
    a, b = (gt.tensor(x, wide, device=device) for x in zip(*operands(wide, rng), strict=True))
    quotients, rests = (t.tolist() for t in gt.map(divmod, a, b))
    for x, y, quotient, rest in zip(fractions(a), fractions(b), quotients, rests, strict=True):
        for found, exact in ((quotient, x // y), (rest, x % y)):
            if found != wide(exact):  # Only a near tie may round the other way.
                error = abs(Fraction(*found.as_integer_ratio()) - exact)
                least = abs(Fraction(*wide(exact).as_integer_ratio()) - exact)
                assert error < least * Fraction(1001, 1000), (wide(x).limbs, wide(y).limbs)
        if x % y and x // y:
            assert divmod(wide(x), wide(y)) == (wide(x // y), wide(x % y))


@pytest.mark.parametrize("wide", WIDE)
def test_remainders_at_zeros_and_infinities_are_those_of_floats(wide, device):
    values = [0.0, -0.0, 1.0, -1.0, 6.0, -3.0, math.inf, -math.inf, math.nan]
    a, b = np.array(list(itertools.product(values, repeat=2))).T
    with np.errstate(all="ignore"):
        expected = [repr(x.tolist()) for x in np.divmod(a, b)]
    found = gt.map(divmod, *(gt.tensor(x, wide, device=device) for x in (a, b)))
    assert [repr(t.numpy().tolist()) for t in found] == expected


def test_remainders_of_elements_and_mixed_operands():
    x = DoubleDouble(2**130)
    assert x % 7 == (gt.tensor(x) % 7).item() == (x % gt.tensor(7)).item() == 2
    assert divmod(2**100 + 5, DoubleDouble(2**64 + 1)) == divmod(2**100 + 5, 2**64 + 1)
    assert [t.item() for t in divmod(7, gt.tensor(2))] == [3, 1]
    assert divmod(DoubleDouble(1), -math.inf) == (-1, -math.inf)
    assert math.copysign(1, DoubleDouble(6) % -3) == -1


def test_powers_in_functions_of_indices(device):
    def made(f, size, algebra=None):
        return gt.from_function(f, size, algebra, device=device)

    assert fractions(made(lambda i: 3**i, 66, DoubleDouble)) == [3**i for i in range(66)]
    assert fractions(made(lambda i: 2**-i, 900, DoubleDouble)) == [2**-i for i in range(900)]
    assert fractions(made(lambda i: i**30, 11, DoubleDouble)) == [i**30 for i in range(11)]
    with mpmath.workdps(40):
        roots = made(lambda i: i**0.5, 9, DoubleDouble).tolist()
        assert all(abs(mpmath.mpf(x) - mpmath.sqrt(i)) < 1e-31 for i, x in enumerate(roots))
    assert fractions(made(lambda i: (i + 2**62) % 5 + 2**i, 3, DoubleDouble)) == [5, 2, 5]
    for algebra in (None, gt.float64, gt.float32):
        assert made(lambda i: 2**-i, 3, algebra).tolist() == [1, 0.5, 0.25]
        assert made(lambda i: 3**i, 50, algebra)[-1].item() == pytest.approx(3**49, rel=1e-7)
    for algebra in (None, gt.int64):
        whole = made(lambda i: 3**i + i**2, 40, algebra)
        assert (whole.algebra, whole.tolist()) == (gt.int64, [3**i + i**2 for i in range(40)])
    assert made(lambda i: 2**i, 64, gt.uint64)[-1].item() == 2**63
    for f, algebra in itertools.product((lambda i: 3**i, lambda i: i**30), (gt.int64, GF(7))):
        with pytest.raises(OverflowError, match="overflows 64 bits"):
            made(f, 50, algebra)
    with pytest.raises(ValueError, match="no negative powers"):
        made(lambda i: 2**-i, 3, gt.int64)
    residues = made(lambda i: GF(7)(3) ** (i - 5), 99).numpy().tolist()
    assert residues == [pow(3, i - 5, 7) for i in range(99)]
    assert gt.map(operator.pow, gt.tensor(3), gt.tensor(2)).algebra is gt.int64
