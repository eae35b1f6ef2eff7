"""Tensors whose elements come from any algebra, with generated CPU and CUDA kernels."""

import importlib as _importlib
import typing as _typing

import ml_dtypes as _ml_dtypes
import numpy as _np

from gentensor import _moved, algebras, laws
from gentensor._core import habits as _habits
from gentensor._core.precision import precision, set_precision
from gentensor._core.profiling import profile
from gentensor._core.tape import enable_grad, no_grad
from gentensor._core.tensor import GenTensor
from gentensor._data.assembly import from_fields
from gentensor._data.creation import asarray, from_dlpack, tensor
from gentensor._data.filling import full, ones, zeros
from gentensor._ops import interface as _interface
from gentensor._ops.contracting.multilinear import cross, dot, kron, outer, tensordot, trace, vecdot
from gentensor._ops.contracting.products import matmul, tensor_vector_dot_product
from gentensor._ops.elementwise.mapping import componentwise, kernel_source, map, zip
from gentensor._ops.elementwise.named_operators import (
    add,
    bitwise_and,
    bitwise_invert,
    bitwise_or,
    bitwise_xor,
    divide,
    equal,
    floor_divide,
    greater,
    greater_equal,
    less,
    less_equal,
    multiply,
    negative,
    not_equal,
    pow,
    remainder,
    subtract,
)
from gentensor._ops.gradients.autograd import custom_gradient, grad, graph
from gentensor._ops.gradients.jacobians import hessian, jacobian, jvp
from gentensor._ops.grouping.segments import segment_sum
from gentensor._ops.reducing.exponentials import logsumexp
from gentensor._ops.reducing.means import mean
from gentensor._ops.reducing.ordering import argmax, argmin, argsort, max, min, sort
from gentensor._ops.reducing.reductions import sum
from gentensor._ops.reducing.scans import cumprod, cumsum, fold, prod, scan
from gentensor._ops.reducing.statistics import all, any, square_mean, square_sum, std, var
from gentensor._ops.reducing.top import topk
from gentensor._ops.shaping.blocks import from_blocks, to_blocks
from gentensor._ops.shaping.indexing import ndenumerate, take, take_along_axis
from gentensor._ops.shaping.joining import concat, stack
from gentensor._ops.shaping.ranges import (
    arange,
    eye,
    from_function,
    full_like,
    linspace,
    one_hot,
    ones_like,
    zeros_like,
)
from gentensor._ops.shaping.shapes import (
    broadcast_to,
    diagonal,
    expand_dims,
    flip,
    moveaxis,
    permute_dims,
    repeat,
    reshape,
    roll,
    rot90,
    split,
    squeeze,
    swapaxes,
    tile,
    transpose,
    tril,
    triu,
    unstack,
)
from gentensor.algebras.protocol import (
    Algebra,
    Scalar,
    Scalars,
    VectorSpace,
    WideReal,
    abs,
    abs2,
    absorbing_product,
    acos,
    acosh,
    asin,
    asinh,
    assume,
    atan,
    atan2,
    atanh,
    basis,
    cbrt,
    ceil,
    clip,
    conj,
    cos,
    cosh,
    cube,
    derivative,
    elementwise,
    epsilon,
    erf,
    exp,
    exp2,
    expm1,
    factory,
    fields_of,
    floating_point,
    floor,
    fma,
    in_float64,
    inverse,
    inverse_by_solving,
    isclose,
    isfinite,
    isinf,
    isnan,
    laws_of,
    log,
    log1p,
    log2,
    log10,
    log_cosh,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    magnitude,
    maximum,
    minimum,
    multiply_mod,
    nan_as_zero,
    next_up,
    normalize,
    project,
    reciprocal,
    require,
    residue,
    round,
    rsqrt,
    saturating_add,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    staged,
    step,
    structure_constants,
    subspace,
    tan,
    tanh,
    trunc,
    unit_scale,
    upper_bound,
    where,
)
from gentensor.kernels.cpu.threads import get_num_threads, set_num_threads
from gentensor.kernels.errors import AlgebraError, DeviceError, ShapeError, TraceError

if _typing.TYPE_CHECKING:
    from gentensor import fft, linalg, nn, optim, random, sparse
    from gentensor._compile.compiled import compile
    from gentensor._files.container import load, save
    from gentensor._ops.contracting.einsum import einsum
    from gentensor._ops.contracting.tables import multiplication_table
    from gentensor._ops.sliding.convolution import conv, conv_transpose
    from gentensor._ops.sliding.padding import pad, trim
    from gentensor.algebras.tabled import from_table
else:
    _ON_FIRST_USE = {
        "compile": "_compile.compiled",
        "conv": "_ops.sliding.convolution",
        "conv_transpose": "_ops.sliding.convolution",
        "einsum": "_ops.contracting.einsum",
        "from_table": "algebras.tabled",
        "load": "_files.container",
        "multiplication_table": "_ops.contracting.tables",
        "pad": "_ops.sliding.padding",
        "save": "_files.container",
        "trim": "_ops.sliding.padding",
    }

    def __getattr__(name):
        """What not every program needs is loaded on first use, to keep the import quick."""
        if name in _ON_FIRST_USE:
            value = getattr(_importlib.import_module(f"gentensor.{_ON_FIRST_USE[name]}"), name)
            _moved.publish(value, __name__)
            return globals().setdefault(name, value)
        if name in ("fft", "linalg", "nn", "optim", "random", "sparse"):
            return _importlib.import_module(f"gentensor.{name}")
        advice = f"; use {_habits.FUNCTIONS[name]}" if name in _habits.FUNCTIONS else ""
        raise AttributeError(f"module 'gentensor' has no attribute {name!r}{advice}")

    def __dir__():
        return sorted({*globals(), *__all__})


