"""Statistics, losses and normalisation near both ends of the range, against mpmath."""

import mpmath
import numpy as np
import pytest

import gentensor as gt
from gentensor import linalg, nn
from gentensor.algebras import Clifford, Complex, DoubleDouble, DoubleFloat
from gentensor.nn import functional
from gentensor.testing import gradcheck

ROW = np.array([1.0, 2, 3, -3.5, 3.25, 3, 0.5, 3])
WEIGHTS = np.array([3.0, -1, 4, 1, -5, 9, 2, -6])
EXPONENTS = {
    gt.float32: [-120, -80, 0, 62, 100, 126],
    gt.float64: [-1015, -600, 0, 510, 900, 1022],
    DoubleFloat: [-80, 0, 62, 126],
    DoubleDouble: [-600, 0, 510, 1022],
}


def exact(function, row, weights=None):
    """The values of a function of a list, and the gradient of their weighted sum."""
    with mpmath.workdps(120):
        x = [mpmath.mpf(c) for c in row]
        step = max(map(abs, x)) * mpmath.mpf(10) ** -40

        def moved(n, by):
            found = function([c + by * (k == n) for k, c in enumerate(x)])
            return found if weights is None else mpmath.fdot(found, weights)

        slopes = [(moved(n, step) - moved(n, -step)) / (2 * step) for n in range(len(x))]
        return np.array(function(x), float), np.array(slopes, float)


def agree(found, expected, scalar):
    """To a few units in the last place of the largest, once rounded to the scalar's range."""
    limits = np.finfo(np.float32 if scalar in (gt.float32, DoubleFloat) else np.float64)
    with np.errstate(over="ignore"):
        expected = np.asarray(expected).astype(limits.dtype).astype(float)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    tolerance = 16 * (float(limits.eps) * largest + float(limits.smallest_subnormal))
    np.testing.assert_allclose(found, expected, rtol=0, atol=tolerance)


def mean(x):
    return mpmath.fsum(x) / len(x)


def variance(x):
    return mean([(c - mean(x)) ** 2 for c in x])


STATISTICS = {
    "mean": (gt.mean, mean),
    "var": (gt.var, variance),
    "std": (gt.std, lambda x: mpmath.sqrt(variance(x))),
    "square_mean": (gt.square_mean, lambda x: mean([c * c for c in x])),
    "norm": (linalg.norm, mpmath.norm),
}


@pytest.mark.parametrize("scalar", EXPONENTS, ids=lambda scalar: scalar.__name__)
@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_and_their_gradients(name, scalar):
    ours, theirs = STATISTICS[name]
    rows = np.ldexp(ROW, np.array(EXPONENTS[scalar])[:, None])
    x = gt.tensor(rows, scalar, requires_grad=True)
    found = ours(x, axis=1)
    found.backward(gt.ones_like(found))
    for row, value, gradient in zip(rows, found.numpy(), x.grad.numpy(), strict=True):
        expected, slopes = exact(theirs, row)
        agree(value, expected, scalar)
        agree(gradient, slopes, scalar)


def test_long_sums_of_huge_and_tiny_terms(device):
    def tensor(values):
        return gt.tensor(values, gt.float32, device=device)

    assert gt.var(tensor([1e18, -1e18] * 500)).item() == pytest.approx(1e36, rel=1e-5)
    assert gt.std(tensor([1e-25, -1e-25])).item() == pytest.approx(1e-25, rel=1e-6, abs=0)
    assert gt.mean(tensor([3e38] * 5000)).item() == pytest.approx(3e38, rel=1e-5)
    assert gt.mean(tensor([2.0**-149] * 5000)).item() == 2.0**-149
    assert gt.std(tensor([2.0**-149, -(2.0**-149)])).item() == 2.0**-149
    assert gt.var(tensor([1.1e30] * 777)).item() == 0
    assert gt.var(tensor([1e20] + [0] * 999)).item() == pytest.approx(0.999e37, rel=1e-5)
    assert gt.mean(tensor([np.inf, 1])).item() == np.inf
    assert np.isnan(gt.var(tensor([[1, np.inf], [np.nan, 1], [1, np.nan]]), 1).numpy()).all()


@pytest.mark.parametrize("algebra", [Complex, Clifford(4, 0)], ids=repr)
def test_a_huge_steady_component_hides_no_variance(algebra, device):
    components = np.zeros((7, gt.zeros((), algebra).components.size))
    components[:, 0], components[:, 1] = 1.1e38, 1e-10 * np.arange(7)
    x = gt.tensor(components, algebra[gt.float32], device=device)
    assert gt.var(x).item() == pytest.approx(4e-20, rel=1e-6, abs=0)
    np.testing.assert_allclose(gt.mean(x).components.numpy(), components.mean(0), rtol=1e-6)


