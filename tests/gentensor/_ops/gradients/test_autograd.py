import math
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Complex, DoubleFloat, Dual, MaxPlus, Quaternion
from gentensor.nn.functional import relu
from gentensor.testing import assert_close, gradcheck


def leaf(data, algebra=None, device=None):
    return gt.tensor(data, algebra, device=device, requires_grad=True)


def test_gradient_at_zero(device):
    for size, expected in ((gt.abs2, [2, 4, 4, 8]), (gt.abs, [0.2, 0.4, 0.4, 0.8])):
        q = leaf([[0, 0, 0, 0], [1, 2, 2, 4]], Quaternion, device)
        size(q).sum().backward()
        assert_close(q.grad, [[0, 0, 0, 0], expected])
    x = leaf([0.0, -2.0, 3.0], device=device)
    (abs(x) + relu(x)).sum().backward()
    assert x.grad.tolist() == [0, -1, 2]


def test_order_in_gradients(device):
    a, b = leaf([1, 2, 0, 0], Quaternion, device), leaf([0, 0, 3, 1], Quaternion, device)
    (a * b).backward([1, 0, 1, 0])
    assert (a.grad.item(), b.grad.item()) == (Quaternion(3, -1, -3, -1), Quaternion(1, -2, 1, -2))


def test_complex_gradients_follow_pytorch(device):
    z = leaf(2 - 2j, device=device)
    gt.abs2(z - (1 + 1j)).backward()
    assert z.grad.item() == Complex(2, -6)


def test_dual_gradients_are_not_products_with_a_conjugate(device):
    a = leaf([1, 2], Dual, device)
    (a * Dual(3, 5)).backward([1, 1])
    assert a.grad.item() == Dual(8, 3)


def test_a_double_float_is_differentiated_as_a_real(device):
    x, y = leaf("0.1", DoubleFloat, device), leaf(3, DoubleFloat, device)
    (x + y + x * y).backward()
    assert (x.grad.item(), y.grad.item()) == (4, DoubleFloat("0.1") + 1)


def test_cotangents_add_as_reals(device):
    m = leaf([1.0], MaxPlus, device)
    (m * m * m).sum().backward()
    m.sum().backward()
    assert m.grad.tolist() == [MaxPlus(4)]


@pytest.mark.parametrize("fused", [False, True])
def test_where_passes_no_nan_from_its_unused_arm(fused, device):
    def safe(x):
        return gt.where(x > 0, gt.sqrt(x) + 1 / x, x)

    x = leaf([-1.0, 0.0, 4.0], device=device)
    (gt.map(safe, x) if fused else safe(x)).sum().backward()
    assert x.grad.tolist() == [1, 1, 0.25 - 1 / 16]


def test_a_nan_that_is_used_stays(device):
    x = leaf([-1.0], device=device)
    gt.sqrt(x).sum().backward()
    assert math.isnan(x.grad.item())


def test_gradients_keep_their_tensors_scalar_and_device(device):
    x, y = leaf([1, 2], gt.float32), leaf([3, 4], gt.float64, device)
    (x.to(device) * y).sum().backward()
    assert (x.grad.tolist(), x.grad.algebra, x.grad.device) == ([3, 4], gt.float32, "cpu")


def test_gradients_share_no_memory():
    a, b, seed = leaf([1.0]), leaf([2.0]), gt.tensor([5.0])
    (a + b).backward(seed)
    a.grad *= 2
    assert (a.grad.item(), b.grad.item(), seed.item()) == (10, 5, 5)


def test_several_results_of_one_map(device, rng):
    def both(q):
        square, size = gt.map(lambda x: (x * x, abs(x)), q)
        return square, size * size, gt.map(lambda x: (x * x, abs(x)), q)[1]

    assert gradcheck(both, gt.tensor(rng.normal(size=(2, 4)), Quaternion, device=device))


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.__imul__(2),
        lambda x: x.__setitem__(0, 5),
        lambda x: x.T[0].components.__iadd__(1),
        lambda x: x.detach().w.__isub__(1),
    ],
)
@pytest.mark.parametrize(
    "operation",
    [lambda x, w: x * w, lambda x, w: x @ w, lambda x, w: gt.conv(x[None], w[None])],
)
def test_changing_a_saved_tensor_is_an_error_at_backward(operation, change):
    x, w = gt.ones((2, 2), Quaternion), gt.ones((2, 2), Quaternion, requires_grad=True)
    loss = gt.abs2(operation(x, w)).sum()
    change(x)
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()
    assert w.grad is None


