"""Hamilton's quaternions."""

from typing import Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.hypercomplex import Hypercomplex

_LAWS = (
    gt.laws.division_ring | gt.laws.vector_space | gt.laws.involution | gt.laws.multiplicative_norm
)


class Quaternion(Hypercomplex[gt.Scalar], laws=_LAWS):
    """Hamilton's quaternion `w + x * i + y * j + z * k`, with `i * i = j * j = k * k = -1`.

    The product is associative but does not commute: `i * j = k`, and `j * i = -k`. `a / b` is `a *
    inverse(b)`. The real part comes first, where SciPy keeps it last. To rotate vectors, see
    `rotate`.

    Args:
        w: The real part.
        x: The coefficient of i.
        y: The coefficient of j.
        z: The coefficient of k.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> i, j = Quaternion(0, 1, 0, 0), Quaternion(0, 0, 1, 0)
    >>> i * j, j * i
    (Quaternion(0, 0, 0, 1), Quaternion(0, 0, 0, -1))
    >>> gt.tensor([[1, 2, 3, 4], [5, 6, 7, 8]], Quaternion).shape
    (2,)
    """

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
