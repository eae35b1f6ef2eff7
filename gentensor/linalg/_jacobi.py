"""Singular values and eigenvalues of real matrices in scalars that LAPACK lacks.

One-sided Jacobi (Hestenes, 1958) rotates pairs of columns until all are at right angles. The pairs
meet as players in a tournament do, so each round is a few operations on whole tensors.
"""

from __future__ import annotations

from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import ordering, statistics
from gentensor._ops.shaping import indexing, joining
from gentensor._ops.sliding import padding
from gentensor.algebras.protocol import epsilon, sqrt, unit_scale, where
from gentensor.kernels.scalar.nodes import Node
from gentensor.linalg._matrices import diagonal, hermitian, identity
from gentensor.linalg._orthogonal import qr

_MOST_SWEEPS = 60


def _tangent(first: Node, second: Node, dot: Node, rows: Node) -> Node:
    """Of the least angle that turns two columns, with these squared lengths, to right angles."""
    z = (second - first) / (2 * dot)
    w = where(abs(z) > 1, 1 / z, z)  # Its square cannot overflow.
    root = sqrt(1 + w * w)
    tangent: Node = where(abs(z) > 1, w / (1 + root), where(z < 0, -1, 1) / (abs(z) + root))
    unit = epsilon(dot)
    return where(abs(dot) > unit * (rows * sqrt(first) * sqrt(second) + unit), tangent, 0)


def _rotated(x: Node, y: Node, tangent: Node) -> tuple[Node, Node]:
    cosine = 1 / sqrt(1 + tangent * tangent)
    return cosine * (x - tangent * y), cosine * (y + tangent * x)


def _scale(a: Tensor) -> Tensor:
    scale: Tensor = unit_scale(ordering.max(abs(a), (-2, -1), keepdims=True))
    return scale


def _right_vectors(a: Tensor) -> Tensor:
    """The orthogonal v for which the columns of `a @ v` are at right angles, longest first."""
    (*batch, m, n), half = a.shape, (a.shape[-1] + 1) // 2
    ones = views.broadcast_to(identity(n, a), (*batch, n, n))
    if not a.size:
        return ones
    work = joining.concat([a * _scale(a), ones], -2)
    work = padding.pad(work, [*[(0, 0)] * (a.ndim - 1), (0, n % 2)])
    top, bottom = [*range(half)], [*range(half, 2 * half)]
    seats = [0, bottom[0], *top[1:-1], *bottom[1:], top[-1]] if half > 1 else [0, 1]
    for _ in range(_MOST_SWEEPS):
        turned = []
        for _ in range(2 * half - 1):
            left, right = work[..., :half], work[..., half:]
            x, y = left[..., :m, :], right[..., :m, :]
            sums = [(p * q).sum(-2, keepdims=True) for p, q in ((x, x), (y, y), (x, y))]
            turned.append(mapping.apply(_tangent, (*sums, float(m))))
            halves = mapping.apply_for_several(_rotated, (left, right, turned[-1]))
            work = joining.concat(halves, -1)[..., seats]
        if not statistics.any(joining.stack(turned)):
            lengths = (work[..., :m, :n] ** 2).sum(-2, keepdims=True)
            return indexing.take_along_axis(work[..., m:, :n], ordering.argsort(-lengths))
    raise ArithmeticError(f"Jacobi's method did not settle in {_MOST_SWEEPS} sweeps")


def svd(a: Tensor, full_matrices: bool, compute_uv: bool) -> list[Tensor]:
    """Of matrices with at least as many rows as columns."""
    v = _right_vectors(a)
    u, r = qr(a @ v, "complete" if full_matrices else "reduced")
    return [u, diagonal(r), v.mT] if compute_uv else [diagonal(r)]


def eigh(lower: Tensor) -> list[Tensor]:
    """A shift makes every eigenvalue positive, and the singular vectors then are eigenvectors."""
    a, n = hermitian(lower), lower.shape[-1]
    if not a.size:
        return [diagonal(a), a]
    scaled = a * _scale(a)
    shift = ordering.max(abs(scaled).sum(-1, keepdims=True), -2, keepdims=True)
    v = _right_vectors(scaled + 2 * shift * identity(n, a))
    values = (v * (a @ v)).sum(-2)
    order = ordering.argsort(values)
    return [
        indexing.take_along_axis(values, order),
        indexing.take_along_axis(v, order[..., None, :]),
    ]
