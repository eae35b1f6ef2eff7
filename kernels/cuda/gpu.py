"""A real GPU: CuPy holds the memory and launches the kernels."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gentensor.kernels.cuda.device import CudaDevice, Grid, Kernel
from gentensor.kernels.cuda.nvrtc import cubin, import_cupy
from gentensor.kernels.device import Array
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.graph import Slot
from gentensor.kernels.loops import Shape


class Gpu(CudaDevice):
    """The GPU with a given number. Work goes to the calling thread's current stream."""

    def __init__(self, number: int) -> None:
        self.xp, self.name = import_cupy(), f"cuda:{number}"
        count = self.xp.cuda.runtime.getDeviceCount() if self.xp.is_available() else 0
        if number >= count:
            raise DeviceError(
                f"{self.name} was asked for, but CUDA finds {count} GPUs here. Use device='cpu', "
                "or 'emulator' to run the CUDA kernels on the host"
            )
        self._number, self._process = number, os.getpid()
        self._kernels: dict[tuple[str, str], Any] = {}

    def current(self) -> Any:
        if os.getpid() != self._process:
            raise DeviceError("CUDA does not survive `fork`; start processes with 'spawn'")
        return self.xp.cuda.Device(self._number)

    def allocator(self, shape: Shape, slot: Slot) -> Callable[[], Array]:
        anywhere = super().allocator(shape, slot)

        def allocate() -> Array:
            with self.current():
                return anywhere()

        return allocate

    def upload(self, array: np.ndarray[Any, Any]) -> Array:
        with self.current():
            return self.xp.asarray(array, order="C")

    def download(self, array: Array) -> np.ndarray[Any, Any]:
        with self.current():
            return np.asarray(array.get())

    def assign(self, target: Array, source: Array | int) -> None:
        with self.current():
            overlap = not isinstance(source, int) and self.xp.may_share_memory(target, source)
            super().assign(target, self.xp.array(source) if overlap else source)

    def synchronize(self) -> None:
        with self.current():
            self.xp.cuda.get_current_stream().synchronize()

    def address(self, array: Array) -> int:
        return int(array.data.ptr)

    def _load(self, source: str, name: str) -> Any:
        with self.current() as device, tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "kernels.cubin")
            path.write_bytes(cubin(source, f"sm_{device.compute_capability}"))
            return self.xp.RawModule(path=str(path)).get_function(name)

    def kernel(self, source: str, name: str) -> Kernel:
        if (source, name) not in self._kernels:
            self._kernels[source, name] = self._load(source, name)
        function = self._kernels[source, name]

        def launch(grid: Grid, arguments: Sequence[Any]) -> None:
            with self.current():
                function(
                    (grid.blocks,), (grid.threads,), tuple(arguments), shared_mem=grid.shared_bytes
                )

        return launch
