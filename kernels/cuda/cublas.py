"""cuBLAS, called directly. CuPy's own calls refuse a stream that is being captured."""

from __future__ import annotations

import ctypes
import threading
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_longlong, c_size_t, c_void_p

from gentensor.kernels.cuda.driver import Gemm
from gentensor.kernels.cuda.toolkit import load_library
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT16, FLOAT32, FLOAT64

# The values of cudaDataType, cublasComputeType_t, cublasGemmAlgo_t and cublasStatus_t.
_DATA_TYPES = {FLOAT32: 0, FLOAT64: 1, FLOAT16: 2, BFLOAT16: 14}
_COMPUTE_TYPES = {FLOAT32: 68, FLOAT64: 70}
_COMPUTE_WITH_TF32 = 77
_DEFAULT_ALGORITHM = -1
_ALLOCATION_FAILED = 3

_WORKSPACE_ALIGNMENT = 256

_SCALES = {
    scalar: (ctypes.pointer(kind(0)), ctypes.pointer(kind(1)))
    for scalar, kind in ((FLOAT32, c_float), (FLOAT64, c_double))
}
"""0 and 1, which cuBLAS reads from the host during the call."""

_MATRICES = c_void_p, c_int, c_int, c_longlong
"""An address, a type, a leading dimension and a stride."""

_PARAMETERS: dict[str, tuple[type, ...]] = {
    "cublasCreate_v2": (POINTER(c_void_p),),
    "cublasSetStream_v2": (c_void_p, c_void_p),
    "cublasSetWorkspace_v2": (c_void_p, c_void_p, c_size_t),
    "cublasGemmStridedBatchedEx": (
        *(c_void_p, c_int, c_int, c_int, c_int, c_int),  # The handle, two operations, m, n and k
        *(c_void_p, *_MATRICES, *_MATRICES, c_void_p, *_MATRICES),  # alpha, a, b, beta and c
        *(c_int, c_int, c_int),  # The batch, the type to compute in, and the algorithm
    ),
}


class Cublas:
    """A handle for the current GPU, which threads take turns to use."""

    def __init__(self) -> None:
        self._library, self._lock = ctypes.CDLL(load_library("cuBLAS")), threading.Lock()
        for name, parameters in _PARAMETERS.items():
            getattr(self._library, name).argtypes = parameters
        self._library.cublasGetStatusName.restype = c_char_p
        self._handle = c_void_p()
        self._check(self._library.cublasCreate_v2(ctypes.byref(self._handle)))

    def _check(self, status: int) -> None:
        if status:
            error = MemoryError if status == _ALLOCATION_FAILED else DeviceError
            raise error(f"cuBLAS failed with {self._library.cublasGetStatusName(status).decode()}")

    def multiply(
        self, gemm: Gemm, addresses: tuple[int, int, int], stream: int, workspace: int, nbytes: int
    ) -> None:
        m, n, k, batch, a, b, c, factor, total, allows_tf32, adds = gemm
        library, handle, scales = self._library, self._handle, _SCALES[total]
        arguments = (
            *(a.is_transposed, b.is_transposed, m, n, k, scales[1]),
            *(addresses[0], _DATA_TYPES[factor], a.leading, a.stride),
            *(addresses[1], _DATA_TYPES[factor], b.leading, b.stride, scales[adds]),
            *(addresses[2], _DATA_TYPES[total], c.leading, c.stride, batch),
            *(_COMPUTE_WITH_TF32 if allows_tf32 else _COMPUTE_TYPES[total], _DEFAULT_ALGORITHM),
        )
        gap = -workspace % _WORKSPACE_ALIGNMENT  # A user's own allocator may align less.
        with self._lock:
            self._check(library.cublasSetStream_v2(handle, stream))  # This drops the workspace.
            self._check(library.cublasSetWorkspace_v2(handle, workspace + gap, nbytes - gap))
            self._check(library.cublasGemmStridedBatchedEx(handle, *arguments))
