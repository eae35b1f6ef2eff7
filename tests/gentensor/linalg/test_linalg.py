import decimal
import itertools
import math
from decimal import Decimal
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import sympy
from scipy.sparse.csgraph import shortest_path

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import (
    GF,
    Boolean,
    Clifford,
    Complex,
    DoubleDouble,
    Dual,
    LogSemiring,
    MaxPlus,
    MinPlus,
    Mod,
    Object,
    Octonion,
    Quaternion,
    Real,
)
from gentensor.testing import assert_close, gradcheck

INEXACT = [Real, Complex, Quaternion, DoubleDouble]
SHAPES = [(2, 3, 3), (37, 21), (4, 19), (1, 1), (0, 3), (3, 0), (0, 2, 2)]

pytestmark = pytest.mark.usefixtures("rng")


def normal(shape, algebra, device="cpu"):
    return gt.random.normal(shape, algebra, device=device)


def eye(n, like):
    return gt.broadcast_to(gt.eye(n, like.algebra, device=like.device), (*like.shape[:-2], n, n))


def near(found, expected):
    assert_close(found, expected, atol=1e5 * gt.epsilon(found), rtol=0)


def as_complex(t):
    """The complex matrix, twice as large, that multiplies as a quaternion one does."""
    a, b = np.moveaxis(np.ascontiguousarray(t.numpy()).view(complex), -1, 0)
    return np.block([[a, b], [-b.conj(), a.conj()]])


@pytest.mark.parametrize(
    "algebra", [*INEXACT, Dual[Quaternion], Clifford(1, 1), Octonion], ids=repr
)
def test_solving_from_either_side(algebra, device):
    for n in (0, 1, 3, 37 if algebra in INEXACT else 5):
        a, b = normal((2, 1, n, n), algebra, device), normal((3, n, 2), algebra, device)
        wanted = gt.broadcast_to(b, (2, 3, n, 2))
        near(a @ linalg.solve(a, b), wanted)
        near(linalg.solve(a, b.mT, side="right") @ a, wanted.mT)
        near(a[0, 0] @ linalg.solve(a[0, 0], b[0, :, 0]), b[0, :, 0])
        near(a @ linalg.inv(a), eye(n, a))


def test_quaternion_edge_cases(device):
    one, i, j, k = gt.tensor(np.eye(4), Quaternion, device=device)
    a, b = (one + i)[None, None], 2 * j[None]
    assert_close(linalg.solve(a, b)[0], j - k)
    assert_close(linalg.solve(a, b, side="right")[0], j + k)
    m = gt.tensor([[one, i], [j, k]])
    assert_close(linalg.inv(m), gt.tensor([[one, -j], [-i, -k]]) / 2)
    assert linalg.matrix_rank([m, m.T]).tolist() == [2, 1]
    with pytest.raises(linalg.SingularMatrixError, match=r"at index \(1,\)"):
        linalg.inv([m, m.T])
    with pytest.raises(gt.AlgebraError, match="do not commute"):
        linalg.det(m)


@pytest.mark.parametrize("algebra", INEXACT, ids=repr)
@pytest.mark.parametrize("scale", [1e-8, 8, 1e-200, 1e200])
def test_no_tolerance_is_absolute(algebra, scale, device):
    a = gt.eye(3, algebra, device=device)[::-1]
    assert_close(linalg.inv(a * scale) * scale, a)
    assert_close(linalg.rref(a * scale), a[::-1])
    assert_close(linalg.norm(linalg.qr(a * scale)[1]) / scale, linalg.norm(a))
    assert linalg.matrix_rank(a * scale).item() == 3


@pytest.mark.parametrize("algebra", INEXACT, ids=repr)
def test_factorisations(algebra, device):
    for shape in SHAPES:
        a, k = normal(shape, algebra, device), min(shape[-2:])
        p, lower, upper = linalg.lu(a)
        near(p @ a, lower @ upper)
        near(gt.triu(lower), eye(shape[-2], a)[..., :k])
        near(gt.triu(upper), upper)
        assert gt.all(abs(lower) <= 1 + 1e-12)
        for mode in ("reduced", "complete"):
            q, r = linalg.qr(a, mode)
            near(q @ gt.triu(r), a)
            near(q.H @ q, eye(q.shape[-1], a))
            heads = gt.diagonal(r, 0, -2, -1)
            near(heads, abs(heads).astype(a.algebra))
        positive = a.H @ a + eye(shape[-1], a)
        factor = linalg.cholesky(gt.tril(positive))
        near(gt.tril(factor) @ factor.H, positive)
    with pytest.raises(linalg.SingularMatrixError, match="positive definite"):
        linalg.cholesky(-gt.eye(2, algebra, device=device))


