"""Each pass against the plain program, on random ones with views, aliases and writes."""

import numpy as np
import pytest

import gentensor as gt
from gentensor._compile import replay
from gentensor._compile.passes import fused, in_place, optimised, shared, without_dead
from tests.gentensor._compile.twins import check, recordings_of

VIEWS = [
    lambda t: t,
    lambda t: t,
    lambda t: t.T,
    lambda t: t[::-1],
    lambda t: t[1],
    lambda t: t[:, 2:3],
    lambda t: t.reshape(2, 8).T.reshape(4, 4),
    lambda t: t.reshape(16)[2:6],
    lambda t: t.reshape(16)[::5],
    lambda t: t.reshape(2, 2, 4)[1, 0],
]
PARTS = [np.s_[...], np.s_[1:], np.s_[:-1], np.s_[::2], np.s_[:, 1:3], np.s_[::-1]]


def square(t):
    return gt.broadcast_to(t, (4, 4)).copy() if t.shape != (4, 4) else t


def run(plan, *inputs):
    """Whole numbers stay exact, so no order of a sum changes a bit."""
    known = list(inputs)
    for kind, first, second, left, right, part in plan:
        target = known[first % len(known)]
        a, b = VIEWS[left](target), VIEWS[right](known[second % len(known)])
        if kind < 3:
            known.append(square(a + b))
        elif kind == 3:
            known.append(square(gt.maximum(a, 1) - b))
        elif kind == 4:
            known.append(square((a + b).sum(-1)))
        elif kind == 5:
            known += [square(a + b), square(a + b)]
        elif kind == 6:
            target[PARTS[part]] += square(b)[PARTS[part]]
        elif kind == 7:
            target[PARTS[part]] = square(a - b)[PARTS[part]]
        else:
            known.append(gt.minimum(square(a), 2) @ gt.minimum(square(b), 1) % 5)
    return known[-1], known[len(known) // 2]


@pytest.mark.seeds(2)
@pytest.mark.parametrize("improve", [without_dead, shared, fused, in_place, optimised])
def test_random_programs(improve, seed, monkeypatch):
    monkeypatch.setattr(replay, "optimised", improve)
    rng = np.random.default_rng(seed)
    for _ in range(8):
        plan = rng.integers(0, [9, 99, 99, len(VIEWS), len(VIEWS), len(PARTS)], (7, 6))
        plan[rng.random(7) < 0.6, 1] = -1  # A chain gives more to fuse.
        is_aliased = rng.random() < 0.3

        def program(compile, plan=plan.tolist(), is_aliased=is_aliased):  # noqa: B008
            f = compile(run)
            for _ in range(2):
                x, y = (gt.random.integers((4, 4), low=-3, high=4) for _ in range(2))
                yield f(plan, x, x.T if is_aliased else y), x, y

        check(program, tolerance=0)


@pytest.mark.parametrize(
    ("function", "launches"),
    [
        (lambda x: gt.tanh(x * 2 + 1) - x, 1),
        (lambda x: (gt.exp(x) * x).sum(0), 1),
        (lambda x: (gt.sin(x).T + 1).T.reshape(2, 6) * 2, 2),
        (lambda x: (x @ x.T, x + 1)[1], 1),
        (lambda x: x.sum(0)[:2] + x.sum(0)[2:], 2),
    ],
)
def test_what_is_saved(function, launches):
    f, x = gt.compile(function), gt.random.normal((3, 4))
    f(x)
    with gt.profile() as profile:
        found = f(x)
    assert profile.launches <= launches
    np.testing.assert_allclose(found.numpy(), function(x).numpy(), rtol=1e-15)


def test_fusing_maps_changes_no_bit(device):
    def f(x, y):
        return gt.exp(x * y + 0.1) / (y - 3) * x + gt.sqrt(abs(x))

    compiled = gt.compile(f)
    for _ in range(2):
        x, y = gt.random.normal((2, 37), gt.float32, device=device)
        np.testing.assert_array_equal(compiled(x, y).numpy(), f(x, y).numpy())


def test_temporaries_share_memory():
    def f(x):
        for _ in range(20):
            x = x @ x.T
        return x

    compiled = gt.compile(f)
    compiled(gt.eye(64))
    (recording,) = recordings_of(compiled)
    assert sum(recording.forward.arena_bytes.values()) == 2 * 64 * 64 * 8


def test_a_map_writes_over_what_it_is_the_last_to_read():
    def arena_of(f):
        compiled, x = gt.compile(f), gt.random.normal((64, 64))
        for _ in range(2):
            np.testing.assert_allclose(compiled(x).numpy(), f(x).numpy(), rtol=1e-12)
        (recording,) = recordings_of(compiled)
        return sum(recording.forward.arena_bytes.values()) // (64 * 64 * 8)

    assert arena_of(lambda x: gt.tanh(x @ x) @ x) == 1
    assert arena_of(lambda x: gt.tanh((y := x @ x) + y.T) @ x) == 2
    assert arena_of(lambda x: gt.tanh((y := x @ x) + y[0]) @ x) == 2
