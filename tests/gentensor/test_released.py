"""What the first release saved and pickled still opens, whole, and training goes on from it.

The files in `released/` were written once, after `gt.random.seed(1)`. Never write them again.
Each layer took one step of Adam and was saved, and `after_one_more_step` is its output after the
next.
"""

import copy
import importlib
import io
import pickle
import re
from fractions import Fraction
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import gentensor as gt
from gentensor import algebras, nn
from gentensor.algebras import Quaternion
from gentensor.nn import functional

FOLDER = Path(__file__).with_name("released")
LAYERS = {
    "linear": lambda: nn.Linear(3, 2, side="left", algebra=Quaternion),
    "conv": lambda: nn.Conv2d(2, 2, 3, algebra=Quaternion),
    "transposed": lambda: nn.ConvTranspose1d(2, 3, 2, stride=2, algebra=Quaternion),
    "phm": lambda: nn.PHMLinear(2, 2, n=4, algebra=Quaternion),
    "batch": lambda: nn.BatchNorm(2, algebra=Quaternion),
    "whitening": lambda: nn.BatchNorm(2, whiten=True, algebra=Quaternion),
    "group": lambda: nn.GroupNorm(2, 4, algebra=Quaternion),
    "lstm": lambda: nn.LSTM(2, 3, 2, bidirectional=True, algebra=Quaternion),
    "gru": lambda: nn.GRU(2, 3, algebra=Quaternion),
    "encoder": lambda: nn.TransformerEncoderLayer(4, 2, 3, dropout=0.0, algebra=Quaternion),
    "stack": lambda: nn.Sequential(
        nn.Linear(2, 2, algebra=Quaternion), functional.relu, nn.RMSNorm(2, algebra=Quaternion)
    ),
}
ROUNDING = 2e-5
"""What another order of float32 sums may change in an output. A step moves one by 1e-2."""


@pytest.fixture
def checkpoint():
    return gt.load(FOLDER / "checkpoint.safetensors")


@pytest.fixture(scope="module")
def arrays():
    """The checkpoint's arrays, as read without gentensor."""
    return safetensors.numpy.load_file(FOLDER / "checkpoint.safetensors")


def unpickled(name, file="objects.pickle"):
    return pickle.loads(pickle.loads((FOLDER / file).read_bytes())[name])


def output(layer, x):
    y = layer(x)
    return y[0] if isinstance(y, tuple) else y


def step(layer, optimizer, x):
    optimizer.zero_grad()
    gt.abs2(output(layer, x) - 0.5).mean().backward()
    optimizer.step()


