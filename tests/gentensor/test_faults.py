"""Threads, processes and requests that cannot be met."""

import multiprocessing
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gentensor as gt
from gentensor.algebras import Octonion, Quaternion
from tests import ROOT

ALL_AT_ONCE = """
import sys, threading
from concurrent.futures import ThreadPoolExecutor
import gentensor as gt

sys.setswitchinterval(1e-5)
together = threading.Barrier(8)

def work(_):
    together.wait()
    x = gt.ones((70, 70), gt.algebras.Clifford(1, 1)[gt.float32])
    return x @ x + x * x

with ThreadPoolExecutor(8) as threads:
    print(float(sum(threads.map(work, range(8))).sum().numpy()[0]))
"""


def python(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )


def test_eight_threads_compile_the_same_kernels(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with python(ALL_AT_ONCE) as process:
        assert process.communicate(timeout=200)[0] == f"{8 * 70 * 70 * 71.0}\n"


def test_a_spawned_process():
    q = gt.tensor(np.arange(4e4).reshape(100, 100, 4), Quaternion)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(gt.matmul, (q, q)).get(200).tolist() == (q @ q).tolist()


def scaled(n):
    return gt.map(lambda x: x * (n + 0.123), gt.ones(1)).item()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_while_another_thread_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with ThreadPoolExecutor(1) as thread:
        busy = thread.map(scaled, range(20))
        for n in range(100, 104):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                assert pool.apply_async(scaled, (n,)).get(60) == n + 0.123
        assert list(busy) == [n + 0.123 for n in range(20)]


FORK_DURING = """
import importlib.abc, os, signal, sys, threading, time
import gentensor as gt
from gentensor.kernels.scalar.graph import Graph

reached = threading.Event()

def pause():
    if threading.current_thread() is not threading.main_thread() and not reached.is_set():
        reached.set()
        time.sleep(0.3)

class PauseAnImport(importlib.abc.MetaPathFinder):
    def find_spec(self, name, path, target=None):
        if name == "gentensor.kernels.cpu.device":
            spec = importlib.machinery.PathFinder.find_spec(name, path)
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (pause(), run(module))
            return spec

def pause_properties():
    for member in vars(Graph).values():
        if hasattr(member, "func"):
            paused = lambda graph, func=member.func: (pause(), func(graph))[1]
            paused.__name__, member.func = member.func.__name__, paused

if sys.argv[1] == "import":
    sys.meta_path.insert(0, PauseAnImport())
elif sys.argv[1] == "property":
    pause_properties()

def work():
    gt.map(lambda x: x * 3, gt.ones(1))
    if sys.argv[1] == "llvm":  # As when a library is unloaded.
        from llvmlite.binding import ffi
        with ffi.lib._lock:
            pause()

threading.Thread(target=work).start()
assert reached.wait(60)
if os.fork() == 0:
    signal.alarm(60)
    print(gt.map(lambda x: x * 5, gt.ones(1)).item(), flush=True)
    os._exit(0)
os.wait()
"""


@pytest.mark.parametrize("moment", ["import", "property", "llvm"])
def test_a_fork_leaves_no_lock_shut(moment):
    with python(FORK_DURING, moment) as process:
        assert process.communicate(timeout=200)[0] == "5.0\n"


def test_no_grad_and_profiles_belong_to_their_thread():
    x, results = gt.ones(3, requires_grad=True), []
    with gt.no_grad(), gt.profile() as times:
        other = threading.Thread(target=lambda: results.append(x * x))
        other.start(), other.join()
        results.append(x + x)
    assert [y.requires_grad for y in results] == [True, False]
    assert [*times.operations] == ["add"]


@pytest.mark.parametrize("side", [10**7, 10**10])
@pytest.mark.parametrize(
    "work",
    [
        lambda v: gt.zeros((len(v), len(v)), Quaternion),
        lambda v: gt.eye(len(v)),
        lambda v: gt.random.normal((len(v), len(v)), Quaternion),
        lambda v: v[:, None] * v,
        lambda v: v[:, None] @ v[None],
        lambda v: gt.tile(v[:1, None], (len(v), len(v))),
    ],
)
def test_too_much_memory(work, side):
    with pytest.raises(MemoryError):
        work(gt.broadcast_to(gt.ones(1, Quaternion), (side,)))


def test_limits_are_named():
    x = gt.ones((1,) * 62, Quaternion)
    assert (x @ x * x).components.sum().item() == 1
    for beyond in (lambda: gt.ones((1,) * 64), lambda: x[None, None], lambda: x.reshape((1,) * 70)):
        with pytest.raises(gt.ShapeError, match="at most 63 axes"):
            beyond()
    with pytest.raises(gt.AlgebraError, match="at most 256"):
        gt.ones(1, Octonion[Octonion[Octonion]])

    def endless(q):
        for _ in range(10**9):
            q = q * q + q
        return q

    with pytest.raises(gt.AlgebraError, match="at most 40,000"):
        gt.map(endless, x)


@pytest.mark.large
def test_offsets_past_two_to_the_31():
    x = gt.zeros((2**16 + 2, 2**15), gt.uint8)
    x[-1, -3:] = [1, 2, 3]
    assert (x + x)[-1, -3:].tolist() == [2, 4, 6]
    assert x.sum().item() == x.sum(1)[-1].item() == x.sum(0).sum().item() == 6
    assert (x @ x[-1:].T)[-1].tolist() == (x[-1] @ x.T)[-1:].tolist() == [14]
    assert x.argmax(1)[-1].item() == 2**15 - 1
    assert gt.cumsum(x[:, -1], 0)[-1].item() == x.copy()[-1, -1].item() == 3
    assert x.to("emulator")[1 :: 2**16, -3:].sum().item() == 6
