"""Intervals enclose the truth, and little more, against mpmath."""

import itertools
import math
import operator
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from mpmath import iv

import gentensor as gt
from gentensor.algebras import (
    DoubleDouble,
    Dual,
    Interval,
    Quaternion,
    contains,
    hull,
    intersection,
    midpoint,
    overlaps,
    width,
)
from gentensor.nn import functional

INF = math.inf
SCALARS = [gt.float32, gt.float64]
MOST_ULPS = {gt.float32: 1, gt.float64: 8}
"""A margin of 4 ulps is 8 floats just below a power of two. That of `cbrt` is wider."""
DOMAINS = {
    **dict.fromkeys(("exp", "exp2", "expm1", "sinh", "tanh", "asinh", "atan", "cbrt"), (-INF, INF)),
    **dict.fromkeys(("log", "log2", "log10", "sqrt"), (0, INF)),
    **dict.fromkeys(("asin", "acos", "atanh"), (-1, 1)),
    "erf": (-INF, INF),
    "log1p": (-1, INF),
    "acosh": (1, INF),
}
OPEN = ("log", "log2", "log10", "log1p", "atanh")
NAMES = [*DOMAINS, "cosh", "sin", "cos", "tan"]


@pytest.fixture(autouse=True)
def _digits():
    before, iv.prec = iv.prec, 1300
    with mpmath.workprec(200):
        yield
    iv.prec = before


def real(name):
    """mpmath's function, for arguments that do not make its exponents too large to hold."""
    if name == "cbrt":
        return lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x))
    function = {"exp2": lambda x: 2**x, "log2": lambda x: mpmath.log(x, 2)}.get(name)
    function = function or getattr(mpmath, name)
    if name in ("exp", "exp2", "expm1", "sinh", "cosh", "tanh"):
        return lambda x: function(x if mpmath.isinf(x) else max(min(x, 2000), -2000) + 0 * x)
    return function


def true_range(name, lo, hi):
    """From mpmath's intervals, or for a monotone function from its values at the ends."""
    if name == "tan":
        return (-INF, INF) if 0 in iv.cos(iv.mpf([lo, hi])) else (mpmath.tan(lo), mpmath.tan(hi))
    if name in ("sin", "cos"):
        bounds = getattr(iv, name)(iv.mpf([lo, hi]))
        return mpmath.mpf(bounds.a), mpmath.mpf(bounds.b)
    if name == "cosh":
        ends = [lo, hi, min(max(lo, 0), hi)]
    else:
        ends = [max(lo, DOMAINS[name][0]), min(hi, DOMAINS[name][1])]
    values = [real(name)(mpmath.mpf(end)) for end in ends]
    return min(values), max(values)


def meets_domain(name, lo, hi):
    low, high = DOMAINS.get(name, (-INF, INF))
    return (lo < high and hi > low) if name in OPEN else (lo <= high and hi >= low)


def samples(scalar, rng):
    limits = np.finfo(scalar)
    sizes = [
        0,
        limits.smallest_subnormal,
        1e-20,
        0.5,
        1,
        math.pi / 2,
        2,
        710,
        1e22,
        limits.max,
        INF,
    ]
    points = sorted({float(scalar(sign * size)) for size in sizes for sign in (1, -1)})
    pairs = list(itertools.combinations_with_replacement(points, 2))[1:-1]
    for scale in (1, 10, 1e6, 1e15):
        starts = rng.uniform(-scale, scale, 40)
        pairs += zip(
            starts, starts + rng.uniform(0, 7, 40) * rng.choice([0, 0.1, 1], 40), strict=True
        )
    return np.array(pairs, scalar)


def assert_tight(found, truth, scalar, note, extra=0):
    """The bounds hold the truth, and are within a few floats of the tightest that do."""
    for sign, bound, exact in zip((1, -1), found, truth, strict=True):
        bound, exact = scalar(sign * bound), sign * mpmath.mpf(exact)
        assert float(bound) <= exact, note
        assert bound < INF, note
        with np.errstate(over="ignore"):
            for _ in range(MOST_ULPS[scalar] + extra + 1):
                bound = np.nextafter(bound, scalar(INF))
        assert float(bound) > exact or bound == INF, note