def assert_holds(state, arrays, prefix):
    """The tensors of a state are the file's arrays under a prefix, all of them, bit for bit."""
    expected = {
        name.removeprefix(prefix): array
        for name, array in arrays.items()
        if name.startswith(prefix)
    }
    tensors = {name: t for name, t in state.items() if isinstance(t, gt.GenTensor)}
    assert expected
    assert sorted(tensors) == sorted(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(tensors[name].components.numpy(), array, name, strict=True)


def assert_training_goes_on(layer, optimizer, saved):
    expected = saved["after_one_more_step"].numpy()
    step(layer, optimizer, saved["x"])
    np.testing.assert_allclose(output(layer, saved["x"]).numpy(), expected, rtol=0, atol=ROUNDING)


@pytest.mark.parametrize("source", ["checkpoint", "pickle"])
def test_tensors_of_every_kind(source, checkpoint):
    tensors = checkpoint["tensors"] if source == "checkpoint" else unpickled("tensors")
    drawn = [
        (algebras.Complex[gt.float64], (3, 2)),
        (Quaternion[gt.float32], (3, 4)),
        (algebras.Trivector[gt.float64], (3, 3)),
        (algebras.Octonion[gt.float64], (3, 8)),
        (algebras.Dual[Quaternion[gt.float64]], (3, 8)),
        (algebras.Clifford(3, 0, 1)[gt.float64], (3, 16)),
        (algebras.Complex[algebras.DoubleDouble], (3, 2)),
        (algebras.DoubleFloat, (3,)),
    ]
    written = [
        (algebras.GF(2), [1, 0, 1]),
        (algebras.GF(2**8), [1, 0, 1]),
        (algebras.GF(2**61 - 1), [1, 0, 1]),
        (algebras.Mod(12), [1, 0, 1]),
        (algebras.MinPlus[gt.float64], [1, 0, 1]),
        (algebras.LogSemiring[gt.float64], [1, 0, 1]),
        (algebras.Boolean, [True, False, True]),
        (algebras.Interval[gt.float64], [[1, 2]]),
        (algebras.Object(Fraction), [Fraction(1, 3)]),
    ]
    assert [t.algebra for t in tensors] == [gt.zeros(0, a).algebra for a, _ in drawn + written]
    rng = np.random.default_rng(1)
    for t, (algebra, shape) in zip(tensors, drawn, strict=False):
        tolerance = {Quaternion[gt.float32]: 2**-24, algebras.DoubleFloat: 2**-47}.get(algebra, 0)
        assert t.shape == (3,)
        np.testing.assert_allclose(t.components.numpy(), rng.normal(size=shape), rtol=tolerance)
    for t, (_, values) in zip(tensors[len(drawn) :], written, strict=True):
        assert t.components.tolist() == values


def test_the_checkpoint_has_every_entry(checkpoint):
    assert list(checkpoint) == ["tensors", *LAYERS, "random"]


@pytest.mark.parametrize("name", LAYERS)
def test_training_goes_on_from_the_checkpoint(name, checkpoint, arrays):
    saved, layer = checkpoint[name], LAYERS[name]()
    optimizer = gt.optim.Adam(layer.parameters())  # The rate and eps come from the file.
    layer.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    assert_holds(layer.state_dict(), arrays, f"{name}.model.")
    assert_holds(optimizer.state_dict(), arrays, f"{name}.optimizer.")
    assert_training_goes_on(layer, optimizer, saved)


@pytest.mark.parametrize("name", LAYERS)
def test_training_goes_on_from_the_pickle(name, checkpoint, arrays):
    layer, optimizer = unpickled(name)
    assert_holds(layer.state_dict(), arrays, f"{name}.model.")
    assert_holds(optimizer.state_dict(), arrays, f"{name}.optimizer.")
    assert repr(layer) == repr(LAYERS[name]())
    assert_training_goes_on(layer, optimizer, checkpoint[name])


@pytest.mark.parametrize("name", LAYERS)
def test_what_was_unpickled_can_be_pickled_again(name, checkpoint):
    layer, optimizer = pickle.loads(pickle.dumps(unpickled(name)))
    assert_training_goes_on(layer, optimizer, checkpoint[name])


def test_a_released_random_state_is_a_seed(checkpoint):
    def draws(state):
        gt.random.set_state(state)
        return gt.random.normal(5).tolist()

    state = checkpoint["random"]
    assert state["state"]["state"] == 200319257729170575041082636726433088551
    assert draws(state) == draws(state) != draws(np.random.default_rng(2).bit_generator.state)


class Naming(pickle.Unpickler):
    def __init__(self, data):
        super().__init__(io.BytesIO(data))
        self.modules = set()

    def find_class(self, module, name):
        self.modules.add(module)
        return super().find_class(module, name)


def test_new_pickles_name_no_private_module():
    tied, functions = pickle.loads((FOLDER / "functions.pickle").read_bytes())
    contents = [tied, functions, unpickled("tensors"), *map(unpickled, LAYERS)]
    reader = Naming(pickle.dumps(contents))
    again = reader.load()[0]
    private = {m for m in reader.modules if re.search(r"^gentensor.*\.(_|protocol|kernels)", m)}
    # Bases stay where their subclasses' annotations are looked up.
    bases = {base.__module__ for base in (gt.Algebra, gt.VectorSpace, gt.WideReal)}
    assert private <= bases
    with gt.no_grad():
        again[0].weight[...] = 3
    assert (again[2].weight == 3).all()


def test_released_ties_through_each_kind_of_view():
    """Such a tie was pickled as a chain of these functions, by these names."""
    views = importlib.import_module("gentensor._ops.views")
    links = [
        partial(views.index, key=(slice(1, None),)),
        views.components,
        partial(views.from_components, layout=gt.ones((), Quaternion)._layout),
        partial(views.reshape, shape=(1, 2)),
        partial(views.permute_dims, axes=(1, 0)),
        partial(views.field, name="x"),
        partial(views.broadcast_to, shape=(2, 2)),
    ]
    weight = gt.tensor(np.arange(12.0).reshape(3, 4), Quaternion, requires_grad=True)
    module = nn.Module.__new__(nn.Module)
    module.__setstate__(({"w": weight, "v": None}, {"v": (reduce(views._Chain, links), weight)}))
    module = pickle.loads(pickle.dumps(module))
    assert module.v.tolist() == [[5, 5], [9, 9]]
    assert list(module.state_dict()) == ["w"]


def test_a_pickled_weight_is_still_tied():
    model, _ = pickle.loads((FOLDER / "functions.pickle").read_bytes())
    weight = np.array(
        [[-0.26209718, -0.8446556], [0.29008836, 0.5666183], [0.31860223, -0.40228766]], np.float32
    )
    x = np.array([[1, 2, 3], [0.5, -1, 0]], np.float32)
    assert list(model.state_dict()) == ["0.weight", "0.bias", "2.bias"]
    np.testing.assert_array_equal(model[0].weight.numpy(), weight, strict=True)
    np.testing.assert_allclose(
        model(gt.tensor(x)).numpy(), np.flip(np.tanh(x @ weight) @ weight.T), atol=1e-6
    )
    step(model, gt.optim.Adam(model.parameters(), lr=0.01), gt.tensor(x))
    np.testing.assert_allclose(abs(model[0].weight.numpy() - weight), 0.01, rtol=1e-3)
    np.testing.assert_array_equal(model[2].weight.numpy(), model[0].weight.numpy().T)


def test_pickled_functions_are_the_public_ones():
    _, functions = pickle.loads((FOLDER / "functions.pickle").read_bytes())
    assert len(functions) == 287
    for path, function in functions.items():
        module, name = path.rsplit(".", 1)
        assert function is getattr(importlib.import_module(module), name), path


def test_a_pickled_report_and_table():
    report = unpickled("report", "others.pickle")
    assert gt.laws.commutative_ring in report
    assert report.unchecked == {}
    assert "proved" in repr(report)
    table = unpickled("table", "others.pickle")
    assert repr(table) == repr(gt.multiplication_table(algebras.Complex))


def test_no_grad_can_be_kept_in_what_is_pickled_or_copied():
    released = unpickled("no_grad", "others.pickle")
    weight = gt.ones(2, requires_grad=True)
    for scope in (released, pickle.loads(pickle.dumps(gt.no_grad())), copy.deepcopy(gt.no_grad())):
        with scope:
            assert not (weight * 2).requires_grad
        assert (weight * 2).requires_grad
