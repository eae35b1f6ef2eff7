"""A field holds what its annotation says, and its name never means something else."""

import copy
import dataclasses
import pickle
import types
import typing
from fractions import Fraction

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, DoubleDouble, Quaternion


def with_fields(annotations, base=gt.VectorSpace, **members):
    body = {"__annotations__": annotations, "__module__": __name__, **members}
    return types.new_class("Mine", (base,), {}, lambda own: own.update(body))


@pytest.mark.parametrize(
    "annotation",
    [
        *(gt.float32, complex, str, Fraction, Quaternion[gt.float32], DoubleDouble, list),
        *("gt.float32", int | None),
    ],
    ids=repr,
)
def test_an_annotation_that_would_be_ignored_is_refused(annotation):
    with pytest.raises(gt.AlgebraError, match=r"Mine\.count is annotated .*gt\.Scalar"):
        with_fields({"weight": gt.Scalar, "count": annotation})


@pytest.mark.parametrize(
    ("annotation", "algebra"),
    [
        *((gt.int32, gt.int32), ("gt.int32", gt.int32), (np.dtype("int8"), gt.int8)),
        *((int, gt.int64), ("int", gt.int64), (typing.Annotated[int, "a count"], gt.int64)),
        *((bool, gt.bool), (gt.bool, gt.bool), (tuple[float, float], gt.float64)),
        *((Quaternion, Quaternion[gt.float64]), ("Quaternion", Quaternion[gt.float64])),
    ],
    ids=repr,
)
def test_a_field_holds_what_its_annotation_names(annotation, algebra):
    mine = with_fields({"weight": gt.Scalar, "count": annotation}, gt.Algebra)
    width = {tuple[float, float]: 3, Quaternion: 5, "Quaternion": 5}.get(annotation, 2)
    assert gt.tensor([1] * width, mine).count.algebra is algebra


@pytest.mark.parametrize(
    "annotation", [gt.Scalar, "gt.Scalar", float, "float", typing.Any], ids=str
)
def test_annotations_of_any_scalar(annotation):
    assert gt.tensor([1.5], with_fields({"x": annotation})).item().x == 1.5


def test_an_annotation_may_repeat_the_scalar_that_the_algebra_fixes():
    for annotation in (int, gt.int32):
        t = gt.tensor([3], with_fields({"x": annotation}, scalar=gt.int32))
        assert t.numpy().dtype == np.int32
    for annotation, message in ((float, "is annotated"), (gt.int64, "does not add and scale")):
        with pytest.raises(gt.AlgebraError, match=message):
            with_fields({"x": annotation}, scalar=gt.int32)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"scalar": gt.int32, "one": (0.5,)}, "int32 cannot hold"),
        ({"scalar": Complex}, "must be a plain one"),
        ({"rounding": (1, 1)}, "rounding must be"),
        ({"residues_modulo": 7, "scalar": gt.float32}, "residues_modulo takes"),
        ({"weight_algebra": Quaternion[gt.float32]}, "without a subscript"),
        ({"laws": gt.laws.ring}, "laws go in the class statement"),
        ({"y": gt.Scalar}, "is written `y: gt.Scalar`"),
    ],
)
def test_other_declarations_that_would_be_ignored(members, message):
    with pytest.raises(gt.AlgebraError, match=message):
        with_fields({"x": gt.Scalar}, **members)


def test_a_subscript_or_an_argument_that_would_be_lost():
    with pytest.raises(gt.AlgebraError, match="would not keep the subscript"):
        with_fields({}, Complex[gt.int32])
    with pytest.raises(gt.AlgebraError, match="positional argument"):
        with_fields({"x": gt.Scalar, "scale": dataclasses.InitVar[float]})
    with pytest.raises(TypeError, match="cannot be joined"):
        gt.laws.derived | gt.laws.ring


class Blob(gt.VectorSpace):
    size: gt.Scalar
    mass: gt.Scalar
    one = (1, 1)

    def __mul__(self, other):
        return Blob(self.size * other.size, self.mass * other.mass)


@pytest.mark.parametrize(
    "name", ["size", "shape", "ndim", "T", "grad", "device", "components", "mean", "max"]
)
def test_a_name_of_both_a_field_and_an_attribute_is_refused(name, device):
    t = gt.tensor([[1, 2], [3, 4], [5, 6]], with_fields({name: float, "x": float}), device=device)
    for u in (t, t + t, t[1:], t.detach()):
        with pytest.raises(gt.AlgebraError, match=rf't\.field\("{name}"\)'):
            getattr(u, name)
        with pytest.raises(gt.AlgebraError, match="both a field"):
            setattr(u, name, t)
    assert t.field(name).tolist() == [1, 3, 5]
    assert t.x.tolist() == [2, 4, 6]
    assert gt.sum(gt.stack([t, 2 * t])).field(name).item() == 27
    assert gt.tensor([t, t]).x.shape == (2, 3)


def test_such_tensors_work_as_any_others(tmp_path):
    t = gt.tensor([[1, 2], [3, 4]], Blob, requires_grad=True)
    (t @ t).field("size").backward()
    assert t.grad.tolist() == [Blob(2, 0), Blob(6, 0)]
    assert gt.map(lambda blob: blob.size, t).tolist() == [1, 3]
    assert gt.GenTensor.size.fget(t) == 2
    gt.save(tmp_path / "t", t)
    for u in (
        pickle.loads(pickle.dumps(t)),
        copy.deepcopy(t),
        gt.load(tmp_path / "t", algebras=[Blob]),
    ):
        assert u.tolist() == t.tolist()
        with pytest.raises(gt.AlgebraError, match="both a field"):
            _ = u.size
    layer = gt.nn.Linear(2, 3, algebra=Blob)
    optimiser = gt.optim.Adam(layer.parameters(), 0.1)
    before = layer.weight.tolist()
    gt.abs2(layer(t)).sum().backward()
    optimiser.step()
    assert layer.weight.tolist() != before


def test_the_field_of_a_field():
    t = gt.tensor([[1, 2, 3, 4]], Complex[Blob])
    assert t.size == 1
    assert t.im.field("size").tolist() == [3]
    with pytest.raises(gt.AlgebraError, match="both a field"):
        _ = t.im.size


def test_an_algebra_of_integers_refuses_a_fraction(device):
    count = with_fields({"n": gt.int32}, scalar=gt.int32)
    for value in (1.5, Fraction(3, 2), np.float32("nan")):
        with pytest.raises(gt.AlgebraError, match="hold int32"):
            count(value)
    t = gt.tensor([2, 3], count, device=device)
    assert (t * 2.0).tolist() == [count(4), count(n=6)]
    for f in (lambda: t * 1.5, lambda: t / 2, lambda: gt.map(count, t.n / 2)):
        with pytest.raises(ValueError, match="not whole"):
            f().numpy()


def test_the_epsilon_of_an_algebra_with_a_fixed_scalar():
    class Narrow(gt.VectorSpace):
        x: gt.Scalar
        scalar = gt.float32

    assert gt.epsilon(gt.zeros(2, Narrow)) == 2.0**-23
