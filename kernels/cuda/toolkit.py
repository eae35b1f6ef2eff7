"""Finds CuPy and the parts of CUDA's toolkit, and says how to get those that are missing."""

from __future__ import annotations

from types import ModuleType

from gentensor.kernels.errors import DeviceError

ADVICE = "install gentensor's `cuda` extra, or `cuda12` for a driver of CUDA 12"

_LIBRARIES = {"NVRTC": "nvrtc", "cuBLAS": "cublas", "cuSOLVER": "cusolver"}
"""They compile kernels, multiply matrices, and serve `svd` and `eigh`."""


def import_cupy() -> ModuleType:
    try:
        import cupy
    except ImportError as error:
        raise DeviceError(
            f"CUDA needs CuPy: {ADVICE}, or use device='cpu' or 'emulator'"
        ) from error
    module: ModuleType = cupy
    return module


def load_library(title: str) -> str:
    """The path of one of CUDA's libraries, which is loaded with all that it needs."""
    import_cupy()
    from cuda import pathfinder

    try:
        return str(pathfinder.load_nvidia_dynamic_lib(_LIBRARIES[title]).abs_path)
    except RuntimeError as error:
        raise DeviceError(f"{title} could not be loaded: {ADVICE}") from error


def missing_parts() -> list[str]:
    """The names of what CUDA needs and this machine lacks."""
    try:
        runtime = import_cupy().cuda.runtime
    except DeviceError:
        return ["CuPy"]
    from cuda import pathfinder

    wanted, found = runtime.runtimeGetVersion() // 1000, runtime.driverGetVersion() // 1000
    missing = [] if found >= wanted else [f"a driver for CUDA {wanted}"]
    for title in _LIBRARIES:
        try:
            load_library(title)
        except DeviceError:
            missing.append(title)
    if pathfinder.find_nvidia_header_directory("cudart") is None:  # CuPy's own kernels need them.
        missing.append("CUDA's headers")
    return missing