@pytest.mark.parametrize("scalar", SCALARS)
@pytest.mark.parametrize("name", NAMES)
def test_elementary_functions(name, scalar, device, rng):
    ends = np.array([pair for pair in samples(scalar, rng) if meets_domain(name, *pair)])
    found = getattr(gt, name)(gt.tensor(ends, Interval, device=device)).numpy()
    assert found.dtype == scalar
    extra = 6 if name == "cbrt" and scalar is gt.float64 else 0
    for n, (pair, bounds) in enumerate(zip(ends, found, strict=True)):
        truth = true_range(name, *pair.tolist())
        assert_tight(bounds, truth, scalar, pair, extra)
        if n % 9 == 0 and device == "cpu":
            lone = getattr(gt, name)(Interval(*pair))
            assert type(lone.lo) is scalar or type(lone.lo) is float is type(scalar(0).item())
            assert_tight((lone.lo, lone.hi), truth, scalar, pair, extra)


def test_exact_points_and_limits():
    assert gt.sin(Interval(1, 2)).hi == 1
    assert gt.exp(Interval(-INF, 0)) == Interval(0, 1)
    assert gt.log(Interval(-1, 1)) == Interval(-INF, 0)
    assert gt.cos(Interval(0, 0)) == gt.cosh(Interval(0, 0)) == Interval(1, 1)
    assert gt.tanh(Interval(0, INF)) == Interval(0, 1)
    assert gt.tan(Interval(1, 2)) == Interval(-INF, INF)
    for function, ends in ((gt.log, (-1, 0)), (gt.asin, (2, 3)), (gt.atanh, (1, 2))):
        for x in (Interval(*ends), gt.tensor(ends, Interval)):
            with pytest.raises(ValueError, match=f"outside the domain of {function.__name__}"):
                function(x)


ENDS = (-INF, -1e30, -3, -1.0001, -1, -0.3, 0, 1e-30, 0.7, 1, 2, 1e30, INF)
BOXES = list(itertools.combinations_with_replacement(ENDS, 2))[1:-1]


def limit_of_power(x, y):
    if x == 0 or mpmath.isinf(x) or mpmath.isinf(y) or abs(y) > 1e20:
        with np.errstate(all="ignore"):
            limit = mpmath.mpf(float(np.float64(x) ** np.float64(y)))
        is_finite = x != 0 and not (mpmath.isinf(x) or mpmath.isinf(y))
        return min(max(limit, mpmath.mpf("1e-400")), mpmath.mpf("1e400")) if is_finite else limit
    return mpmath.mpf(x) ** y


def true_whole_power(lo, hi, n):
    if n < 0 and (lo == hi == 0 or (n % 2 and lo < 0 < hi)):
        return -INF, INF
    points = [lo or 0.0, hi or -0.0, *[0.0] * (lo < 0 < hi)]
    if lo == hi == 0:
        points = [0.0]
    values = [limit_of_power(x, n) for x in points]
    return min(values), max(values)


@pytest.mark.parametrize("scalar", SCALARS)
def test_whole_powers(scalar, device):
    ends = np.array(BOXES, scalar)
    x = gt.tensor(ends, Interval, device=device)
    exponents = [-101, -8, -3, -2, -1, 0, 1, 2, 3, 4, 5, 63, 1000, 100001]
    by_tensor = (x[:, None] ** gt.tensor(exponents, device=device)).astype(x.algebra).numpy()
    for column, n in enumerate(exponents):
        found = (x**n).numpy()
        assert found.dtype == scalar
        for row, pair in enumerate(ends):
            truth = true_whole_power(*pair.tolist(), n)
            if scalar is gt.float64 or n != 3:
                assert_tight(found[row], truth, scalar, (pair, n))
            assert float(found[row, 0]) <= truth[0] <= truth[1] <= float(found[row, 1])
            assert_tight(by_tensor[row, column], truth, scalar, (pair, n))


def test_powers_that_are_exact():
    x = gt.tensor([-1, 2], Interval)
    for each in (x, x.item()):
        assert each**2 == gt.square(each) == each**2.0 == each ** Interval(2, 2) == Interval(0, 4)
        assert each**3 == gt.cube(each) == each**3.0 == Interval(-1, 8)
        assert each**10 == Interval(0, 1024)
        assert each**-2 == Interval(0.25, INF)
        assert (each / 2) ** (2**70 + 1) == Interval(-5e-324 * 3, 1)
        assert (each / 2) ** gt.tensor(2**60 + 1) == Interval(-5e-324 * 3, 1)
        assert 2**each == Interval(0.5, 4)
    third = Fraction(1, 3)
    assert Interval(-third, 2 * third) ** -4 == Interval(Fraction(81, 16), INF)
    with pytest.raises(ValueError, match="one whole number"):
        Interval(-2, -1) ** 0.5