@pytest.mark.parametrize("order", [2, 3, 200, -150, 0.5])
def test_norms_with_large_and_small_cotangents(order):
    for exponent, cotangent in ((118, 1e6), (-120, 1e-20)):
        row = np.ldexp([3.9, -3.875, 3.85], exponent).astype(np.float32)
        x = gt.tensor(row, requires_grad=True)
        (found := linalg.norm(x, order)).backward(cotangent)
        expected, slopes = exact(
            lambda x: mpmath.fsum(abs(c) ** order for c in x) ** (mpmath.mpf(1) / order),
            row.tolist(),
        )
        np.testing.assert_allclose(found.item(), expected, rtol=1e-6)
        np.testing.assert_allclose(x.grad.numpy(), cotangent * slopes, rtol=1e-4)


@pytest.mark.parametrize(
    "function", [gt.var, gt.std, linalg.norm, lambda x: linalg.norm(x, 3), gt.square_mean]
)
def test_second_derivatives_of_statistics(function, rng):
    x = gt.random.normal(5, Complex)
    assert gradcheck(gt.grad(lambda x: gt.abs2(function(x) + 1)), x)


@pytest.mark.parametrize(
    ("loss", "size", "expected", "slope"),
    [
        (functional.mse_loss, 1e19, 4e38 / 8, 4e19 / 8),
        (functional.l1_loss, 3e38, 6e38 / 8, 1 / 8),
        (lambda x, y: functional.huber_loss(x, y, delta=2.0), 3e38, 12e38 / 8, 2 / 8),
    ],
)
def test_a_mean_loss_whose_term_overflows(loss, size, expected, slope, device):
    x = gt.tensor([size] + [0] * 7, gt.float32, device=device, requires_grad=True)
    (found := loss(x, -x.detach())).backward()
    assert found.item() == pytest.approx(expected, rel=1e-6)
    np.testing.assert_allclose(x.grad.numpy(), [slope] + [0] * 7, rtol=1e-6)


def test_a_mean_loss_whose_sum_overflows():
    scores = gt.tensor([[1e38, -1e38]] * 9, gt.float32)
    assert functional.cross_entropy(scores, [1] * 9).item() == pytest.approx(2e38, rel=1e-6)
    assert functional.hinge_loss(scores, -gt.sign(scores)).item() == pytest.approx(1e38, rel=1e-6)
    pairs = gt.tensor([[3e38, 3e38], [0, 0], [0, 0], [0, 0]], Complex[gt.float32])
    assert functional.l1_loss(pairs, -pairs).item() == pytest.approx(1.5e38 * 2**0.5, rel=1e-6)


LAYERS = {
    "layer": lambda **options: (nn.LayerNorm(8, **options), (1, 8)),
    "group": lambda **options: (nn.GroupNorm(1, 2, **options), (1, 4, 2)),
    "batch": lambda **options: (nn.BatchNorm(1, **options), (8, 1)),
    "whitening": lambda **options: (nn.BatchNorm(1, whiten=True, **options), (8, 1)),
    "rms": lambda **options: (nn.RMSNorm(8, **options), (1, 8)),
}


@pytest.mark.parametrize("eps", [0, 2.0**-16])
@pytest.mark.parametrize("scalar", [gt.float32, gt.float64], ids=["float32", "float64"])
@pytest.mark.parametrize("name", LAYERS)
def test_normalisation_and_its_gradient(name, scalar, eps, device):
    def normalised(x):
        centred = x if name == "rms" else [c - mean(x) for c in x]
        return [c / mpmath.sqrt(mean([c * c for c in centred]) + eps) for c in centred]

    layer, shape = LAYERS[name](eps=eps, algebra=scalar, device=device)
    for exponent in EXPONENTS[scalar]:
        row = np.ldexp(ROW, exponent)
        x = gt.tensor(row.reshape(shape), scalar, device=device, requires_grad=True)
        (found := layer(x)).backward(WEIGHTS.reshape(shape))
        expected, slopes = exact(normalised, row, WEIGHTS)
        agree(found.numpy().ravel(), expected, scalar)
        agree(x.grad.numpy().ravel(), slopes, scalar)


def test_layer_norm_of_huge_rows():
    x = gt.tensor([[1, 2, 3, 4], [1.1] * 4], gt.float32) * 1e30
    agree(nn.LayerNorm(4)(x).numpy(), [np.array([-3, -1, 1, 3]) / 5**0.5, [0] * 4], gt.float32)


@pytest.mark.parametrize("whiten", [False, True])
def test_running_statistics_hold_what_is_in_range(whiten):
    layer, x = nn.BatchNorm(1, whiten=whiten), gt.tensor([[2e19], [-2e19]], gt.float32)
    layer(x)
    assert layer.running_var.item() == pytest.approx(8e37, rel=1e-6)
    np.testing.assert_allclose(layer.eval()(x).numpy(), [[5**0.5], [-(5**0.5)]], rtol=1e-5)


def test_a_running_variance_out_of_range_gives_nan():
    layer, x = nn.BatchNorm(1), gt.tensor([[1e30], [-1e30]], gt.float32)
    assert layer(x).tolist() == [[1], [-1]]
    assert np.isnan(layer.eval()(x).numpy()).all()
