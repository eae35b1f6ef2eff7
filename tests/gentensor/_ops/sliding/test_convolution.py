import tracemalloc
from functools import partial

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import Complex, Quaternion
from tests import oracles
from tests.oracles import COMPLEX, OTHER_SUMS, QUATERNION, REAL, TRIVECTOR, check, name_of


def random_geometry(seed, transposed):
    """Shapes and options in one to three dimensions that leave some output."""
    rng = np.random.default_rng(seed)
    rank, groups = seed % 3 + 1, int(rng.integers(1, 4))
    kernel, stride, dilation = rng.integers(1, 4, (3, rank))
    padding = rng.integers(0, 3, rank)
    span = (kernel - 1) * dilation + 1
    space = rng.integers(1, 4, rank) + (2 * padding if transposed else span)
    options = {"stride": stride, "padding": padding, "dilation": dilation}
    if transposed:
        options["output_padding"] = rng.integers(0, np.maximum(stride, dilation))
    inputs, outputs = rng.integers(1, 4, 2)
    options = {name: tuple(values.tolist()) for name, values in options.items()}
    return (
        (2, *space, inputs * groups),
        (*kernel, inputs, outputs * groups),
        {**options, "groups": groups},
    )


def by_pytorch(x, w, **options):
    is_complex, rank = x.shape[-1] == 2, x.ndim - 3
    x, w = (torch.view_as_complex(t) if is_complex else t[..., 0] for t in (x, w))
    if "output_padding" in options:
        w = w.unflatten(-1, (options["groups"], -1)).movedim((-2, -3, -1), (0, 1, 2)).flatten(0, 1)
        function = getattr(torch, f"conv_transpose{rank}d")
    else:
        w, function = w.movedim((-1, -2), (0, 1)), getattr(torch, f"conv{rank}d")
    y = function(x.movedim(-1, 1), w, **options).movedim(1, -1)
    return torch.view_as_real(y) if is_complex else y[..., None]


def ours(**options):
    return partial(gt.conv_transpose if "output_padding" in options else gt.conv, **options)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", range(18))
def test_against_pytorch(seed, transposed, device, rng):
    x, w, options = random_geometry(seed, transposed)
    oracle = COMPLEX if seed % 2 else REAL
    operands = oracle.random(rng, *x), oracle.random(rng, *w)
    check(ours(fast=True, **options), partial(by_pytorch, **options), *operands, device=device)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("seed", [0, 1, 3, 6, 9])
@pytest.mark.parametrize("oracle", [QUATERNION, TRIVECTOR, *OTHER_SUMS[:3]], ids=name_of)
def test_by_the_definition(oracle, seed, transposed, device, rng):
    x, w, options = random_geometry(seed, transposed)
    weights, product = (QUATERNION, lambda v, q: q * v) if oracle is TRIVECTOR else (oracle, None)
    if oracle.add in (torch.maximum, torch.minimum) and not transposed:
        options["padding"] = np.minimum(options["padding"], np.array(w[:-2]) - 1).tolist()
    theirs = partial(oracles.convolution, oracle, **options)
    operands = oracle.random(rng, *x), weights.random(rng, *w)
    check(ours(product=product, **options), theirs, *operands, device=device)


@pytest.mark.parametrize("extra", [{}, {"output_padding": 1}])
@pytest.mark.parametrize("oracle", OTHER_SUMS[3:], ids=name_of)
def test_terms_go_by_tap_and_then_by_channel(oracle, extra, device, rng):
    options = {"stride": 2, "padding": 1, **extra}
    operands = oracle.random(rng, 1, 4, 3, 3), oracle.random(rng, 3, 3, 3, 2)
    theirs = partial(oracles.convolution, oracle, **options)
    check(ours(**options), theirs, *operands, device=device)


def test_a_layer_sized_problem_in_float32(device, rng):
    options = {"padding": 1, "stride": 1, "groups": 1}
    operands = COMPLEX.random(rng, 3, 19, 21, 33), COMPLEX.random(rng, 3, 3, 33, 18)
    theirs = partial(by_pytorch, **options)
    check(ours(fast=True, **options), theirs, *operands, device=device, scalar=gt.float32)


def test_groups(device):
    x, w = gt.tensor([[[1 + 2j, 3 + 4j]]], device=device), gt.tensor([[[1j, 2]]], device=device)
    assert gt.conv(x, w, groups=2).tolist() == [[[Complex(-2, 1), Complex(6, 8)]]]


def test_an_empty_batch(device):
    x = gt.zeros((0, 5, 2), Quaternion, device=device)
    w = gt.ones((3, 2, 4), Quaternion, device=device, requires_grad=True)
    y = gt.conv(x, w)
    gt.abs2(y).sum().backward()
    assert y.shape == (0, 3, 4)
    assert not w.grad.numpy().any()


