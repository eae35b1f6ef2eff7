"""The equivariant layers: their symmetry, and their formulas in PyTorch on the dense table."""

import copy
import itertools
import pickle

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Clifford, Complex, Quaternion, sandwich
from gentensor.nn.functional import mse_loss
from gentensor.testing import assert_close, gradcheck
from tests import oracles
from tests.declared import clifford_table
from tests.structured import Best, Jet

pytestmark = pytest.mark.usefixtures("rng")

NAMES = ["GradeLinear", "GeometricProduct", "GradeNorm", "GradeGate"]
CHANNELS = 3
MIXED = Clifford(1, 1, 1)
"""It has a square of each kind, and most tests share its kernels."""


def squares_of(signature):
    return [square for square, n in zip((1, -1, 0), signature, strict=True) for _ in range(n)]


def words_of(signature):
    count = sum(signature)
    return [word for k in range(count + 1) for word in itertools.combinations(range(count), k)]


def made(name, algebra, **options):
    """A layer with random parameters, since a bias of 0 or equal weights would hide a mistake."""
    sizes = (CHANNELS, CHANNELS) if name == "GradeLinear" else (CHANNELS,)
    layer = getattr(nn, name)(*sizes, algebra=algebra, **options)
    with gt.no_grad():
        for t in layer.parameters():
            t[...] = gt.random.normal(t.shape, t.algebra, device=t.device)
    return layer


def network(algebra, **options):
    return nn.Sequential(*(made(name, algebra, **options) for name in NAMES))


def isometry(signature, reflections, rng):
    """The matrix on blades of a product of reflections, whose entries are minors."""
    metric = np.diag(squares_of(signature))
    matrix = np.eye(len(metric))
    for _ in range(reflections):
        normals = rng.normal(size=(20, len(metric)))
        v = max(normals, key=lambda v: abs(v @ metric @ v) / (v @ v))  # Far from null.
        matrix = matrix - 2 * np.outer(v, v @ metric @ matrix) / (v @ metric @ v)
    words = words_of(signature)
    minors = [
        np.linalg.det(matrix[np.ix_(a, b)]) if len(a) == len(b) else 0
        for a, b in itertools.product(words, words)
    ]
    return np.reshape(minors, (len(words), len(words)))


@pytest.mark.parametrize(
    "signature", [(3, 0, 0), (0, 2, 0), (1, 1, 1), (1, 3, 0), (3, 0, 1), (2, 0, 2)], ids=str
)
@pytest.mark.parametrize("name", NAMES)
@given(reflections=st.integers(1, 4), seed=st.integers(0, 2**31))
def test_layers_commute_with_rotations_and_reflections(name, signature, reflections, seed):
    gt.random.seed(seed)
    rng, algebra = np.random.default_rng(seed), Clifford(*signature)[gt.float64]
    layer, action = made(name, algebra), isometry(signature, reflections, rng)
    x = rng.normal(size=(2, CHANNELS, len(action)))
    y, of_moved = (layer(gt.tensor(each, algebra)).numpy() for each in (x, x @ action.T))
    assert np.abs(x @ action.T - x).max() > 0.01
    oracles.close(of_moved, y @ action.T, 1e-9)


def test_a_network_of_vectors_commutes_with_a_sandwich():
    space = Clifford(3)[gt.float64]
    model, x = network(space), gt.random.normal((5, CHANNELS), space.graded(1))
    rotor = gt.exp(gt.random.normal((), space.graded(2)))
    assert_close(model(sandwich(rotor, x)), sandwich(rotor, model(x)), atol=1e-12)


