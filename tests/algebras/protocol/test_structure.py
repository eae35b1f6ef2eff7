"""Fields that hold other algebras or tuples."""

from __future__ import annotations

import copy
import itertools
import pickle
from fractions import Fraction
from typing import ClassVar

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gentensor as gt
from gentensor.algebras import (
    GF,
    Complex,
    DoubleDouble,
    Dual,
    Interval,
    MinPlus,
    Object,
    Quaternion,
    Trivector,
)
from tests.structured import Jet, Pose, pose_matrices

RANDOM = np.random.default_rng(0)
POSES = RANDOM.normal(size=(2, 7, 7))
JETS = RANDOM.normal(size=(2, 3, 3, 5))


def truncated_product(a, b):
    return np.convolve(a, b)[:5]


def test_an_element_keeps_its_fields_in_their_own_algebras():
    pose = Pose.from_components(*range(7))
    assert gt.fields_of(pose) == (Quaternion(0, 1, 2, 3), Trivector(4, 5, 6))
    assert repr(pose) == "Pose(Quaternion(0, 1, 2, 3), Trivector(4, 5, 6))"
    assert Pose(1, 0) == Pose(shift=0, turn=1) == Pose.from_components(*Pose.one)
    assert hash(pose) == hash(copy.deepcopy(pose))
    assert pickle.loads(pickle.dumps(pose)) == pose
    assert Jet([1, 2, 3, 4, 5]).terms == Jet(np.arange(1, 6)).terms == (1, 2, 3, 4, 5)
    assert Jet.zero == (0,) * 5
    assert type(Pose[gt.float32].from_components(*Pose.one).turn.w) is np.float32
    assert Pose[Dual].from_components(*range(14)).shift.x == Dual(8, 9)


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Pose(Trivector(1, 2, 3), 0), gt.AlgebraError, "turn holds a Quaternion, got Triv"),
        (lambda: Pose([1, 0, 0, 0], 0), gt.AlgebraError, "turn holds a Quaternion, got list"),
        (lambda: Pose(*Pose.one), TypeError, "use Pose.from_components"),
        (lambda: Pose.from_components(1, 2), gt.AlgebraError, r"7 components \(turn.w, "),
        (lambda: Jet((1, 2)), gt.AlgebraError, "a tuple of 5 values, got 2"),
        (lambda: Jet(1), gt.AlgebraError, "a tuple of 5 values, got a real"),
    ],
)
def test_a_field_refuses_what_it_does_not_hold(make, error, message):
    with pytest.raises(error, match=message):
        make()


@pytest.mark.parametrize(
    ("base", "annotations", "message"),
    [
        (gt.Algebra, {"a": gt.Scalar, "b": gt.float32}, "floats of all fields are of one scalar"),
        (gt.Algebra, {"a": gt.Scalar, "b": Complex[gt.float64]}, "floats of all fields"),
        (gt.Algebra, {"a": tuple[gt.Scalar, ...]}, "no field can hold"),
        (gt.Algebra, {"a": tuple[gt.Scalar, int]}, "no field can hold"),
        (gt.Algebra, {"a": tuple[gt.Scalars[2], gt.Scalars[2]]}, "no field can hold"),
        (gt.Algebra, {"a": gt.Scalars}, "no field can hold"),
        (gt.Algebra, {"a": DoubleDouble}, "no field can hold"),
        (gt.Algebra, {"a": Object(Fraction)}, "no field can hold"),
        (gt.Algebra, {"a": gt.Algebra}, "no field can hold"),
        (gt.Algebra, {"a": Quaternion | None}, "no field can hold"),
        (gt.Algebra, {"a": str}, "no field can hold"),
        (gt.Algebra, {"a": "Undefined"}, "no field can hold"),
        (gt.Algebra, {"a": "gt.Scalars[0]"}, "from 1 to 256"),
        (gt.Algebra, {"a": gt.Scalars[200], "b": gt.Scalars[57]}, "257 components"),
        (gt.VectorSpace, {"a": gt.Scalar, "b": gt.int64}, "does not add and scale"),
        (gt.VectorSpace, {"a": MinPlus}, "does not add and scale"),
    ],
)
def test_an_annotation_that_cannot_be_honoured_is_refused(base, annotations, message):
    with pytest.raises(gt.AlgebraError, match=message):
        type("Bad", (base,), {"__annotations__": annotations, "__module__": __name__})


def test_a_postponed_annotation_sees_the_names_around_its_class():
    def declare(count, Part):  # noqa: N803
        class Row(gt.VectorSpace):
            head: Part[gt.Scalar]
            rest: gt.Scalars[count]
            label: ClassVar[str] = "row"

        return Row

    class Longer(declare(3, Complex)):
        more: tuple[Dual[Complex], Dual[Complex]]

    t = gt.tensor(np.arange(13.0), Longer)
    assert t.head.item() == Complex(0, 1)
    assert t.rest.tolist() == [2, 3, 4]
    assert t.more.algebra is Dual[Complex[gt.float64]]
    assert t.more[1].eps.item() == Complex(11, 12)


