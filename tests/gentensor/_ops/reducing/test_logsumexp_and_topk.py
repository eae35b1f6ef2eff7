import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import Clifford, DoubleDouble, Dual, Interval, MaxPlus, Object, Quaternion
from tests import oracles
from tests.gentensor._compile import twins

INF, NAN = math.inf, math.nan


@pytest.mark.parametrize("scalar", [gt.float32, gt.float64])
@pytest.mark.parametrize(("axis", "keepdims"), [(None, False), (-1, True), ((2, 0), False)])
def test_logsumexp_is_pytorchs(axis, keepdims, scalar, device, rng):
    axes = (0, 1, 2) if axis is None else axis
    oracles.check(
        lambda t: gt.logsumexp(t, axis, keepdims=keepdims),
        lambda t: torch.logsumexp(t[..., 0], axes, keepdims)[..., None],
        (gt.algebras.Real, rng.normal(1000, 3, (3, 1, 67, 1))),
        device=device,
        scalar=scalar,
    )


def test_logsumexp_at_infinities_and_ties(device):
    rows = [[-INF, -INF], [-INF, 2], [INF, 2], [INF, INF], [-INF, INF], [-1e308, 1e308], [3, 3]]
    x = gt.tensor([*rows, [NAN, INF], [-INF, NAN]], device=device, requires_grad=True)
    y = gt.logsumexp(x, 1)
    np.testing.assert_allclose(
        y.detach().numpy(), torch.tensor(x.tolist(), dtype=float).logsumexp(1)
    )
    y.sum().backward()
    half, unknown = [0.5, 0.5], [NAN, NAN]
    expected = [half, [0, 1], [1, 0], half, [0, 1], [0, 1], half, unknown, unknown]
    np.testing.assert_array_equal(x.grad.numpy(), expected)


def test_logsumexp_has_a_hessian():
    x = gt.tensor([3.0, 3.0, -INF, 1.0], requires_grad=True)
    gt.logsumexp(x).backward(create_graph=True)
    slope, x.grad = x.grad, None
    slope[0].backward()
    p = torch.tensor(x.tolist(), dtype=float).softmax(0).numpy()
    np.testing.assert_allclose(x.grad.numpy(), p[0] * (np.eye(4)[0] - p), rtol=1e-14)


def test_logsumexp_of_nothing(device):
    x = gt.zeros((2, 0), gt.float64, device=device, requires_grad=True)
    assert gt.logsumexp(x, 1, keepdims=True).tolist() == [[-INF], [-INF]]
    assert gt.logsumexp(x, 0).shape == (0,)
    gt.logsumexp(x).backward()
    assert x.grad.shape == (2, 0)
    assert gt.logsumexp(gt.tensor(2.0, device=device)).item() == 2


def test_logsumexp_of_complex_numbers(device, rng):
    oracles.check(
        lambda t: gt.logsumexp(t, 1),
        lambda t: torch.view_as_real(torch.view_as_complex(t).logsumexp(1)),
        (gt.algebras.Complex, rng.normal(size=(2, 5, 2)) + np.array([1000, 0])),
        device=device,
    )


def test_logsumexp_over_other_algebras():
    assert gt.logsumexp(gt.tensor([-128, 127], gt.int8)).item() == 127
    dual = gt.logsumexp([Dual(1000.0, 1.0), Dual(1000.0, 3.0)]).item()
    assert (dual.re, dual.eps) == pytest.approx((1000 + math.log(2), 2))
    with mpmath.workdps(50):
        exact = 1000 + mpmath.log1p(mpmath.e)
        limbs = gt.logsumexp(gt.tensor([1000, 1001], DoubleDouble)).limbs.tolist()
        assert abs(mpmath.fsum(limbs) - exact) < 1e-28
        low, high = gt.logsumexp(gt.tensor([[1000, 1000], [1001, 1001]], Interval)).numpy().tolist()
        assert exact - 1e-11 < low <= exact <= high < exact + 1e-11
    rotor = gt.logsumexp(gt.ones(2, Clifford(2, 0))).numpy()
    np.testing.assert_allclose(rotor, [1 + math.log(2), 0, 0, 0])
    with pytest.raises(gt.AlgebraError, match="Fraction has no `exp`"):
        gt.logsumexp(gt.ones(2, Object(Fraction)))
    with pytest.raises(gt.AlgebraError, match=r"MaxPlus.*pass t\.components"):
        gt.logsumexp(gt.zeros(2, MaxPlus))
    with pytest.raises(gt.ShapeError, match=r"within shape \(2,\), got 1"):
        gt.logsumexp([1.0, 2.0], 1)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize(("k", "axis"), [(0, 0), (1, 1), (3, 0), (5, -1)])
