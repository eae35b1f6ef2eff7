"""Every layer over hypercomplex algebras: gradients, meanings that PyTorch lacks, and bad input."""

import copy
import math
import pickle
from functools import partial

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Clifford, Complex, Dual, MaxPlus, Quaternion, Trivector
from gentensor.nn import functional
from gentensor.testing import assert_close, gradcheck
from tests.declared import Matrix2, doubled_table

pytestmark = pytest.mark.usefixtures("rng")

SEQUENCE, IMAGE, VOLUME = (1, 2, 2), (1, 2, 2, 1), (1, 2, 1, 1, 1)
CONVOLUTION = {"stride": 2, "padding": "same", "padding_mode": "reflect"}
LAYERS = {
    "Linear": ((2, 1), {}, SEQUENCE),
    "PHMLinear": ((2, 1), {}, (1, 2)),
    "PHMConv1d": ((2, 1, 2), {}, SEQUENCE),
    "Conv1d": ((2, 2, 2), {"groups": 2, **CONVOLUTION}, SEQUENCE),
    "Conv2d": ((1, 1, (3, 1)), CONVOLUTION, IMAGE),
    "Conv3d": ((1, 1, (3, 1, 1)), CONVOLUTION, VOLUME),
    "ConvTranspose1d": ((2, 1, 3), CONVOLUTION, SEQUENCE),
    "ConvTranspose2d": ((1, 1, (2, 1)), {}, IMAGE),
    "ConvTranspose3d": ((1, 1, (2, 1, 1)), {}, VOLUME),
    "BatchNorm": ((2,), {}, SEQUENCE),
    "BatchNorm whitening": ((1,), {"whiten": True}, (6, 1)),
    "LayerNorm": ((2,), {}, SEQUENCE),
    "GroupNorm": ((2, 2), {}, SEQUENCE),
    "RMSNorm": ((2,), {}, SEQUENCE),
    "RNN": ((1, 1), {}, (1, 2, 1)),
    "LSTM": ((1, 1), {"bias": False}, (1, 2, 1)),
    "GRU": ((1, 1), {"bias": False}, (1, 2, 1)),
    "MultiheadAttention": ((1, 1), {}, (1, 2, 1)),
    "TransformerEncoderLayer": ((2, 2, 1), {"dropout": 0}, SEQUENCE),
    "TransformerDecoderLayer": ((2, 1, 1), {"dropout": 0}, SEQUENCE),
}
ALGEBRAS = [Complex, Quaternion, Matrix2, Trivector]


def with_parameters(module, values):
    """Put the next values in place of all the module's parameters."""
    for name, member in list(vars(module).items()):
        if isinstance(member, gt.GenTensor) and member.requires_grad:
            setattr(module, name, next(values))
        for inner in member if isinstance(member, list) else [member]:
            if isinstance(inner, nn.Module):
                with_parameters(inner, values)


def along_a_line(f, tensors):
    """One number as a function of a step along a random direction for each tensor."""
    directions = [gt.random.normal(t.shape, t.algebra, device=t.device) for t in tensors]

    def of_steps(steps):
        y = f(*(t + d * step for t, d, step in zip(tensors, directions, steps, strict=True)))
        gt.random.seed(1)
        return (y.components * gt.random.normal(y.components.shape, device=y.device)).sum()

    return of_steps, gt.zeros(len(tensors), device=tensors[0].device)


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=repr)
@pytest.mark.parametrize("name", LAYERS)
def test_gradients_of_layers(name, algebra, device):
    sizes, options, shape = LAYERS[name]
    layer = getattr(nn, name.split()[0])(
        *sizes, algebra=algebra[gt.float64], device=device, **options
    )
    count = {"MultiheadAttention": 3, "TransformerDecoderLayer": 2}.get(name, 1)
    parameters = [t.detach() for t in layer.parameters()]

    def call(x, *values):
        with_parameters(fresh := copy.deepcopy(layer), iter(values))
        y = fresh(*[x] * count)
        return y[0] if isinstance(y, tuple) else y

    assert gradcheck(
        *along_a_line(call, [gt.random.normal(shape, algebra, device=device), *parameters])
    )


