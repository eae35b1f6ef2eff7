"""A wrapped module under PyTorch's tracers, and changed behind its wrapper."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.utils import prune
from torch.utils.checkpoint import checkpoint

import gentensor as gt
from gentensor import nn
from gentensor.torch import wrap

X = torch.tensor([[1.0, 2.0]])


def with_a_tangent(model):
    with forward_ad.dual_level():
        model(forward_ad.make_dual(X, X))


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
    "forward mode": with_a_tangent,
    "jvp": lambda model: torch.func.jvp(model, (X,), (X,)),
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


SEEING = {
    "make_fx": lambda model: make_fx(model)(X),
    "make_fx before dispatch": lambda model: make_fx(model, pre_dispatch=True)(X),
    "export": lambda model: torch.export.export(model, (X,)).module(),
    "vmap": torch.func.vmap,
    "functionalize": torch.func.functionalize,
}


@pytest.mark.parametrize("recording", [False, True])
@pytest.mark.parametrize("name", SEEING)
def test_a_tracer_does_not_take_the_result_for_a_constant(name, recording):
    with torch.set_grad_enabled(recording):
        traced = SEEING[name](torch.nn.Sequential(torch.nn.ReLU(), pair()[1]))
        assert traced(2 * X).item() == 6


def test_a_vectorised_backward_pass_is_refused():
    model, x, seeds = pair()[1], X.clone().requires_grad_(), torch.full((3, 1, 1), 2.0)
    for _ in range(3):
        pull = partial(torch.autograd.grad, model(x), x, retain_graph=True)
        with pytest.raises(RuntimeError, match="would not see"):
            pull(seeds, is_grads_batched=True)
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
    replace(layer)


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


def test_a_constant_cannot_become_a_weight_behind_the_wrapper():
    layer = nn.Linear(2, 1)
    layer.scale = gt.ones(1)
    model = wrap(layer)
    layer.scale.requires_grad = True
    with pytest.raises(RuntimeError, match="scale was a constant when the module was wrapped"):
        model(X)


@pytest.mark.parametrize("frozen_first", [False, True])
@pytest.mark.parametrize("thawed_by", ["module", "wrapper", "parent"])
def test_a_thawed_weight_is_listed_and_trained_on_both_sides(thawed_by, frozen_first):
    layer = pair()[0]
    layer.weight.requires_grad = not frozen_first
    model = torch.nn.Sequential(wrap(layer))
    layer.weight.requires_grad = False
    model(X)
    if thawed_by == "module":
        layer.weight.requires_grad = True
    else:
        (model if thawed_by == "parent" else model[0]).requires_grad_(True)
        assert len(layer.parameters()) == 2
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], 1)
    model(X).sum().backward()
    optimizer.step()
    assert layer.weight.tolist() == [[0], [-1]]
    model.requires_grad_(False)
    assert layer.parameters() == []


@pytest.mark.parametrize(
    "change",
    [
        lambda model, w: model.load_state_dict({"weight": w, "bias": torch.zeros(1)}, assign=True),
        lambda model, w: setattr(model.weight, "data", w),
        lambda model, w: setattr(model, "weight", torch.nn.Parameter(w)),
    ],
)
@pytest.mark.parametrize(
    "read",
    [
        lambda layer: layer.state_dict()["weight"].sum(),
        lambda layer: nn.Sequential(layer).state_dict()["0.weight"].sum(),
        lambda layer: copy.deepcopy(layer).weight.sum(),
        lambda layer: layer([1.0, 1.0]),
        lambda layer: nn.Sequential(layer)([1.0, 1.0]),
    ],
)
def test_weights_may_change_through_the_wrapper(change, read):
    layer, model = pair()
    change(model, torch.tensor([[2.0], [3.0]]))
    assert read(layer).item() == 5


@pytest.mark.parametrize("name", ["0", "1"])
@pytest.mark.parametrize("put", [setattr, torch.nn.Module.set_submodule, None])
def test_a_wrapped_layer_cannot_be_replaced_through_the_wrapper(name, put):
    model = wrap(nn.Sequential(nn.Linear(2, 2), nn.Dropout()))
    with pytest.raises(TypeError, match="would go on calling its own"):
        (put or type(model).add_module)(model, name, torch.nn.Linear(2, 2))


@pytest.mark.parametrize("function", [lambda m: m.forward, lambda m: lambda x: 2 * m(x)])
def test_weights_that_torch_cannot_see_are_refused_in_a_first_layer(function):
    layer = pair()[0]
    model = wrap(function(layer), algebras=gt.float32)
    with pytest.raises(RuntimeError, match="PyTorch cannot see"):
        model(X)
    with torch.no_grad():
        expected = model(X).tolist()
    layer.weight.requires_grad = layer.bias.requires_grad = False
    assert model(X).tolist() == expected


@pytest.mark.parametrize("use", [lambda p: p, lambda p: 2 * p])
def test_a_torch_parameter_inside_a_wrapped_function_is_refused(use):
    p = torch.nn.Parameter(torch.ones(2))
    model = wrap(lambda x: x * use(p), algebras=gt.float32)
    with pytest.raises(RuntimeError, match="Pass it as an argument"):
        model(X)
    p.requires_grad_(False)
    assert model(X).tolist() == (X * use(p)).tolist()


@pytest.mark.parametrize("is_inner", [False, True])
def test_a_hook_that_computes_a_weight_runs(is_inner):
    model = wrap(nn.Sequential(pair()[0])) if is_inner else pair()[1]
    layer = model.get_submodule("0") if is_inner else model
    prune.custom_from_mask(layer, "weight", torch.tensor([[0], [1]]))
    optimizer = torch.optim.SGD([layer.weight_orig], 1)
    for step in range(4):
        optimizer.zero_grad()
        y = model(X)
        y.backward()
        optimizer.step()
        assert (y.item(), layer.weight_orig.grad.tolist()) == (2 - 4 * step, [[0], [2]])


def test_our_optimiser_follows_a_change_of_scalar():
    layer, model = pair()
    optimizer = gt.optim.SGD([layer.weight], 1, momentum=0.5)
    layer.weight.grad = [[1], [2]]
    optimizer.step()
    model.double()
    optimizer.step()
    assert model.weight.tolist() == [[-1.5], [-4]]