@pytest.mark.parametrize("algebra", INEXACT[:3], ids=repr)
def test_svd_and_eigh(algebra, device):
    matrices = [normal(shape, algebra, device) for shape in SHAPES]
    for a in [*matrices, gt.ones((3, 4), algebra, device=device), 0 * matrices[0]]:
        k = min(a.shape[-2:])
        for full in (True, False):
            u, s, vh = linalg.svd(a, full)
            near(u[..., :k] * s[..., None, :] @ vh[..., :k, :], a)
            near(u.H @ u, eye(a.shape[-2] if full else k, a))
            near(vh @ vh.H, eye(a.shape[-1] if full else k, a))
        plain = as_complex(a) if algebra is Quaternion else a.numpy()
        expected = np.linalg.svd(plain, compute_uv=False)[..., :: 1 + (algebra is Quaternion)]
        near(linalg.svd(a, compute_uv=False), expected)
        w, v = linalg.eigh(gt.tril(a.H @ a))
        near(a.H @ a @ v, v * w[..., None, :])
        near(v.H @ v, eye(a.shape[-1], a))
        near(w[..., ::-1][..., :k], expected**2)


@pytest.mark.parametrize("algebra", INEXACT, ids=repr)
def test_ranks_and_echelon_forms(algebra, device):
    left, right = normal((2, 6, 3), algebra, device), normal((2, 3, 5), algebra, device)
    right[1, :, 0] = 0
    a = left @ right
    assert linalg.matrix_rank(a).tolist() == [3, 3]
    reduced = linalg.rref(a)
    near(a[0, :, :3] @ reduced[0, :3], a[0])
    near(a[1, :, 1:4] @ reduced[1, :3], a[1])
    assert not gt.any([reduced[:, 3:], linalg.row_echelon(a)[:, 3:]])


def test_row_operations_multiply_from_the_left(device):
    a, q = normal((2, 3, 4), Quaternion, device), Quaternion(1, 2, 3, 4)
    for operation in (
        lambda a: linalg.swap_rows(a, 0, -1),
        lambda a: linalg.scale_row(a, 1, q),
        lambda a: linalg.add_row(a, 2, 0, q),
    ):
        assert_close(operation(a), operation(eye(3, a)) @ a)
    assert_close(linalg.add_row(a, 2, 0, q)[:, 2], a[:, 2] + q * a[:, 0])
    with pytest.raises(IndexError, match="no row 3"):
        linalg.swap_rows(a, 0, 3)


def test_determinants_are_numpys(device):
    for algebra, shape in itertools.product(
        (Real, Complex, DoubleDouble), [(3, 20, 20), (0, 0), (1, 1)]
    ):
        a = normal(shape, algebra, device)
        np.testing.assert_allclose(linalg.det(a).numpy(), np.linalg.det(a.numpy()), rtol=1e-11)
    singular = gt.tensor([[1.0, 2], [2, 4]], device=device)
    assert gt.grad(linalg.det)(singular).tolist() == [[4, -2], [-2, 1]]


def test_a_dual_determinant_carries_its_derivative():
    a = gt.random.uniform((30, 30), Dual)  # A division-free formula would lose every digit.
    re, eps = a.re.numpy(), a.eps.numpy()
    expected = np.linalg.det(re) * np.array([1, np.linalg.solve(re, eps).trace()])
    assert_close(linalg.det(a), expected, rtol=1e-9)


def test_the_adjugate_of_a_large_singular_matrix(rng):
    a = rng.uniform(size=(2, 25, 25))
    a[0, 3], a[1, 3:5] = 0, 0
    found = linalg.adjugate(a).numpy()
    replaced = np.where(np.arange(25)[:, None] == 3, np.eye(25)[:, None], a[0])
    assert_close(found[0, :, 3], np.linalg.det(replaced))
    assert not found[1].any()
    assert linalg.det(gt.tensor([[[0, 3], [0, 5]], [[2, 0], [1, 1]]], Dual)).item() == Dual(0, -7)


