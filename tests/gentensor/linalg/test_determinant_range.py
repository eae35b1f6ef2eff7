"""Determinants whose steps leave the range, against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import sympy

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import Complex, DoubleDouble, DoubleFloat, Dual, SplitComplex

EXPONENTS = {gt.float32: 100, gt.float64: 700, DoubleFloat: 80, DoubleDouble: 700}
FULL = np.array([[2.0, 1, -1, 3], [1, 4, 2, -2], [-3, 1, 5, 1], [2, -1, 1, 6]])


def matrices(exponent):
    big = 2.0**exponent
    grades = np.array([1 / big, 1 / big, big, big])
    return np.array(
        [
            np.diag(grades),
            np.diag(grades[::-1]),
            FULL * grades,
            FULL * grades[:, None],
            [[1, big, 0, 0], [0, 1 / big, big, 0], [0, 0, big, 1], [0, 0, 0, 1]],
            np.diag([0, big, big, 1 / big]),
            FULL,
        ]
    )


def exact(a):
    """The determinant and the cofactors."""
    m = sympy.Matrix(*a.shape, [sympy.Rational(x) for x in a.ravel()])
    return m.det(), m.adjugate().T


def to_floats(numbers, dtype):
    with np.errstate(over="ignore"):
        return np.array(sympy.Matrix(numbers).evalf(30), float).astype(dtype)


@pytest.mark.parametrize("scalar", EXPONENTS, ids=lambda scalar: scalar.__name__)
def test_graded_matrices(scalar):
    dtype = np.float32 if scalar in (gt.float32, DoubleFloat) else np.float64
    for matrix in matrices(EXPONENTS[scalar]):
        a = gt.tensor(matrix, scalar, requires_grad=True)
        (found := linalg.det(a)).backward()
        determinant, cofactors = exact(matrix)
        tolerance = 64 * np.finfo(dtype).eps
        np.testing.assert_allclose(found.numpy(), float(determinant), rtol=tolerance)
        np.testing.assert_allclose(a.grad.numpy(), to_floats(cofactors, dtype), rtol=tolerance)


def test_a_graded_diagonal(device):
    a = gt.tensor(np.diag([1e-200, 1e-200, 1e200, 1e200]), device=device, requires_grad=True)
    (found := linalg.det(a)).backward(create_graph=True)
    assert found.item() == pytest.approx(1, rel=1e-14)
    np.testing.assert_allclose(a.grad.numpy(), np.diag([1e200, 1e200, 1e-200, 1e-200]), rtol=1e-14)


def test_second_derivatives_of_a_graded_matrix():
    a = gt.tensor(np.diag([1e-100, 1e-100, 1e100, 1e100]))
    second = gt.grad(lambda a: gt.grad(linalg.det)(a)[0, 0])(a)
    np.testing.assert_allclose(second.numpy(), np.diag([0, 1e200, 1, 1]), rtol=1e-14)


def test_double_words_keep_their_digits():
    a = gt.tensor(matrices(700)[2], DoubleDouble) / 3
    error = linalg.det(a) * 81 - int(exact(FULL)[0])
    assert abs(error).item() < 1e-27


@pytest.mark.parametrize("algebra", [gt.float32, Dual[gt.float32]], ids=repr)
def test_moderate_pivots_whose_product_leaves_the_range(algebra, device):
    entries = np.repeat([2.0**-20, 2.0**20], 9)
    a = gt.tensor(np.diag(entries), gt.float32, device=device).astype(algebra)
    assert linalg.det(a).components.numpy().ravel()[0] == pytest.approx(1, rel=1e-6)
    a[0, 0] = 0
    assert linalg.adjugate(a).components.numpy().ravel()[0] == 2.0**20


@pytest.mark.parametrize(("algebra", "square"), [(Complex, -1), (Dual, 0), (SplitComplex, 1)])
def test_graded_matrices_over_algebras(algebra, square):
    unit, first, second = sympy.Symbol("unit"), matrices(700)[2], matrices(700)[2][[1, 2, 0, 3]] / 2
    m = sympy.Matrix(4, 4, lambda *at: Fraction(first[at]) + unit * Fraction(second[at]))

    def components(polynomial):
        rest = sympy.rem(sympy.expand(polynomial), unit**2 - square, unit)
        return [float(rest.coeff(unit, n)) for n in (0, 1)]

    a = gt.tensor(np.stack([first, second], -1), algebra, requires_grad=True)
    found = linalg.det(a).components
    np.testing.assert_allclose(found.numpy(), components(m.det(method="berkowitz")), rtol=1e-13)
    found[0].backward()
    for j in (0, 3):
        re, other = components(m.cofactor(1, j))
        gradient = a.grad[1, j].components.numpy()
        np.testing.assert_allclose(gradient, [re, square * other], rtol=1e-13)


def test_the_parts_of_a_dual_number_may_lie_far_apart():
    parts = np.stack([np.diag([1e-200, 1e-200, 1e200, 1e200]), np.eye(4)], -1)
    found = linalg.det(gt.tensor(parts, Dual)).components.numpy()
    np.testing.assert_allclose(found, [1, 2e200], rtol=1e-14)


def test_a_determinant_out_of_range_overflows_or_vanishes():
    a = gt.tensor([np.diag([1e200, -1e200]), np.diag([1e-200, 1e-200])], requires_grad=True)
    (found := linalg.det(a)).backward([1.0, 1.0])
    assert found.tolist() == [-np.inf, 0]
    assert a.grad.tolist() == [[[-1e200, 0], [0, 1e200]], [[1e-200, 0], [0, 1e-200]]]


@pytest.mark.parametrize("algebra", [Complex[gt.int64], Dual[Complex[gt.int64]]], ids=repr)
def test_nested_integers_are_exact_or_refused(algebra):
    def matrix(rows):
        return gt.tensor(rows, gt.int64).astype(algebra)

    n = 2**40
    assert linalg.det(matrix([[n, n + 1], [n - 1, n]])).components.tolist()[0] == 1
    with pytest.raises(OverflowError, match=r"determinant .*Complex\[Object\(int\)\]"):
        linalg.det(matrix([[n, 0], [0, n]]))
    with pytest.raises(OverflowError, match="adjugate does not fit in int64"):
        linalg.adjugate(matrix(np.diag([n, n, 1])))


def test_a_multiple_of_the_first_modulus_is_noticed(device):
    a = gt.tensor(np.diag([2**61 - 1, 2**32, 2**32, 0]), device=device)
    with pytest.raises(OverflowError, match="adjugate does not fit in int64"):
        linalg.adjugate(a)


def test_a_nan_is_not_taken_for_a_zero_pivot():
    assert np.isnan(linalg.det([[np.nan, 1], [1, 1]]).item())
