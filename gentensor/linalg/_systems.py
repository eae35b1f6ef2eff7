"""Linear systems by elimination: over a division ring, or in coordinates over a field."""

from __future__ import annotations

import numpy as np

from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine.routines import lapack
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.shaping import indexing, joining, shapes
from gentensor.algebras.protocol.nesting import Layout
from gentensor.linalg._coordinates import field_of, folded, multipliers, unfolded
from gentensor.linalg._divisors import can_all_divide, check_pivots
from gentensor.linalg._echelon import echelon
from gentensor.linalg._elimination import eliminated, solve_triangular
from gentensor.linalg._exact import bits_of
from gentensor.linalg._matrices import (
    SingularMatrixError,
    diagonal,
    has_lapack,
    identity,
    method_for,
    with_differential,
)


def singular(name: str, bad: Tensor) -> SingularMatrixError:
    index = tuple(np.argwhere(bad.numpy())[0].tolist())
    place = f" at index {index}" if index else ""
    return SingularMatrixError(f"{name}: the matrix{place} has no inverse")


def _inverse_on_bits(name: str, a: Tensor) -> Tensor:
    n = a.shape[-1]
    one = views.broadcast_to(identity(n, a), a.shape)
    form = echelon(joining.concat([a, one], -1), reduced=True).matrix
    if statistics.any(bad := ~statistics.all(diagonal(form), -1)):
        raise singular(name, bad)
    return form[..., n:]


def _by_elimination(name: str, a: Tensor, b: Tensor, right: bool) -> Tensor:
    if has_lapack(a):
        try:
            (x,) = lapack("solve", *((a.mT, b.mT) if right else (a, b)))
        except np.linalg.LinAlgError:
            raise singular(name, lapack("slogdet", a.mT if right else a)[0] == 0) from None
        return x.mT if right else x
    if bits_of(a):
        inverse = _inverse_on_bits(name, a)
        return b @ inverse if right else inverse @ b
    packed, order, _ = eliminated(a)
    if not can_all_divide(pivots := diagonal(packed)):
        check_pivots(name, pivots)
        if statistics.any(bad := ~statistics.all(pivots, -1)):
            raise singular(name, bad)
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    order = views.broadcast_to(order, (*batch, a.shape[-1]))
    if right:
        x = solve_triangular(packed, b, upper=True, right=True)
        x = solve_triangular(packed, x, unit=True, right=True)
        return indexing.take_along_axis(x, ordering.argsort(order)[..., None, :])
    b = indexing.take_along_axis(
        views.broadcast_to(b, (*batch, *b.shape[-2:])), order[..., None], -2
    )
    return solve_triangular(packed, solve_triangular(packed, b, unit=True), upper=True)


def _by_coordinates(name: str, a: Tensor, b: Tensor, right: bool, field: Layout) -> Tensor:
    """Each element of a becomes the matrix by which it multiplies, in one system over the field."""
    d, n = a._layout.width, a.shape[-1]
    a, b = (a.mT, b.mT) if right else (a, b)
    matrix = shapes.moveaxis(multipliers(a, field, right), -1, -3).reshape(
        *a.shape[:-2], n * d, n * d
    )
    columns = unfolded(b, field).mT.reshape(*b.shape[:-2], n * d, b.shape[-1])
    x = solved(name, matrix, columns, False)
    x = folded(x.reshape(*x.shape[:-2], n, d, b.shape[-1]).mT, a._layout)
    return x.mT if right else x


def solved(name: str, a: Tensor, b: Tensor, right: bool) -> Tensor:
    """The x with `a @ x = b`, or if `right`, with `x @ a = b`."""
    if not method_for(a._layout).divides:
        field = field_of(a._layout)
        assert field is not None
        return _by_coordinates(name, a, b, right, field)

    def differential(known: list[Tensor], da: Tensor, db: Tensor) -> list[Tensor]:
        x, inverse = known[0], inverse_of(known[1])
        return [(db - x @ da) @ inverse if right else inverse @ (db - da @ x)]

    return with_differential(
        name, [a, b], lambda a, b: [_by_elimination(name, a, b, right)], differential, reads=[a]
    )[0]


def inverse_of(a: Tensor) -> Tensor:
    return solved("inv", a, identity(a.shape[-1], a), False)
