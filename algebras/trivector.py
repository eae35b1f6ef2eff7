"""Vectors in three dimensions, on which quaternions act."""

from typing import Any

from gentensor.algebras import protocol as gt
from gentensor.algebras.quaternion import Quaternion
from gentensor.algebras.toolkit import kind_of, whole_of


def _twice(x: Any) -> Any:
    """Not `2 * x`, since in GF(4) the number 2 names an element that is not 1 + 1."""
    return x + x


class Trivector(gt.VectorSpace[gt.Scalar], laws=gt.laws.vector_space | gt.laws.action):
    """A vector in three dimensions, `x * i + y * j + z * k`, on which quaternions act.

    For a quaternion q, `q * v` is `q v conj(q)`, which rotates v and scales it by `abs2(q)`.
    `rotate` leaves out the scaling. Two trivectors have no `*`, but they have `cross`. A layer over
    trivectors has quaternions as its weights. This is not the grade 3 of a Clifford algebra.

    Args:
        x: The first coordinate.
        y: The second.
        z: The third.

    >>> from gentensor.algebras import Quaternion, Trivector
    >>> Quaternion(1, 0, 0, 1) * Trivector(1, 0, 0)  # A quarter turn about z, times 2.
    Trivector(0, 2, 0)
    """

    x: gt.Scalar
    y: gt.Scalar
    z: gt.Scalar
    weight_algebra = Quaternion

    def __rmul__(self, q: object) -> Any:
        if not isinstance(q, Quaternion):
            return NotImplemented
        ww, xx, yy, zz = q.w * q.w, q.x * q.x, q.y * q.y, q.z * q.z
        wx, wy, wz = q.w * q.x, q.w * q.y, q.w * q.z
        xy, xz, yz = q.x * q.y, q.x * q.z, q.y * q.z
        return type(self)(
            (ww + xx - yy - zz) * self.x + _twice(xy - wz) * self.y + _twice(xz + wy) * self.z,
            _twice(xy + wz) * self.x + (ww - xx + yy - zz) * self.y + _twice(yz - wx) * self.z,
            _twice(xz - wy) * self.x + _twice(yz + wx) * self.y + (ww - xx - yy + zz) * self.z,
        )

    def weighted(self, weight: Any) -> Any:
        """`weight * self`: a layer's weight, a quaternion, acts from the left."""
        return weight * self

    def cross(self, other: object) -> Any:
        """The cross product with another trivector."""
        return cross(self, other)

    def cast_to(self, algebra: object) -> Any:
        """For `astype`: the quaternion with this vector and no real part."""
        return Quaternion(0, self.x, self.y, self.z) if algebra is Quaternion else NotImplemented


def _is_part(x: object) -> bool:
    return isinstance(x, gt.Algebra) and whole_of(x) is Trivector is not type(x)


@gt.elementwise
def cross(a: object, b: object, /) -> Any:
    """The cross product of two trivectors.

    Args:
        a: A `Trivector`, or a tensor of them. For real tensors with an axis of 3, see `gt.cross`.
        b: Another, which is broadcast against the first.

    >>> from gentensor.algebras import Trivector, cross
    >>> cross(Trivector(1, 0, 0), Trivector(0, 1, 0))
    Trivector(0, 0, 1)
    """
    a, b = (gt.project(x, Trivector) if _is_part(x) else x for x in (a, b))
    if not (isinstance(a, Trivector) and isinstance(b, Trivector)):
        raise gt.AlgebraError(
            f"cross takes two trivectors, got {kind_of(a)} and {kind_of(b)}; make them from their "
            "components with gt.tensor(data, Trivector)"
        )
    return Trivector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x)