def test_changing_shared_numpy_memory_through_another_tensor_is_noticed():
    array = np.ones(3)
    w = gt.ones(3, requires_grad=True)
    loss = (gt.asarray(array) * w).sum()
    alias = gt.asarray(array[1:])
    alias += 1
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_an_optimiser_step_counts_as_a_change():
    w = leaf([2.0])
    loss = (w * w).sum()
    loss.backward(retain_graph=True)
    gt.optim.Adam([w]).step()
    with pytest.raises(RuntimeError, match="changed in place"):
        loss.backward()


def test_changing_what_was_not_saved_is_fine():
    x, w = gt.ones(2), leaf([1.0, 2.0])
    loss = (x + w).sum()
    x *= 3
    loss.backward()
    assert w.grad.tolist() == [1, 1]


def test_writes_are_differentiated(device, rng):
    def overwrite(a, b):
        y = a * b
        row = y[0]
        y *= a
        y[1:, ::2] = b[0, 0]
        y.T[1].x[...] += a.w[:, 0]
        blank = gt.zeros((3, 3), Quaternion, device=device)
        blank[2] = row
        return y + blank

    a, b = (gt.tensor(rng.normal(size=(3, 3, 4)), Quaternion, device=device) for _ in range(2))
    assert gradcheck(overwrite, a, b)


def test_a_leaf_changes_only_without_gradients():
    w = leaf([1.0])
    with pytest.raises(RuntimeError, match="no_grad"):
        w[0] += 1
    with pytest.raises(ValueError, match="read-only"):
        w.numpy()[0] = 5
    with gt.no_grad():
        w -= 3
    assert (w.item(), w.requires_grad) == (-2, True)


def test_no_grad_belongs_to_its_thread():
    w, seen = leaf(1.0), []
    with gt.no_grad():
        thread = threading.Thread(target=lambda: seen.append((w * 2).requires_grad))
        thread.start()
        thread.join()
        seen.append((w * 2).requires_grad)
    assert seen == [True, False]
    assert not (w.detach() * 2).requires_grad


def test_a_long_chain():
    x = y = leaf(1.0)
    for _ in range(100_000):
        y = -y
    y.backward()
    assert x.grad.item() == 1


def test_what_backward_needs():
    with pytest.raises(gt.ShapeError, match="one real number"):
        leaf(1j).backward()
    with pytest.raises(gt.ShapeError, match="shape"):
        leaf([1.0, 2.0]).backward([1.0])
    with pytest.raises(RuntimeError, match="requires_grad"):
        gt.ones(()).backward()


def test_backward_frees_what_was_saved():
    w = leaf([2.0])
    view, hidden = w[::-1], w * 3
    kept, loss = weakref.ref(hidden), (hidden * hidden).sum()
    del hidden
    loss.backward(retain_graph=True)
    assert kept() is not None
    loss.backward()
    assert (kept(), w.grad.item()) == (None, 72)
    with pytest.raises(RuntimeError, match="retain_graph=True"):
        loss.backward()
    for _ in range(2):  # A view saves nothing, so it serves again.
        view.sum().backward()
    assert w.grad.item() == 74


def test_threads_add_to_one_gradient():
    w = leaf(np.ones(50_000))
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: w.sum().backward(), range(200)))
    assert (w.grad.numpy() == 200).all()


def test_a_view_taken_without_gradients_cannot_change_the_tape():
    y = leaf([1.0, 2.0]) * 2
    view = gt.no_grad(lambda: y[:1])()
    assert not view[0].requires_grad
    with pytest.raises(RuntimeError, match="view taken under"):
        view[0] = 5


def test_writing_into_memory_that_runs_backward():
    base, w = gt.asarray(np.zeros((2, 3))[::-1]), leaf([1.0, 2.0])
    base[...] = w[1]
    base[::-1].reshape(-1)[:2] = w[0]
    base.sum().backward()
    assert w.grad.tolist() == [2, 4]


def test_lists_of_tensors_keep_gradients_scalar_and_device(device):
    x = gt.tensor([1, 2], gt.float32, device=device, requires_grad=True)
    total = gt.sum([[x[0] * 2, x[1]], [x[1], 5.0]])
    total.backward()
    assert (total.item(), total.algebra, total.device) == (11, gt.float32, x.device)
    assert x.grad.tolist() == [2, 2]
    assert not gt.tensor([x, x]).requires_grad


def test_no_gradient_shares_memory_with_anything():
    a, b, c, d = (gt.zeros(3, requires_grad=True) for _ in range(4))
    seed, kept = gt.ones(3), gt.ones(3)
    constant = gt.custom_gradient(lambda *_: kept)(lambda x: x)
    ((a + b) * 2 + c + constant(d)).backward(seed)
    arrays = [t.numpy() for t in (seed, kept, a.grad, b.grad, c.grad, d.grad)]
    assert not any(np.shares_memory(x, y) for n, x in enumerate(arrays) for y in arrays[:n])
