"""Integer powers against exact arithmetic, and Python's own `sum` and `math.prod`."""

import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor._data import maps
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    DoubleDouble,
    Dual,
    LogSemiring,
    MaxPlus,
    MaxTimes,
    MinPlus,
    Quaternion,
)

EXPONENTS = [-100_000, -7, -3, -2, -1, 0, 1, 2, 3, 4, 5, 17, 1000, 100_000, 100_001]


def ulps(found, exact, dtype):
    return float(abs(mpmath.mpmathify(found) - exact) / np.spacing(dtype(abs(exact))).item())


def with_operator(t, n):
    return t**n


def in_a_map(t, n):
    return gt.map(lambda x: x**n, t)


@pytest.fixture(autouse=True)
def many_digits():
    with mpmath.workdps(60):
        yield


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_powers_of_reals_are_within_two_ulps(dtype, device):
    bases = np.array([1.0001, -1.0001, 0.9997, -0.99995, 1.00042], dtype)
    t = gt.tensor(bases, device=device)
    cases = [(with_operator, n) for n in EXPONENTS] + [(in_a_map, n) for n in (-7, 100_001)]
    for power, n in cases:
        result = power(t, n).numpy()
        assert result.dtype == dtype
        for base, found in zip(bases.tolist(), result.tolist(), strict=True):
            assert ulps(found, mpmath.mpf(base) ** n, dtype) <= 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n", [0, 1, -1, -2, -3, 4, 5, 6, -5])
def test_special_bases_are_as_in_numpy(dtype, n):
    bases = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -1, 2, 2.0**-20], dtype)
    with np.errstate(all="ignore"):
        expected = bases ** dtype(n)
    for power in (with_operator, in_a_map):
        found = power(gt.tensor(bases), n).numpy()
        np.testing.assert_array_equal(found, expected)
        np.testing.assert_array_equal(np.signbit(found[:4]), np.signbit(expected[:4]))


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 2**26 + 3), (np.float64, -(2**55) - 5)])
def test_an_exponent_that_the_float_cannot_hold(dtype, n):
    base = -np.nextafter(dtype(1), dtype(2))
    assert ulps((gt.tensor(base) ** n).item(), mpmath.mpf(float(base)) ** n, dtype) <= 2
    assert (gt.tensor(np.array([-1, 0.5, -2], dtype)) ** (10**400 + 1)).tolist() == [-1, 0, -np.inf]


@pytest.mark.parametrize(
    ("dtype", "power"),
    [(np.float32, with_operator), (np.float32, in_a_map), (np.float64, with_operator)],
)
@pytest.mark.parametrize("n", [-100_000, 100_001])
def test_large_powers_of_elements(dtype, power, n):
    a, b = dtype(1.0001).item(), dtype(0.003).item()
    z = power(gt.tensor(np.array([a, b], dtype), Complex), n)
    assert z.algebra == Complex[dtype]
    assert ulps(complex(z), mpmath.mpc(a, b) ** n, dtype) <= 2
    value, slope = power(gt.tensor(np.array([a, 1], dtype), Dual), n).numpy().tolist()
    assert ulps(value, mpmath.mpf(a) ** n, dtype) <= 2
    assert ulps(slope, n * mpmath.mpf(a) ** (n - 1), dtype) <= 2


def test_a_power_of_an_element_that_overflows():
    assert (gt.tensor([10.0, 1], Dual) ** 400).numpy().tolist() == [np.inf, np.inf]


def test_exact_powers():
    assert (gt.tensor([3, -2]) ** 39).tolist() == [3**39, -(2**39)]
    assert (gt.tensor([4]) ** -1).tolist() == [0.25]
    assert (gt.tensor([3, 5], GF(7)) ** -(10**30)).numpy().tolist() == [
        pow(base, -(10**30), 7) for base in (3, 5)
    ]
    assert sum(map(Fraction, (gt.tensor(3, DoubleDouble) ** 64).limbs.tolist())) == 3**64
    high, low = (gt.tensor(1.0001, DoubleDouble) ** 100_000).limbs.tolist()
    assert abs((mpmath.mpf(high) + low) / mpmath.mpf(1.0001) ** 100_000 - 1) < 1e-30


@pytest.mark.parametrize("algebra", [gt.float64, gt.int64, Quaternion])
def test_a_first_power_has_memory_of_its_own(algebra):
    t = gt.ones(2, algebra)
    (t**1)[...] = 0
    assert t.tolist() == gt.ones(2, algebra).tolist()


@pytest.mark.parametrize("n", [0, 1, 2, 3, 4, 5, 40, -1, -2, -3])
def test_derivatives_of_powers(n):
    for x in [-1.5, 0.75] + [0.0] * (n >= 0):
        slope = gt.grad(lambda x: x**n)
        assert slope(x).item() == pytest.approx(n * x ** (n - 1) if n else 0)
        bend = n * (n - 1) * x ** (n - 2) if n not in (0, 1) else 0
        assert gt.grad(slope)(x).item() == pytest.approx(bend)
    z = 0.9 + 0.4j
    found = gt.grad(lambda z: (z**n).re)(gt.tensor(z))
    assert complex(found) == pytest.approx((n * z ** (n - 1)).conjugate())


@pytest.mark.parametrize("algebra", [gt.float32, gt.int64, Quaternion[gt.float32], GF(7)])
def test_a_new_exponent_needs_no_new_kernel(algebra, monkeypatch):
    t, kernels, run = gt.ones(3, algebra), set(), maps.run
    monkeypatch.setattr(maps, "run", lambda f, *rest: kernels.add(f.graph) or run(f, *rest))
    t**60
    first = set(kernels)
    for n in range(3 if algebra is gt.float32 else 17, 67):
        t**n
    assert first
    assert kernels == first


@pytest.mark.parametrize("algebra", [MinPlus, MaxPlus, LogSemiring, MinPlus[gt.int64]])
@pytest.mark.parametrize(("theirs", "ours"), [(sum, "gt.sum"), (math.prod, "gt.prod")])
def test_pythons_reductions_refuse_to_begin_with_a_false_identity(algebra, theirs, ours):
    a, b = gt.tensor([3], algebra), gt.tensor([5], algebra)
    for call in (
        lambda: theirs([a, b]),
        lambda: theirs([a.item(), b.item()]),
        lambda: gt.map(lambda x, y: theirs([x, y]), a, b),
    ):
        with pytest.raises(gt.AlgebraError, match=ours):
            call()


def test_pythons_reductions_where_they_are_right():
    a, b = gt.tensor([3], MinPlus), gt.tensor([5], MinPlus)
    assert sum([b], a).numpy().tolist() == [3]
    assert [x.numpy().tolist() for x in (0.0 + a, a + 0, 2 + a, a * 1)] == [[0], [0], [2], [4]]
    for algebra in (GF(7), Quaternion, Complex[GF(7)], gt.float32):
        two = gt.ones(1, algebra) + gt.ones(1, algebra)
        assert sum([two, two]).tolist() == math.prod([two, two]).tolist() == (two + two).tolist()


@pytest.mark.parametrize(
    "algebra", [Clifford(2)[gt.float32], Clifford(2), MaxTimes[gt.float32], MaxTimes]
)
def test_large_powers_in_other_algebras(algebra):
    base = np.float32(1.0001)
    found = (gt.tensor(base).astype(algebra) ** 100_000).numpy().flat[0]
    assert ulps(float(found), mpmath.mpf(float(base)) ** 100_000, np.float32) <= 1
