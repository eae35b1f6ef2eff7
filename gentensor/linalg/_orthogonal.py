"""The QR and Cholesky factorisations."""

from __future__ import annotations

import math
from functools import partial
from typing import Literal

import numpy as np

from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, filling, maps, views
from gentensor._data.creation import alike
from gentensor._data.halves import in_float32
from gentensor._engine import tracing
from gentensor._engine.recording import reads_values
from gentensor._engine.routines import lapack
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import scans, statistics
from gentensor._ops.reducing.spreads import vector_length
from gentensor._ops.shaping import joining, ranges, shapes
from gentensor.algebras.protocol import conj, magnitude, require, sqrt, where
from gentensor.algebras.protocol.basics import direction
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import ShapeError
from gentensor.linalg._elimination import less_product, solve_triangular
from gentensor.linalg._matrices import (
    SingularMatrixError,
    as_matrices,
    as_real,
    diagonal,
    has_lapack,
    hermitian,
    identity,
    only_diagonal,
    require_conjugates,
    with_differential,
)


def _phase(x: Value) -> Value:
    return where(x == 0, x**0, direction(x))


def phase(t: Tensor) -> Tensor:
    """Each element divided by its size, and one for zero."""
    return mapping.apply(_phase, (t,))


def reflector(column: Tensor) -> Tensor:
    """The unit v, `(..., m, 1)`, whose `1 - 2 v v^H` clears a column below its head. 0 for 0."""
    length = vector_length(column, (-2,))
    head = column[..., :1, :]
    direction = joining.concat([head + phase(head) * length, column[..., 1:, :]], -2)
    size = vector_length(direction, (-2,))
    divisor: Tensor = where(size == 0, 1, size)
    return direction / divisor


def reflect(v: Tensor, a: Tensor) -> None:
    """Multiply by `1 - 2 v v^H` from the left, in place."""
    maps.run_into(tracing.trace_once(less_product, (a._layout,) * 3), [a, v, (2 * v.H) @ a], [a])


def _triangularise(a: Tensor) -> tuple[Tensor, Tensor]:
    """Reflect a tall matrix in place. The reflections multiply to `1 - v t v^H`: gives v and t."""
    n = a.shape[-1]
    if n == 1:
        v = reflector(a)
        reflect(v, a)
        return v, filling.full((*a.shape[:-2], 1, 1), 2, a.algebra, device=a._device)
    half = n // 2
    v1, t1 = _triangularise(a[..., :half])
    a[..., half:] -= v1 @ (t1.H @ (v1.H @ a[..., half:]))
    v2, t2 = _triangularise(a[..., half:, half:])
    corner = -(t1 @ (v1[..., half:, :].H @ v2) @ t2)
    v = joining.concat([v1, joining.concat([ranges.zeros_like(corner), v2], -2)], -1)
    rows = [joining.concat(pair, -1) for pair in ((t1, corner), (ranges.zeros_like(corner.mT), t2))]
    return v, joining.concat(rows, -2)


def _qr(a: Tensor, complete: bool) -> list[Tensor]:
    m, k = a.shape[-2], min(a.shape[-2:])
    columns = m if complete else k
    if has_lapack(a):
        q, r = lapack("qr", a, mode="complete" if complete else "reduced")
    else:
        q = views.broadcast_to(identity(m, a)[:, :columns], (*a.shape[:-1], columns)).forward()
        r = a.forward()
        if k:
            v, t = _triangularise(r[..., :k])
            r[..., k:] -= v @ (t.H @ (v.H @ r[..., k:]))
            q -= v @ (t @ v[..., :columns, :].H)
        r = shapes.triu(r[..., :columns, :])
    sizes, phases = magnitude(diagonal(r)), phase(diagonal(r))
    q[..., :k] *= phases[..., None, :]
    r[..., :k, :] = conj(phases)[..., None] * r[..., :k, :]
    r[..., range(k), range(k)] = sizes
    return [q, r]


def _nan_from_a_zero_pivot(r: Tensor, rows: int) -> Tensor:
    """1 for each column of q that the matrix determines, and NaN for those that it leaves open."""
    pivots = magnitude(diagonal(r.detach()))
    is_open = pivots == 0
    if r._layout.width == 1:  # The last real column of a square q can only change its sign.
        is_open = is_open & (ranges.positions(pivots, -1) < rows - 1)
    factors: Tensor = where(scans.cumsum(is_open, -1) > 0, math.nan, ranges.ones_like(pivots))
    return factors


@timed
@reads_values
@in_float32
@without_tf32
def qr(a: object, /, mode: Literal["reduced", "complete"] = "reduced") -> tuple[Tensor, Tensor]:
    """The factors q and r with `a = q @ r`: q has orthonormal columns, and r is upper triangular.

    The diagonal of r is real and not negative, which makes the pair unique at full rank. NumPy
    leaves those signs to LAPACK.

    Args:
        a: Matrices of shape `(..., m, n)`, over the real or complex numbers or the quaternions.
        mode: With "reduced", q is `(..., m, k)` and r is `(..., k, n)`, for k = min(m, n). With
            "complete", k is m, and a matrix with more rows than columns then has no gradient.

    >>> import gentensor as gt
    >>> q, r = gt.linalg.qr([[3.0], [4.0]])
    >>> q.numpy().round(6).tolist(), r.numpy().round(6).tolist()
    ([[0.6], [0.8]], [[5.0]])
    """
    a = as_matrices("qr", a, divisible=True)
    require_conjugates("qr", a._layout)
    if mode not in ("reduced", "complete"):
        raise ValueError(f"mode must be 'reduced' or 'complete', got {mode!r}")
    k = min(a.shape[-2:])

    def differential(known: list[Tensor], change: Tensor) -> list[Tensor]:
        q, r = known
        if q.shape[-1] > k:
            raise RuntimeError(
                "the further columns of a complete q have no gradient; use mode='reduced'"
            )
        moved = solve_triangular(r[..., :k], change[..., :k], upper=True, right=True)
        inside = q.H @ moved
        turn = shapes.tril(inside, -1) + only_diagonal(inside) / 2
        turn = turn - turn.H
        dq, dr = moved - q @ (inside - turn), shapes.triu(q.H @ change - turn @ r)
        known_part = _nan_from_a_zero_pivot(r, q.shape[-2])
        return [dq * known_part[..., None, :], dr * known_part[..., None]]

    q, r = with_differential("qr", [a], partial(_qr, complete=mode == "complete"), differential)
    return q, r


