import gc
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import gentensor as gt
from gentensor._cli import main
from gentensor.algebras import Quaternion
from gentensor.kernels.cpu import jit
from gentensor.kernels.cpu.calls import Job
from gentensor.kernels.cpu.map import map_source
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.runtime import cache
from gentensor.kernels.runtime.cache import cached
from gentensor.kernels.scalar.graph import trace
from tests import ROOT
from tests.fuzz.devices import TARGETS

SQUARE = "import gentensor as gt; z = gt.tensor([[2 + 1j]]); print((z @ z + z * z).item())"


def start(cache):
    return subprocess.Popen(
        [sys.executable, "-c", SQUARE],
        cwd=ROOT,
        env={**os.environ, "XDG_CACHE_HOME": str(cache)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def assert_right(*processes):
    for process in processes:
        assert process.communicate(timeout=120)[0] == "Complex(6.0, 8.0)\n"


def test_shared_and_damaged_caches(tmp_path):
    assert_right(start(tmp_path), start(tmp_path))
    entries = {path: path.read_bytes() for path in (tmp_path / "gentensor").iterdir()}
    assert len(entries) >= 3
    for number, (path, content) in enumerate(entries.items()):
        path.write_bytes(content[: number % 2 * len(content) // 2])
    assert_right(start(tmp_path))
    assert all(path.read_bytes() == content for path, content in entries.items())


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert_right(start(tmp_path / "file"))


def test_an_entry_is_built_once_for_each_key(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    builds = iter([b"first", b"second"])
    assert [cached(builds.__next__, "source", cpu) for cpu in "aba"] == [
        b"first",
        b"second",
        b"first",
    ]


def test_an_algebra_redefined_under_the_same_name(device):
    for square, expected in ((-1, [3, 4]), (1, [5, 4])):

        class Planar(gt.VectorSpace):
            re: gt.Scalar
            u: gt.Scalar

            def __mul__(self, o, square=square):
                return Planar(self.re * o.re + square * self.u * o.u, self.re * o.u + self.u * o.re)

        x = gt.tensor([[[2, 1]]], Planar, device=device)
        assert (x * x).numpy().tolist() == (x @ x).numpy().tolist() == [[expected]]


def test_new_shapes_need_no_new_kernels(monkeypatch, rng):
    """Each method of contraction has its own, so there are a few, and then no more."""
    loaded = []
    monkeypatch.setattr(jit, "cached", lambda *key: loaded.append(key) or cached(*key))
    for shape in np.geomspace(1, 100, 20).astype(int)[rng.integers(20, size=(150, 3))]:
        q = gt.ones(shape, Quaternion)
        assert (q @ (q * q).mT).sum().item() == shape[1] * q.size
    assert len(loaded) <= 13


def large_work(_=None):
    q = gt.tensor(np.random.default_rng(0).normal(size=(300, 700, 4)), Quaternion[gt.float32])
    return [t.numpy().tobytes() for t in (gt.matmul(q, q.T, fast=True), q * q, q.sum(), q.sum(0))]


def test_results_do_not_depend_on_the_threads(threads):
    results = []
    for count in (1, 2, 7):
        threads(count)
        results.append(large_work())
    assert results[0] == results[1] == results[2]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_after_fork_and_from_two_threads(threads):
    threads(2)
    expected = large_work()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_work).get(timeout=120) == expected
    with ThreadPoolExecutor(2) as executor:
        assert list(executor.map(large_work, range(4))) == [expected] * 4


def test_blocks_of_a_large_product(rng):
    a, b = rng.integers(-9, 9, (2, 1111, 1111)).astype(np.float32)
    np.testing.assert_array_equal((gt.asarray(a) @ gt.asarray(b).T).numpy(), a @ b.T)


def test_many_short_jobs_from_several_threads(threads):
    """Workers join late, fall asleep and are woken, while other callers find the pool taken."""
    threads(4)
    x = gt.asarray(np.arange(100_000.0))

    def count(pause):
        total = gt.zeros_like(x)
        for step in range(300):
            total = total + x
            time.sleep(pause * (step % 20 == 0))
        return np.array_equal(total.numpy(), 300 * x.numpy())

    with ThreadPoolExecutor(3) as executor:
        assert all(executor.map(count, [0, 0.001, 0.005]))


def test_memory_is_reused_only_when_its_last_view_has_gone():
    x = gt.asarray(np.arange(50_000.0))
    view, address = (y := x + 1).numpy()[::7], y.numpy().ctypes.data
    del y
    others = [x * 0 for _ in range(40)]
    np.testing.assert_array_equal(view, np.arange(1, 50_001, 7))
    del others, view
    assert (x + 2).numpy().ctypes.data == address


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return tmp_path / "gentensor"


def test_the_cache_keeps_to_its_size_and_to_what_is_in_use(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 20_000)
    cached(lambda: b"favourite", "kept")
    for n in range(60):
        cached(lambda: bytes(1000), str(n))
        time.sleep(0.005)
        assert cached(lambda: b"lost", "kept") == b"favourite"
    assert 10_000 < sum(path.stat().st_size for path in folder.iterdir()) <= 20_000


def test_the_cache_trusts_only_its_own_user(folder, monkeypatch):
    cached(lambda: b"planted", "key")
    folder.chmod(0o777)
    assert cached(lambda: b"own", "key") == b"own"
    assert folder.stat().st_mode & 0o777 == 0o700
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert cached(lambda: b"another user's", "key") == b"another user's"


def test_clearing_the_cache(folder, capsys):
    assert main(["cache", "clear"]) == 0
    cached(bytes, "key")
    assert main(["cache", "clear"]) == 0
    assert ("Removed 1 kernels" in capsys.readouterr().out, list(folder.iterdir())) == (True, [])


def test_processors_that_share_a_cache_get_their_own_code(folder):
    x = gt.asarray(np.arange(3.0))
    graph = trace(lambda v: [[v[0] * 31.25]], x._layout.slot)
    source = map_source(Map(graph), TARGETS["host"])
    for _ in range(2):
        for target in TARGETS.values():
            job = Job(jit.Library(source, ["kernel"], target), [1, 0, 0, 3, 8, 8], 2, 3, 1)
            job.run([x._array.address] * 2)
    assert len({path.read_bytes()[32:] for path in folder.iterdir()}) == len(TARGETS)
    assert x.tolist() == [n * 31.25 ** (2 * len(TARGETS)) for n in range(3)]


def test_a_plan_keeps_its_code_loaded():
    x = gt.ones((70, 70), gt.algebras.Clifford(1, 1)[gt.float32])
    expected = (x @ x).numpy()
    for module in (m for name, m in list(sys.modules.items()) if "kernels.cpu." in name):
        for value in vars(module).values():
            if hasattr(value, "cache_clear") and value.__name__.endswith("library"):
                value.cache_clear()
    gc.collect()
    np.testing.assert_array_equal((x @ x).numpy(), expected)
