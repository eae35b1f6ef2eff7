"""Writes and settings that are made on one side of a wrapper, and must reach the other."""

import pytest
import torch

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Complex, Quaternion
from gentensor.torch import wrap
from tests.gentensor._bridge.twins import CALLS, compiling

pytestmark = compiling

WAYS = {
    "eager": lambda model, x: model,
    "compiled": lambda model, x: torch.compile(model, backend="aot_eager", fullgraph=True),
    "exported": lambda model, x: torch.export.export(model, (x,)).module(),
}


def loaded(layer):
    layer.load_state_dict(nn.Linear(2, 2).state_dict())


def stepped(layer):
    layer.weight.sum().backward()
    gt.optim.SGD(layer.parameters(), lr=0.1).step()


def replaced(layer):
    layer.weight = gt.ones((2, 2), gt.float32, requires_grad=True)


@pytest.mark.parametrize("change", [loaded, stepped, replaced])
@pytest.mark.parametrize("way", WAYS)
def test_a_change_through_the_module_before_a_backward_pass_is_refused(way, change):
    layer, x = nn.Linear(2, 2), torch.randn(3, 2, requires_grad=True)
    wrapper = wrap(layer)
    model = WAYS[way](wrapper, x)
    for _ in range(CALLS):
        y = model(x)
    change(layer)
    later = wrapper(x)
    with pytest.raises(RuntimeError, match=r"in ?place"):
        y.sum().backward()
    later.sum().backward()
    torch.testing.assert_close(x.grad, wrapper.weight.sum(1).expand(3, 2))


def test_a_weight_that_is_first_seen_in_inference_mode_still_trains():
    layer, x = nn.Linear(2, 2), torch.randn(3, 2)
    model = wrap(layer)
    replaced(layer)
    with torch.inference_mode():
        model(x)
    model(x).sum().backward()
    torch.testing.assert_close(model.weight.grad, x.sum(0)[:, None].expand(2, 2))


def doubled(x):
    x *= 2
    return -x


@pytest.mark.parametrize("way", ["eager", "compiled"])
@pytest.mark.parametrize(
    ("options", "make"),
    [
        ({"layout": "blocks"}, lambda: torch.randn(2, 8)),
        ({"layout": "blocks", "axis": 1}, lambda: torch.randn(2, 8, 3)),
        ({}, lambda: torch.randn(4, 3).T),
    ],
)
def test_a_write_reaches_an_input_that_had_to_be_copied(way, options, make):
    model = WAYS[way](wrap(doubled, algebras=Quaternion, **options), None)
    for _ in range(CALLS):
        x = make()
        expected = 2 * x
        torch.testing.assert_close([model(x), x], [-expected, expected])


@pytest.mark.parametrize("way", ["eager", "compiled"])
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_a_write_reaches_an_input_that_autocast_widened(way, mode):
    model = WAYS[way](wrap(doubled, algebras=Quaternion), None)
    for _ in range(CALLS):
        with mode(), torch.autocast("cpu"):
            x = torch.randn(2, 4).bfloat16()
            expected = 2 * x
            torch.testing.assert_close([model(x), x], [-expected, expected])


@pytest.mark.parametrize("layout", ["components", "blocks"])
def test_a_write_to_an_input_that_requires_a_gradient_is_refused(layout):
    with pytest.raises(RuntimeError, match="in place"):
        wrap(doubled, algebras=Quaternion, layout=layout)(torch.ones(2, 4, requires_grad=True) * 1)


class FrozenStatistics(nn.Module):
    def __init__(self):
        self.norm, self.dropout = nn.BatchNorm(2), nn.Dropout(0.5)

    def train(self, mode=True):
        super().train(mode)
        self.norm.train(False)
        self.dropout.train(False)
        return self

    def forward(self, x):
        return self.dropout(self.norm(x))


def test_a_modules_own_train_decides_for_its_layers():
    model, x = torch.nn.Sequential(wrap(FrozenStatistics())).train(), torch.randn(8, 2)
    torch.testing.assert_close(model(x), torch.nn.BatchNorm1d(2).eval()(x))
    assert [part.training for part in model.modules()] == [True, True, False]


@pytest.mark.parametrize("outside", [lambda module: module, wrap])
@pytest.mark.parametrize("inside", [lambda module: module, gt.compile])
def test_an_inner_modules_own_train_is_called(outside, inside):
    frozen, last = FrozenStatistics(), nn.Dropout(0.5)
    model = outside(nn.Sequential(inside(frozen), last))
    for mode in (False, True):
        model.train(mode)
        modes = [layer.training for layer in (frozen, frozen.norm, frozen.dropout, last)]
        assert modes == [mode, False, False, mode]


def test_modules_with_their_own_train_may_refer_to_each_other():
    first, second = FrozenStatistics(), FrozenStatistics()
    first.other, second.other = second, first
    first.eval().train()
    assert [x.training for x in (first, second, first.norm, second.norm)] == [1, 1, 0, 0]


def test_assigning_the_mode_reaches_the_layers():
    module = nn.Sequential(nn.Dropout(0.5), nn.Sequential(nn.BatchNorm(2), nn.Dropout(0.5)))
    model, x = wrap(module), torch.randn(8, 2)
    model.training = False
    assert [layer.training for _, layer in module.named_modules()] == [False] * 2 + [True] * 3
    for part in model.modules():
        part.training = False
    torch.testing.assert_close(model(x), torch.nn.BatchNorm1d(2).eval()(x))


@pytest.mark.parametrize(
    ("make", "name", "value"),
    [
        (lambda: nn.BatchNorm(2), "momentum", 0.5),
        (lambda: nn.Linear(2, 2, bias=False), "bias", torch.nn.Parameter(torch.ones(2))),
    ],
)
def test_a_setting_that_the_module_would_not_see_is_refused(make, name, value):
    for part in (wrap(make()), wrap(nn.Sequential(make())).get_submodule("0")):
        with pytest.raises(AttributeError, match=f"{name} is a setting"):
            setattr(part, name, value)
        part.note = "An attribute of the user's own is kept."


def test_a_weight_that_is_taken_from_the_wrapper_is_named():
    model = wrap(nn.Linear(2, 2))
    model.bias = None
    with pytest.raises(RuntimeError, match="has lost bias"):
        model(torch.ones(2))


def test_a_compiled_complex_result_takes_a_conjugated_gradient():
    model = wrap(nn.Linear(2, 3, algebra=Complex))
    z, factors = torch.randn(4, 2, dtype=torch.complex64), torch.randn(4, 3, dtype=torch.complex64)
    results = WAYS["compiled"](model, z)(z), z @ torch.view_as_complex(model.weight)
    torch.testing.assert_close(
        *(torch.autograd.grad((y.conj() * factors).real.sum(), model.weight) for y in results)
    )
