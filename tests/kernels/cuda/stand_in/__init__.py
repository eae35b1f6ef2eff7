"""A strict stand-in for CuPy 14.2 and cuBLAS, on which the real `Gpu` class runs without a GPU.

It has only the names that gentensor and its tests use, and refuses what the real ones refuse.
`test_stand_in.py` holds it to both.
"""

import contextlib
import sys
from functools import cache
from types import SimpleNamespace

import pytest

from gentensor.kernels import devices
from gentensor.kernels.cuda.gpu import Gpu
from tests.kernels.cuda.stand_in import cublas, cupy
from tests.kernels.cuda.stand_in.machine import Machine, now

pathfinder = SimpleNamespace(
    load_nvidia_dynamic_lib=lambda libname: SimpleNamespace(abs_path=cublas.path()),
    find_nvidia_header_directory=lambda libname: "include",
)


@contextlib.contextmanager
def installed(capability="90", shared_bytes=227 << 10):
    """Within it, "cuda:0" and "cuda:1" are new devices. By default they are like an H100."""
    usual = devices._open

    @cache
    def opened(name):
        if not name.startswith("cuda:"):
            return usual(name)
        gpu = Gpu(int(name.removeprefix("cuda:")))
        gpu.workspace_bytes, gpu.most_blocks = 4096, 61  # The model is slow over many of either.
        return gpu

    modules = {"cupy": cupy, "cupyx": cupy._cupyx, "cuda": SimpleNamespace(pathfinder=pathfinder)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(now, "machine", Machine(capability, shared_bytes))
        patch.setattr(devices, "_open", opened)
        for name, module in modules.items():
            patch.setitem(sys.modules, name, module)
        yield now.machine
    if cublas.errors:
        first, cublas.errors[:] = cublas.errors[0], []
        raise first
