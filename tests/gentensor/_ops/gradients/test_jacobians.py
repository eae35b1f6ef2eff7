"""`gt.jvp`, `gt.jacobian` and `gt.hessian`, against `torch.func` and against one row at a time."""

import math
import threading
import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import gentensor as gt
from gentensor import nn
from gentensor.algebras import DoubleDouble, Dual, MaxPlus, Quaternion

pytestmark = pytest.mark.filterwarnings("error::gentensor._compile.compiled.NotCompiledWarning")


def close(found, expected, tolerance=1e-9):
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    assert found.shape == np.shape(expected)
    assert_allclose(found.detach().to("cpu").numpy(), expected, rtol=tolerance, atol=tolerance)


def widened(f, m=gt):
    """With more results than any argument has reals, so that its Jacobian goes forward."""
    return lambda x: m.stack([f(x)] * (math.prod(x.shape) * 4 + 1))


def written(m, x):
    y = x * 2
    y[0] = x[1] * x[2]
    y[1:, 1] += m.sin(x[0, :2])
    return y


SHARED = {
    "map": lambda m, x: m.tanh(x) * x[0],
    "views": lambda m, x: x.T[1:].reshape(-1)[::2] ** 3,
    "writes": written,
    "indices": lambda m, x: x[[2, 0, 2]] * x[[0, 0, 1], [1, 1, 2]],
    "sums": lambda m, x: m.logsumexp(x, 0) * x.mean() + x.sum(1),
    "matmul": lambda m, x: x @ m.sin(x) @ x[0],
    "scan": lambda m, x: m.cumprod(x, 1)[:, 1:] + m.cumsum(x, 0)[:, :2],
    "solve": lambda m, x: m.linalg.solve(x, x[0] ** 2),
    "det": lambda m, x: m.linalg.det(x) * x[0],
    "eigh": lambda m, x: m.linalg.eigh(x @ x.T)[1] ** 2,
    "svd": lambda m, x: m.linalg.svd(x)[1],
}


@pytest.mark.parametrize("name", SHARED)
def test_derivatives_agree_with_torch(name, rng):
    x, v = rng.normal(size=(2, 3, 3))
    ours, theirs = (lambda t, m=m: SHARED[name](m, t) for m in (gt, torch))
    expected = torch.func.jacrev(theirs)(torch.tensor(x))
    close(gt.jacobian(ours)(x), expected)
    close(gt.jacobian(widened(ours))(x)[-1], expected)
    value, tangent = gt.jvp(ours, (x,), (v,))
    close(value, theirs(torch.tensor(x)))
    close(tangent, np.tensordot(expected, v))
    assert (value.requires_grad, tangent.requires_grad) == (False, False)
    second = torch.func.jacrev(torch.func.jacrev(theirs))(torch.tensor(x))
    close(gt.hessian(ours)(x), second, 1e-7)


def row_by_row(f, x):
    shape = f(x).components.shape
    rows = [gt.grad(lambda t, n=n: f(t).components[n])(x) for n in np.ndindex(shape)]
    return gt.stack(rows).components.detach().to("cpu").numpy().reshape(*shape, *x.components.shape)


OVER_ALGEBRAS = {
    "quaternions": (Quaternion, lambda x: gt.cumprod(gt.exp(x) @ x, 0)[[1, 1]]),
    "convolution": (Quaternion, lambda x: gt.conv(x[None], x[..., None], padding=1, stride=2)),
    "inverse": (Quaternion, gt.linalg.inv),
    "dual": (Dual, lambda x: (x * x / x[0]).sum(0)),
    "tropical": (MaxPlus, lambda x: (x @ x).sum(0)),
    "ordering": (gt.float64, lambda x: gt.sort(x) * x.max(0) + gt.var(x)),
}


