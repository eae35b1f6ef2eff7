import decimal
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.linalg
import sympy
import torch

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    DoubleDouble,
    Dual,
    Interval,
    MaxPlus,
    Object,
    Octonion,
    Quaternion,
    Real,
    SplitComplex,
)
from gentensor.testing import assert_close, gradcheck
from tests.gentensor.linalg.helpers import check_derivatives, near, normal, plain, precise

pytestmark = pytest.mark.usefixtures("rng")


@pytest.mark.parametrize("algebra", [Real, Complex, Quaternion], ids=repr)
def test_expm_is_scipys(algebra, device):
    sizes = gt.tensor([0, 1e-9, 0.1, 1, 20], device=device)[:, None, None]
    for n in (1, 2, 7):
        a = normal((5, n, n), algebra, device) * sizes
        for found, x in zip(plain(linalg.expm(a)), plain(a), strict=True):
            near(found, scipy.linalg.expm(x), 2e-12)
    for shape in (0, 0), (0, 2, 2), (2, 0, 0):
        assert linalg.expm(gt.zeros(shape, algebra, device=device)).shape == shape
    assert linalg.expm(0 * a[0]).tolist() == gt.eye(7, algebra).tolist()


HARD = [
    [[-49, 24], [-64, 31]],
    [[1, 1e200], [0, -1]],
    [[50, 1e250], [0, 49]],
    [[-1e10, 1], [0, -1]],
    [[-1e308, 1e308], [0, -2]],
    [[-1e8, 1e8], [1e-3, -2e-3]],
    [[-600, 1], [0, -650]],
    [[700, 0], [1, 1]],
    [[1e-200, 1e-300], [1e-250, 0]],
    [[0, 1e100], [-1e-100, 0]],
    [[-750, 1e30], [1e-30, -750]],
    [[-750, 1e300], [1e-300, -750]],
    [[710, 1e20], [1e-20, 710]],
]


def test_each_entry_of_a_stiff_or_lopsided_exponential_is_accurate(device):
    found = linalg.expm(gt.tensor(HARD, device=device)).numpy()
    with mpmath.workdps(700):
        expected = np.array([mpmath.expm(mpmath.matrix(x)).tolist() for x in HARD], float)
    np.testing.assert_allclose(found, expected, rtol=1e-12)


@pytest.mark.parametrize(("dtype", "large"), [("f4", 1e23), ("f8", 1e170), ("f8", 1e300)])
def test_a_lopsided_block_is_balanced_beside_another_large_one(dtype, large, device):
    for other in ([[-large, large], [0, -1]], [[0, large], [0, 0]]):
        x = scipy.linalg.block_diag([[0, large], [1 / large, 0]], other).astype(dtype)
        with mpmath.workdps(1000):
            expected = np.array(mpmath.expm(mpmath.matrix(x.tolist())).tolist(), float)
        found = linalg.expm(gt.tensor(x, device=device)).numpy()
        np.testing.assert_allclose(found, expected, rtol=200 * np.finfo(dtype).eps)


def test_an_overflow_stays_in_its_entries_and_a_nan_in_its_matrix(device):
    a = gt.tensor([[[9e3, 0], [0, 1]], [[math.nan, 1], [1, 0]], [[0, 1], [0, 0]]], device=device)
    found = linalg.expm(a).numpy()
    np.testing.assert_allclose(found[[0, 2]], [[[math.inf, 0], [0, math.e]], [[1, 1], [0, 1]]])
    assert np.isnan(found[1]).all()
    slopes = gt.grad(lambda a: linalg.expm(a)[2, 0, 1])(a)
    assert_close(slopes[2], [[1 / 2, 1], [1 / 6, 1 / 2]])


def test_minus_infinity_on_the_diagonal_gives_the_limit(device):
    x = np.array([[[-math.inf, 0], [0, 1]], [[2, 3], [5, -math.inf]], [[-math.inf, math.nan]] * 2])
    a = gt.tensor(x, device=device)
    found = linalg.expm(a).numpy()
    np.testing.assert_allclose(found[0], scipy.linalg.expm(x[0]))
    np.testing.assert_allclose(found[1], [[math.exp(2), 0], [0, 0]])
    assert np.isnan(found[2]).all()
    slopes = gt.grad(lambda a: linalg.expm(a)[1].sum())(a)
    assert_close(slopes[1], [[math.exp(2), 0], [0, 0]])


