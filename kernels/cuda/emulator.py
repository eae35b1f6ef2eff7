"""The emulator: the CUDA kernels, unchanged, compiled by g++ and run on the host.

It shows results, indexing, barriers, shuffles, asynchronous copies, tensor cores, graphs and launch
planning. It says nothing of speed.
Its memory is as opaque as a GPU's: values come and go only as copies, and its addresses are not the
host's, so that mixing the two up is an error here too.
"""

from __future__ import annotations

import ctypes
import platform
import re
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable, Sequence
from functools import cache, partial
from importlib.resources import files
from pathlib import Path

import numpy as np

from gentensor.kernels.cuda.device import CudaDevice
from gentensor.kernels.cuda.driver import MOST_SHARED_BYTES, Argument, Function, Gemm, Grid
from gentensor.kernels.cuda.emulated_blas import multiply
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.runtime import host
from gentensor.kernels.runtime.arrays import Array, Form, HostArray
from gentensor.kernels.runtime.cache import cached

_OPTIONS = (
    *("-std=c++17", "-shared", "-fPIC", "-pipe", "-w"),
    *("-ffp-contract=off", "-fno-strict-aliasing", "-fno-math-errno", "-fno-exceptions"),
)
# A fortified `longjmp`, or a shadow stack, would refuse to go to another fiber.
_SCHEDULER_OPTIONS = ("-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-D_XOPEN_SOURCE=600")
# Most kernels take longer to build than to run. -Og is the quickest level that keeps a long
# kernel's values off its small stack, and C++'s own library is slow to link.
_KERNEL_OPTIONS = ("-Og", "-nodefaultlibs", "-lm", "-lc")
_MOST_PARAMETERS = 1024
_MOST_PARAMETER_BYTES = 32764
_MOST_BLOCKS = 2**31 - 1
_MOST_THREADS = 1024
_FAR = 1 << 60
"""What the emulator adds to the host's address."""

_WAITS = ("__syncthreads", "__shfl", "multiply_", "start_copy")
"""A module that has none of these runs without fibers."""

_KERNEL_NAMES = re.compile(r"__global__ void (?:__launch_bounds__\([\w, ]+\) )?(\w+)\(")

_one_at_a_time = threading.Lock()
"""The scheduler has one set of fibers."""


def _text(name: str) -> str:
    return (files("gentensor.kernels.cuda") / "emulation" / name).read_text(encoding="utf-8")


@cache
def _compiler() -> tuple[str, str]:
    """The path and the version of g++."""
    path = shutil.which("g++")
    if path is None:
        raise DeviceError("the emulator compiles CUDA kernels with g++, which is not on the PATH")
    return path, subprocess.check_output([path, "--version"], text=True)


def _compile(source: str, options: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory() as directory:
        output = Path(directory, "module.so")
        command = [_compiler()[0], *_OPTIONS, "-x", "c++", "-", "-o", str(output), *options]
        done = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if done.returncode:
            raise DeviceError(f"g++ refused a kernel:\n{done.stderr}")
        return output.read_bytes()


@cache
def _library(source: str, *options: str) -> ctypes.CDLL:
    key = (source, _compiler()[1], platform.machine(), *platform.libc_ver(), *_OPTIONS)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "module.so")
        path.write_bytes(cached(lambda: _compile(source, options), *key, *options))
        return ctypes.CDLL(str(path))


class _Capture(threading.local):
    launches: list[Callable[[], None]] | None = None
    """What the thread has launched since it began a graph."""


class Emulator(CudaDevice):
    """Runs blocks one at a time, and their threads in the opposite order at every launch."""

    name = "emulator"
    most_blocks = 61  # Few, so that tests reach the kernels' grid-stride loops.
    workspace_bytes = 256
    checks_tiles = False  # The tests compare its tiles with NumPy.

    def __init__(self) -> None:
        source = "".join(map(_text, ("machine.h", "tensor_cores.h", "scheduler.cpp")))
        self._run = _library(source, *_SCHEDULER_OPTIONS).run
        self._run.restype = ctypes.c_char_p
        self._capture = _Capture()
        self.backwards = False

    def empty(self, form: Form) -> Array:
        self.refuse_capture("nothing may allocate meanwhile")
        if form.dtype.hasobject:
            self.for_objects()
        array = super().empty(form)
        return Array(array.owner, array.address + _FAR, form)

    def upload(self, values: HostArray) -> Array:
        self.refuse_capture("nothing may allocate meanwhile")
        return self.from_library(np.array(values, order="C"))

    def synchronize(self) -> None:
        self.refuse_capture("nothing may wait meanwhile")

    def download(self, array: Array) -> HostArray:
        self.synchronize()
        return np.array(self.to_library(array), order="C")

    def to_library(self, array: Array) -> HostArray:
        return host.as_numpy(Array(array.owner, self.pointer(array.address), array.form))

    def from_library(self, values: HostArray) -> Array:
        if values.dtype.hasobject:
            self.for_objects()
        array = host.from_numpy(values)
        return Array(values, array.address + _FAR, array.form)

    def pointer(self, address: int) -> int:
        if address < _FAR:
            raise DeviceError("the emulator was given an address of the host")
        return address - _FAR

    def is_capturing(self) -> bool:
        return self._capture.launches is not None

    def captured(self, work: Callable[[], None]) -> Callable[[], None]:
        self.refuse_capture("nothing may begin another meanwhile")
        launches = self._capture.launches = []
        try:
            work()
        finally:
            self._capture.launches = None

        def replay() -> None:
            self.refuse_capture("nothing may launch a graph meanwhile")
            for launch in launches:
                launch()

        return replay

    def _enqueue(self, launch: Callable[[], None]) -> None:
        if self._capture.launches is None:
            launch()
        else:
            self._capture.launches.append(launch)

    def multiply(self, gemm: Gemm, a: int, b: int, c: int, workspace: int) -> None:
        self._enqueue(partial(multiply, gemm, *map(self.pointer, (a, b, c))))

    def kernel(self, source: str, name: str) -> Function:
        exports = "".join(f"\nEMULATE({kernel})" for kernel in _KERNEL_NAMES.findall(source))
        library = _library(
            _text("machine.h") + _text("cuda.h") + source + exports, *_KERNEL_OPTIONS
        )
        sizes = (ctypes.c_int * _MOST_PARAMETERS)()
        expected = sizes[: library[f"sizes_of_{name}"](sizes)]
        entry = library[f"entry_of_{name}"]
        cooperative = any(word in source for word in _WAITS)

        def launch(grid: Grid, arguments: Sequence[Argument]) -> None:
            values = [np.asarray(argument) for argument in arguments]
            given = [value.nbytes for value in values]
            if given != expected or sum(given) > _MOST_PARAMETER_BYTES:
                raise DeviceError(f"{name} takes arguments of {expected} bytes, got {given}")
            fits = 0 < grid.blocks <= _MOST_BLOCKS and 0 < grid.threads <= _MOST_THREADS
            if not fits or grid.shared_bytes > MOST_SHARED_BYTES:
                raise DeviceError(f"no GPU could launch {name} on {grid}")
            self._enqueue(partial(run, grid, values))

        def run(grid: Grid, values: Sequence[HostArray]) -> None:
            pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
            with _one_at_a_time:
                self.backwards = not self.backwards
                fault = self._run(entry, pointers, *grid, cooperative, self.backwards)
            if fault:
                raise DeviceError(f"{name}: {fault.decode()}")

        return launch