@pytest.mark.parametrize("name", OVER_ALGEBRAS)
def test_any_algebra_on_any_device(name, device, rng):
    algebra, f = OVER_ALGEBRAS[name]
    x = gt.tensor(rng.normal(size=gt.zeros((2, 2), algebra).components.shape), algebra)
    expected = row_by_row(f, x)
    close(gt.jacobian(f)(x.to(device)), expected)
    close(gt.jacobian(widened(f))(x.to(device))[0], expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5)),
        lambda: (lambda layer: lambda x: layer(x)[0])(nn.LSTM(4, 2)),
        lambda: lambda x: nn.functional.scaled_dot_product_attention(x, x, x),
    ],
    ids=["perceptron", "lstm", "attention"],
)
def test_modules(make, rng):
    f, x = make(), gt.tensor(rng.normal(size=(2, 2, 4)), gt.float32)
    expected = row_by_row(f, x)
    close(gt.jacobian(f)(x), expected, 1e-4)
    with gt.no_grad():
        close(gt.jacobian(f)(x), expected, 1e-4)
        close(gt.jacobian(widened(f))(x)[0], expected, 1e-4)


def torch_hessian(f, argnums=0):
    return torch.func.jacrev(torch.func.jacrev(f, argnums), argnums)


def torch_jvp(f, args, tangents):
    return f(*args), torch.func.jacrev(f)(*args) @ tangents[0]


def test_several_arguments_and_results(rng):
    def f(a, scale, b, *, shift):
        return a * b.sum() * scale, (a.sum() * b**2 + shift,)

    for sizes in (2, 3), (1, 1):
        a, b = (rng.normal(size=n) for n in sizes)
        given = torch.tensor(a), 2.0, torch.tensor(b)
        for ours, theirs in (gt.jacobian, torch.func.jacrev), (gt.hessian, torch_hessian):
            found, outline = torch.utils._pytree.tree_flatten(ours(f, (2, 0))(a, 2.0, b, shift=1))
            expected = theirs(lambda *x: f(*x, shift=1), (2, 0))(*given)
            assert outline == torch.utils._pytree.tree_structure(expected)
            for pair in zip(found, torch.utils._pytree.tree_leaves(expected), strict=True):
                close(*pair)


def physics(tanh, jacobian, jvp, w, x):
    def net(t):
        return tanh(tanh(t @ w) @ w.T)

    def curve(t):
        return net(t[0] * x)

    tangent = jvp(net, (x,), (x * w[:, 0],))[1]
    curvature = jacobian(jacobian(net))(x)
    return (jacobian(curve)(x[:1]) ** 2).sum() + (tangent**2).sum() + (curvature**2).sum()


def test_a_loss_of_derivatives_reaches_the_weights(device, rng):
    w, x = rng.normal(size=(2, 3)), rng.normal(size=2)
    theirs = torch.func.grad(
        lambda *t: physics(torch.tanh, torch.func.jacrev, torch_jvp, *t), (0, 1)
    )
    leaves = [gt.tensor(t, device=device, requires_grad=True) for t in (w, x)]
    loss = physics(gt.tanh, gt.jacobian, gt.jvp, *leaves)
    assert [t.grad for t in leaves] == [None, None]
    loss.backward()
    for leaf, expected in zip(leaves, theirs(torch.tensor(w), torch.tensor(x)), strict=True):
        close(leaf.grad, expected)


def test_a_third_derivative(rng):
    x, ours, theirs = rng.normal(size=2), lambda t: gt.sin(t * t[0]), lambda t: torch.sin(t * t[0])
    for _ in range(3):
        ours, theirs = gt.jacobian(ours), torch.func.jacrev(theirs)
    close(ours(x), theirs(torch.tensor(x)))


def test_compiled_derivatives(device, rng):
    w = gt.tensor(rng.normal(size=(2, 3)), device=device, requires_grad=True)

    def loss(x):
        solved = gt.jacobian(lambda t: gt.linalg.solve(w @ w.T, t[[1, 1]] * t))(x)
        return physics(gt.tanh, gt.jacobian, gt.jvp, w, x) + (solved**2).sum()

    compiled = gt.compile(loss)
    for x in rng.normal(size=(3, 2)):
        found = []
        for f in (compiled, loss):
            w.grad = None
            value = f(gt.tensor(x, device=device))
            value.backward()
            found.append(gt.concat([value[None], w.grad.reshape(-1)]).detach().to("cpu"))
        close(found[0], found[1].numpy())