@pytest.mark.parametrize(
    "algebra",
    [DoubleDouble, Object(decimal.Decimal), Object(mpmath.mpc, laws=gt.laws.field)],
    ids=repr,
)
def test_expm_has_the_digits_of_its_scalar(algebra, rng):
    x = rng.integers(-9, 9, (3, 3)).tolist()
    with mpmath.workdps(40), decimal.localcontext(prec=40):
        found = linalg.expm(gt.tensor(x, algebra) / 3)
        if algebra is Object(decimal.Decimal):
            found = found.astype(Object(Fraction)).astype(Object(mpmath.mpf))
        expected = mpmath.expm(mpmath.matrix(x) / 3)
        error = mpmath.norm(precise(found) - expected) / mpmath.norm(expected)
    assert error < (1e-30 if algebra is DoubleDouble else 1e-37)


def test_float32_and_halves():
    x = (2 * normal((4, 4), Real)).astype(gt.float16)
    wide = x.astype(gt.float32)
    near(linalg.expm(wide), scipy.linalg.expm(x.numpy().astype(float)), 2e-6)
    assert_close(linalg.expm(gt.tensor([[-3e38, 0], [0, 1]], gt.float32)), [[0, 0], [0, math.e]])
    found, expected = ((linalg.expm(t), *linalg.slogdet(t)) for t in (x, wide))
    for half, single in zip(found, expected, strict=True):
        assert (half.algebra, half.tolist()) == (x.algebra, single.astype(gt.float16).tolist())


@pytest.mark.parametrize(
    "algebra",
    [Dual, Clifford(1, 1), gt.from_table("Steep", [[[1, 0], [0, 1]], [[0, 1], [-900, 0]]])],
    ids=repr,
)
def test_expm_is_that_of_the_real_matrix_that_multiplies_alike(algebra):
    units = gt.tensor(np.eye(len(algebra.one)), algebra)
    constants = (units[:, None] * units).numpy()

    def real(t):
        return np.einsum("rci,ijk->rkcj", t.numpy(), constants).reshape(3 * len(constants), -1)

    a = normal((3, 3), algebra)
    near(real(linalg.expm(a)), scipy.linalg.expm(real(a)))


def test_a_huge_dual_part_takes_no_digits():
    x, dx = normal((2, 3, 3), Real).numpy()
    found = linalg.expm(gt.tensor(np.stack([x, dx * 1e250], -1), Dual))
    value, slope = scipy.linalg.expm_frechet(x, dx)
    near(found.re, value, 1e-14)
    near(found.eps, slope * 1e250, 1e-14)


def test_a_nilpotent_matrix_has_an_exact_exponential(rng):
    x = np.triu(rng.integers(1, 9, (5, 5)), 1)
    assert linalg.expm(gt.tensor(x, Object(int))).tolist() == sympy.Matrix(x).exp().tolist()
    m = sympy.Matrix(x[:3, :3]) * sympy.Symbol("t")
    assert (
        linalg.expm(gt.tensor(m.tolist(), Object(sympy.Expr))).tolist() == m.exp().expand().tolist()
    )
    near(linalg.expm(x), scipy.linalg.expm(x))


@pytest.mark.parametrize("algebra", [Real, Complex], ids=repr)
def test_gradients_are_pytorchs(algebra, device):
    def ours(a):
        return linalg.expm(a), *linalg.slogdet(a[1:])

    sizes = gt.tensor([0, 0.1, 1, 9], device=device)[:, None, None]
    a = gt.tensor(normal((4, 3, 3), algebra, device) * sizes, requires_grad=True)
    x = torch.tensor(a.detach().numpy(), requires_grad=True)
    for n, theirs in enumerate((torch.matrix_exp(x), *torch.linalg.slogdet(x[1:]))):
        a.grad, found = None, ours(a)[n]
        cotangent = normal(found.shape, found.algebra, device)
        found.backward(cotangent)
        seed = torch.tensor(cotangent.numpy())
        (expected,) = torch.autograd.grad(theirs, x, seed, True, materialize_grads=True)
        for slope, wanted in zip(a.grad, expected.numpy(), strict=True):
            near(slope, wanted, 1e-9)