def dropped(x):
    gt.random.seed(0)
    return nn.Dropout()(x)


def embedded(x):
    layer = nn.Embedding(2, 2, algebra=x.algebra)
    layer.weight = x[0, ..., 0]
    return layer([1, 1, 0])


FUNCTIONS = [
    *(
        getattr(functional, name)
        for name in [
            "elu",
            "gelu",
            "softplus",
            "softmax",
            "log_softmax",
            "squash",
            "nonlinear_decay",
        ]
    ),
    lambda x: (
        functional.modrelu(x, abs(x[0, 0]) - 2)
        + functional.zrelu(x)
        + functional.yamatani(x, x[0, 1], 0.1)
    ),
    lambda x: functional.huber_loss(x, x[:, ::-1]) + functional.l1_loss(x, x[:, ::-1]),
    lambda x: functional.max_pool(x, 2) + functional.avg_pool(x, 2) + functional.stride_pool(x, 2),
    lambda x: functional.upsample(x, 2, mode="thirds") + functional.upsample(x, 2, mode="linear"),
    lambda x: functional.column_to_image(functional.image_to_column(x, (2, 1)), (2, 1)),
    lambda x: functional.channel_to_space(functional.space_to_channel(x, 2), (4, 1)),
    dropped,
    embedded,
]


@pytest.mark.parametrize("algebra", ALGEBRAS, ids=repr)
def test_gradients_of_functions(algebra, device):
    x = gt.random.normal(IMAGE, algebra, device=device)
    for function in FUNCTIONS:
        assert gradcheck(*along_a_line(function, [x]))


def test_true_gradients_at_zero():
    zero = gt.zeros((), Quaternion)
    for f, slope in (
        (functional.squash, 1),
        (functional.nonlinear_decay, 0),
        (partial(functional.modrelu, bias=1), 0),
    ):
        assert f(zero).item() == zero.item()
        assert gt.grad(lambda x, f=f: f(x).components.sum())(zero).numpy().tolist() == [slope] * 4


def test_stable_forms(device):
    x = gt.tensor([200, -200], gt.float32, device=device)
    assert functional.softplus(x).tolist() == [200, 0]
    assert_close(functional.nonlinear_decay(x * 1e30), x * 1e30)
    assert functional.cross_entropy(gt.tensor([[0, -math.inf]], device=device), [0]).item() == 0


def test_max_pool_picks_whole_elements(device):
    x = gt.tensor([[[1 + 1j], [-3 + 0j], [0 + 2j], [2 + 0j]]], device=device)
    assert functional.max_pool(x, 2).numpy().ravel().tolist() == [-3, 2j]


def test_batch_norm_in_both_modes(device):
    layer = nn.BatchNorm(1, eps=0, algebra=Quaternion, device=device)
    x = gt.tensor([[[3, 0, 4, 0]], [[7, 0, 4, 0]]], Quaternion[gt.float32], device=device)
    expected = [[[-1, 0, 0, 0]], [[1, 0, 0, 0]]]
    assert_close(layer(x), expected)
    layer.running_mean[...], layer.running_var[...] = Quaternion(5, 0, 4, 0), 4
    assert_close(layer.eval()(x), expected)


def test_whitening(device, rng):
    layer = nn.BatchNorm(2, whiten=True, momentum=1, algebra=Quaternion[gt.float64], device=device)
    correlated = 5 + rng.normal(size=(500, 2, 4)) @ rng.normal(size=(4, 4)) * 9
    x = gt.tensor(correlated, Quaternion, device=device)
    for training in (True, False):
        y = layer.train(training)(x).numpy()
        np.testing.assert_allclose(
            np.einsum("nci,ncj->cij", y, y) / 500, [np.eye(4)] * 2, atol=5e-3
        )
    singular = gt.tensor([[1 + 2j], [2 + 4j], [3 + 6j]], Complex[gt.float32], device=device)
    for scale in (0, 1, 1e4):
        assert gt.all(
            abs(nn.BatchNorm(1, whiten=True, algebra=Complex, device=device)(singular * scale)) < 2
        )


