"""Convolution, against sums of Python's integers, SciPy, and the defining sums of elements."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.signal

import gentensor as gt
from gentensor.algebras import (
    GF,
    Complex,
    DoubleDouble,
    Dual,
    Interval,
    MinPlus,
    Mod,
    Object,
    Quaternion,
)
from gentensor.fft import _schonhage
from gentensor.testing import gradcheck
from tests.gentensor.fft.users import Bits, Clock

P = 998244353


def exactly(a, b):
    return np.convolve(np.array(a, object), np.array(b, object))


def assert_is_the_sum(found, a, b, tolerance=0):
    n, m = a.shape[-1], b.shape[-1]
    assert found.shape[-1] == n + m - 1
    for k in {0, 1, min(n, m), (n + m) // 2, max(n, m) - 1, n + m - 2}:
        j = np.arange(max(0, k - m + 1), min(k + 1, n))
        expected = (a[..., j] * b[..., k - j]).sum(-1)
        np.testing.assert_allclose(found[..., k].numpy(), expected.numpy(), 0, tolerance)


@pytest.mark.parametrize("modulus", [P, 2**63 - 1])
def test_residues(device, rng, modulus):
    for n, m in [(1, 1), (70, 3), (33, 33), (200, 57), (400, 150), (33, 513)]:
        a, b = rng.integers(modulus, size=n), rng.integers(modulus, size=m)
        found = gt.fft.convolve(*(gt.tensor(x, Mod(modulus), device=device) for x in (a, b)))
        assert found.numpy().tolist() == (exactly(a, b) % modulus).tolist()


@pytest.mark.parametrize("modulus", [2, 257, P, 2**63 - 1])
def test_the_largest_residues_in_long_sums(modulus):
    """Every product is 1, so each sum counts its terms."""
    n = 2**14
    t = gt.full(n, modulus - 1, Mod(modulus))
    counts = n - abs(np.arange(1 - n, n))
    assert (gt.fft.convolve(t, t).numpy() == counts % modulus).all()


@pytest.mark.parametrize("order", [2**8, 3**5])
def test_extension_fields(device, rng, order):
    a, b = (gt.tensor(rng.integers(order, size=s), GF(order), device=device) for s in [(2, 90), 41])
    assert_is_the_sum(gt.fft.convolve(a, b), a, b)


def test_the_largest_extension_fields(rng):
    for field in (GF(2**16), GF(65521**2, 65521**2 + 65521 - 17)):
        a, b = (gt.tensor(rng.integers(field.order, size=n), field) for n in (40, 46))
        assert_is_the_sum(gt.fft.convolve(a, b), a, b)


def test_factors_keep_their_order_over_residues(rng):
    a, b = (gt.tensor(rng.integers(P, size=(n, 4)), Quaternion[GF(P)]) for n in (33, 96))
    assert_is_the_sum(gt.fft.convolve(a, b), a, b)


@pytest.mark.parametrize(("algebra", "order", "n"), [(Clock, 1579, 700), (Bits, 256, 2000)])
def test_a_ring_with_no_roots_gets_some(rng, monkeypatch, algebra, order, n):
    longest, direct = [], _schonhage._direct.of_columns
    monkeypatch.setattr(_schonhage, "_PRODUCTS_PER_POINT", 1)
    monkeypatch.setattr(_schonhage, "_MOST_POINTS", 1 << 12)
    monkeypatch.setattr(
        _schonhage._direct, "of_columns", lambda a, b: longest.append(len(a)) or direct(a, b)
    )
    a, b = (gt.tensor(rng.integers(order, size=s), algebra) for s in [(2, n), n - 99])
    found = gt.fft.convolve(a, b)
    assert max(longest) < n / 10
    assert_is_the_sum(found, a, b)


@pytest.mark.parametrize("n", [3, 64])
def test_integers_are_exact_up_to_their_ends(device, rng, n):
    a, b = rng.integers(-(2**40), 2**40, n), rng.integers(-(2**17), 2**17, n + 1)
    found = gt.fft.convolve(gt.tensor(a, device=device), b)
    assert found.algebra is gt.int64
    assert found.tolist() == exactly(a, b).tolist()
    ends, unit = np.zeros((2, n), np.int64)
    ends[:2], unit[0] = (2**63 - 1, -(2**63)), 1
    assert gt.fft.convolve(gt.tensor(ends, device=device), unit).tolist()[:n] == ends.tolist()
    for factor in (-1, 2, 2**62):
        with pytest.raises(OverflowError, match="does not fit in int64"):
            gt.fft.convolve(gt.tensor(ends, device=device), factor * unit).tolist()


def test_only_a_result_may_overflow():
    """A product and a partial sum may pass the ends, and a multiple of 2 ** 64 is not 0."""
    a, b = np.array([2**62, 2**62, 2**62 - 1]), np.array([1, -2, 1])
    assert gt.fft.convolve(a, b).tolist() == exactly(a, b).tolist()
    with pytest.raises(OverflowError, match="does not fit in int64"):
        gt.fft.convolve([2**32], [2**32])


@pytest.mark.parametrize("scalar", [np.int8, np.uint64])
def test_other_integers(scalar):
    top = np.iinfo(scalar).max
    a = np.array([top - 1, 1], scalar)
    assert gt.fft.convolve(a, np.ones(2, scalar)).tolist() == [top - 1, top, 1]
    with pytest.raises(OverflowError, match=f"does not fit in {scalar.__name__}"):
        gt.fft.convolve(a + np.array([0, 1], scalar), np.ones(2, scalar))


def test_gaussian_integers(rng):
    a, b = (gt.tensor(rng.integers(-999, 999, (n, 2)), Complex[gt.int32]) for n in (33, 32 * 3))
    assert_is_the_sum(gt.fft.convolve(a, b), a, b)
    with pytest.raises(OverflowError, match="does not fit in int32"):
        gt.fft.convolve(a * 2**10, b * 2**10)


@pytest.mark.parametrize(("n", "m"), [(1, 1), (4, 50), (50, 4), (100, 61)])
def test_floats_are_scipys_and_broadcast(device, rng, n, m):
    a, b = rng.normal(size=(2, 1, n)), rng.normal(size=(3, m))
    for x, y in [(a, b), (a + 1j * a[::-1], b)]:
        expected = scipy.signal.fftconvolve(x, y[None], axes=-1)
        found = gt.fft.convolve(gt.tensor(x, device=device), y).numpy()
        np.testing.assert_allclose(found, expected, 0, 1e-13, strict=True)


@pytest.mark.parametrize("n", [5, 40])
def test_quaternions_and_their_gradients(rng, n):
    a, b = (gt.tensor(rng.normal(size=(size, 4)), Quaternion) for size in (n, 33))
    assert_is_the_sum(gt.fft.convolve(a, b), a, b, 1e-13)
    assert gradcheck(lambda s, t: gt.fft.convolve(a * s, t * b)[::9], a[0], b[0])


def test_a_short_operand_meets_no_padding():
    assert gt.fft.convolve([np.inf, 1], [1.0, 2, 3]).tolist() == [np.inf, np.inf, np.inf, 3]


def test_a_large_derivative_does_not_swamp_a_value(rng):
    a, b = (rng.normal(size=(40, 2)) * [1, 1e200] for _ in range(2))
    found = gt.fft.convolve(gt.tensor(a, Dual), gt.tensor(b, Dual))
    np.testing.assert_allclose(found.re.numpy(), np.convolve(a[:, 0], b[:, 0]), 0, 1e-13)


def test_double_words_and_halves(rng):
    a, b = rng.integers(2**40, size=(2, 64))
    found = gt.fft.convolve(gt.tensor(a, DoubleDouble), gt.tensor(b, DoubleDouble)).tolist()
    errors = [
        Fraction(*x.as_integer_ratio()) - y for x, y in zip(found, exactly(a, b), strict=True)
    ]
    assert max(map(abs, errors)) < 2**-17
    ones = gt.ones(100, gt.bfloat16)
    found = gt.fft.convolve(ones, ones)
    assert found.algebra is gt.bfloat16
    assert found.tolist() == np.convolve([1] * 100, [1] * 100).tolist()


def test_algebras_with_no_transform_take_the_direct_sums(rng):
    x, y = rng.integers(99, size=(2, 40))
    for algebra in (MinPlus, Interval):
        a, b = (gt.tensor(v * 1.0).astype(algebra) for v in (x, y))
        assert_is_the_sum(gt.fft.convolve(a, b), a, b, 1e-9)
    big = [int(v) << 70 for v in x]
    found = gt.fft.convolve(gt.tensor(big, Object(int)), gt.tensor(y, Object(int)))
    assert found.tolist() == exactly(big, y).tolist()
    assert gt.fft.convolve([True, False], [True, True]).tolist() == [True, True, False]


@pytest.mark.parametrize("cls", [int, Fraction])
def test_python_objects_stay_exact_and_of_their_class(rng, monkeypatch, cls):
    monkeypatch.setattr(_schonhage, "_PRODUCTS_PER_POINT", 0)
    x = [cls(3**50 + v) for v in rng.integers(99, size=60).tolist()]
    found = gt.fft.convolve(t := gt.tensor(x, Object(cls)), t).tolist()
    assert found == exactly(x, x).tolist()
    assert set(map(type, found)) == {cls}


def test_an_algebra_needs_no_one(rng):
    nilpotent = gt.from_table("Nilpotent", [[[0, 1], [0, 0]], [[0, 0], [0, 0]]])
    a, b = (gt.tensor(rng.normal(size=(40, 2)), nilpotent) for _ in range(2))
    assert_is_the_sum(gt.fft.convolve(a, b), a, b, 1e-13)


def test_compiled(device, rng):
    product = gt.compile(gt.fft.convolve)
    for _ in range(3):
        a, b = rng.integers(P, size=(2, 64))
        found = product(*(gt.tensor(x, GF(P), device=device) for x in (a, b)))
        assert found.numpy().tolist() == (exactly(a, b) % P).tolist()


def test_shapes():
    assert gt.fft.convolve(np.ones((0, 1, 3)), np.ones((2, 40))).shape == (0, 2, 42)
    for a in (1.0, []):
        with pytest.raises(gt.ShapeError, match="an element or more on each last axis"):
            gt.fft.convolve(a, [1.0])
    with pytest.raises(gt.ShapeError, match="do not broadcast"):
        gt.fft.convolve(np.ones((2, 3)), np.ones((3, 3)))


def test_results_near_the_largest_float_do_not_overflow(device):
    x = np.full(1000, 1e152)
    found = gt.fft.convolve(gt.tensor(x, device=device), x.tolist())
    np.testing.assert_allclose(found.numpy(), np.convolve(x, x), rtol=1e-11)


@pytest.mark.parametrize(("dtype", "tiny", "huge"), [("f4", 1e-44, 1e30), ("f8", 1e-320, 1e300)])
def test_a_tiny_operand_keeps_its_digits_on_either_side(dtype, tiny, huge, device):
    rng = np.random.default_rng(0)
    a = (rng.uniform(1, 2, (2, 500)) * [[tiny], [1]]).astype(dtype)
    b = (rng.uniform(1, 2, 301) * huge).astype(dtype)
    expected = np.array([np.convolve(row.astype("f8"), b.astype("f8")) for row in a])
    x, y = (gt.tensor(t, device=device) for t in (a, b))
    for found in (gt.fft.convolve(x, y), gt.fft.convolve(y, x)):
        errors = abs(found.numpy() - expected).max(1) / expected.max(1)
        assert errors.max() < 10 * np.finfo(dtype).eps
