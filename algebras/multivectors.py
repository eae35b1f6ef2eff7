"""What the elements of a Clifford algebra, and of its subspaces, can do."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

from gentensor.algebras import multivector_exp, multivector_inverse, screws, versors
from gentensor.algebras import protocol as gt
from gentensor.algebras.blades import CONJUGATED, REVERSED, Blade, Blades, name_of, spanned
from gentensor.algebras.multivector_exp import over_duals
from gentensor.algebras.multivector_inverse import negated
from gentensor.algebras.toolkit import Node, is_real, kind_of, whole_of


def operands(*values: Any) -> tuple[Any, list[Blades]]:
    """The Clifford algebra of some multivectors and reals, and the blades of each."""
    wholes = {whole_of(x) for x in values if isinstance(x, Multivector)}
    if len(wholes) != 1 or not all(isinstance(x, Multivector) or is_real(x) for x in values):
        raise gt.AlgebraError(
            f"expected elements of one Clifford algebra, got {' and '.join(map(kind_of, values))}"
        )
    (whole,) = wholes
    return whole, [Blades(whole.squares, {(): x}) if is_real(x) else Blades.of(x) for x in values]


def product(kind: Callable[[Blades, Blades], Blades], a: object, b: object) -> Any:
    """One of the products of blades, in the least subspace that holds it."""
    whole, (first, second) = operands(a, b)
    return kind(first, second).least(whole)


def _operator(kind: Callable[[Blades, Blades], Blades], reflected: bool = False) -> Any:
    def method(self: object, other: object) -> object:
        if not (is_real(other) or isinstance(other, gt.Algebra)):
            return NotImplemented
        return product(kind, other, self) if reflected else product(kind, self, other)

    return method


def _term(blade: Blade, coefficient: object) -> str:
    text = str(coefficient)
    if " " in text and not isinstance(coefficient, gt.Algebra | Node):
        text = f"({text})"
    return f"{text}*{name_of(blade)}" if blade else text


class Multivector(gt.VectorSpace[gt.Scalar]):
    """The base of `Clifford(p, q, r)` and its subspaces.

    `^`, `&`, `|` and `~` are the outer, regressive and inner products and the reverse. `conj` is
    Clifford's, which negates grades 1, 2, 5 and 6.
    """

    squares: ClassVar[tuple[int, ...]]
    blades: ClassVar[list[Blade]]
    grades: ClassVar[tuple[int, ...]]
    """That of each field."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if (whole := whole_of(cls)) is not cls:
            names = {field.name for field in dataclasses.fields(cls)}
            cls.squares, cls.blades = (
                whole.squares,
                [b for b in whole.blades if name_of(b) in names],
            )
            cls.grades = tuple(map(len, cls.blades))
            cls._specialise(whole)

    @classmethod
    def _specialise(cls, whole: Any) -> None:
        """Give a subspace its name, and the formulas that fit in one kernel."""
        grades = sorted({*cls.grades})
        if sum(grade in grades for grade in whole.grades) == len(cls.blades):
            cls.__name__ = f"{whole.__name__}.graded({', '.join(map(str, grades))})"
        if cls.exp is Multivector.exp and screws.has_closed_form(cls):
            cls.exp = multivector_exp.exp_in_one_step  # type: ignore[assignment,method-assign]
        if cls.inverse is Multivector.inverse and multivector_inverse.simple_involution(cls):
            cls.inverse = multivector_inverse.inverse_in_one_step  # type: ignore[assignment,method-assign]

    @classmethod
    def graded(cls, *grades: int) -> Any:
        """The subspace of the algebra's blades that have these grades.

        Args:
            *grades: One or more, from 0 to the number of generators.

        >>> from gentensor.algebras import Clifford
        >>> Vector = Clifford(3).graded(1)
        >>> type(Vector(1, 0, 0) * Vector(1, 2, 0))
        Clifford(3, 0).graded(0, 2)
        """
        whole = whole_of(cls)
        if not grades or not all(hasattr(k, "__index__") and k in whole.grades for k in grades):
            raise gt.AlgebraError(
                f"graded takes one or more grades from 0 to {len(cls.squares)}, each as an "
                f"argument of its own; got {grades!r}"
            )
        return spanned(whole, (blade for blade in whole.blades if len(blade) in grades))

    __xor__, __rxor__ = _operator(Blades.outer), _operator(Blades.outer, reflected=True)
    __and__, __rand__ = _operator(Blades.regressive), _operator(Blades.regressive, reflected=True)
    __or__, __ror__ = _operator(Blades.inner), _operator(Blades.inner, reflected=True)

    def __invert__(self) -> Self:
        return negated(self, *REVERSED)

    def conj(self) -> Self:
        """Clifford's conjugate, which negates the grades 1, 2, 5 and 6."""
        return negated(self, *CONJUGATED)

    @gt.staged
    def __pow__(self, exponent: Any) -> Self:
        if not hasattr(exponent, "__index__"):
            raise gt.AlgebraError(f"a multivector's exponent must be an integer, got {exponent!r}")
        power: Self
        if exponent < 0:
            power = gt.inverse(self) ** -exponent
        elif exponent < 2:
            power = +self if exponent else multivector_exp.one_like(self)
        else:
            half = self ** (exponent // 2)
            power = half * half * self if exponent % 2 else half * half
        return power

    @gt.staged
    def inverse(self) -> Self:
        """The x with `x * self = one`, which not every multivector has."""
        return multivector_inverse.inverse(self)

    @gt.staged
    def exp(self) -> Self:
        """The exponential. That of a bivector is a rotor or a motor."""
        return multivector_exp.exp(self)

    def normalize(self) -> Self:
        """The unit versor: x over the root of `x * reverse(x)`, or of its negative. 0 gives 0."""
        return over_duals(versors.normalize, self)

    def sqrt(self) -> Self:
        """Of a rotor or a motor: the one that moves half as far."""
        return over_duals(versors.sqrt, self)

    def log(self) -> Self:
        """Of a rotor or a motor: the least bivector whose exponential it is."""
        return over_duals(versors.log, self)

    def __str__(self) -> str:
        parts = Blades.of(self).parts.items()
        terms = [
            _term(b, c) for b, c in parts if isinstance(is_zero := c == 0, Node) or not is_zero
        ]
        return " + ".join(terms).replace(" + -", " - ") or "0"

    __repr__ = __str__
