"""`silu` and the binary cross-entropy, and activations inside `gt.map`."""

import math

import mpmath
import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import DoubleDouble, Interval, Object, Quaternion
from gentensor.nn import functional
from gentensor.nn.functional import binary_cross_entropy_with_logits as binary_entropy
from gentensor.testing import assert_close
from tests import oracles
from tests.gentensor._compile import twins

POINTS = [-700, -90, -30, -3, -1e-30, 0, 1e-30, 0.5, 3, 30, 90, 700]


def derivatives(function, points, orders, device="cpu"):
    """The values of an element-wise function, and its derivatives up to an order."""
    x = gt.tensor(points, gt.float64, device=device, requires_grad=True)
    found = [function(x)]
    for _ in range(orders):
        x.grad = None
        found[-1].sum().backward(create_graph=True)
        found.append(x.grad)
    return np.array([t.detach().numpy() for t in found])


def exact_derivatives(function, points, orders):
    with mpmath.workdps(400):
        return np.array([[*map(float, mpmath.diffs(function, x, orders))] for x in points]).T


def test_silu_in_the_tails(device):
    found = derivatives(functional.silu, POINTS, 3, device)
    expected = exact_derivatives(lambda x: x / (1 + mpmath.exp(-x)), POINTS, 3)
    near_zero = slice(4, 7)  # The third derivative is 0 there.
    np.testing.assert_allclose(found[3, near_zero], 0, atol=1e-15)
    found[3, near_zero] = expected[3, near_zero]
    np.testing.assert_allclose(found, expected, rtol=1e-13)
    ends = derivatives(functional.silu, [-math.inf, -1e308, 1e308, math.inf], 3, device)
    assert ends.tolist() == [[0, 0, 1e308, math.inf], [0, 0, 1, 1], [0] * 4, [0] * 4]
    assert np.isnan(derivatives(functional.silu, [math.nan], 1, device)).all()


def test_silu_over_algebras(device, rng):
    operand = oracles.QUATERNION.random(rng, 3, 7)
    oracles.check(
        functional.silu, torch.nn.functional.silu, operand, device=device, scalar=gt.float32
    )


def test_silu_of_other_scalars():
    assert functional.silu([0, 1]).tolist() == pytest.approx([0, 1 / (1 + math.exp(-1))])
    with mpmath.workdps(50):
        limbs = functional.silu(gt.tensor(-3, DoubleDouble)).limbs.tolist()
        assert abs(mpmath.fsum(limbs) + 3 / (1 + mpmath.exp(3))) < 1e-31
    low, high = functional.silu(gt.tensor([-3.0, 1.0], Interval)).numpy()
    assert low <= -0.27846454276  # The minimum is between the ends.
    assert high >= 1 / (1 + math.exp(-1))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("names", [(), ("weight", "pos_weight")], ids=["plain", "weighted"])
def test_binary_entropy_is_pytorchs(names, reduction, device, rng):
    def theirs(x, y, weight=1, pos_weight=1):
        """PyTorch's own has no gradients for the weights."""
        log_sigmoid = torch.nn.functional.logsigmoid
        losses = -weight * (pos_weight * y * log_sigmoid(x) + (1 - y) * log_sigmoid(-x))
        result = losses if reduction == "none" else getattr(losses, reduction)()[None]
        options = {n: t.detach() for n, t in zip(names, (weight, pos_weight), strict=False)}
        own = torch.nn.functional.binary_cross_entropy_with_logits
        assert torch.allclose(result, own(x, y, reduction=reduction, **options))
        return result

    def ours(x, y, *weights):
        return binary_entropy(x, y, reduction=reduction, **dict(zip(names, weights, strict=True)))

    arrays = [rng.normal(0, 5, (3, 7, 1)), rng.random((3, 7, 1))]
    arrays += [3 * rng.random((3, 1, 1)), 3 * rng.random((7, 1))][: len(names)]
    oracles.check(ours, theirs, *((gt.algebras.Real, a) for a in arrays), device=device)


@pytest.mark.parametrize("target", [0, 1])
def test_binary_entropy_in_the_tails(target, device):
    def ours(x):
        return binary_entropy(x, np.full(len(x), target), pos_weight=3, reduction="none")

    def exact(x):
        return 3 * mpmath.log1p(mpmath.exp(-x)) if target else mpmath.log1p(mpmath.exp(x))

    found = derivatives(ours, POINTS, 2, device)
    np.testing.assert_allclose(found, exact_derivatives(exact, POINTS, 2), rtol=1e-14)
    ends = derivatives(ours, [-math.inf, math.inf], 2, device).tolist()
    assert ends == ([[math.inf, 0], [-3, 0], [0, 0]] if target else [[0, math.inf], [0, 1], [0, 0]])


