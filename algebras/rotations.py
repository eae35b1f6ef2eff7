"""Quaternions as rotations. The functions take elements or tensors, and any non-zero quaternion."""

from typing import Any, TypeVar

import numpy as np

from gentensor.algebras import protocol as gt
from gentensor.algebras.composition import value_scale
from gentensor.algebras.quaternion import Quaternion
from gentensor.algebras.toolkit import Value, whole_of
from gentensor.algebras.trivector import Trivector

T = TypeVar("T")

_AXES = Trivector(1, 0, 0), Trivector(0, 1, 0), Trivector(0, 0, 1)


class _Matrix(gt.VectorSpace[gt.Scalar]):
    __annotations__ = {f"m{row}{column}": gt.Scalar for row in range(3) for column in range(3)}


def _expect(value: object, algebra: type[T]) -> T:
    if isinstance(value, gt.Algebra) and whole_of(value) is algebra is not type(value):
        value = gt.project(value, algebra)
    if not isinstance(value, algebra):
        given = type(value).__name__ if isinstance(value, gt.Algebra) else "a real number"
        raise gt.AlgebraError(
            f"expected a {algebra.__name__}, got {given}; make them from their components with "
            f"gt.tensor(data, {algebra.__name__})"
        )
    return value


def _rotation(q: object) -> Quaternion:
    """A multiple of q whose square neither overflows nor vanishes."""
    q = _expect(q, Quaternion) * value_scale(q)
    rotation: Quaternion = gt.require(q, gt.abs2(q) != 0, "the quaternion 0 is not a rotation")
    return rotation


def _pure_part(q: Quaternion) -> Trivector:
    return Trivector(q.x, q.y, q.z)


@gt.elementwise
def rotate(q: object, v: object, /) -> Any:
    """A vector rotated by a quaternion, and not scaled: `q v inverse(q)`.

    Args:
        q: A `Quaternion` of any length but 0, or a tensor of them.
        v: A `Trivector` or a tensor of them, which is broadcast against q.

    Raises:
        ValueError: If q is 0.

    >>> from gentensor.algebras import Quaternion, Trivector, rotate
    >>> rotate(Quaternion(1, 0, 0, 1), Trivector(1, 0, 0))  # A quarter turn about z.
    Trivector(0.0, 1.0, 0.0)
    """
    q, v = _rotation(q), _expect(v, Trivector)
    norm = q.w * q.w + q.x * q.x + q.y * q.y + q.z * q.z  # Over Dual, abs2 is not q conj(q).
    return q * type(v)(v.x / norm, v.y / norm, v.z / norm)


@gt.elementwise
def _step_of_slerp(p: object, q: object, t: object) -> Quaternion:
    """The rotation from p to q. The fraction is an operand so that lone ends take its scalar."""
    return gt.conj(_rotation(p)) * _rotation(q)


@gt.elementwise
def _rotation_vector(q: Quaternion) -> Trivector:
    vector: Trivector = 2 * _pure_part(gt.log(gt.where(q.w < 0, -q, q)))
    return vector


@gt.elementwise
def _part_of_turn(v: Trivector, t: object) -> Quaternion:
    turn: Quaternion = from_rotation_vector(Trivector(v.x * t, v.y * t, v.z * t))
    return turn


@gt.elementwise
def _turned(p: object, turn: Quaternion) -> Quaternion:
    return gt.normalize(_expect(p, Quaternion)) * turn


def slerp(p: object, q: object, t: object, /) -> Any:
    """The unit quaternion at the fraction t of the shorter way from one rotation to another.

    It turns at a constant rate. At t = 1 it may give -q, which is the same rotation as q.

    Args:
        p: The start, a `Quaternion` of any length but 0, or a tensor of them.
        q: The end.
        t: A real or a real tensor. Outside 0 to 1 the turn goes on. The three are broadcast
            together.

    >>> from gentensor.algebras import Quaternion, slerp
    >>> halfway = slerp(Quaternion(1, 0, 0, 0), Quaternion(0, 0, 0, 1), 0.5)
    >>> round(halfway.w, 6), round(halfway.z, 6)
    (0.707107, 0.707107)
    """
    # As one kernel, its higher derivatives over double words would be too long to compile.
    return _turned(p, _part_of_turn(_rotation_vector(_step_of_slerp(p, q, t)), t))


vars(slerp)["is_elementwise"] = True


@gt.elementwise
def to_rotation_vector(q: object, /) -> Any:
    """The `Trivector` along a rotation's axis whose length is its angle, from 0 to pi.

    Args:
        q: A `Quaternion` of any length but 0, or a tensor of them.

    >>> import math
    >>> from gentensor.algebras import Quaternion, to_rotation_vector
    >>> round(math.degrees(to_rotation_vector(Quaternion(1, 0, 0, 1)).z), 6)
    90.0
    """
    return _rotation_vector(_rotation(q))


@gt.elementwise
def from_rotation_vector(v: object, /) -> Any:
    """The unit quaternion that turns about a vector, by as many radians as that is long.

    Args:
        v: A `Trivector`, or a tensor of them. The turn follows the right-hand rule.

    >>> import math
    >>> import gentensor as gt
    >>> from gentensor.algebras import Trivector, from_rotation_vector
    >>> gt.round(from_rotation_vector(Trivector(0, 0, math.pi / 2)), 6)
    Quaternion(0.707107, 0.0, 0.0, 0.707107)
    """
    half = _expect(v, Trivector) / 2
    return gt.exp(Quaternion(0, half.x, half.y, half.z))


@gt.elementwise
def _matrix(q: object) -> Any:
    columns = [gt.fields_of(rotate(q, axis)) for axis in _AXES]
    return _Matrix(*[entry for row in zip(*columns, strict=True) for entry in row])


