"""What stands in for cuBLAS: a C library with its prototypes, which hands each call to Python."""

import ctypes
import tempfile
from functools import cache
from pathlib import Path

from gentensor.kernels.cuda import emulated_blas, emulator
from gentensor.kernels.cuda.driver import Gemm, Matrices
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT16, FLOAT32, FLOAT64
from tests.kernels.cuda.stand_in.machine import now

_SOURCE = """
typedef long long word;
#define TELL(...) word words[] = {__VA_ARGS__}; \\
    return listener(__func__, words, sizeof words / sizeof(word));
extern "C" {
int (*listener)(const char*, word*, int);
const char* cublasGetStatusName(int status) {
    return status == 3 ? "CUBLAS_STATUS_ALLOC_FAILED" : "CUBLAS_STATUS_INVALID_VALUE";
}
int cublasCreate_v2(void** handle) { TELL((word)handle) }
int cublasSetStream_v2(void* handle, void* stream) { TELL((word)handle, (word)stream) }
int cublasSetWorkspace_v2(void* handle, void* memory, unsigned long size) {
    TELL((word)handle, (word)memory, (word)size)
}
int cublasGemmStridedBatchedEx(void* handle, int op_a, int op_b, int m, int n, int k,
        const void* alpha, const void* a, int type_a, int lda, word stride_a,
        const void* b, int type_b, int ldb, word stride_b, const void* beta,
        void* c, int type_c, int ldc, word stride_c, int batch, int compute, int algorithm) {
    TELL((word)handle, op_a, op_b, m, n, k, (word)alpha, (word)beta, batch, compute, algorithm,
        (word)a, type_a, lda, stride_a, (word)b, type_b, ldb, stride_b,
        (word)c, type_c, ldc, stride_c)
}
}
"""

_TYPES = {0: FLOAT32, 1: FLOAT64, 2: FLOAT16, 14: BFLOAT16}
_SUMS = {68: (FLOAT32, False), 70: (FLOAT64, False), 77: (FLOAT32, True)}
_INVALID_VALUE = 7
_FIRST_HANDLE = 1 << 44

_handles = []
errors = []
"""What the calls raised, which cannot pass through C."""


def _create(place):
    now.machine.unsafe("cublasCreate")
    ctypes.c_void_p.from_address(place).value = _FIRST_HANDLE + len(_handles)
    _handles.append({"gpu": now.machine.thread.gpu, "stream": 0, "workspace": None})


def _set_stream(handle, stream):
    _handles[handle - _FIRST_HANDLE].update(stream=stream, workspace=None)


def _set_workspace(handle, address, size):
    block = now.machine.block_at(address)
    assert address % 256 == 0
    assert address + size <= block.address + block.bytes.size
    _handles[handle - _FIRST_HANDLE]["workspace"] = address


def _multiply(handle, op_a, op_b, m, n, k, alpha, beta, batch, compute, algorithm, *arrays):
    state, (total, allows_tf32) = _handles[handle - _FIRST_HANDLE], _SUMS[compute]
    addresses, types, leading, strides = (arrays[start::4] for start in range(4))
    scale = ctypes.c_float if total is FLOAT32 else ctypes.c_double
    alpha, beta = (scale.from_address(address).value for address in (alpha, beta))
    assert (alpha, algorithm, state["gpu"]) == (1, -1, now.machine.thread.gpu)
    assert {op_a, op_b, beta} <= {0, 1}
    assert (types[0], _TYPES[types[2]]) == (types[1], total)
    assert all(map(now.machine.block_at, addresses)), "an operand is on the host"
    assert state["workspace"], "cuBLAS would share its own workspace between streams"
    matrices = map(Matrices, (bool(op_a), bool(op_b), False), leading, strides)
    gemm = Gemm(m, n, k, batch, *matrices, _TYPES[types[0]], total, allows_tf32, bool(beta))
    touched = [*addresses, state["workspace"]]
    now.machine.counts["cuBLAS"] += 1
    now.machine.counts[f"cuBLAS in {'tf32' if allows_tf32 else gemm.factor.name}"] += 1
    now.machine.enqueue(
        state["stream"], lambda: emulated_blas.multiply(gemm, *addresses), lambda: touched
    )


_CALLS = {
    b"cublasCreate_v2": _create,
    b"cublasSetStream_v2": _set_stream,
    b"cublasSetWorkspace_v2": _set_workspace,
    b"cublasGemmStridedBatchedEx": _multiply,
}


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_longlong), ctypes.c_int)
def _listener(name, words, count):
    try:
        _CALLS[name](*words[:count])
    except MemoryError:
        return 3
    except Exception as error:
        errors.append(error)
        return _INVALID_VALUE
    return 0


@cache
def path():
    """The loader goes on knowing the library by this name when the file has gone."""
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "libcublas.so")
        file.write_bytes(emulator._compile(_SOURCE, ()))
        library = ctypes.CDLL(str(file))
    ctypes.c_void_p.in_dll(library, "listener").value = ctypes.cast(
        _listener, ctypes.c_void_p
    ).value
    return str(file)
