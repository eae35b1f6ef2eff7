"""Results in halves whose steps on the way would overflow, underflow or stall if rounded."""

import operator

import ml_dtypes
import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import nn
from gentensor.algebras import Clifford, Complex, Interval, Quaternion, grade, midpoint, width
from gentensor.nn import functional as f

halves = pytest.mark.parametrize("half", [gt.float16, gt.bfloat16])


def test_einsum_of_three_factors():
    large, small = gt.full(2, 512, gt.float16), gt.full(2, 2.0**-14, gt.float16)
    results = [gt.einsum("i,i,i->", a, a, b) for a, b in ((large, small), (small, large))]
    assert [(t.algebra, t.item()) for t in results] == [(gt.float16, 32), (gt.float16, 2.0**-18)]


@pytest.mark.parametrize(
    "make", [lambda: nn.Linear(2, 1), lambda: nn.Conv1d(2, 1, 1)], ids=["linear", "convolution"]
)
def test_a_bias_is_added_before_rounding(make, device):
    layer = make().astype(gt.float16).to(device)
    layer.weight.detach()[...], layer.bias.detach()[...] = 200, -60_000
    x = gt.full((1, 1, 2), 200, gt.float16, device=device, requires_grad=True)
    (y := layer(x)).backward()
    assert (y.algebra, y.item()) == (gt.float16, 20_000)
    found = [(t.grad.algebra, t.grad.sum().item()) for t in (x, layer.weight, layer.bias)]
    assert found == [(gt.float16, 400), (gt.float16, 400), (gt.float16, 1)]


@pytest.mark.parametrize(
    ("terms", "gain", "expected"),
    [([1000, -999], 100, 100), ([2.0**-14] * 1024, 2.0**-14, 2.0**-18)],
    ids=["overflow", "underflow"],
)
def test_the_gradient_of_a_broadcast_operand(terms, gain, expected, device):
    w = gt.full(1, 2.0**-10, gt.float16, device=device, requires_grad=True)
    (w * gt.tensor(terms, gt.float16, device=device) * gain).sum().backward()
    assert (w.grad.algebra, w.grad.item()) == (gt.float16, expected)


def uses_of_the_whole(w):
    return sum((w * 1.0).sum().astype(gt.float32) for _ in range(320))


def uses_of_a_part(w):
    return gt.stack([w[1] for _ in range(320)]).sum()


def uses_between_writes(w):
    w, uses = w.copy(), []
    for _ in range(320):
        w[0] = w[1]
        uses.append(w[0].copy())
    return gt.stack(uses).sum()


@pytest.mark.parametrize(
    ("loss", "expected"),
    [(uses_of_the_whole, [320, 320]), (uses_of_a_part, [0, 320]), (uses_between_writes, [0, 320])],
)
def test_the_gradient_of_many_uses_does_not_stall(loss, expected):
    gradient = gt.grad(loss)(gt.ones(2, gt.bfloat16))
    assert (gradient.algebra, gradient.tolist()) == (gt.bfloat16, expected)


def test_many_uses_keep_infinities_and_second_derivatives(device):
    def loss(w):
        return (w * w * w + w * w + w).sum()

    w = gt.tensor([2, 3], gt.float16, device=device)
    assert gt.grad(lambda v: gt.grad(loss)(v).sum())(w).tolist() == [14, 20]
    assert gt.grad(loss)(w * 100).tolist() == [np.inf, np.inf]


def test_many_uses_of_parts_have_second_derivatives():
    def loss(w):
        return w[0] * w[0] * w[1] + w[0] * w[1]

    w = gt.tensor([2, 3], gt.float16)
    assert gt.grad(lambda v: gt.grad(loss)(v).sum())(w).tolist() == [11, 5]


def test_the_gradient_of_overlapping_windows_does_not_stall():
    gradient = gt.grad(lambda x: f.image_to_column(x, 320).sum())(gt.ones((1, 640, 1), gt.bfloat16))
    assert (gradient.algebra, gradient[0, 320].item()) == (gt.bfloat16, 320)


