"""Real and complex layers against PyTorch's, in value and gradient."""

from functools import partial

import mpmath
import numpy as np
import pytest
import torch
from torch.nn import functional as theirs

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Complex, DoubleDouble
from gentensor.nn import functional as ours
from gentensor.testing import assert_close

DOUBLE = {"algebra": gt.float64}


def agree(layer, twin, *arrays, pairs=(), device="cpu"):
    """`pairs` has each parameter with its twin, and how the twin's values are arranged for it."""
    for own, other, arrange in pairs:
        with gt.no_grad():
            own[...] = arrange(other.detach()).numpy()
    inputs = [gt.tensor(x, device=device, requires_grad=True) for x in arrays]
    twins = [torch.tensor(x, requires_grad=True) for x in arrays]
    found, expected = layer(*inputs), twin(*twins)
    assert_close(found, expected.detach().numpy(), rtol=1e-10, atol=1e-11)
    cotangent = torch.randn(
        expected.shape, dtype=expected.dtype, generator=torch.Generator().manual_seed(0)
    )
    found.backward(cotangent.numpy())
    expected.backward(cotangent)
    for own, other, arrange in [
        *pairs,
        *((a, b, same) for a, b in zip(inputs, twins, strict=True)),
    ]:
        assert_close(own.grad, arrange(other.grad).resolve_conj().numpy(), rtol=1e-10, atol=1e-11)


def same(t):
    return t


def channels_last(f):
    return lambda x: f(x.movedim(-1, 1)).movedim(1, -1)


def scrambled(module):
    torch.manual_seed(0)
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return module


def affine(layer, twin, arrange=torch.t):
    return [(layer.weight, twin.weight, arrange), (layer.bias, twin.bias, same)]


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("mode", ["zeros", "replicate", "reflect", "circular"])
@pytest.mark.parametrize(
    ("rank", "options"),
    [
        (1, {"padding": "same", "dilation": 3}),
        (2, {"padding": (1, 2), "stride": 2, "groups": 2}),
        (3, {"padding": "same"}),
    ],
)
def test_padded_convolutions(rank, options, mode, device, rng):
    kernel, options = (2, 3, 2)[:rank], {**options, "padding_mode": mode}
    layer = getattr(nn, f"Conv{rank}d")(
        2, 4, kernel, algebra=Complex[gt.float64], device=device, **options
    )
    twin = scrambled(
        getattr(torch.nn, f"Conv{rank}d")(2, 4, kernel, dtype=torch.complex128, **options)
    )
    x = rng.normal(size=(2, *(5, 4, 3)[:rank], 2, 2)) @ [1, 1j]
    pairs = affine(layer, twin, lambda w: w.movedim((1, 0), (-2, -1)))
    agree(layer, channels_last(twin), x, pairs=pairs, device=device)


@pytest.mark.parametrize("mode", ["zeros", "circular"])
@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (4, 2), (5, 3), (2, 3)])
def test_a_same_transposed_convolution_is_the_adjoint(kernel, stride, mode, rng):
    options = {"stride": stride, "padding": "same", "padding_mode": mode, "bias": False, **DOUBLE}
    down, up = nn.Conv1d(2, 3, kernel, **options), nn.ConvTranspose1d(3, 2, kernel, **options)
    up.weight, y = down.weight.mT, gt.random.normal((1, 4, 3))
    assert_close(up(y), gt.grad(lambda x: (down(x) * y).sum())(gt.zeros((1, 4 * stride, 2))))


@pytest.mark.parametrize(
    ("layer", "twin"),
    [
        (partial(nn.BatchNorm, 6), partial(torch.nn.BatchNorm1d, 6)),
        (partial(nn.GroupNorm, 2, 6), partial(torch.nn.GroupNorm, 2, 6)),
        (partial(nn.LayerNorm, (5, 6)), partial(torch.nn.LayerNorm, (5, 6))),
        (partial(nn.RMSNorm, 6), partial(torch.nn.RMSNorm, 6)),
    ],
)
def test_normalisation(layer, twin, device, rng):
    layer, twin = layer(**DOUBLE).to(device), scrambled(twin().double())
    pairs = [(a, b, same) for a, b in zip(layer.parameters(), twin.parameters(), strict=True)]
    call = channels_last(twin) if isinstance(layer, nn.BatchNorm | nn.GroupNorm) else twin
    for training in (True, True, False):
        layer.train(training), twin.train(training)
        agree(layer, call, 3 + rng.normal(size=(4, 5, 6)), pairs=pairs, device=device)


