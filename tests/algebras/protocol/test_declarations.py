"""Ways of declaring an algebra that Python allows, and mistakes in them."""

import dataclasses
import operator

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, MaxPlus
from gentensor.testing import check_laws, discover_laws


class Multiplies:
    def __mul__(self, other):
        a, b = dataclasses.astuple(self), dataclasses.astuple(other)
        return type(self)(a[0] * b[0], a[1] * b[1])


@dataclasses.dataclass(frozen=True)
class Pair(Multiplies, gt.VectorSpace):
    a: gt.Scalar
    b: gt.Scalar

    def __len__(self):
        return 2

    def __getitem__(self, n):
        return (self.a, self.b)[n]


def test_a_decorated_sequence_with_a_mixin():
    t = gt.tensor([Pair(1, 2), Pair(3, 4)])
    assert (t.shape, (t * t * 2).tolist()) == ((2,), [Pair(2, 8), Pair(18, 32)])
    with pytest.raises(dataclasses.FrozenInstanceError):
        t[0].item().a = 1


def test_scaling_from_both_sides_outside_a_vector_space():
    class Scaled(gt.Algebra):
        a: gt.Scalar
        b: gt.Scalar

        def __mul__(self, number):
            return Scaled(self.a * number, self.b * number)

        __rmul__ = __mul__

    assert (2 * gt.tensor([1, 2], Scaled)).item() == Scaled(2, 4)


def test_boolean_identities_make_a_boolean_algebra():
    class Parity(gt.Algebra, laws=gt.laws.commutative_semiring):
        bit: gt.Scalar
        zero, one = (False,), (True,)

        def __add__(self, other):
            return Parity(self.bit ^ other.bit)

        def __mul__(self, other):
            return Parity(self.bit & other.bit)

    assert "a @ b" in check_laws(Parity).kernels
    assert gt.ones(3, Parity[gt.bool]).sum().item() == Parity(True)


@pytest.mark.parametrize(
    ("method", "use"),
    [
        ("__mul__", lambda x: x * x),
        ("__neg__", operator.neg),
        ("conj", gt.conj),
        ("inverse", gt.inverse),
        ("sqrt", gt.sqrt),
        ("exp", gt.exp),
    ],
)
def test_a_method_that_returns_the_wrong_type(method, use):
    wrong = type(Complex)("Wrong", (Complex,), {method: lambda self, *_: (self.re, self.im)})
    for x in (wrong(1.0, 2.0), gt.ones(2, wrong)):
        with pytest.raises(gt.AlgebraError, match=f"Wrong.{method} must return a Wrong, got tuple"):
            use(x)
    if method not in ("sqrt", "exp"):
        with pytest.raises(gt.AlgebraError, match="must return a Wrong"):
            discover_laws(wrong)


def test_faulty_declarations():
    with pytest.raises(gt.AlgebraError, match=r"Long.one must be a tuple .* re, im; got"):
        type(Complex)("Long", (Complex,), {"one": (1, 0, 0)})
    with pytest.raises(gt.AlgebraError, match="positional"):

        class Named(gt.VectorSpace):
            a: gt.Scalar = dataclasses.field(kw_only=True)


def test_a_mapped_function_keeps_an_integer_tropical_zero():
    zero, half = gt.zeros(1, MaxPlus[gt.int32]), gt.tensor([0.5], MaxPlus)
    assert gt.map(operator.mul, zero, half).numpy() == -np.inf
