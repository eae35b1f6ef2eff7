"""The registered operator: its rules for shapes, gradients, `vmap` and autocast."""

import random
from functools import partial

import numpy as np
import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.func import functional_call, grad, jacrev, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.checkpoint import checkpoint

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Quaternion, Real
from gentensor.torch import wrap
from tests.gentensor._bridge import twins
from tests.gentensor._bridge.twins import CALLS, assert_alike, compiling, gradients, loss

OPERATOR = torch.ops.gentensor.call.default


class Uses(TorchDispatchMode):
    """Collects the arguments of the operator."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        if function is OPERATOR:
            self.found.append(args)
        return function(*args, **kwargs or {})


def normalised_and_dropped():
    return wrap(nn.Sequential(nn.BatchNorm(3, algebra=Quaternion), nn.Dropout(0.5)))


def views():
    return wrap(lambda x: (x, x.T, x[::-1], x[:0], gt.abs(x) > 1), algebras=Quaternion)


@compiling
@pytest.mark.parametrize("make", [lambda: twins.linear()[0], normalised_and_dropped, views])
def test_opcheck_passes_for_a_call_and_for_its_gradient(make):
    """It compares strides with the shape rule's, and looks for results that alias arguments."""
    model, x = make(), torch.randn(5, 3, 4, requires_grad=True)
    graph = make_fx(lambda x: model(x)[0])(x)
    with Uses() as uses:
        graph(x).sum().backward()
    assert len(uses.found) == 2
    for name, tensors, sizes in uses.found:
        own = [t.detach().clone() for t in tensors]
        own = [t.requires_grad_(t.ndim == 3) for t in own]
        torch.library.opcheck(OPERATOR, (name, own, sizes))


def penalty(model, x):
    (slope,) = torch.autograd.grad(loss(model, x), x, create_graph=True)
    return slope.square().sum()


def third_order(model, x):
    (slope,) = torch.autograd.grad(penalty(model, x), x, create_graph=True)
    return slope.cos().sum()


@pytest.mark.parametrize(
    ("make", "shape", "of"),
    [
        (twins.network, (5, 3, 4), penalty),
        (twins.convolution, (2, 4, 4, 3, 4), penalty),
        (twins.linear, (2, 3, 4), third_order),
    ],
)
def test_what_the_forward_pass_saved_is_no_constant_in_a_higher_derivative(make, shape, of):
    ours, theirs = make()
    for _ in range(CALLS + 2):
        x = 0.3 * torch.randn(shape)
        assert_alike(gradients(ours, x, of), gradients(theirs, x, of), rtol=1e-3, atol=1e-3)


def test_a_second_derivative_has_the_settings_and_the_random_numbers_of_its_call():
    model = wrap(nn.Sequential(nn.Dropout(0.5), gt.square), algebras=Real)
    for _ in range(CALLS + 2):
        x = torch.ones(20, requires_grad=True)
        y = model.train()(x)
        model.eval()
        (slope,) = torch.autograd.grad(y.sum(), x, create_graph=True)
        torch.testing.assert_close([slope, *torch.autograd.grad(slope.sum(), x)], [2 * y, 2 * y])


def test_a_second_derivative_leaves_running_statistics_alone():
    ours, theirs = wrap(nn.BatchNorm(3)), torch.nn.BatchNorm1d(3)
    for _ in range(CALLS + 2):
        x = torch.randn(6, 3)
        found = [gradients(model, x, penalty)[:2] for model in (ours, theirs)]
        torch.testing.assert_close(*found, rtol=1e-3, atol=1e-3)
        torch.testing.assert_close(ours.running_var, theirs.running_var)


def by_parameters(model):
    return grad(lambda weights, x: functional_call(model, weights, x).sin().sum())


def detached(model):
    return {name: p.detach() for name, p in model.named_parameters()}


@pytest.mark.parametrize(
    "transform",
    [
        lambda f: f,
        lambda f: vmap(f, (None, 0)),
        lambda f: vmap(vmap(f, (None, 0)), (None, 1)),
    ],
    ids=["grad", "per sample", "nested"],
)
def test_gradients_by_torch_func(transform):
    x = torch.randn(2, 3, 3, 4)
    assert_alike(*([transform(by_parameters(m))(detached(m), x)] for m in twins.network()))


