"""Null spaces and pseudoinverses: by singular values where there are lengths, or by elimination."""

from __future__ import annotations

from functools import partial
from typing import Any, Literal, NamedTuple, SupportsFloat, overload

from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, views
from gentensor._data.creation import as_tensor
from gentensor._data.halves import rounded, widened
from gentensor._engine.recording import reads_values
from gentensor._ops.reducing import ordering, reductions, statistics
from gentensor._ops.shaping import indexing, joining, ranges
from gentensor.algebras.protocol import laws, magnitude, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.proofs import insist, qualifies
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.scalar.scalars import ScalarType
from gentensor.linalg._echelon import default_tolerance, rref
from gentensor.linalg._matrices import (
    Method,
    SingularMatrixError,
    as_matrices,
    has_conjugates,
    identity,
    method_for,
    require_division,
)
from gentensor.linalg._series import Choice, adjoint, of_values, require_lengths, with_series
from gentensor.linalg._solving import lu, solve
from gentensor.linalg._truncated import Truncated, as_tolerance, moved, truncated


def _has_singular_values(name: str, layout: Layout) -> bool:
    """If not, it must be a division ring."""
    if has_conjugates(of_values(layout)):
        require_lengths(name, layout)
        return True
    require_division(name, layout)
    return False


class _Reduced(NamedTuple):
    """The first min(m, n) rows of a reduced echelon form."""

    rows: Tensor
    is_pivot: Tensor
    """True at the leading one of each row."""
    rank: Tensor

    @property
    def columns(self) -> Tensor:
        """The columns that have pivots and then the others, each in order, as `(..., 1, n)`."""
        return ordering.argsort(~statistics.any(self.is_pivot, -2, keepdims=True))


def _reduced(name: str, a: Tensor, atol: float | None, rtol: float | None) -> _Reduced:
    tolerance = None
    if method_for(a._layout) is not Method.LARGEST_PIVOT:
        if atol or rtol:
            raise AlgebraError(f"{name} takes no tolerance over {a._layout}, which is exact")
    elif a.size:
        largest = ordering.max(magnitude(a.detach()), (-2, -1), keepdims=True)
        tolerance = (
            default_tolerance(a, (-2, -1)) if rtol is None else largest * _like(rtol, largest)
        )
        tolerance = tolerance + _like(atol or 0.0, largest)
    rows = rref(a, tolerance=tolerance)[..., : min(a.shape[-2:]), :]
    is_entry = rows.detach() != ranges.zeros_like(rows)
    is_pivot = is_entry & (is_entry.cumsum(-1) == 1)
    return _Reduced(rows, is_pivot, reductions.sum(is_pivot, (-2, -1)))


def _like(number: float, reals: Tensor) -> Tensor:
    return conversion.convert(as_tensor(number).to(reals.device), reals._layout)


def _common_rank(ranks: Tensor, a: Tensor) -> int:
    found = set(ranks.reshape(-1).tolist())
    if len(found) > 1:
        raise ShapeError(
            f"null_space needs one rank for a whole batch, as that sets the result's shape; these "
            f"matrices have the ranks {sorted(found)}. Take them one at a time"
        )
    return int(found.pop()) if found else min(a.shape[-2:])


def _null_space_by_elimination(a: Tensor, rcond: float | None) -> Tensor:
    form = _reduced("null_space", a, None, rcond)
    rank, n, columns = _common_rank(form.rank, a), a.shape[-1], form.columns
    bound = -indexing.take_along_axis(form.rows[..., :rank, :], columns[..., rank:], -1)
    free = views.broadcast_to(identity(n - rank, a), (*a.shape[:-2], n - rank, n - rank))
    return indexing.take_along_axis(
        joining.concat([bound, free], -2), ordering.argsort(columns).mT, -2
    )


def _null_space_series(parts: Truncated, basis: Tensor, order: int, change: Tensor) -> list[Tensor]:
    """The basis leans as the row space does. Newton's method then makes it orthonormal again."""
    spaces, basis = moved(parts, order, change), conversion.convert(basis, change._layout)
    basis = basis - spaces.v @ (adjoint(spaces.dv) @ basis)
    for _ in range(order.bit_length() - 1):
        basis = 1.5 * basis - basis @ (adjoint(basis) @ basis) / 2
    return [basis]


def _turning(basis: Tensor, cotangent: Tensor) -> Tensor:
    among = basis.H @ cotangent
    return among - among.H


@timed
@reads_values
@without_tf32
def null_space(a: Data[Element], /, rcond: SupportsFloat | None = None) -> GenTensor[Element]:
    """A basis of the x with `a @ x = 0`, as the columns of `(..., n, n - rank)`.

    Over real and complex floats and quaternions, which may carry derivatives, the columns are
    orthonormal, as SciPy's are. Over any other division ring they are read off `rref`: each has a
    one for its own free variable, and zeros for the others.

    Args:
        a: Matrices `(..., m, n)`, all of one rank.
        rcond: Singular values up to this share of the largest count as zero. By default it is as
            for `matrix_rank`. Without singular values, it applies to pivots and the largest entry.

    >>> import gentensor as gt
    >>> checks = gt.tensor([[1, 1, 0], [0, 1, 1]], gt.algebras.GF(2))
    >>> gt.linalg.null_space(checks).numpy().tolist()
    [[1], [1], [1]]
    >>> abs(gt.linalg.null_space([[3.0, 4.0]])).numpy().round(6).tolist()
    [[0.8], [0.6]]
    """
    a, rcond = as_matrices("null_space", a, divisible=True), as_tolerance("rcond", rcond)
    stored, a = a._layout.scalar, widened(a)
    if not _has_singular_values("null_space", a._layout):
        return rounded(_null_space_by_elimination(a, rcond), stored)
    parts = truncated("null_space", a, stored, None, rcond, full=a.shape[-2] < a.shape[-1])
    basis = parts.v[..., _common_rank(reductions.sum(parts.is_kept, -1), a) :].forward()
    series, choice = (
        partial(_null_space_series, parts, basis),
        Choice(partial(_turning, basis), stored.epsilon),
    )
    return rounded(with_series("null_space", a, [basis], series, choice)[0], stored)