@pytest.mark.parametrize(
    ("function", "algebra"),
    [
        (linalg.expm, Quaternion),
        (lambda a: linalg.slogdet(a).sign, Complex),
        (lambda a: linalg.slogdet(a).logabsdet, Complex),
        (lambda a: linalg.slogdet(a).logabsdet, Dual),
    ],
)
def test_three_derivatives(function, algebra):
    check_derivatives(function, normal((3, 3), algebra), normal((3, 3), algebra) / 4)


def test_the_derivatives_of_expm_at_zero():
    check_derivatives(linalg.expm, gt.zeros((3, 3)), normal((3, 3), Real))
    assert gradcheck(linalg.expm, gt.tensor([[0.0, 1e3], [0, 0]]), eps=1e-7)


@pytest.mark.parametrize("algebra", [Real, Complex], ids=repr)
def test_slogdet_is_numpys(algebra, device):
    singular = gt.tensor([[[1.0, 2], [2, 4]], [[0, 1], [1, 0]], [[0, 0], [0, 0]]], device=device)
    shapes = [(2, 3, 19, 19), (1, 1), (0, 0), (0, 2, 2), (2, 0, 0)]
    for a in [singular.astype(algebra), *(normal(shape, algebra, device) for shape in shapes)]:
        found, expected = linalg.slogdet(a), np.linalg.slogdet(a.numpy())
        np.testing.assert_allclose(found.sign.numpy(), expected.sign, atol=1e-13, strict=True)
        np.testing.assert_allclose(found.logabsdet.numpy(), expected.logabsdet, strict=True)


FAR = [
    [[1.5e308, 1.5e308], [-1.5e308, 1.5e308]],
    [[5e-324, 1e-323], [1.5e-323, 2e-323]],
    [[1e300, 1e-300], [1e300, 0]],
    [[1e-200, 1], [0, 1e-200]],
    [[1e300, 1e-300], [1e300, 1e-300]],
]


@pytest.mark.parametrize("unit", [1, 1j])
def test_slogdet_at_the_ends_of_the_range(unit, device):
    for x in FAR:
        (a, b), (c, d) = ([mpmath.mpmathify(unit * entry) for entry in row] for row in x)
        exact = a * d - b * c
        sign, logarithm = linalg.slogdet(gt.tensor(np.array(x) * unit, device=device))
        assert sign.numpy() == pytest.approx(complex(mpmath.sign(exact)))
        assert logarithm.item() == pytest.approx(float(mpmath.log(abs(exact))), rel=1e-14)


def test_a_bad_matrix_spoils_only_itself(device):
    x = np.array([[[math.nan, 0], [0, 1]], [[math.inf, 0], [0, -1]], FAR[0], [[1, 1], [1, 1]]])
    sign, logarithm = linalg.slogdet(gt.tensor(x, device=device))
    assert sign[1:].tolist() == [-1, 1, 0]
    huge = 2 * math.log(1.5e308) + math.log(2)
    np.testing.assert_allclose(logarithm.numpy(), [math.nan, math.inf, huge, -math.inf])
    a = gt.tensor([[[1.0, 1], [1, 1]], [[2, 0], [0, 4]]], device=device)
    slopes = gt.grad(lambda a: linalg.slogdet(a).logabsdet.sum())(a)
    assert gt.isnan(slopes[0]).all()
    assert slopes[1].tolist() == [[0.5, 0], [0, 0.25]]


def test_slogdet_of_double_words():
    a = normal((5, 5), DoubleDouble)
    with mpmath.workdps(50):
        for scaled in a, a * 1e200:
            exact, (sign, logarithm) = mpmath.det(precise(scaled)), linalg.slogdet(scaled)
            assert sign.item() == mpmath.sign(exact)
            assert abs(mpmath.mpf(logarithm.item()) / mpmath.log(abs(exact)) - 1) < 1e-29


