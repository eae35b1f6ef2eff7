"""Ctrl-C during kernels that would take hours, and other signals during ones that finish."""

import ctypes
import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager

import numba
import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.kernels.cpu import calls, interrupts, ordering, pool
from gentensor.kernels.runtime.device import plan
from tests import ROOT

PATIENCE = 60
"""The seconds after which a process counts as hung."""

# A shell starts a background job with SIGINT ignored, so the program sets Python's usual handler.
# It says "begun" from the native call itself, so that the signal cannot come too early.
ENDLESS = """
import signal, sys
import numpy as np
import gentensor as gt
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.kernels.cpu import pool

signal.signal(signal.SIGINT, signal.default_int_handler)
gt.set_num_threads(int(sys.argv[1]))

class Leaky(gt.Algebra):
    value: gt.Scalar
    zero, one = (0,), (1,)

    def __add__(self, other):
        return Leaky(self.value / 2 + other.value)

    def __mul__(self, other):
        return Leaky(self.value * other.value)

def ones(*shape, algebra=gt.float64):
    return gt.broadcast_to(gt.ones((), algebra), shape)

def remainders(x):
    return sum(1e300 % (x + k) for k in range(2, 42))

share = pool.share
def announce(*arguments):
    pool.share = share
    print("begun", flush=True)
    share(*arguments)

for line in sys.stdin:
    work = eval(f"lambda n: {line}")
    before = work(300).numpy().tobytes()
    pool.share = announce
    try:
        work(10**13)
    except KeyboardInterrupt:
        print("same" if work(300).numpy().tobytes() == before else "different", flush=True)
"""

WORK = {
    "fold": "gt.fold(lambda a, b: a / 2 + b, ones(n))",
    "folds side by side": "gt.fold(lambda a, b: a / 2 + b, ones(n, 70), 0)",
    "scan": "gt.scan(lambda a, b: remainders(a % b), ones(min(n, 10**8)))",
    "map": "gt.map(remainders, ones(min(n, 10**8)))",
    "sum": "ones(n, min(n, 10**5)).sum()",
    "sum from left to right": "ones(n, algebra=Leaky).sum()",
    "ordered product": "gt.prod(ones(n, algebra=Quaternion))",
    "dot product": "ones(n) @ ones(n)",
    "deep product": "ones(40, n, algebra=Quaternion) @ ones(n, 40, algebra=Quaternion)",
    "product from left to right": "ones(40, n, algebra=Leaky) @ ones(n, 40, algebra=Leaky)",
    "convolution": "gt.conv(ones(1, n + 99, 2), ones(n, 2, 9))",
}


# One element of each map would take days. The program also waits for the map's threads to end.
ENDLESS_IN_NUMBA = """
import signal, sys, threading, time
import numba
import gentensor as gt

signal.signal(signal.SIGINT, signal.default_int_handler)
gt.set_num_threads(int(sys.argv[1]))

@numba.njit
def wander(x, n):
    for _ in range(n):
        x = 3.9 * x * (1 - x)
    return x

def for_loop(x, n):
    for _ in range(n):
        x = 3.9 * x * (1 - x)
    return x

def while_loop(x, n):
    while n > 0:
        x, n = 3.9 * x * (1 - x), n - 1
    return x

def short_loops_in_calls(x, n):
    for _ in range(min(n, 10**6)):
        x = wander(x, min(n, 10**6))
    return x

@numba.njit
def descend(x, n):
    if n == 0:
        return 3.9 * x * (1 - x)
    return descend(descend(x, n - 1), n - 1)

def recursion(x, n):
    return descend(x, min(n, 60))

start = threading.Thread.start
def announce(thread):
    threading.Thread.start = start
    start(thread)
    print("begun", flush=True)

for line in sys.stdin:
    f, x = eval(line), gt.tensor([0.3] * 200)
    before = gt.map(f, x, 3, compiler="numba").tolist()
    threading.Thread.start = announce
    try:
        gt.map(f, x, 10**15, compiler="numba")
    except KeyboardInterrupt:
        while any(thread.name == "gentensor-numba" for thread in threading.enumerate()):
            time.sleep(0.01)
        after = gt.map(f, x, 3, compiler="numba").tolist()
        print("same" if after == before == [f(0.3, 3)] * 200 else "different", flush=True)
"""


