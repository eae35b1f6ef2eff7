"""`pinv`, `null_space` and `polar`."""

import decimal
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import scipy.linalg
import sympy
import torch
from sympy.polys.matrices import DomainMatrix

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import (
    GF,
    Complex,
    DoubleDouble,
    Dual,
    MaxPlus,
    Mod,
    Object,
    Octonion,
    Quaternion,
    Real,
    SplitComplex,
)
from gentensor.testing import assert_close, gradcheck
from tests.gentensor.linalg.helpers import check_derivatives, near, normal, of_rank, plain, precise

pytestmark = pytest.mark.usefixtures("rng")
FLOATS = [Real, Complex, Quaternion]
RANKS_AND_SHAPES = [(3, (3, 3)), (2, (4, 4)), (5, (9, 5)), (2, (7, 3)), (2, (3, 6)), (0, (2, 3))]


def projector(a, rcond=None):
    basis = linalg.null_space(a, rcond)
    return basis @ basis.H


def with_values(values, shape, algebra, device="cpu"):
    u, v = (linalg.qr(normal((n, len(values)), algebra, device))[0] for n in shape)
    return u * gt.tensor(values, gt.float64, device=device) @ v.H


@pytest.mark.parametrize("algebra", FLOATS, ids=repr)
def test_against_scipy(algebra, device):
    for rank, shape in RANKS_AND_SHAPES:
        a = of_rank(rank, shape, algebra, device)
        x = plain(a)
        inverse, found = linalg.pinv(a, return_rank=True)
        near(inverse, scipy.linalg.pinv(x))
        assert found.item() == rank
        basis, expected = linalg.null_space(a), scipy.linalg.null_space(x)
        assert basis.shape == (shape[1], shape[1] - rank)
        near(basis @ basis.H, expected @ expected.conj().T)
        for side in ("right", "left"):
            (u, p), (unitary, positive) = linalg.polar(a, side), scipy.linalg.polar(x, side)
            near(p, positive)
            near(u @ p if side == "right" else p @ u, x)
            near(linalg.svd(u, compute_uv=False), np.ones(min(shape)))
            if rank == min(shape):
                near(u, unitary)


def test_each_matrix_of_a_batch_has_its_own_rank_and_scale(device):
    scales = np.array([1e-300, 1, 1e300])[:, None, None]
    x = np.stack([of_rank(rank, (4, 3), Real).numpy() for rank in (1, 2, 3)])
    a = gt.tensor(x * scales, device=device)
    inverse, ranks = linalg.pinv(a[None], return_rank=True)
    assert ranks.tolist() == [[1, 2, 3]]
    near(inverse.numpy()[0] * scales, np.linalg.pinv(x, rtol=1e-14))
    near(linalg.polar(a)[1].numpy() / scales, np.array([scipy.linalg.polar(m)[1] for m in x]))
    near(
        projector(a.mT[2] * gt.tensor([1, 1e-300], device=device)[:, None, None])[1],
        projector(x[2].T),
    )
    with pytest.raises(gt.ShapeError, match=r"the ranks \[1, 2, 3\]"):
        linalg.null_space(a)


@pytest.mark.parametrize("algebra", [Real, Quaternion], ids=repr)
def test_the_ends_of_the_range(algebra, device):
    turn = gt.tensor([[1.0, 1], [-1, 1]], device=device).astype(algebra)
    for size in (1.7e308, 5e-324):  # The singular values are no floats.
        near(linalg.polar(turn * size)[0], turn / math.sqrt(2))
        near(projector(turn[:1] * size), turn[1:].H @ turn[1:] / 2)
    near(linalg.pinv(turn * 1.7e308) * 1.7e308, turn.H / 2)


