"""A declared law is tried before an operation relies on it."""

import functools
import math
import operator
import subprocess
import sys
import types
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor import algebras
from gentensor.algebras import GF, Clifford, Complex, Mod, Object
from gentensor.algebras.protocol.nesting import layout_of
from gentensor.algebras.protocol.proofs import holds
from gentensor.testing import LawViolation, check_laws
from tests import declared

INF = math.inf


def of_one_field(laws, add, multiply=operator.mul, zero=0, one=1, **members):
    body = {
        "__annotations__": {"value": gt.Scalar},
        "zero": (zero,),
        "one": (one,),
        "__add__": lambda a, b: a.unchecked(add(a.value, b.value)),
        "__mul__": lambda a, b: a.unchecked(multiply(a.value, b.value)),
        **members,
    }
    return types.new_class("Mine", (gt.Algebra,), {"laws": laws}, lambda own: own.update(body))


def halving(a, b):
    return a / 2 + b


def test_a_sum_that_is_falsely_declared_associative_goes_in_order(device):
    halves = of_one_field(gt.laws.semiring, halving)
    t = gt.ones(5000, halves, device=device)
    for total in (t.sum(), t @ t, gt.cumsum(t)[-1], gt.einsum("i,i,i->", t, t, t)):
        assert total.item().value == 2


def test_a_law_is_not_relied_on_where_no_element_is_found_to_try_it():
    mine = of_one_field(gt.laws.additive_monoid, halving, __post_init__=only(0, 1))
    assert gt.ones(5000, mine).sum().item().value == 2


def test_a_product_that_is_falsely_declared_associative_goes_in_order():
    t = gt.ones(5000, of_one_field(gt.laws.commutative_semiring, operator.add, halving))
    assert t.prod().item().value == gt.cumprod(t)[-1].item().value == 2


def test_a_sum_that_is_falsely_declared_to_commute_keeps_its_order(rng):
    class Composed(declared.Affine, laws=gt.laws.additive_monoid):
        def __add__(self, then):
            return Composed(then.scale * self.scale, then.scale * self.shift + then.shift)

    rows = np.stack([rng.choice([-1.0, 1.0], 5001), rng.integers(-9, 9, 5001)], -1)
    expected = functools.reduce(operator.add, (Composed(*row) for row in rows.tolist()))
    assert gt.tensor(rows, Composed).sum().item() == expected


def test_a_law_that_fails_only_at_ties_is_not_relied_on():
    class Best(gt.Algebra, laws=gt.laws.additive_monoid):
        score: gt.Scalar
        label: gt.Scalar
        zero = (-INF, -1)

        def __add__(self, other):
            return gt.where(other.score > self.score, other, self)

    rows = np.stack([np.arange(5001) >= 37, np.arange(5001)], -1).astype(float)
    assert gt.tensor(rows, Best).sum().item() == Best(1, 37)


def test_einsum_and_matrix_power_do_not_rely_on_false_distributivity(rng):
    mine = of_one_field(gt.laws.commutative_semiring, operator.add, gt.maximum, one=-INF)
    x = rng.integers(1, 9, (3, 3)).astype(float)
    t = gt.tensor(x, mine)
    terms = np.maximum(np.maximum(x[:, :, None, None], x[None, :, :, None]), x[None, None])
    assert gt.einsum("ij,jk,kl->il", t, t, t).numpy().tolist() == terms.sum((1, 2)).tolist()
    assert gt.linalg.matrix_power(t, 4).tolist() == (t @ t @ t @ t).tolist()
    with pytest.raises(gt.AlgebraError, match=r"closure needs a semiring.*Mine breaks .*for a = "):
        gt.linalg.closure(t)


def test_linear_algebra_does_not_rely_on_false_laws():
    table = declared.doubled_table(2)
    a = gt.tensor(
        np.arange(16.0).reshape(2, 2, 4) ** 2, declared.by_table("H", table, gt.laws.field)
    )
    with pytest.raises(gt.AlgebraError, match="H breaks commutative multiplication"):
        gt.linalg.det(a)

    class Nilpotent(algebras.Dual, laws=gt.laws.field):
        pass

    a = gt.tensor([[[0, 9], [1, 0]], [[1, 0], [1, 0]]], Nilpotent)  # Its largest pivot divides 0.
    np.testing.assert_allclose(
        (gt.linalg.inv(a) @ a).numpy(), gt.eye(2, Nilpotent).numpy(), atol=1e-12
    )
    with pytest.raises(gt.AlgebraError, match="Nilpotent breaks left inverse"):
        gt.linalg.lu(a)


