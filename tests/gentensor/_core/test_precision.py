"""The precision mode: what it chooses, and how far it reaches."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn
from gentensor._ops.contracting import contraction
from gentensor.algebras import Complex, DoubleFloat, Quaternion
from gentensor.torch import wrap
from tests import ROOT

Q = Quaternion[gt.float32]


@pytest.fixture
def choices(monkeypatch):
    """For each bilinear product that runs, forward or backward, whether it may use a scheme."""
    found, solve = [], contraction.Bilinear.solve

    def noting(self, *arguments):
        found.append(self.fast)
        return solve(self, *arguments)

    monkeypatch.setattr(contraction.Bilinear, "solve", noting)
    yield found
    gt.set_precision("strict")


def taken(choices):
    found = set(choices)
    choices.clear()
    return found


def square():
    x = gt.ones((2, 2), Q, requires_grad=True)
    return x @ x


def test_a_layer_keeps_small_components_by_default(device, rng):
    x, w = (rng.uniform(1, 2, (*shape, 2)) * [1, 1e-6] for shape in [(5, 256), (256, 33)])
    layer = nn.Linear(256, 33, algebra=Complex, bias=False, device=device)
    layer.load_state_dict({"weight": w})
    given, expected = gt.tensor(x, layer.algebra, device=device), (x @ [1, 1j]) @ (w @ [1, 1j])
    np.testing.assert_allclose(layer(given).numpy().imag, expected.imag, rtol=1e-5)
    with gt.precision("fast"):
        fast = layer(given).numpy()
    np.testing.assert_allclose(fast, expected, rtol=1e-5)
    assert abs(fast.imag / expected.imag - 1).max() > 1e-3


def sequence(layer, x):
    return layer(x[None])[0]


def attended(layer, x):
    return layer(*[x[None]] * 3)[0]


WITH_AN_OPTION = {
    "matmul": lambda x, **fast: gt.matmul(x, x, **fast),
    "einsum": lambda x, **fast: gt.einsum("ij,jk", x, x, **fast),
    "tensordot": lambda x, **fast: gt.tensordot(x, x, 1, **fast),
    "conv": lambda x, **fast: gt.conv(x[None], x[None], **fast),
    "conv_transpose": lambda x, **fast: gt.conv_transpose(x[None], x[None], **fast),
    "Linear": lambda x, **fast: nn.Linear(2, 2, algebra=Q, **fast)(x),
    "Conv1d": lambda x, **fast: nn.Conv1d(2, 2, 1, algebra=Q, **fast)(x[None]),
    "ConvTranspose1d": lambda x, **fast: nn.ConvTranspose1d(2, 2, 1, algebra=Q, **fast)(x[None]),
    "PHMLinear": lambda x, **fast: nn.PHMLinear(2, 2, algebra=Q, **fast)(x),
    "GRU": lambda x, **fast: sequence(nn.GRU(2, 2, algebra=Q, **fast), x),
    "pickled": lambda x, **fast: pickle.loads(pickle.dumps(nn.Linear(2, 2, algebra=Q, **fast)))(x),
}
PRODUCTS = {
    **WITH_AN_OPTION,
    "@": lambda x: x @ x,
    "dot": lambda x: gt.dot(x, x),
    "attention": lambda x: attended(nn.MultiheadAttention(2, 1, algebra=Q), x),
    "matrix_power": lambda x: gt.linalg.matrix_power(x, 3),
    "inv": lambda x: gt.linalg.inv(x @ x),
}


@pytest.mark.parametrize("mode", ["strict", "fast", "tf32"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_products_and_their_gradients_follow_the_forward_mode(name, mode, choices, rng):
    x = gt.random.normal((2, 2), Q, requires_grad=True)
    with gt.precision(mode):
        loss = gt.abs2(PRODUCTS[name](x)).sum()
    assert taken(choices) == {mode != "strict"}
    with gt.precision("fast" if mode == "strict" else "strict"):
        loss.backward()
    assert taken(choices) == {mode != "strict"}


@pytest.mark.parametrize(("fast", "mode"), [(True, "strict"), (False, "fast")])
@pytest.mark.parametrize("name", WITH_AN_OPTION)
def test_the_option_overrides_the_mode(name, fast, mode, choices, rng):
    x = gt.random.normal((2, 2), Q, requires_grad=True)
    with gt.precision(mode):
        gt.abs2(WITH_AN_OPTION[name](x, fast=fast)).sum().backward()
    assert taken(choices) == {fast}


@pytest.mark.parametrize("name", ["matmul", "einsum", "Linear", "PHMLinear"])
def test_accumulate_overrides_the_mode(name, choices):
    with gt.precision("fast"):
        WITH_AN_OPTION[name](gt.ones((2, 2), Q), accumulate=DoubleFloat)
    assert taken(choices) == {False}


def convolved(kind, rank):
    return lambda x, **fast: kind(2, 2, 1, algebra=Q, **fast)(x[(None,) * rank])


def recurrent(kind):
    return lambda x, **fast: sequence(kind(2, 2, 2, bidirectional=True, algebra=Q, **fast), x)


LAYERS = {
    **{
        f"{kind}{rank}d": convolved(getattr(nn, f"{kind}{rank}d"), rank)
        for kind in ("Conv", "ConvTranspose", "PHMConv")
        for rank in (1, 2, 3)
    },
    "RNN": recurrent(nn.RNN),
    "LSTM": recurrent(nn.LSTM),
}


@pytest.mark.parametrize("name", LAYERS)
def test_every_layer_follows_the_mode_unless_it_is_told(name, choices, rng):
    x = gt.random.normal((2, 2), Q, requires_grad=True)
    for mode, fast in [("strict", None), ("fast", None), ("fast", False), ("strict", True)]:
        with gt.precision(mode):
            loss = gt.abs2(LAYERS[name](x, fast=fast)).sum()
        loss.backward()
        assert taken(choices) == {mode == "fast" if fast is None else fast}


@pytest.mark.parametrize("fast", [None, False])
@pytest.mark.parametrize(
    ("kind", "attentions"), [(nn.TransformerEncoderLayer, 1), (nn.TransformerDecoderLayer, 2)]
)
def test_a_transformers_option_is_for_its_linear_maps(kind, attentions, fast, choices):
    """An attention's own products are of reals, which have no scheme to choose."""
    with gt.precision("fast"):
        kind(2, 1, 2, algebra=Q, fast=fast)(*[gt.ones((1, 2, 2), Q)] * attentions)
    linear_maps = 4 * attentions + 2
    assert len(choices) == linear_maps
    assert choices.count(False) == (0 if fast is None else linear_maps)


