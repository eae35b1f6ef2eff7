"""Refuses a class statement that says something which the algebra would not do."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import math
import numbers
import sys
import types
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeGuard, TypeVar

import numpy as np

from gentensor.algebras.protocol.families import AlgebraType, is_real
from gentensor.algebras.protocol.laws import Laws
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import BOOL, INT64, ScalarType, plain

_ANY_SCALAR = (Any, object, numbers.Number, numbers.Real)


def _resolved(annotation: object, owner: type) -> object:
    """What an annotation that is a string stands for, or the string if that cannot be found."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        return annotation
    module = sys.modules.get(owner.__module__)
    try:
        found = eval(annotation, dict(vars(module)) if module else {})
    except Exception:  # The name may be local to a function, or imported only for type checkers.
        name = annotation.rpartition(".")[2]
        return Any if name in ("Scalar", "Any") else np.sctypeDict.get(name, annotation)
    return found if found == annotation else _resolved(found, owner)


def _is_honoured(annotation: object, owner: type, scalar: ScalarType | None) -> bool:
    """Whether a field holds what it is annotated with, in an algebra that may fix its scalar."""
    annotation = _resolved(annotation, owner)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Union, types.UnionType):
        return any(_is_honoured(member, owner, scalar) for member in arguments)
    if origin in (typing.Annotated, typing.Final):
        return _is_honoured(arguments[0], owner, scalar)
    if isinstance(annotation, TypeVar) or any(annotation is free for free in _ANY_SCALAR):
        return True
    if scalar is None:
        return annotation is float
    whole = bool if scalar is BOOL else int
    python_type = float if scalar.is_float else whole
    is_numpy = isinstance(annotation, type) and issubclass(scalar.dtype.type, annotation)
    return annotation is python_type or is_numpy


def _refusal(cls: AlgebraType, name: str, annotation: object, owner: type) -> AlgebraError:
    found = _resolved(annotation, owner)
    written = found.__name__ if isinstance(found, type) else found
    if isinstance(found, AlgebraType) or hasattr(found, "families"):
        fix = f"nest with {cls.__name__}[{written}]"
    else:
        fix = (
            f"choose the scalar of all fields with a subscript, as in {cls.__name__}[gt.int32], or "
            "with `scalar = gt.int32` in the class. Annotate a constant as ClassVar"
        )
    return AlgebraError(
        f"{cls.__name__}.{name} is annotated {written}, but all fields hold one scalar, which an "
        f"annotation does not choose; annotate it as gt.Scalar, and {fix}"
    )


def _check_fields(cls: Any, base: type, scalar: ScalarType | None) -> None:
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
        owner = next(c for c in cls.__mro__ if field.name in inspect.get_annotations(c))
        if not _is_honoured(field.type, owner, scalar):
            raise _refusal(cls, field.name, field.type, owner)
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


def _has_one_for_each_field(value: object, cls: AlgebraType) -> TypeGuard[Sequence[float]]:
    return isinstance(value, tuple | list) and len(value) == len(cls._names)


def _check_identities(cls: AlgebraType, scalar: ScalarType | None) -> None:
    for name, value in (("zero", cls.zero), ("one", cls.one)):
        if value is None:
            continue
        if not (_has_one_for_each_field(value, cls) and all(map(is_real, value))):
            raise AlgebraError(
                f"{cls.__name__}.{name} must be a tuple with a number for each of the fields "
                f"{', '.join(cls._names)}; got {value!r}"
            )
        if scalar and not scalar.is_float and any(abs(c) != math.inf and c % 1 for c in value):
            raise AlgebraError(f"{cls.__name__}.{name} is {value!r}, which {scalar} cannot hold")


def _check_options(cls: AlgebraType, scalar: ScalarType | None) -> None:
    name, count = cls.__name__, len(cls._names)
    rounding, modulus, weights = cls.rounding, cls.residues_modulo, cls.weight_algebra
    if rounding is not None and not (
        _has_one_for_each_field(rounding, cls) and all(way in (-1, 0, 1) for way in rounding)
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


def _check_laws(cls: AlgebraType) -> None:
    if not isinstance(cls._laws, Laws | None):
        raise AlgebraError(f"laws= takes sets from gt.laws, joined with |; got {cls._laws!r}")
    if isinstance(laws := vars(cls).get("laws"), Laws) and laws is not cls._laws:
        raise AlgebraError(
            f"laws go in the class statement: `class {cls.__name__}(..., laws=gt.laws.ring)`"
        )


def holds_only_integers(cls: AlgebraType) -> bool:
    return cls.scalar is not None and plain(cls.scalar).is_integer


def refusing_fractions(initialise: Callable[..., None]) -> Callable[..., None]:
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


def check_declaration(cls: AlgebraType, base: type) -> None:
    """Raise `AlgebraError` for the first mistake in a new subclass of `base`, which is Algebra."""
    _check_laws(cls)
    if cls._names:
        scalar = _fixed_scalar(cls)
        _check_fields(cls, base, scalar)
        _check_identities(cls, scalar)
        _check_options(cls, scalar)