def test_the_image_is_not_unrolled(threads):
    threads(1)
    x, w = gt.ones((1, 300, 300, 8), Quaternion), gt.ones((7, 7, 8, 1), Quaternion)
    gt.conv(x[:, :7, :7], w)
    tracemalloc.start()
    y = gt.conv(x, w)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert y[0, 5, 5, 0].item() == 7 * 7 * 8
    assert peak < x.numpy().nbytes  # Unrolled, it is 49 times that.


@pytest.mark.parametrize(
    ("x", "w", "options", "message"),
    [
        ((5, 2), (3, 2, 4), {}, "spatial axes"),
        ((1, 5, 3), (3, 2, 4), {}, "2 input channels"),
        ((1, 5, 4), (3, 2, 3), {"groups": 2}, "divisible by groups"),
        ((1, 5, 2), (3, 2, 4), {"groups": 0}, "groups=0"),
        ((1, 2, 2), (3, 2, 4), {}, "no output"),
        ((1, 5, 2), (3, 2, 4), {"stride": 0}, "stride must be"),
        ((1, 5, 2), (3, 2, 4), {"padding": -1}, "padding must be"),
        ((1, 5, 2), (3, 2, 4), {"dilation": (1, 1)}, "dilation must be"),
        ((1, 5, 2), (3, 2, 4), {"stride": 1.5}, "stride must be"),
        ((1, 5, 2), (3, 2, 4), {"output_padding": 1}, "output_padding 1"),
        ((1, 0, 2), (3, 2, 4), {"output_padding": 0}, "no output"),
    ],
)
def test_bad_geometry(x, w, options, message):
    with pytest.raises(gt.ShapeError, match=message):
        ours(**options)(gt.zeros(x), gt.zeros(w))


def test_an_infinite_weight_meets_only_real_inputs(device):
    x, w = gt.ones((1, 2, 1), device=device), gt.tensor([[[np.inf]], [[1.0]]], device=device)
    assert gt.conv_transpose(x, w).numpy().ravel().tolist() == [np.inf, np.inf, 1]


@pytest.mark.parametrize("convolve", [gt.conv, gt.conv_transpose])
def test_accumulate_is_good_to_one_rounding(convolve, device, rng):
    """Terms of 1e4 cancel in the value and in both gradients. float64 gives the exact answer."""
    x, w = (rng.normal(size=shape).astype(np.float32) for shape in ((2, 9, 2), (3, 2, 2)))
    x[..., 0], w[:, 1] = 1e4 + x[..., 0], -w[:, 0]
    x[..., 1] += 1e4
    found = []
    for scalar, accumulate in ((gt.float32, gt.algebras.DoubleFloat), (gt.float64, None)):
        inputs = [gt.tensor(v, scalar, device=device, requires_grad=True) for v in (x, w)]
        y = convolve(*inputs, accumulate=accumulate)
        y.backward(np.broadcast_to([[[1.0]], [[-1.0]]], y.shape))
        found.append([t.numpy() for t in (y, *(t.grad for t in inputs))])
    for ours, exact in zip(*found, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=2**-24, atol=1e6 * 2**-48)


@pytest.mark.parametrize("operation", [gt.conv, gt.conv_transpose])
@pytest.mark.parametrize(
    ("stride", "padding", "dilation"), [(1, 1, 1), (2, 3, 1), ((3, 2), (2, 4), (2, 3))]
)
def test_trimming_the_edges_of_a_large_image_is_as_padding_them(
    operation, stride, padding, dilation, device, monkeypatch, rng
):
    x, w = (
        gt.tensor(rng.integers(-3, 4, (*shape, 4)), Quaternion, device=device, requires_grad=True)
        for shape in ((2, 7, 9, 3), (3, 2, 3, 2))
    )
    monkeypatch.setattr(x._device, "launch_bytes", 0)
    results = []
    for fast in (False, True):
        x.grad = w.grad = None
        y = operation(x, w, stride=stride, padding=padding, dilation=dilation, fast=fast)
        y.backward(y.detach())
        results.append([t.numpy().tolist() for t in (y, x.grad, w.grad)])
    assert results[0] == results[1]


def test_a_tap_that_meets_only_padding_has_no_gradient(device, monkeypatch):
    x = gt.ones((3, 2, 2, 1), Quaternion, device=device)
    w = gt.ones((3, 3, 1, 1), Quaternion, device=device, requires_grad=True)
    monkeypatch.setattr(x._device, "launch_bytes", 0)
    monkeypatch.setattr(
        x._device,
        "empty",
        lambda form: x._device.upload(np.full((*form.shape, form.scalars), 7, form.dtype)),
    )
    gt.conv(x, w, padding=1, stride=2, fast=True).w.sum().backward()
    assert w.grad.w[..., 0, 0].tolist() == [[0, 0, 0], [0, 3, 3], [0, 3, 3]]
