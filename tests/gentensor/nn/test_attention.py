"""Attention in blocks, against PyTorch, finite differences and its own definition."""

import decimal
import tracemalloc

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn
from gentensor.algebras import DoubleDouble, Interval, MaxPlus, Quaternion
from gentensor.kernels.cpu import memory
from gentensor.nn import _score_blocks
from gentensor.nn.functional import scaled_dot_product_attention as attention
from gentensor.testing import gradcheck

SHAPES = (2, 3, 7, 4), (2, 3, 9, 4), (2, 3, 9, 5)


@pytest.fixture
def blocks(monkeypatch):
    """Sets the float64 scores that a block holds, so that small operands need many blocks."""

    def of(scores):
        monkeypatch.setattr(_score_blocks, "HOST_BYTES", 8 * scores)
        monkeypatch.setattr(_score_blocks, "DEVICE_BYTES", 8 * scores)
        monkeypatch.setattr(_score_blocks, "LEAST_ROWS", 2)

    of(30)
    return of


def call(function, q, k, v, mask=None, **options):
    return function(q, k, v, attn_mask=mask, **options)


def passes(arrays, cotangent, device="cpu", function=attention, **options):
    """The result, and the gradient of each array of floats."""
    given = [gt.tensor(a, device=device, requires_grad=a.dtype != bool) for a in arrays]
    y = call(function, *given, **options)
    y.backward(gt.tensor(cotangent, device=device))
    return [y.numpy(), *(t.grad.numpy() for t in given if t.requires_grad)]


def agree(arrays, device="cpu", tolerance=1e-12, **options):
    twins = [torch.tensor(a, requires_grad=a.dtype != bool) for a in arrays]
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        y = call(torch.nn.functional.scaled_dot_product_attention, *twins, **options)
    cotangent = np.random.default_rng(1).normal(size=y.shape).astype(arrays[0].dtype)
    y.backward(torch.tensor(cotangent))
    expected = [y.detach(), *(t.grad for t in twins if t.requires_grad)]
    for own, other in zip(passes(arrays, cotangent, device, **options), expected, strict=True):
        assert own.shape == other.shape
        np.testing.assert_allclose(own, other, rtol=0, atol=tolerance, equal_nan=False)


def normal(rng, *shapes):
    return [rng.normal(size=shape) for shape in shapes]


@pytest.mark.parametrize("scores", [1, 30, 130, 200, 10_000])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("length", "sources"), [(7, 9), (9, 4), (1, 5), (5, 1), (41, 38)])
def test_blocks_of_any_size(length, sources, is_causal, scores, blocks, rng):
    blocks(scores)
    arrays = normal(rng, (2, 3, length, 4), (2, 3, sources, 4), (2, 3, sources, 5))
    agree(arrays, is_causal=is_causal)


@pytest.mark.parametrize("is_causal", [False, True])
def test_long_rows_in_float32(is_causal, rng):
    arrays = [a.astype(np.float32) for a in normal(rng, *[(2, 301, 8)] * 3)]
    agree(arrays, tolerance=2e-5, is_causal=is_causal)


@pytest.mark.parametrize("shape", [(7, 9), (2, 1, 1, 9), (3, 7, 1), (2, 3, 7, 9), (1, 9)])
def test_masks_and_their_gradients(shape, blocks, rng):
    admits = rng.uniform(size=shape) < 0.7
    agree([*normal(rng, *SHAPES), admits])
    agree([*normal(rng, *SHAPES), np.where(admits, rng.normal(size=shape), -np.inf)], scale=-0.3)


def test_a_query_that_sees_no_key_and_one_whose_mask_is_huge(device, blocks, rng):
    mask = rng.normal(size=(7, 9))
    mask[1], mask[4] = -np.inf, -1e300
    agree([*normal(rng, *SHAPES), mask], device)


def test_causal_with_a_mask(device, blocks, rng):
    arrays, cotangent = normal(rng, *SHAPES), rng.normal(size=(2, 3, 7, 5))
    admits = np.arange(9) > 1
    both = passes([*arrays, admits], cotangent, device, is_causal=True)
    joined = passes([*arrays, admits & np.tri(7, 9, dtype=bool)], cotangent)
    for own, other in zip(both, joined, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-12, equal_nan=False)


def test_batches_broadcast_and_heads_are_grouped(blocks, rng):
    agree(normal(rng, (7, 4), (9, 4), (9, 5)))
    agree(normal(rng, (2, 1, 7, 4), (3, 9, 4), (9, 5)))
    agree(normal(rng, (2, 6, 7, 4), (2, 2, 9, 4), (2, 3, 9, 5)), enable_gqa=True)


@pytest.mark.parametrize("sizes", [(0, 2, 3, 4), (1, 0, 3, 4), (1, 2, 0, 4), (1, 2, 3, 0)])
def test_empty_axes(sizes, rng):
    n, length, sources, size = sizes
    arrays = normal(rng, (n, length, size), (n, sources, size), (n, sources, 2))
    agree(arrays, scale=1.0)
    assert attention(*arrays, dropout_p=0.5, is_causal=True).shape == (n, length, 2)


