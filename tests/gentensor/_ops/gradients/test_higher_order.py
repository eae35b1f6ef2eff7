"""`gt.grad`, second derivatives, custom gradients, the profile and the graph."""

import gc
import re
import threading
import tracemalloc

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.nn.functional import mse_loss
from gentensor.testing import assert_close, gradcheck


def test_grad_nests():
    def f(x):
        return gt.sin(x) * x**2

    x = torch.tensor(0.7, dtype=torch.float64, requires_grad=True)
    y = torch.sin(x) * x**2
    for _ in range(4):
        f, (y,) = gt.grad(f), torch.autograd.grad(y, x, create_graph=True)
        assert_close(f(0.7), y.item())
        assert not f(0.7).requires_grad


def test_an_inner_gradient_is_by_its_own_argument_alone():
    assert gt.grad(lambda x: x * gt.grad(lambda y: x + y)(x))(3.0).item() == 1
    assert gt.grad(lambda x: gt.grad(lambda y: x * y * y)(2.0))(3.0).item() == 4
    w = gt.tensor(5.0, requires_grad=True)
    by_x, by_unused = gt.grad(lambda x, unused: w * x * x, (0, 1))(3, [1.0])
    assert (by_x.item(), by_unused.tolist(), w.grad) == (30, [0], None)
    by_x.backward()
    assert w.grad.item() == 6
    with gt.no_grad():
        assert gt.grad(lambda x: x)(w).item() == 1


def overwritten(t):
    result = t * t
    result[0] = t[1] * t[0]
    result[:, [1, 1]] *= t
    return result


LOSSES = {
    "matmul": lambda t: gt.matmul(t, t, fast=True),
    "conv": lambda t: gt.conv(t[None], t[..., None], padding=1),
    "action": lambda t: gt.matmul(
        gt.asarray(t.components[..., 1:], gt.algebras.Trivector), t, product=lambda v, q: q * v
    ),
    "tropical": lambda t: (gt.asarray(t.w, MaxPlus) @ gt.asarray(t.x, MaxPlus)).components,
    "elementary": lambda t: gt.exp(t * [1, 0] + 0.3) / t[0, 0],
    "scan": lambda t: gt.cumprod(t),
    "extremes": lambda t: gt.max(t.w * t.x, 0),
    "indexing": lambda t: t[[0, 0, 1]] * t[0],
    "assignment": overwritten,
    "inverse": gt.linalg.inv,
    "qr": lambda t: gt.linalg.qr(t)[1][0],
    "singular values": lambda t: gt.linalg.svd(t)[1][0],
    "determinant": lambda t: gt.linalg.det(t.w),
}


@pytest.mark.parametrize("name", LOSSES)
def test_second_derivatives(name, rng):
    gradient = gt.grad(lambda t: gt.abs2(LOSSES[name](t)).sum())
    assert gradcheck(gradient, gt.random.normal((2, 2), Quaternion))


def test_backward_can_be_recorded_and_kept(device):
    x = gt.tensor(3.0, device=device, requires_grad=True)
    y = x * x
    y.retain_grad()
    y.retain_grad()
    (y * x).backward(create_graph=True)
    slope, x.grad = x.grad, None
    assert (slope.item(), y.grad.item()) == (27, 3)
    slope.backward()
    assert x.grad.item() == 18


def test_custom_gradients(device):
    @gt.custom_gradient(lambda g, y, x, rate: (g * y * rate, None))
    def growth(x, rate):
        return gt.tensor(np.exp(rate * x.numpy()), device=device)

    x = gt.tensor(0.5, device=device)
    assert_close(gt.grad(gt.grad(growth))(x, 2), 4 * np.e)
    pair = gt.custom_gradient(lambda g, y, x: g[0] + 10 * g[1])(lambda x: (x, x))
    assert gt.grad(lambda x: pair(x)[1])(x).item() == 10
    with pytest.raises(gt.ShapeError, match="its tensor's shape"):
        gt.grad(gt.custom_gradient(lambda g, y, x: g[None])(abs))(x)


def test_a_training_loop_holds_no_memory_even_without_the_collector():
    layer, x = (
        gt.nn.Linear(100, 100, algebra=Quaternion),
        gt.random.normal((100, 100), Quaternion[gt.float32]),
    )
    optimizer, sizes = gt.optim.Adam(layer.parameters()), []
    gc.disable()
    try:
        for step in range(24):
            tracemalloc.start() if step == 3 else None
            optimizer.zero_grad()
            mse_loss(gt.cumsum(layer(x), 0), x).backward()
            gt.cumsum(layer(x), 0)  # A result that never goes backward is freed too.
            optimizer.step()
            sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
        gc.enable()
    assert sizes[-1] - sizes[5] < x.components.size * 4


def test_profile(device):
    x = gt.ones((3, 3), Quaternion, device=device, requires_grad=True)
    with gt.profile() as times:
        gt.var(x @ x @ x * x).backward()
        elsewhere = threading.Thread(target=gt.exp, args=[x.w])
        elsewhere.start()
        elsewhere.join()
    x @ x
    rows = times.operations
    assert [rows[name].calls for name in ("matmul", "mul", "var", "gradient of matmul")] == [
        2,
        1,
        1,
        2,
    ]
    assert min(rows["matmul"].kernel, rows["matmul"].overhead) > 0
    assert "exp" not in rows
    assert re.search(r"\nmatmul +2 ", str(times))


def test_graph_quotes_its_names():
    def f(x):
        return x * x

    f.__name__ = 'a"b\\\n'
    x = gt.ones(2, Quaternion, requires_grad=True)
    text = gt.graph((gt.map(f, x) + x).sum())
    labels = dict(re.findall(r'(n\d+) \[label="(.*)", shape', text))
    edges = {(labels[a], labels[b]) for a, b in re.findall(r"(n\d+) -> (n\d+)", text)}
    leaf, quoted = "Quaternion[float64] (2,)", r"a\"b\\\n"
    assert {(leaf, quoted), (quoted, "add"), (leaf, "add"), ("add", "sum")} < edges


def test_writes_reach_neither_arguments_nor_shared_cotangents():
    def zeroing(x):
        x[0] = 0
        return (x * x).sum()

    def scaling(cotangent, result, x):
        cotangent *= 7
        return cotangent

    data, f = np.array([1.0, 2.0]), gt.custom_gradient(scaling)(lambda x: x)
    assert (gt.grad(zeroing)(data).tolist(), data.tolist()) == ([0, 4], [1, 2])
    assert gt.grad(lambda x: x * 1 + f(x))(1.0).item() == 8
    y = gt.full(2, gt.tensor(1.0, requires_grad=True))
    y.retain_grad()
    y *= 3
    y.sum().backward()
    assert y.grad.tolist() == [1, 1]
