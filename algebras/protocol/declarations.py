"""Refuses a class statement that says something which the algebra would not do."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar

from gentensor.algebras.protocol.admission import admitted, whole
from gentensor.algebras.protocol.annotated import fields_of_class
from gentensor.algebras.protocol.families import AlgebraType, describe, is_real
from gentensor.algebras.protocol.laws import Laws
from gentensor.algebras.protocol.nesting import MOST_COMPONENTS
from gentensor.algebras.protocol.structure import Field, directions_of
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import INT64, ScalarType, plain


def _check_fields(cls: Any, base: type) -> None:
    fields = dataclasses.fields(cls)
    arguments = [*inspect.signature(cls.__init__).parameters][1:]
    has_init_var = any(name in cls.__dataclass_fields__ for name in {*arguments} - {*cls._names})
    if has_init_var or any(field.kw_only or not field.init for field in fields):
        raise AlgebraError(
            f"every field of {cls.__name__} must be a positional argument, and nothing else may be"
        )
    for field in fields:
        if hasattr(base, field.name):
            raise AlgebraError(
                f"{cls.__name__} cannot have a field named `{field.name}`, which every algebra uses"
            )
    for name, value in vars(cls).items():
        if isinstance(value, TypeVar):
            raise AlgebraError(f"a field of {cls.__name__} is written `{name}: gt.Scalar`, not `=`")


def _fixed_scalar(cls: AlgebraType) -> ScalarType | None:
    held_in = cls._limb if cls.scalar is None else cls.scalar
    try:
        return None if held_in is None else plain(held_in)
    except TypeError:
        raise AlgebraError(
            f"the scalar of {cls.__name__} must be a plain one, such as gt.int64; got {held_in!r}"
        ) from None


def _implied_scalar(fields: Sequence[Field]) -> ScalarType | None:
    """If every field names a scalar, the one that stores them all: a float, or the largest."""
    scalars = [field.scalar for field in fields if field.scalar]
    if len(scalars) < len(fields):
        return None
    return max(scalars, key=lambda own: (own.is_float, own.dtype.itemsize, own.is_integer))


def _check_structure(cls: Any, scalar: ScalarType | None) -> None:
    for field in cls._fields:
        name, fixed = f"{cls.__name__}.{field.name}", field.scalar not in (None, scalar)
        if cls._limb is not None and (fixed or not field.is_plain):
            raise AlgebraError(f"{name} is a limb, so annotate it as gt.Scalar")
        if fixed and field.scalar.is_float:
            raise AlgebraError(
                f"{name} is annotated with {field.scalar}, but the floats of all fields are of one "
                f"scalar; annotate it with gt.Scalar, and choose that as in {cls.__name__}"
                f"[gt.{field.scalar}], or with `scalar = gt.{field.scalar}` in the class"
            )
        if cls._scales and (fixed or not all(family._scales for family in field.families)):
            held = describe(field.families) if field.families else field.scalar
            raise AlgebraError(
                f"{name} holds {held}, which does not add and scale as the fields of a "
                f"VectorSpace do; derive {cls.__name__} from gt.Algebra, and define its `+`"
            )
        if scalar and not (scalar.is_float or fixed) and any(f.rounding for f in field.families):
            raise AlgebraError(f"{name} holds bounds, which need a float scalar; got {scalar}")


def _read_structure(cls: Any) -> ScalarType | None:
    """Give the class its fields and entries, and the options that those imply."""
    for option in cls._implied:  # What a base's fields implied may not hold with more fields.
        setattr(cls, option, vars(cls).get(option))
    scalar, implied = _fixed_scalar(cls), []
    cls._fields = fields_of_class(cls, scalar)
    if scalar is None and (scalar := _implied_scalar(cls._fields)):
        cls.scalar = scalar.dtype.type
        implied.append("scalar")
    identities = [c for x in (cls.zero, cls.one) if isinstance(x, tuple | list) for c in x]
    if scalar is None and identities and all(type(c) is bool for c in identities):
        cls.scalar, scalar = bool, plain(bool)
        cls._fields = fields_of_class(cls, scalar)
    _check_structure(cls, scalar)
    entries = [entry for field in cls._fields for entry in field.entries(scalar)]
    if len(entries) > max(MOST_COMPONENTS, len(cls._fields)):
        raise AlgebraError(
            f"{cls.__name__} has {len(entries):,} components, and at most {MOST_COMPONENTS} "
            "compile in reasonable time"
        )
    ways = [way for f in cls._fields for way in directions_of(f.families) * (f.count or 1)]
    if cls.rounding is None and any(ways):
        cls.rounding = tuple(ways)
        implied.append("rounding")
    cls._entries, cls._implied = tuple(entries), tuple(implied)
    cls._has_integers = any(entry.fixed for entry in entries)
    cls._is_structured = cls._has_integers or not all(field.is_plain for field in cls._fields)
    return scalar


def _has_one_for_each_component(value: object, cls: AlgebraType) -> TypeGuard[Sequence[float]]:
    return isinstance(value, tuple | list) and len(value) == len(cls._entries)


def _check_identities(cls: AlgebraType, scalar: ScalarType | None) -> None:
    for name, value in (("zero", cls.zero), ("one", cls.one)):
        if value is None:
            continue
        if not (_has_one_for_each_component(value, cls) and all(map(is_real, value))):
            raise AlgebraError(
                f"{cls.__name__}.{name} must be a tuple with a number for each of the fields "
                f"{', '.join(entry.name for entry in cls._entries)}; got {value!r}"
            )
        for entry, number in zip(cls._entries, value, strict=True):
            if entry.fixed:
                whole(f"{entry.name} of {cls.__name__}.{name}", number, entry.fixed)
        if scalar and not scalar.is_float and any(abs(c) != math.inf and c % 1 for c in value):
            raise AlgebraError(f"{cls.__name__}.{name} is {value!r}, which {scalar} cannot hold")


def _check_options(cls: AlgebraType, scalar: ScalarType | None) -> None:
    name, count = cls.__name__, len(cls._entries)
    rounding, modulus, weights = cls.rounding, cls.residues_modulo, cls.weight_algebra
    if rounding is not None and not (
        _has_one_for_each_component(rounding, cls) and all(way in (-1, 0, 1) for way in rounding)
    ):
        raise AlgebraError(
            f"{name}.rounding must be a tuple with -1, 0 or +1 for each field; got {rounding!r}"
        )
    if modulus is not None:
        is_modulus = isinstance(modulus, int) and 1 < modulus < 2**63
        if not (is_modulus and count == 1 and scalar in (None, INT64)):
            raise AlgebraError(
                f"{name}.residues_modulo takes an int from 2 to 2**63 - 1, in an algebra with one "
                f"field of gt.int64; got {modulus!r}"
            )
    if not (weights is None or isinstance(weights, AlgebraType)):
        raise AlgebraError(
            f"{name}.weight_algebra must be an algebra without a subscript, such as Quaternion; "
            f"got {weights!r}"
        )
    base = cls.subspace_base
    if base is not None and not (
        isinstance(base, AlgebraType) and issubclass(cls, base) and not base._names
    ):
        raise AlgebraError(
            f"{name}.subspace_base must be one of its base classes that has no fields; got {base!r}"
        )


def _check_laws(cls: AlgebraType) -> None:
    if not isinstance(cls._laws, Laws | None):
        raise AlgebraError(f"laws= takes sets from gt.laws, joined with |; got {cls._laws!r}")
    if isinstance(laws := vars(cls).get("laws"), Laws) and laws is not cls._laws:
        raise AlgebraError(
            f"laws go in the class statement: `class {cls.__name__}(..., laws=gt.laws.ring)`"
        )


def _holds_only_integers(cls: AlgebraType) -> bool:
    return cls.scalar is not None and plain(cls.scalar).is_integer


def _refusing_fractions(initialise: Callable[..., None]) -> Callable[..., None]:
    """The constructor of an algebra whose scalar is an integer, which a tensor would truncate."""

    @functools.wraps(initialise)
    def checked(self: Any, /, *fields: object, **named: object) -> None:
        initialise(self, *fields, **named)
        for value in self._values():
            if isinstance(value, numbers.Real) and abs(value) != math.inf and value % 1 != 0:
                raise AlgebraError(
                    f"the fields of {type(self).__name__} hold {plain(self.scalar)}, got {value}; "
                    "round it, or divide with //"
                )

    return checked


def _admitting(cls: AlgebraType, initialise: Callable[..., None]) -> Callable[..., None]:
    """The constructor of a structured algebra. `__post_init__` sees the fields in their form."""

    @functools.wraps(initialise)
    def checked(self: Any, /, *fields: object, **named: object) -> None:
        if named or len(fields) != len(cls._fields):
            try:
                bound = inspect.signature(initialise).bind(self, *fields, **named)
            except TypeError as error:
                raise TypeError(
                    f"{cls.__name__} takes the fields {', '.join(cls._names)}, but {error}. For "
                    f"flat components, use {cls.__name__}.from_components"
                ) from None
            bound.apply_defaults()
            fields = bound.args[1:]
        pairs = zip(type(self)._fields, fields, strict=True)
        initialise(self, *[admitted(type(self), field, value) for field, value in pairs])

    return checked


def declare(cls: Any, base: type) -> None:
    """Complete a new dataclass that derives from `base`, which is Algebra.

    It raises `AlgebraError` for the first mistake.
    """
    _check_laws(cls)
    if not cls._names:
        return
    _check_fields(cls, base)
    scalar = _read_structure(cls)
    _check_identities(cls, scalar)
    _check_options(cls, scalar)
    if cls._is_structured:
        cls.__init__ = _admitting(cls, cls.__init__)
    if _holds_only_integers(cls) and not hasattr(cls, "__post_init__"):
        cls.__init__ = _refusing_fractions(cls.__init__)
