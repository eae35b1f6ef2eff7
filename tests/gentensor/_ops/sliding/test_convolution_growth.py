"""Convolutions whose stride, dilation or padding is far larger than the image."""

import itertools
import tracemalloc
from functools import partial

import numpy as np
import pytest

import gentensor as gt
from gentensor._ops.sliding import segments
from tests import oracles
from tests.gentensor._ops.sliding.test_convolution import by_pytorch, ours
from tests.kernels.arrays import programs_of
from tests.oracles import OTHER_SUMS, QUATERNION, REAL, check, name_of

HUGE = 10**9


def by_terms(x, w, cotangent, stride=1, padding=0, dilation=1, output_padding=None):
    """The result and both gradients, a term at a time."""
    y, dx, dw = map(np.zeros_like, (cotangent, x, w))
    wide, narrow = (x, y) if output_padding is None else (y, x)
    for position, tap in itertools.product(
        np.ndindex(narrow.shape[1:-1]), np.ndindex(w.shape[:-2])
    ):
        place = np.multiply(position, stride) + np.multiply(tap, dilation) - padding
        if ((place >= 0) & (place < wide.shape[1:-1])).all():
            source, target = (place, position) if output_padding is None else (position, place)
            y[:, *target] += x[:, *source] @ w[tap]
            dx[:, *source] += cotangent[:, *target] @ w[tap].T
            dw[tap] += x[:, *source].T @ cotangent[:, *target]
    return y, dx, dw


