"""Each operation on halves, and its gradient, against the same numbers in float32."""

import math

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn
from gentensor.algebras import (
    Clifford,
    Complex,
    Dual,
    LogSemiring,
    MaxPlus,
    Quaternion,
    Real,
    Trivector,
)
from gentensor.nn import functional as f

LABELS = np.array([3, 0, 0, 2])


def image(t):
    return t.reshape(1, 4, 2, 2)


def below_one(t):
    """Scaled exactly, so that a high power of the largest element is within float16's range."""
    return t / 2 ** math.frexp(abs(t).max().item())[1]


def with_write(a, b):
    c = a.copy()
    c[1:, [0, 2]] = b[:-1, :2]
    c[0] += b[1]
    return c


OF_ELEMENTS = {
    "arithmetic": lambda a, b: (a * b, a - b, a / b, -a, 2 * a + 1, 1 / a, gt.conj(a)),
    "powers": lambda a, b: (
        a**2,
        a**3,
        a**-2,
        below_one(a) ** 17,
        a ** gt.tensor(LABELS, gt.int8),
    ),
    "functions": lambda a, b: (gt.exp(a), gt.sqrt(a * a), abs(a), gt.abs2(a), gt.normalize(a)),
    "sums": lambda a, b: (
        a.sum(),
        a.mean(0),
        gt.var(a),
        gt.std(a, 1),
        gt.square_sum(a),
        gt.trace(a),
    ),
    "scans": lambda a, b: (
        gt.cumsum(a, 0),
        gt.cumprod(a, 1),
        gt.prod(a, 0),
        gt.fold(lambda s, x: s * x, a, 0),
    ),
    "orders": lambda a, b: (gt.max(a, 0, key=abs), gt.sort(a, key=abs), gt.argmin(a, key=abs)),
    "products": lambda a, b: (a @ b, gt.matmul(a, b, fast=True), a @ abs(b), gt.kron(a, b)),
    "einsum": lambda a, b: (
        gt.einsum("ij,jk,ki->i", a, b, a),
        gt.vecdot(a, b),
        gt.einsum("ij->", a),
    ),
    "accumulate": lambda a, b: (
        a.sum(accumulate=gt.float64),
        gt.matmul(a, b, accumulate=gt.float32),
    ),
    "convolutions": lambda a, b: [
        conv(image(a), b.reshape(2, 2, 2, 2), stride=2, padding=pad)
        for conv, pad in ((gt.conv, 1), (gt.conv_transpose, 0))
    ],
    "shapes": lambda a, b: (
        gt.concat([a, b.T]),
        gt.pad(a, 1, "reflect"),
        gt.tril(a),
        a[LABELS],
        gt.tile(a, 2),
    ),
    "writes": lambda a, b: (with_write(a, b), gt.where(abs(a) > 1, a, 0), gt.linspace(a, b, 3)),
    "solving": lambda a, b: (gt.linalg.solve(a, b), gt.linalg.inv(a), gt.linalg.matrix_power(a, 3)),
    "factors": lambda a, b: (
        *gt.linalg.qr(a),
        gt.linalg.svd(a)[1],
        gt.linalg.norm(a),
        gt.linalg.matrix_rank(a),
    ),
    "activations": lambda a, b: (
        f.relu(a),
        f.gelu(a),
        f.softmax(a),
        f.log_softmax(a),
        f.squash(a),
        f.softplus(a),
    ),
    "losses": lambda a, b: (
        f.mse_loss(a, b),
        f.l1_loss(a, b, reduction="sum"),
        f.huber_loss(a, b, delta=0.3),
    ),
    "sizes": lambda a, b: (
        f.max_pool(image(a), 2),
        f.avg_pool(image(a), 2),
        f.upsample(image(a), 3, mode="linear"),
    ),
    "attention": lambda a, b: [f.scaled_dot_product_attention(a, b, b, is_causal=True)],
}
OF_REALS = {
    "extremes": lambda a, b: (
        a.max(0),
        a.min(),
        gt.sort(a),
        a.argmax(1),
        gt.maximum(a, 0.5),
        gt.clip(a, 0, 1),
    ),
    "steps": lambda a, b: (
        a // b,
        a % b,
        gt.floor(a),
        gt.sign(a),
        gt.any(a > b),
        gt.isfinite(a),
        a.astype(gt.int32),
    ),
    "logistic": lambda a, b: (
        gt.erf(a),
        gt.map(f.silu, a),
        gt.logsumexp(gt.broadcast_to(a[0, 0], 70_000)),  # The sum is beyond the largest float16.
        *gt.topk(a, 2),
        f.binary_cross_entropy_with_logits(a, b > 0, pos_weight=2.5),
    ),
    "entropy": lambda a, b: (
        f.cross_entropy(a, LABELS, label_smoothing=0.1),
        gt.linalg.det(a),
        abs(a) ** b,
    ),
}
OF_OTHERS = {
    MaxPlus: lambda a, b: (a @ b, a.sum(0), a * b, a + b),
    LogSemiring: lambda a, b: (a @ b, a.sum(), gt.cumsum(a, 0)),
    Dual: lambda a, b: (a @ b, gt.sin(a), a.max(0), a.mean()),
    Complex: lambda a, b: (a @ b, gt.log(a), a**b, gt.linalg.det(a)),
    Clifford(2): lambda a, b: (a @ b, gt.exp(a), a / b),
}
CASES = {
    **{
        f"{name}-{A.__name__}": (A, g)
        for name, g in OF_ELEMENTS.items()
        for A in (Real, Quaternion)
    },
    **{name: (Real, g) for name, g in OF_REALS.items()},
    **{A.__name__: (A, g) for A, g in OF_OTHERS.items()},
}