def _on_first_use(module: str, name: str) -> _typing.Any:
    return lambda *arguments: getattr(_importlib.import_module(module), name)(*arguments)


_moved.install()
_interface.fill(
    inv=_on_first_use("gentensor.linalg", "inv"),
    map_with_numba=_on_first_use("gentensor._numba.mapping", "map_with_numba"),
)

__version__ = "0.1.0"

if not _typing.TYPE_CHECKING:
    bool = _np.bool_
    int8 = _np.int8
    int16 = _np.int16
    int32 = _np.int32
    int64 = _np.int64
    uint8 = _np.uint8
    uint16 = _np.uint16
    uint32 = _np.uint32
    uint64 = _np.uint64
else:  # As the annotation of a field, these must take Python's integers, as NumPy's types do not.
    import builtins as _builtins

    bool = _builtins.bool
    int8 = int
    int16 = int
    int32 = int
    int64 = int
    uint8 = int
    uint16 = int
    uint32 = int
    uint64 = int
float16 = _np.float16
bfloat16 = _ml_dtypes.bfloat16
float32 = _np.float32
float64 = _np.float64

# NumPy's older names.
arcsin = asin
arccos = acos
arctan = atan
arctan2 = atan2
arcsinh = asinh
arccosh = acosh
arctanh = atanh
concatenate = concat
power = pow

__all__ = [
    "Algebra", "AlgebraError", "DeviceError", "GenTensor", "Scalar", "Scalars", "ShapeError",
    "TraceError", "VectorSpace", "WideReal", "abs", "abs2", "absorbing_product", "acos", "acosh",
    "add", "algebras", "all", "any", "arange", "arccos", "arccosh", "arcsin", "arcsinh", "arctan",
    "arctan2", "arctanh", "argmax", "argmin", "argsort", "asarray", "asin", "asinh", "assume",
    "atan", "atan2", "atanh", "basis", "bfloat16", "bitwise_and", "bitwise_invert", "bitwise_or",
    "bitwise_xor", "bool", "broadcast_to", "cbrt", "ceil", "clip", "compile", "componentwise",
    "concat", "concatenate", "conj", "conv", "conv_transpose", "cos", "cosh", "cross", "cube",
    "cumprod", "cumsum", "custom_gradient", "derivative", "diagonal", "divide", "dot", "einsum",
    "elementwise", "enable_grad", "epsilon", "equal", "erf", "exp", "exp2", "expand_dims", "expm1",
    "eye", "factory", "fft", "fields_of", "flip", "float16", "float32", "float64", "floating_point",
    "floor", "floor_divide", "fma", "fold", "from_blocks", "from_dlpack", "from_fields",
    "from_function", "from_table", "full", "full_like", "get_num_threads", "grad", "graph",
    "greater", "greater_equal", "hessian", "in_float64", "int8", "int16", "int32", "int64",
    "inverse", "inverse_by_solving", "isclose", "isfinite", "isinf", "isnan", "jacobian", "jvp",
    "kernel_source", "kron", "laws", "laws_of", "less", "less_equal", "linalg", "linspace", "load",
    "log", "log1p", "log2", "log10", "log_cosh", "logical_and", "logical_not", "logical_or",
    "logical_xor", "logsumexp", "magnitude", "map", "matmul", "max", "maximum", "mean", "min",
    "minimum", "moveaxis", "multiplication_table", "multiply", "multiply_mod", "nan_as_zero",
    "ndenumerate", "negative", "next_up", "nn", "no_grad", "normalize", "not_equal", "one_hot",
    "ones", "ones_like", "optim", "outer", "pad", "permute_dims", "pow", "power", "precision",
    "prod", "profile", "project", "random", "reciprocal", "remainder", "repeat", "require",
    "reshape", "residue", "roll", "rot90", "round", "rsqrt", "saturating_add", "save", "scan",
    "segment_sum", "set_num_threads", "set_precision", "sign", "sin", "sinh", "sort", "sparse",
    "split", "sqrt", "square", "square_mean", "square_sum", "squeeze", "stack", "staged", "std",
    "step", "structure_constants", "subspace", "subtract", "sum", "swapaxes", "take",
    "take_along_axis", "tan", "tanh", "tensor", "tensor_vector_dot_product", "tensordot", "tile",
    "to_blocks", "topk", "trace", "transpose", "tril", "trim", "triu", "trunc", "uint8", "uint16",
    "uint32", "uint64", "unit_scale", "unstack", "upper_bound", "var", "vecdot", "where", "zeros",
    "zeros_like", "zip",
]  # fmt: skip

_moved.publish_all(__name__)
_moved.publish_all(algebras.__name__)
