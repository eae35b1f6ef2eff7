import itertools
import operator
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor import algebras
from gentensor.algebras import (
    GF,
    Clifford,
    Complex,
    Dual,
    Interval,
    Mod,
    Object,
    Octonion,
    Quaternion,
    Trivector,
    cayley_dickson,
)
from gentensor.testing import LawViolation, check_laws, discover_laws, law_tests
from tests import declared

BY_NAME = [
    "SplitComplex",
    "Octonion",
    "MinPlus",
    "MaxTimes",
    "LogSemiring",
    "Boolean",
    "Interval",
    "DoubleFloat",
]
CATALOGUE = [
    *(getattr(algebras, name) for name in BY_NAME),
    *(GF(2), GF(2**63 - 25), GF(2**8), Mod(12), Clifford(2, 0, 1), cayley_dickson(Octonion)),
    *(Dual[Dual], Quaternion[Complex], Quaternion[GF(7)], Complex[gt.int8], Interval[gt.float32]),
    *(Object(Fraction), Object(int), Complex[Object(Fraction)]),
]

TestMatrices = law_tests(declared.Matrix2)


@pytest.mark.parametrize("algebra", CATALOGUE, ids=repr)
def test_the_catalogue_obeys_its_laws(algebra):
    report = check_laws(algebra, examples=30)
    assert gt.laws.additive_monoid | gt.laws.multiplicative_identities in report


def test_a_report_names_what_was_compiled(device):
    report = check_laws(Trivector, device=device)
    assert {"action of a product", "action on a sum"} <= set(report.proved)
    assert report.kernels == report.gradients == ("a + b", "a - b", "p * a")


@pytest.mark.parametrize(("i", "j"), [*itertools.product(range(4), repeat=2)])
def test_each_sign_error_in_hamiltons_table_is_caught(i, j):
    table = declared.doubled_table(2)
    table[i, j] *= -1
    with pytest.raises(LawViolation) as caught:
        check_laws(declared.by_table("Typo", table, gt.laws.ring))
    assert all(gt.abs2(x) == 1 for x in caught.value.example.values())


@pytest.mark.parametrize(
    ("algebra", "held", "broken"),
    [
        (
            Quaternion,
            gt.laws.division_ring | gt.laws.multiplicative_norm,
            "commutative multiplication",
        ),
        (Octonion, gt.laws.alternative_ring | gt.laws.inverses, "associative multiplication"),
        (cayley_dickson(Octonion), gt.laws.distributive | gt.laws.involution, "left alternativity"),
        (Interval, gt.laws.associative_multiplication, "left distributivity"),
        (Clifford(3), gt.laws.ring, "left inverse"),
        (Mod(12), gt.laws.commutative_ring, "left inverse"),
        (declared.Leaky, gt.laws.commutative_multiplication, "associative addition"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_discovery(algebra, held, broken):
    report = discover_laws(algebra, examples=40)
    assert held in report
    assert broken not in report
    law = next(law for law in gt.laws.known if law.name == broken)
    if "inverse" not in broken:
        assert operator.ne(*law.equation(**report.violated[broken].example))
    assert broken in str(report).partition("It breaks")[2]


def test_a_kernel_that_differs_from_python_is_caught():
    class TwoFaced(Dual):
        def __mul__(self, other):
            product = super().__mul__(other)
            return product if isinstance(self.re, np.floating) else -product

    with pytest.raises(LawViolation, match=r"kernel of a \* b"):
        check_laws(TwoFaced, gt.laws.distributive)


def test_a_wrong_gradient_is_caught():
    class Stairs(Dual):
        def conj(self):
            """Steps too fine for a finite difference to see, each with a derivative of 0."""
            return Stairs(self.re, gt.floor(self.eps * 2.0**45) / 2.0**45)

    with pytest.raises(LawViolation, match=r"gradient of conj\(a\)"):
        check_laws(Stairs, gt.laws.distributive)


def test_law_tests_fail_one_by_one():
    tests, failed = law_tests(Quaternion, gt.laws.commutative_ring)(), []
    names = [name for name in dir(tests) if name.startswith("test_")]
    for name in names:
        try:
            getattr(tests, name)()
        except LawViolation:
            failed.append(name)
    assert len(names) == len(gt.laws.commutative_ring.members) + 2
    assert failed == ["test_commutative_multiplication"]
