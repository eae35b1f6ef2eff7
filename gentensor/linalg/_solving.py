"""Linear systems, inverses, powers and the LU factorisation."""

from __future__ import annotations

import operator
from functools import reduce
from typing import Literal

from gentensor._core.axes import broadcast_shape
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, filling, views
from gentensor._data.creation import alike
from gentensor._data.halves import in_float32
from gentensor._engine import door
from gentensor._engine.recording import reads_values
from gentensor._ops.reducing import statistics
from gentensor._ops.shaping import indexing, joining, shapes
from gentensor.algebras.protocol import laws, where
from gentensor.algebras.protocol.proofs import SUMS_OF_PRODUCTS, holds, lacking
from gentensor.kernels.errors import ShapeError
from gentensor.linalg._coordinates import field_of
from gentensor.linalg._determinants import adjugate, det
from gentensor.linalg._divisors import check_solution, may_pass
from gentensor.linalg._elimination import factored, solve_triangular
from gentensor.linalg._matrices import (
    Method,
    SingularMatrixError,
    as_matrices,
    identity,
    method_for,
    require_division,
    with_differential,
)
from gentensor.linalg._systems import singular, solved


def _by_adjugate(name: str, a: Tensor, b: Tensor, right: bool) -> Tensor:
    """It waits once, unless it has an error to explain."""
    door.check(a._device)  # An earlier call's failure must not be taken for this one's.
    determinant = det(a)
    is_singular = determinant == filling.zeros((), a.algebra, device=a._device)
    divisor = where(is_singular, filling.ones((), a.algebra, device=a._device), determinant)
    try:
        x: Tensor = (b @ adjugate(a) if right else adjugate(a) @ b) / divisor[..., None, None]
        is_good = may_pass(a, x, b, right, ~statistics.any(is_singular))
    except ZeroDivisionError as error:
        raise SingularMatrixError(f"{name}: the determinant has no inverse: {error}") from None
    if not is_good:
        if statistics.any(is_singular):
            raise singular(name, is_singular)
        check_solution(name, a, x, b, right, determinant)
    return x


def _solve(name: str, a: Tensor, b: Tensor, right: bool) -> Tensor:
    method = method_for(a._layout)
    if method.divides or field_of(a._layout):
        return solved(name, a, b, right)
    if method is Method.DIVISION_FREE:
        return _by_adjugate(name, a, b, right)
    raise lacking(
        laws.field,
        a._layout,
        f"{name} needs a division ring, a commutative ring or a bilinear product over a field; "
        f"{a._layout} is none of them. For a semiring, see gt.linalg.closure",
    )


@timed
@reads_values
@in_float32
@without_tf32
def solve(
    a: Data[Element], b: object, /, *, side: Literal["left", "right"] = "left"
) -> GenTensor[Element]:
    """The x with `a @ x = b`, or for `side="right"`, with `x @ a = b`.

    a is `(..., n, n)`. b is matrices, whose batches broadcast with a's, or one vector `(n,)`.
    """
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' (a @ x = b) or 'right' (x @ a = b), got {side!r}")
    a, b = alike([a, b])
    a, right = as_matrices("solve", a, square=True, divisible=True), side == "right"
    if b.ndim == 1:
        return shapes.squeeze(
            solve(a, b[None] if right else b[:, None], side=side), -2 if right else -1
        )
    if not b.ndim or b.shape[-1 if right else -2] != a.shape[-1]:
        raise ShapeError(f"with a of shape {a.shape} on the {side}, b cannot have shape {b.shape}")
    broadcast_shape(a.shape[:-2], b.shape[:-2])
    return _solve("solve", a, conversion.convert(b, a._layout), right)


@timed
@reads_values
@in_float32
@without_tf32
def inv(a: Data[Element], /) -> GenTensor[Element]:
    """The inverses of matrices `(..., n, n)`. A pivot of exactly 0 is a `SingularMatrixError`."""
    a = as_matrices("inv", a, square=True, divisible=True)
    return _solve("inv", a, identity(a.shape[-1], a), False)


@timed
@in_float32
@without_tf32
def matrix_power(a: Data[Element], n: int, /) -> GenTensor[Element]:
    """Matrices `(..., m, m)` to the integer power n, by repeated squaring.

    For n >= 0, a semiring will do. If the product is not known to be associative and to
    distribute over the sum, the factors multiply one at a time, from left to right.
    """
    a, n = as_matrices("matrix_power", a, square=True), operator.index(n)
    if n == 0:
        return views.broadcast_to(identity(a.shape[-1], a), a.shape).forward()
    factor = result = inv(a) if n < 0 else a.forward()
    if not holds(laws.associative_multiplication | SUMS_OF_PRODUCTS, a._layout):
        return reduce(operator.matmul, [factor] * abs(n))
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ factor if bit == "1" else result @ result
    return result


@timed
@reads_values
@in_float32
@without_tf32
def lu(a: object, /) -> tuple[Tensor, Tensor, Tensor]:
    """p, l and u with `p @ a = l @ u`, for matrices `(..., m, n)`.

    With k the lesser of m and n, p is a permutation `(m, m)`, l is `(m, k)` with ones on its
    diagonal, and u is `(k, n)`. A pivot is the largest of its column, or if the algebra is exact,
    the first that is not zero.
    """
    a = as_matrices("lu", a, divisible=True)
    require_division("lu", a._layout)
    m, k = a.shape[-2], min(a.shape[-2:])
    packed, order, _ = factored("lu", a)
    p = identity(m, a)[order]
    triangles = (
        shapes.tril(packed[..., :k], -1) + identity(m, a)[:, :k],
        shapes.triu(packed[..., :k, :]),
    )

    def differential(known: list[Tensor], change: Tensor) -> list[Tensor]:
        (lower, upper), moved = known, indexing.take_along_axis(change, order[..., None], -2)
        l1, u1 = lower[..., :k, :], upper[..., :k]
        core = solve_triangular(l1, moved[..., :k, :k], unit=True)
        core = solve_triangular(u1, core, upper=True, right=True)
        dl, du = l1 @ shapes.tril(core, -1), shapes.triu(core) @ u1
        rows = solve_triangular(
            u1, moved[..., k:, :k] - lower[..., k:, :] @ du, upper=True, right=True
        )
        columns = solve_triangular(l1, moved[..., :k, k:] - dl @ upper[..., k:], unit=True)
        return [joining.concat([dl, rows], -2), joining.concat([du, columns], -1)]

    lower, upper = with_differential("lu", [a], lambda _: triangles, differential)
    return p, lower, upper
