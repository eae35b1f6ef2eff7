"""That the stand-in is like CuPy, and what only a stand-in can show of the glue."""

import inspect
import os
import re
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import gentensor as gt
from gentensor._cli.info import info
from gentensor.algebras import MaxPlus, Quaternion
from gentensor.kernels.cuda import toolkit
from gentensor.kernels.cuda.driver import MOST_SHARED_BYTES, Grid
from gentensor.kernels.cuda.source import TABLE_PART_BYTES, table_source
from gentensor.kernels.devices import find_device
from tests.kernels.cuda import stand_in as package
from tests.kernels.cuda.stand_in import cuda, cupy, installed
from tests.kernels.cuda.stand_in.machine import GLOBAL, CUDARuntimeError, RaceError, now


def members(owner):
    """The public ones, and of a module only those that it defines."""
    for name, value in vars(owner).items():
        is_public = not name.startswith("_") or name in ("__init__", "__call__", "__dlpack__")
        is_own = isinstance(value, SimpleNamespace) or not inspect.ismodule(owner)
        if is_public and (is_own or getattr(value, "__module__", "") == owner.__name__):
            yield name, getattr(owner, name)


def parameters(function, name, owner):
    """Cython gives a signature only as the first line of a docstring."""
    for text in (owner.__doc__ if name == "__init__" else "", function.__doc__):
        if match := re.match(r"[\w.]+\((.*)\)( -> .*)?$", (text or "").partition("\n")[0]):
            found = [part.partition("=")[0].partition(":")[0] for part in match[1].split(",")]
            return [part.split()[-1] for part in found if part.strip() not in ("", "*", "self")]
    return [name for name in inspect.signature(function).parameters if name != "self"]


def differences(ours, theirs, path):
    for name, value in members(ours):
        here, real = f"{path}.{name}", getattr(theirs, name, None)
        if real is None:
            yield f"{here} does not exist"
        elif isinstance(value, SimpleNamespace | type):
            yield from differences(value, real, here)
        elif isinstance(value, int) and value != real:
            yield f"{here} is {real}"
        elif callable(value):
            wanted, found = parameters(value, name, ours), parameters(real, name, theirs)
            is_open = [x.strip("*") for x in found] == ["args", "kwargs"]  # That tells nothing.
            if not is_open and [x for x in found if x in wanted] != wanted:
                yield f"{here} takes {found}"


def test_each_name_and_keyword_is_cupys(nvrtc):
    """The glue runs on the stand-in, so it can use no others."""
    import cupy as real
    import cupyx
    from cuda import pathfinder

    pairs = {
        "cupy": (cupy, real),
        "cupy.cuda": (cuda, real.cuda),
        "cupyx": (cupy._cupyx, cupyx),
        "pathfinder": (package.pathfinder, pathfinder),
    }
    found = [text for path, pair in pairs.items() for text in differences(*pair, path)]
    assert not found, "\n".join(found)
    assert real.cuda.Stream.null._graph_host_funcargs is None
    assert hasattr(real.cuda.Function, "ptr")
    assert issubclass(real.cuda.memory.OutOfMemoryError, MemoryError)
    with cupyx.errstate(linalg="raise"):
        assert cupyx.geterr()["linalg"] == "raise"


def test_the_host_cannot_mix_with_an_array(stand_in):
    with pytest.raises(TypeError, match="Implicit conversion"):
        np.asarray(cupy.asarray(np.ones(2)))
    with pytest.raises(TypeError, match="Unsupported type"):
        cupy.argsort(np.ones(2))
    with pytest.raises(TypeError, match="CPU arrays"):
        cupy.from_dlpack(np.ones(2))