def fermat(n, laws=gt.laws.field, scalar=gt.int64):
    """The integers modulo n, with an inverse that is right only if n is prime."""
    return of_one_field(
        laws,
        lambda a, b: (a + b) % n,
        lambda a, b: a * b % n,
        scalar=scalar,
        __post_init__=lambda a: a.set_fields((a.value - a.value % 1) % n),
        __neg__=lambda a: a.unchecked(-a.value % n),
        inverse=lambda a: a ** (n - 2),
    )


@pytest.mark.parametrize(
    "algebra",
    [
        *(fermat(6), fermat(26), fermat(91), fermat(256), Complex[fermat(26)]),
        *(fermat(26, gt.laws.commutative_ring), fermat(26, scalar=gt.float64)),
    ],
    ids=["6", "26", "91", "256", "nested", "undeclared", "floats"],
)
def test_a_wrong_inverse_of_a_determinant_is_refused(algebra):
    a = gt.eye(2, algebra)
    a[0, 0] = a[0, 0] + a[0, 0]
    a = a + a + a + a + a
    for solving in (gt.linalg.inv, lambda a: gt.linalg.solve(a, gt.ones(2, algebra), side="right")):
        with pytest.raises(gt.AlgebraError, match=r"breaks left inverse.* for u = "):
            solving(a)


def test_an_inverse_is_refused_only_where_it_is_wrong(device):
    a = gt.tensor([[2, 3], [1, 7]], fermat(26), device=device)
    with pytest.raises(gt.AlgebraError, match=r"are Mine\(11\) and Mine\(1\), for u = Mine\(11\)"):
        gt.linalg.inv(a)
    assert gt.linalg.det(a).numpy() == 11
    a = gt.tensor([[2, 3], [1, 2]], a.algebra, device=device)
    assert gt.linalg.inv(a).numpy().tolist() == [[2, 23], [25, 2]]


@pytest.mark.parametrize("name", ["inv", "det", "lu", "rref", "matrix_rank"])
def test_a_pivot_is_checked_although_the_quick_test_passes(name):
    carmichael = fermat(7 * 13 * 19)
    assert gt.laws_of(carmichael) == gt.laws.field
    with pytest.raises(gt.AlgebraError, match=r"breaks left inverse.* for u = Mine\(7\)"):
        getattr(gt.linalg, name)(gt.tensor([[7, 1], [1, 1]], carmichael))


def test_a_false_zero_is_refused_and_a_false_one_is_not_used():
    with pytest.raises(gt.AlgebraError, match="Mine breaks additive identity"):
        gt.ones(5000, of_one_field(gt.laws.additive_monoid, operator.add, zero=1)).sum()
    t = gt.ones(5000, of_one_field(gt.laws.semiring, operator.add, one=2)) * 0.5
    assert t.prod().item().value == 1


def test_a_false_modulus_is_not_relied_on(rng):
    mine = of_one_field(
        gt.laws.commutative_ring,
        lambda a, b: (a + b) % 11,
        lambda a, b: a * b % 11,
        scalar=gt.int64,
        residues_modulo=7,
    )
    x = rng.integers(0, 11, (40, 40))
    assert ((gt.tensor(x, mine) @ gt.tensor(x, mine)).numpy() == x @ x % 11).all()


def test_laws_of_leaves_out_what_fails():
    found = gt.laws_of(of_one_field(gt.laws.additive_monoid | gt.laws.distributive, halving))
    assert found == gt.laws.distributive


def only(first, second):
    def check(self):
        self.set_fields(
            gt.require(self.value, (self.value == first) | (self.value == second), "no")
        )

    return check


def within(low, high):
    def check(self):
        self.set_fields(gt.require(self.value, (self.value >= low) & (self.value <= high), "range"))

    return check


def clamped(low, high):
    return lambda a, b: gt.maximum(low, gt.minimum(high, a + b))


def clamped_sum(low, high, **members):
    return of_one_field(gt.laws.additive_monoid, clamped(low, high), **members)


