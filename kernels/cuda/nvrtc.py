"""Compiles CUDA C++ with NVRTC, which needs no GPU and no driver."""

from __future__ import annotations

from types import ModuleType
from typing import NamedTuple

from gentensor.kernels.cuda.toolkit import ADVICE, import_cupy
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.runtime.cache import cached

# CuPy's own compiler call flushes subnormals, and with them a double-word's low limb. NVRTC
# fuses products and sums unless told not to, which rewrites the error-free transformations.
_OPTIONS = ("--std=c++17", "--fmad=false", "--ftz=false", "--prec-div=true", "--prec-sqrt=true")


class Compiled(NamedTuple):
    cubin: bytes
    log: str


def _nvrtc() -> ModuleType:
    nvrtc: ModuleType = import_cupy().cuda.nvrtc
    try:
        nvrtc.getVersion()  # CuPy looks for the library at the first call.
    except RuntimeError as error:
        raise DeviceError(f"NVRTC could not be loaded: {ADVICE}") from error
    return nvrtc


def compile_cuda(source: str, architecture: str) -> Compiled:
    """A cubin for, say, "sm_90", and a log that gives each kernel's registers and spills."""
    nvrtc = _nvrtc()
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
    version = f"nvrtc {_nvrtc().getVersion()}"
    key = (source, architecture, version, *_OPTIONS)
    return cached(lambda: compile_cuda(source, architecture).cubin, *key)