@pytest.mark.parametrize("size", [1e308, 1e-305])
def test_a_mean_of_extreme_values_stays_in_range(size):
    y = attention(np.zeros((1, 1)), np.zeros((64, 1)), np.full((64, 1), size))
    assert y.item() == pytest.approx(size, rel=1e-14, abs=0)


def test_a_nan_spoils_only_its_own_query(rng):
    q, k, v = normal(rng, (3, 2), (4, 2), (4, 2))
    q[1, 0] = np.nan
    assert np.isnan(attention(q, k, v).numpy()).tolist() == [[False] * 2, [True] * 2, [False] * 2]


def test_over_an_algebra_the_components_are_the_features(blocks, rng):
    arrays = normal(rng, (2, 7, 2, 4), (2, 9, 2, 4), (2, 9, 3, 4))
    y = attention(*(gt.tensor(a, Quaternion) for a in arrays))
    twins = (torch.tensor(a).flatten(-2) for a in arrays)
    expected = torch.nn.functional.scaled_dot_product_attention(*twins)
    assert y.algebra == Quaternion[gt.float64]
    np.testing.assert_allclose(y.numpy().reshape(2, 7, 12), expected, atol=1e-12)


def test_double_words_keep_their_digits():
    given = [[1, 0]], [[1, 0], [0, 0], [5, 5]], [[1], [0], [9]]
    y = attention(*(gt.tensor(a, DoubleDouble) for a in given), attn_mask=[True, True, False])
    with decimal.localcontext(prec=50):
        expected = 1 / (1 + (-1 / decimal.Decimal(2).sqrt()).exp())
        high = float(expected)
        low = float(expected - decimal.Decimal(high))
    assert abs(float((y - high - low).item())) < 1e-30


def dropping(*operands, **options):
    gt.random.seed(3)
    return attention(*operands, dropout_p=0.25, **options)


def test_dropout_keeps_each_weight_independently(rng):
    q, k, v = np.zeros((2, 300, 1)), np.zeros((301, 1)), np.eye(301)
    first, second = (attention(q, k, v, dropout_p=0.25).numpy() * 301 * 0.75 for _ in range(2))
    np.testing.assert_allclose(first, first > 0, atol=1e-12)
    assert abs(first.mean() - 0.75) < 0.005
    shifted = [np.roll(first, n, axis) for axis, n in [(0, 1), (1, 1), (2, 1), (2, 2), (2, 4)]]
    for other in [second, *shifted]:
        assert abs((first * other).mean() - 0.75**2) < 0.007
    assert not attention(q, k, v, dropout_p=1).numpy().any()


@pytest.mark.parametrize("is_causal", [False, True])
def test_dropout_is_the_same_going_back_and_in_any_blocks(is_causal, device, blocks, rng):
    arrays, cotangent = normal(rng, *SHAPES), rng.normal(size=(2, 3, 7, 5))
    ours = passes(arrays, cotangent, device, dropping, is_causal=is_causal)
    blocks(10_000)
    is_kept = dropping(*arrays[:2], np.eye(9)).numpy() > 0
    q, k, v = twins = [torch.tensor(a, requires_grad=True) for a in arrays]
    hidden = torch.tensor(is_causal & ~np.tri(7, 9, dtype=bool))
    weights = (q @ k.mT / 2).masked_fill(hidden, -np.inf).softmax(-1)
    y = weights * torch.tensor(is_kept) @ v / 0.75
    y.backward(torch.tensor(cotangent))
    for own, other in zip(ours, [y.detach(), *(t.grad for t in twins)], strict=True):
        np.testing.assert_allclose(own, other, atol=1e-12, equal_nan=False)


def test_first_and_second_derivatives(blocks, rng):
    blocks(4)
    x, mask = (gt.tensor(a) for a in normal(rng, (3, 2), (3,)))
    hides_a_row = gt.tensor([[0], [-np.inf], [0]])

    def f(x, mask):
        return dropping(x, x, x * x, attn_mask=mask + hides_a_row, is_causal=True)

    assert gradcheck(f, x, mask)
    assert gradcheck(gt.grad(lambda *given: (f(*given) ** 2).sum(), (0, 1)), x, mask)


@pytest.mark.parametrize("wanted", range(4))
def test_one_gradient_alone(wanted, blocks, rng):
    arrays, cotangent = normal(rng, *SHAPES, (9,)), rng.normal(size=(2, 3, 7, 5))
    expected = passes(arrays, cotangent)[1 + wanted]
    for create_graph in (False, True):
        given = [gt.tensor(a, requires_grad=n == wanted) for n, a in enumerate(arrays)]
        call(attention, *given).backward(gt.tensor(cotangent), create_graph=create_graph)
        np.testing.assert_allclose(given[wanted].grad.numpy(), expected, atol=1e-12)