def test_binary_entropy_of_awkward_input():
    scores = gt.tensor([3e38, 3e38, -math.inf], gt.float32)
    loss = binary_entropy(scores, [False, False, True], [1, 1, 0])
    assert (loss.algebra, loss.item()) == (scores.algebra, pytest.approx(2e38))
    assert math.isnan(binary_entropy([math.nan], [1]).item())
    assert binary_entropy(gt.zeros(0), gt.zeros(0), reduction="sum").item() == 0
    assert binary_entropy(0, 1).item() == pytest.approx(math.log(2))
    with pytest.raises(gt.ShapeError, match=r"target of the input's shape \(3,\), got \(3, 1\)"):
        binary_entropy(scores, gt.ones((3, 1)))
    with pytest.raises(gt.ShapeError, match=r"pos_weight must broadcast to the input's shape"):
        binary_entropy(scores, scores, pos_weight=gt.ones((3, 1)))
    with pytest.raises(gt.AlgebraError, match="takes real scores, got Quaternion"):
        binary_entropy(gt.ones(3, Quaternion), scores)
    with pytest.raises(ValueError, match="reduction must be"):
        binary_entropy(scores, scores, reduction="max")


def test_compiled(device):
    def program(compile):
        @compile
        def step(x, y):
            loss = binary_entropy(functional.silu(x), y, pos_weight=[1.0, 2.0, 3.0])
            loss.backward()
            return loss

        for _ in range(3):
            x = gt.random.normal((5, 3), gt.float64, device=device, requires_grad=True)
            yield step(x, x.detach() > 0.5), x.grad

    twins.check(program, replays=2)


UNARY = ["relu", "leaky_relu", "hardtanh", "elu", "gelu", "softplus", "sigmoid", "silu", "tanh"]


@pytest.mark.parametrize("name", UNARY)
def test_an_activation_inside_a_map(name, rng):
    oracles.check(
        lambda q: gt.map(getattr(functional, name), q),
        getattr(torch.nn.functional, name),
        oracles.COMPLEX.random(rng, 5),
        device="cpu",
    )


def test_the_others_inside_a_map(device):
    def mixed(p, q, slope):
        a = functional.leaky_relu(p * q, slope) + functional.hardtanh(q, -slope, 0.5)
        b = functional.modrelu(functional.squash(a), -slope) + functional.nonlinear_decay(p)
        return functional.yamatani(functional.real_relu(a), b, slope) + functional.zrelu(q)

    p, q = gt.random.normal((2, 9), Quaternion[gt.float64], device=device)
    slope = gt.linspace(0, 0.3, 9, device=device)
    assert_close(gt.map(mixed, p, q, slope), mixed(p, q, slope), rtol=1e-13)


def test_maps_of_integers_and_intervals():
    for t in (gt.tensor([-3, 2], gt.int8), gt.tensor([[-3.0, 1.0]], Interval)):
        for function in (functional.relu, functional.sigmoid):
            assert gt.map(function, t).algebra is function(t).algebra
            assert gt.map(function, t).tolist() == function(t).tolist()


def test_what_a_map_cannot_do():
    q, slopes = gt.ones(2, Quaternion), gt.ones(2)
    for name in ("softmax", "log_softmax"):
        with pytest.raises(gt.TraceError, match=rf"write {name}\(t, axis\) for the whole tensor"):
            gt.map(getattr(functional, name), q)
    with pytest.raises(gt.AlgebraError, match="on the whole tensor, with no gt"):
        gt.map(functional.relu, gt.ones(2, Object(int)))
    with pytest.raises(gt.TraceError, match="a tensor from outside; pass it as an operand"):
        gt.map(lambda x: functional.leaky_relu(x, slopes), q)
    with pytest.raises(gt.AlgebraError, match="negative_slope must be real, got Quaternion"):
        gt.map(functional.leaky_relu, q, q)
    with pytest.raises(ValueError, match="min_val must not exceed max_val"):
        gt.map(functional.hardtanh, q, slopes, -slopes)
