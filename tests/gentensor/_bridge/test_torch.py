"""Wrapped modules inside PyTorch."""

import copy
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.utils.checkpoint

import gentensor as gt
from benchmarks.blocks import BlockLinear
from gentensor import nn
from gentensor.algebras import Quaternion, Real, Trivector
from gentensor.testing import assert_close
from gentensor.torch import wrap
from tests import ROOT, two_processes
from tests.gentensor._bridge import twins


@pytest.fixture
def place(device):
    if device == "emulator":
        pytest.skip("PyTorch has no emulator")
    torch.manual_seed(0)
    gt.random.seed(0)
    return device


def network():
    return nn.Sequential(
        nn.Conv1d(2, 3, 2, algebra=Quaternion),
        nn.BatchNorm(3, algebra=Quaternion),
        nn.functional.relu,
    )


def test_a_layer_trains_inside_a_torch_model_as_it_does_alone(place):
    layer = nn.Linear(3, 2, algebra=Quaternion)
    alone = copy.deepcopy(layer).to(place)
    model = torch.nn.Sequential(
        torch.nn.Unflatten(1, (3, 4)), wrap(layer), torch.nn.ReLU(inplace=True)
    )
    model.to(place)
    x = torch.randn(5, 12, device=place)
    theirs, ours = torch.optim.Adam(model.parameters(), 0.1), gt.optim.Adam(alone.parameters(), 0.1)
    for _ in range(3):
        theirs.zero_grad(), ours.zero_grad()
        model(x).square().sum().backward()
        gt.abs2(nn.functional.relu(alone(gt.asarray(x.view(5, 3, 4), Quaternion)))).sum().backward()
        theirs.step(), ours.step()
    assert_close(layer.weight, alone.weight)
    assert layer.weight.grad is None


def test_gradcheck_by_inputs_and_parameters(place):
    model = wrap(nn.Linear(2, 2, algebra=Trivector)).to(place, torch.float64)
    names, values = zip(*model.named_parameters(), strict=True)
    assert [tuple(x.shape) for x in values] == [(2, 2, 4), (2, 3)]

    def call(x, *values):
        return torch.func.functional_call(model, dict(zip(names, values, strict=True)), (x,))

    given = [torch.randn_like(x, requires_grad=True) for x in (values[1], *values)]
    assert torch.autograd.gradcheck(call, given)


def test_state_is_shared_saved_and_copied(place):
    module = network()
    model, x = wrap(module).to(place), torch.randn(4, 5, 2, 4, device=place)
    before = copy.deepcopy(model.state_dict())
    assert before.keys() == module.state_dict().keys()
    model(x)
    for name, value in model.state_dict().items():
        np.testing.assert_array_equal(value.cpu(), module.state_dict()[name].numpy())
    assert any(not torch.equal(before[name], value) for name, value in model.named_buffers())

    expected, fresh = model.eval()(x), wrap(network()).to(place)
    fresh.load_state_dict(model.state_dict())
    twins = [fresh.eval(), copy.deepcopy(model), pickle.loads(pickle.dumps(model))]
    model.load_state_dict(before)
    assert not module.training
    assert not torch.equal(model(x), expected)
    assert all(torch.equal(twin(x), expected) for twin in twins)


def test_a_memory_format_leaves_the_weights_shared():
    layer = nn.Conv1d(2, 3, 2, algebra=Quaternion)
    model = wrap(layer).to(memory_format=torch.channels_last)
    model(torch.randn(1, 5, 2, 4))
    assert np.shares_memory(model.weight.detach().numpy(), layer.weight.numpy())


def test_functions_with_several_algebras_and_results():
    def turn(q, v, scale=1, *, mask):
        return {"turned": q * v * scale, "kept": (gt.where(mask, q, 0), gt.abs(q) > 1, "text")}

    q, v = (torch.randn(3, n, dtype=torch.float64, requires_grad=True) for n in (4, 3))
    model, mask = wrap(turn, algebras=[Quaternion, Trivector]), torch.tensor([True, False, True])
    found = model(q, v, 2, mask=mask)
    assert torch.equal(found["kept"][0], q * mask[:, None])
    assert (found["kept"][1].dtype, found["kept"][2]) == (torch.bool, "text")
    assert torch.autograd.gradcheck(lambda *x: model(*x, mask=mask)["turned"], (q, v))


def test_indices_and_a_recurrent_state():
    class Reader(nn.Module):
        def __init__(self):
            self.words = nn.Embedding(5, 2, algebra=Quaternion)
            self.cell = nn.LSTM(2, 3, algebra=Quaternion)

        def forward(self, words, state=None):
            return self.cell(self.words(words), state)

    model, words = wrap(Reader()), torch.tensor([[0, 4, 4, 1]])
    whole, _ = model(words)
    rest, _ = model(words[:, 2:], model(words[:, :2])[1])
    torch.testing.assert_close(rest, whole[:, 2:])
    rest.sum().backward()
    assert model.words.weight.grad.abs().sum((1, 2)).nonzero().flatten().tolist() == [0, 1, 4]


