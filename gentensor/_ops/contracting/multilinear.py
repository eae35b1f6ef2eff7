"""NumPy's other products, as cases of `einsum`. The first operand's factors go left."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from gentensor._core.axes import as_axes
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor
from gentensor._data.creation import as_tensors
from gentensor._ops.contracting import einsum
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import joining, shapes
from gentensor.algebras.protocol.basics import conj
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError


@timed
def tensordot(
    a: Data[Element],
    b: object,
    /,
    axes: int | Sequence[Any] = 2,
    *,
    fast: bool | None = None,
    accumulate: AlgebraOf = None,
) -> GenTensor[Element]:
    """The sums of `a * b` over pairs of axes, with the factors from `a` on the left.

    Args:
        a: The left operand.
        b: The right operand.
        axes: A count n, which pairs the last n axes of `a` with the first n of `b`. Or a pair that
            lists the axes of `a` and those of `b`.
        fast: Whether to use a scheme with fewer real products, as for `gt.matmul`.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end.

    Returns:
        A tensor with the remaining axes of `a`, and then those of `b`.

    >>> import gentensor as gt
    >>> gt.tensordot(gt.ones((2, 3, 4)), gt.ones((3, 5)), ([1], [0])).shape
    (2, 4, 5)
    """
    a, b = as_tensors(a, b)
    pair = axes if isinstance(axes, Sequence) else (range(-axes, 0), range(axes))
    if len(pair) != 2 or (not isinstance(axes, Sequence) and axes < 0):
        raise ShapeError(f"axes must be a count, or a pair of lists of axes; got {axes}")
    first, second = as_axes(pair[0], a.shape), as_axes(pair[1], b.shape)
    if [a.shape[n] for n in first] != [b.shape[n] for n in second]:
        raise ShapeError(
            f"axes {first} of {a.shape} and {second} of {b.shape} must have the same sizes"
        )
    left = tuple(range(a.ndim))
    right = tuple(first[second.index(n)] if n in second else a.ndim + n for n in range(b.ndim))
    result = tuple(label for label in left + right if label not in first)
    return einsum.contracted([a, b], [left, right], result, fast, accumulate)


@timed
def dot(a: Data[Element], b: object, /) -> GenTensor[Element]:
    """NumPy's dot product: the sums of `a * b` over one axis of each, with no conjugate.

    For vectors it is their inner product, and for matrices their matrix product. If an operand has
    no axes, it is `a * b`.

    Args:
        a: The left operand, whose last axis is summed.
        b: The right operand, whose last axis but one is summed, or its only axis.

    >>> import gentensor as gt
    >>> gt.dot([1j, 2], [1j, 1])
    GenTensor((1., 0.), Complex[float64])
    """
    a, b = as_tensors(a, b)
    return tensordot(a, b, (-1, -min(2, b.ndim)) if a.ndim and b.ndim else 0)


@timed
def vecdot(a: Data[Element], b: object, /, *, axis: int = -1) -> GenTensor[Element]:
    """The inner product along an axis: the sum of `conj(a) * b`.

    Args:
        a: The vectors that are conjugated.
        b: Vectors of the same length. The other axes broadcast against those of `a`.
        axis: The axis that the vectors lie along.

    >>> import gentensor as gt
    >>> gt.vecdot([1j, 2], [1j, 1])
    GenTensor((3., 0.), Complex[float64])
    """
    a, b = (shapes.moveaxis(t, axis, -1) for t in as_tensors(a, b))
    if a.shape[-1] != b.shape[-1]:
        raise ShapeError(f"vecdot needs axes of one length, got {a.shape[-1]} and {b.shape[-1]}")
    return einsum.einsum("...i,...i->...", conj(a), b)


@timed
def outer(a: Data[Element], b: object, /) -> GenTensor[Element]:
    """The matrix of all the products `a[i] * b[j]`, with no conjugate.

    Args:
        a: The left factors, which are flattened. There is a row for each.
        b: The right factors, which are flattened. There is a column for each.

    >>> import gentensor as gt
    >>> gt.outer([1.0, 2.0], [3.0, 4.0]).tolist()
    [[3.0, 4.0], [6.0, 8.0]]
    """
    a, b = as_tensors(a, b)
    return tensordot(a.reshape(-1), b.reshape(-1), 0)


@timed
def kron(a: Data[Element], b: object, /) -> GenTensor[Element]:
    """The Kronecker product, which has the block `x * b` for each element x of `a`.

    Each size of the result is the product of the operands' sizes on that axis.

    Args:
        a: The left factors.
        b: The right factors. The operand with fewer axes gets leading axes of size 1.

    >>> import gentensor as gt
    >>> gt.kron([1.0, 10.0], [1.0, 2.0, 3.0]).tolist()
    [1.0, 2.0, 3.0, 10.0, 20.0, 30.0]
    """
    a, b = as_tensors(a, b)
    rank = max(a.ndim, b.ndim)
    a, b = (t[(None,) * (rank - t.ndim)] for t in (a, b))
    labels = [tuple(range(start, 2 * rank, 2)) for start in (0, 1)]
    blocks = einsum.contracted([a, b], labels, tuple(range(2 * rank)))
    return blocks.reshape([m * n for m, n in zip(a.shape, b.shape, strict=True)])


class _Crossing(Protocol):
    """An element with a cross product of its own."""

    def cross(self, other: Value, /) -> Value: ...


def _own_cross(a: _Crossing, b: Value) -> Value:
    return a.cross(b)


def _determinant(a: Value, b: Value, c: Value, d: Value) -> Value:
    return a * b - c * d


@timed
def cross(a: Data[Element], b: object, /, *, axis: int = -1) -> GenTensor[Element]:
    """The cross product of vectors of length 3, with the factors from `a` on the left.

    If the algebra has a `cross` method, as `Trivector` does, that is applied to each pair of
    elements instead.

    Args:
        a: The left vectors.
        b: The right vectors. The other axes broadcast against those of `a`.
        axis: The axis of length 3.

    >>> import gentensor as gt
    >>> gt.cross([1.0, 0.0, 0.0], [0.0, 1.0, 0.0]).tolist()
    [0.0, 0.0, 1.0]
    """
    a, b = as_tensors(a, b)
    if a._layout.families and hasattr(a._layout.families[0], "cross"):
        return mapping.apply(_own_cross, (a, b))
    u, v = (shapes.unstack(t, axis) for t in (a, b))
    if len(u) != 3 or len(v) != 3:
        raise ShapeError(
            f"cross needs axis {axis} to have length 3, got shapes {a.shape} and {b.shape}"
        )
    parts = (
        mapping.apply(_determinant, (u[i], v[j], u[j], v[i])) for i, j in ((1, 2), (2, 0), (0, 1))
    )
    return joining.stack(parts, axis)


@timed
def trace(
    t: Data[Element], /, offset: int = 0, axis1: int = 0, axis2: int = 1
) -> GenTensor[Element]:
    """The sum of the elements `t[i, i + offset]` on two axes, which the result lacks.

    As in NumPy, those are by default the first two axes. For a batch of matrices `(..., m, n)`,
    give `axis1=-2, axis2=-1`.

    Args:
        t: A tensor of at least two axes, or data for one.
        offset: How far the diagonal is above the main one. A negative one is below it.
        axis1: The axis of the rows.
        axis2: The axis of the columns.

    >>> import gentensor as gt
    >>> gt.trace([[1j, 2], [3, 4]])
    GenTensor((4., 1.), Complex[float64])
    """
    return reductions.sum(shapes.diagonal(t, offset, axis1, axis2), -1)