def _spanning(columns: Tensor, is_used: Tensor) -> Tensor:
    """Well-conditioned columns with the span of the used ones, which come first."""
    p, lower, _ = lu(where(is_used, columns, ranges.zeros_like(columns)))
    spanning: Tensor = where(is_used, p.mT @ lower, ranges.zeros_like(lower))
    return spanning


def _pinv_by_elimination(
    a: Tensor, atol: float | None, rtol: float | None
) -> tuple[Tensor, Tensor]:
    """If c spans the range of a, and r that of `a.H`, it is `r @ inv(c.H @ a @ r) @ c.H`."""
    layout, k = a._layout, min(a.shape[-2:])
    if not qualifies(laws.commutative_multiplication, layout):
        message = f"pinv needs a `conj` that is an involution, which {layout} is not known to have"
        insist(laws.involution, layout, message)
    form = _reduced("pinv", a, atol, rtol)
    is_used = statistics.any(form.is_pivot, -1)[..., None, :]
    c = _spanning(indexing.take_along_axis(a, form.columns[..., :k], -1), is_used)
    r = _spanning(form.rows.H, is_used)
    try:
        return r @ solve(where(is_used, c.H @ a @ r, identity(k, a)), c.H), form.rank
    except SingularMatrixError:
        raise SingularMatrixError(
            f"pinv: a matrix has no pseudoinverse over {layout}, since `a.H @ a` or `a @ a.H` has "
            "a lower rank than a"
        ) from None


def _pinv_series(parts: Truncated, order: int, change: Tensor) -> list[Tensor]:
    """The same formula, where the inverse is that of the values and a small rest."""
    spaces, reciprocals = moved(parts, order, change), parts.reciprocals
    left, right = adjoint(spaces.u + spaces.du), spaces.v + spaces.dv
    rest = left @ spaces.image
    solved = reciprocals.mT * left
    for _ in range(order):
        solved = reciprocals.mT * (left - rest @ solved)
    return [right @ solved * parts.scale]


def _pinv_by_singular_values(
    a: Tensor, stored: ScalarType, atol: float | None, rtol: float | None
) -> tuple[Tensor, Tensor]:
    parts = truncated("pinv", a, stored, atol, rtol)
    value = (parts.v * parts.reciprocals) @ parts.u.H * parts.scale
    (inverse,) = with_series("pinv", a, [value], partial(_pinv_series, parts))
    return inverse, reductions.sum(parts.is_kept, (-2, -1))


@overload
def pinv(
    a: Data[Element],
    /,
    *,
    atol: SupportsFloat | None = None,
    rtol: SupportsFloat | None = None,
    return_rank: Literal[False] = False,
) -> GenTensor[Element]: ...
@overload
def pinv(
    a: Data[Element],
    /,
    *,
    atol: SupportsFloat | None = None,
    rtol: SupportsFloat | None = None,
    return_rank: Literal[True],
) -> tuple[GenTensor[Element], Tensor]: ...
@overload
def pinv(
    a: Data[Element],
    /,
    *,
    atol: SupportsFloat | None = None,
    rtol: SupportsFloat | None = None,
    return_rank: bool,
) -> Any: ...
@timed
@reads_values
@without_tf32
def pinv(
    a: Data[Element],
    /,
    *,
    atol: SupportsFloat | None = None,
    rtol: SupportsFloat | None = None,
    return_rank: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """The Moore-Penrose pseudoinverses `(..., n, m)`, over a division ring with a `conj`.

    It is exact in an exact algebra. Over a finite field some matrices have none, which is a
    `SingularMatrixError`. Derivatives are those at a constant rank.

    Args:
        a: Matrices `(..., m, n)`, of any ranks.
        atol: Singular values up to `atol + rtol * largest` count as zero. Without singular values,
            that applies to pivots and the largest entry. By default it is 0.
        rtol: By default it is as for `matrix_rank`.
        return_rank: Also give the ranks, of shape `(...)`.

    >>> from fractions import Fraction
    >>> import gentensor as gt
    >>> a = gt.tensor([[1, 2], [2, 4]], gt.algebras.Object(Fraction))
    >>> (25 * gt.linalg.pinv(a)).tolist() == a.tolist()
    True
    >>> inverse, rank = gt.linalg.pinv([[4.0, 0.0], [0.0, 1e-9]], rtol=1e-6, return_rank=True)
    >>> inverse.tolist(), rank.item()
    ([[0.25, 0.0], [0.0, 0.0]], 1)
    """
    a = as_matrices("pinv", a, divisible=True)
    stored, a = a._layout.scalar, widened(a)
    atol, rtol = as_tolerance("atol", atol), as_tolerance("rtol", rtol)
    if _has_singular_values("pinv", a._layout):
        inverse, rank = _pinv_by_singular_values(a, stored, atol, rtol)
    else:
        inverse, rank = _pinv_by_elimination(a, atol, rtol)
    return (rounded(inverse, stored), rank) if return_rank else rounded(inverse, stored)
