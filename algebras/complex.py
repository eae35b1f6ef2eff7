"""The complex numbers."""

from typing import Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.hypercomplex import Hypercomplex
from gentensor.algebras.infinite_products import product_at_limits

_LAWS = gt.laws.field | gt.laws.vector_space | gt.laws.involution | gt.laws.multiplicative_norm


class Complex(Hypercomplex[gt.Scalar], laws=_LAWS):
    """The complex number `re + im * i`, where `i * i = -1`.

    Complex data of Python and NumPy is read as this algebra, and `numpy()` gives NumPy's complex
    dtype back. The elementary functions follow C99's Annex G at infinities, NaN and signed zeros. A
    subscript chooses the components' type: `Complex[gt.float32]` is NumPy's complex64.

    Args:
        re: The real part.
        im: The imaginary part.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> Complex(1, 2) * Complex(3, 4)
    Complex(-5, 10)
    >>> gt.tensor([1 + 2j]).algebra
    Complex[float64]
    """

    re: gt.Scalar
    im: gt.Scalar
    one = (1, 0)

    def __mul__(self, other: Self) -> Self:
        return type(self)(
            self.re * other.re - self.im * other.im,
            self.re * other.im + self.im * other.re,
        )

    _times_in_power = product_at_limits