def to_rotation_matrix(q: object, /) -> Any:
    """The matrices that rotate column vectors as some quaternions do.

    Args:
        q: A `Quaternion` of any length but 0, or a tensor of them.

    Returns:
        A real tensor of shape `(*q.shape, 3, 3)`, or for one element a NumPy array. If a field has
        several components, as in `Quaternion[Dual]`, so has each entry.

    >>> from gentensor.algebras import Quaternion, to_rotation_matrix
    >>> to_rotation_matrix(Quaternion(1, 0, 0, 1)).tolist()
    [[0.0, -1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]]
    """
    matrix = _matrix(q)
    if isinstance(matrix, _Matrix):
        return np.reshape(gt.fields_of(matrix), (3, 3))
    if matrix.components.shape[-1] == 9:
        return matrix.components.reshape(*matrix.shape, 3, 3)
    # Algebras cannot import the functions that make tensors, so copies of one entry give the room.
    entries = matrix.m00[..., None][..., np.zeros((3, 3), int)]
    entries.components = matrix.components.reshape(entries.components.shape)
    return entries


def _cofactors(m: _Matrix) -> _Matrix:
    """The transposed inverse, times the determinant."""
    entries: tuple[Value, ...] = gt.fields_of(m)

    def entry(row: int, column: int) -> Value:
        return entries[row % 3 * 3 + column % 3]

    return _Matrix(
        *[
            entry(i + 1, j + 1) * entry(i + 2, j + 2) - entry(i + 1, j + 2) * entry(i + 2, j + 1)
            for i in range(3)
            for j in range(3)
        ]
    )


def _with_size_of_a_rotation(m: _Matrix) -> _Matrix:
    factor = gt.sqrt(3 / sum(entry * entry for entry in gt.fields_of(m)))
    return _Matrix(*[entry * factor for entry in gt.fields_of(m)])


@gt.elementwise
def _from_entries(*entries: Value) -> _Matrix:
    m = _Matrix(*[1.0 * entry for entry in entries])
    m = m * value_scale(m)
    pairs = zip(gt.fields_of(m)[:3], gt.fields_of(_cofactors(m))[:3], strict=True)
    determinant = sum(entry * cofactor for entry, cofactor in pairs)
    holds = (determinant > 0) | (determinant != determinant)
    message = "the matrix is far from any rotation: its determinant is not positive"
    checked: _Matrix = gt.require(m, holds, message)
    return checked


@gt.elementwise
def _refined(m: _Matrix) -> _Matrix:
    """Three steps of Newton's iteration for the nearest rotation, which is m's polar factor.

    Each takes the mean of m and its transposed inverse, at equal sizes. That takes the root of a
    large condition number, and squares a small error.
    """
    for _ in range(3):
        m = (_with_size_of_a_rotation(m) + _with_size_of_a_rotation(_cofactors(m))) * 0.5
    return m


@gt.elementwise
def _refined_if_far(m: _Matrix) -> _Matrix:
    """A kernel skips these steps where the last three will do."""
    error = gt.abs2(_with_size_of_a_rotation(m) - _with_size_of_a_rotation(_cofactors(m)))
    refined: _Matrix = gt.where(error < gt.epsilon(m) ** 0.5, m, _refined(m))
    return refined


@gt.elementwise
def _quaternion(m: _Matrix) -> Quaternion:
    """Each row is a multiple of the result, and the one with the largest diagonal is accurate."""
    xx, xy, xz, yx, yy, yz, zx, zy, zz = gt.fields_of(m)
    rows = [
        Quaternion(1 + xx + yy + zz, zy - yz, xz - zx, yx - xy),
        Quaternion(zy - yz, 1 + xx - yy - zz, xy + yx, xz + zx),
        Quaternion(xz - zx, xy + yx, 1 - xx + yy - zz, yz + zy),
        Quaternion(yx - xy, xz + zx, yz + zy, 1 - xx - yy + zz),
    ]
    best, largest = rows[0], rows[0].w
    for row, diagonal in zip(rows[1:], (rows[1].x, rows[2].y, rows[3].z), strict=True):
        best, largest = gt.where(diagonal > largest, row, best), gt.maximum(diagonal, largest)
    positive: Quaternion = gt.where(best.w < 0, -best, best)
    return gt.normalize(positive)


def from_rotation_matrix(matrix: Any, /) -> Any:
    """The unit quaternions, with `w >= 0`, of the rotations nearest to some matrices.

    Nearest means by the sum of the squared differences, so a matrix need not be exactly orthogonal.

    Args:
        matrix: A real tensor of shape `(..., 3, 3)`, which rotates column vectors. One matrix given
            as lists or as a NumPy array gives an element.

    Raises:
        ValueError: If a determinant is not positive.

    >>> from gentensor.algebras import from_rotation_matrix
    >>> q = from_rotation_matrix([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
    >>> print(round(q.w, 6), round(q.z, 6))
    0.707107 0.707107
    """
    matrix = np.asarray(matrix) if isinstance(matrix, list | tuple) else matrix
    shape = getattr(matrix, "shape", ())
    if shape[-2:] != (3, 3) or (isinstance(matrix, np.ndarray) and len(shape) > 2):
        raise gt.ShapeError(
            f"expected one 3x3 matrix, or a gt.tensor of shape (..., 3, 3); got a "
            f"{type(matrix).__name__} of shape {shape}"
        )
    m = _from_entries(*(matrix[..., row, column][()] for row in range(3) for column in range(3)))
    # Twelve steps in all bring a condition number of 1e32 to 1, within 1e-32.
    for _ in range(3):
        m = _refined_if_far(m)
    return _quaternion(_refined(m))