@pytest.mark.parametrize("algebra", [Real, Quaternion, Dual, GF(7)], ids=repr)
@pytest.mark.parametrize("shape", [(0, 3), (3, 0), (0, 0), (0, 2, 3)])
def test_empty_matrices(algebra, shape, device):
    a, (*batch, m, n) = gt.zeros(shape, algebra, device=device), shape
    assert linalg.pinv(a).shape == (*batch, n, m)
    basis = linalg.null_space(a)
    assert basis.shape == (*batch, n, n - min(m, n))
    if not (m or batch):
        assert (basis @ basis.mT).tolist() == gt.eye(n, algebra).tolist()
    if algebra != GF(7):
        u, p = linalg.polar(a)
        assert (u.shape, p.shape) == (shape, (*batch, n, n))
        assert not gt.any(p)
        a = gt.tensor(a, requires_grad=True)
        sum(
            t.sum() for t in (linalg.pinv(a), projector(a), *linalg.polar(a))
        ).components.sum().backward()
        assert a.grad.shape == shape


def test_tolerances_are_scipys():
    x = with_values([8, 1, 1e-3, 1e-9], (5, 4), Real).numpy()
    for options in (
        {"rtol": 1e-6},
        {"atol": 0.01},
        {"atol": 0.6, "rtol": 0.06},
        {"rtol": math.inf},
    ):
        expected, rank = scipy.linalg.pinv(x, **options, return_rank=True)
        near(linalg.pinv(x, **options), expected)
        assert linalg.pinv(x, **options, return_rank=True)[1].item() == rank
    near(abs(linalg.null_space(x, 1e-6)), abs(scipy.linalg.null_space(x, 1e-6)))
    assert_close(linalg.pinv(np.diag([1e100, 1e-100]), rtol=0), np.diag([1e-100, 1e100]), atol=0)


@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])
def test_halves_round_once_and_have_the_rank_of_matrix_rank(half):
    wide = with_values([2, 1], (4, 3), Real)
    a = wide.astype(half)
    inverse, rank = linalg.pinv(a, return_rank=True)
    assert rank.item() == linalg.matrix_rank(a).item() == 2
    assert linalg.pinv(a, rtol=0, return_rank=True)[1].item() == 3
    found = inverse, linalg.null_space(a), *linalg.polar(a)
    assert {t.algebra for t in found} == {a.algebra}
    assert inverse.tolist() == linalg.pinv(a.astype(gt.float32), rtol=0.1).astype(half).tolist()
    assert found[3].tolist() == linalg.polar(a.astype(gt.float32))[1].astype(half).tolist()
    slope = gt.grad(lambda a: (projector(a[:1]) * wide[:3].astype(a.algebra)).sum())
    near(slope(a).astype(gt.float64), slope(a.astype(gt.float64)), 0.05)


def test_double_words_have_thirty_digits():
    left, right = normal((4, 2), DoubleDouble), normal((2, 3), DoubleDouble)
    a = left @ right
    with mpmath.workdps(50):
        c, r = precise(left), precise(right)
        inverse = r.T * (c.T * c * r * r.T) ** -1 * c.T
        assert mpmath.norm(precise(linalg.pinv(a)) - inverse) < 1e-29
        assert mpmath.norm(precise(projector(a)) + inverse * c * r - mpmath.eye(3)) < 1e-29
        u, p = linalg.polar(left)
        root = mpmath.sqrtm(c.T * c)
        assert mpmath.norm(precise(p) - root) + mpmath.norm(precise(u) - c * root**-1) < 1e-29
    assert (
        linalg.pinv(of_rank(1, (50, 2, 2), DoubleDouble), return_rank=True)[1].tolist() == [1] * 50
    )


def test_fractions_are_sympys(rng):
    x = np.stack([rng.integers(-4, 5, (4, k)) @ rng.integers(-4, 5, (k, 5)) for k in (0, 2, 2, 4)])
    x[2, :, 0] = 0
    inverses, ranks = linalg.pinv(gt.tensor(x, Object(int)), return_rank=True)
    assert ranks.tolist() == [0, 2, 2, 4]
    assert inverses.tolist() == [sympy.Matrix(m).pinv().tolist() for m in x]
    bases = linalg.null_space(gt.tensor(x[1:3], Object(Fraction)))
    assert bases.mT.tolist() == [[list(v) for v in sympy.Matrix(m).nullspace()] for m in x[1:3]]
    near(linalg.pinv(x[1]), np.linalg.pinv(x[1], rtol=1e-14))