@pytest.mark.parametrize(
    "operation",
    [gt.cumsum, gt.prod, gt.var, gt.linalg.norm, gt.linalg.inv, nn.LayerNorm(2, affine=False)],
    ids=["cumsum", "prod", "var", "norm", "inv", "LayerNorm"],
)
def test_a_list_of_halves_is_stacked(operation):
    x = gt.tensor([[1, 2], [3, 5]], gt.float16)
    expected = operation(x.astype(gt.float32)).numpy().astype(np.float16)
    for rows in (list(x), [list(row) for row in x]):
        found = operation(rows)
        assert (found.algebra, found.tolist()) == (gt.float16, expected.tolist())


@halves
def test_a_bare_algebra_widens_elements_of_halves(half):
    found = gt.cumsum([Complex(half(1), half(2))] * 2)
    assert (found.algebra, found.numpy().tolist()) == (Complex[gt.float32], [1 + 2j, 2 + 4j])


@halves
def test_every_operand_has_a_say_in_the_scalar(half):
    x, wide = gt.ones(2, half), np.ones(2, np.float32)
    widened = [
        f.huber_loss(x, target=gt.tensor(wide)),
        f.huber_loss(x, wide),
        gt.linalg.solve(gt.eye(2, half), torch.tensor(wide)),
        gt.fold(operator.add, x, initial=wide[0]),
        x ** wide[0],
        gt.fold(operator.add, x, 0, Complex(*wide)).components,
        gt.linspace(x[0], x[1], 3, gt.float32),
        x * gt.ones(2, gt.int16),
    ]
    assert [t.algebra for t in widened] == [gt.float32] * len(widened)
    own, theirs = np.ones(2, half), torch.from_dlpack(x)
    kept = [x * own, x @ theirs, f.huber_loss(x, own), f.huber_loss(x, x, delta=gt.tensor(wide[0]))]
    assert [t.algebra for t in kept] == [half] * len(kept)


@halves
@pytest.mark.parametrize("algebra", [gt.algebras.Real, Quaternion])
def test_rank_allows_for_rounded_entries(algebra, half):
    gt.random.seed(0)
    u = gt.random.normal((6, 2), algebra[half])
    assert gt.linalg.matrix_rank(u @ u.H).item() == 2
    assert gt.linalg.matrix_rank(u @ u.H, 0).item() == 6
    assert gt.linalg.matrix_rank(gt.eye(160, algebra[half])).item() == 160


def test_a_rounded_rotor_of_five_generators_has_a_logarithm():
    gt.random.seed(0)
    bivectors = grade(gt.random.normal(8, Clifford(4, 1)[gt.bfloat16]), 2) / 3
    rotors = gt.exp(bivectors)
    np.testing.assert_allclose(gt.log(rotors).numpy(), bivectors.numpy(), atol=0.03)
    with pytest.raises(ValueError, match="takes a rotor"):
        gt.log(rotors + grade(gt.random.normal(8, rotors.algebra), 1))


def test_a_multiple_of_a_row_is_added_before_rounding():
    a = gt.tensor([[60_000], [-60_000]], gt.float16)
    assert gt.linalg.add_row(a, 0, 1, 2).tolist() == [[-60_000], [-60_000]]


def test_a_range_between_halves_is_a_leaf():
    start, stop = gt.tensor([-60_000, 60_000], gt.float16)
    t = gt.linspace(start, stop, 5, requires_grad=True)
    t.backward(gt.ones(5))
    assert (t.algebra, t.tolist()) == (gt.float16, [-60_000, -30_000, 0, 30_000, 60_000])
    assert t.grad.tolist() == [1] * 5


@halves
def test_a_width_rounds_up_and_a_midpoint_is_finite(half):
    x = gt.tensor([[-(2.0**-14), 1], [1, 2.5], [0, np.inf], [-np.inf, 0]], Interval[half])
    largest = float(ml_dtypes.finfo(half).max)
    assert (width(x).algebra, midpoint(x).algebra) == (half, half)
    assert width(x).tolist() == [1 + gt.epsilon(x), 1.5, np.inf, np.inf]
    assert midpoint(x).tolist() == [0.5, 1.75, largest, -largest]
