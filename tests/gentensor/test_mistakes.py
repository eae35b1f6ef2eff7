"""A newcomer's likeliest mistakes with tensors, gradients, files and devices name their fixes."""

import io
import sys

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Clifford, Complex, Quaternion

x = gt.ones(3)
q = gt.ones((2, 3), Quaternion)


def leaf():
    return gt.ones(3, requires_grad=True)


def count_and_add(state, term):
    return state[0] + 1, state[1] + term


def nested(state, term):
    (count, total), other = state
    return (count + 1, total + term), other


def backward_twice():
    w = leaf()
    loss = (w * w).sum()
    loss.backward()
    loss.backward()


def descend_on_the_tape():
    w = leaf()
    w -= 1


def load_a_numpy_file():
    np.save("ones.npy", np.ones(30))
    gt.load("ones.npy")


def sparse_product():
    gt.matmul(gt.sparse.from_coordinates([0], [1], [1.0], (3, 3)), x)


def vector():
    return gt.tensor([[1, 2, 3, 4, 5]], Clifford(2, 3).graded(1))


MISTAKES = [
    (lambda: gt.grad(leaf().sum(), leaf()), TypeError, r"takes a function.*loss.backward"),
    (lambda: gt.zeros(2, 3), gt.AlgebraError, r"A shape is one argument, such as \(2, 3\)"),
    (lambda: gt.random.normal(2, 3), gt.AlgebraError, "A shape is one argument"),
    (lambda: gt.tensor([1, 2, 3], Quaternion), gt.ShapeError, "4 components.*astype"),
    (lambda: gt.zeros(3, dtype=gt.float32), TypeError, "'dtype'; .* take it as algebra="),
    (lambda: gt.tensor([1], dtype=gt.float32), TypeError, "'dtype'; .* take it as algebra="),
    (lambda: gt.random.normal(size=3), TypeError, "'size'; write shape="),
    (lambda: q.sum(dim=0), TypeError, "'dim'; write axis=$"),
    (lambda: gt.mean(q, 0, keepdim=True), TypeError, "'keepdim'; write keepdims=$"),
    (lambda: gt.cat, AttributeError, "use gt.concat"),
    (lambda: q.view(6), AttributeError, r"use t.reshape\(shape\)"),
    (lambda: q.dtype, AttributeError, "use t.algebra"),
    (lambda: q.astype(gt.float32), gt.AlgebraError, r"astype\(Quaternion\[gt.float32\]\)"),
    (lambda: vector().e12, AttributeError, "stores only e1, e2, e3, e4, e5, .* astype"),
    (lambda: gt.ones(1, Complex).w, AttributeError, r"fields of Complex\[float64\] are re, im"),
    (lambda: x.w, AttributeError, "float64 has no fields"),
    (lambda: gt.ones((2, 3, 4)).transpose(0, 1), gt.ShapeError, "use swapaxes"),
    (lambda: gt.stack(x, x), TypeError, r"gt.stack\(\[a, b\]\)"),
    (lambda: gt.concat(x, x), TypeError, r"gt.concat\(\[a, b\]\)"),
    (lambda: gt.max(x, x), TypeError, "use gt.maximum"),
    (lambda: gt.min(x, 0.5), TypeError, "use gt.minimum"),
    (lambda: bool(x), gt.ShapeError, r"use any\(\) or all\(\)"),
    (lambda: q.max(), gt.AlgebraError, "no order.*key=abs"),
    (lambda: gt.map(x, abs), TypeError, "takes the function first"),
    (lambda: gt.map(lambda a: a if a > 0 else 0, x), gt.TraceError, "Use gt.where"),
    (lambda: gt.fold(count_and_add, x, initial=[0, 0]), gt.AlgebraError, "one flat tuple"),
    (lambda: gt.fold(nested, x, initial=((0, 0), 0)), gt.AlgebraError, "one flat tuple"),
    (lambda: gt.scan(count_and_add, x), gt.AlgebraError, "one flat tuple"),
    (sparse_product, TypeError, "multiply by it with @"),
    (lambda: gt.tensor([1, 2], requires_grad=True), gt.AlgebraError, "write the data as floats"),
    (lambda: leaf().copy().backward(), gt.ShapeError, "reduce it to a loss"),
    (lambda: x.sum().backward(), RuntimeError, "requires_grad=True"),
    (backward_twice, RuntimeError, "retain_graph=True"),
    (descend_on_the_tape, RuntimeError, "only under gt.no_grad"),
    (lambda: gt.jacobian(gt.sin, x), TypeError, "argnums are an integer .* got a GenTensor"),
    (lambda: gt.save(q, "q.safetensors"), TypeError, "the path first"),
    (lambda: gt.save("layer.safetensors", gt.nn.Module()), TypeError, "state_dict"),
    (lambda: gt.save(io.BytesIO(), q), TypeError, "gt.save takes the path of a file"),
    (lambda: gt.load(io.BytesIO()), TypeError, "gt.load takes the path of a file"),
    (load_a_numpy_file, ValueError, "no safetensors file.*its own library"),
    (lambda: q.cuda(), AttributeError, r'use t.to\("cuda"\)'),
    (lambda: q.to("gpu"), gt.DeviceError, "use 'cpu', 'cuda'"),
    (lambda: q.to(gt.float32), gt.DeviceError, "use astype"),
    (lambda: q.to(Quaternion[gt.float32]), gt.DeviceError, "use astype"),
]


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES)
def test_a_mistake_names_its_fix(mistake, error, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(error, match=message):
        mistake()


def test_python_suggests_only_the_tensors_own_fields(capsys):
    z = gt.ones(1, Complex)
    assert {"re", "im", "shape"} <= {*dir(z)}
    assert not {"w", "cuda"} & {*dir(z)}
    with pytest.raises(AttributeError, match="no attribute 'imm'") as caught:
        _ = z.imm
    sys.__excepthook__(caught.type, caught.value, None)
    assert "Did you mean: 'im'?" in capsys.readouterr().err


def test_a_field_may_have_a_name_from_another_library():
    class Reading(gt.Algebra):
        data: gt.Scalar
        view: gt.Scalar

    t = gt.tensor([[1.0, 2.0]], Reading)
    assert (t.data.tolist(), t.view.tolist()) == ([1.0], [2.0])