@pytest.mark.parametrize("scalar", SCALARS)
def test_real_and_interval_exponents(scalar, device):
    bases = np.array([box for box in BOXES if box[1] > 0], scalar)
    exponents = np.array([box for box in BOXES[::4] if box[0] != box[1] or box[0] % 1], scalar)
    x, y = (gt.tensor(ends, Interval, device=device) for ends in (bases, exponents))
    found = (x[:, None] ** y).numpy()
    for (i, (lo, hi)), (j, powers) in itertools.product(*map(enumerate, (bases, exponents))):
        values = [limit_of_power(float(a), float(b)) for a in (max(lo, 0), hi) for b in powers]
        assert_tight(found[i, j], (min(values), max(values)), scalar, (lo, hi, powers))
    for (lo, hi), bounds in zip(bases.tolist(), (x**0.1).numpy(), strict=True):
        assert_tight(bounds, [limit_of_power(a, 0.1) for a in (max(lo, 0), hi)], scalar, (lo, hi))
    assert contains(gt.tensor([8, 8], Interval[scalar], device=device) ** Fraction(1, 3), 2)


@pytest.mark.parametrize("scalar", SCALARS)
def test_quotients_by_intervals_that_hold_zero(scalar, device):
    cases = [
        ((1, 2), (0, 4), (0.25, INF)),
        ((1, 2), (-4, 0), (-INF, -0.25)),
        ((-2, -1), (-0.0, 4), (-INF, -0.25)),
        ((-2, -1), (-4, -0.0), (0.25, INF)),
        ((0, 2), (0, 4), (0, INF)),
        ((-2, 0), (0, INF), (-INF, 0)),
        ((1, INF), (0, INF), (0, INF)),
        ((0, 0), (-1, 4), (0, 0)),
        *((a, b, (-INF, INF)) for a, b in [((-1, 2), (0, 4)), ((1, 2), (-1, 4)), ((1, 2), (0, 0))]),
    ]
    a, b, _ = (
        gt.tensor(ends, Interval[scalar], device=device) for ends in zip(*cases, strict=True)
    )
    assert (a / b).tolist() == [Interval(*case[2]) for case in cases]
    assert all(Interval(*x) / Interval(*y) == Interval(*z) for x, y, z in cases)


def test_angles(device):
    boxes = list(itertools.combinations_with_replacement((-2, -0.5, 0, 1, 3), 2))
    pairs = [(y, x) for y in boxes for x in boxes if y != (0, 0) or x != (0, 0)]
    ys, xs = (gt.tensor(ends, Interval, device=device) for ends in zip(*pairs, strict=True))
    for (y, x), found in zip(pairs, gt.atan2(ys, xs).numpy(), strict=True):
        values = [mpmath.atan2(a, b) for a in y for b in x if a or b]
        if x[0] < 0 and y[0] < 0 <= y[1]:
            values = [-mpmath.pi, mpmath.pi]
        assert_tight(found, (min(values), max(values)), gt.float64, (y, x))


@pytest.mark.parametrize("lone", [False, True])
def test_sizes_extremes_and_sets(lone):
    def interval(lo, hi):
        return Interval(lo, hi) if lone else gt.tensor([lo, hi], Interval)

    a, b = interval(-3, 2), interval(1, 5)
    assert (abs(a), abs(-b), gt.sign(a)) == (Interval(0, 3), b, Interval(-1, 1))
    assert (gt.maximum(a, b), gt.minimum(a, 0)) == (b, Interval(-3, 0))
    assert gt.clip(a, -1, 1) == Interval(-1, 1)
    assert (hull(a, b), intersection(a, b)) == (Interval(-3, 5), Interval(1, 2))
    assert (midpoint(a), width(a), width(interval(-1e-30, 1))) == (-0.5, 5, 1 + 2**-52)
    largest = np.finfo(float).max
    ends = [(-INF, INF), (0, INF), (-INF, 1), (largest, largest), (5e-324, 5e-324)]
    assert [midpoint(interval(*pair)) for pair in ends] == [0, largest, -largest, largest, 5e-324]
    assert all([contains(a, 2), contains(a, a), overlaps(a, b)])
    assert not any([contains(a, b), overlaps(a, 3), contains(interval(0, INF), INF)])
    with pytest.raises(ValueError, match="no intersection"):
        intersection(a, interval(3, 4))


@pytest.mark.parametrize(
    "function", [gt.maximum, hull, operator.add, lambda x, y: gt.where(x != x, x, y)]
)
def test_numbers_round_outward(function):
    for x in (gt.zeros((), Interval[gt.float32]), Interval[gt.float32](0, 0)):
        for number in (0.1, 0.7, Fraction(1, 3)):
            result = function(x, number)
            assert Fraction(float(result.hi)) >= number
            assert Fraction(float(result.lo)) <= number
    assert not contains(gt.tensor([0, np.float32(0.7)], Interval[gt.float32]), 0.7)
    assert gt.tensor(2**63 - 1).astype(Interval).item().lo < 2**63