def test_a_compiled_function_is_differentiated(rng):
    f, x = gt.compile(lambda t: gt.sin(t) * t), gt.tensor(rng.normal(size=3), requires_grad=True)

    def in_a_thread(t):
        found = []
        thread = threading.Thread(target=lambda: found.append(f(t)))
        thread.start()
        thread.join()
        return found[0]

    expected = np.diag((gt.cos(x) * x + gt.sin(x)).detach().numpy())
    for each in (f, in_a_thread) * 3:
        close(gt.jacobian(each)(x), expected)


@pytest.mark.parametrize(
    ("derivative", "most"),
    [
        (lambda f: gt.jacobian(lambda x: f(x)[: len(x) - 1]), 2),
        (gt.jacobian, 4),
        (lambda f: gt.hessian(lambda x: f(x).sum()), 5),
        (gt.hessian, 20),
    ],
    ids=["backward", "forward", "hessian", "hessian of a vector"],
)
def test_launches_do_not_grow_with_the_entries(derivative, most):
    def launches(n, transform):
        w = gt.ones((n, 2 * n), requires_grad=True)
        with gt.profile() as times:
            transform(lambda x: gt.cumsum(gt.tanh(x[::-1] @ w)))(gt.ones(n))
        return times.launches

    gradient = launches(12, lambda f: gt.grad(lambda x: f(x).sum()))
    assert launches(3, derivative) == launches(12, derivative) <= most * gradient


def test_memory_follows_the_jacobian():
    """Neither a row for each result, nor a gradient of the weights for each row, would fit."""
    a, many = gt.eye(300) * 2, gt.ones(30_000)
    a.requires_grad = True
    for f, x in (lambda t: many * t, gt.ones(1)), (lambda t: a @ gt.linalg.solve(a, t), many[:300]):
        gt.jacobian(f)(x)
        tracemalloc.start()
        gt.jacobian(f)(x)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak < 30e6


def test_an_infinite_slope_shows_only_where_it_belongs():
    def f(x):
        root = gt.sqrt(x)
        return gt.concat([root, -root, gt.where(x > 0, gt.log(x), 0)])

    slopes = np.diag([np.inf, 0.25])
    expected = np.concatenate([slopes, -slopes, np.diag([0, 0.25])])
    assert_array_equal(gt.jacobian(f)([0.0, 4.0]).numpy(), expected)
    assert_array_equal(gt.jacobian(gt.sqrt)([0.0, 4.0]).numpy(), slopes)
    assert_array_equal(gt.jvp(f, ([0.0, 4.0],), ([1.0, 1.0],))[1].numpy(), expected.sum(1))
    assert gt.jvp(gt.sqrt, ([0.0, 4.0],), ([0.0, 1.0],))[1].tolist() == [0, 0.25]


def test_empty_shapes_and_constant_results():
    w = gt.ones(4, requires_grad=True)
    assert gt.jacobian(lambda x: x[:0])(gt.ones(3, Quaternion)).shape == (0, 4, 3, 4)
    assert gt.jacobian(lambda x: x.sum() + w)(gt.ones(0)).shape == (4, 0)
    assert gt.hessian(lambda x: (x * x).sum())(gt.ones(0)).shape == (0, 0)
    for n in (1, 2, 5):
        for constant in (w, gt.ones(4), np.ones(4)):
            close(gt.jacobian(lambda x, c=constant: c)(gt.ones(n)), np.zeros((4, n)))
            close(gt.jvp(lambda x, c=constant: c, gt.ones(n), gt.ones(n))[1], np.zeros(4))
        close(gt.hessian(lambda x: x.sum())(gt.ones(n)), np.zeros((n, n)))


