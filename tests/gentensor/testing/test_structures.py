"""The laws of monoids, groups, Lie algebras and lattices."""

import operator
import pickle
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor import laws
from gentensor._cli.check import check
from gentensor.algebras import GF, Object, Quaternion
from gentensor.testing import LawViolation, assert_close, check_laws, discover_laws, gradcheck
from tests.structures import (
    Affine,
    Bits,
    Chain,
    Cyclic,
    Divisor,
    Heisenberg,
    Motion,
    Permutation,
    Phase,
    So3,
    sl2_table,
)

SETS = ("monoid", "group", "abelian_group", "lie_algebra", "lattice")
GROUP, ABELIAN = SETS[:2], SETS[:3]


def sets_among(found):
    return tuple(name for name in SETS if getattr(laws, name) <= found)


def test_the_sets_share_the_laws_of_rings():
    assert laws.monoid <= laws.ring
    assert laws.monoid <= laws.group <= laws.abelian_group
    assert laws.vector_space | laws.distributive <= laws.lie_algebra
    assert laws.idempotent_addition | laws.commutative_multiplication <= laws.lattice
    assert not laws.group <= laws.field
    for name in SETS:
        assert pickle.loads(pickle.dumps(getattr(laws, name))) == getattr(laws, name)
    assert len({law.name for law in laws.known}) == len(laws.known.members)


@pytest.mark.parametrize(
    ("algebra", "sets"),
    [
        (Cyclic, ABELIAN),
        (Permutation, GROUP),
        (Affine, GROUP),
        (Heisenberg, GROUP),
        (Phase, ABELIAN),
        (Motion, GROUP),
        (So3, ("lie_algebra",)),
        (gt.from_table("Sl2", sl2_table()), ("lie_algebra",)),
        (Chain, ("lattice",)),
        (Bits, ("lattice",)),
        (Divisor, ("lattice",)),
    ],
    ids=str,
)
def test_a_right_declaration_is_accepted_and_discovered(algebra, sets):
    assert sets_among(gt.laws_of(algebra)) == sets
    report = check_laws(algebra, examples=10)
    assert sets_among(report.laws) == sets
    assert "a * b" in report.kernels
    assert sets_among(discover_laws(algebra, examples=5).laws) == sets


def test_a_polynomial_group_and_a_bracket_keep_their_laws_over_a_finite_field():
    assert laws.group <= gt.laws_of(Heisenberg[GF(5)])
    assert "Jacobi identity" in {law.name for law in gt.laws_of(So3[GF(7)])}


@pytest.mark.parametrize("algebra", [Quaternion, GF(7), gt.float64, Object(Fraction)], ids=str)
def test_a_ring_is_no_group(algebra):
    report = discover_laws(algebra, examples=3)
    assert sets_among(report.laws) == ("monoid",)
    assert not report.violated["left group inverse"].example["a"]


class Unshifted(Affine):
    def inverse(self):
        return Unshifted(1 / self.slope, -self.shift)


class AllAffine(Affine):
    """It says that any numbers make an element, even a slope of 0."""

    @classmethod
    def example(cls, slope, shift):
        return cls(slope, shift)


class UndefinedAtOne(Affine):
    def inverse(self):
        size = (self.slope - 1) ** 2 + self.shift**2
        return UndefinedAtOne(size / (size * self.slope), -self.shift / self.slope)


class OwnInverse(Permutation):
    def inverse(self):
        return self


class Commuting(Permutation, laws=laws.abelian_group):
    pass


class Mirrored(Phase):
    def inverse(self):
        return Mirrored(-self.re, self.im)


class Difference(Cyclic):
    def __mul__(self, other):
        return Difference(self.steps - other.steps)


class QuaternionGroup(Quaternion, laws=laws.group):
    pass


class FieldGroup(GF(5), laws=laws.group):
    pass


class NoJacobi(So3):
    def __mul__(self, o):
        twist = self.x * o.y - self.y * o.x
        return NoJacobi(twist, self.z * o.x - self.x * o.z, twist)


class Squares(So3):
    def __mul__(self, o):
        return Squares(0 * self.x, 0 * self.y, self.x * o.x)


