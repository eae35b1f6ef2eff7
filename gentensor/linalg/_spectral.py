"""Singular values and Hermitian eigenvalues.

Where LAPACK lacks the type, reflections and unit factors first make the matrix a real one with two
or three diagonals (Sangwine and Le Bihan, 2006). The array library decomposes that, or for a wide
scalar, `_jacobi` does.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, overload

from gentensor._core import tape
from gentensor._core.precision import without_tf32
from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import maps
from gentensor._data.halves import in_float32
from gentensor._engine import tracing
from gentensor._engine.recording import reads_values
from gentensor._engine.routines import lapack
from gentensor._ops.reducing import statistics
from gentensor._ops.shaping import shapes
from gentensor.algebras.protocol import conj, isfinite
from gentensor.linalg import _jacobi
from gentensor.linalg._elimination import less_product
from gentensor.linalg._gaps import eigh_gradient, svd_gradient
from gentensor.linalg._matrices import (
    as_matrices,
    as_real,
    has_lapack,
    hermitian,
    require_conjugates,
)
from gentensor.linalg._orthogonal import phase, reflect, reflector


def _prepared(name: str, data: object, square: bool) -> Tensor:
    a = as_matrices(name, data, square=square, divisible=True)
    require_conjugates(name, a._layout)
    if not statistics.all(isfinite(a)):
        raise ValueError(f"{name} needs finite entries, and got an infinity or NaN")
    return a


def _of_reals(name: str, a: Tensor, **options: bool) -> list[Tensor]:
    if a._layout.scalar.wide:
        decompose: Callable[..., list[Tensor]] = getattr(_jacobi, name)
        return decompose(a, **options)
    return lapack(name, a, **options)


def _clear_below(a: Tensor) -> tuple[Tensor, Tensor]:
    """Leave only a real head of the first column, in place. Gives the reflector and the phase."""
    v = reflector(a[..., :1])
    reflect(v, a)
    unit = phase(a[..., :1, :1])
    a[..., :1, :] = conj(unit) * a[..., :1, :]
    return v, unit


def _clear_beside(a: Tensor) -> tuple[Tensor, Tensor]:
    """`_clear_below` of `a.H`."""
    v = reflector(a[..., :1, :].H)
    _reflect_columns(v, a)
    unit = conj(phase(a[..., :1, :1]))
    a[..., :1] *= unit
    return v, unit


def _reflect_columns(v: Tensor, a: Tensor) -> None:
    maps.run_into(tracing.trace_once(less_product, (a._layout,) * 3), [a, a @ v, 2 * v.H], [a])


def _undone(steps: list[tuple[Tensor, Tensor]], vectors: Tensor, like: Tensor) -> Tensor:
    """The real problem's vectors, as those of the matrix that the steps began with."""
    result = vectors.astype(like.algebra)
    for v, unit in reversed(steps):
        part = result[..., -v.shape[-2] :, :]
        part[..., :1, :] = unit * part[..., :1, :]
        reflect(v, part)
    return result


def _svd(a: Tensor, full: bool, vectors: bool) -> list[Tensor]:
    if has_lapack(a):
        return lapack("svd", a, full_matrices=full, compute_uv=vectors)
    if a.shape[-2] < a.shape[-1]:
        found = _svd(a.H, full, vectors)
        return [found[2].H, found[1], found[0].H] if vectors else found
    work, left, right = a.forward(), [], []
    for k in range(a.shape[-1]):
        left.append(_clear_below(work[..., k:, k:]))
        if k + 1 < a.shape[-1]:
            right.append(_clear_beside(work[..., k:, k + 1 :]))
    found = _of_reals(
        "svd", shapes.tril(shapes.triu(as_real(work)), 1), full_matrices=full, compute_uv=vectors
    )
    return (
        [_undone(left, found[0], a), found[1], _undone(right, found[2].mT, a).H]
        if vectors
        else found
    )


def _recorded(
    name: str, a: Tensor, compute: Callable[[Tensor], list[Tensor]], gradient: Callable[..., Tensor]
) -> list[Tensor]:
    """A decomposition, whose gradient is `gradient(results, *cotangents)`."""
    with tape.no_grad():
        results = [t.detach() for t in compute(a.detach())]
    if tape.wanted([a]):
        tape.record_with_outputs(name, [a], results, lambda *known: [gradient(*known)], ())
    return results


@overload
def svd(
    a: object, /, full_matrices: bool = True, *, compute_uv: Literal[True] = True
) -> tuple[Tensor, Tensor, Tensor]: ...
@overload
def svd(a: object, /, full_matrices: bool = True, *, compute_uv: Literal[False]) -> Tensor: ...
@overload
def svd(a: object, /, full_matrices: bool = True, *, compute_uv: bool) -> Any: ...
@timed
@reads_values
@in_float32
@without_tf32
def svd(
    a: object, /, full_matrices: bool = True, *, compute_uv: bool = True
) -> Tensor | tuple[Tensor, ...]:
    """The singular value decomposition, `a = (u[..., :k] * s[..., None, :]) @ vh[..., :k, :]`.

    Args:
        a: Matrices of shape `(..., m, n)`, over the real or complex numbers or the quaternions.
        full_matrices: Whether u and vh are square and unitary. Otherwise they have only their first
            k = min(m, n) columns and rows.
        compute_uv: If it is False, the result is s alone.

    Returns:
        u, s and vh, where s holds the k real singular values in descending order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> u, s, vh = gt.linalg.svd(gt.tensor([[0, 2j, 0], [3 + 4j, 0, 0]], Complex))
    >>> u.shape, s.numpy().round(6).tolist(), vh.shape
    ((2, 2), [5.0, 2.0], (3, 3))
    """
    a = _prepared("svd", a, square=False)
    if not compute_uv:
        return svd(a, False)[1] if tape.wanted([a]) else _svd(a.detach(), False, False)[0]
    return tuple(_recorded("svd", a, partial(_svd, full=full_matrices, vectors=True), svd_gradient))


def _eigh(a: Tensor) -> list[Tensor]:
    if has_lapack(a):
        return lapack("eigh", a)
    work, steps = hermitian(a), []
    for k in range(1, a.shape[-1]):
        v, unit = _clear_below(work[..., k:, k - 1 :])
        _reflect_columns(v, work[..., k:, k:])
        work[..., k:, k : k + 1] *= unit
        steps.append((v, unit))
    values, vectors = _of_reals("eigh", shapes.triu(shapes.tril(as_real(work)), -1))
    return [values, _undone(steps, vectors, a)]


@timed
@reads_values
@in_float32
@without_tf32
def eigh(a: object, /) -> tuple[Tensor, Tensor]:
    """The eigenvalues w and vectors v of Hermitian matrices, with `a @ v = v * w[..., None, :]`.

    Args:
        a: Matrices of shape `(..., n, n)`, over the real or complex numbers or the quaternions.
            Only the lower triangle is read.

    Returns:
        The real eigenvalues in ascending order, of shape `(..., n)`, and a unitary matrix whose
        columns are their eigenvectors.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> w, v = gt.linalg.eigh(gt.tensor([[2, -1j], [1j, 2]], Complex))
    >>> w.numpy().round(6).tolist()
    [1.0, 3.0]
    """
    a = _prepared("eigh", a, square=True)
    w, v = _recorded("eigh", a, _eigh, eigh_gradient)
    return w, v