def test_integers_are_exact(device, rng):
    def det(rows, scalar=gt.int64):
        return linalg.det(gt.tensor(rows, scalar, device=device)).item()

    assert det([[12, 7, -9], [5, 14, 8], [-13, 4, 10]], gt.int32) == -1600
    assert (det([[0, 1], [1, 0]], gt.uint8), det([[0, 1], [0, 2]])) == (-1, 0)
    a = rng.integers(-999, 999, (5, 5))  # Products on the way pass 2 ** 63.
    exact, t = sympy.Matrix(a), gt.tensor(a, device=device)
    assert det(a) == exact.det()
    assert linalg.adjugate(t).tolist() == exact.adjugate().tolist()
    assert linalg.matrix_rank(t[:, [0, 1, 1, 4]]).item() == 3
    assert_close(linalg.inv(t), np.linalg.inv(a))
    for function in (linalg.det, linalg.adjugate):
        with pytest.raises(OverflowError, match=r"Object\(int\)"):
            function(t * 1000)
    assert linalg.det(gt.tensor(a * 1000, Object(int))).item() == exact.det() * 1000**5


@pytest.mark.parametrize("n", [7, 2**31 - 1, 12])
def test_modular_matrices(n, device, rng):
    triangles = rng.integers(0, 99, (2, 19, 19))
    a = (
        (np.tril(triangles[0], -1) + 5 * np.eye(19, dtype=int))
        @ (np.triu(triangles[1], 1) + np.eye(19, dtype=int))
    )[::-1]
    t = gt.tensor(a, Mod(n), device=device)
    assert linalg.det(t).item().value == -(5**19) % n
    assert ((linalg.inv(t).numpy().astype(object) @ a) % n == np.eye(19)).all()
    with pytest.raises(linalg.SingularMatrixError):
        linalg.inv(gt.tensor([[2, 4], [1, 2 + 3 * (n == 12)]], Mod(n), device=device))


@pytest.mark.parametrize(
    "algebra", [GF(2**8), Quaternion[GF(101)], Quaternion[Object(Fraction)], Object(int)], ids=repr
)
def test_other_exact_inverses(algebra):
    a = gt.random.integers((3, 3), algebra, high=7)
    inverse = linalg.matrix_power(a, -2)
    a = a.astype(inverse.algebra)
    assert (inverse @ a @ a).tolist() == eye(3, a).tolist()


def test_decimals_pivot_by_size():
    a = gt.tensor([[Decimal("1e-40"), 1], [1, 1]], Object(Decimal))
    assert linalg.solve(a, [1, 2]).tolist() == [1, 1]


def test_symbols():
    m = sympy.Matrix(3, 3, sympy.symbols("a:i"))
    t = gt.tensor(m.tolist(), Object(sympy.Expr))
    assert linalg.det(t).item().expand() == m.det()
    assert sympy.Matrix(linalg.adjugate(t).tolist()).expand() == m.adjugate()


def test_closure(device, rng):
    lengths = np.where(rng.random((2, 13, 13)) < 0.2, rng.uniform(1, 9, (2, 13, 13)), math.inf)
    expected = np.array([*map(shortest_path, lengths)])
    assert_close(linalg.closure(gt.tensor(lengths, MinPlus, device=device)), expected)
    assert_close(linalg.closure(gt.tensor(lengths < 99, Boolean, device=device)), expected < 999)
    chances = rng.uniform(0, 0.2, (4, 4))
    visits = np.linalg.inv(np.eye(4) - chances)
    assert_close(linalg.closure(gt.tensor(chances, device=device)), visits)
    assert_close(
        linalg.closure(gt.tensor(np.log(chances), LogSemiring, device=device)), np.log(visits)
    )
    assert gradcheck(linalg.closure, gt.tensor(chances, MinPlus, device=device))
    with pytest.raises(ValueError, match="diverges"):
        linalg.closure(gt.tensor([[9, -2], [1, 9]], MinPlus, device=device))


def without_phases(a):
    u, s, vh = linalg.svd(a)
    w, v = linalg.eigh(a[:2, :2])
    return s, u[:, :1] @ vh[:1], u[:, 2:] @ u[:, 2:].H, w, v[:, :1] @ v[:, :1].H


DIFFERENTIABLE = {
    "solve": lambda a: (linalg.solve(a[:2], a[2]), linalg.solve(a[None, :2], a, side="right")),
    "lu": lambda a: linalg.lu(a)[1:] + linalg.lu(a.T)[1:],
    "qr": lambda a: linalg.qr(a) + linalg.qr(a.T),
    "cholesky": lambda a: linalg.cholesky(a[:2] + 9 * eye(2, a)),
    "spectra": without_phases,
    "echelon": lambda a: (linalg.rref(a.T), linalg.row_echelon(a)),
}


