import itertools
import operator
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor import algebras
from gentensor._cli.check import check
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
from gentensor.algebras.protocol.nesting import layout_of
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


@pytest.mark.parametrize(
    ("algebra", "law"),
    [
        (algebras.MinPlus[Dual], "associative multiplication"),
        (algebras.LogSemiring[Dual], "associative multiplication"),
        (Trivector[GF(4)], "action of a product"),
        (Clifford(1, 0)[Interval[gt.float32]], "associative addition"),
    ],
    ids=str,
)
def test_unusual_nestings_raise_no_false_alarm(algebra, law):
    assert law in check_laws(algebra, examples=15)


def test_a_quotient_of_multivectors_keeps_its_scalar():
    t = gt.ones(2, Clifford(1, 0)[Interval[gt.float32]])
    assert (t / t).algebra is t.algebra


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


def test_a_nesting_is_held_to_the_laws_of_its_outer_algebra():
    class Broken(Dual, laws=gt.laws.ring):
        def __mul__(self, o):
            """It has both identities and is associative, but does not distribute."""
            return Broken(self.re * o.re, self.re * self.re * o.eps + self.eps * o.re * o.re)

    for scalar in (GF(7), Mod(12), Complex, Object(Fraction), gt.int32):
        with pytest.raises(LawViolation, match="distributivity") as caught:
            check_laws(Broken[scalar], examples=30)
        law = next(law for law in gt.laws.ring if law.name == caught.value.law)
        assert operator.ne(*law.equation(**caught.value.example))
    with pytest.raises(LawViolation):
        check_laws(Broken[Quaternion], examples=30)
    with pytest.raises(LawViolation, match="distributivity"):
        law_tests(Broken[GF(7)], examples=30)().test_left_distributivity()


def test_a_law_that_need_not_carry_over_must_still_hold_over_the_reals():
    class Nilpotent(Dual, laws=gt.laws.field):
        pass

    with pytest.raises(LawViolation, match="left inverse"):
        check_laws(Nilpotent[GF(7)], examples=30)


@pytest.mark.parametrize("laws", [gt.laws.field, gt.laws.commutative_ring], ids=["field", "ring"])
def test_a_scalar_with_few_laws_does_not_excuse_a_wrong_inverse(laws):
    class Plane(gt.VectorSpace, laws=laws):
        x: gt.Scalar
        y: gt.Scalar
        one = (1, 0)

        def __mul__(self, o):
            return Plane(self.x * o.x - self.y * o.y, self.x * o.y + self.y * o.x)

        def inverse(self):
            norm = self.x * self.x + self.y * self.y
            return Plane(self.x / norm, self.y / norm)

    with pytest.raises(LawViolation, match="Plane breaks left inverse"):
        check_laws(Plane[Interval], examples=5)


def test_a_gradient_is_checked_where_the_result_is_finite():
    assert "a / b" in check_laws(algebras.SplitComplex[Interval], examples=3).gradients

    class Unbounded(gt.Algebra, laws=gt.laws.commutative_addition):
        value: gt.Scalar

        def __add__(self, other):
            return Unbounded(abs(self.value + other.value) + np.inf)

    assert "infinite" in check_laws(Unbounded, examples=3).unchecked["gradient of a + b"]


@pytest.mark.parametrize(
    ("algebra", "name", "reason"),
    [
        (Dual[Quaternion], "commutative multiplication", "Quaternion is not known to have this"),
        (Complex[GF(5)], "left inverse", "need not carry over from GF(5)"),
        (Complex[Object(Fraction)], "kernels", "objects are not compiled"),
        (GF(7), "gradients", "int64 has none"),
        (algebras.LogSemiring, "star", "no check for a method of this name"),
        (Complex[gt.int8], "overflow", "too large for int8"),
    ],
    ids=str,
)
def test_a_report_names_what_it_did_not_check(algebra, name, reason):
    report = check_laws(algebra, examples=5)
    assert reason in report.unchecked[name]
    assert reason in str(report).partition("Not checked:")[2]
    assert name not in report
    declared_names = {law.name for law in layout_of(algebra).families[0]._laws}
    assert declared_names <= {*report.proved, *report.tested, *report.unchecked}


def test_laws_that_were_not_asked_for_are_named():
    report = check_laws(declared.Matrix2, gt.laws.additive_group)
    assert report.unchecked["left distributivity"] == "it is not among those given"


@pytest.mark.parametrize(
    ("scalar", "modulus"), [(gt.int64, 2**61 - 1), (gt.int32, 65537), (gt.uint8, 251)]
)
def test_overflow_in_a_kernel_is_caught(scalar, modulus):
    def residues(multiply):
        class Residue(gt.Algebra, laws=gt.laws.commutative_multiplication):
            value: gt.Scalar
            zero, one = (0,), (1,)

            def __mul__(self, other):
                return Residue(multiply(self.value, other.value))

        return Residue[scalar]

    with pytest.raises(LawViolation, match="never overflow") as caught:
        check_laws(residues(lambda a, b: a * b % modulus), examples=5)
    a, b = (int(x.value) for x in caught.value.example.values())
    assert abs(a * b) > np.iinfo(scalar).max
    assert "a * b" in check_laws(residues(gt.minimum), examples=5).kernels


def test_overflow_is_caught_where_the_algebra_fixes_its_scalar():
    class Residue(gt.Algebra, laws=gt.laws.commutative_semiring):
        value: gt.Scalar
        zero, one, scalar = (0,), (1,), gt.int64

        def __post_init__(self):
            self.set_fields(self.value % (2**32 + 15))

        def __add__(self, other):
            return Residue(self.value + other.value)

        def __mul__(self, other):
            return Residue(self.value * other.value)

    with pytest.raises(LawViolation, match="never overflow"):
        check_laws(Residue, examples=10)


def test_a_wrong_inverse_is_caught_although_no_law_of_it_is_declared():
    class Careless(Dual):
        def __truediv__(self, other):
            return self * other.inverse()

        def inverse(self):
            return Careless(1 / self.re, -self.eps / self.re)

    with pytest.raises(LawViolation, match="left inverse"):
        check_laws(Careless, examples=5)


def test_a_law_of_ones_own_is_checked_anew():
    factor = [2]
    law = gt.laws.law("a multiple", lambda a: (a + a, factor[0] * a))
    assert check_laws(declared.Matrix2, law).proved == ("a multiple",)
    factor[0] = 3
    with pytest.raises(LawViolation, match="a multiple"):
        check_laws(declared.Matrix2, law)


def test_overflow_in_a_sum_whose_result_fits_is_caught():
    class Middle(gt.Algebra, laws=gt.laws.commutative_addition):
        value: gt.Scalar
        zero = (0,)

        def __add__(self, other):
            return Middle((self.value + other.value) // 2)

    with pytest.raises(LawViolation, match=r"(?s)kernel of a \+ b.*never overflow"):
        check_laws(Middle[gt.int32], examples=5)


def test_the_command_fails_for_a_law_that_a_nesting_breaks(tmp_path, capsys, monkeypatch):
    (tmp_path / "mine.py").write_text(
        "import gentensor as gt\n"
        "class Broken(gt.algebras.Dual, laws=gt.laws.ring):\n"
        "    def __mul__(a, b):\n"
        "        return Broken(a.re * b.re, a.re * a.re * b.eps + a.eps * b.re * b.re)\n"
    )
    monkeypatch.syspath_prepend(tmp_path)  # The command adds to the path, and this undoes that.
    assert check(f"{tmp_path}/mine.py:Broken[GF(7)]", "cpu") == 1
    assert "FAILED: Broken[GF(7)] breaks" in capsys.readouterr().out