def test_a_change_before_the_backward_pass_is_refused_or_harmless(rng):
    arrays = [*normal(rng, *SHAPES), rng.uniform(size=(7, 9)) < 0.7]
    expected = passes(arrays, np.ones((2, 3, 7, 5)))[1]
    q = gt.tensor(arrays[0], requires_grad=True)
    y = call(attention, q, *map(gt.asarray, arrays[1:]))
    for array in arrays[1:]:
        array[...] = 0
    y.sum().backward()
    np.testing.assert_allclose(q.grad.numpy(), expected, atol=1e-12)
    y = attention(q, q, q)
    y += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


def test_it_never_waits(device, blocks, rng):
    q, k, v = (gt.tensor(a, device=device, requires_grad=True) for a in normal(rng, *SHAPES))
    with gt.profile() as profile:
        dropping(q, k, v, is_causal=True).backward(v.detach()[:, :, :7])
    assert profile.waits == 0


@pytest.mark.parametrize("backward_inside", [False, True])
def test_compiled_calls_drop_the_same_weights(backward_inside, blocks, rng):
    def f(q, k, v, mask):
        y = attention(q, k, v, attn_mask=mask, dropout_p=0.25, is_causal=True)
        loss = (y * y).sum()
        if backward_inside:
            loss.backward()
        return loss.detach() if backward_inside else loss

    def results(function, seed, arrays):
        gt.random.seed(seed)
        given = [gt.tensor(a, requires_grad=True) for a in arrays]
        losses = [function(*given)]
        if not backward_inside:
            losses.append(function(*given))
            (losses[0] + 2 * losses[1]).backward()
        return [t.numpy() for t in (*losses, *(t.grad for t in given))]

    compiled = gt.compile(f)
    for seed in range(4):
        arrays = normal(rng, *SHAPES, (7, 9))
        for own, other in zip(*(results(g, seed, arrays) for g in (compiled, f)), strict=True):
            np.testing.assert_allclose(own, other, atol=1e-11, equal_nan=False)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_transformer_never_holds_all_the_scores(is_compiled, blocks, rng):
    blocks(1 << 17)
    layer, length = nn.TransformerEncoderLayer(4, 2, 4, algebra=gt.float64), 1536
    hidden = gt.tensor(np.arange(length)[None] > 1500)

    def step(x):
        layer.zero_grad()
        layer(x, src_key_padding_mask=hidden).sum().backward()

    x, run = gt.random.normal((1, length, 4)), gt.compile(step) if is_compiled else step
    step(x)
    memory.release()
    tracemalloc.start()
    try:
        run(x)
        run(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * length**2


def test_a_layer_gives_the_same_result_without_its_weights(blocks, rng):
    layer = nn.MultiheadAttention(6, 2, dropout=0.25, algebra=gt.float64)
    x, mask = (gt.tensor(a, requires_grad=True) for a in normal(rng, (2, 5, 6), (4, 5, 5)))
    options = {"attn_mask": mask, "key_padding_mask": np.eye(2, 5, dtype=bool), "is_causal": True}
    found = []
    for need_weights in (True, False):
        gt.random.seed(0)
        x.grad = mask.grad = None
        y, weights = layer(x, x, x, need_weights=need_weights, **options)
        assert (weights is not None) == need_weights
        (y * y).sum().backward()
        found.append([t.numpy() for t in (y, x.grad, mask.grad)])
    for own, other in zip(*found, strict=True):
        np.testing.assert_allclose(own, other, atol=1e-12, equal_nan=False)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"query": np.ones(4)}, gt.ShapeError, "takes a query"),
        ({"key": np.ones((3, 5))}, gt.ShapeError, "takes a query"),
        ({"value": np.ones((2, 4))}, gt.ShapeError, "takes a query"),
        ({"attn_mask": np.ones((2, 3, 3))}, gt.ShapeError, "must broadcast to"),
        ({"attn_mask": np.ones(2)}, gt.ShapeError, "must broadcast to"),
        ({"attn_mask": np.ones(3, int)}, gt.AlgebraError, "booleans that admit keys"),
        ({"enable_gqa": True}, gt.ShapeError, "heads of key"),
        ({"dropout_p": 1.5}, ValueError, "must be a probability"),
        ({"scale": gt.ones((), requires_grad=True)}, TypeError, "scale is a constant"),
        ({"key": gt.ones((3, 4), Quaternion)}, gt.AlgebraError, "need one algebra"),
        ({"value": gt.ones((3, 4), MaxPlus)}, gt.AlgebraError, "must be a gt.VectorSpace"),
        ({"value": gt.ones((3, 4), Interval)}, gt.AlgebraError, "would bound nothing"),
    ],
)
def test_refusals(changes, error, message):
    operands = dict.fromkeys(["query", "key", "value"], np.ones((3, 4)))
    with pytest.raises(error, match=message):
        attention(**operands | changes)
