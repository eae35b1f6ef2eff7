"""Finite rings and fields, intervals and Python objects, against Python's own arithmetic."""

import functools
import math
import operator
import random
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
import sympy

import gentensor as gt
from gentensor.algebras import GF, Interval, Mod, Object, Quaternion
from gentensor.algebras.primes import is_prime, totient

ARITHMETIC = [operator.add, operator.sub, operator.mul, operator.truediv]


@pytest.mark.parametrize("n", [2, 12, 65537, 2**32, 2**32 + 15, 2**61 - 1, 2**63 - 25, 2**63 - 1])
def test_residues(n, device):
    draw = random.Random(0).randrange
    a, b = (
        np.array(
            [[0, 1, n - 1, n - 2, n // 2], *([draw(n) for _ in range(5)] for _ in range(4))], object
        )
        for _ in "ab"
    )
    x, y = (gt.tensor(v.tolist(), Mod(n), device=device) for v in (a, b))
    for f in (*ARITHMETIC[:3], operator.matmul, lambda a, b: -a.sum(0), lambda a, b: a**5 - 3):
        assert f(x, y).numpy().tolist() == (f(a, b) % n).tolist()
    units = [v for v in a.flat if math.gcd(v, n) == 1]
    inverses = gt.inverse(gt.tensor(units, Mod(n), device=device))
    assert inverses.numpy().tolist() == [pow(v, -1, n) for v in units]


@pytest.mark.parametrize("n", [251, 2**31 - 1, 2**63 - 25])
def test_a_deep_product_of_the_largest_residues(n, device):
    x = gt.full((2, 5000), n - 1, GF(n), device=device)
    assert (x @ x.T).numpy().tolist() == [[5000 % n] * 2] * 2


def test_modular_overflow(device):
    p = 2**61 - 1
    x = gt.tensor([p - 2, p - 3], GF(p), device=device)
    assert (x[0] * x[1]).item().value == 6
    assert (gt.tensor(3, Mod(1000003), device=device) ** 41).item().value == 910876
    for data in ([-1, 7**30 + 2], np.array([-1, 2], np.int8), np.array([6.0, 9.0])):
        assert gt.tensor(data, GF(7), device=device).numpy().tolist() == [6, 2]


def test_primes():
    for n in [*range(1, 300), 3215031751, 2**61 - 1, 2**63 - 1, 3037000453 * 3037000493]:
        assert (is_prime(n), totient(n)) == (sympy.isprime(n), sympy.totient(n))


@pytest.mark.parametrize("m", range(2, 17))
def test_binary_fields_are_conways(m):
    """x generates the units, and its power in each subfield is a root of that one's modulus."""
    field, units = GF(2**m), 2**m - 1
    x = field(2)
    assert all(x ** (units // p) != field(1) for p in sympy.primefactors(units))
    for d in sympy.divisors(m)[1:]:
        root, modulus = x ** (units // (2**d - 1)), GF(2**d).polynomial
        assert not functools.reduce(
            operator.add, (root**k for k in range(d + 1) if modulus >> k & 1)
        )


@pytest.mark.parametrize("m", [2, 8, 16])
def test_binary_field_kernels(m, device, rng):
    field, (a, b) = GF(2**m), rng.integers(1, 2**m, (2, 3, 3))

    def polynomial(bits):
        return sympy.Poly([*map(int, f"{bits:b}")], sympy.Symbol("x"), modulus=2)

    def times(a, b):
        rest = (polynomial(a) * polynomial(b)).rem(polynomial(field.polynomial))
        return int("".join(str(c % 2) for c in rest.all_coeffs()), 2)

    x, y = (gt.tensor(v, field, device=device) for v in (a, b))
    products = np.vectorize(times)(a[:, :, None], b)
    assert ((x[:, :, None] * y).numpy() == products).all()
    assert ((x @ y).numpy() == np.bitwise_xor.reduce(products, 1)).all()
    assert ((x / y * y).numpy() == a).all()


@pytest.mark.parametrize("field", [GF(7), GF(2**8), Mod(12)])
def test_zero_has_no_inverse(field, device):
    x = gt.tensor([1, 0], field, device=device)
    for divide in (lambda: gt.inverse(x), lambda: x / x, lambda: x**-1, lambda: 1 / field(0)):
        with pytest.raises(ZeroDivisionError, match="has no inverse in"):
            divide().numpy()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GF(6), "6 is neither"),
        (lambda: GF(36), "36 is neither"),
        (lambda: GF(2**17), r"up to 2\*\*16"),
        (lambda: Mod(2**63), "from 2 to"),
        (lambda: gt.tensor([1.5], GF(7)), "whole number"),
        (lambda: gt.tensor([1], GF(7)) + gt.tensor([1], GF(5)), "GF.7. and GF.5.|GF.5. and GF.7."),
        (lambda: gt.tensor([1], GF(7), requires_grad=True), "GF.7. is exact"),
        (lambda: gt.tensor([1], Object(Fraction), requires_grad=True), "is exact"),
        (lambda: gt.tensor([0.5], Object(int)), "not a whole number"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(gt.AlgebraError, match=message):
        make()


def test_data_that_is_no_element():
    with pytest.raises(ValueError, match="from 0 to 255"):
        gt.tensor(np.array([256]), GF(2**8))
    with pytest.raises(ValueError, match="lo <= hi"):
        gt.tensor([2, 1], Interval)


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64])
@pytest.mark.parametrize("operation", ARITHMETIC)
def test_intervals_are_the_tightest_that_enclose(operation, scalar, device, rng):
    a, b = np.sort(rng.normal(size=(2, 60, 2)).astype(scalar))
    a[:9], b = np.round(a[:9] * 4), np.where(b[:, :1] * b[:, 1:] > 0, b, scalar([1, 2]))
    found = operation(*(gt.tensor(v, Interval, device=device) for v in (a, b))).numpy()
    a, b = (np.vectorize(Fraction)(v.astype(float)) for v in (a, b))
    corners = operation(a[:, :, None], b[:, None]).reshape(-1, 4)
    inner = np.nextafter(found, scalar([np.inf, -np.inf])).astype(float)
    assert found.dtype == scalar
    assert ((found[:, 0].astype(float) <= corners.min(1)) & (corners.min(1) < inner[:, 0])).all()
    assert ((found[:, 1].astype(float) >= corners.max(1)) & (corners.max(1) > inner[:, 1])).all()


def test_interval_edges(device):
    def interval(lo, hi):
        return gt.tensor([lo, hi], Interval, device=device)

    tenth = interval(Fraction(1, 10), Fraction(1, 10))
    assert tenth.item().lo < Fraction(1, 10) < tenth.item().hi
    total = gt.broadcast_to(tenth, (1, 10)) @ gt.ones(10, Interval, device=device)
    assert 1 - 1e-14 < total.item().lo < 1 < total.item().hi < 1 + 1e-14
    assert (1 / interval(-1, 1)).item() == Interval(-math.inf, math.inf)
    assert (interval(0, 0) * interval(1, math.inf)).item() == Interval(0, 0)
    assert (interval(1e308, 1e308) * 10).item() == Interval(np.finfo(float).max, math.inf)
    assert (interval(1e-200, 1e-200) ** 2).item().hi > 0
    assert gt.sqrt(interval(2, 4)).item() == Interval(math.nextafter(math.sqrt(2), 0), 2)


@pytest.mark.parametrize(
    ("cls", "make"),
    [
        (Fraction, lambda n: Fraction(n, 7)),
        (int, lambda n: n * 10**30),
        (Decimal, lambda n: Decimal(n) / 8),
        (sympy.Expr, lambda n: sympy.Symbol(f"x{n}")),
    ],
)
def test_objects(cls, make):
    a = np.array([[make(1), make(2)], [make(3), make(4)]], object)
    x = gt.tensor(a, Object(cls))
    for f in (lambda a: a @ a.T, lambda a: (a * a - 2 * a + 1).sum(0), lambda a: -(a**3)):
        assert f(x).tolist() == f(a).tolist()
    assert (x[0, 0].item(), x[:0].sum().item()) == (a[0, 0], 0)
    assert (
        gt.map(lambda v, w: v if v == w else -v, x, x.T).tolist()
        == (a * [[1, -1], [-1, 1]]).tolist()
    )


def test_objects_keep_their_order_and_their_identity():
    words = gt.tensor(["a", "b", "c"], Object(str, zero="", one=""))
    assert words.sum().item() == "abc"
    sets = gt.tensor([{1}, {2}], Object(set, zero=set(), one=set()))
    assert sets.forward()[0].item() is sets[0].item()
    assert sets.copy()[0].item() is not sets[0].item()


def test_exact_quaternions():
    q = gt.tensor([1, 2, 2, 4], Quaternion[Object(Fraction)])
    assert gt.inverse(q).item() == Quaternion(*(Fraction(n, 25) for n in (1, -2, -2, -4)))


def test_objects_stay_on_the_cpu(emulator):
    with pytest.raises(gt.DeviceError, match="only be on the CPU"):
        gt.tensor([1], Object(int)).to(emulator)


def test_mapped_functions_keep_elements_valid():
    third = gt.map(operator.mul, gt.ones((), Interval), Fraction(1, 3)).item()
    assert third.lo < Fraction(1, 3) < third.hi
    assert gt.map(operator.mul, gt.ones((), GF(7)), Fraction(1, 2)).item() == GF(7)(4)
    assert gt.componentwise(lambda c: c * 5, gt.tensor(3, GF(7))).item().value == 1
    with pytest.raises(ValueError, match="lo <= hi"):
        gt.componentwise(operator.neg, gt.tensor([1, 2], Interval))


def test_a_failure_far_into_a_large_tensor_names_its_place():
    values = np.ones((3, 2, 600_000), int)
    values[1, 1, 599_999] = values[2, 0, 5] = 0
    with pytest.raises(ZeroDivisionError, match=r"index \(1, 1, 599999\)"):
        gt.tensor([[2], [3]], GF(7)) / gt.asarray(values, GF(7))
    quotients = (gt.tensor([[2], [3]], GF(7)) / gt.asarray(values + 1 - values, GF(7))).numpy()
    assert (quotients == [[2], [3]]).all()
