"""The polar decomposition. Its derivatives divide by sums of singular values, never by gaps."""

from __future__ import annotations

from functools import partial
from typing import Literal

from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data.halves import rounded, widened
from gentensor._engine.recording import reads_values
from gentensor.algebras.protocol import where
from gentensor.kernels.scalar.scalars import ScalarType
from gentensor.linalg._matrices import as_matrices
from gentensor.linalg._series import Choice, adjoint, require_lengths, with_series
from gentensor.linalg._truncated import Truncated, truncated


def _hermitian_part(a: Tensor) -> Tensor:
    return (a + adjoint(a)) / 2


def _series(parts: Truncated, right: bool, order: int, change: Tensor) -> list[Tensor]:
    """Solves `(u + du) @ (values + dp) = (a + change) @ v`, and each round gains an order.

    Where the values are zero, the equation leaves du open, and it turns no more than it must.
    """
    (u, v), values, is_kept = parts.vectors(change._layout), parts.values, parts.is_kept
    over_sums = where(is_kept | is_kept.mT, 1 / (values + values.mT), 0)
    share = where(is_kept | is_kept.mT, values.mT * over_sums, 0.5)
    image = rest = (change * parts.scale) @ v
    du, dp = 0 * u, 0 * v
    for n in range(order):
        rest = image - du @ dp if n else image
        inside = adjoint(u) @ rest
        turn = (inside - adjoint(inside)) * over_sums
        if n:
            turn = turn - share * (adjoint(du) @ du)
        du, dp = u @ turn, _hermitian_part(inside - turn * values)
        if u.shape[-2] > u.shape[-1]:
            du = du + (rest - u @ inside) * parts.reciprocals
    frame = v if right else u + du
    positive = _hermitian_part((frame * values + frame @ dp) @ adjoint(frame))
    return [(u + du) @ adjoint(v), positive / parts.scale]


def _turning(parts: Truncated, cotangent: Tensor) -> Tensor:
    """What would move the columns of u whose values are zero, other than towards the kept ones."""
    columns: Tensor = where(parts.is_kept, 0, cotangent @ parts.v)
    inside = parts.u.H @ columns
    fixed = where(parts.is_kept.mT, inside, where(parts.is_kept, 0, _hermitian_part(inside)))
    turning: Tensor = columns - parts.u @ fixed
    return turning


def _of_tall(a: Tensor, stored: ScalarType, right: bool) -> list[Tensor]:
    # Even for halves, the rank is that of float32, as every value is used.
    parts = truncated("polar", a, a._layout.scalar)
    frame = parts.v if right else parts.u
    positive = _hermitian_part((frame * parts.values) @ frame.H) / parts.scale
    choice = Choice(partial(_turning, parts), stored.epsilon)
    series = partial(_series, parts, right)
    return with_series("polar", a, [parts.u @ parts.v.H, positive], series, choice)


@timed
@reads_values
@without_tf32
def polar(
    a: Data[Element], /, side: Literal["right", "left"] = "right"
) -> tuple[GenTensor[Element], GenTensor[Element]]:
    """u and p with `a = u @ p`, where u is the nearest matrix with orthonormal columns or rows.

    p is Hermitian and positive semidefinite. The elements are real or complex floats or
    quaternions, and may carry derivatives. Derivatives are those at a constant rank.

    Args:
        a: Matrices `(..., m, n)`. u has the same shape.
        side: Where p goes. It is `(..., n, n)`, or for "left" it is `(..., m, m)` and `a = p @ u`.

    >>> import gentensor as gt
    >>> u, p = gt.linalg.polar([[3.0, -8.0], [4.0, 6.0]])
    >>> u.numpy().round(6).tolist(), gt.diagonal(p).numpy().round(6).tolist()
    ([[0.6, -0.8], [0.8, 0.6]], [5.0, 10.0])
    """
    if side not in ("right", "left"):
        raise ValueError(f"side must be 'right' (a = u @ p) or 'left' (a = p @ u), got {side!r}")
    a = as_matrices("polar", a, divisible=True)
    stored, a = a._layout.scalar, widened(a)
    require_lengths("polar", a._layout)
    if a.shape[-2] < a.shape[-1]:
        u, p = _of_tall(adjoint(a), stored, side == "left")
        u = adjoint(u)
    else:
        u, p = _of_tall(a, stored, side == "right")
    return rounded(u, stored), rounded(p, stored)
