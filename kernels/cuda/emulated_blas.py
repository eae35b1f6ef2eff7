"""The emulator's cuBLAS, by NumPy. It refuses the arguments that cuBLAS's manual rules out."""

from __future__ import annotations

import numpy as np

from gentensor.kernels.cuda.driver import Gemm, Matrices
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.host import at_address
from gentensor.kernels.scalar.scalars import FLOAT32, ScalarType

_MOST_SIZE = 2**31 - 1

_DROPPED_BITS = 13
"""How many more bits of fraction a float32 has than TF32."""


def _viewed(
    address: int, matrices: Matrices, shape: tuple[int, int, int], scalar: ScalarType
) -> HostArray:
    item, (is_transposed, leading, stride) = scalar.dtype.itemsize, matrices
    if not shape[2 if is_transposed else 1] <= leading <= _MOST_SIZE or address % item:
        raise DeviceError(f"cuBLAS would refuse {matrices} for the shape {shape}")
    strides = (stride, leading, 1) if is_transposed else (stride, 1, leading)
    return at_address(address, shape, tuple(item * step for step in strides), scalar.dtype)


def _as_tf32(values: HostArray) -> HostArray:
    bits = (values.view(np.uint32) + (1 << _DROPPED_BITS - 1)) >> _DROPPED_BITS << _DROPPED_BITS
    return np.where(np.isnan(values), values, bits.view(np.float32))


def multiply(gemm: Gemm, a: int, b: int, c: int) -> None:
    """The product, on addresses of the host."""
    m, n, k, count = sizes = gemm[:4]
    is_typed = gemm.total is gemm.factor.computed and (
        gemm.factor is FLOAT32 or not gemm.allows_tf32
    )
    if min(sizes) < 1 or max(sizes) > _MOST_SIZE or gemm.c.is_transposed or not is_typed:
        raise DeviceError(f"cuBLAS would refuse {gemm}")
    left = _viewed(a, gemm.a, (count, m, k), gemm.factor).astype(gemm.total.dtype)
    right = _viewed(b, gemm.b, (count, k, n), gemm.factor).astype(gemm.total.dtype)
    result = _viewed(c, gemm.c, (count, m, n), gemm.total)
    with np.errstate(all="ignore"):
        product = _as_tf32(left) @ _as_tf32(right) if gemm.allows_tf32 else left @ right
        result[...] = result + product if gemm.adds else product