def transposed(**options):
    return {"output_padding": 0, **options}


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize(
    ("space", "kernel", "options"),
    [
        ((2,), (3,), transposed(stride=100_000)),
        ((2, 2), (3, 2), transposed(stride=300)),
        ((2, 2, 2), (2, 1, 2), transposed(stride=40, output_padding=7)),
        ((2, 3), (2, 2), transposed(dilation=300)),
        ((2, 2), (2, 3), transposed(stride=101, dilation=97, padding=5)),
        ((3, 3), (3, 3), transposed(stride=HUGE, padding=HUGE)),
        ((3, 3), (3, 3), transposed(dilation=HUGE, padding=HUGE)),
        ((2, 2), (2, 2), transposed(stride=HUGE, padding=HUGE // 2)),
        ((1, 1), (2, 2), transposed(stride=HUGE**2)),
        ((2, 2), (50, 50), transposed(stride=50)),
        ((100, 100), (50, 50), {"stride": 50}),
        ((301, 302), (1, 2), {"stride": 300}),
        ((5, 4), (3, 3), {"stride": HUGE**2}),
        ((301, 302), (2, 2), {"dilation": 300}),
        ((4, 5), (3, 3), {"dilation": HUGE, "padding": HUGE}),
        ((4, 5), (3, 3), {"stride": HUGE, "padding": HUGE}),
        ((4, 5), (3, 3), {"stride": 3 * HUGE, "padding": HUGE}),
        ((4, 3, 5), (3, 2, 3), {"dilation": (HUGE, 1, HUGE), "padding": (HUGE, 1, HUGE + 1)}),
        ((3,), (2,), {"padding": 3000}),
    ],
    ids=str,
)
def test_launches_and_memory_follow_the_operands(space, kernel, options, fast, device, rng):
    shapes = (1, *space, 2), (*kernel, 2, 1)
    arrays = [rng.integers(-9, 9, shape).astype(float) for shape in shapes]
    x, w = (gt.tensor(array, device=device, requires_grad=True) for array in arrays)
    convolve = partial(ours(fast=fast, **options), x, w)
    y = convolve()
    cotangent = rng.integers(-9, 9, y.shape).astype(float)
    y.backward(cotangent)
    expected = by_terms(*arrays, cotangent, **options)
    for found, right in zip((y, x.grad, w.grad), expected, strict=True):
        np.testing.assert_array_equal(found.numpy(), right)

    tracemalloc.start()
    launches = len(programs_of(lambda: convolve().backward(cotangent)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert launches < 100
    assert peak < 8 * sum(array.nbytes for array in expected) + (4 << 20)


def test_a_stride_of_3000():
    x = gt.tensor([[1, 2], [3, 4]], gt.float32)[None, :, :, None]
    results = []
    w = gt.ones((1, 1, 1, 1), gt.float32)
    assert len(programs_of(lambda: results.append(gt.conv_transpose(x, w, stride=3000)))) == 2
    y = results[0].numpy()[0, :, :, 0]
    assert (y.shape, np.count_nonzero(y)) == ((3001, 3001), 4)
    assert y[::3000, ::3000].tolist() == [[1, 2], [3, 4]]


def test_planning_does_not_visit_each_position_of_a_long_signal(monkeypatch):
    visits, within = [], segments._within
    monkeypatch.setattr(segments, "_within", lambda *given: visits.append(1) or within(*given))
    y = gt.conv_transpose(gt.ones((1, 100_003, 1)), gt.ones((3, 1, 1)), fast=False)
    np.testing.assert_array_equal(y.numpy().ravel(), np.convolve(np.ones(100_003), np.ones(3)))
    assert 0 < len(visits) < 1000


@pytest.mark.parametrize("oracle", [QUATERNION, *OTHER_SUMS], ids=name_of)
@pytest.mark.parametrize(
    "options",
    [
        {"dilation": (HUGE, 1), "padding": (HUGE, 1)},
        transposed(stride=(5, 3), dilation=(1, 2)),
        transposed(dilation=(HUGE, 1), padding=(HUGE, 0)),
    ],
    ids=str,
)
def test_other_algebras(oracle, options, device, rng):
    operands = oracle.random(rng, 1, 2, 2, 2), oracle.random(rng, 3, 2, 2, 2)
    theirs = partial(oracles.convolution, oracle, **options)
    check(ours(**options), theirs, *operands, device=device)


@pytest.mark.seeds(60)
def test_any_geometry_along_one_axis(seed, device, monkeypatch):
    rng = np.random.default_rng(seed)
    kernel, stride, dilation, size = rng.integers(1, 9, 4).tolist()
    span = (kernel - 1) * dilation + 1
    options = {"stride": stride, "dilation": dilation, "groups": 1}
    if seed % 2:
        options["padding"] = int(rng.integers(((size - 1) * stride + span + 1) // 2))
        options["output_padding"] = int(rng.integers(max(stride, dilation)))
    else:
        options["padding"] = span // 2 + int(rng.integers(9))
    monkeypatch.setattr(gt.zeros((), device=device)._device, "launch_bytes", seed % 4 // 2 << 20)
    operands = REAL.random(rng, 2, size, 2), REAL.random(rng, kernel, 2, 3)
    theirs = partial(by_pytorch, **options)
    for fast in (False, True):
        check(ours(fast=fast, **options), theirs, *operands, device=device)


def test_an_infinite_weight_meets_padding_however_far_it_reaches(device):
    x = gt.ones((1, 2, 1), device=device)
    w = gt.tensor([[[np.inf]], [[1.0]], [[1.0]]], device=device)
    assert np.isnan(gt.conv(x, w, dilation=HUGE, padding=HUGE, fast=False).numpy()).all()


def test_accumulate_covers_the_gradient_of_far_windows(device):
    x = gt.ones((1, 1, 1), gt.float32, device=device, requires_grad=True)
    w = gt.tensor([[[1e8]], [[1]], [[-1e8]]], gt.float32, device=device)
    y = gt.conv(x, w, stride=HUGE, dilation=HUGE, padding=2 * HUGE, accumulate=gt.float64)
    y.backward(np.ones(y.shape, np.float32))
    assert (y.numpy().ravel().tolist(), x.grad.item()) == ([-1e8, 1, 1e8], 1)
