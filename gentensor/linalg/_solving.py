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
    """The x with `a @ x = b`, or with `x @ a = b`.

    Args:
        a: Matrices of shape `(..., n, n)`, over a division ring, a commutative ring, or an algebra
            with a bilinear product over a field. Integers become floats, and `Object(int)` becomes
            Fractions.
        b: Matrices whose leading axes broadcast with a's, or one vector of shape `(n,)`.
        side: The side of x on which a stands: "left" for `a @ x = b`, or "right" for `x @ a = b`.

    Raises:
        SingularMatrixError: If a pivot is exactly zero, or the determinant has no inverse.

    >>> import gentensor as gt
    >>> from gentensor.algebras import GF
    >>> a, b = gt.tensor([[1, 2], [3, 4]], GF(7)), gt.tensor([5, 4], GF(7))
    >>> gt.linalg.solve(a, b).numpy().tolist()
    [1, 2]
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
    """The inverse of each matrix.

    Args:
        a: Matrices of shape `(..., n, n)`, over a division ring, a commutative ring, or an algebra
            with a bilinear product over a field. Integers become floats, and `Object(int)` becomes
            Fractions.

    Raises:
        SingularMatrixError: If a pivot is exactly zero, or the determinant has no inverse.

    >>> import gentensor as gt
    >>> from gentensor.algebras import GF
    >>> gt.linalg.inv(gt.tensor([[1, 2], [3, 4]], GF(7))).numpy().tolist()
    [[5, 1], [5, 3]]
    """
    a = as_matrices("inv", a, square=True, divisible=True)
    return _solve("inv", a, identity(a.shape[-1], a), False)


@timed
@in_float32
@without_tf32
def matrix_power(a: Data[Element], n: int, /) -> GenTensor[Element]:
    """Each matrix to an integer power, by repeated squaring.

    If the product is not known to be associative and to distribute over the sum, the factors
    multiply one at a time, from left to right.

    Args:
        a: Matrices of shape `(..., m, m)`. A semiring will do, unless n is negative.
        n: The power. 0 gives the identity, and a negative one gives a power of `inv(a)`.

    >>> import gentensor as gt
    >>> gt.linalg.matrix_power([[1, 1], [1, 0]], 10).tolist()
    [[89, 55], [55, 34]]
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
    """The factors p, l and u with `p @ a = l @ u`. SciPy's `lu` gives the transpose of this p.

    A pivot is the largest entry of its column, or in an exact algebra the first that is not zero.

    Args:
        a: Matrices of shape `(..., m, n)`, over a division ring.

    Returns:
        A permutation matrix `(..., m, m)`, a lower triangular `(..., m, k)` with ones on its
        diagonal, and an upper triangular `(..., k, n)`, for k = min(m, n).

    >>> import gentensor as gt
    >>> [factor.tolist() for factor in gt.linalg.lu([[1.0, 3.0], [2.0, 4.0]])]
    [[[0.0, 1.0], [1.0, 0.0]], [[1.0, 0.0], [0.5, 1.0]], [[2.0, 4.0], [0.0, 1.0]]]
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
