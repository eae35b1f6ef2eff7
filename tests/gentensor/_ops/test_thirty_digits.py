"""Matrix computations in double words, with mpmath on both sides."""

from fractions import Fraction

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import Complex, DoubleDouble, DoubleFloat, Object, Quaternion
from gentensor.testing import assert_close


@pytest.fixture(autouse=True)
def _digits():
    with mpmath.workdps(50):
        yield


def assert_digits(ours, theirs):
    assert mpmath.norm(mpmath.matrix(ours.tolist()) - mpmath.matrix(theirs)) < 1e-29 * mpmath.norm(
        theirs
    )


def test_numbers_go_in_and_out():
    third = mpmath.mpf(1) / 3
    values = [third, -8 * third, mpmath.mpf(0), mpmath.inf, -mpmath.inf]
    t = gt.tensor(values, DoubleDouble)
    assert t.tolist() == gt.tensor(values, Object(mpmath.mpf)).astype(DoubleDouble).tolist()
    assert_digits(t[:3], values[:3])
    assert [mpmath.mpf(x) for x in t[2:].tolist()] == values[2:]
    t[0], t[1] = "0.1", third
    assert t[:2].tolist() == [DoubleDouble("0.1"), DoubleDouble(third)]
    assert gt.tensor([third * 1j], Complex[DoubleDouble]).im.item() == DoubleDouble(third)


@pytest.mark.parametrize("shape", [(1, 1), (5, 2), (3, 6), (7, 7)])
def test_singular_values_norms_and_least_squares(shape, rng):
    a, b = (gt.tensor(rng.normal(size=s), DoubleDouble) / 3 for s in (shape, shape[:1]))
    exact, right = mpmath.matrix(a.tolist()), mpmath.matrix(b.tolist())
    u, s, vh = linalg.svd(a, False)
    assert_digits(s, mpmath.svd_r(exact, compute_uv=False))
    assert_close((u * s) @ vh, a, atol=1e-29, rtol=0)
    assert_digits(linalg.norm(b, 3)[None], [mpmath.norm(right, 3)])
    assert linalg.norm(a, 2).item() == s[0].item()
    if shape[0] >= shape[1]:
        assert_digits(linalg.lstsq(a, b), mpmath.lu_solve(exact.T * exact, exact.T * right))
    else:
        assert_digits(linalg.lstsq(a, b), exact.T * mpmath.lu_solve(exact * exact.T, right))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda i: 1 / (i + 3), lambda i: 1 / (i + 3)),
        (lambda i: i * Fraction(1, 3) + 1 / (i + 0.5), lambda i: i / 3 + 1 / (i + 0.5)),
        (
            lambda i: gt.sqrt(i + 2) + (i + 2) ** 0.25,
            lambda i: mpmath.sqrt(i + 2) + (i + 2) ** 0.25,
        ),
        (lambda i: gt.where(i / 2 < 2, (i & 1) / 7, i // 3), lambda i: i % 2 / 7 if i < 4 else 1),
    ],
)
def test_a_function_of_indices_computes_in_the_scalar_that_is_asked_for(ours, theirs, device):
    expected = [theirs(mpmath.mpf(i)) for i in range(5)]
    assert_digits(gt.from_function(ours, 5, DoubleDouble, device=device), expected)
    pairs = gt.from_function(lambda i: Complex(i, ours(i)), 5, Complex[DoubleDouble], device=device)
    assert_digits(pairs.im, expected)


@pytest.mark.parametrize(("scalar", "bits"), [(DoubleDouble, 53), (DoubleFloat, 24)])
def test_the_remainder_of_a_huge_number(scalar, bits, device):
    top = 130 if scalar is DoubleDouble else 100
    sizes = [
        2**top,
        2**top + 5,
        2**top - 2**60 - 2**50,
        3 * 2**top + Fraction(1, 8),
        7,
        2**bits + 1,
    ]
    dividends = [sign * Fraction(size) for size in sizes for sign in (1, -1)]
    a = gt.tensor(dividends, scalar, device=device)
    for b in (7, -7, Fraction(3, 16), 2**bits - 1):
        expected = gt.tensor([x % b for x in dividends], scalar).tolist()
        assert (a % gt.tensor(b, scalar, device=device)).tolist() == expected
        assert [x % scalar(b) for x in a.tolist()] == expected


def test_eigenvalues_of_a_hilbert_matrix():
    hilbert = 1 / gt.from_function(lambda i, j: i + j + 1, (9, 9), DoubleDouble)
    assert_digits(linalg.eigh(hilbert)[0], mpmath.eigsy(mpmath.hilbert(9), eigvals_only=True))


@pytest.mark.parametrize("algebra", [DoubleFloat, Quaternion[DoubleDouble]], ids=str)
def test_batches_with_zeros_repeats_and_extreme_sizes(algebra, rng):
    g = gt.random.normal((4, 4), algebra)
    ones, signs = gt.ones((4, 4), algebra), gt.eye(4, algebra) * np.array([1, -1, 1, -1])
    a, one = gt.stack([g + g.H, ones, ones * 0, signs, (g + g.H) * 2.0**70]), gt.eye(4, algebra)
    (w, v), (u, s, vh) = linalg.eigh(a), linalg.svd(a)
    scale, allowed = np.array([1, 1, 1, 1, 2.0**-70])[:, None, None], 300 * gt.epsilon(a)
    for error in ((v * w[:, None]) @ v.H - a, (u * s[:, None]) @ vh - a):
        assert abs(error * scale).max() < allowed
    assert max(abs(x.H @ x - one).max() for x in (u, v, vh)) < allowed
    assert (w[:, 1:] >= w[:, :-1]).all()


def test_least_squares_over_quaternions(device, rng):
    a, b = (gt.random.normal((2, 5, n), Quaternion, device=device) for n in (3, 2))
    assert abs(a.H @ (a @ linalg.lstsq(a, b) - b)).max() < 1e-13