@contextmanager
def running(program, threads):
    with subprocess.Popen(
        [sys.executable, "-c", program, str(threads)],
        cwd=ROOT,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module", params=[1, 3])
def kernel_process(request):
    with running(ENDLESS, request.param) as process:
        yield process


@pytest.fixture(scope="module")
def numba_process():
    with running(ENDLESS_IN_NUMBA, 2) as process:
        yield process


def next_line(process, seconds):
    is_ready = select.select([process.stdout], [], [], seconds)[0]
    return process.stdout.readline() if is_ready else None


def check_ctrl_c(process, work):
    process.stdin.write(f"{work}\n".encode())
    assert next_line(process, PATIENCE) == b"begun\n"
    assert next_line(process, 0.2) is None
    process.send_signal(signal.SIGINT)
    assert next_line(process, PATIENCE) == b"same\n"


@pytest.mark.parametrize("name", WORK)
def test_ctrl_c_stops_a_kernel_and_the_next_is_right(name, kernel_process):
    check_ctrl_c(kernel_process, WORK[name])


@pytest.mark.parametrize("name", ["for_loop", "while_loop", "short_loops_in_calls", "recursion"])
def test_ctrl_c_stops_a_numba_map_and_all_its_threads(name, numba_process):
    check_ctrl_c(numba_process, name)


def test_an_error_in_a_numba_map_stops_its_other_threads(threads):
    def fails_or_never_ends(x):
        if x > 1:
            raise ValueError("too large")
        while x < 1:
            x = 3.9 * x * (1 - x)
        return x

    threads(2)
    with pytest.raises(ValueError, match="too large"):
        gt.map(fails_or_never_ends, gt.tensor([0.3] * 64 + [2.0]), compiler="numba")
    for thread in threading.enumerate():
        if thread.name == "gentensor-numba":
            thread.join(PATIENCE)
            assert not thread.is_alive()


def test_a_numba_map_may_call_loops_from_numbas_own_threads():
    @numba.njit
    def halvings(n):
        count = 0
        while n > 1:
            n, count = n // 2, count + 1
        return count

    @numba.njit(parallel=True)
    def total(n):
        found = 0
        for k in numba.prange(1, n):
            found += halvings(np.int64(k))
        return found

    expected = sum(k.bit_length() - 1 for k in range(1, 100))
    assert gt.map(total, gt.tensor([100]), compiler="numba").tolist() == [expected]


def test_loops_of_every_kind_keep_their_values_in_a_numba_map():
    @numba.njit
    def squares(n):
        for k in range(n):
            yield k * k

    def mixed(n):
        values = np.array([k + 1 for k in range(n, 0, -1)])
        found = 0
        for place, value in enumerate(values):
            for square in squares(value):
                found += place * square
        for value in values:
            try:
                if value == 3:
                    raise ValueError
                found += value
            except Exception:
                continue
        for step in (2, 3):
            found *= step
            break
        return found

    found = gt.map(mixed, gt.arange(1, 6), compiler="numba")
    assert found.tolist() == [mixed(n) for n in range(1, 6)]


def test_a_gradient_is_refused_after_ctrl_c_left_its_operand_half_written(monkeypatch):
    x, weights = gt.ones(4, requires_grad=True), gt.ones(4)
    loss = (x * weights).sum()

    def interrupted(job, addresses):
        ctypes.memset(addresses[-1], 0, 16)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(calls.Job, "run", interrupted)
        with pytest.raises(KeyboardInterrupt):
            weights[...] = 7
    with pytest.raises(RuntimeError, match="in place"):
        loss.backward()


@pytest.fixture
def make_all_calls_long(monkeypatch):
    def make():
        monkeypatch.setattr(calls, "MOST_UNBROKEN", 0)
        plan.cache_clear()

    yield make
    plan.cache_clear()


def every_primitive():
    q = gt.tensor(np.random.default_rng(0).normal(size=(130, 301, 4)), Quaternion)
    found = q @ q.T, q * q, q.sum(), q.sum(0), gt.cumsum(q, 1), gt.fold(lambda a, b: a / 2 + b, q)
    return [t.numpy().tobytes() for t in found]


def test_a_call_that_can_be_stopped_gives_the_same_bits(monkeypatch, threads, make_all_calls_long):
    threads(2)
    expected, handed_over = every_primitive(), []

    def counted(work, stop):
        handed_over.append(work)
        interrupts.run_interruptibly(work, stop)

    make_all_calls_long()
    monkeypatch.setattr(calls, "run_interruptibly", counted)
    assert every_primitive() == expected
    assert len(handed_over) >= 4


def test_a_handler_that_returns_may_multiply_during_a_product(
    monkeypatch, rng, threads, make_all_calls_long
):
    threads(1)
    a, b = rng.integers(-9, 9, (2, 300, 300)).astype(float)
    share, scratches, handled, inner = pool.share, [], threading.Event(), []

    def signalled(kernel, plan, arrays, *rest):
        scratches.append(arrays[-8:])  # The last address.
        if len(scratches) == 1:
            os.kill(os.getpid(), signal.SIGUSR1)
            assert handled.wait(PATIENCE)
        share(kernel, plan, arrays, *rest)

    def handler(*_):
        inner.append(gt.asarray(b) @ gt.asarray(a))
        handled.set()

    gt.asarray(a) @ gt.asarray(b)
    make_all_calls_long()
    monkeypatch.setattr(pool, "share", signalled)
    previous = signal.signal(signal.SIGUSR1, handler)
    try:
        outer = gt.asarray(a) @ gt.asarray(b)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    np.testing.assert_array_equal(outer.numpy(), a @ b)
    np.testing.assert_array_equal(inner[0].numpy(), b @ a)
    assert len(set(scratches)) == len(scratches) == 2


def test_an_error_on_the_other_thread_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        interrupts.run_interruptibly(lambda: 1 // 0, lambda: None)


def test_a_large_operand_is_searched_for_nan_in_pieces(monkeypatch, rng):
    monkeypatch.setattr(ordering, "_MOST_AT_ONCE", 100)
    a, b = rng.normal(size=(2, 67, 67))
    a[-1, -2] = np.nan
    found = gt.tensor(a, MaxPlus) @ gt.tensor(b, MaxPlus)
    np.testing.assert_array_equal(found.numpy(), (a[:, :, None] + b).max(1))
