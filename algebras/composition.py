"""Division in the algebras where an element times its conjugate is a scalar, its norm."""

from typing import Any, Self

from gentensor.algebras import protocol as gt


class Composition(gt.VectorSpace[gt.Scalar]):
    """A base for algebras with `x * conj(x) = norm(x) * one`, whose first field is the unit's."""

    def conj(self) -> Self:
        real, *others = gt.fields_of(self)
        return type(self)(*[real, *(-field for field in others)])

    def _norm(self) -> Any:
        norm = gt.fields_of(self * gt.conj(self))[0]
        if not gt.laws.commutative_multiplication <= gt.laws_of(norm):
            raise gt.AlgebraError(
                f"{type(self).__name__} divides only over a scalar that is known to commute, "
                f"which {type(norm).__name__} is not"
            )
        return norm

    def inverse(self) -> Self:
        scale = gt.unit_scale(self)  # The norm of an unscaled element may overflow or vanish.
        unit = self * scale
        return gt.conj(unit) / unit._norm() * scale  # type: ignore[no-any-return]

    def __truediv__(self, other: Any) -> Any:
        if type(other) is not type(self):
            return NotImplemented
        scale = gt.unit_scale(other)
        unit = other * scale
        return self * scale * gt.conj(unit) / unit._norm()
