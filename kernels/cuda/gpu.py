"""A real GPU: CuPy holds the memory and launches the kernels."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gentensor.kernels.cuda.cublas import Cublas
from gentensor.kernels.cuda.device import CudaDevice
from gentensor.kernels.cuda.driver import Argument, Function, Gemm, Grid
from gentensor.kernels.cuda.nvrtc import cubin, import_cupy
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.interning import cached_property
from gentensor.kernels.runtime.arrays import Array, Form, HostArray, Role, form, reach


class Gpu(CudaDevice):
    """The GPU with a given number. Work goes to the calling thread's current stream."""

    def __init__(self, number: int) -> None:
        self.library, self.name = import_cupy(), f"cuda:{number}"
        count = self.library.cuda.runtime.getDeviceCount() if self.library.is_available() else 0
        if number >= count:
            raise DeviceError(
                f"{self.name} was asked for, but CUDA finds {count} GPUs here. Use device='cpu', "
                "or 'emulator' to run the CUDA kernels on the host"
            )
        self._number, self._process = number, os.getpid()
        self._kernels: dict[tuple[str, str], Callable[..., None]] = {}

    def current(self) -> Any:
        if os.getpid() != self._process:
            raise DeviceError("CUDA does not survive `fork`; start processes with 'spawn'")
        return self.library.cuda.Device(self._number)

    def empty(self, form: Form) -> Array:
        if form.dtype.hasobject:
            self.for_objects()
        with self.current():
            memory = self.library.cuda.alloc(max(1, form.nbytes))
        return Array(memory, memory.ptr, form)

    def upload(self, values: HostArray) -> Array:
        if values.dtype.hasobject:
            self.for_objects()
        with self.current():
            return self.from_library(self.library.asarray(values, order="C"))

    def download(self, array: Array) -> HostArray:
        with self.current():
            return np.asarray(self.to_library(array).get())

    def to_library(self, array: Array) -> Any:
        own, cuda = array.form, self.library.cuda
        shape, strides = (*own.shape, own.scalars), (*own.strides, own.dtype.itemsize)
        with self.current():
            if not own.nbytes:
                return self.library.empty(shape, own.dtype)
            low, high = reach(own.shape, own.strides)
            size = high - low + own.element_bytes
            memory = cuda.UnownedMemory(array.address + low, size, array.whole, self._number)
            return self.library.ndarray(shape, own.dtype, cuda.MemoryPointer(memory, -low), strides)

    def from_library(self, values: Any) -> Array:
        *shape, scalars = values.shape
        own = form(tuple(shape), values.strides[:-1], values.dtype, scalars, Role.WRITABLE)
        return Array(values, values.data.ptr, own)

    def synchronize(self) -> None:
        with self.current() as device:
            device.synchronize()

    def stream(self) -> Hashable:
        with self.current():
            return int(self.library.cuda.get_current_stream().ptr)

    def is_capturing(self) -> bool:
        with self.current():
            return bool(self.library.cuda.get_current_stream().is_capturing())

    def captured(self, work: Callable[[], None]) -> Callable[[], None]:
        with self.current(), self.library.cuda.Stream(non_blocking=True) as aside:
            aside.begin_capture()
            try:
                work()
            finally:
                graph = aside.end_capture()

        def replay() -> None:
            with self.current():
                graph.launch()

        return replay

    def multiply(self, gemm: Gemm, a: int, b: int, c: int, workspace: int) -> None:
        with self.current():
            self._cublas.multiply(gemm, (a, b, c), workspace, self.workspace_bytes)

    @cached_property
    def _cublas(self) -> Cublas:
        return Cublas(self.library)

    def _load(self, source: str, name: str) -> Callable[..., None]:
        with self.current() as device, tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "kernels.cubin")
            path.write_bytes(cubin(source, f"sm_{device.compute_capability}"))
            module = self.library.RawModule(path=str(path))
            function: Callable[..., None] = module.get_function(name)
            function.max_dynamic_shared_size_bytes = self.shared_bytes  # type: ignore[attr-defined]
            return function

    def kernel(self, source: str, name: str) -> Function:
        if (source, name) not in self._kernels:
            self._kernels[source, name] = self._load(source, name)
        function = self._kernels[source, name]

        def launch(grid: Grid, arguments: Sequence[Argument]) -> None:
            with self.current():
                function(
                    (grid.blocks,), (grid.threads,), tuple(arguments), shared_mem=grid.shared_bytes
                )

        return launch
