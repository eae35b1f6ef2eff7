"""The dual numbers, whose second component carries a derivative."""

from typing import Self

from gentensor.algebras import protocol as gt

_LAWS = gt.laws.commutative_ring | gt.laws.vector_space | gt.laws.involution


class Dual(gt.VectorSpace[gt.Scalar], laws=_LAWS):
    """re + eps * e, where e * e = 0. Factors keep their order, so the scalar need not commute."""

    re: gt.Scalar
    eps: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(self.re * other.re, self.re * other.eps + self.eps * other.re)

    def __truediv__(self, other: Self) -> Self:
        re = self.re / other.re
        return type(self)(re, (self.eps - re * other.eps) / other.re)

    def conj(self) -> Self:
        return type(self)(self.re, -self.eps)
