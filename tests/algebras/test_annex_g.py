"""Complex functions, quotients and powers at zeros, infinities, NaN and the ends of the range."""

import cmath
import itertools
import math

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, DoubleFloat, Quaternion

inf, nan = math.inf, math.nan
NAMES = ["sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
NAMES += ["asin", "acos", "atan", "asinh", "acosh", "atanh"]
SCALARS = {gt.float64: np.float64, gt.float32: np.float32}
SCALARS |= {DoubleDouble: np.float64, DoubleFloat: np.float32}


def grid(limb):
    limits = np.finfo(limb)
    sizes = [0, limits.smallest_subnormal * 64, 2.0**-100, 0.5, 1, 2, 4, limits.max * 0.75, inf]
    parts = [sign * float(size) for size in sizes for sign in (1, -1)] + [nan]
    return [complex(a, b) for a, b in itertools.product(parts, parts)]


def reference(name, z):
    try:
        return getattr(cmath, name)(z)
    except (ValueError, OverflowError):
        with np.errstate(all="ignore"):
            return complex(getattr(np, name.replace("a", "arc", name[0] == "a"))(z))


def complexes(values, scalar, device="cpu"):
    parts = np.array([[z.real, z.imag] for z in map(complex, values)])
    return gt.tensor(parts, Complex[scalar], device=device)


def parts_of(t):
    return t.components.numpy()


def assert_same(found, expected, limb, points):
    """Each part within a few ulps, and with the same sign, also if it is 0."""
    limits = np.finfo(limb)
    with np.errstate(all="ignore"):
        expected = np.array([[z.real, z.imag] for z in map(complex, expected)]).astype(limb)
        close = np.isclose(found, expected, 8 * limits.eps, 4 * limits.smallest_subnormal)
    same = close & (np.signbit(found) == np.signbit(expected)) | np.isnan(found) & np.isnan(
        expected
    )
    assert not [(points[n], found[n], expected[n]) for n in np.flatnonzero(~same.all(1))]


@pytest.mark.parametrize("scalar", SCALARS)
@pytest.mark.parametrize("name", NAMES)
def test_a_grid_of_special_values(name, scalar):
    points = grid(SCALARS[scalar])
    found = parts_of(getattr(gt, name)(complexes(points, scalar)))
    assert_same(found, [reference(name, z) for z in points], SCALARS[scalar], points)


def test_the_grid_on_each_device(device):
    points = grid(np.float64)
    functions = [getattr(gt, name) for name in NAMES]
    results = gt.map(
        lambda z: tuple(f(z) for f in functions), complexes(points, gt.float64, device)
    )
    for name, found in zip(NAMES, results, strict=True):
        assert_same(parts_of(found), [reference(name, z) for z in points], np.float64, points)


@pytest.mark.parametrize("name", NAMES)
def test_lone_elements(name):
    points = [complex(a, b) for a in (-0.0, 2, -inf, nan) for b in (0.0, -0.0, inf, nan)]
    found = np.array([gt.fields_of(getattr(gt, name)(Complex(z.real, z.imag))) for z in points])
    assert_same(found, [reference(name, z) for z in points], np.float64, points)


@pytest.mark.parametrize("scalar", SCALARS)
def test_quotients(scalar, device):
    cases = [
        (1 + 1j, 0j, complex(inf, inf)),
        (1 - 1j, complex(-0.0, 0), complex(-inf, inf)),
        (1, 0j, complex(inf, nan)),
        (0j, 0j, complex(nan, nan)),
        (complex(inf, nan), 1 + 1j, complex(inf, -inf)),
        (complex(inf, inf), 2, complex(inf, inf)),
        (1 + 2j, complex(inf, inf), complex(0.0, 0.0)),
        (1 + 2j, complex(nan, inf), complex(0.0, -0.0)),
        (complex(inf, 0), complex(0, inf), complex(nan, nan)),
        (complex(nan, 1), 2, complex(nan, nan)),
        (complex(np.finfo(SCALARS[scalar]).max), 2.0**-40, complex(inf, 0)),
        (4 + 2j, 1 + 1j, 3 - 1j),
    ]
    x, y, expected = zip(*cases, strict=True)
    x, y = complexes(x, scalar, device), complexes(y, scalar, device)
    assert_same(parts_of(x / y), expected, SCALARS[scalar], cases)
    assert gt.isinf(gt.inverse(y[:4])).numpy().all()
    assert not parts_of(gt.inverse(y[6:9])).any()


def test_quotients_of_quaternions_and_of_lone_elements():
    q, zero = gt.tensor([1, 2, -3, 4], Quaternion), gt.zeros((), Quaternion)
    assert (q / zero).numpy().tolist() == [inf, inf, -inf, inf]
    assert not (q / gt.tensor([1, inf, 0, 0], Quaternion)).numpy().any()
    assert Complex(1.0, 2.0) / Complex(inf, inf) == 0
    assert Complex(inf, inf) / Complex(2.0, 0.0) == Complex(inf, inf)


@pytest.mark.parametrize("algebra", [Complex, Complex[DoubleFloat], Quaternion])
def test_powers_of_zero_and_infinity(algebra):
    def elements(values):
        parts = [
            [z.real, z.imag, 0, 0][: 4 if algebra is Quaternion else 2]
            for z in map(complex, values)
        ]
        return gt.tensor(parts, algebra)

    bases, exponents = [0, 0, 0, 0, inf, inf], [0, 2, 0.5, 1 + 1j, 0, -1]
    assert (elements(bases) ** elements(exponents) == elements([1, 0, 0, 0, 1, 0])).numpy().all()
    assert gt.isinf(elements([0, 0, inf]) ** elements([-1, -1 + 1j, 2])).numpy().all()
    assert gt.isnan(elements([0, 0]) ** elements([1j, nan])).numpy().all()
    assert gt.isinf(0.0 ** elements([-1 + 1j])).numpy().all()
    reals = gt.tensor([0, 2, 0.5, -1.5, 0, -1.5], gt.float32)
    assert (elements(bases) ** reals == elements([1, 0, 0, inf, 1, 0])).numpy().all()


@pytest.mark.parametrize(
    ("base", "exponent"), [(0j, -2), (0j, -5), (1e200 + 1e200j, 4), (1e200j, 7)]
)
def test_an_integer_power_keeps_an_infinity(base, exponent):
    t = gt.tensor([base, 1 + 1j])
    for power in (t**exponent, t ** gt.tensor([exponent])):
        assert cmath.isinf(power.numpy()[0])
        assert power.numpy()[1] == (1 + 1j) ** exponent
    assert gt.isinf(t[0].item() ** abs(exponent)) == bool(base)