@pytest.mark.parametrize("value", [INF, -INF, math.nan])
def test_what_holds_no_real_is_refused(value):
    x = gt.ones(2, Interval)
    for make in (
        lambda: Interval(value, value),
        lambda: gt.tensor([value, value], Interval),
        lambda: gt.tensor(np.full((3, 2), value, np.float32), Interval),
        lambda: gt.tensor([value]).astype(Interval),
        lambda: gt.full(3, value, Interval),
        lambda: x + value,
        lambda: Interval(1, 2) * value,
    ):
        with pytest.raises(ValueError, match="NaN"):
            make()
    assert (x @ gt.tensor([1, value])).item() == Interval(-INF, INF)


def test_double_words_are_refused_as_ends_and_enclosed_as_operands():
    with pytest.raises(gt.AlgebraError, match="takes a float of 16 to 64 bits"):
        Interval[DoubleDouble]
    third = gt.tensor(Fraction(1, 3), DoubleDouble)
    for result in (third.astype(Interval), gt.ones((), Interval) * third):
        assert result.item().lo < Fraction(1, 3) < result.item().hi


@pytest.mark.parametrize("name", NAMES)
def test_dual_numbers_bound_derivatives(name):
    lo, hi = (1.25, 1.5) if name == "acosh" else (0.25, 0.5)
    function, x = getattr(gt, name), Interval(lo, hi)
    first, second = function(Dual(x, 1)).eps, function(Dual(Dual(x, 1), Dual(1, 0))).eps.eps
    slopes = [mpmath.diff(real(name), t) for t in mpmath.linspace(lo, hi, 5)]
    assert min(slopes) - 1e-14 < first.lo <= min(slopes) <= max(slopes) <= first.hi
    assert first.hi < max(slopes) + 1e-14
    assert all(second.lo <= mpmath.diff(real(name), t, 2) <= second.hi for t in (lo, hi))


def test_dual_powers_sizes_and_extremes(device):
    tensor = gt.tensor([-1, 2, 1, 1], Dual[Interval], device=device)
    for x in (tensor, tensor.item()):
        assert x**2 == gt.square(x) == x**2.0 == Dual(Interval(0, 4), Interval(-2, 4))
        assert x**3 == x ** Interval(3, 3) == Dual(Interval(-1, 8), Interval(0, 12))
        assert x**6 == Dual(Interval(0, 64), Interval(-6, 192))
        assert (x - 3) ** Dual(Interval(2, 2), 0) == Dual(Interval(1, 16), Interval(-8, -2))
        assert x**0 == Dual(Interval(1, 1), Interval(0, 0))
        assert abs(x) == Dual(Interval(0, 2), Interval(-1, 1))
        assert abs(x - 3) == Dual(Interval(1, 4), Interval(-1, -1))
        assert gt.maximum(x, 0) == Dual(Interval(0, 2), Interval(0, 1))
        assert gt.minimum(x, 3) == x
        assert 2**x == Dual(Interval(0.5, 4), Interval(0.5, 4) * gt.log(Interval(2, 2)))
        angle = gt.atan2(x, 1).eps
        assert (angle.lo, angle.hi) == (math.nextafter(0.2, 0), 1)


ACTIVATIONS = {
    "relu": lambda c: max(c, 0),
    "leaky_relu": lambda c: max(c, c * 0.01),
    "hardtanh": lambda c: min(max(c, -1), 1),
    "elu": lambda c: c if c > 0 else mpmath.expm1(c),
    "softplus": lambda c: mpmath.log1p(mpmath.exp(c)) if c < 99 else c,
    "sigmoid": lambda c: 1 / (1 + mpmath.exp(-c)),
    "tanh": mpmath.tanh,
}


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations_enclose(name):
    ends = list(itertools.combinations_with_replacement((-30, -2, -0.3, 0, 0.7, 41, 1000), 2))
    found = getattr(functional, name)(gt.tensor(ends, Interval)).numpy()
    for pair, bounds in zip(ends, found, strict=True):
        truth = [ACTIVATIONS[name](mpmath.mpf(end)) for end in pair]
        assert_tight(bounds, truth, gt.float64, pair, extra=8)


@pytest.mark.parametrize("name", ["gelu", "softmax", "log_softmax"])
def test_activations_that_would_not_enclose_are_refused(name):
    with pytest.raises(gt.AlgebraError, match="would bound nothing"):
        getattr(functional, name)(gt.ones(2, Interval))


def test_functions_that_branch_on_intervals_are_refused():
    with pytest.raises(gt.AlgebraError, match="Interval"):
        gt.log(gt.ones(2, Quaternion[Interval]))