@pytest.mark.parametrize(
    "algebra", [Complex[Object(Fraction)], Quaternion[Object(Fraction)], GF(2**8)], ids=repr
)
def test_penroses_equations_hold_exactly(algebra):
    a = gt.random.integers((4, 2), algebra, high=7) @ gt.random.integers((2, 3), algebra, high=7)
    x, basis = linalg.pinv(a), linalg.null_space(a)
    for found, expected in (a @ x @ a, a), (x @ a @ x, x), ((a @ x).H, a @ x), ((x @ a).H, x @ a):
        assert found.tolist() == expected.tolist()
    assert basis.shape == (3, 1)
    assert gt.any(basis)
    assert not gt.any(a @ basis)


def test_prime_fields(device, rng):
    x = rng.integers(7, size=(6, 4)) @ rng.integers(7, size=(4, 9)) % 7
    x[:, 1] = 3 * x[:, 0] % 7
    reduced, pivots = DomainMatrix.from_list(x.tolist(), sympy.GF(7)).rref()
    expected = np.array(reduced.nullspace_from_rref(pivots).to_Matrix().T, int) % 7
    assert (
        linalg.null_space(gt.tensor(x, GF(7), device=device)).numpy().tolist() == expected.tolist()
    )
    assert linalg.pinv(gt.tensor([[1, 2], [2, 4]], GF(7), device=device)).numpy().tolist() == [
        [2, 4],
        [4, 1],
    ]
    with pytest.raises(linalg.SingularMatrixError, match=r"no pseudoinverse over GF\(7\)"):
        linalg.pinv(gt.tensor([[1, 2, 3]], GF(7), device=device))


@pytest.mark.parametrize("cls", [decimal.Decimal, complex])
def test_inexact_objects_go_by_pivots(cls, rng):
    x = rng.integers(-9, 9, (4, 2)) @ rng.integers(-9, 9, (2, 3))
    if cls is complex:
        x = x * np.array([1, 1j, 2 - 1j])
    a = gt.tensor(x.tolist(), Object(cls, laws=gt.laws.field)) / 7
    near(np.array(linalg.pinv(a).tolist(), complex), np.linalg.pinv(x / 7, rtol=1e-14))
    basis = np.array(linalg.null_space(a).tolist(), complex)
    near(x @ basis, np.zeros((4, 1)))
    assert linalg.null_space(a, 2).shape == (3, 3)
    assert linalg.pinv(a, atol=1e3, return_rank=True)[1].item() == 0


class Stretched(gt.VectorSpace, laws=gt.laws.field):
    """The complex number `x + 2iy`, whose `abs2` is not multiplicative."""

    x: gt.Scalar
    y: gt.Scalar
    one = (1, 0)

    def __mul__(self, other):
        return Stretched(
            self.x * other.x - 4 * self.y * other.y, self.x * other.y + self.y * other.x
        )

    def conj(self):
        return Stretched(self.x, -self.y)

    def inverse(self):
        return self.conj() / (self.x * self.x + 4 * self.y * self.y)


def test_a_field_of_the_users_own():
    left, right = normal((3, 2), Stretched), normal((2, 4), Stretched)
    a = left @ right
    x = a.numpy() @ [1, 2j]
    near(linalg.pinv(a).numpy() @ [1, 2j], np.linalg.pinv(x, rtol=1e-14))
    near(x @ (linalg.null_space(a).numpy() @ [1, 2j]), np.zeros((3, 2)))
    assert gradcheck(lambda r: (linalg.pinv(left @ r), linalg.null_space(left @ r)), right)