class Dense:
    """The layers' formulas, on all the blades. A layer has weights for the grades `stored`."""

    def __init__(self, signature, stored):
        self.table = torch.tensor(clifford_table(*squares_of(signature)), dtype=torch.float64)
        self.grades = torch.tensor([len(word) for word in words_of(signature)])
        self.stored = stored

    def part(self, x, grade):
        return x * (self.grades == grade)

    def product(self, x, y):
        return torch.einsum("...i,...j,ijk->...k", x, y, self.table)

    def form(self, x, grade):
        part = self.part(x, grade)
        return self.product((-1) ** (grade * (grade - 1) // 2) * part, part)[..., :1]

    def linear(self, x, weight, bias=None):
        y = sum(
            torch.einsum("nib,io->nob", self.part(x, k), weight[..., n])
            for n, k in enumerate(self.stored)
        )
        return y if bias is None else y + self.part(bias[:, None], 0)

    def triples(self):
        reached = {tuple(self.grades[place].tolist()) for place in self.table.nonzero()}
        return sorted((i, j, k) for i, j, k in reached if {i, j} <= {*self.stored})

    def weighted_product(self, x, weight, *linear):
        z = self.linear(x, *linear)
        return sum(
            weight[:, n, None] * self.part(self.product(self.part(x, i), self.part(z, j)), k)
            for n, (i, j, k) in enumerate(self.triples())
        )

    def norm(self, x, weight):
        sizes = [torch.sqrt(self.form(x, k).abs() + 1e-5) for k in self.stored]
        return sum(
            self.part(x, k) / (1 + torch.sigmoid(weight[:, n, None]) * (sizes[n] - 1))
            for n, k in enumerate(self.stored)
        )

    def gate(self, x, weight, bias):
        invariants = [self.form(x, k) if k else x[..., :1] for k in self.stored]
        return sum(
            self.part(x, k) * torch.sigmoid(weight[:, n, None] * invariants[n] + bias[:, n, None])
            for n, k in enumerate(self.stored)
        )

    def layer(self, name):
        formulas = self.linear, self.weighted_product, self.norm, self.gate
        return formulas[NAMES.index(name)]


def compare_with_pytorch(name, signature, stored, taken, device):
    """Gives the algebra of the result."""
    whole = Clifford(*signature)[gt.float64]
    layer = made(name, whole.graded(*stored), device=device)
    x = gt.random.normal((7, CHANNELS), whole.graded(*taken), device=device, requires_grad=True)
    arrays = [x.astype(whole).numpy(), *(t.numpy() for t in layer.parameters())]
    twins = [torch.tensor(array, requires_grad=True) for array in arrays]
    dense = Dense(signature, stored)
    y, expected = layer(x), dense.layer(name)(*twins)
    oracles.close(y.astype(whole).numpy(), expected.detach().numpy(), 1e-12)

    cotangent = gt.random.normal(y.shape, y.algebra, device=device)
    y.backward(cotangent)
    expected.backward(torch.tensor(cotangent.astype(whole).numpy()))
    of_input = sum(dense.part(twins[0].grad, k) for k in taken)
    oracles.close(x.grad.astype(whole).numpy(), of_input.numpy(), 1e-11)
    for t, twin in zip(layer.parameters(), twins[1:], strict=True):
        oracles.close(t.grad.numpy(), twin.grad.numpy(), 1e-11)
    return y.algebra


@pytest.mark.parametrize("name", NAMES)
def test_values_and_gradients_are_pytorchs(name, device):
    grades = 0, 1, 2, 3
    assert compare_with_pytorch(name, (1, 1, 1), grades, grades, device) is MIXED[gt.float64]


@pytest.mark.parametrize(
    ("signature", "stored", "taken", "results"),
    [
        ((1, 3, 0), (1, 2), (1, 2), [(1, 2), (0, 1, 2, 3, 4), (1, 2), (1, 2)]),
        ((3, 0, 0), (0, 1, 2, 3), (1,), [(0, 1), (0, 1, 2), (1,), (1,)]),
        ((3, 0, 0), (3,), (3,), [(3,), (0,), (3,), (3,)]),
    ],
    ids=["not closed", "a smaller input", "one field"],
)
@pytest.mark.parametrize("name", NAMES)
def test_subspaces_give_only_the_grades_that_they_reach(name, signature, stored, taken, results):
    found = compare_with_pytorch(name, signature, stored, taken, "cpu")
    assert found is Clifford(*signature).graded(*results[NAMES.index(name)])[gt.float64]


def test_a_product_takes_a_second_factor_that_broadcasts():
    algebra = MIXED[gt.float64]
    layer = made("GeometricProduct", algebra)
    x, other = gt.random.normal((4, CHANNELS), algebra), gt.random.normal(CHANNELS, algebra)
    with gt.no_grad():
        layer.weight[...] = 1
    assert_close(layer(x, other), x * layer.linear(other))


def test_the_bias_is_on_the_scalar_alone():
    layer = made("GradeLinear", MIXED[gt.float64])
    y = layer(gt.zeros(CHANNELS, MIXED[gt.float64])).numpy()
    assert y[:, 0].tolist() == layer.bias.tolist()
    assert not y[:, 1:].any()
    assert nn.GradeLinear(1, 1, algebra=MIXED.graded(1, 2)).bias is None


def test_sizes_go_by_the_signature_and_not_by_component():
    """The squares of these vectors are 25 - 9, 9 - 25, 0 and 0."""
    x = gt.tensor([[[5, 3, 7]], [[3, 5, 7]], [[4, 4, 7]], [[0, 0, 7]]], MIXED.graded(1)[gt.float64])
    squares = np.array([16, -16, 0, 0])[:, None, None]
    options = {"algebra": x.algebra}
    divisors = (1 + np.sqrt(np.abs(squares) + 1e-5)) / 2
    assert_allclose(nn.GradeNorm(1, **options)(x).numpy(), x.numpy() / divisors)
    assert_allclose(nn.GradeGate(1, **options)(x).numpy(), x.numpy() / (1 + np.exp(-squares)))


@pytest.mark.parametrize("name", NAMES)
def test_gradients_at_zero_and_at_null_vectors_are_pytorchs(name, device):
    layer, points = made(name, MIXED[gt.float64], device=device), np.zeros((3, CHANNELS, 8))
    points[1, :, 1:3] = points[2, :, 3] = 2
    x = gt.tensor(points, MIXED, device=device, requires_grad=True)
    twins = [torch.tensor(t.numpy(), requires_grad=True) for t in (x, *layer.parameters())]
    y = layer(x)
    y.backward(gt.tensor(np.ones(points.shape), MIXED, device=device))
    Dense((1, 1, 1), (0, 1, 2, 3)).layer(name)(*twins).sum().backward()
    for t, twin in zip((x, *layer.parameters()), twins, strict=True):
        assert torch.isfinite(twin.grad).all()
        oracles.close(t.grad.numpy(), twin.grad.numpy(), 1e-11)


def test_squares_that_overflow_do_no_harm():
    vector = MIXED.graded(1)[gt.float64]
    x = gt.tensor([[[5e200, 3e200, 0]], [[3e200, 3e200, 0]]], vector, requires_grad=True)
    y = nn.GradeNorm(1, algebra=vector)(x)
    y.components.sum().backward()
    null = 6e200 / (1 + 1e-5**0.5)
    assert_allclose(y.numpy()[:, 0], [[2.5, 1.5, 0], [null, null, 0]])
    assert np.isfinite(x.grad.numpy()).all()


def test_second_derivatives():
    algebra = Clifford(1, 1)[gt.float64]
    model = network(algebra)
    slope = gt.grad(lambda x: model(x).components.sum())
    assert gradcheck(slope, gt.random.normal((1, CHANNELS), algebra))


def test_first_weights_keep_the_mean_square():
    space = Clifford(3)[gt.float64]
    x = gt.random.normal((200, 200), space)
    for layer in nn.GradeLinear(200, 200, algebra=space), nn.GeometricProduct(200, algebra=space):
        assert_allclose(np.square(layer(x).numpy()).mean((0, 1)), 1, rtol=0.3)


def trainer(model):
    optimizer = optim.SGD(model.parameters(), lr=1e-3)

    def step(x):
        optimizer.zero_grad()
        loss = mse_loss(model(x), x)
        loss.backward()
        optimizer.step()
        return loss

    return step


def test_a_compiled_step_learns_as_an_eager_one_does(device):
    algebra = Clifford(1, 1)[gt.float64]
    model = network(algebra, device=device)
    x = gt.random.normal((5, CHANNELS), algebra.graded(1), device=device)
    steps = gt.compile(trainer(copy.deepcopy(model))), trainer(model)
    found, expected = ([step(x).item() for _ in range(5)] for step in steps)
    assert found == pytest.approx(expected, rel=1e-10)
    assert found[-1] < found[0]


def test_checkpoints_and_pickles_restore_a_network(tmp_path):
    algebra = MIXED[gt.float64]
    model, fresh, x = network(algebra), network(algebra), gt.random.normal((2, CHANNELS), algebra)
    gt.save(tmp_path / "model.safetensors", model.state_dict())
    assert not gt.any(fresh(x) == model(x))
    fresh.load_state_dict(gt.load(tmp_path / "model.safetensors"))
    for twin in fresh, pickle.loads(pickle.dumps(model)):
        assert gt.all(twin(x) == model(x))


@pytest.mark.parametrize("name", NAMES)
def test_halves_are_rounded_once(name):
    plane = Clifford(1, 1)
    layer = made(name, plane).astype(gt.bfloat16)
    if name == "GeometricProduct":  # Its linear map is a layer, which rounds too.
        with gt.no_grad():
            layer.linear.weight[...], layer.linear.bias[...] = np.eye(CHANNELS)[..., None], 0
    x = gt.random.normal((9, CHANNELS), plane[gt.bfloat16])
    y = layer(x)
    exact = layer.astype(gt.float64)(x.astype(plane[gt.float64]))
    assert y.algebra is plane[gt.bfloat16]
    assert_allclose(y.astype(exact.algebra).numpy(), exact.numpy(), rtol=2**-8)


def test_data_as_users_have_it():
    algebra = MIXED[gt.float64]
    model, x = network(algebra), gt.random.normal((CHANNELS, 2, 6), algebra)
    view = gt.moveaxis(x, 0, -1)[:, ::-2]
    assert_close(model(view), model(view.copy()))
    assert_close(model(view[1, 2]), model(view)[1, 2])
    assert_close(model(view[1, 2].tolist()), model(view)[1, 2])
    assert model(view[:0]).shape == (0, 3, CHANNELS)


class Plane(gt.VectorSpace):
    """The algebra of the Euclidean plane, with other names and in another order."""

    x: gt.Scalar
    area: gt.Scalar
    number: gt.Scalar
    y: gt.Scalar
    one, grades = (0, 0, 1, 0), (1, 2, 0, 1)

    def __mul__(self, b):
        a = self
        return Plane(
            a.number * b.x + a.x * b.number - a.y * b.area + a.area * b.y,
            a.number * b.area + a.area * b.number + a.x * b.y - a.y * b.x,
            a.number * b.number + a.x * b.x + a.y * b.y - a.area * b.area,
            a.number * b.y + a.y * b.number + a.x * b.area - a.area * b.x,
        )


@pytest.mark.parametrize("name", NAMES)
def test_any_algebra_with_grades_will_do(name, rng):
    layer, x, order = made(name, Plane[gt.float64]), rng.normal(size=(2, CHANNELS, 4)), [1, 3, 0, 2]
    twins = (torch.tensor(array) for array in (x, *(t.numpy() for t in layer.parameters())))
    expected = Dense((2, 0, 0), (0, 1, 2)).layer(name)(*twins).numpy()
    oracles.close(layer(gt.tensor(x[..., order], Plane)).numpy(), expected[..., order], 1e-12)


@pytest.mark.parametrize("name", NAMES)
def test_reals_are_scalars(name, rng):
    layer, x = made(name, gt.float64), rng.normal(size=(2, CHANNELS, 1))
    twins = (torch.tensor(array) for array in (x, *(t.numpy() for t in layer.parameters())))
    expected = Dense((0, 0, 0), (0,)).layer(name)(*twins).numpy()
    oracles.close(layer(x[..., 0]).numpy(), expected[..., 0], 1e-12)


def test_layers_print_their_sizes():
    text = repr(nn.GeometricProduct(2, algebra=Clifford(2), bias=False))
    assert "GradeLinear(2, 2, algebra=Clifford(2, 0)[float32], bias=False)  # 12 param" in text
    assert text.startswith("GeometricProduct(")


@pytest.mark.parametrize(
    ("algebra", "message"),
    [
        (Quaternion, "needs an algebra whose `grades`"),
        (Jet, "needs an algebra whose `grades`"),
        (Best, "has an integer field"),
        (MIXED[gt.int32], "a float scalar"),
        (MIXED[Complex], "one real in each field"),
        (gt.subspace(MIXED, ["e1", "e2"]), r"grade 1 without e3\. Widen it to .*graded\(1\)"),
    ],
    ids=str,
)
@pytest.mark.parametrize("name", NAMES)
def test_an_algebra_without_whole_real_grades_is_refused(name, algebra, message):
    with pytest.raises(gt.AlgebraError, match=f"{name} .*{message}"):
        made(name, algebra)


@pytest.mark.parametrize(
    ("algebra", "channels", "error", "message"),
    [
        (MIXED, CHANNELS, gt.AlgebraError, "lacks some fields"),
        (Clifford(3).graded(1), CHANNELS, gt.AlgebraError, r"got Clifford\(3, 0\)"),
        (gt.subspace(MIXED, ["e1", "e2"]), CHANNELS, gt.AlgebraError, "takes whole grades"),
        (MIXED.graded(1), 1, gt.ShapeError, r"takes shape \(\.\.\., 3\)"),
    ],
)
@pytest.mark.parametrize("name", NAMES)
def test_bad_inputs(name, algebra, channels, error, message):
    with pytest.raises(error, match=f"{name} .*{message}"):
        made(name, MIXED.graded(0, 1))(gt.zeros((2, channels), algebra))


def test_bad_options():
    with pytest.raises(ValueError, match="eps must be positive"):
        nn.GradeNorm(1, eps=0, algebra=MIXED)
    with pytest.raises(gt.ShapeError, match="channels must be a positive whole number"):
        nn.GradeGate(0, algebra=MIXED)
    with pytest.raises(gt.AlgebraError, match="would give only 0"):
        nn.GeometricProduct(1, algebra=MIXED.graded(3))


def test_a_product_that_no_kernel_holds_is_refused_before_it_is_traced():
    space = Clifford(8)[gt.float32]
    with pytest.raises(gt.AlgebraError, match=r"has 65,536 terms.* keep fewer grades"):
        nn.GeometricProduct(1, algebra=space)(gt.zeros(1, space))
