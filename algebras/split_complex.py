"""The split-complex numbers."""

from typing import Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.composition import Composition

_LAWS = gt.laws.commutative_ring | gt.laws.vector_space | gt.laws.involution


class SplitComplex(Composition[gt.Scalar], laws=_LAWS):
    """The split-complex number `re + im * j`, where `j * j = +1`.

    An element with `abs(re) == abs(im)` has no inverse. `abs` is the Euclidean length, and not the
    root of `x * conj(x)`. The algebra has no elementary functions.

    Args:
        re: The real part.
        im: The coefficient of j.

    >>> from gentensor.algebras import SplitComplex
    >>> SplitComplex(1, 1) * SplitComplex(1, -1)
    SplitComplex(0, 0)
    """

    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(
            self.re * other.re + self.im * other.im,
            self.re * other.im + self.im * other.re,
        )