def test_fields_that_all_name_a_scalar_fix_it():
    class Residues(gt.Algebra):
        a: GF(7)
        b: GF(5)

        def __mul__(self, other):
            return Residues(self.a * other.a, self.b * other.b)

    class Weighted(Residues):
        weight: gt.Scalar

    t = gt.tensor([[10, 8], [2, 4]], Residues)
    assert (t * t).numpy().tolist() == [[2, 4], [4, 1]]
    assert t.a.algebra is GF(7)
    weighted = gt.tensor([[10, 8, 0.5]], Weighted)
    assert weighted.a.item() == GF(7)(3)
    assert weighted.weight.item() == 0.5


def test_products_of_poses_are_those_of_their_matrices(device):
    a, b = (gt.tensor(x, Pose, device=device) for x in POSES)
    first, second = pose_matrices(POSES)
    assert_allclose(pose_matrices((a * b).numpy()), first @ second, atol=1e-12)
    assert_allclose(pose_matrices((a / b).numpy()), first @ np.linalg.inv(second), atol=1e-12)
    running = np.array(list(itertools.accumulate(first, np.matmul)))
    assert_allclose(pose_matrices(gt.cumprod(a).numpy()), running, rtol=1e-10, atol=1e-9)
    assert_allclose(pose_matrices(gt.prod(a).numpy()), running[-1], rtol=1e-10, atol=1e-9)
    cubes = np.linalg.matrix_power(first, -3)
    assert_allclose(pose_matrices((a**-3).numpy()), cubes, rtol=1e-10, atol=1e-12)


def test_matrices_of_series(device):
    a, b = (gt.tensor(x, Jet, device=device) for x in JETS)
    rows, columns = JETS[0], JETS[1].swapaxes(0, 1)
    expected = [[sum(map(truncated_product, row, col)) for col in columns] for row in rows]
    assert_allclose((a @ b).terms.numpy(), expected, atol=1e-12)
    assert_allclose((2 - a / 4).numpy(), 2 * np.eye(5)[0] - JETS[0] / 4)
    assert_allclose(abs(a).numpy(), np.linalg.norm(JETS[0], axis=-1))


def test_a_field_is_a_view(device):
    poses, jets = gt.tensor(POSES[0], Pose, device=device), gt.tensor(JETS[0], Jet, device=device)
    assert poses.turn.algebra is Quaternion[gt.float64]
    assert jets.terms.shape == (3, 3, 5)
    poses.shift = Trivector(1, 2, 3)
    poses.turn.x[2:] = 9
    jets.terms[..., 4] = 0
    expected = POSES[0].copy()
    expected[:, 4:], expected[2:, 1] = (1, 2, 3), 9
    assert_array_equal(poses.numpy(), expected)
    assert_array_equal(jets.numpy(), JETS[0] * [1, 1, 1, 1, 0])


def test_gradients_pass_through_fields_and_back(device):
    turn, shift = POSES[0, :, :4], POSES[0, 0, 4:]
    q = gt.tensor(turn, Quaternion, device=device, requires_grad=True)
    v = gt.tensor(shift, Trivector, device=device, requires_grad=True)
    gt.abs2(gt.cumprod(gt.from_fields(Pose, turn=q, shift=v)).shift).sum().backward()

    def loss(turn, shift):
        rows = np.concatenate([turn, np.broadcast_to(shift, (7, 3))], axis=1)
        return sum(
            m[:3, 3] @ m[:3, 3] for m in itertools.accumulate(pose_matrices(rows), np.matmul)
        )

    tiny = 1e-30j  # The complex step gives a derivative to full precision.
    by_turn = [loss(turn + tiny * d.reshape(7, 4), shift).imag / 1e-30 for d in np.eye(28)]
    by_shift = [loss(turn, shift + tiny * d).imag / 1e-30 for d in np.eye(3)]
    assert_allclose(q.grad.numpy().ravel(), by_turn, rtol=1e-9)
    assert_allclose(v.grad.numpy(), by_shift, rtol=1e-9)


def test_a_structured_algebra_nests_both_ways():
    a, b = JETS[:, 0, 0], JETS[:, 1, 1]
    outer = gt.tensor(a.ravel(), Dual[Jet]) * gt.tensor(b.ravel(), Dual[Jet])
    inner = gt.tensor(a.T.ravel(), Jet[Dual]) * gt.tensor(b.T.ravel(), Jet[Dual])
    change = truncated_product(a[0], b[1]) + truncated_product(a[1], b[0])
    assert_allclose(outer.eps.terms.numpy(), change)
    assert_allclose(inner.terms.eps.numpy(), change)
    exact = gt.tensor([[Fraction(1, 3), 1, 0, 0, 0]], Jet[Object(Fraction)])
    assert (exact * exact).item().terms == (Fraction(1, 9), Fraction(2, 3), 1, 0, 0)


