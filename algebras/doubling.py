"""The Cayley-Dickson construction, and the octonions."""

from dataclasses import fields
from typing import Any, Self

from gentensor.algebras import protocol as gt
from gentensor.algebras.composition import Composition
from gentensor.algebras.hypercomplex import Hypercomplex
from gentensor.algebras.quaternion import Quaternion
from gentensor.algebras.tabled import Constants, Tabled
from gentensor.algebras.toolkit import Real

MOST_COMPONENTS = 64


def _doubled(half: Constants, signs: list[int]) -> Constants:
    """The constants of (a, b)(c, d) = (a c - conj(d) b, d a + b conj(c))."""
    n, doubled = len(signs), {}
    for (i, j, k), constant in half.items():
        doubled[i, j, k] = constant
        doubled[n + j, n + i, k] = -signs[i] * constant
        doubled[j, n + i, n + k] = constant
        doubled[n + i, j, n + k] = signs[j] * constant
    return dict(sorted(doubled.items()))


def _conjugation_signs(algebra: Any) -> list[int]:
    numbers = range(1, len(fields(algebra)) + 1)
    signs = [c / n for c, n in zip(gt.fields_of(gt.conj(algebra(*numbers))), numbers, strict=True)]
    if set(signs) - {1, -1}:
        raise gt.AlgebraError(f"the conjugate of {algebra.__name__} must only change signs")
    return list(map(int, signs))


_LAWS = gt.laws.alternative_ring | gt.laws.inverses | gt.laws.vector_space
_LAWS |= gt.laws.involution | gt.laws.multiplicative_norm


class Octonion(Tabled[gt.Scalar], Hypercomplex[gt.Scalar], laws=_LAWS):
    """An octonion: the Cayley-Dickson double of the quaternions, with eight components.

    Its product neither commutes nor associates, so the brackets in a product of three matter. It is
    alternative, and each element but 0 has an inverse.

    Args:
        e0: The real part. With `e1`, `e2` and `e3`, it makes the first quaternion of the pair.
        e1: The coefficient of the first imaginary unit.
        e2: That of the second.
        e3: That of the third.
        e4: The real part of the second quaternion, whose other parts are `e5`, `e6` and `e7`.
        e5: The coefficient of the fifth unit.
        e6: That of the sixth.
        e7: That of the seventh.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Octonion
    >>> e = gt.basis(Octonion)
    >>> (e["e1"] * e["e2"]) * e["e4"] == -(e["e1"] * (e["e2"] * e["e4"]))
    True
    """

    e0: gt.Scalar
    e1: gt.Scalar
    e2: gt.Scalar
    e3: gt.Scalar
    e4: gt.Scalar
    e5: gt.Scalar
    e6: gt.Scalar
    e7: gt.Scalar
    one = (1, 0, 0, 0, 0, 0, 0, 0)
    constants = _doubled(gt.structure_constants(Quaternion), [1, -1, -1, -1])


@gt.factory
def _double(algebra: Any) -> type[Tabled]:
    signs = [1] if algebra is Real else _conjugation_signs(algebra)
    kinds = [
        kind for kind in (Hypercomplex, Composition) if algebra is Real or issubclass(algebra, kind)
    ]

    class Double(Tabled[gt.Scalar], *kinds[:1], laws=gt.laws.derived):  # type: ignore[misc]
        __annotations__ = {f"e{n}": gt.Scalar for n in range(2 * len(signs))}
        constants = _doubled(gt.structure_constants(algebra), signs)
        one = (*(getattr(algebra, "one", None) or (1,)), *[0] * len(signs))

        def conj(self) -> Self:
            pairs = zip([*signs, *[-1] * len(signs)], gt.fields_of(self), strict=True)
            return type(self)(*(field if sign > 0 else -field for sign, field in pairs))

    Double.__name__ = f"cayley_dickson({algebra.__name__})"
    return Double


def cayley_dickson(algebra: object) -> Any:
    """The algebra of pairs, with `(a, b)(c, d) = (a c - conj(d) b, d a + b conj(c))`.

    Its fields e0, e1, ... are those of a and then those of b. Doubling `Quaternion` gives
    `Octonion`, and doubling that gives the sedenions. It keeps the laws that can be proved for it.

    Args:
        algebra: `Real`, or a vector space without a subscript that has `one`, a bilinear product, a
            `conj` that only changes signs, and at most 32 components.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Octonion, Quaternion, cayley_dickson
    >>> cayley_dickson(Quaternion)
    Octonion
    >>> Sedenion = cayley_dickson(Octonion)
    >>> e = gt.basis(Sedenion)
    >>> (e["e3"] + e["e10"]) * (e["e6"] - e["e15"]) == 0  # It has zero divisors.
    True
    """
    if algebra is not Real:
        if not (isinstance(algebra, type) and issubclass(algebra, gt.VectorSpace) and algebra.one):
            raise gt.AlgebraError(
                f"cayley_dickson doubles Real, or a gt.VectorSpace with a `one` and no subscript; "
                f"got {algebra!r}"
            )
        if 2 * len(algebra.one) > MOST_COMPONENTS:
            raise gt.AlgebraError(
                f"the double of {algebra.__name__} has {2 * len(algebra.one)} components, and at "
                f"most {MOST_COMPONENTS} compile in reasonable time"
            )
    return Octonion if algebra is Quaternion else _double(algebra)