@pytest.mark.parametrize("algebra", [Real, Complex], ids=repr)
def test_the_gradient_of_pinv_is_pytorchs(algebra, device):
    for rank, shape in RANKS_AND_SHAPES:
        a = gt.tensor(of_rank(rank, (2, *shape), algebra, device), requires_grad=True)
        cotangent, x = (
            normal(a.mT.shape, algebra, device),
            torch.tensor(a.detach().numpy(), requires_grad=True),
        )
        linalg.pinv(a).backward(cotangent)
        torch.linalg.pinv(x).backward(torch.tensor(cotangent.numpy()))
        near(a.grad, x.grad.numpy(), 1e-9)


SMOOTH = {
    "pinv": linalg.pinv,
    "null_space": projector,
    "polar": lambda a: linalg.polar(a)[1],
    "left polar": lambda a: linalg.polar(a, "left")[1],
    "product of polar": lambda a: gt.matmul(*linalg.polar(a)),
}


@pytest.mark.parametrize("name", SMOOTH)
@pytest.mark.parametrize("shape", [(4, 3), (3, 4)])
def test_three_derivatives_at_a_constant_rank_with_equal_values(name, shape):
    a, (m, n) = with_values([2, 2], shape, Quaternion), shape
    turns = normal((max(m, n), max(m, n)), Quaternion) / 4

    def of_turns(t):
        return SMOOTH[name]((gt.eye(m) + t[:m, :m]) @ a @ (gt.eye(n) + t[:n, :n].mT))

    check_derivatives(of_turns, 0 * turns, turns)


@pytest.mark.parametrize("shape", [(3, 3), (4, 3), (3, 4)])
def test_three_derivatives_of_the_unitary_factor(shape):
    a = with_values([1, 1, 1], shape, Quaternion)
    check_derivatives(lambda a: linalg.polar(a)[0], a, normal(shape, Quaternion) / 4)


@pytest.mark.parametrize("shape", [(5, 4), (4, 5)])
def test_three_derivatives_where_the_cut_drops_large_values(shape):
    a, direction = with_values([3, 3, 1, 1], shape, Quaternion), normal(shape, Quaternion) / 4
    check_derivatives(lambda a: linalg.pinv(a, rtol=0.5), a, direction)
    check_derivatives(lambda a: projector(a, 0.5), a, direction)


def test_gradients_on_each_device(device):
    a = with_values([1, 1], (2, 3), Real, device)
    for function in SMOOTH["null_space"], lambda a: linalg.polar(a)[0]:
        check_derivatives(function, a, normal((2, 3), Real, device), orders=2)


def test_a_gradient_that_depends_on_an_arbitrary_choice_is_nan():
    a = gt.stack([with_values(values, (3, 3), Real) for values in ([2, 1, 1], [2, 0, 0])])
    weights = normal((3, 3), Real)
    slopes = gt.grad(lambda a: (linalg.polar(a)[0] * weights).sum())(a)
    assert gt.isnan(slopes).sum((1, 2)).tolist() == [0, 9]
    assert gt.isnan(gt.grad(lambda a: (linalg.null_space(a) * weights[:, :2]).sum())(a[1])).all()
    assert gradcheck(linalg.null_space, normal((2, 3), Real))  # One real vector cannot turn.


@pytest.mark.parametrize("scale", [1e-150, 1e150])
def test_gradients_far_from_one(scale):
    a, weights = normal((2, 3), Real), normal((3, 3), Real)
    for function, power in (lambda a: linalg.pinv(a), -1), (projector, 0), (SMOOTH["polar"], 1):
        slope = gt.grad(lambda a, f=function: (weights @ f(a)).sum())
        near(slope(a * scale) / scale ** (power - 1), slope(a))