@pytest.mark.parametrize("name", DIFFERENTIABLE)
def test_gradients(name, device):
    assert gradcheck(DIFFERENTIABLE[name], normal((3, 2), Quaternion, device))
    assert gradcheck(DIFFERENTIABLE[name], normal((3, 2), Complex))


@pytest.mark.parametrize("algebra", [Complex, Dual])
def test_gradients_in_commutative_rings(algebra):
    assert gradcheck(
        lambda a: (linalg.det(a), linalg.adjugate(a), linalg.inv(a)), normal((3, 3), algebra)
    )


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: linalg.inv(gt.ones((2, 3))), gt.ShapeError, "square"),
        (lambda: linalg.inv(gt.ones((2, 2))), linalg.SingularMatrixError, "no inverse"),
        (lambda: linalg.solve(gt.eye(2), gt.ones(3)), gt.ShapeError, "cannot have shape"),
        (lambda: linalg.inv(gt.eye(2, MaxPlus)), gt.AlgebraError, "closure"),
        (lambda: linalg.lu(gt.eye(2, Mod(12))), gt.AlgebraError, "division ring"),
        (lambda: linalg.qr(gt.eye(2, Dual)), gt.AlgebraError, "multiplicative"),
        (
            lambda: linalg.lstsq(gt.ones((3, 2)), gt.ones(3)),
            linalg.SingularMatrixError,
            "full rank",
        ),
        (lambda: linalg.svd([[math.inf]]), ValueError, "finite"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_second_derivatives_of_a_nearly_singular_determinant():
    a = gt.arange(1, 10).reshape(3, 3) / 10
    near(gt.grad(lambda a: gt.grad(linalg.det)(a)[0, 0])(a)[1:, 1:], [[0.9, -0.8], [-0.6, 0.5]])


def test_a_large_column_hides_no_pivot():
    a = gt.tensor([[1, 2, 1e6], [3, 4, 1e6]], gt.float32)
    assert_close(linalg.rref(a), [[1, 0, -1e6], [0, 1, 1e6]])


@pytest.mark.parametrize("digits", [9, 28, 60])
def test_the_rank_of_decimals_allows_for_their_rounding(digits):
    rows = [[3, 1, 7], [7, 5, 1], [10, 6, 8]]
    with decimal.localcontext(prec=digits):
        a = gt.tensor(rows, Object(decimal.Decimal)) / 7
        assert gt.linalg.matrix_rank(a).item() == 2
        assert gt.linalg.rref(a)[2].tolist() == [0, 0, 0]
        a[2, 2] += decimal.Decimal(10) ** (4 - digits)
        assert gt.linalg.matrix_rank(a).item() == 3
        assert gt.linalg.rref(a)[2].tolist() == [0, 0, 1]


@pytest.mark.parametrize("cls", [complex, mpmath.mpc], ids=["complex", "mpc"])
def test_complex_objects_pivot_by_size(cls, rng):
    algebra = Object(cls, laws=gt.laws.field)

    def values(t):
        return np.array(t.tolist(), complex)

    x = rng.normal(size=(2, 4, 4)) + 1j * rng.normal(size=(2, 4, 4))
    x[:, 0, 0] = 1e-30j
    a = gt.tensor(x.tolist(), algebra)
    np.testing.assert_allclose(values(linalg.inv(a)), np.linalg.inv(x))
    np.testing.assert_allclose(values(linalg.det(a)), np.linalg.det(x))
    x[1, 3] = x[1, 0] / 3j + x[1, 1] / 7
    a = gt.tensor(x.tolist(), algebra)
    assert linalg.matrix_rank(a).tolist() == [4, 3]
    assert linalg.matrix_rank(a, 100).tolist() == [0, 0]
    reduced = values(linalg.rref(a))
    np.testing.assert_allclose(reduced[0], np.eye(4), atol=1e-12)
    np.testing.assert_allclose(x[1, :, :3] @ reduced[1, :3], x[1], atol=1e-12)
    assert not values(linalg.row_echelon(a, tolerance=1e-9))[1, 3].any()


def test_objects_without_laws_are_told_how_to_get_them():
    with pytest.raises(gt.AlgebraError, match=r"Object\(complex, laws=gt.laws.field\)"):
        linalg.matrix_rank(gt.tensor([[1j]], Object(complex)))
