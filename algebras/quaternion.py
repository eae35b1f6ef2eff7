"""Hamilton's quaternions."""

from typing import Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.hypercomplex import Hypercomplex

_LAWS = (
    gt.laws.division_ring | gt.laws.vector_space | gt.laws.involution | gt.laws.multiplicative_norm
)


class Quaternion(Hypercomplex[gt.Scalar], laws=_LAWS):
    """w + x * i + y * j + z * k, where i * i = j * j = k * k = -1 and i * j = k."""

    w: gt.Scalar
    x: gt.Scalar
    y: gt.Scalar
    z: gt.Scalar
    one = (1, 0, 0, 0)

    def __mul__(self, other: Self) -> Self:
        a, b = self, other
        return type(self)(
            a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z,
            a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
            a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
            a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w,
        )