def test_dropout_takes_whole_elements(device):
    layer, x = nn.Dropout(0.5), gt.full(1000, 2 + 6j, device=device)
    values, counts = np.unique(layer(x).numpy(), return_counts=True)
    assert values.tolist() == [0, 4 + 12j]
    assert 430 < counts[0] < 570
    assert layer.eval()(x) is x
    assert not gt.any(functional.dropout(x, 1))


def test_a_query_that_sees_nothing_gets_no_nan():
    layer, x = (
        nn.MultiheadAttention(2, 1, algebra=Complex),
        gt.ones((1, 2, 2), Complex, requires_grad=True),
    )
    y, weights = layer(x, x, x, key_padding_mask=[[True, False]], is_causal=True)
    gt.abs2(y).sum().backward()
    assert weights.tolist() == [[[0, 0], [0, 1]]]
    assert gt.all(gt.isfinite(x.grad))


def test_a_phm_layer_with_hamiltons_table_is_a_quaternion_one():
    phm, layer = nn.PHMConv2d(3, 2, 2, algebra=Quaternion), nn.Conv2d(3, 2, 2, algebra=Quaternion)
    phm.load_state_dict(
        {"table": doubled_table(2), "weight": layer.weight.components, "bias": layer.bias}
    )
    x = gt.random.normal((2, 3, 3, 3), Quaternion[gt.float32])
    assert_close(phm(x), layer(x))
    assert nn.PHMLinear(12, 8, n=4)(x.components.reshape(18, 12)).shape == (18, 8)


@pytest.mark.parametrize(
    ("algebra", "polar"),
    [
        (Complex, True),
        (Quaternion, True),
        (Trivector, False),
        (Clifford(3), False),
    ],
)
def test_a_deep_stack_keeps_its_mean_square(algebra, polar):
    x = first = gt.random.normal((8, 200), algebra[gt.float32])
    for _ in range(8):
        x = functional.relu(nn.Linear(200, 200, algebra=algebra, init="he", polar=polar)(x))
    assert 0.4 < gt.abs2(x).mean() / gt.abs2(first).mean() < 2.5


@pytest.mark.parametrize(
    "algebra", [Dual, gt.from_table("Wide", [[[1, 0], [0, 1]], [[0, 1], [-4, 0]]])]
)
def test_a_deep_stack_of_unlike_components(algebra):
    x = first = gt.random.normal((8, 256), algebra[gt.float32])
    for _ in range(30):
        x = nn.Linear(256, 256, algebra=algebra, init="lecun")(x).detach()
    assert 0.4 < gt.abs2(x).mean() / gt.abs2(first).mean() < 2.5


class Tied(nn.Module):
    def __init__(self):
        self.embedding, self.output, self.last = nn.Embedding(5, 3), nn.Linear(3, 5), None
        self.output.weight = self.embedding.weight.T

    def forward(self, words):
        self.last = self.embedding(words).detach()
        return self.output(self.last)


def test_a_tied_weight_stays_tied_and_a_stored_result_is_no_state(device):
    model = Tied()
    model([1, 2])
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model)), model):
        assert list(twin.to(device).state_dict()) == ["embedding.weight", "output.bias"]
        twin([0]).sum().backward()
        assert_close(twin.embedding.weight.grad, gt.tile(twin.last, (5, 1)))
    model.embedding.weight.requires_grad = False
    model.zero_grad()
    assert model.embedding.weight.grad is None


def test_a_weight_that_would_not_train_is_pointed_out():
    layer = nn.Linear(2, 2)
    layer.weight = layer.weight * 0.1
    with pytest.raises(ValueError, match=r"Linear\.weight is the result"):
        layer.parameters()


def test_rms_norm_of_8_bit_pixels():
    assert_close(
        nn.RMSNorm(2)(np.array([200, 100], np.uint8)), np.array([2, 1]) / 2.5**0.5, rtol=1e-6
    )