SATURATING = {
    "16 bits in int32": (clamped_sum(-32768, 32767)[gt.int32], 100),
    "16 bits in floats": (clamped_sum(-32768, 32767), 100),
    "8 bits in int16": (clamped_sum(-127, 127)[gt.int16], 100),
    "32 bits in int64": (clamped_sum(-(2**31), 2**31 - 1)[gt.int64], 10**7),
    "a float limit": (clamped_sum(-1e12, 1e12), 2**30),
    "from below only": (clamped_sum(-(10**8), 2**62)[gt.int64], -(10**6)),
    "a stated range": (clamped_sum(-9000, 9000, __post_init__=within(-9000, 9000))[gt.int32], 100),
    "the scalar's ends": (of_one_field(gt.laws.additive_monoid, gt.saturating_add)[gt.int16], 100),
}


@pytest.mark.parametrize("name", SATURATING)
def test_a_sum_that_saturates_goes_in_order_and_is_reported(name):
    algebra, step = SATURATING[name]
    steps = [step] * 5000 + [-step // 32] * 5000
    expected = functools.reduce(operator.add, map(algebra, steps))
    assert gt.tensor(steps, algebra).sum().item() == expected
    assert not holds(gt.laws.associative_addition, layout_of(algebra))
    with pytest.raises(LawViolation, match="associative addition") as caught:
        check_laws(algebra, examples=5)
    a, b, c = caught.value.example.values()
    assert (a + b) + c != a + (b + c)


def test_a_product_that_saturates_goes_in_order():
    mine = of_one_field(gt.laws.semiring, gt.maximum, clamped(-32768, 32767), -32768, 0)[gt.int32]
    assert gt.tensor([100] * 5000 + [-3] * 5000, mine).prod().item().value == 32767 - 15000
    with pytest.raises(LawViolation, match="associative multiplication"):
        check_laws(mine, gt.laws.associative_multiplication, examples=5)


def test_check_laws_finds_the_ties_that_the_quick_test_does():
    class Best(gt.Algebra, laws=gt.laws.commutative_addition):
        score: gt.Scalar
        label: gt.Scalar

        def __add__(self, other):
            return gt.where(other.score > self.score, other, self)

    with pytest.raises(LawViolation, match="commutative addition"):
        check_laws(Best, examples=1)


def positive(add, multiply, zero, one):
    example = classmethod(lambda cls, x: cls(abs(x)))
    return of_one_field(gt.laws.commutative_semiring, add, multiply, zero, one, example=example)


RIGHT_AT_ANY_SIZE = {
    "a finite infinity": positive(gt.minimum, lambda a, b: gt.minimum(a + b, 10**5), 10**5, 0),
    "capped counts": of_one_field(
        gt.laws.commutative_semiring,
        clamped(0, 1000),
        lambda a, b: gt.minimum(a * b, 1000),
        example=classmethod(lambda cls, x: cls(abs(x) // 1)),
    ),
    "unsigned saturation": of_one_field(gt.laws.additive_monoid, gt.saturating_add)[gt.uint16],
    "residues": of_one_field(gt.laws.associative_addition, lambda a, b: (a + b) % 7)[gt.int32],
    "lengths": positive(lambda a, b: gt.sqrt(a * a + b * b), operator.mul, 0, 1),
    "speeds": of_one_field(
        gt.laws.additive_monoid,
        lambda a, b: (a + b) / (1 + a * b),
        example=classmethod(lambda cls, x: cls(x / (1 + abs(x)))),
    ),
}


@pytest.mark.parametrize("name", RIGHT_AT_ANY_SIZE)
def test_large_examples_raise_no_false_alarm(name):
    algebra = RIGHT_AT_ANY_SIZE[name]
    assert holds(gt.laws.associative_addition, layout_of(algebra))
    assert gt.laws_of(algebra) == check_laws(algebra, examples=5).laws


SEMIRING = gt.laws.commutative_semiring
CORRECT = {
    "floats": of_one_field(SEMIRING, operator.add),
    "tropical": of_one_field(SEMIRING, gt.minimum, operator.add, INF, 0),
    "bottleneck": declared.Bottleneck,
    "viterbi, with no constraint stated": of_one_field(SEMIRING, gt.maximum),
    "fuzzy": of_one_field(SEMIRING, gt.maximum, gt.minimum),
    "Lukasiewicz": of_one_field(SEMIRING, gt.maximum, lambda a, b: gt.maximum(a + b - 1, 0)),
    "chances": of_one_field(SEMIRING, gt.maximum, __post_init__=within(0, 1)),
    "a narrow range": of_one_field(
        SEMIRING, gt.maximum, gt.minimum, 100, 101, __post_init__=within(100, 101)
    ),
    "lengths": of_one_field(SEMIRING, lambda a, b: gt.sqrt(a * a + b * b)),
    "resistances": of_one_field(SEMIRING, lambda a, b: 1 / (1 / a + 1 / b), zero=INF),
    "logarithms": of_one_field(
        SEMIRING, lambda a, b: gt.log(gt.exp(a) + gt.exp(b)), operator.add, -INF, 0
    ),
    "capped counts": of_one_field(
        SEMIRING, lambda a, b: gt.minimum(a + b, 5), lambda a, b: gt.minimum(a * b, 5)
    ),
    "residues in floats": of_one_field(SEMIRING, lambda a, b: (a + b) % 5, lambda a, b: a * b % 5),
    "bits": of_one_field(SEMIRING, operator.or_, operator.and_, 0, 255, scalar=gt.uint8),
    "truth": of_one_field(SEMIRING, lambda a, b: a + b - a * b, __post_init__=only(0, 1)),
    "truth by a comparison": of_one_field(SEMIRING, lambda a, b: gt.where(a + b > 0, 1, 0)),
}


@pytest.mark.parametrize("name", CORRECT)
def test_an_algebra_that_is_correct_on_its_own_elements_keeps_its_laws(name):
    assert gt.laws_of(CORRECT[name]) == SEMIRING


@pytest.mark.parametrize(
    "algebra",
    [
        *(algebras.Quaternion, algebras.Octonion, algebras.Dual, algebras.Trivector),
        *(algebras.Interval, algebras.LogSemiring, algebras.MaxTimes, algebras.Boolean),
        *(algebras.MinPlus, algebras.MaxPlus[gt.int8], Complex[gt.uint8], Clifford(3, 0, 1)),
        *(GF(2), GF(2**63 - 25), GF(2**8), Mod(12), declared.Einstein, declared.Affine),
    ],
    ids=repr,
)
def test_correct_algebras_keep_their_fast_paths(algebra):
    layout = layout_of(algebra)
    assert holds(layout.families[0]._laws, layout)
    assert gt.laws_of(algebra) == layout.families[0]._laws


def test_laws_given_to_a_class_of_objects_are_tried():
    class Difference(int):
        def __mul__(self, other):
            return Difference(int(self) - int(other))

    with pytest.raises(gt.AlgebraError, match=r"Object\(Difference\) breaks"):
        gt.linalg.det(
            gt.tensor([[1, 2], [3, 4]], Object(Difference, laws=gt.laws.commutative_ring))
        )
    for cls in (Fraction, Decimal, float, complex):
        assert gt.laws_of(Object(cls, laws=gt.laws.field)) == gt.laws.field


def test_a_method_may_ask_for_its_own_laws():
    def add(a, b):
        gt.laws_of(mine)
        return halving(a, b)

    mine = of_one_field(gt.laws.additive_monoid, add)
    assert gt.laws_of(mine) == gt.laws.Laws()


def test_it_needs_no_hypothesis_and_draws_no_random_number():
    script = """
import random, sys
import gentensor as gt
before = random.getstate(), gt.random.get_state()
assert gt.laws.field <= gt.laws_of(gt.algebras.GF(11))
assert "hypothesis" not in sys.modules and before == (random.getstate(), gt.random.get_state())
"""
    subprocess.run([sys.executable, "-c", script], check=True)


class Opaque:
    """The guard cannot look into a memory view."""

    def __init__(self, value):
        self.view = memoryview(bytearray([value]))

    def __getitem__(self, key):
        return self.view[key]

    def __setitem__(self, key, value):
        self.view[key] = value


@pytest.mark.parametrize("holder", [lambda value: [value], Opaque], ids=["list", "opaque"])
def test_verdicts_follow_what_the_methods_reach(holder):
    divisor = holder(1)
    mine = of_one_field(SEMIRING, lambda a, b: a / divisor[0] + b)
    t = gt.ones(5000, mine)
    for divisor[0], total in ((1, 5000), (2, 2), (1, 5000)):
        assert (gt.laws_of(mine) == SEMIRING) is (total == 5000)
        assert t.sum().item().value == (t @ t).item().value == total
        assert gt.cumsum(t)[-1].item().value == total


def test_the_method_of_elimination_follows_what_the_methods_reach():
    square = [-1]

    class Plane(gt.VectorSpace, laws=gt.laws.field):
        x: gt.Scalar
        y: gt.Scalar
        one = (1, 0)

        def __mul__(self, o):
            return Plane(self.x * o.x + square[0] * self.y * o.y, self.x * o.y + self.y * o.x)

        def inverse(self):
            return Plane(self.x, -self.y) / (self.x * self.x - square[0] * self.y * self.y)

    a = gt.tensor([[[0, 9], [1, 0]], [[1, 0], [1, 0]]], Plane)
    for square[0] in (-1, 0):
        found = (gt.linalg.inv(a) @ a).numpy()
        np.testing.assert_allclose(found, gt.eye(2, Plane).numpy(), atol=1e-12)
        assert (gt.laws.field <= gt.laws_of(Plane)) is (square[0] == -1)


def test_a_proof_follows_what_the_methods_reach():
    twist = [0]

    class Twisted(algebras.Dual, laws=gt.laws.derived):
        def __mul__(self, o):
            return Twisted(self.re * o.re, self.re * o.eps + (1 + twist[0]) * self.eps * o.re)

    for twist[0] in (0, 1):
        assert (gt.laws.commutative_multiplication <= gt.laws_of(Twisted)) is not bool(twist[0])


def test_infinities_and_rounding_follow_the_class():
    mine = of_one_field(None, gt.minimum, operator.add, 127, 0)
    t = gt.tensor([127], mine[gt.int8])
    assert t.item().value == 127
    mine.zero = (INF,)
    assert t.item().value == INF

    mine.rounding = (-1,)
    assert gt.tensor([mine(0.1)], mine[gt.float32]).item().value < 0.1
    mine.rounding = (1,)
    assert gt.tensor([mine(0.1)], mine[gt.float32]).item().value > 0.1


def test_a_number_as_an_operand_follows_from_real():
    scale = [2]
    from_real = classmethod(lambda cls, value: cls(value * scale[0]))
    t = gt.zeros(1, of_one_field(None, operator.add, from_real=from_real))
    for scale[0] in (2, 3):
        assert (t + 1.0).item().value == scale[0]
        assert gt.concat([t, t])[:1].copy().__iadd__(1.0).item().value == scale[0]


def test_the_laws_of_objects_follow_their_class():
    class Skewed(int):
        skew = 0

        def __add__(self, other):
            return Skewed(int(self) + int(other) * (1 + Skewed.skew))

    algebra = Object(Skewed, laws=gt.laws.commutative_addition)
    for Skewed.skew in (0, 1):
        assert (gt.laws_of(algebra) == gt.laws.commutative_addition) is not bool(Skewed.skew)


@pytest.mark.parametrize("exponent", [2, 4, 7, 100])
def test_powers_go_in_order_where_squaring_would_differ(exponent):
    mine = of_one_field(SEMIRING, operator.add, halving)
    expected = functools.reduce(halving, [3.0] * exponent)
    assert (mine(3.0) ** exponent).value == expected
    assert (gt.tensor([3.0], mine) ** exponent).item().value == expected


def test_a_file_describes_the_algebra_as_it_is_now(tmp_path):
    factor = [1]
    mine = of_one_field(None, operator.add, lambda a, b: a * b * factor[0])
    for factor[0] in (1, 2):
        gt.save(tmp_path / f"{factor[0]}", gt.ones(1, mine))
    assert gt.load(tmp_path / "2", algebras=[mine]).tolist() == [mine(1)]
    with pytest.raises(gt.AlgebraError, match="is now"):
        gt.load(tmp_path / "1", algebras=[mine])


def test_a_scalar_of_ones_own_that_has_changed_is_refused():
    factor = [1]

    class Scaled(algebras.DoubleDouble, limb=gt.float64):
        def __add__(self, other):
            return Scaled(self.hi + other.hi * factor[0], self.lo)

    t = gt.ones(1, Scaled)
    assert (t + t).numpy() == 2
    factor[0] = 2
    for add in (operator.add, functools.partial(gt.map, lambda a, b: a + b)):
        with pytest.raises(gt.AlgebraError, match="Scaled use has changed"):
            add(t, t)
    factor[0] = 1
    assert (t + t).numpy() == 2


def test_a_leak_too_small_for_examples_to_show():
    def leaking(a, b):
        return a * (1 - 1e-9) + b

    total = gt.ones(5000, of_one_field(SEMIRING, leaking)).sum().item().value
    assert total == functools.reduce(leaking, [1.0] * 5000)
