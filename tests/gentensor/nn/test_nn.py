import copy
from functools import partial

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Complex, DoubleFloat, MaxPlus, Quaternion, Real, Trivector
from gentensor.nn.functional import hardtanh, mse_loss, relu
from gentensor.testing import assert_close
from tests import oracles
from tests.declared import Matrix2
from tests.oracles import COMPLEX, MATRIX, MAX_PLUS, QUATERNION, REAL, TRIVECTOR, check, name_of


def with_parameters(layer):
    def call(x, weight, bias):
        assert (weight.shape, bias.shape) == (layer.weight.shape, layer.bias.shape)
        assert (weight.algebra, bias.algebra) == (layer.weight.algebra, layer.bias.algebra)
        layer.weight, layer.bias = weight, bias
        return layer(x)

    return call


def operands(oracle, layer, rng, *shape):
    weights = QUATERNION if oracle is TRIVECTOR else oracle
    return (
        oracle.random(rng, *shape),
        weights.random(rng, *layer.weight.shape),
        oracle.random(rng, *layer.bias.shape),
    )


@pytest.mark.parametrize("oracle", [REAL, QUATERNION, TRIVECTOR, MATRIX, MAX_PLUS], ids=name_of)
def test_linear(oracle, device, rng):
    layer = nn.Linear(5, 3, algebra=oracle.algebra)
    check(
        with_parameters(layer),
        lambda x, w, b: oracle.add(oracles.matmul(oracle, x, w), b),
        *operands(oracle, layer, rng, 2, 4, 5),
        device=device,
        scalar=gt.float32,
    )


def test_weights_on_the_left(device, rng):
    layer = nn.Linear(5, 3, algebra=Quaternion[gt.float64], side="left")
    theirs = lambda x, w, b: QUATERNION.mul(w, x[:, :, None]).sum(1) + b  # noqa: E731
    check(with_parameters(layer), theirs, *operands(QUATERNION, layer, rng, 4, 5), device=device)


@pytest.mark.parametrize("oracle", [COMPLEX, TRIVECTOR], ids=name_of)
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["Conv", "ConvTranspose"])
def test_convolutions(kind, rank, oracle, device, rng):
    options = {"stride": 2, "padding": 1, "groups": 2}
    options |= {"output_padding": 1} if kind == "ConvTranspose" else {"dilation": 2}
    layer = getattr(nn, f"{kind}{rank}d")(4, 6, 2, algebra=oracle.algebra[gt.float64], **options)
    check(
        with_parameters(layer),
        lambda x, w, b: oracles.convolution(oracle, x, w, **options) + b,
        *operands(oracle, layer, rng, 2, *[3, 2, 2][:rank], 4),
        device=device,
    )


def test_a_layer_can_accumulate(device):
    layer = nn.Linear(3, 1, bias=False, accumulate=DoubleFloat, device=device)
    layer.load_state_dict({"weight": np.ones((3, 1))})
    assert layer(gt.tensor([1e8, 1, -1e8], gt.float32, device=device)).tolist() == [1]


@pytest.mark.parametrize("algebra", [Real, Complex, Quaternion, Trivector, Matrix2], ids=name_of)
def test_initial_weights_keep_the_mean_square(algebra, rng):
    layer = nn.Linear(300, 300, algebra=algebra)
    x = gt.tensor(rng.normal(size=gt.zeros((50, 300), algebra).components.shape), algebra)
    assert (gt.abs2(layer(x)).mean() / gt.abs2(x).mean()).item() == pytest.approx(1, rel=0.06)


def test_he_initialisation(rng):
    weight = nn.Linear(200, 300, algebra=Complex, init="he").weight
    assert gt.abs2(weight).mean().item() == pytest.approx(0.01, rel=0.02)


def test_a_seed_repeats_the_weights():
    weights = []
    for seed in (1, 1, 2):
        gt.random.seed(seed)
        weights.append(nn.Linear(2, 2, algebra=Quaternion).weight.tolist())
    assert weights[0] == weights[1] != weights[2]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (relu, torch.relu),
        (hardtanh, torch.nn.functional.hardtanh),
        (
            partial(hardtanh, min_val=0, max_val=0.5),
            partial(torch.nn.functional.hardtanh, min_val=0, max_val=0.5),
        ),
    ],
)
def test_activations_act_on_each_component(ours, theirs, device, rng):
    check(ours, theirs, (Quaternion, rng.integers(-4, 5, (21, 4)) / 2), device=device)
    assert np.isnan(ours(gt.tensor(np.nan, device=device)).item())


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_mse_loss_counts_elements(reduction, device, rng):
    def theirs(a, b):
        errors = (a - b).square().sum(-1, keepdim=True)
        return errors if reduction == "none" else getattr(errors, reduction)((0, 1))

    a, b = QUATERNION.random(rng, 7, 9), QUATERNION.random(rng, 7, 9)
    check(partial(mse_loss, reduction=reduction), theirs, a, b, device=device)


def test_mse_loss_of_8_bit_images_does_not_wrap():
    assert mse_loss(np.array([0], np.uint8), np.array([200], np.uint8)).item() == 40_000


