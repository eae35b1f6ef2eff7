"""Recurrent layers as one operation, against PyTorch and against their own loop over the steps."""

import copy

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Complex, DoubleDouble, Dual, Quaternion, Trivector
from gentensor.nn.functional import mse_loss
from gentensor.testing import gradcheck
from gentensor.torch import wrap

pytestmark = pytest.mark.usefixtures("rng")

KINDS = [("RNN", {}), ("RNN", {"nonlinearity": "relu"}), ("LSTM", {}), ("GRU", {})]
Q = Quaternion[gt.float64]


class Squashed(gt.VectorSpace):
    """Its product is not linear in the values."""

    value: gt.Scalar
    one = (1,)

    def __mul__(self, weight):
        return Squashed(gt.tanh(self.value) * weight.value)


class Called(nn.Linear):
    """A layer cannot know what this computes, so it calls it at each step."""


def stepwise(layer):
    twin = copy.deepcopy(layer)
    for cell in twin.cells:
        cell.hidden.__class__ = Called
    return twin


def with_biases(layer):
    state = layer.state_dict()
    for name in (name for name in state if name.endswith("bias")):
        state[name] = gt.random.normal(state[name].shape, state[name].algebra, std=0.3)
    layer.load_state_dict(state)
    return layer


def results_of(layer, x, *state):
    y, last = layer(x, state[0] if len(state) == 1 else state)
    return [y, *(last if isinstance(last, tuple) else [last])]


def operands(layer, batch, steps, algebra=None):
    algebra = algebra or layer.algebra
    shapes = [(batch, steps, layer.input_size)]
    shapes += [(len(layer.cells), batch, layer.hidden_size)] * (1 + isinstance(layer, nn.LSTM))
    return [gt.random.normal(shape, algebra, requires_grad=True) for shape in shapes]


def values_and_gradients(layer, given, used=slice(None)):
    leaves = [*given, *layer.parameters()]
    for leaf in leaves:
        leaf.grad = None
    gt.random.seed(1)
    results = results_of(layer, *given)
    sum((t.components**2).sum() for t in results[used]).backward()
    return [t.detach() for t in results] + [leaf.grad for leaf in leaves if leaf.requires_grad]


def assert_same(ours, theirs, tolerance=1e-11):
    for own, other in zip(ours, theirs, strict=True):
        assert (own.algebra, own.shape) == (other.algebra, other.shape)
        own, other = (t.components.astype(gt.float64).numpy() for t in (own, other))
        np.testing.assert_allclose(own, other, rtol=tolerance, atol=tolerance)


def assert_as_stepwise(layer, given, used=slice(None), tolerance=1e-11):
    found = [values_and_gradients(each, given, used) for each in (layer, stepwise(layer))]
    assert_same(*found, tolerance)


def entries(t):
    return gt.graph(t).count('label="recurrence"')


@pytest.mark.parametrize(("name", "options"), KINDS)
def test_two_orders_of_derivatives_against_torch(name, options):
    """The 35 steps take three series."""
    layer = with_biases(
        getattr(nn, name)(3, 2, 2, bidirectional=True, algebra=gt.float64, **options)
    )
    twin = getattr(torch.nn, name)(
        3, 2, 2, bidirectional=True, batch_first=True, **options
    ).double()
    pairs = []
    for cell, weights in zip(layer.cells, twin.all_weights, strict=True):
        own = cell.input.weight, cell.hidden.weight, cell.input.bias, cell.hidden.bias
        pairs += zip(own, weights, strict=True)
    for own, other in pairs:
        other.data = torch.tensor(own.detach().copy().numpy().T)
    given = operands(layer, 2, 35)
    theirs = [torch.tensor(t.detach().copy().numpy(), requires_grad=True) for t in given]

    def check():
        for own, other in pairs:
            np.testing.assert_allclose(
                own.grad.detach().numpy().T, other.grad.detach(), 1e-9, 1e-11
            )
        for own, other in zip(given, theirs, strict=True):
            np.testing.assert_allclose(own.grad.detach().numpy(), other.grad.detach(), 1e-9, 1e-11)

    loss = sum((t**2).sum() for t in results_of(layer, *given))
    their_loss = sum((t**2).sum() for t in results_of(twin, *theirs))
    assert loss.item() == pytest.approx(their_loss.item(), 1e-12)
    for _ in range(2):  # The first pass must leave what was saved as it was.
        loss.backward(retain_graph=True)
        their_loss.backward(retain_graph=True)
        check()

    given[0].grad = None
    loss.backward(create_graph=True)
    slope = given[0].grad
    for leaf in (*given, *theirs, *(t for pair in pairs for t in pair)):
        leaf.grad = None
    (slope**2).sum().backward()
    (torch.autograd.grad(their_loss, theirs[0], create_graph=True)[0] ** 2).sum().backward()
    check()


@pytest.mark.parametrize(
    ("name", "algebra", "options"),
    [
        ("LSTM", Q, {"side": "left", "num_layers": 2, "dropout": 0.5}),
        ("LSTM", Q, {"fast": True, "bias": False}),
        ("GRU", Q, {"bidirectional": True}),
        ("GRU", Trivector[gt.float64], {}),
        ("RNN", Complex[Dual[gt.float64]], {}),
        ("RNN", DoubleDouble, {}),
    ],
    ids=str,
)
def test_algebras_and_options(name, algebra, options):
    layer = with_biases(getattr(nn, name)(3, 2, algebra=algebra, **options))
    given = operands(layer, 2, 3)
    assert entries(layer(given[0])[0]) == len(layer.cells)
    assert entries(stepwise(layer)(given[0])[0]) == 0
    assert_as_stepwise(layer, given)


