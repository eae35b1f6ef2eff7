"""The complex numbers."""

from typing import Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.hypercomplex import Hypercomplex
from gentensor.algebras.infinite_products import product_at_limits

_LAWS = gt.laws.field | gt.laws.vector_space | gt.laws.involution | gt.laws.multiplicative_norm


class Complex(Hypercomplex[gt.Scalar], laws=_LAWS):
    """re + im * i, where i * i = -1."""

    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(
            self.re * other.re - self.im * other.im,
            self.re * other.im + self.im * other.re,
        )

    _times_in_power = product_at_limits
