"""Makes sparse matrices from coordinates, from SciPy's and from dense tensors."""

from __future__ import annotations

import operator
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Element, GenTensor, Tensor
from gentensor._data import copying, creation, views
from gentensor._data.containers import is_foreign_sparse
from gentensor._data.filling import zeros
from gentensor._engine import routines
from gentensor._engine.recording import about_to_read, for_all_calls
from gentensor._ops.grouping.groupings import picked
from gentensor._ops.grouping.segments import added_by, checked_labels
from gentensor._ops.shaping import gathering, indexing
from gentensor.kernels.errors import ShapeError
from gentensor.sparse import _patterns
from gentensor.sparse._matrix import SparseMatrix
from gentensor.sparse._patterns import Pattern


def _as_shape(shape: Sequence[int]) -> tuple[int, int]:
    sizes = [*map(operator.index, shape)] if np.iterable(shape) else []
    if len(sizes) != 2 or not all(0 <= size < sys.maxsize for size in sizes):
        raise ShapeError(f"a sparse matrix has two sizes, from 0 to 2**63 - 2; got {shape}")
    return sizes[0], sizes[1]


def _tensors_in(data: object) -> Iterator[Tensor]:
    if isinstance(data, GenTensor):
        yield data
    elif isinstance(data, Sequence) and not isinstance(data, str | range):
        for item in data:
            if type(item) is not int:
                yield from _tensors_in(item)


@timed
def from_coordinates(
    rows: object,
    columns: object,
    values: object,
    shape: Sequence[int],
    algebra: AlgebraOf[Element] = None,
    *,
    device: str | None = None,
) -> SparseMatrix[Element]:
    """A sparse matrix that has `values[k]` at row `rows[k]` and column `columns[k]`.

    Entries at one place are added by the algebra's `+`, in the order given. Every other entry is
    kept, even if it is 0 or the algebra's zero. The values are copied, and gradients reach them.

    Args:
        rows: Integers from 0 to `shape[0] - 1`, of shape `(k,)`, in any order.
        columns: Integers from 0 to `shape[1] - 1`, of the same shape.
        values: A tensor of shape `(k,)`, data for one, or one element for all the entries.
        shape: The numbers of rows and of columns.
        algebra: How to read the values, as for `gt.tensor`.
        device: Where the matrix goes. By default it is where the values are.

    Raises:
        IndexError: If a row or a column is negative, too large or no integer.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> roads = gt.sparse.from_coordinates([0, 1, 0], [1, 0, 1], [5.0, 0.0, 2.0], (2, 2), MinPlus)
    >>> roads.dense().value.tolist()
    [[inf, 2.0], [0.0, inf]]
    """
    sizes, t = _as_shape(shape), creation.asarray(values, algebra, device=device)
    for given in _tensors_in([rows, columns]):
        about_to_read(given)
    with for_all_calls(t._device):
        places = [indexing.as_integers(given) for given in (rows, columns)]
        length = places[0].shape
        if len(length) != 1 or places[1].shape != length or t.shape not in (length, ()):
            raise ShapeError(
                "rows, columns and values must each have one axis, of one length; got shapes "
                f"{length}, {places[1].shape} and {t.shape}"
            )
        checked = map(checked_labels, ("row", "column"), places, sizes)
        own_rows, own_columns = (copying.to(labels, t._device) for labels in checked)
        pattern, into = _patterns.merged(own_rows, own_columns, sizes)
    t = views.broadcast_to(t, own_rows.shape)
    return SparseMatrix(
        pattern, picked(t, into.order) if into.count == len(t) else added_by(t, into)
    )


def _stored_entries(matrix: Any) -> tuple[object, object, object]:
    """The rows, the columns and the values of all that a matrix of SciPy's or PyTorch's stores."""
    if not hasattr(matrix, "tocoo"):
        found = matrix.detach().to_sparse_coo()
        if found.dense_dim():
            raise ShapeError("both axes of PyTorch's tensor must be sparse; use to_sparse(2)")
        rows, columns = found._indices()  # Coalescing would add duplicates as reals.
        return rows, columns, found._values()
    if matrix.format == "dia":  # Its conversions drop zeros, so they are given numbers instead.
        numbers = np.arange(1, matrix.data.size + 1).reshape(matrix.data.shape)
        found = type(matrix)((numbers, matrix.offsets), matrix.shape).tocoo()
        return found.row, found.col, matrix.data.ravel()[found.data - 1]
    found = matrix.tocoo()
    return found.row, found.col, found.data


def _from_dense(t: Tensor) -> SparseMatrix[Any]:
    if t.ndim != 2:
        raise ShapeError(f"a sparse matrix has two axes, got shape {t.shape}")
    about_to_read(t)
    with for_all_calls(t._device):
        rows, columns = routines.nonzero(t != zeros((), t.algebra, device=t._device))
        pattern = Pattern.of_sorted(rows.copy(), columns.copy(), _as_shape(t.shape))
    return SparseMatrix(pattern, gathering.gather(t, [pattern.rows.labels, pattern.columns.labels]))


@timed
def asarray(
    data: object, algebra: AlgebraOf[Element] = None, *, device: str | None = None
) -> SparseMatrix[Element]:
    """A sparse matrix of the stored entries of another, or of a dense one's that are not zero.

    Args:
        data: A sparse matrix of SciPy's or PyTorch's, a `SparseMatrix`, or a dense tensor or the
            data for one. All that a sparse one stores is kept, zeros too, and duplicates are added
            by the algebra's `+`. A dense one loses only the algebra's own zero, which for `MinPlus`
            is infinity and not 0.
        algebra: What `astype` converts a sparse one's entries to, or how `gt.tensor` reads a
            dense one.
        device: Where the matrix goes. By default it is where the data is.

    >>> import scipy.sparse
    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> gt.sparse.asarray(scipy.sparse.coo_array(([0.0], ([0], [1])), (2, 2)), MinPlus)
    SparseMatrix(shape=(2, 2), nnz=1, MinPlus[float64])
    """
    if isinstance(data, SparseMatrix):
        converted = data if algebra is None else data.astype(algebra)
        return converted if device is None else converted.to(device)
    if not is_foreign_sparse(data):
        return _from_dense(creation.asarray(data, algebra, device=device))
    shape = _as_shape(getattr(data, "shape", ()))
    rows, columns, numbers = _stored_entries(data)
    values = creation.asarray(numbers, device=device)
    return from_coordinates(
        rows, columns, values if algebra is None else values.astype(algebra), shape
    )
