"""A wrapped module under PyTorch's tracers, and changed behind its wrapper."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

import gentensor as gt
from gentensor import nn
from gentensor.torch import wrap

X = torch.tensor([[1.0, 2.0]])


def with_a_tangent(model):
    with forward_ad.dual_level():
        model(forward_ad.make_dual(X, X))


def with_fake_tensors(model):
    with FakeTensorMode(allow_non_fake_inputs=True):
        model(torch.ones(1, 2))


def traced(model):
    with pytest.warns(DeprecationWarning, match="deprecated"):
        torch.jit.trace(model, X)


def exported_to_onnx(model):
    with pytest.warns(DeprecationWarning, match="legacy|removed"):
        torch.onnx.export(model, X, dynamo=False, f="never written")


TRACERS = {
    "jit": traced,
    "onnx": exported_to_onnx,
    "fx": torch.fx.symbolic_trace,
    "fx, on a constant": lambda model: torch.fx.symbolic_trace(lambda x: x + model[1].forward(X)),
    "fake tensors": with_fake_tensors,
    "make_fx": lambda model: make_fx(model)(X),
    "make_fx before dispatch": lambda model: make_fx(model, pre_dispatch=True)(X),
    "export": lambda model: torch.export.export(model, (X,)),
    "vmap": lambda model: torch.func.vmap(model)(X),
    "grad": lambda model: torch.func.grad(lambda x: model(x).sum())(X),
    "functionalize": lambda model: torch.func.functionalize(model)(X),
    "forward mode": with_a_tangent,
}


@pytest.mark.filterwarnings("ignore:`torch.jit.script.*:DeprecationWarning")
@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize("name", TRACERS)
def test_a_tracer_that_cannot_see_the_layer_is_refused(name, recording, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    layer, wrapped = pair()
    model = torch.nn.Sequential(torch.nn.ReLU(), wrapped)
    with torch.set_grad_enabled(recording), pytest.raises(RuntimeError, match="would not see"):
        TRACERS[name](model)
    assert model(X).tolist() == [layer([1.0, 2.0]).tolist()] == [[3]]


@pytest.mark.filterwarnings("ignore:`torch.jit.script.*:DeprecationWarning")
def test_torch_compile_runs_the_layer():
    model = torch.compile(torch.nn.Sequential(torch.nn.ReLU(), pair()[1]), backend="aot_eager")
    with torch.no_grad():
        assert [model(n * X).item() for n in (1, 2, 3)] == [3, 6, 9]


@pytest.mark.filterwarnings("ignore:`torch.jit.script.*:DeprecationWarning")
@pytest.mark.parametrize(
    "capture",
    [
        lambda model: torch.export.export(model, (X,), strict=True),
        lambda model: torch.compile(model, fullgraph=True, backend="eager")(X),
    ],
)
def test_a_graph_that_must_be_whole_is_refused(capture):
    torch.compiler.reset()
    with pytest.raises(RuntimeError, match="wrapped gentensor layer is no part of any graph"):
        capture(torch.nn.Sequential(torch.nn.ReLU(), pair()[1]))


@pytest.mark.parametrize("tracer", ["make_fx", "vmap", "batched"])
def test_a_tracer_of_the_backward_pass_alone_is_refused(tracer):
    x, seeds = X.clone().requires_grad_(), torch.full((3, 1, 1), 2.0)
    y = pair()[1](x)
    pull = partial(torch.autograd.grad, y, x, retain_graph=True)
    traces = {
        "make_fx": lambda: make_fx(lambda seed: pull(seed))(seeds[0]),
        "vmap": lambda: torch.func.vmap(pull)(seeds),
        "batched": lambda: pull(seeds, is_grads_batched=True),
    }
    with pytest.raises(RuntimeError, match="would not see"):
        traces[tracer]()
    assert pull(seeds[0])[0].tolist() == [[2, 2]]


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointing_is_no_tracer(use_reentrant):
    x, model = X.clone().requires_grad_(), pair()[1]
    checkpoint(model, x, use_reentrant=use_reentrant).sum().backward()
    assert (x.grad.tolist(), model.weight.grad.tolist()) == ([[1, 1]], [[1], [2]])


def pair():
    layer = nn.Linear(2, 1)
    layer.weight = np.ones((2, 1))
    return layer, wrap(layer)


def load(layer):
    layer.load_state_dict({"weight": [[2], [3]], "bias": [0]})


def replace(layer):
    layer.weight = gt.tensor([[2], [3]], layer.weight.algebra, requires_grad=True)


def assign(layer):
    layer.weight = np.array([[2], [3]])


def converted():
    layer, model = pair()
    return layer, model.double()


def after_other_weights():
    layer, model = pair()
    assert torch.func.functional_call(model, {"weight": torch.zeros(2, 1)}, X).item() == 0
    return layer, model


@pytest.mark.parametrize("change", [load, replace, assign])
@pytest.mark.parametrize(
    "make", [pair, converted, after_other_weights, lambda: copy.deepcopy(pair())]
)
def test_weights_may_change_through_the_module(make, change):
    layer, model = make()
    optimizer = torch.optim.SGD(model.parameters(), 1)
    change(layer)
    assert model.state_dict()["weight"].tolist() == [[2], [3]]
    y = model(X.to(model.weight.dtype))
    y.sum().backward()
    optimizer.step()
    assert (y.item(), layer.weight.tolist()) == (8, [[1], [1]])


def test_freezing_and_thawing_through_the_module():
    layer, model = pair()
    layer.weight.requires_grad = False
    model(X).sum().backward()
    assert (model.weight.requires_grad, model.weight.grad) == (False, None)
    layer.weight.requires_grad = True
    y = model(X)
    torch.func.functional_call(model, {"weight": torch.nn.Parameter(X.T, False)}, X)
    y.sum().backward()
    assert model.weight.grad.tolist() == [[1], [2]]


def changed_on_both_sides(layer, model):
    model.weight = torch.nn.Parameter(torch.zeros(2, 1))
    load(layer)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (changed_on_both_sides, "weight has changed both"),
        (lambda layer, _: setattr(layer, "bias", None), "has lost bias"),
        (lambda layer, _: setattr(layer, "extra", gt.ones(1)), "has gained extra"),
        (lambda layer, _: setattr(layer, "bias", gt.ones(1)), "bias is now torch.float64"),
    ],
)
def test_a_change_that_torch_cannot_follow_is_refused(change, message):
    layer, model = pair()
    change(layer, model)
    for use in (model.state_dict, lambda: model(X)):
        with pytest.raises(RuntimeError, match=message):
            use()


def test_a_weight_that_was_wrapped_frozen_cannot_thaw():
    layer = nn.Linear(2, 1)
    layer.bias.requires_grad = False
    model = wrap(layer)
    layer.bias.requires_grad = True
    with pytest.raises(RuntimeError, match="bias was frozen when the module was wrapped"):
        model(X)


def test_our_optimiser_follows_a_change_of_scalar():
    layer, model = pair()
    optimizer = gt.optim.SGD([layer.weight], 1, momentum=0.5)
    layer.weight.grad = [[1], [2]]
    optimizer.step()
    model.double()
    optimizer.step()
    assert model.weight.tolist() == [[-1.5], [-4]]