def _cholesky_in_place(a: Tensor) -> None:
    half = a.shape[-1] // 2
    if not half:
        a[...] = sqrt(as_real(a))
        return
    corner, below, rest = a[..., :half, :half], a[..., half:, :half], a[..., half:, half:]
    _cholesky_in_place(corner)
    below[...] = solve_triangular(corner.H, below, upper=True, right=True)
    rest -= below @ below.H
    _cholesky_in_place(rest)


def _cholesky(a: Tensor, waits: bool) -> list[Tensor]:
    """Unless it `waits`, a device raises its error only at the next read."""
    message = "cholesky: a matrix is not positive definite"
    if has_lapack(a):
        try:
            return lapack("cholesky", a)
        except np.linalg.LinAlgError:
            raise SingularMatrixError(message) from None
    factor = a.forward()
    _cholesky_in_place(factor)
    is_definite = statistics.all(as_real(diagonal(factor)) > 0)
    if not waits:
        factor = require(factor, is_definite, message, SingularMatrixError)
    elif not is_definite:
        raise SingularMatrixError(message)
    return [shapes.tril(factor)]


def _cholesky_differential(known: list[Tensor], change: Tensor) -> list[Tensor]:
    (factor,) = known
    core = solve_triangular(
        factor.H, solve_triangular(factor, hermitian(change)), upper=True, right=True
    )
    return [factor @ (shapes.tril(core, -1) + only_diagonal(core) / 2)]


def _lower_factor(a: Tensor, waits: bool) -> Tensor:
    compute = partial(_cholesky, waits=waits)
    return with_differential("cholesky", [a], compute, _cholesky_differential)[0]


def whitening(covariance: Tensor) -> Tensor:
    """The inverse of the Cholesky factor, with no wait."""
    factor = _lower_factor(covariance, waits=False)
    return solve_triangular(factor, identity(factor.shape[-1], factor))


@timed
@reads_values
@in_float32
@without_tf32
def cholesky(a: Data[Element], /, *, upper: bool = False) -> GenTensor[Element]:
    """The lower triangular l with `a = l @ l.H`.

    Args:
        a: Positive definite matrices of shape `(..., n, n)`, over the real or complex numbers or
            the quaternions. Only the lower triangle is read.
        upper: Whether to read the upper triangle instead, and return `l.H`.

    Raises:
        SingularMatrixError: If a matrix is not positive definite.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> gt.linalg.cholesky(gt.tensor([[4, -2j], [2j, 10]], Complex)).numpy().tolist()
    [[(2+0j), 0j], [1j, (3+0j)]]
    """
    a = as_matrices("cholesky", a, square=True, divisible=True)
    require_conjugates("cholesky", a._layout)
    return _lower_factor(a.H, waits=True).H if upper else _lower_factor(a, waits=True)


@timed
@reads_values
@in_float32
@without_tf32
def lstsq(a: Data[Element], b: object, /) -> GenTensor[Element]:
    """The x that brings `a @ x` nearest to b, and if several reach it, the shortest.

    Unlike NumPy's function, it returns x alone, and needs full rank. For any other rank, use
    `pinv`.

    Args:
        a: Matrices of shape `(..., m, n)`, over the real or complex numbers or the quaternions.
        b: Matrices of shape `(..., m, k)`, or one vector of shape `(m,)`.

    Raises:
        SingularMatrixError: If a matrix does not have full rank.

    >>> import gentensor as gt
    >>> a = [[1.0, 0.0], [1.0, 1.0], [1.0, 2.0]]  # for a line's intercept and slope
    >>> gt.linalg.lstsq(a, [3.0, 3.0, 6.0]).numpy().round(6).tolist()
    [2.5, 1.5]
    """
    a, b = alike([a, b])
    a = as_matrices("lstsq", a, divisible=True)
    require_conjugates("lstsq", a._layout)
    if b.ndim == 1:
        return lstsq(a, b[:, None])[..., 0]
    if not b.ndim or b.shape[-2] != a.shape[-2]:
        raise ShapeError(f"with a of shape {a.shape}, b cannot have shape {b.shape}")
    is_tall, b = a.shape[-2] >= a.shape[-1], conversion.convert(b, a._layout)
    q, r = qr(a if is_tall else a.H)
    pivots = magnitude(diagonal(r.detach()))
    noise = (
        pivots.max(-1, keepdims=True) * a._layout.scalar.epsilon * max(a.shape[-2:])
        if pivots.size
        else 0
    )
    if (pivots <= noise).any():
        raise SingularMatrixError("lstsq needs a matrix of full rank; for any other, use svd")
    return solve_triangular(r, q.H @ b, upper=True) if is_tall else q @ solve_triangular(r.H, b)
