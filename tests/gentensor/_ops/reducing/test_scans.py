"""States of folds and scans that are tuples, and `scan` with an initial state."""

import operator
from collections import namedtuple
from fractions import Fraction

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import gentensor as gt
from gentensor.algebras import DoubleDouble, Object, Quaternion, Trivector
from gentensor.kernels.cpu import scan
from gentensor.kernels.cpu.calls import Job
from gentensor.testing import assert_close


def by_loop(step, rows, state):
    found = []
    for row in rows:
        state = step(state, row)
        found.append(state)
    return list(zip(*found, strict=True))


def best_so_far(state, x):
    best, place, count = state
    return gt.maximum(best, x), gt.where(x > best, count, place), count + 1


def test_floats_beside_counts(device, rng):
    x = rng.normal(size=(19, 7)).astype(np.float32)
    t, big = gt.tensor(x, device=device), 2**60
    best, place, count = gt.fold(best_so_far, t, 1, (-np.inf, 0, big))
    assert (best.algebra, place.algebra, count.algebra) == (gt.float32, gt.int64, gt.int64)
    assert best.tolist() == x.max(1).tolist()
    assert (place.tolist(), count.tolist()) == ((x.argmax(1) + big).tolist(), [big + 7] * 19)
    best, _, count = gt.scan(best_so_far, t, -1, (-np.inf, 0, 0))
    assert best.tolist() == np.maximum.accumulate(x, 1).tolist()
    assert count.tolist() == [list(range(1, 8))] * 19


def test_members_of_several_algebras_with_gradients(device, rng):
    State = namedtuple("State", "pose length steps")

    def step(s, q):
        return State(s.pose * q, s.length + abs(s.pose - q) * s.steps, s.steps + 1)

    given = [gt.tensor(rng.normal(size=shape), Quaternion) for shape in ((4, 3, 4), (3, 4))]
    found = []
    for is_scanned in (True, False):
        q, first = leaves = [t.to(device).copy() for t in given]
        q.requires_grad = first.requires_grad = True
        if is_scanned:
            poses, lengths, _ = gt.scan(step, q, initial=State(first, 0, 1))
            assert gt.fold(step, q, 0, State(first, 0, 1)).length.tolist() == lengths[-1].tolist()
        else:
            poses, lengths = map(gt.stack, by_loop(step, q, State(first, 0, 1))[:2])
        (poses.x * lengths).sum().backward()
        found.append([poses, lengths, *(t.grad for t in leaves)])
    for pair in zip(*found, strict=True):
        assert_close(*pair)


def test_derivatives_of_higher_orders(rng):
    def step(state, x):
        a, b, n = state
        return b * x, a + b * b / n, n + 1

    def ours(x):
        return gt.fold(step, x, initial=(x[0], 0.5, 1))[0]

    def theirs(x):
        return by_loop(step, x, (x[0], 0.5, 1))[0][-1]

    x = rng.normal(size=4)
    for _ in range(3):
        ours, theirs = gt.jacobian(ours), torch.func.jacrev(theirs)
        assert_allclose(ours(x).numpy(), theirs(torch.tensor(x)), atol=1e-12)


def test_an_unused_member_hides_its_infinite_slope():
    def total(t):
        return gt.fold(lambda s, x: (s[0] + x, s[1] + gt.sqrt(x)), t, initial=(0, 0))[0]

    assert gt.grad(total)([0.0, 1.0]).tolist() == [1, 1]


def sum_and_count(state, x):
    return state[0] + x, state[1] + 1


@pytest.mark.parametrize("algebra", [gt.float16, DoubleDouble, Trivector, Object(Fraction)])
def test_a_plain_zero_begins_any_sum(algebra):
    t = gt.tensor(np.ones((3, 3), int).tolist(), algebra)
    total, count = gt.fold(sum_and_count, t, 0, (0, 0))
    assert (total.algebra, total.tolist()) == (t.algebra, t.sum(0).tolist())
    totals, counts = gt.scan(sum_and_count, t, initial=(0, 0))
    assert (totals.tolist(), counts[-1].tolist()) == (gt.cumsum(t, 0).tolist(), count.tolist())
    assert np.all(np.array(count.tolist()) == 3)
    for empty in (t[:0], t[..., None][..., :0]):
        assert [x.shape for x in gt.scan(sum_and_count, empty, 0, (0, 0))] == [empty.shape] * 2
        assert [x.shape for x in gt.fold(sum_and_count, empty, 0, (0, 0))] == [empty.shape[1:]] * 2


