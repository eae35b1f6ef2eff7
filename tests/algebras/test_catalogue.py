"""The algebras that have a multiplication table, against tables that are made another way."""

import itertools
import operator
from fractions import Fraction

import numpy as np
import pytest
import scipy.linalg
import torch

import gentensor as gt
from gentensor import algebras
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    Dual,
    Octonion,
    Quaternion,
    Real,
    SplitComplex,
    cayley_dickson,
)
from gentensor.testing import assert_close, gradcheck
from tests import oracles
from tests.declared import clifford_table, doubled_table
from tests.oracles import bilinear, check, name_of, nested

CROSS = np.cross(np.eye(3)[:, None], np.eye(3))
TABLED = [
    bilinear("split", SplitComplex, clifford_table(1)),
    bilinear("octonion", Octonion, doubled_table(3)),
    bilinear("sedenion", cayley_dickson(Octonion), doubled_table(4)),
    bilinear("doubled real", cayley_dickson(Real), doubled_table(1)),
    bilinear("doubled complex", cayley_dickson(Complex), doubled_table(2)),
    bilinear("Cl(3)", Clifford(3), clifford_table(1, 1, 1)),
    bilinear("Cl(1,1,1)", Clifford(1, 1, 1), clifford_table(1, -1, 0)),
    bilinear("hyperdual", Dual[Dual], nested(clifford_table(0), clifford_table(0))),
    bilinear("biquaternion", Quaternion[Complex], nested(doubled_table(2), doubled_table(1))),
    bilinear("cross", gt.from_table("Cross */ \n#error", CROSS / 4), CROSS / 4),
]
SIGNATURES = [
    (0, 0, 0),
    (1, 0, 0),
    (0, 2, 0),
    (2, 0, 1),
    (1, 3, 0),
    (4, 1, 0),
    (2, 2, 1),
    (3, 3, 0),
    (4, 1, 1),
]


def table_of(p, q, r):
    return clifford_table(*[1] * p, *[-1] * q, *[0] * r)


@pytest.mark.parametrize("oracle", TABLED, ids=name_of)
def test_products_and_their_gradients(oracle, device, rng):
    a, b = oracle.random(rng, 3, 5), oracle.random(rng, 5, 2)
    check(operator.mul, oracle.mul, a, oracle.random(rng, 5), device=device)
    check(
        lambda a, b: gt.matmul(a, b, fast=True),
        lambda a, b: oracles.matmul(oracle, a, b),
        *(a, b),
        device=device,
    )


@pytest.mark.parametrize("signature", SIGNATURES)
def test_clifford_tables_and_exact_inverses(signature, rng):
    algebra, table = Clifford(*signature), table_of(*signature)
    assert gt.structure_constants(algebra) == {tuple(at): table[*at] for at in np.argwhere(table)}
    x = algebra(*map(Fraction, rng.integers(1, 9, len(table)).tolist()))
    assert x * gt.inverse(x) == algebra(*algebra.one) == gt.inverse(x) * x


@pytest.mark.parametrize("signature", [(0, 2, 0), (2, 0, 1), (1, 3, 0)])
def test_clifford_functions_are_those_of_its_matrices(signature, device, rng):
    table = torch.tensor(table_of(*signature), dtype=torch.float64)
    x = Clifford(*signature), rng.normal(size=(3, len(table))) * [[0.01], [1], [3]]

    def by_matrix(function):
        return lambda x: function(torch.tensordot(x, table, 1))[:, 0]

    check(gt.exp, by_matrix(torch.linalg.matrix_exp), x, device=device)
    x = x[0], x[1][1:]
    check(gt.inverse, by_matrix(torch.linalg.inv), x, device=device)
    check(lambda x: x**-2 / x, by_matrix(lambda m: m.matrix_power(-3)), x, device=device)
    check(lambda x: x**5, by_matrix(lambda m: m.matrix_power(5)), x, device=device)


@pytest.mark.slow
def test_six_generators(device, rng):
    table, (a, b) = table_of(4, 1, 1), rng.normal(size=(2, 64))
    x, y = (gt.tensor([v], Clifford(4, 1, 1), device=device) for v in (a, b))
    assert_close(x * y, [np.einsum("i,j,ijk", a, b, table)])
    assert_close(x @ y, np.einsum("i,j,ijk", a, b, table))
    assert_close(gt.exp(x), scipy.linalg.expm(np.tensordot(a, table, 1))[:1])
    assert_close(x / y * y, x, rtol=1e-9)


def test_clifford_exp_at_zero_and_of_a_bivector(device):
    plane = Clifford(0, 2)
    expected = [np.cos(0.5), 0, 0, np.sin(0.5)]
    x = gt.tensor([0, 0, 0, 0.5], plane, device=device)
    for found in (gt.exp(x), gt.exp(x.item()), gt.map(gt.exp, x)):
        assert_close(found, gt.tensor(expected, plane))
    zero = gt.zeros((), plane, device=device, requires_grad=True)
    gt.exp(zero).components.sum().backward()
    assert zero.grad.numpy().tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize("size", [1e170, 1e-170])
