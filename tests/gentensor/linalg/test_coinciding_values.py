"""Gradients of `svd` and `eigh` where values coincide: as finite differences have them, or NaN."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg
from gentensor.algebras import Complex, DoubleDouble, Quaternion, Real
from gentensor.testing import assert_close, gradcheck

pytestmark = pytest.mark.usefixtures("rng")
ALGEBRAS = [Real, Complex, Quaternion]


def unitary(n, algebra, device="cpu"):
    return linalg.qr(gt.random.normal((n, n), algebra, device=device))[0]


def with_values(values, algebra):
    q = unitary(len(values), algebra)
    return q * gt.tensor(values, gt.float64) @ q.H


def polar(a):
    u, _, vh = linalg.svd(a, False)
    return u @ vh


def weighed(weight, a):
    w, v = linalg.eigh(a)
    return v * weight(w)[..., None, :] @ v.H


def gradient(function, a, cotangent=None):
    a = gt.tensor(a, requires_grad=True)
    found = function(a)
    if cotangent is None:
        cotangent = gt.random.normal(found.shape, found.algebra)
    found.backward(cotangent)
    return a.grad


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=repr)
def test_the_polar_factor_of_a_rotation(algebra):
    q = unitary(3, algebra)
    nudged = [q + size * gt.random.normal((3, 3), algebra) for size in (1e-14, 1e-11, 1e-5)]
    assert gradcheck(polar, gt.stack([q, gt.eye(3, algebra), *nudged]))
    assert gradcheck(polar, q[:, :2])
    assert gradcheck(polar, q[:2])


@pytest.mark.parametrize(("algebra", "n"), [(gt.float32, 40), (gt.float64, 40), (DoubleDouble, 4)])
def test_the_polar_factor_keeps_the_skew_part(algebra, n):
    q, cotangent = unitary(n, algebra), gt.random.normal((n, n), algebra)
    expected = (cotangent - q @ cotangent.T @ q) / 2
    assert_close(gradient(polar, q, cotangent), expected, rtol=0, atol=200 * gt.epsilon(q))


def test_the_polar_factor_on_each_device(device):
    q = unitary(3, Real, device)
    assert gradcheck(polar, q)


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=repr)
def test_what_does_not_depend_on_the_choice_of_vectors(algebra):
    def results(a):
        (w, v), (u, s, vh) = linalg.eigh(a), linalg.svd(a)
        top = v[:, 2:]
        return gt.exp(w).sum(), w[2] * top @ top.H, (s * s).sum() * u[:, :1] @ vh[:1]

    def projector(a):
        v = linalg.eigh(a)[1][:, :2]
        return v @ v.H

    diagonal = gt.tensor(np.diag([1.0, 1, 3])).astype(algebra)
    for a in (diagonal, with_values([1, 1, 3], algebra), with_values([0, 0, 3], algebra)):
        assert gradcheck(results, a)
        assert gradcheck(projector, a)


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=repr)
def test_what_the_rule_cannot_know_is_nan(algebra):
    def rebuilt(a):
        u, s, vh = linalg.svd(a, False)
        return u * s @ vh

    def projector(a):
        v = linalg.eigh(a)[1][:, :1]
        return v @ v.H

    one, diagonal = gt.eye(2, algebra), gt.tensor(np.diag([1.0, 1, 3])).astype(algebra)
    for a in (one, diagonal, with_values([1, 1, 3], algebra)):
        for function in (lambda a: weighed(gt.exp, a), lambda a: weighed(gt.log, a), projector):
            assert gt.isnan(gradient(function, a)[1, 0])
        assert gt.isnan(gradient(rebuilt, a)[1, 0])
    assert gt.isnan(gradient(lambda a: weighed(gt.log, a)[1, 0], one)[1, 0])
    lacks_rank = gt.tensor([[1.0, 0], [0, 0], [0, 0]]).astype(algebra)
    assert gt.isnan(gradient(rebuilt, lacks_rank)[2, 1])


def test_second_derivatives_of_coinciding_values_are_nan():
    slope = gt.grad(lambda a: (linalg.eigh(a)[0] ** 2).sum())
    assert slope(gt.eye(2)).tolist() == [[2, 0], [0, 2]]
    assert gt.isnan(gradient(slope, gt.eye(2))[1, 0])


def test_second_derivatives_where_the_first_vanish():
    a = gt.tensor(np.diag([1.0, 2, 4]))
    assert gradcheck(gt.grad(lambda a: gt.trace(polar(a))), a)
    assert gradcheck(gt.grad(lambda a: weighed(gt.exp, a).sum()), a)


def test_an_arbitrary_phase_or_further_vector_has_no_gradient():
    a = gt.random.normal((3, 3), Complex)
    assert gt.isnan(gradient(lambda a: linalg.eigh(a)[1], a)[1, 0])
    assert gt.isnan(gradient(lambda a: linalg.svd(a)[0], a.re[:, :1])).all()
    assert gradcheck(lambda a: linalg.svd(a)[0] ** 2, a.re[:, :2])


def test_an_unused_matrix_of_a_batch_gets_zero():
    a = gt.stack([gt.eye(2), gt.tensor([[2.0, 1], [1, 3]])])
    assert gradcheck(lambda a: weighed(gt.exp, a)[1], a)


def test_tiny_values_that_differ_are_told_apart():
    a = gt.tensor(np.diag([1e-20, 2e-20, 1]))
    found = gradient(lambda a: weighed(gt.log, a)[1, 0], a, 1.0)
    assert found[1, 0].item() == pytest.approx(np.log(2) * 1e20)


def test_no_matrices_and_empty_ones():
    for shape in ((0, 2, 2), (0, 0)):
        for function in (polar, lambda a: weighed(gt.exp, a)):
            assert gradient(function, gt.zeros(shape)).shape == shape


def test_the_columns_of_q_from_a_zero_pivot_on_have_no_gradient():
    a = gt.tensor([[1.0, 0], [2, 0], [3, 0]])
    assert gradcheck(lambda a: linalg.qr(a)[0][:, 0], a)
    assert gt.isnan(gradient(lambda a: linalg.qr(a)[0][:, 1], a)[0, 1])