def test_an_initial_value_is_not_rounded():
    def delay(state, x):
        return x, state[0]

    assert gt.scan(delay, [1, 2], initial=(0.5, 0))[1].tolist() == [0.5, 1]
    assert gt.scan(delay, gt.ones(2, gt.float32), initial=(gt.tensor(0.1), 0))[1][0].item() == 0.1


def test_the_initial_state_is_no_part_of_a_scan():
    assert gt.scan(operator.sub, [1, 2, 3], initial=10).tolist() == [9, 7, 4]
    assert gt.scan(operator.sub, [[1, 2], [3, 4]], 1, [0.5, 1]).tolist() == [[-0.5, -2.5], [-2, -6]]
    assert gt.scan(operator.sub, gt.tensor([1, 2], Object(int)), initial=10).tolist() == [9, 7]
    assert gt.scan(operator.sub, gt.ones((0, 2)), initial=1.0).shape == (0, 2)
    assert gt.grad(lambda s: gt.scan(operator.mul, [2.0, 3.0], initial=s).sum())(1.0).item() == 8


def test_a_tuple_is_data_for_a_function_of_one_state():
    assert gt.fold(operator.add, gt.ones((3, 2)), 0, (10, 20)).tolist() == [13, 23]


def test_a_step_sees_what_has_changed():
    found = []
    for gain in (2.0, 3.0):
        found.append(gt.fold(lambda s, x: (s[0] + gain * x,), [1.0], initial=(0,))[0].item())  # noqa: B023
    assert found == [2, 3]


def test_a_compiled_scan(device):
    @gt.compile
    def f(t, start):
        totals, counts = gt.scan(sum_and_count, t * t, initial=(start, 0))
        return (totals / counts).sum()

    for start in (1.0, 2.0, 3.0):
        t = gt.tensor([1.0, start], device=device, requires_grad=True)
        (value := f(t, start)).backward()
        assert (value.item(), t.grad.tolist()) == (1.5 * (start + 1) + start**2 / 2, [3, start])


def test_a_state_of_the_wrong_form_is_refused():
    with pytest.raises(gt.AlgebraError, match="must return a tuple of 3"):
        gt.fold(sum_and_count, [1.0], initial=(0, 0, 0))
    with pytest.raises(gt.AlgebraError, match="needs a tuple as `initial`"):
        gt.scan(lambda s, x: (s, x), [1.0])


def test_the_threads_share_a_long_cumprod(threads, monkeypatch, rng):
    q = gt.random.unit(200_000, Quaternion)
    q.requires_grad = True
    jobs, found = [], []
    monkeypatch.setattr(scan, "Job", lambda *x, **y: jobs.append(job := Job(*x, **y)) or job)
    for count in (1, 2):
        threads(count)
        q.grad = None
        (path := gt.cumprod(q)).backward(q.detach())
        found.append([path.detach().numpy().tobytes(), q.grad.numpy().tobytes()])
    assert found[0] == found[1]
    assert sum(job.threads == 2 for job in jobs) == 2  # The blocks, each way.


@pytest.mark.parametrize("length", [1024, 1025, 1300])
def test_blocks_give_the_same_bits_on_and_off_the_tape(length, device, rng):
    x = 1 + rng.normal(size=(3, length)) / 100
    off, on = (gt.tensor(x, device=device, requires_grad=flag) for flag in (False, True))
    found = gt.cumprod(off[:, ::-1], 1).tolist()
    assert found == gt.cumprod(on[:, ::-1], 1).tolist()
    assert_allclose(found, np.cumprod(x[:, ::-1], 1), rtol=1e-13)