def test_what_a_capture_refuses(stand_in):
    x = cupy.asarray(np.ones(2))
    with pytest.raises(RuntimeError, match="legacy"):
        cuda.get_current_stream().begin_capture()
    with cuda.Stream() as stream:
        stream.begin_capture()
        graph = stream.end_capture()
        stream.begin_capture(cuda.runtime.streamCaptureModeGlobal)
        for action in (
            lambda: cuda.alloc(8),
            lambda: cupy.asarray(np.ones(2)),
            lambda: cuda.Module().load(b""),
            x.get,
            x.__dlpack__,
            stream.synchronize,
            cuda.runtime.deviceSynchronize,
            graph.launch,
        ):
            with pytest.raises(RuntimeError, match=r"(?i)captur"):
                action()
        stream.end_capture()


def test_what_a_launch_refuses(stand_in):
    module, table = cuda.Module(), cuda.alloc(TABLE_PART_BYTES)
    module.load(f"sm_90\n{table_source()}\0".encode())
    fill, address = module.get_function("fill_table"), np.uint64(table.ptr)
    data = np.zeros(1, f"V{TABLE_PART_BYTES}")
    fill((1,), (256,), (address, data), 48 << 10)
    with pytest.raises(CUDARuntimeError, match="shared memory"):
        fill((1,), (256,), (address, data), (48 << 10) + 1)
    for arguments in ((table.ptr, data), (address, data.view(np.uint8))):
        with pytest.raises(TypeError, match="by value"):
            fill((1,), (256,), arguments)
    with pytest.raises(gt.DeviceError, match="takes arguments of"):
        fill((1,), (256,), (address, np.int32(0)))
    launch = find_device(stand_in).kernel(table_source(), "fill_table")
    launch(Grid(1, shared_bytes=MOST_SHARED_BYTES), (address, data))


def test_races_are_seen(stand_in):
    first, second = cuda.Stream(non_blocking=True), cuda.Stream(non_blocking=True)
    with first:
        x = cupy.asarray(np.ones(2))
    with second, pytest.raises(RaceError, match="two streams"):
        x.fill(2)
    first.synchronize()
    with second:
        x.fill(3)
    del x
    with first, pytest.raises(RaceError, match="two streams"):
        cupy.asarray(np.ones(2))  # It gets the same memory.
    with second:
        y = cupy.asarray(np.ones(200))
        second.begin_capture(GLOBAL)
        y.fill(0)
        graph = second.end_capture()
        del y
        with pytest.raises(RaceError, match="gone back"):
            graph.launch()


@pytest.mark.parametrize(
    ("capability", "allowed", "has_tensor_cores"),
    [("75", 64 << 10, False), ("86", 99 << 10, True)],
)
def test_a_smaller_gpu(emulator, rng, capability, allowed, has_tensor_cores):
    a = rng.integers(3, size=(130, 130)).astype(np.float32)
    with installed(capability, allowed):
        gpu, t = find_device("cuda"), gt.tensor(a, MaxPlus, device="cuda")
        assert (gpu.shared_bytes, gpu.has_tensor_cores) == (allowed, has_tensor_cores)
        np.testing.assert_array_equal((t @ t).numpy(), (a[..., None] + a).max(1))


def test_the_second_gpu(stand_in):
    x = gt.tensor(np.eye(512, dtype=np.float32), device="cuda:1")
    compiled = gt.compile(lambda x: gt.cumsum(gt.cumsum(gt.cumsum(x, 0), 0), 0)[::-1].copy())
    assert [compiled(x[0, :3]).tolist() for _ in range(4)] == [[6, 3, 1]] * 4
    assert gt.argsort((x @ x)[1, :3]).tolist() == [0, 2, 1]
    assert gt.asarray(cupy.from_dlpack(x)).device == "cuda:1"
    assert x[0, :2].to("cuda:0").tolist() == [1, 0]
    assert now.machine.counts["cuBLAS"]
    assert cuda.runtime.getDevice() == 0
    with pytest.raises(gt.DeviceError, match="finds 2 GPUs"):
        x.to("cuda:2")