@pytest.mark.parametrize("used", [slice(1), slice(1, 2), slice(2, 3)], ids=["y", "h", "c"])
@pytest.mark.parametrize(("batch", "steps"), [(2, 3), (1, 1), (0, 2)])
def test_any_one_result_gives_gradients(used, batch, steps):
    layer = with_biases(nn.LSTM(3, 2, algebra=Q))
    assert_as_stepwise(layer, operands(layer, batch, steps), used)


@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_any_one_operand_gets_its_gradient(name):
    layer = with_biases(getattr(nn, name)(3, 2, algebra=Q))
    given = operands(layer, 2, 3)
    leaves = [*given, *layer.parameters()]
    expected = values_and_gradients(stepwise(layer), given)[-len(leaves) :]
    for leaf, gradient in zip(leaves, expected, strict=True):
        for other in leaves:
            other.requires_grad = other is leaf
        assert_same(values_and_gradients(layer, given)[-1:], [gradient])


@pytest.mark.parametrize("wide", ["layer", "x", "state"])
def test_scalars_promote(wide):
    scalars = {"layer": gt.float32, "x": gt.float32, "state": gt.float32, wide: gt.float64}
    layer = with_biases(nn.GRU(3, 2, algebra=scalars["layer"]))
    given = [operands(layer, 2, 3, scalars[part])[n] for n, part in enumerate(["x", "state"])]
    assert_as_stepwise(layer, given, tolerance=1e-5)
    assert layer(*given)[0].algebra == gt.zeros((), gt.float64).algebra


@pytest.mark.parametrize("options", [{"algebra": Squashed}, {"accumulate": gt.float64}], ids=str)
def test_other_products_go_step_by_step(options):
    layer = nn.RNN(1, 1, **options)
    assert entries(layer(gt.ones((1, 2, 1), layer.algebra))[0]) == 0


def test_the_first_state_is_the_algebras_own_zero():
    class Shifted(gt.VectorSpace):
        value: gt.Scalar
        zero, one = (0.5,), (1,)

        def __mul__(self, other):
            return Shifted(self.value * other.value)

    layer = nn.RNN(1, 1, algebra=Shifted[gt.float64])
    x = gt.ones((1, 1, 1), Shifted)
    assert_same([layer(x)[0].detach()], [layer(x, gt.zeros(x.shape, Shifted))[0].detach()])


def test_gradients_keep_their_digits_where_a_gate_is_saturated():
    layer = nn.RNN(1, 1, bias=False, algebra=gt.float64)
    layer.load_state_dict({"cells.0.input.weight": [[1]], "cells.0.hidden.weight": [[1]]})
    values = np.array([-np.inf, -300, -20, -1e-9, 0, 1e-9, 1, 20, 1e308])
    x = gt.tensor(values[:, None, None], requires_grad=True)
    layer(x)[0].sum().backward()
    second = gt.grad(lambda x: gt.grad(lambda x: layer(x)[0].sum())(x).sum())(x.detach())
    with np.errstate(over="ignore"):
        slopes = np.cosh(values) ** -2
    np.testing.assert_allclose(x.grad.numpy().ravel(), slopes, 1e-14)
    np.testing.assert_allclose(
        second.detach().numpy().ravel(), -2 * np.tanh(values) * slopes, 1e-14
    )


def test_the_results_and_an_unneeded_input_may_be_changed():
    layer = with_biases(nn.LSTM(2, 2, algebra=Q))
    layer.cells[0].input.weight.requires_grad = False
    x, gradients = operands(layer, 2, 3)[0], []
    for each in (layer, stepwise(layer)):
        x.grad, z = None, x.copy()
        y, (_, c) = each(z)
        y *= 2
        c *= 3
        z += y + c[0, :, None]
        gt.abs2(z).sum().backward()
        gradients.append([x.grad, each.cells[0].hidden.weight.grad])
    assert_same(*gradients)


def test_a_changed_weight_is_refused():
    layer = nn.LSTM(3, 2, algebra=Q)
    loss = gt.abs2(layer(operands(layer, 2, 3)[0])[0]).sum()
    with gt.no_grad():
        layer.cells[0].hidden.weight[0] = Quaternion(1, 0, 0, 0)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_a_linear_map_follows_its_own_wrapper():
    layer = nn.RNN(1, 1, bias=False, algebra=gt.float64)
    wrapper, x = wrap(layer.cells[0].input), gt.ones((1, 2, 1))
    wrapper.weight = torch.nn.Parameter(torch.zeros_like(wrapper.weight))
    assert not layer(x)[0].detach().numpy().any()


def test_a_device_is_never_waited_for(device):
    layer = nn.LSTM(3, 2, algebra=gt.float64, device=device)
    x = gt.random.normal((2, 3, 3), device=device, requires_grad=True)
    with gt.profile() as profile:
        layer(x)[0].sum().backward()
    assert profile.waits == 0
    assert gradcheck(lambda x: layer(x)[0], x[:1, :, :].detach())


@pytest.mark.parametrize("steps", [1, 35])
@pytest.mark.parametrize("name", ["LSTM", "GRU"])
def test_compiled_training_is_the_same(name, steps):
    def losses(layer, prepare):
        optimizer = gt.optim.SGD(layer.parameters(), lr=0.1)

        @prepare
        def step(x):
            optimizer.zero_grad()
            loss = mse_loss(layer(x)[0], x)
            loss.backward()
            optimizer.step()
            return loss

        return [step(x).item() for x in batches]

    layer = with_biases(getattr(nn, name)(2, 1, bidirectional=True, algebra=Q))
    batches = [gt.random.normal((2, steps, 2), Q) for _ in range(4)]
    assert losses(copy.deepcopy(layer), gt.compile) == losses(layer, lambda step: step)