def test_topk_is_pytorchs(k, axis, largest, device, rng):
    array = rng.normal(size=(3, 1, 67))
    x, twin = gt.tensor(array, device=device), torch.tensor(array)
    x.requires_grad = twin.requires_grad = True
    found, expected = gt.topk(x, k, axis, largest=largest), twin.topk(k, axis, largest)
    assert found.values.tolist() == expected.values.tolist()
    assert found.indices.tolist() == expected.indices.tolist()
    for values in (found.values, expected.values):
        (values * values).sum().backward()
    assert x.grad.tolist() == twin.grad.tolist()


def test_topk_of_ties_and_nan(device):
    x = gt.tensor([1, NAN, INF, 1, -INF, NAN, 1], device=device)
    assert gt.topk(x, 5).indices.tolist() == [1, 5, 2, 0, 3]
    assert gt.topk(x, 6, largest=False, sorted=False).indices.tolist() == [4, 0, 3, 6, 2, 1]
    for shape, k in [((2, 0), 0), ((0, 3), 2)]:
        assert [t.shape for t in gt.topk(gt.zeros(shape, device=device), k)] == [(shape[0], k)] * 2


@pytest.mark.parametrize("largest", [True, False])
def test_topk_of_a_long_axis(largest, device, rng):
    """Only some blocks are sorted. The rows have many ties, and some are nearly all NaN."""
    array = rng.integers(-200, 200, (24, 1009)).astype(float)
    array[:8][rng.random((8, 1009)) < 0.998] = NAN
    array[:12, [3, 700, 1008]] = rng.choice([INF, -INF, NAN], (12, 3))
    for given in [array, np.nan_to_num(array, posinf=9, neginf=9).astype(np.int64)]:
        order = torch.tensor(given).sort(descending=largest, stable=True).indices
        for k in (0, 1, 5):
            found = gt.topk(gt.tensor(given, device=device).T, k, 0, largest=largest)
            assert found.indices.T.tolist() == order[:, :k].tolist()


def test_topk_by_a_key_and_bad_input():
    q = gt.tensor([[[0, 1, 0, 0], [0, 0, -3, 0], [2, 0, 0, 0]]], Quaternion)
    values, indices = gt.topk(q, 2, None, key=abs)
    assert (values.tolist(), indices.tolist()) == (q[0, 1:].tolist(), [1, 2])
    with pytest.raises(gt.AlgebraError, match="has no order, so give one by key="):
        gt.topk(q, 1)
    for k in (-1, 4):
        with pytest.raises(gt.ShapeError, match=f"k must be from 0 to 3, .* got {k}"):
            gt.topk(q, k, key=abs)
    with pytest.raises(TypeError, match="cannot be interpreted as an integer"):
        gt.topk([1.0], 0.5)


def test_compiled(device):
    def program(compile):
        @compile
        def step(x):
            top = gt.topk(gt.erf(x), 2)
            gt.logsumexp(top.values, 1).sum().backward()
            return top

        for _ in range(3):
            x = gt.random.normal((3, 5), gt.float64, device=device, requires_grad=True)
            yield step(x), x.grad

    twins.check(program, replays=2)
