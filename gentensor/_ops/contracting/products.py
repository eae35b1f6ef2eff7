"""Matrix and dot products."""

from __future__ import annotations

import operator
from functools import lru_cache

from gentensor._core.axes import broadcast_shape
from gentensor._core.operations import Binary
from gentensor._core.profiling import timed
from gentensor._core.tensor import AlgebraOf, Data, Element, GenTensor, Tensor
from gentensor._data import maps, views
from gentensor._data.creation import as_tensors
from gentensor._engine.tracing import Traced
from gentensor._ops.contracting import contraction
from gentensor._ops.contracting.patterns import Edges, Passes, Pattern
from gentensor._ops.reducing import reductions
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Nest, Shape, broadcast_access, counters


class _Matmul(Pattern):
    name = "matmul"

    def __init__(self, left: Shape, right: Shape) -> None:
        if not left or not right or left[-1] != right[-min(2, len(right))]:
            raise ShapeError(
                f"matmul takes shapes (..., m, k) and (..., k, n), or a vector (k,) for either; "
                f"got {left} and {right}"
            )
        batch = broadcast_shape(left[:-2], right[:-2])
        rows, columns = left[-2:-1], right[1:][-1:]
        *outer, i, k, j = counters(len(batch) + 3)
        row = (i,) if rows else ()
        column = (j,) if columns else ()
        self.shapes = left, right, (*batch, *rows, *columns)
        self._nest = Nest(
            (*batch, *(rows or (1,)), left[-1], *(columns or (1,))),
            (
                (*broadcast_access(left[:-2], outer), *row, k),
                (*broadcast_access(right[:-2], outer), k, *column),
                (*outer, *row, *column),
            ),
        )

    def passes(self, target: int, edges: Edges) -> Passes:
        return Passes([self._nest], {})

    def by_definition(self, product: Traced, a: Tensor, b: Tensor) -> Tensor:
        a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
        terms = maps.broadcast(product, [a[..., None], b[..., None, :, :]])
        return views.reshape(reductions.sum(terms, -2), self.shapes[-1])


matmul_pattern = lru_cache(maxsize=1024)(_Matmul)


def result_shape(left: Shape, right: Shape) -> Shape:
    return matmul_pattern(left, right).shapes[-1]


@timed
def matmul(
    a: Data[Element],
    b: object,
    *,
    product: Binary | None = None,
    fast: bool | None = None,
    accumulate: AlgebraOf = None,
) -> GenTensor[Element]:
    """The matrix product `a @ b`, by the algebra's own `*` and `+`.

        result[..., i, j] = sum over k of  a[..., i, k] * b[..., k, j]

    The leading axes broadcast. Either operand may be a vector `(k,)`, and the result then lacks
    that operand's other axis. Multiply a sparse matrix with `@` instead.

    Args:
        a: The left factors, of shape `(..., m, k)`.
        b: The right factors, of shape `(..., k, n)`.
        product: A function of two elements that replaces `*`.
        fast: True uses a scheme with fewer real products, if there is one. That is accurate in norm
            but not in each component, and it spreads infinities. False uses direct products, and
            None follows `gt.precision`.
        accumulate: A more precise scalar to compute in, such as `DoubleFloat` for float32. The
            result is rounded once, at the end. It overrides `fast`.

    Returns:
        The product, of shape `(..., m, n)`.

    Raises:
        ShapeError: If the inner sizes differ, or the leading axes do not broadcast.

    >>> import gentensor as gt
    >>> from gentensor.algebras import MinPlus
    >>> roads = gt.tensor([[0.0, 1.0, 9.0], [1.0, 0.0, 2.0], [9.0, 2.0, 0.0]], MinPlus)
    >>> gt.matmul(roads, roads)[0]  # the shortest ways of up to two roads
    GenTensor([0., 1., 3.], MinPlus[float64])
    """
    a, b = as_tensors(a, b)
    return contraction.contract(matmul_pattern(a.shape, b.shape), a, b, product, fast, accumulate)


@timed
def tensor_vector_dot_product(a: Data[Element], b: object) -> GenTensor[Element]:
    """The sum of `a * b` over the last axis, with no conjugate.

    Args:
        a: Vectors of shape `(..., n)`.
        b: Vectors of shape `(..., n)`. The leading axes broadcast against those of `a`.

    >>> import gentensor as gt
    >>> gt.tensor_vector_dot_product([[1j, 2], [3, 4]], [1j, 1])
    GenTensor([(1., 0.), (4., 3.)], Complex[float64])
    """
    a, b = as_tensors(a, b)
    if not a.ndim or a.shape[-1:] != b.shape[-1:]:
        raise ShapeError(
            f"a dot product needs last axes of one length, got {a.shape} and {b.shape}"
        )
    return reductions.sum_of(operator.mul, [a, b], (max(a.ndim, b.ndim) - 1,))