def test_embedding(device):
    layer = nn.Embedding(5, 3, padding_idx=1, device=device, **DOUBLE)
    twin, words = torch.nn.Embedding(5, 3, padding_idx=1).double(), [[4, 1, 4], [0, 0, 4]]
    assert not gt.any(layer.weight[1])
    agree(
        lambda: layer(words),
        lambda: twin(torch.tensor(words)),
        pairs=[(layer.weight, twin.weight, same)],
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_pooling_and_sizing(rank, device, rng):
    x = rng.integers(-3, 4, (2, *(7, 4, 5)[:rank], 2)).astype(float)  # With ties.
    linear = ["linear", "bilinear", "trilinear"][rank - 1]
    for layer, twin in [
        (nn.MaxPool(2), getattr(torch.nn, f"MaxPool{rank}d")(2)),
        (nn.MaxPool(3, 2, padding=1), getattr(torch.nn, f"MaxPool{rank}d")(3, 2, 1)),
        (nn.AvgPool(3, 2, padding=1), getattr(torch.nn, f"AvgPool{rank}d")(3, 2, 1)),
        (partial(ours.stride_pool, window=1, stride=2), getattr(torch.nn, f"MaxPool{rank}d")(1, 2)),
        (nn.Upsample(3), torch.nn.Upsample(scale_factor=3)),
        (nn.Upsample(3, mode="linear"), torch.nn.Upsample(scale_factor=3, mode=linear)),
    ]:
        agree(layer, channels_last(twin), x, device=device)
    t = gt.tensor(x, device=device)
    columns = ours.image_to_column(t, 2)
    assert_close(
        ours.column_to_image(columns, 2),
        gt.grad(lambda t: gt.square_sum(ours.image_to_column(t, 2)) / 2)(t),
    )
    wide = gt.tile(t, 2**rank) * gt.arange(2 ** (rank + 1), device=device)
    assert_close(ours.space_to_channel(ours.channel_to_space(wide, 2), 2), wide)


@pytest.mark.parametrize("name", ["RNN", "LSTM", "GRU"])
def test_recurrent_layers(name, device, rng):
    layer = getattr(nn, name)(3, 4, 2, bidirectional=True, device=device, **DOUBLE)
    twin = getattr(torch.nn, name)(3, 4, 2, bidirectional=True, batch_first=True).double()
    pairs = [
        (own, other, torch.t)
        for cell, weights in zip(layer.cells, twin.all_weights, strict=True)
        for own, other in zip(
            (cell.input.weight, cell.hidden.weight, cell.input.bias, cell.hidden.bias),
            weights,
            strict=True,
        )
    ]

    def flat(module, join):
        def call(x, h):
            y, state = module(x, (h, h * 2) if name == "LSTM" else h)
            return join([t.reshape(-1) for t in (y, *state)])

        return call

    x, h = rng.normal(size=(2, 5, 3)), rng.normal(size=(4, 2, 4))
    agree(flat(layer, gt.concat), flat(twin, torch.cat), x, h, pairs=pairs, device=device)


def attention_pairs(layer, twin):
    pairs = affine(layer.output, twin.out_proj)
    for n, own in enumerate((layer.query, layer.key, layer.value)):
        pairs += [(own.weight, twin.in_proj_weight, lambda w, n=n: w.chunk(3)[n].T)]
        pairs += [(own.bias, twin.in_proj_bias, lambda b, n=n: b.chunk(3)[n])]
    return pairs


@pytest.mark.parametrize("part", [0, 1])
def test_attention(part, device, rng):
    layer = nn.MultiheadAttention(6, 2, device=device, **DOUBLE)
    twin = scrambled(torch.nn.MultiheadAttention(6, 2, batch_first=True).double())
    hidden, added = np.array([[0, 0, 1, 0], [1, 0, 0, 1]], bool), rng.normal(size=(4, 3, 4))
    masks = {
        "key_padding_mask": torch.tensor(np.where(hidden, -np.inf, 0)),
        "attn_mask": torch.tensor(added),
    }

    def call(module, **masks):
        def chosen(q, k):
            return module(q, k, k * 2, **masks)[part]

        return chosen

    pairs = attention_pairs(layer, twin)[2 * part : 8 - 2 * part]
    q, k = rng.normal(size=(2, 3, 6)), rng.normal(size=(2, 4, 6))
    agree(
        call(layer, key_padding_mask=hidden, attn_mask=added),
        call(twin, **masks),
        q,
        k,
        pairs=pairs,
        device=device,
    )


@pytest.mark.parametrize("first", [False, True])
@pytest.mark.parametrize("name", ["TransformerEncoderLayer", "TransformerDecoderLayer"])
def test_transformer_layers(name, first, rng):
    layer = getattr(nn, name)(6, 3, 5, dropout=0, norm_first=first, **DOUBLE)
    twin = scrambled(
        getattr(torch.nn, name)(6, 3, 5, dropout=0, norm_first=first, batch_first=True).double()
    )
    pairs = affine(layer.linear1, twin.linear1) + affine(layer.linear2, twin.linear2)
    for n, norm in enumerate(layer.norms, 1):
        pairs += affine(norm, getattr(twin, f"norm{n}"))
    for own, other in zip(layer.attentions, ("self_attn", "multihead_attn"), strict=False):
        pairs += attention_pairs(own, getattr(twin, other))
    later = torch.ones(4, 4, dtype=bool).triu(1)
    causal, mask = ("is_causal", "src_mask") if "Encoder" in name else ("tgt_is_causal", "tgt_mask")
    arrays = rng.normal(size=(len(layer.attentions), 2, 4, 6))
    agree(partial(layer, **{causal: True}), partial(twin, **{mask: later}), *arrays, pairs=pairs)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("leaky_relu", {}),
        ("elu", {"alpha": 0.7}),
        ("gelu", {}),
        ("gelu", {"approximate": "tanh"}),
        ("softplus", {"beta": 2}),
        ("sigmoid", {}),
        ("tanh", {}),
        ("softmax", {}),
        ("log_softmax", {}),
    ],
)
def test_activations_act_on_each_component(name, options, device, rng):
    z = np.r_[rng.normal(size=(15, 2)) * 3 @ [1, 1j], 0, 800 - 800j]
    extra = {"dim": 0} if "softmax" in name else {}

    def twin(z):
        return torch.view_as_complex(
            getattr(theirs, name)(torch.view_as_real(z), **options, **extra)
        )

    agree(partial(getattr(ours, name), **options), twin, z, device=device)


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64, DoubleDouble])
def test_gelu_keeps_its_digits_in_the_tail(scalar):
    x = gt.tensor(np.arange(-36, 30) / 4, scalar)
    with mpmath.workprec(200):
        expected = [mpmath.nstr(c * mpmath.ncdf(c), 40) for c in x.numpy().tolist()]
    assert_close(ours.gelu(x), gt.tensor(expected, DoubleDouble), rtol=100 * gt.epsilon(x))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_losses(reduction, device, rng):
    x, y = rng.normal(size=(2, 5, 4)) * 2
    for name in ("l1_loss", "huber_loss"):
        agree(
            *(partial(getattr(m, name), reduction=reduction) for m in (ours, theirs)),
            x,
            y,
            device=device,
        )
    labels, weights = np.array([3, 0, -100, 1, 3]), rng.uniform(size=4)
    for smoothing in (0, 0.2):
        options = {"reduction": reduction, "label_smoothing": smoothing}
        layer = partial(ours.cross_entropy, weight=weights, **options)
        twin = partial(theirs.cross_entropy, weight=torch.tensor(weights), **options)
        agree(
            partial(layer, target=labels),
            partial(twin, target=torch.tensor(labels)),
            x,
            device=device,
        )
        agree(layer, twin, x, np.exp(y) / np.exp(y).sum(1, keepdims=True), device=device)
