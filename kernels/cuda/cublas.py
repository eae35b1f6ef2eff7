"""cuBLAS, called directly. CuPy's own calls refuse a stream that is being captured."""

from __future__ import annotations

import ctypes
import threading
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from types import ModuleType

import numpy as np

from gentensor.kernels.cuda.driver import Gemm
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT16, FLOAT32, FLOAT64

_DATA_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2, BFLOAT16: 14}
_COMPUTE_TYPES = {FLOAT32: 68, FLOAT64: 70}
_COMPUTE_WITH_TF32 = 77
_DEFAULT_ALGORITHM = -1


class Cublas:
    """A handle for the current device, which threads take turns to use."""

    def __init__(self, cupy: ModuleType) -> None:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        self._cupy, self._lock, self._handle = cupy, threading.Lock(), c_void_p()
        self._library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        self._call("cublasCreate_v2", ctypes.byref(self._handle))

    def _call(self, name: str, *arguments: object) -> None:
        if status := self._library[name](*arguments):
            raise DeviceError(f"{name} failed with the status {status}")

    def multiply(self, gemm: Gemm, addresses: tuple[int, ...], workspace: int, nbytes: int) -> None:
        scales = np.array([1, gemm.adds], gemm.total.dtype)
        alpha, beta = (c_void_p(scales[n:].ctypes.data) for n in range(2))
        a, b, c = (
            (c_void_p(address), _DATA_TYPES[scalar], own.leading, c_longlong(own.stride))
            for address, scalar, own in zip(
                addresses, (gemm.factor, gemm.factor, gemm.total), gemm[4:7], strict=True
            )
        )
        compute = _COMPUTE_WITH_TF32 if gemm.allows_tf32 else _COMPUTE_TYPES[gemm.total]
        sizes = map(c_int, (gemm.a.is_transposed, gemm.b.is_transposed, gemm.m, gemm.n, gemm.k))
        arguments = *sizes, alpha, *a, *b, beta, *c, gemm.batch, compute, _DEFAULT_ALGORITHM
        stream = c_void_p(self._cupy.cuda.get_current_stream().ptr)
        with self._lock:
            self._call("cublasSetStream_v2", self._handle, stream)
            self._call("cublasSetWorkspace_v2", self._handle, c_void_p(workspace), c_size_t(nbytes))
            self._call("cublasGemmStridedBatchedEx", self._handle, *arguments)