def test_slogdet_of_pythons_numbers():
    rows = [[[0, 10**400], [10**400, 1]], [[1, 2], [2, 4]], [[1 + Fraction(1, 10**30), 0], [0, 1]]]
    sign, logarithm = linalg.slogdet(gt.tensor(rows, Object(Fraction)))
    assert sign.tolist() == [-1, 0, 1]
    np.testing.assert_allclose(logarithm.numpy(), [800 * math.log(10), -math.inf, 1e-30])
    for algebra in (
        gt.int64,
        Object(int),
        Object(decimal.Decimal),
        Object(complex, laws=gt.laws.field),
    ):
        sign, logarithm = linalg.slogdet(gt.tensor([[1, 2], [3, 4]], algebra))
        assert (sign.item(), logarithm.item()) == pytest.approx((-1, math.log(2)))


def test_the_determinant_of_inexact_objects_may_be_out_of_range():
    a = gt.tensor([[1e-200j, 0], [0, 1e-200]], Object(complex, laws=gt.laws.field))
    assert [t.item() for t in linalg.slogdet(a)] == pytest.approx([1j, -400 * math.log(10)])
    with pytest.raises(OverflowError, match="pivot of size 1E-900000"):
        linalg.slogdet(gt.tensor([["1e-900000"]], Object(decimal.Decimal)))


def test_slogdet_of_dual_numbers(device):
    a = normal((4, 4), Dual[Complex], device)
    x, dx = a.re.numpy(), a.eps.numpy()
    (sign, logarithm), expected = linalg.slogdet(a), np.linalg.slogdet(x)
    trace = np.linalg.solve(x, dx).trace()
    near(logarithm.components, [expected.logabsdet, trace.real])
    near(gt.stack([sign.re, sign.eps]), [expected.sign, expected.sign * 1j * trace.imag])
    singular = gt.stack(linalg.slogdet(gt.ones((2, 2), Dual, device=device)))
    np.testing.assert_equal(singular.numpy(), [[0, math.nan], [-math.inf, math.nan]])


def test_compiled(device):
    def loss(a):
        return linalg.expm(a).sum() + linalg.slogdet(a).logabsdet

    compiled = gt.compile(gt.grad(loss))
    for size in (0.01, 0.1, 1, 9):  # Each takes another number of squarings.
        a = normal((3, 3), Real, device) * size
        assert_close(compiled(a), gt.grad(loss)(a))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.expm(gt.ones((2, 3))), gt.ShapeError, "square"),
        (lambda: linalg.slogdet(gt.ones((2, 3))), gt.ShapeError, "square"),
        (lambda: linalg.expm(gt.eye(2, Octonion)), gt.AlgebraError, "associative"),
        (lambda: linalg.expm(gt.eye(2, MaxPlus)), gt.AlgebraError, "closure"),
        (lambda: linalg.expm(gt.eye(2, Interval)), gt.AlgebraError, "needs a ring"),
        (lambda: linalg.expm(gt.eye(2, GF(7))), gt.AlgebraError, "vector space"),
        (lambda: linalg.expm(gt.eye(2, Object(Fraction))), gt.AlgebraError, "nilpotent"),
        (
            lambda: linalg.expm(gt.tensor([["1e400"]], Object(decimal.Decimal))),
            OverflowError,
            "range of float64",
        ),
        (lambda: linalg.slogdet(gt.eye(2, Quaternion)), gt.AlgebraError, "commutative"),
        (lambda: linalg.slogdet(gt.eye(2, GF(7))), gt.AlgebraError, "use gt.linalg.det"),
        (lambda: linalg.slogdet(gt.eye(2, SplitComplex)), gt.AlgebraError, "division ring"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("dtype", "span"), [(np.float64, 1e300), (np.float32, 1e35)])
def test_expm_balances_rows_of_very_different_scales(dtype, span, device, rng):
    plain, scales = rng.normal(size=(2, 4, 4)), np.array([1, span**0.4, span, span**0.9])
    ratios = np.stack([scales[:, None] / scales, np.ones((4, 4))])
    found = gt.linalg.expm(gt.tensor((plain * ratios).astype(dtype), device=device)).numpy()
    tolerance = 200 * np.finfo(dtype).eps
    np.testing.assert_allclose(found / ratios, scipy.linalg.expm(plain), atol=tolerance)