@pytest.mark.parametrize("scalar", [gt.float16, gt.bfloat16, DoubleDouble])
def test_halves_and_double_words(scalar):
    def f(x):
        return x * x * x[0]

    x = gt.tensor([3, 2], scalar)
    for found in gt.jacobian(f)(x), gt.jacobian(widened(f))(x)[0]:
        assert found.algebra == x.algebra
        assert found.astype(gt.float64).tolist() == [[27, 0], [4, 12]]
    second = gt.hessian(f)(x).astype(gt.float64)
    assert second.tolist() == [[[18, 0], [0, 0]], [[0, 4], [4, 6]]]


def test_a_function_may_write_to_its_argument_and_change_device(emulator):
    def f(x):
        x *= x.to(emulator).to("cpu")
        return x.to(emulator)

    x = gt.tensor([1.0, 3.0])
    for found in gt.jacobian(f)(x), gt.jacobian(widened(f))(x)[0]:
        assert (found.device, found.tolist(), x.tolist()) == ("cpu", [[2, 0], [0, 6]], [1, 3])


def doubling(backward):
    return gt.custom_gradient(backward)(lambda x: 2 * x)


def test_a_custom_backward_is_batched(device):
    def backward(g, y, x):
        checked = gt.map(lambda t: gt.require(t, t < 5, "too large"), g)
        return gt.linalg.solve(gt.eye(len(x), device=device) / 2, gt.sort(checked[:, None])[:, 0])

    def launches(n):
        with gt.profile() as times:
            found = gt.jacobian(doubling(backward))(gt.ones(n, device=device))
        close(found, 2 * np.eye(n))
        return times.launches

    assert launches(6) < 4 * launches(1)
    compiled = gt.compile(gt.jacobian(doubling(backward)))
    for _ in range(3):
        close(compiled(gt.ones(3, device=device)), 2 * np.eye(3))
    with pytest.raises(ValueError, match="too large"):
        gt.jacobian(lambda x: 9 * doubling(backward)(x))(gt.ones(2, device=device)).tolist()


@pytest.mark.parametrize(
    ("backward", "fault"),
    [
        (lambda g, y, x: 2 * g.detach().numpy(), "takes the cotangent off the tape"),
        (lambda g, y, x: 2 * gt.clip(g, -1, 1), "is not linear in the cotangent"),
    ],
)
def test_a_backward_that_cannot_be_transposed(backward, fault):
    f, x = doubling(backward), gt.ones(2)
    close(gt.jacobian(widened(f))(x)[1], 2 * np.eye(2))
    with pytest.raises(ValueError, match=fault):
        gt.jvp(f, x, x)


def test_a_linear_backward_is_transposed():
    x = gt.tensor([1.0, 2.0], gt.float16)
    assert gt.jvp(doubling(lambda g, y, x: g * y), x, x)[1].tolist() == [2, 8]
    assert gt.jvp(doubling(lambda g, y, x: gt.zeros_like(x)), x, x)[1].tolist() == [0, 0]


def test_a_kept_cotangent_has_no_values():
    kept = []
    gt.jacobian(doubling(lambda g, y, x: kept.append(g) or g))(gt.ones(2))
    with pytest.raises(gt.TraceError, match="must not keep it"):
        kept[0].tolist()


def test_bad_input_is_refused():
    with pytest.raises(gt.AlgebraError, match="int64 is exact"):
        gt.jacobian(gt.argmax)([1.0, 2.0])
    with pytest.raises(gt.AlgebraError, match="int64 is exact"):
        gt.jvp(gt.sin, ([1, 2],), ([1, 2],))
    with pytest.raises(TypeError, match="argnums=1 must pick"):
        gt.hessian(gt.sin, 1)(1.0)
    with pytest.raises(TypeError, match="a tangent for each, got 1 and 2"):
        gt.jvp(gt.sin, (1.0,), (1.0, 2.0))
    with pytest.raises(TypeError, match="as a tuple"):
        gt.jvp(gt.sin, 1.0, 1.0)
    with pytest.raises(gt.ShapeError, match="a tangent must have its tensor's shape"):
        gt.jvp(gt.sin, gt.ones(2), gt.ones(3))
