"""The split-complex numbers."""

from typing import Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.composition import Composition

_LAWS = gt.laws.commutative_ring | gt.laws.vector_space | gt.laws.involution


class SplitComplex(Composition[gt.Scalar], laws=_LAWS):
    """re + im * j, where j * j = +1. An element with |re| = |im| has no inverse."""

    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(
            self.re * other.re + self.im * other.im,
            self.re * other.im + self.im * other.re,
        )
