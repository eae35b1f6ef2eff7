"""Tensors of arbitrary Python objects."""

from __future__ import annotations

import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from functools import partial

import numpy as np

from gentensor.algebras.protocol import laws as law_sets
from gentensor.algebras.protocol.laws import Laws
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.objects import Objects
from gentensor.kernels.scalar.scalars import ScalarType

_KNOWN: dict[tuple[object, ...], Object] = {}


class Object:
    """The scalar whose values are instances of any Python class, with that class's own operators.

    It runs at Python's speed, on the CPU only, and has no gradients. Sums go from left to right. It
    can be the scalar of another algebra, as in `Complex[Object(Fraction)]`.

    Args:
        of: The class.
        zero: The identity of `+`. The default is `of(0)`.
        one: The identity of `*`. The default is `of(1)`.
        laws: The laws that the class obeys, which `gt.linalg` goes by. The default is those of a
            field for Fraction and Decimal, those of a commutative ring for int and sympy's classes,
            and otherwise none.

    >>> from fractions import Fraction
    >>> import gentensor as gt
    >>> from gentensor.algebras import Object
    >>> gt.tensor([Fraction(1, 3), Fraction(1, 6)], Object(Fraction)).sum().item()
    Fraction(1, 2)
    """

    laws: Laws
    has_given_laws: bool
    scalar_type: ScalarType
    _recipe: tuple[Callable[[type], Object], tuple[type]]

    def __new__(
        cls, of: type, /, *, zero: object = None, one: object = None, laws: Laws | None = None
    ) -> Object:
        if not isinstance(of, type):
            raise AlgebraError(f"Object takes a class, such as Fraction; got {of!r}")
        if laws is not None and (not isinstance(laws, Laws) or laws.if_proved):
            raise AlgebraError(
                "laws= takes sets from gt.laws, joined with |, and none can be derived for "
                f"objects; got {laws!r}"
            )
        key = (of, repr(zero), repr(one), laws)
        if key in _KNOWN:
            return _KNOWN[key]
        self = super().__new__(cls)
        self._recipe = partial(cls, zero=zero, one=one, laws=laws), (of,)
        symbolic = of.__module__.partition(".")[0] == "sympy"
        # Calling a class of sympy's does not convert a number, and its results change class.
        convert = partial(sys.modules["sympy"].sympify, strict=True) if symbolic else of
        try:
            zero, one = convert(0) if zero is None else zero, convert(1) if one is None else one
        except (TypeError, ValueError) as error:
            raise AlgebraError(
                f"{of.__name__}(0) or (1) fails; give Object zero= and one="
            ) from error
        usual = law_sets.commutative_ring if symbolic or of is int else Laws()
        self.laws = laws or (law_sets.field if of in (Fraction, Decimal) else usual)
        self.has_given_laws = laws is not None
        quotients = Object(Fraction).scalar_type if of is int else None
        objects = Objects(of, convert, zero, one, self, quotients)
        self.scalar_type = ScalarType(f"Object({of.__name__})", np.dtype(object), objects=objects)
        return _KNOWN.setdefault(key, self)

    def __reduce__(self) -> tuple[object, ...]:
        return self._recipe

    def __repr__(self) -> str:
        return self.scalar_type.name