def values(t):
    return t.detach().components.numpy().astype(float)


def assert_close(found, expected, half):
    assert (found.shape, found.components.algebra) == (
        expected.shape,
        half if expected.components.algebra is gt.float32 else expected.components.algebra,
    )
    allowed = 3 * gt.epsilon(half(1)) * np.abs(values(expected)).max()
    np.testing.assert_allclose(values(found), values(expected), rtol=0, atol=allowed)


def results_and_gradients(function, leaves):
    results = function(*leaves)
    sum(t.components.astype(gt.float32).mean() for t in results if t.requires_grad).backward()
    return [*results, *(t.grad for t in leaves if t.grad is not None)]


@pytest.mark.parametrize("name", CASES)
def test_operations(name):
    """Both halves take the same paths, and the narrower range is the harder."""
    (algebra, function), half = CASES[name], gt.float16
    gt.random.seed(1)
    given = gt.random.normal((2, 4, 4), algebra[half])
    found, expected = (
        results_and_gradients(
            function, [gt.tensor(t, algebra[scalar], requires_grad=True) for t in given]
        )
        for scalar in (half, gt.float32)
    )
    for pair in zip(found, expected, strict=True):
        assert_close(*pair, half)


class Padded(nn.GRU):
    def forward(self, x):
        return super().forward(x, lengths=[5, 0, 2])


LAYERS = {
    "linear": lambda own: nn.Linear(4, 3, algebra=own, polar=True),
    "convolution": lambda own: nn.Conv1d(4, 3, 2, padding=1, algebra=own),
    "batch norm": lambda own: nn.BatchNorm(4, algebra=own),
    "whitening": lambda own: nn.BatchNorm(4, whiten=True, algebra=own),
    "layer norm": lambda own: nn.LayerNorm(4, algebra=own),
    "group norm": lambda own: nn.GroupNorm(2, 4, affine=False, algebra=own),
    "rms norm": lambda own: nn.RMSNorm(4, algebra=own),
    "lstm": lambda own: nn.Sequential(nn.LSTM(4, 3, algebra=own), lambda pair: pair[0]),
    "gru": lambda own: nn.Sequential(
        nn.GRU(4, 3, 2, bidirectional=True, algebra=own), lambda pair: pair[1]
    ),
    "padded": lambda own: nn.Sequential(Padded(4, 3, algebra=own), lambda pair: pair[0]),
    "transformer": lambda own: nn.TransformerEncoderLayer(
        4, 2, 8, dropout=0, activation=f.gelu, algebra=own
    ),
}


@pytest.mark.parametrize(
    ("make", "algebra"),
    [
        *((make, Quaternion) for make in LAYERS.values()),
        (lambda own: nn.Linear(4, 3, algebra=own), Trivector),
    ],
    ids=[*LAYERS, "trivector"],
)
def test_layers(make, algebra):
    half = gt.bfloat16
    gt.random.seed(0)
    layer, twin = make(algebra[half]), make(algebra[gt.float32])
    twin.load_state_dict(layer.state_dict())
    x = gt.random.normal((3, 5, 4), algebra[half])
    found, expected = (
        results_and_gradients(
            lambda x, each=each: [gt.tanh(each(x).components)],
            [gt.tensor(x, algebra[scalar], requires_grad=True)],
        )
        for each, scalar in ((layer, half), (twin, gt.float32))
    )
    for pair in zip(found, expected, strict=True):
        assert_close(*pair, half)
    assert {t.grad.components.algebra for t in layer.parameters()} <= {half}