def test_jacobians_and_hessians():
    a = normal((3, 2), Real)
    x, pinv, hessian = torch.tensor(a.numpy()), torch.linalg.pinv, torch.autograd.functional.hessian
    near(gt.jacobian(linalg.pinv)(a), torch.autograd.functional.jacobian(pinv, x).numpy())
    expected = hessian(lambda x: (pinv(x).T @ pinv(x) @ pinv(x).T).sum(), x)
    near(gt.hessian(lambda a: ((p := linalg.pinv(a)).T @ p @ p.T).sum())(a), expected.numpy())
    expected = hessian(lambda x: (torch.eye(3) - x @ pinv(x))[0, 1], x)
    near(gt.hessian(lambda a: projector(a.T)[0, 1])(a), expected.numpy())


def test_dual_numbers_carry_the_derivatives(device):
    x, dx = of_rank(2, (3, 4), Real, device), normal((4, 4), Real, device)
    a = gt.from_fields(Dual, re=x, eps=x @ dx)

    def functions(a):
        basis = linalg.null_space(a)
        return linalg.pinv(a), basis @ basis.mT, linalg.polar(a)[1], linalg.polar(a[:2])[0]

    step = 1e-6 * a.eps
    for found, *expected in zip(*map(functions, (a, x, x + step, x - step)), strict=True):
        near(found.re, expected[0])
        near(found.eps, (expected[1] - expected[2]) / 2e-6, 1e-7)


@pytest.mark.parametrize("algebra", [Dual[Complex], Complex[Dual], Dual[Dual]], ids=repr)
def test_nested_dual_numbers(algebra):
    a = normal((2, 3), algebra)
    inverse, basis, (u, p) = linalg.pinv(a), linalg.null_space(a), linalg.polar(a, "left")
    zero = 0 * basis[:2]
    for found, expected in (a @ inverse, gt.eye(2, algebra)), (a @ basis, zero), (p @ u, a):
        assert_close(found, expected, atol=1e-11)
    assert_close(inverse @ p @ u @ basis, 0 * basis, atol=1e-11)
    assert_close(u @ inverse @ p, gt.eye(2, algebra), atol=1e-11)
    check_derivatives(linalg.pinv, a, normal((2, 3), algebra) / 4, orders=1)


def test_compiled(device):
    def step(a):
        a = gt.tensor(a, requires_grad=True)
        u, p = linalg.polar(a)
        loss = (linalg.pinv(a) @ u @ p @ projector(a[:1])).sum()
        loss.backward()
        return loss.detach(), a.grad

    compiled = gt.compile(step)
    for a in normal((4, 2, 3), Real, device):
        assert_close(compiled(a), step(a))
    basis = gt.compile(lambda a: linalg.null_space(a))
    for _ in range(3):
        assert basis(1 * a).shape == (3, 1)
    with pytest.raises(RuntimeError, match="shape or algebra depends on values"):
        basis(0 * a)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.pinv(gt.ones(3)), gt.ShapeError, "pinv takes matrices"),
        (lambda: linalg.pinv(gt.eye(2), rtol=-1), ValueError, "rtol must be 0 or more"),
        (lambda: linalg.null_space(gt.eye(2), math.nan), ValueError, "rcond must be 0 or more"),
        (lambda: linalg.pinv([[math.nan]]), ValueError, "pinv needs finite entries"),
        (lambda: linalg.polar([[math.inf]]), ValueError, "polar needs finite entries"),
        (lambda: linalg.polar(gt.eye(2), "up"), ValueError, "side must be"),
        (lambda: linalg.null_space(gt.eye(2, GF(7)), 0.1), gt.AlgebraError, "which is exact"),
        (lambda: linalg.null_space(gt.eye(2, Mod(12))), gt.AlgebraError, "division ring"),
        (lambda: linalg.null_space(gt.eye(2, MaxPlus)), gt.AlgebraError, "division ring"),
        (lambda: linalg.pinv(gt.eye(2, Octonion)), gt.AlgebraError, "division ring"),
        (lambda: linalg.polar(gt.eye(2, SplitComplex)), gt.AlgebraError, "multiplicative norm"),
        (lambda: linalg.polar(gt.eye(2, GF(7))), gt.AlgebraError, "over floats"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()
