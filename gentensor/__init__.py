"""Tensors whose elements come from any algebra, with generated CPU and CUDA kernels."""

import numpy as _np

from gentensor._core.tensor import GenTensor  # isort: skip
from gentensor import algebras, laws, nn, optim, random
from gentensor._core.tape import no_grad
from gentensor._ops.convolution import conv, conv_transpose
from gentensor._ops.creation import asarray, full, ones, tensor, zeros
from gentensor._ops.mapping import componentwise, kernel_source, map, zip
from gentensor._ops.products import matmul, tensor_vector_dot_product
from gentensor._ops.reductions import mean, sum
from gentensor._ops.views import broadcast_to, permute_dims, reshape
from gentensor.algebras.protocol import (
    Algebra,
    Scalar,
    VectorSpace,
    WideReal,
    abs,
    abs2,
    atan2,
    conj,
    cos,
    cosh,
    derivative,
    elementwise,
    epsilon,
    exp,
    factory,
    fields_of,
    floating_point,
    fma,
    inverse,
    laws_of,
    log,
    log1p,
    maximum,
    minimum,
    multiply_mod,
    next_up,
    normalize,
    require,
    residue,
    saturating_add,
    sin,
    sinh,
    sqrt,
    staged,
    structure_constants,
    tan,
    tanh,
    times_zero,
    unit_scale,
    upper_bound,
    where,
)
from gentensor.algebras.tabled import from_table
from gentensor.kernels.cpu.pool import get_num_threads, set_num_threads
from gentensor.kernels.errors import AlgebraError, DeviceError, ShapeError, TraceError

__version__ = "0.1.0"

bool = _np.bool_
int8 = _np.int8
int16 = _np.int16
int32 = _np.int32
int64 = _np.int64
uint8 = _np.uint8
uint16 = _np.uint16
uint32 = _np.uint32
uint64 = _np.uint64
float32 = _np.float32
float64 = _np.float64

__all__ = [
    "Algebra",
    "AlgebraError",
    "DeviceError",
    "GenTensor",
    "Scalar",
    "ShapeError",
    "TraceError",
    "VectorSpace",
    "WideReal",
    "abs",
    "abs2",
    "algebras",
    "asarray",
    "atan2",
    "bool",
    "broadcast_to",
    "componentwise",
    "conj",
    "conv",
    "conv_transpose",
    "cos",
    "cosh",
    "derivative",
    "elementwise",
    "epsilon",
    "exp",
    "factory",
    "fields_of",
    "float32",
    "float64",
    "floating_point",
    "fma",
    "from_table",
    "full",
    "get_num_threads",
    "int8",
    "int16",
    "int32",
    "int64",
    "inverse",
    "kernel_source",
    "laws",
    "laws_of",
    "log",
    "log1p",
    "map",
    "matmul",
    "maximum",
    "mean",
    "minimum",
    "multiply_mod",
    "next_up",
    "nn",
    "no_grad",
    "normalize",
    "ones",
    "optim",
    "permute_dims",
    "random",
    "require",
    "reshape",
    "residue",
    "saturating_add",
    "set_num_threads",
    "sin",
    "sinh",
    "sqrt",
    "staged",
    "structure_constants",
    "sum",
    "tan",
    "tanh",
    "tensor",
    "tensor_vector_dot_product",
    "times_zero",
    "uint8",
    "uint16",
    "uint32",
    "uint64",
    "unit_scale",
    "upper_bound",
    "where",
    "zeros",
    "zip",
]