def test_results_and_gradients_may_be_written_to():
    x, y = (torch.ones(2, 4, requires_grad=True) for _ in range(2))
    same, total = wrap(lambda a, b: (a[::-1][::-1], a + b), algebras=Quaternion)(x, y)
    same.mul_(5)
    seed = torch.ones(2, 4)
    total.backward(seed)
    x.grad.zero_()
    assert x.sum() == y.grad.sum() == seed.sum() == 8


def test_frozen_parameters_and_no_grad():
    model, x = wrap(nn.Linear(2, 2)), torch.ones(1, 2)
    with torch.no_grad():
        assert not model(x).requires_grad
    model.weight.requires_grad_(False)
    model(x).sum().backward()
    assert (model.weight.grad, model.bias.grad.tolist()) == (None, [1, 1])


def test_misuse_is_named():
    model = wrap(nn.Linear(2, 2, algebra=Quaternion))
    x = torch.ones(2, 4, requires_grad=True)
    with pytest.raises(TypeError, match="algebras="):
        wrap(gt.exp)
    with pytest.raises(TypeError, match="argument 1"):
        wrap(gt.add, algebras=[Real])(x, x)
    with pytest.raises(gt.ShapeError, match="4 components"):
        model(x.T)
    y = model(x)
    with torch.no_grad():
        model.weight.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        y.sum().backward()


def test_two_processes_train_as_a_twin_does_on_the_whole_batch(tmp_path):
    command = [sys.executable, "-m", "tests.two_processes", tmp_path]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo"}
    processes = [subprocess.Popen(command, cwd=ROOT, env={**environment, "RANK": n}) for n in "01"]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
            process.wait()
    twin = two_processes.model(seed=0)
    twin[0] = twins.Flat(BlockLinear(twin[0]._function))
    expected = two_processes.trained(twin, slice(None)).state_dict()
    for own, other in [("0.weight", "0.twin.parts"), ("0.bias", "0.twin.bias")]:
        expected[own] = twins.as_ours(other, expected.pop(other))
    for rank in range(2):
        torch.testing.assert_close(dict(torch.load(tmp_path / f"{rank}.pt")), dict(expected))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing_drops_the_same_elements(reentrant):
    model = torch.nn.Sequential(wrap(nn.Dropout(0.5), algebras=Quaternion), torch.nn.Tanh())
    x = torch.ones(30, 4, requires_grad=True)
    y = torch.utils.checkpoint.checkpoint(model, x, use_reentrant=reentrant)
    y.sum().backward()
    torch.testing.assert_close(x.grad, 2 * (y != 0) * (1 - y * y))


def test_one_layer_with_two_sets_of_weights_before_backward():
    layer = nn.Linear(1, 1, bias=False)
    first, second, x = wrap(layer), wrap(layer), torch.ones(1, 1, requires_grad=True)
    other = torch.full((1, 1), 5.0)
    assert first.weight is second.weight
    (second(first(x)) + torch.func.functional_call(first, {"weight": other}, x)).sum().backward()
    torch.testing.assert_close((x.grad, first.weight.grad), (first.weight**2 + 5, 2 * first.weight))


def test_ties_replaced_buffers_and_parts_in_eval_mode():
    class Tied(nn.Module):
        def __init__(self):
            self.modules = [nn.Linear(2, 2), nn.Linear(2, 2), nn.BatchNorm(2)]
            self.modules[1].weight, self.calls = self.modules[0].weight.T, gt.zeros(())

        def forward(self, x):
            self.calls = self.calls + 1
            return nn.Sequential(*self.modules)(x)

    module, x = Tied(), torch.randn(3, 2, requires_grad=True)
    model = wrap(module).requires_grad_(False)
    model._modules["modules"].get_submodule("2").eval()
    model(model(x)).sum().backward()
    model.requires_grad_(True)(x).sum().backward()
    assert (model.calls, module.training, module.modules[2].training) == (3, True, False)
    assert all(parameter.grad is not None for parameter in model.parameters())


def test_what_torch_could_not_see_is_an_error():
    def doubled(a):
        a *= 2
        return a

    layer, w, u = nn.Linear(2, 2), torch.ones(2, requires_grad=True), torch.ones(2)
    with pytest.raises(RuntimeError, match="cannot see"):
        wrap(layer.forward, algebras=Real)(w).sum().backward()
    product = (w * u).sum()
    wrap(doubled, algebras=Real)(u)
    with pytest.raises(RuntimeError, match="inplace"):
        product.backward()
