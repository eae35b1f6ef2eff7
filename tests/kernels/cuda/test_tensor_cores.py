"""What each mode and scalar may round on a GPU. 1 + 2 ** -12 is a float32, but no TF32."""

import numpy as np
import pytest

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Complex, Quaternion
from gentensor.kernels.programs.primitives import Contract, Factors
from tests.kernels.arrays import programs_of

FINE = 1 + 2.0**-12

methods = pytest.mark.parametrize("method", ["small", "cuBLAS", "cuBLAS on blocks"])


def factors_of(work):
    return {x.factors for x in programs_of(work) if isinstance(x, Contract)}


@methods
@pytest.mark.parametrize("mode", ["strict", "fast", "tf32"])
def test_only_its_own_mode_uses_tf32(mode, method, device, choice):
    choice.prefer(method, f"flipped {method}")
    a = gt.full((40, 40), FINE, Complex[gt.float32], device=device, requires_grad=True)
    b = gt.eye(40, algebra=Complex[gt.float32], device=device)
    with gt.precision(mode):
        product, summed = a @ b, gt.matmul(a, b, accumulate=gt.float32)
    with gt.precision("strict" if mode == "tf32" else "tf32"):
        product.backward(a.detach())
    expected = {1 if mode == "tf32" and device != "cpu" else FINE}
    if device.startswith("cuda") and method != "small":  # cuBLAS may find float32 the quicker.
        expected.add(FINE)
    assert {*product.numpy().flat, *a.grad.numpy().flat} <= expected
    assert {*summed.numpy().flat} == {FINE}


def test_float64_and_linear_algebra_keep_their_digits(cuda_device, rng):
    a = rng.normal(size=(70, 70)) + 9 * np.eye(70)
    wide = gt.tensor(a, device=cuda_device)
    x = gt.tensor(a, gt.float32, device=cuda_device).astype(Quaternion)
    x.requires_grad = True
    with gt.precision("tf32"):
        assert factors_of(lambda: wide @ wide) == {None}
        assert factors_of(lambda: gt.abs2(gt.linalg.inv(x)).sum().backward()) == {None}


@pytest.mark.parametrize("layer", [nn.LSTM, nn.TransformerEncoderLayer])
def test_layers_follow_the_mode(layer, cuda_device):
    model = layer(4, 2, algebra=gt.float32, device=cuda_device)
    x = gt.ones((2, 3, 4), gt.float32, device=cuda_device)

    def passes():
        y = model(x)
        (y[0] if isinstance(y, tuple) else y).sum().backward()

    assert factors_of(gt.precision("tf32")(passes)) == {Factors.TF32}


@methods
@pytest.mark.parametrize("mode", ["strict", "fast"])
@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])
def test_halves_multiply_exactly_and_round_once(half, mode, method, cuda_device, choice, rng):
    choice.prefer(method, f"flipped {method}")
    values = rng.normal(size=(2, 40, 40, 2))
    x, y = gt.tensor(values, Complex[half], device=cuda_device)
    exact = x.numpy().astype(complex) @ y.numpy().astype(complex)
    with gt.precision(mode):
        assert factors_of(lambda: x @ y) == {Factors[half.__name__.upper()]}
        found = (x @ y).components.numpy()
    expected = exact[..., None].view(float)
    assert (abs(found - expected) <= gt.epsilon(x) / 2 * abs(expected) + 1e-4).all()


@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])
@pytest.mark.parametrize("kind", [nn.Linear, nn.Conv1d, nn.ConvTranspose1d])
def test_a_layer_of_halves_with_a_bias(kind, half, cuda_device, rng):
    """Its three products are on tensor cores, and each result is the float64 one, rounded once."""
    sizes = (12, 13) if kind is nn.Linear else (12, 13, 3)
    ours = kind(*sizes, algebra=Complex[half], device=cuda_device)
    theirs = kind(*sizes, algebra=Complex[gt.float64])
    state = {name: rng.integers(-40, 41, (*t.shape, 2)) for name, t in ours.state_dict().items()}
    values, found = rng.integers(-9, 10, (2, 9, 12, 2)), []

    def passes(layer, **options):
        layer.load_state_dict({name: gt.tensor(x, layer.algebra) for name, x in state.items()})
        x = gt.tensor(values, layer.algebra, requires_grad=True, **options)
        y = layer(x)
        seed = np.random.default_rng(1).integers(-9, 10, (*y.shape, 2))
        y.backward(gt.tensor(seed, layer.algebra, **options))
        results = y, x.grad, layer.weight.grad, layer.bias.grad
        assert {t.algebra for t in results} == {layer.algebra}
        found.append([t.astype(Complex[half]).numpy() for t in results])

    passes(theirs)
    assert factors_of(lambda: passes(ours, device=cuda_device)) == {Factors[half.__name__.upper()]}
    np.testing.assert_equal(found[1], found[0])


def test_the_planes_of_float16_cannot_overflow(cuda_device):
    a = gt.full(
        (24, 24), Quaternion(6e4, 6e4, 6e4, 6e4), Quaternion[gt.float16], device=cuda_device
    )
    with gt.precision("tf32"):
        assert (a @ gt.eye(24, algebra=a.algebra, device=cuda_device) == a).all()


@pytest.mark.parametrize(("mode", "factors"), [("strict", None), ("tf32", Factors.TF32)])
def test_a_table_whose_planes_are_no_halves(mode, factors, cuda_device):
    algebra = gt.from_table("Thrice", [[[1, 0], [0, 1]], [[0, 1], [3, 0]]])[gt.float16]
    a = gt.full((20, 20), algebra(0, 2**-10), algebra, device=cuda_device)
    b = gt.full((20, 20), algebra(0, 2**15), algebra, device=cuda_device)
    with gt.precision(mode):
        assert factors_of(lambda: a @ b) == {factors}
        assert (a @ b == 20 * 3 * 32).all()


@pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])
@pytest.mark.parametrize(
    "table",
    [[[[1, 0], [0, 1]], [[0, 1], [3, 0]]], [[[1, 0], [0, 1]], [[0, 1], [1, 1]]]],
    ids=["a multiple", "a sum"],
)
def test_blocks_of_halves_are_never_rounded(table, half, cuda_device, choice, rng):
    """Some entries of these blocks are no halves, and some are past the largest float16."""
    algebra = gt.from_table("Table", table)[half]
    values = rng.uniform(-6e4, 6e4, (2, 9, 9, 2))
    for n, method in enumerate(["flipped cuBLAS on blocks", "cuBLAS on blocks"]):
        choice.prefer(method, "small")
        pair = values * 2.0 ** np.roll([0, -22], n)[:, None, None, None]
        x, y = gt.tensor(pair[:, n:, n:], algebra, device=cuda_device)
        a, b = (t.components.numpy().astype(float) for t in (x, y))
        exact = np.einsum("mni,npj,ijk->mpk", a, b, table)
        error = abs((x @ y).components.numpy() - exact)
        assert (error <= gt.epsilon(x) / 2 * abs(exact) + 1e-3).all()


@pytest.mark.parametrize("algebra", [Quaternion[gt.float32], gt.bfloat16, Complex[gt.float16]])
def test_infinities_and_nan_stay_in_their_rows(algebra, cuda_device):
    a, b = gt.ones((2, 19, 19), algebra, device=cuda_device)
    a[3, 18], a[5, 18] = np.inf, np.nan
    with gt.precision("tf32"):
        found = gt.matmul(a, b, fast=False).components.numpy().reshape(19, 19, -1)[..., 0]
    np.testing.assert_array_equal(found[:, 7], [19] * 3 + [np.inf, 19, np.nan] + [19] * 13)