def test_fields_that_are_bounds_round_outward_and_are_checked():
    class Box(gt.Algebra):
        x: Interval
        weight: gt.Scalar

    box = gt.tensor([[0.1, 0.1, 0.1]], Box).astype(Box[gt.float32]).item()
    assert box.x.lo < 0.1 < box.x.hi
    assert box.weight == np.float32(0.1)
    with pytest.raises(ValueError, match="lo"):
        gt.tensor([[2, 1, 0]], Box)


def test_an_example_takes_components_or_fields():
    class ByField(Pose):
        @classmethod
        def example(cls, turn, shift):
            return cls(gt.normalize(turn), shift)

    class Flat(Pose):
        @classmethod
        def example(cls, *numbers):
            return cls(gt.normalize(Quaternion(*numbers[:4])), Trivector(*numbers[4:]))

    for algebra in (ByField, Flat):
        algebra.__post_init__ = lambda self: None
    for algebra in (ByField, Flat):
        assert_allclose(abs(gt.random.normal(5, algebra).turn).numpy(), 1)


def test_from_fields_takes_data_as_users_have_it():
    turn, shift = POSES[0, :, :4], POSES[0, :, 4:]
    narrow = gt.from_fields(Pose, turn=torch.tensor(turn).float(), shift=[1, 2, 3])
    assert narrow.algebra is Pose[gt.float32]
    assert narrow.shift[3].item() == Trivector(1, 2, 3)
    assert_array_equal(gt.from_fields(Pose, shift=shift, turn=turn).numpy(), POSES[0])
    assert gt.from_fields(Pose, turn=1, shift=0).item() == Pose(1, 0)
    assert gt.from_fields(Pose, turn=[Quaternion(0, 1, 0, 0)], shift=0).shape == (1,)
    assert_array_equal(gt.from_fields(Jet, terms=JETS[0]).numpy(), JETS[0])
    assert gt.from_fields(Jet, terms=([7, 8], 1, 0, 0, 0)).terms[:, 0].tolist() == [7, 8]
    duals = gt.from_fields(Complex, re=gt.tensor([[1, 2]], Dual), im=3)
    assert duals.algebra is Complex[Dual[gt.float64]]
    assert duals.item().im == Dual(3, 0)
    third = gt.from_fields(Complex[DoubleDouble], re=Fraction(1, 3), im=0).item().re
    assert third == DoubleDouble(Fraction(1, 3))
    point = gt.from_fields(Interval[gt.float32], lo=0.1, hi=[0.1]).item()
    assert point.lo < 0.1 < point.hi
    with pytest.raises(gt.AlgebraError, match=r"has the fields turn, shift.*got turn"):
        gt.from_fields(Pose, turn=turn)
    with pytest.raises(gt.ShapeError, match="last axis of 5"):
        gt.from_fields(Jet, terms=np.ones((5, 4)))
    with pytest.raises(gt.AlgebraError, match="turn holds a Quaternion"):
        gt.from_fields(Pose, turn=gt.tensor(shift, Trivector), shift=0)


def test_a_change_to_the_algebra_of_a_field_is_noticed():
    factor = 1

    class Inner(gt.Algebra):
        x: gt.Scalar

        def __mul__(self, other):
            return Inner(factor * self.x * other.x)

    class Outer(gt.Algebra):
        part: Inner

        def __mul__(self, other):
            return Outer(self.part * other.part)

    t = gt.tensor([3.0], Outer)
    assert (t * t).part.x.item() == 9
    factor = 2
    assert (t * t).part.x.item() == 18


CELL = """
class Pair(gt.VectorSpace):
    a: gt.Scalar
    b: gt.Scalar
    one = (1, 1)

    def __mul__(self, other):
        return Pair(self.a * other.a, self.b * other.b)
"""


@pytest.mark.parametrize(
    "meet",
    [
        lambda old, new: old + new,
        lambda old, new: new @ old,
        lambda old, new: old * old,
        lambda old, new: old == new,
        lambda old, new: gt.stack([old, new]),
        lambda old, new: gt.where(True, old, new),
        lambda old, new: new.__setitem__(..., old),
        lambda old, new: old.astype(new.algebra),
        lambda old, new: gt.asarray(old, new.algebra),
        lambda old, new: gt.tensor([old[0].item(), new[0].item()]),
    ],
)
def test_a_class_that_was_redefined_is_named_as_such(meet):
    notebook, tensors = {"gt": gt, "__name__": "__main__"}, []
    for _ in range(2):
        exec(CELL, notebook)
        tensors.append(gt.ones(2, notebook["Pair"]))
    with pytest.raises(gt.AlgebraError, match="the class Pair was redefined"):
        meet(*tensors)