class TwoJoins(Chain):
    __mul__ = Chain.__add__.__wrapped__


class Toggles(Bits):
    def __add__(self, other):
        return Toggles(self.members ^ other.members)


@pytest.mark.parametrize(
    ("algebra", "broken"),
    [
        (Unshifted, "left group inverse"),
        (OwnInverse, "left group inverse"),
        (Commuting, "commutative multiplication"),
        (Mirrored, "left group inverse"),
        (Difference, "associative multiplication"),
        (NoJacobi, "Jacobi identity"),
        (Squares, "alternating multiplication"),
        (TwoJoins, "absorption of a product"),
        (Toggles, "idempotent addition"),
    ],
    ids=str,
)
def test_a_wrong_declaration_is_caught(algebra, broken):
    assert broken not in {law.name for law in gt.laws_of(algebra)}
    with pytest.raises(LawViolation, match=broken) as caught:
        check_laws(algebra, examples=30)
    law = next(law for law in laws.known if law.name == broken)
    identities = {
        name: algebra(*getattr(algebra, name)) for name in ("zero", "one") if name in law.parameters
    }
    assert operator.ne(*law.equation(**caught.value.example, **identities))


@pytest.mark.parametrize("algebra", [QuaternionGroup, FieldGroup], ids=str)
def test_a_zero_spoils_a_declared_group(algebra):
    assert sets_among(gt.laws_of(algebra)) == ("monoid",)
    with pytest.raises(LawViolation, match="left group inverse") as caught:
        check_laws(algebra, examples=5)
    assert not caught.value.example["a"]


def test_singular_elements_are_left_out_only_where_the_algebra_does_not_state_its_own():
    assert "singular elements" in check_laws(Affine, examples=10).unchecked
    with pytest.raises(LawViolation, match="divides by zero") as caught:
        check_laws(AllAffine, examples=10)
    assert caught.value.example["a"].slope == 0
    with pytest.raises(LawViolation, match="divides by zero") as caught:
        check_laws(UndefinedAtOne)
    assert caught.value.example["a"] == UndefinedAtOne(1, 0)


def test_unit_elements_of_a_vector_space_are_a_group():
    class Versor(Quaternion, laws=laws.group):
        @classmethod
        def example(cls, *numbers):
            return gt.normalize(cls(*numbers))

    assert laws.group <= gt.laws_of(Versor)
    assert laws.group in check_laws(Versor, examples=10)


def test_a_table_that_is_no_bracket_derives_none_of_its_laws():
    split = gt.from_table("Split", [[[1, 0], [0, 1]], [[0, 1], [1, 0]]])
    new = set(laws.lie_algebra | laws.lattice | laws.group) - set(laws.field | laws.vector_space)
    assert not new & set(gt.laws_of(split))


def test_the_command_checks_a_group(capsys, monkeypatch):
    monkeypatch.syspath_prepend(".")  # The command adds to the path, and this undoes that.
    assert check("tests.structures:Heisenberg", "cpu") == 0
    assert "left group inverse" in capsys.readouterr().out
    assert check(f"{__name__}:Unshifted", "cpu") == 1
    assert "FAILED: Unshifted breaks left group inverse" in capsys.readouterr().out


def test_a_group_computes_without_addition(tmp_path):
    data = np.random.default_rng(0).uniform(0.5, 1.5, (4, 2))
    t, exponents = gt.tensor(data, Affine), [-3, 0, 1, 5]
    matrices = [np.array([row, [0, 1]]) for row in data]
    assert_close(t.prod(), np.linalg.multi_dot(matrices)[0])
    assert_close(gt.cumprod(t)[1], (matrices[0] @ matrices[1])[0])
    powers = [np.linalg.matrix_power(m, n)[0] for m, n in zip(matrices, exponents, strict=True)]
    assert_close(t ** gt.tensor(exponents), np.array(powers))
    assert_close(t**-1, np.linalg.inv(matrices)[:, 0])
    assert_close(t / t, gt.ones(4, Affine))
    assert gradcheck(lambda t: gt.cumprod(t) / t.prod() ** -2, t)
    gt.save(tmp_path / "maps", t)
    assert (gt.load(tmp_path / "maps", algebras=[Affine]) == t).all()