@pytest.mark.parametrize(
    "options", [{}, {"lr": 0.1, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.2}]
)
def test_adam_is_pytorchs_on_each_component(options, device, rng):
    start = rng.normal(size=(3, 7, 4))
    ours = gt.tensor(start, Quaternion, device=device, requires_grad=True)
    theirs = torch.tensor(start, requires_grad=True)
    optimizers = optim.Adam([ours], **options), torch.optim.Adam([theirs], **options)
    for _ in range(10):
        for optimizer in optimizers:
            optimizer.zero_grad()
        gt.abs2(ours * ours - 1).sum().backward()
        (QUATERNION.mul(theirs, theirs) - torch.eye(4)[0]).square().sum().backward()
        for optimizer in optimizers:
            optimizer.step()
    assert_close(ours, theirs.detach().numpy())


class Net(nn.Module):
    def __init__(self):
        self.shared = nn.Linear(2, 2, algebra=Quaternion)
        self.body = nn.Sequential(
            self.shared, relu, nn.Linear(2, 2, algebra=Quaternion, bias=False)
        )
        self.extras = {"scale": gt.ones((), gt.float32)}

    def forward(self, x):
        self.last = self.body(x) * self.extras["scale"]
        return self.shared(self.last)


def test_a_module_finds_each_tensor_once():
    net = Net()
    net(gt.ones(2, Quaternion))
    assert [*net.state_dict()] == ["shared.weight", "shared.bias", "body.2.weight", "extras.scale"]
    assert len(net.parameters()) == 3
    assert not net.eval().body[0].training
    assert net.train().shared.training
    assert "2: Linear(2, 2, algebra=Quaternion[float32], bias=False)" in repr(net)


def test_a_network_learns_after_a_move(device, rng):
    net = Net()
    optimizer = optim.Adam(net.parameters(), lr=0.03)
    x = gt.tensor(rng.normal(size=(1, 2, 4)), Quaternion[gt.float32], device=device)
    first = mse_loss(net.to(device)(x), x).item()
    for _ in range(60):
        optimizer.zero_grad()
        mse_loss(net(x), x).backward()
        optimizer.step()
    assert mse_loss(net(x), x).item() < first / 50


def test_state_round_trip(rng):
    first, second, x = Net(), Net(), gt.ones(2, Quaternion)
    second.load_state_dict(first.state_dict())
    assert_close(second(x), first(x), rtol=0)
    assert_close(copy.deepcopy(first)(x), first(x), rtol=0)


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        (None, KeyError),
        (gt.zeros((3, 2), Quaternion), gt.ShapeError),
        (gt.zeros((2, 2), Complex), gt.AlgebraError),
    ],
)
def test_a_bad_state_changes_nothing(entry, error):
    net = Net()
    before, state = net.shared.weight.tolist(), Net().state_dict() | {"body.2.weight": entry}
    with pytest.raises(error, match=r"body\.2\.weight"):
        net.load_state_dict({name: value for name, value in state.items() if value is not None})
    assert net.shared.weight.tolist() == before


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.Linear(0, 2), gt.ShapeError, "in_features"),
        (lambda: nn.Conv1d(3, 4, 1, groups=2), gt.ShapeError, "must divide"),
        (lambda: nn.Linear(2, 2, algebra=Trivector, side="left"), gt.AlgebraError, "no side"),
        (lambda: nn.Linear(2, 2, side="up"), ValueError, "side"),
        (lambda: nn.Linear(2, 2, algebra=MaxPlus[gt.int32]), gt.AlgebraError, "float scalar"),
        (lambda: nn.Linear(4, 2, algebra=Quaternion)(gt.zeros(4)), gt.AlgebraError, "asarray"),
        (lambda: nn.Conv2d(3, 2, 1)(gt.zeros((1, 3, 5, 5))), gt.ShapeError, "channels last"),
        (lambda: nn.Sequential([relu]), TypeError, "callables"),
        (lambda: optim.Adam([]), ValueError, "no parameters"),
        (lambda: optim.Adam([gt.ones(1)], lr=-1), ValueError, "lr"),
        (lambda: mse_loss([1.0], [1.0], reduction="max"), ValueError, "reduction"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_adam_leaves_an_infinite_parameter_and_outlives_a_huge_gradient():
    w = gt.tensor([-np.inf, 1], gt.float32, requires_grad=True)
    optimizer = gt.optim.Adam([w], weight_decay=0.1)
    for gradient in (1e30, 1):
        w.grad = [0, gradient]
        optimizer.step()
    assert w.tolist() == [-np.inf, 1]


def test_accumulate_covers_the_bias():
    layer = nn.Linear(1, 1, accumulate=gt.algebras.DoubleFloat)
    layer(gt.ones((3, 1), gt.float32)).backward([[1e8], [1], [-1e8]])
    assert (layer.weight.grad.item(), layer.bias.grad.item()) == (1, 1)


def test_habits_from_pytorch_get_advice():
    layer = nn.Linear(2, 2)
    with pytest.raises(AttributeError, match=r"use nn\.BatchNorm"):
        _ = nn.BatchNorm2d
    with pytest.raises(TypeError, match="path first"):
        gt.save(layer.state_dict(), "weights.safetensors")