def test_clifford_inverse_near_overflow(size, device):
    x = gt.tensor(np.array([1, 2, 2, 4]) * size, Clifford(0, 2), device=device)
    assert_close(gt.inverse(x), np.array([1, -2, -2, -4]) / 25 / size)


def test_geometric_operations(device):
    space = Clifford(3)
    s, e1, e2, e3, e12, e13, e23, e123 = gt.tensor(np.eye(8), space, device=device)
    x = gt.tensor(np.arange(1, 9), space, device=device)
    assert_close(algebras.reverse(x), [1, 2, 3, 4, -5, -6, -7, -8])
    assert_close(algebras.grade(x, 2), [0, 0, 0, 0, 5, 6, 7, 0])
    assert_close(algebras.outer_product(e1 + e2, e1 + e3), e13 + e23 - e12)
    assert_close(algebras.left_contraction(e1, e12 + e1 + s), e2 + s)
    assert_close(algebras.right_contraction(e12 + s, e2), e1)
    assert_close(algebras.dual(x), x / e123)
    assert gradcheck(algebras.outer_product, x, x)


def test_octonions_do_not_associate(device):
    e = gt.tensor(np.eye(8), Octonion, device=device)
    assert_close(e[1] * e[2] * e[4], e[7])
    assert_close(e[1] * (e[2] * e[4]), -e[7])
    assert cayley_dickson(Quaternion) is Octonion


def test_quaternions_over_a_finite_field(device, rng):
    a, b = rng.integers(-20, 20, (2, 5, 5, 4))
    x, y = (gt.tensor(v, Quaternion[GF(7)], device=device) for v in (a, b))
    assert ((x * y).numpy() == np.einsum("mni,mnj,ijk->mnk", a, b, doubled_table(2)) % 7).all()
    assert ((x @ y).numpy() == np.einsum("mli,lnj,ijk->mnk", a, b, doubled_table(2)) % 7).all()
    unit = gt.tensor([1, 1, 1, 0], Quaternion[GF(7)], device=device)
    assert (unit / unit).numpy().tolist() == [1, 0, 0, 0]


def test_from_table_derives_its_one_and_its_laws():
    units = np.eye(4, dtype=int).reshape(4, 2, 2)
    matrices = gt.from_table("Matrices", (units[:, None] @ units).reshape(4, 4, 4).tolist())
    assert matrices.one == (1, 0, 0, 1)
    assert gt.laws.ring <= gt.laws_of(matrices)
    assert not gt.laws.commutative_multiplication <= gt.laws_of(matrices)
    assert gt.from_table("Cross", CROSS).one is None
    thirds = gt.from_table("Thirds", [[[Fraction(1, 3)]]])
    assert (thirds.one, thirds(Fraction(2)) * thirds(Fraction(2))) == ((3,), thirds(Fraction(4, 3)))
    over_field = gt.tensor([2], thirds[GF(5)])
    assert (over_field * over_field).numpy().tolist() == [3]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gt.from_table("T", [[[np.nan]]]), "finite real"),
        (lambda: gt.from_table("T", np.ones((21, 21, 21))), "at most 8,192"),
        (lambda: Clifford(9), "at most 8"),
        (lambda: Clifford(-1), "counts of generators"),
        (lambda: cayley_dickson(Clifford(6)), "at most 64"),
        (lambda: gt.zeros(1, Clifford(6)[Octonion]), "512 components, and at most 256"),
        (lambda: gt.ones(1, Clifford(6)[Quaternion]) ** 2, "at most 40,000"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(gt.AlgebraError, match=message):
        make()


def test_a_table_must_be_a_cube():
    with pytest.raises(gt.ShapeError, match=r"cube .* got \(2, 2, 3\)"):
        gt.from_table("T", np.ones((2, 2, 3)))
    with pytest.raises(gt.ShapeError, match="cube"):
        gt.from_table("T", [[[1, 0], [0]], [[0, 1], [1, 0]]])


def test_equal_arguments_give_one_algebra():
    makers = [lambda: Clifford(2, 1), lambda: GF(7), lambda: gt.from_table("Cross", CROSS)]
    assert [a() is b() for a, b in itertools.product(makers, repeat=2)] == list(np.eye(3).flat)


def test_a_large_clifford_inverse_is_as_good_as_its_condition():
    x = Clifford(6)(1.0, 0.6, 0.7999, *[0.0] * 61)
    for found in (gt.inverse(x).s, gt.inverse(gt.tensor(x)).s.item()):
        assert found == pytest.approx(1 / (1 - 0.6**2 - 0.7999**2), rel=1e-10)
    with pytest.raises(gt.AlgebraError, match="known to commute"):
        gt.inverse(gt.ones(1, Clifford(1)[Quaternion]))
