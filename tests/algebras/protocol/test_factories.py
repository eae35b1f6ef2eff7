"""Classes from `@gt.factory`: their names, their arguments, and their files."""

import json
import pickle

import numpy as np
import pytest
from safetensors import safe_open

import gentensor as gt
from gentensor._files import identities
from gentensor.algebras import GF, Clifford, Complex, DoubleDouble, Dual, cayley_dickson


@gt.factory
def Scaled(k, unit="m", *, sign=1):  # noqa: N802
    class Scaled(gt.VectorSpace):
        x: gt.Scalar

        def __mul__(self, other):
            return Scaled(sign * k * self.x * other.x)

    return Scaled


@gt.factory
def _tagged(tag):
    class Tagged(Complex):
        pass

    return Tagged


@gt.factory
def named(n):
    class Named(Dual):
        pass

    Named.__name__ = f"Order{n}"
    return Named


@gt.factory
def chosen(n):
    return Scaled(n) if n else Complex


@gt.factory
def Wide(tag):  # noqa: N802
    class Wide(DoubleDouble, limb=gt.float64):
        pass

    return Wide


def test_a_class_prints_as_its_call():
    name = "Scaled(5, 'm', sign=1)"
    assert repr(Scaled(5)) == name
    assert repr(Scaled(5)(2)) == f"{name}(2)"
    assert repr(Dual[Scaled(5)[gt.float32]]) == f"Dual[{name}[float32]]"
    assert repr(gt.tensor([2.0], Scaled(5))) == f"GenTensor([2.], {name}[float64])"
    with pytest.raises(gt.AlgebraError, match=r"Scaled\(5, .* and Scaled\(6, "):
        gt.tensor([2.0], Scaled(5)) + gt.tensor([2.0], Scaled(6))
    assert repr(Complex[Wide(1)]) == "Complex[Wide(1)]"


@pytest.mark.parametrize(
    ("argument", "shown"),
    [
        (np.int64(3), "3"),
        (Complex[gt.float32], "Complex[float32]"),
        ((gt.sqrt,), "(sqrt,)"),
        (frozenset("ba"), "{'a', 'b'}"),
        (object(), "<object object>"),
    ],
    ids=lambda value: type(value).__name__,
)
def test_arguments_print_alike_in_every_process(argument, shown):
    assert repr(_tagged(argument)) == f"Tagged({shown})"


def test_a_name_of_its_own_is_kept():
    assert [*map(repr, (named(2), GF(7), Clifford(2)))] == ["Order2", "GF(7)", "Clifford(2, 0)"]
    assert repr(chosen(2)) == "Scaled(2, 'm', sign=1)"
    assert repr(chosen(0)) == "Complex"
    assert Complex.__qualname__ == "Complex"


def test_equal_calls_give_one_class():
    assert Scaled(5) is Scaled(k=5) is Scaled(5, "m") is Scaled(sign=1, unit="m", k=5)
    assert Scaled(5) is not Scaled(5, sign=-1)
    for cls in (Scaled(5), Scaled(5, sign=-1), _tagged(1)):
        assert pickle.loads(pickle.dumps(cls)) is cls
    with pytest.raises(TypeError, match=r"Scaled\(\): missing a required argument: 'k'"):
        Scaled()


def test_a_file_tells_apart_classes_that_compute_alike(tmp_path):
    path, classes = tmp_path / "file", [Scaled(2, "m"), Scaled(2, "s"), Scaled(3)]
    gt.save(path, [gt.tensor([1.0], cls) for cls in classes])
    loaded = gt.load(path, algebras=classes[::-1])
    assert [type(t.item()) for t in loaded] == classes
    with pytest.raises(gt.AlgebraError, match=r"Scaled\(2, 's', sign=1\).* is unknown here"):
        gt.load(path, algebras=classes[::2])


def test_a_file_with_bare_names_opens(tmp_path, monkeypatch):
    """Release 0.1.0 wrote only the name in the class statement."""
    describe, path = identities.describe, tmp_path / "file"
    classes = [Scaled(2), Scaled(3), cayley_dickson(_tagged(1))]

    def as_released(*arguments):
        return {key: value for key, value in describe(*arguments).items() if key != "call"}

    with monkeypatch.context() as patch:
        patch.setattr(identities, "describe", as_released)
        gt.save(path, [gt.zeros(1, cls) for cls in classes])
    with safe_open(path, "numpy") as file:
        saved = json.loads(file.metadata()["gentensor.algebras"])
    assert [x["name"] for x in saved] == ["Scaled", "Scaled", "cayley_dickson(Tagged)"]
    assert [type(t.item()) for t in gt.load(path, algebras=classes[::-1])] == classes
