"""Where subspaces and tables meet other algebras, and operations that were written for wholes."""

import math

import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.transform import Rotation

import gentensor as gt
from gentensor import algebras
from gentensor.algebras import Clifford, Complex, Interval, Octonion, Quaternion, Trivector
from gentensor.algebras.protocol import known_zeros
from gentensor.kernels.scalar import graph
from tests.structured import Best, Pose

Plane = Clifford(2)
Vector = Plane.graded(1)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (Plane(1, 2, 3, 4), Quaternion(1, 2, 3, 4)),
        (Vector(1, 2), Quaternion(1, 2, 3, 4)),
        (Plane(1, 2, 3, 4), Complex(1, 2)),
        (Octonion(*range(8)), Clifford(3)(*range(8))),
    ],
)
def test_a_table_does_not_take_another_algebras_fields_for_its_own(left, right):
    for a, b in [(left, right), (gt.tensor([left]), gt.tensor([right]))]:
        with pytest.raises(gt.AlgebraError, match=r"`\*` is not defined between"):
            a * b


def test_a_table_acts_on_an_algebra_that_knows_it():
    class Weight(gt.VectorSpace):
        size: gt.Scalar

        def __rmul__(self, other):
            return Weight(other.s * self.size) if isinstance(other, Plane) else NotImplemented

    assert Plane(2, 0, 0, 1) * Weight(3) == Weight(6)


def test_terms_come_from_the_table_unless_the_product_is_overridden():
    space = Clifford(1, 1, 1)
    pair = space.graded(1, 3), space.graded(0, 2)
    assert known_zeros._stated_table(*pair) == sorted(known_zeros._traced_table(*pair))

    class Opposite(Plane):
        def __mul__(self, other):
            return Plane.__mul__(other, self)

    own = gt.subspace(Opposite, ["e1", "e2"])
    assert (own(1, 0) * own(0, 1)).e12 == -1


def test_a_state_widens_until_it_holds_every_step(device):
    v = gt.tensor([[1.0, 2.0], [3.0, -1.0], [0.0, 2.0]], Vector, device=device)
    products = [[0, 1, 2, 0], [1, 0, 0, -7], [0, -14, 2, 0]]
    assert gt.scan(lambda s, x: s * x, v).components.tolist() == products
    assert gt.scan(lambda s, x: s * x, v, initial=1).components.tolist() == products

    product, total = gt.fold(lambda s, x: (s[0] * x, s[1] + x), v, initial=(1, 0))
    assert product.components.tolist() == products[-1]
    assert (total.algebra, total.components.tolist()) == (Vector[gt.float64], [4, 3])


def test_a_state_keeps_the_fields_of_its_initial_value():
    none = gt.zeros(0, Vector)
    assert gt.fold(lambda s, x: x, none, initial=Plane(1, 2, 3, 4)).item() == Plane(1, 2, 3, 4)


def test_logsumexp_of_a_subspace_without_the_numbers():
    angles = np.array([0.5, 1.0, -2.0])
    found = gt.logsumexp(gt.tensor(angles, gt.subspace(Complex, ["im"])))
    assert_allclose(found.numpy(), scipy.special.logsumexp(1j * angles))


def test_rotations_take_subspaces():
    yaw = gt.subspace(Quaternion, ["w", "z"])(math.cos(0.25), math.sin(0.25))
    along = gt.subspace(Trivector, ["x"])(2.0)
    expected = Rotation.from_rotvec([0, 0, 0.5])
    assert_allclose(gt.fields_of(algebras.rotate(yaw, along)), expected.apply([2, 0, 0]))
    assert_allclose(algebras.to_rotation_matrix(yaw), expected.as_matrix(), atol=1e-15)
    for q in (yaw, gt.tensor(yaw)):
        assert algebras.to_scipy_rotation(q).approx_equal(expected)
    assert algebras.cross(along, Trivector(0, 1, 0)) == Trivector(0, 0, 2)


def test_fields_of_intervals_where_the_zero_is_infinite():
    t = gt.from_fields(Best[Interval], cost=gt.tensor([[1.0, 2.0]], Interval), via=3)
    assert_array_equal(t.cost.components.numpy(), [[1, 2]])
    assert t.via.tolist() == [3]


@pytest.mark.parametrize(
    ("algebra", "message"),
    [(Best, "unit cannot scale the integer fields of Best"), (Pose, "reals scale, unlike Pose")],
)
def test_unit_says_why_it_cannot_draw(algebra, message):
    with pytest.raises(gt.AlgebraError, match=message):
        gt.random.unit(2, algebra)


def test_a_product_that_is_too_long_is_refused_before_it_is_studied(monkeypatch):
    class Long(gt.VectorSpace, laws=gt.laws.associative_multiplication):
        terms: gt.Scalars[4]

        def __mul__(self, other):
            a, b = self.terms, other.terms
            assert not isinstance(a[0], int | float), "a law was tried"
            return Long([sum(a[i] * b[k - i] for i in range(4)) for k in range(4)])

    t = gt.zeros(3, Long)
    monkeypatch.setattr(graph, "MOST_STEPS", 15)
    with pytest.raises(gt.AlgebraError, match="needs 16 or more scalar operations"):
        t @ t
    with pytest.raises(gt.AlgebraError, match="a kernel may have at most 15"):
        t.prod()