@pytest.mark.parametrize(
    "transform",
    [
        lambda m: vmap(m, 1, 2),
        jacrev,
        lambda m: grad(lambda x: grad(partial(loss, m))(x).square().sum()),
        lambda m: grad(lambda x: loss(vmap(m), x)),
        torch.func.functionalize,
    ],
    ids=["vmap", "jacrev", "grad of grad", "grad of vmap", "functionalize"],
)
def test_transforms_by_the_input(transform):
    x = torch.randn(2, 2, 3, 4)
    torch.testing.assert_close(*(transform(m)(x) for m in twins.network()), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(
    ("make", "shape"), [(twins.network, ()), (twins.linear, ()), (twins.convolution, (2, 4, 4))]
)
@pytest.mark.parametrize("count", [0, 3])
def test_backward_through_vmap_sums_the_gradients_of_shared_weights(make, shape, count):
    def at_once(model, x):
        return loss(model, x.flatten(0, 1) if shape else x)

    (ours, theirs), x = make(), torch.randn(count, *shape, 3, 4)
    assert_alike(gradients(ours, x, lambda m, x: loss(vmap(m), x)), gradients(theirs, x, at_once))


def test_vmap_over_an_ensemble():
    pairs, x = [twins.linear() for _ in range(3)], torch.randn(5, 3, 4)
    weights, _ = torch.func.stack_module_state([ours for ours, _ in pairs])
    found = vmap(lambda w: functional_call(pairs[0][0], w, x))(weights)
    torch.testing.assert_close(found, torch.stack([theirs(x) for _, theirs in pairs]))
    torch.testing.assert_close(pairs[0][0](x), pairs[0][1](x))


def test_vmap_keeps_the_samples_of_a_reduction_apart():
    x = torch.randn(3, 5)
    found = vmap(wrap(lambda x: x - x.mean(), algebras=Real))(x)
    torch.testing.assert_close(found, x - x.mean(1, keepdim=True))


def test_vmap_follows_its_rule_for_randomness():
    model, x = wrap(nn.Dropout(0.5), algebras=Real), torch.ones(2, 64, requires_grad=True)
    assert torch.equal(*vmap(model, randomness="same")(x))
    y = vmap(model, randomness="different")(x)
    assert not torch.equal(*y)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    with pytest.raises(RuntimeError, match="randomness"):
        vmap(model)(x)


@gt.custom_gradient(lambda cotangent, result, x: 3 * cotangent)
def rounded(x):
    return gt.round(x)


@compiling
@pytest.mark.parametrize(
    "transform",
    [
        lambda f: vmap(grad(f)),
        lambda f: grad(lambda x: vmap(f)(x).sum()),
        lambda f: torch.compile(grad(f), backend="aot_eager", fullgraph=True),
        lambda f: torch.compile(vmap(grad(f)), backend="aot_eager", fullgraph=True),
    ],
)
def test_a_custom_backward_is_not_lost_under_transforms(transform):
    model = wrap(rounded, algebras=Real)
    assert transform(lambda x: model(x).sum())(torch.randn(2, 2)).tolist() == [[3, 3], [3, 3]]


@pytest.mark.parametrize("tracer", [vmap, lambda f: lambda g: make_fx(f)(g[0] + 1)(g[0])[None]])
def test_the_backward_pass_of_an_eager_call_can_be_traced_alone(tracer):
    def pulled(model, x, seeds):
        y = model(x)
        return tracer(lambda g: torch.autograd.grad(y, x, g, retain_graph=True)[0])(seeds)

    models = twins.network()
    for _ in range(CALLS):
        x, seeds = torch.randn(2, 3, 4, requires_grad=True), torch.randn(3, 2, 2, 4)
        torch.testing.assert_close(*(pulled(model, x, seeds) for model in models))


@pytest.mark.parametrize("reentrant", [False, True])
def test_checkpointing(reentrant):
    ours, theirs = twins.network()
    for _ in range(CALLS + 1):
        x = torch.randn(5, 3, 4)
        found = gradients(ours, x, partial(checkpoint, loss, use_reentrant=reentrant))
        assert_alike(found, gradients(theirs, x))


def test_shapes_without_values():
    model = twins.convolution()[0]
    with FakeTensorMode(allow_non_fake_inputs=True):
        assert model(torch.ones(2, 5, 7, 3, 4)).shape == (2, 3, 4, 2, 4)
    assert model.to("meta")(torch.ones(1, 4, 4, 3, 4, device="meta")).is_meta


def test_a_function_that_cannot_be_seen_through_has_gradients_if_it_repeats(capsys):
    def noisy(x):
        print("called")
        return x * x

    def fickle(x):
        return x * random.random()

    x = torch.tensor([1.0, 2.0])
    assert grad(lambda x: wrap(noisy, algebras=Real)(x).sum())(x).tolist() == [2, 4]
    with pytest.raises(RuntimeError, match="other results when it ran again"):
        grad(lambda x: wrap(fickle, algebras=Real)(x).sum())(x)


def under_autocast(dtype):
    def of(model, x):
        with torch.autocast("cpu", dtype):
            y = model(x)
        assert y.dtype == dtype
        return y.float().sin().sum()

    return of


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("is_half", [False, True])
@pytest.mark.parametrize("through", [lambda m: m, vmap], ids=["eager", "operator"])
def test_autocast_gives_what_a_torch_layer_does(dtype, is_half, through):
    ours, theirs = twins.linear()

    def of(model, x):
        return under_autocast(dtype)(through(model), x)

    for _ in range(CALLS):
        x = torch.randn(2, 3, 4, dtype=dtype if is_half else None)
        tolerance = 16 * torch.finfo(dtype).eps
        found, expected = gradients(ours, x, of), gradients(theirs, x, under_autocast(dtype))
        assert_alike(found, expected, rtol=tolerance, atol=tolerance)


def test_autocast_after_a_call_without_gradients_still_reaches_the_weights():
    (ours, theirs), x = twins.linear(), torch.randn(2, 3, 4)
    with torch.autocast("cpu"):
        with torch.no_grad():
            for _ in range(CALLS):
                ours(x)
        found = gradients(ours, x)
    assert_alike(found, gradients(theirs, x), rtol=0.05, atol=0.05)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_autocast_leaves_the_type_of_a_layer_without_products(dtype):
    x = torch.randn(2, 3, dtype=dtype)
    with torch.autocast("cpu"):
        torch.testing.assert_close(wrap(nn.LayerNorm(3))(x), torch.nn.LayerNorm(3)(x))
        assert wrap(nn.Linear(3, 1)).double()(x.double()).dtype == torch.float64


@pytest.mark.parametrize("through", [lambda m: m, vmap], ids=["eager", "operator"])
@pytest.mark.parametrize("is_numpys", [False, True])
def test_a_write_to_a_captured_tensor_before_backward_is_refused(through, is_numpys):
    array = np.full(1, 2, np.float32)
    factor = gt.asarray(array) if is_numpys else gt.tensor(array)
    model = through(wrap(lambda x: x * x * factor, algebras=Real))
    x = torch.ones(1, 1, requires_grad=True)
    for _ in range(CALLS):
        (slope,) = torch.autograd.grad(model(x), x, create_graph=True)
        assert torch.autograd.grad(slope, x)[0].item() == 4
    y = model(x)
    (array if is_numpys else factor)[0] = 3
    with pytest.raises(RuntimeError, match="changed in place"):
        torch.autograd.grad(y, x, create_graph=True)
    assert model(x).item() == 3


def test_freezing_between_the_passes_of_a_penalty():
    def of(model, x):
        value = loss(model, x)
        next(model.parameters()).requires_grad_(False)
        (slope,) = torch.autograd.grad(value, x, create_graph=True)
        next(model.parameters()).requires_grad_(True)
        return slope.square().sum()

    ours, theirs = twins.linear()
    for _ in range(CALLS):
        x = torch.randn(2, 3, 4)
        found, expected = gradients(ours, x, of), gradients(theirs, x, penalty)
        torch.testing.assert_close(found[:2], expected[:2], rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64])
def test_each_gradient_has_the_dtype_of_its_own_input(dtype):
    model, x = twins.linear()[0].to(dtype), torch.randn(2, 3, 4, requires_grad=True)
    graph = make_fx(model)(x)
    with Uses() as uses:
        graph(x).sum().backward()
    for name, tensors, sizes in uses.found:
        own = [t.detach() for t in tensors]
        torch.library.opcheck(OPERATOR, (name, own, sizes), test_utils="test_faketensor")