def test_a_tile_that_is_wrong_on_the_gpu_is_caught(stand_in, monkeypatch):
    load = cuda.Module.load
    all_zeros = b"#undef word_of_tf32\n#define word_of_tf32(factors) 0\n"
    monkeypatch.setattr(
        cuda.Module,
        "load",
        lambda self, cubin: load(self, cubin.replace(b"\n", b"\n" + all_zeros, 1)),
    )
    layer = gt.nn.Conv2d(16, 32, 3, algebra=Quaternion[gt.float32], bias=False).to(stand_in)
    x = gt.ones((2, 12, 12, 16), Quaternion[gt.float32], device=stand_in)
    with gt.precision("tf32"), pytest.raises(gt.DeviceError, match="tensor cores gave a wrong"):
        layer(x)


def test_pinned_memory_is_not_read_after_the_call(stand_in):
    now.machine.pinned.append(values := np.ones(3))
    assert gt.tensor(values, device=stand_in).tolist() == [1, 1, 1]
    assert not now.machine.counts["copies from pinned memory"]


def test_an_array_that_is_read_only_stays_so(stand_in):
    theirs = cupy.asarray(np.ones(2))
    theirs._values.flags.writeable = False
    capsule = cupy._placed(theirs._values.__dlpack__(max_version=(1, 0)), 2, 0)
    given = SimpleNamespace(__dlpack__=lambda **_: capsule, __dlpack_device__=lambda: (2, 0))
    with pytest.raises(ValueError, match="read-only"):
        gt.from_dlpack(given)[0] = 2


def test_memory_that_is_used_again_has_a_new_count_of_writes(stand_in):
    versions = [gt.asarray(cupy.asarray(np.ones(2)))._version for _ in range(2)]
    assert versions[0] is not versions[1]


def test_a_graph_lets_go_of_its_memory(stand_in):
    with cuda.Stream(non_blocking=True) as stream:
        x = gt.tensor([1.0], device=stand_in)
        x.copy()
        stream.begin_capture()
        block = now.machine.block_at(x.copy()._array.address)
        graph = stream.end_capture()
    assert not block.is_free
    del graph
    assert block.is_free


def test_a_child_cannot_use_the_gpu(stand_in, monkeypatch):
    x, child = gt.tensor([1.0], device=stand_in), os.getpid() + 1
    monkeypatch.setattr(os, "getpid", lambda: child)
    for action in (x.copy, x.numpy, lambda: x.to("cpu")):
        with pytest.raises(gt.DeviceError, match="fork"):
            action()


def test_missing_parts_are_named(stand_in, monkeypatch):
    def lacking(*names):
        raise RuntimeError("Failure finding it")

    assert "Stand-in, sm_90" in info()
    assert "CUDA lacks" not in info()
    x = gt.tensor(np.eye(512, dtype=np.float32), device=stand_in)
    monkeypatch.setattr(package.pathfinder, "load_nvidia_dynamic_lib", lacking)
    monkeypatch.setattr(package.pathfinder, "find_nvidia_header_directory", lambda name: None)
    monkeypatch.setattr(cuda.runtime, "driverGetVersion", lambda: 12080)
    monkeypatch.setattr(cuda.nvrtc, "getVersion", lacking)
    with pytest.raises(gt.DeviceError, match=r"cuBLAS could not be loaded.*`cuda` extra"):
        x @ x
    with pytest.raises(gt.DeviceError, match=r"NVRTC could not be loaded.*`cuda` extra"):
        x + x
    assert "a driver for CUDA 13, NVRTC, cuBLAS, cuSOLVER, CUDA's headers; install" in info()
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert toolkit.missing_parts() == ["CuPy"]


def test_cublas_without_memory(stand_in, monkeypatch):
    def create(place):
        raise MemoryError

    monkeypatch.setitem(package.cublas._CALLS, b"cublasCreate_v2", create)
    x = gt.tensor(np.eye(512, dtype=np.float32), device=stand_in)
    with pytest.raises(MemoryError, match="CUBLAS_STATUS_ALLOC_FAILED"):
        x @ x


def test_only_the_extras_for_gpus_bring_the_toolkit():
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text("utf-8"))
    extras = project["project"]["optional-dependencies"]
    heavy = {name for name, own in extras.items() if re.search(r"\[[^]]*(ctk|cuda)", " ".join(own))}
    assert heavy == {"cuda", "cuda12"}
