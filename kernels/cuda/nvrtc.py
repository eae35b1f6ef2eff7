"""Compiles CUDA C++ with NVRTC, which needs no GPU and no driver."""

from __future__ import annotations

from types import ModuleType
from typing import NamedTuple

from gentensor.kernels.errors import DeviceError
from gentensor.kernels.runtime.cache import cached

# CuPy's own compiler call flushes subnormals, and with them a double-word's low limb. NVRTC
# fuses products and sums unless told not to, which rewrites the error-free transformations.
_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


class Compiled(NamedTuple):
    cubin: bytes
    log: str


def import_cupy() -> ModuleType:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            "CUDA needs CuPy: install gentensor's `cuda` extra, or use device='cpu' or 'emulator'"
        ) from error
    module: ModuleType = cupy
    return module


def compile_cuda(source: str, architecture: str) -> Compiled:
    """A cubin for, say, "sm_90", and a log that gives each kernel's registers and spills."""
    nvrtc = import_cupy().cuda.nvrtc
    program = nvrtc.createProgram(source, "gentensor.cu", [], [])
    try:
        nvrtc.compileProgram(program, [*_OPTIONS, f"-arch={architecture}", "--ptxas-options=-v"])
        # CuPy takes the cubin for a C string, and drops its last byte, which is a zero.
        return Compiled(nvrtc.getCUBIN(program) + b"\0", nvrtc.getProgramLog(program))
    except nvrtc.NVRTCError as error:
        raise DeviceError(f"NVRTC refused a kernel:\n{nvrtc.getProgramLog(program)}") from error
    finally:
        nvrtc.destroyProgram(program)


def cubin(source: str, architecture: str) -> bytes:
    """The cubin, through the cache."""
    version = f"nvrtc {import_cupy().cuda.nvrtc.getVersion()}"
    key = (source, architecture, version, *_OPTIONS)
    return cached(lambda: compile_cuda(source, architecture).cubin, *key)