def test_polar_angles_are_uniform():
    weight = nn.Linear(100, 100, algebra=Quaternion, polar=True).weight
    assert np.histogram(gt.acos(weight.w / abs(weight)).numpy(), 4)[0] == pytest.approx(
        2500, rel=0.08
    )


def test_a_model_prints_its_layers_and_counts():
    text = repr(
        nn.Sequential(nn.Conv1d(2, 3, 5, stride=2, algebra=Complex), functional.relu, nn.GRU(3, 1))
    )
    assert (
        "0: Conv1d(2, 3, (5,), stride=(2,), algebra=Complex[float32])  # 33 parameters, 66 reals"
        in text
    )
    assert "input: Linear(3, 3, algebra=float32)  # 12 parameters" in text
    assert text.endswith(")  # 51 parameters, 84 reals")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.Conv2d(3, 4, 1, groups=2), gt.ShapeError, "groups=2 must divide"),
        (lambda x: nn.GroupNorm(2, 3), gt.ShapeError, "groups=2 must divide"),
        (
            lambda x: nn.Conv2d(5, 1, 5)(x),
            gt.ShapeError,
            r"Conv2d's kernel spans \(5, 5\), which is larger",
        ),
        (lambda x: nn.Conv2d(3, 1, 1)(x), gt.ShapeError, "channels come first"),
        (lambda x: nn.BatchNorm(3)(x), gt.ShapeError, "BatchNorm takes .* channels come first"),
        (lambda x: nn.BatchNorm(5)(x[:1, 0, 0]), gt.ShapeError, "two values or more"),
        (lambda x: nn.Conv2d(5, 1, 1, padding_mode="mirror"), ValueError, "padding_mode"),
        (lambda x: nn.MaxPool(4)(x), gt.ShapeError, "max_pool: the window .* is larger"),
        (lambda x: nn.Embedding(3, 2)([0, -1]), IndexError, "rows 0 to 2, got index -1"),
        (
            lambda x: functional.cross_entropy(x[0, 0], [0, 1, 5, 2]),
            IndexError,
            "label 5 is out of range for 5",
        ),
        (lambda x: functional.cross_entropy(x[0, 0], [0, 1]), gt.ShapeError, "classes last"),
        (lambda x: functional.cross_entropy(x * 1j, x), gt.AlgebraError, "real scores"),
        (lambda x: nn.LSTM(5, 2)(x[0], x[0]), TypeError, r"pair \(h, c\)"),
        (lambda x: nn.GRU(5, 2)(x[0], x[0]), gt.ShapeError, r"GRU takes shape \(1, 3, 2\)"),
        (lambda x: nn.MultiheadAttention(5, 2), gt.ShapeError, "num_heads=2 must divide"),
        (
            lambda x: nn.MultiheadAttention(5, 1)(*[x[0]] * 3, attn_mask=x),
            gt.ShapeError,
            "attn_mask must",
        ),
        (lambda x: nn.PHMLinear(6, 4, n=4), gt.ShapeError, "must divide"),
        (lambda x: nn.LayerNorm(2, algebra=MaxPlus), gt.AlgebraError, "VectorSpace"),
        (lambda x: nn.Linear(2, 2, polar=True), gt.AlgebraError, "axis"),
        (lambda x: functional.cross_entropy([[1.0]], [[5]]), gt.ShapeError, "integer labels"),
        (lambda x: nn.LSTM(2, 2, batch_first=False), ValueError, "batch first"),
        (
            lambda x: nn.MultiheadAttention(2, 2, kdim=3),
            TypeError,
            "MultiheadAttention has no option",
        ),
        (
            lambda x: nn.ConvTranspose1d(5, 1, 3, padding=4, padding_mode="edge")(x[0]),
            gt.ShapeError,
            "no output",
        ),
        (lambda x: nn.Linear(2, 2, algebra=Trivector, polar=True), gt.AlgebraError, "multiply"),
        (lambda x: functional.real_relu(gt.ones(1, Matrix2)), gt.AlgebraError, "real part"),
    ],
)
def test_bad_arguments(call, error, message):
    with pytest.raises(error, match=message):
        call(gt.ones((2, 3, 4, 5), gt.float32))