@pytest.mark.parametrize("name", ["linear", "conv", "transposed", "phm", "lstm", "encoder"])
def test_a_layer_that_the_release_pickled_follows_the_mode(name, choices):
    folder = ROOT / "tests" / "gentensor" / "released"
    layer, _ = pickle.loads(pickle.loads((folder / "objects.pickle").read_bytes())[name])
    x = gt.load(folder / "checkpoint.safetensors")[name]["x"]
    for mode in ("strict", "fast"):
        with gt.precision(mode):
            layer(x)
        assert taken(choices) == {mode == "fast"}


def test_custom_rules_of_any_order_use_the_forward_mode(choices):
    @gt.custom_gradient(lambda cotangent, result, x: cotangent @ x)
    def same(x):
        return x

    x = gt.ones((2, 2), Q, requires_grad=True)
    with gt.precision("fast"):
        y = same(x)
    gt.abs2(y).sum().backward(create_graph=True)
    assert taken(choices) == {True}
    gt.abs2(x.grad).sum().backward()
    assert taken(choices) == {True}


def test_a_context_is_for_its_thread_and_the_default_for_all(choices):
    with ThreadPoolExecutor(1) as other:
        with gt.precision("fast"):
            other.submit(square).result()
        gt.set_precision("fast")
        other.submit(square).result()
        with gt.precision("strict"):
            gt.set_precision("tf32")
            square()
        square()
    assert choices == [False, True, False, True]


def test_decorated_generators_and_coroutines(choices):
    @gt.precision("fast")
    def squares():
        yield square()
        yield square()

    @gt.precision("fast")
    async def later():
        await asyncio.sleep(0)
        square()

    for _ in squares():
        square()
    asyncio.run(later())
    assert choices == [True, False, True, False, True]


def test_a_wrapped_layer_goes_back_on_another_thread_in_its_own_mode(choices):
    with gt.precision("fast"):
        loss = wrap(nn.Linear(2, 2, algebra=Q))(torch.ones(3, 2, 4)).sum()
    choices.clear()
    with ThreadPoolExecutor(1) as other:
        other.submit(loss.backward).result()
    assert choices == [True]


@pytest.mark.parametrize(("written", "computed"), [("fast", "strict"), ("strict", "fast")])
def test_a_lazy_product_keeps_the_mode_of_its_call(written, computed, choices):
    import gentensor.dask as gd

    x = gd.asarray(gt.ones((4, 4), Q), chunks=2)
    with gt.precision(written):
        product = x @ x
    choices.clear()
    gt.set_precision(computed)
    assert product.compute().w.tolist() == [[4] * 4] * 4
    assert taken(choices) == {written == "fast"}


@pytest.mark.parametrize("choose", [gt.precision, gt.set_precision])
@pytest.mark.parametrize("mode", ["high", True, None, square])
def test_an_unknown_mode(choose, mode):
    with pytest.raises(ValueError, match="'strict', 'fast' or 'tf32'"):
        choose(mode)


@pytest.mark.parametrize("make", [partial(gt.matmul, [1.0], [1.0]), partial(nn.Linear, 1, 1)])
def test_a_mode_is_no_value_for_fast(make):
    with pytest.raises(TypeError, match="fast must be True, False or None"):
        make(fast="strict")
