"""The containers that users hold data in, as the lists and arrays that NumPy reads without loss.

By itself NumPy drops a mask, turns pandas's missing values into NaN and the integers beside them
into floats, and flattens an mpmath matrix. Other libraries are known here by their attributes, so
that none is imported.
"""

from __future__ import annotations

import array
from collections.abc import Iterator, Mapping, Sequence, Set, ValuesView
from typing import Any

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import dlpack
from gentensor._engine import door
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.objects import object_array
from gentensor.kernels.scalar.scalars import BOOL

_PLAIN = (int, float, complex, str, np.generic, GenTensor, Algebra)
_BUFFERS = (bytearray, memoryview, array.array)
_MISSING = "the data has missing values, which a tensor cannot hold; fill or drop them first"


def kinds_in(data: object) -> set[type]:
    """The classes of what nested lists hold."""
    if not isinstance(data, list | tuple):
        return {type(data)}
    kinds = set(map(type, data))
    nested = any(issubclass(kind, list | tuple) for kind in kinds)
    return set().union(*map(kinds_in, data)) if nested else kinds


def is_plain(kind: type) -> bool:
    """Whether instances of a class are known to need no opening."""
    return kind is np.ndarray or issubclass(kind, _PLAIN)


def _column(column: Any) -> HostArray:
    """A series, an index or an extension array of pandas. In NumPy's own floats, NaN is a value."""
    if not isinstance(column.dtype, np.dtype) and column.isna().any():
        raise ValueError(_MISSING)
    return np.asarray(column)


def _table(frame: Any, exactly: bool) -> HostArray:
    """A data frame of pandas."""
    dtypes = set(frame.dtypes)
    if len(dtypes) <= 1 and all(isinstance(dtype, np.dtype) for dtype in dtypes):
        return np.asarray(frame)
    columns = [_column(column) for _, column in frame.items()]
    for column in columns:
        check_numeric(column)
    differ = len({column.dtype for column in columns}) > 1
    return np.stack(columns, axis=1, dtype=object if exactly and differ else None)


def opened(data: Any, exactly: bool) -> object:
    """One container as a list or an array, and anything else as it is.

    With `exactly`, columns of different dtypes become Python's numbers instead of floats.
    """
    if is_plain(type(data)) or isinstance(data, list | tuple | bytes):
        return data
    if hasattr(data, "__dask_graph__") and hasattr(data, "__array__"):
        data = data.compute()  # Its chunks may be masked.
    if isinstance(data, np.ma.MaskedArray):
        check_numeric(data)
        if np.ma.is_masked(data):
            raise ValueError(
                "a tensor has no mask; fill the masked entries first, with data.filled(x)"
            )
        return np.asarray(data)
    if isinstance(data, Sequence):
        return np.asarray(data) if isinstance(data, _BUFFERS) else list(data)
    if hasattr(data, "isna") and hasattr(data, "to_numpy"):
        return _table(data, exactly) if data.ndim == 2 else _column(data)
    nulls = getattr(data, "null_count", None)  # Arrow
    if isinstance(nulls, int) and nulls:
        raise ValueError(_MISSING)
    if hasattr(data, "rows") and hasattr(data, "cols"):  # A matrix of mpmath or SymPy
        return object_array(list(data)).reshape(data.rows, data.cols)
    if hasattr(data, "toarray") or is_foreign_sparse(data):
        dense = "toarray" if hasattr(data, "toarray") else "to_dense"
        raise AlgebraError(
            f"a tensor is dense; if a sparse matrix fits in memory, pass data.{dense}(), or keep "
            "it sparse with gt.sparse.asarray"
        )
    if hasattr(data, "__array_interface__") and not hasattr(data, "dtype"):  # An image
        return np.asarray(data)
    if hasattr(data, "bfloat16") and data.is_floating_point() and data.element_size() < 4:
        return data.float()  # NumPy lacks most of PyTorch's narrow floats.
    return data


def is_foreign_sparse(data: Any) -> bool:
    """Whether it is one of SciPy's sparse matrices, or a tensor of PyTorch's in a sparse layout."""
    return hasattr(data, "tocoo") or (
        hasattr(data, "to_sparse_coo") and "sparse" in str(data.layout)
    )


def shared_half(data: Any) -> object | None:
    """A PyTorch tensor of float16 or bfloat16, as NumPy's view or on its GPU. Otherwise None."""
    if not (hasattr(data, "bfloat16") and data.is_floating_point() and data.element_size() == 2):
        return None
    if data.is_cpu:
        return dlpack.imported(data.resolve_neg())
    return data if data.is_cuda else None


def opened_throughout(data: object, exactly: bool) -> object:
    """Data with the containers at every depth opened. Those that are no array are refused."""
    data = opened(data, exactly)
    if isinstance(data, list | tuple):
        if all(map(is_plain, set(map(type, data)))):
            return data
        return [opened_throughout(item, exactly) for item in data]
    if isinstance(data, Algebra):
        return data
    name = type(data).__name__
    if isinstance(data, Mapping):
        raise AlgebraError(f"a {name} is not an array; pass list(data.values())")
    if isinstance(data, Set):
        raise AlgebraError(f"a {name} has no order; pass sorted(data)")
    if isinstance(data, Iterator | ValuesView):
        raise AlgebraError(f"a {name} has no shape; pass list(data)")
    if isinstance(data, bytes):
        raise AlgebraError("bytes have no dtype; pass np.frombuffer(data, dtype)")
    return data


def is_missing(value: object) -> bool:
    """Whether an object marks a gap, as `None` does, and the `NA` and `NaT` of pandas."""
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def check_numeric(data: HostArray) -> None:
    """Refuse the dtypes that a conversion would turn into numbers of no meaning."""
    if data.dtype.kind in "mM":
        raise AlgebraError(
            f"{data.dtype} holds times, not numbers; count them in a unit, as with "
            "(data - start) / np.timedelta64(1, 's')"
        )
    if data.dtype.names:
        raise AlgebraError(
            f"a structured array has the fields {data.dtype.names}; pass one of them, or "
            "numpy.lib.recfunctions.structured_to_unstructured(data)"
        )


def check_no_nan(data: Tensor, layout: Layout) -> None:
    """NaN is how most data marks a missing value, and an integer or a boolean has none."""
    source, target = data._layout.scalar, layout.scalar
    # An algebra that validates its integers sees the NaN, and has its own words for it.
    loses_nan = target is BOOL or (target.is_integer and not layout.validates)
    if source.is_float and loses_nan and data.size and np.isnan(door.read(data)).any():
        raise ValueError(f"the data has a NaN, which {layout} cannot hold; fill or drop it first")
