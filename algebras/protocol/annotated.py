"""Reads what each field of a new algebra holds from its annotation, or refuses that."""

from __future__ import annotations

import dataclasses
import inspect
import numbers
import operator
import sys
import types
import typing
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gentensor.algebras.protocol.families import AlgebraType
from gentensor.algebras.protocol.nesting import MOST_COMPONENTS, Nested, parse
from gentensor.algebras.protocol.structure import Field
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import BOOL, ScalarType, plain

if TYPE_CHECKING:
    import typing_extensions

    Scalar = typing_extensions.TypeVar("Scalar", bound=Any, default=Any)
    MYPY = False  # mypy takes this name to be true.
    if MYPY:
        Scalars: Any  # It allows a number as the subscript of no other type.
    else:

        class Scalars(typing.Protocol):
            """Any tuple. Pyright allows a number as the subscript of only such a class."""

            def __class_getitem__(cls, count: int) -> Any: ...
            def __getitem__(self, index: Any, /) -> Any: ...
            def __iter__(self) -> typing.Iterator[Any]: ...
            def __len__(self) -> int: ...

else:
    Scalar = TypeVar("Scalar", bound=Any)
    """The annotation of a field that holds one value of the algebra's scalar.

    That is a float, an integer, a Fraction, an element of an inner algebra or a traced value, as
    the subscript and the caller choose.

    >>> import gentensor as gt
    >>> class Point(gt.VectorSpace):
    ...     x: gt.Scalar
    ...     y: gt.Scalar
    >>> gt.tensor([[1, 2]], Point[gt.float32]).x
    GenTensor([1.], float32)
    """
    Scalar.__doc__ = "The annotation of a field that holds one value of the algebra's scalar."

    class Scalars:
        """The annotation `Scalars[n]`, of a field that holds a tuple of n scalars.

        A tensor shows such a field with a last axis of n.

        >>> import gentensor as gt
        >>> class Series(gt.VectorSpace):
        ...     terms: gt.Scalars[3]
        >>> gt.tensor([Series((1, 2, 3))]).terms.shape
        (1, 3)
        """

        def __class_getitem__(cls, count):
            if not (hasattr(count, "__index__") and 1 <= count <= MOST_COMPONENTS):
                raise AlgebraError(
                    f"Scalars takes a count from 1 to {MOST_COMPONENTS}, got {count!r}"
                )
            return tuple[(Scalar,) * operator.index(count)]


_ANY_SCALAR = (Any, object, numbers.Number, numbers.Real)
_MAKING_A_CLASS = ("__init_subclass__", "__new__", "new_class", "make_dataclass")


def _surroundings(cls: type) -> dict[str, object]:
    """The names that the class statement can see, such as the arguments of a factory."""
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_code.co_name != "__init_subclass__":
        frame = frame.f_back
    while frame and frame.f_code.co_name in _MAKING_A_CLASS:
        frame = frame.f_back
    module = sys.modules.get(cls.__module__)
    return {
        **(vars(module) if module else {}),
        **(frame.f_globals | frame.f_locals if frame else {}),
    }


def _resolved(annotation: object, owner: type) -> object:
    """What an annotation that is a string stands for, or the string if that cannot be found."""
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if not isinstance(annotation, str):
        return annotation
    try:
        found = eval(annotation, _surroundings(owner))
    except AlgebraError:
        raise
    except Exception:  # The name may be imported only for type checkers.
        name = annotation.rpartition(".")[2]
        return Any if name in ("Scalar", "Any") else np.sctypeDict.get(name, annotation)
    return found if found == annotation else _resolved(found, owner)


def _repeats(annotation: object, scalar: ScalarType | None) -> bool:
    """Whether an annotation names the scalar that the algebra has in any case."""
    if isinstance(annotation, TypeVar) or any(annotation is free for free in _ANY_SCALAR):
        return True
    if scalar is None:
        return annotation is float
    whole = bool if scalar is BOOL else int
    python_type = float if scalar.is_float else whole
    is_numpy = isinstance(annotation, type) and issubclass(scalar.dtype.type, annotation)
    return annotation is python_type or is_numpy


def _field(name: str, annotation: object, owner: type, scalar: ScalarType | None) -> Field | None:
    """None if the annotation cannot be honoured."""
    annotation = _resolved(annotation, owner)
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin in (typing.Annotated, typing.Final):
        return _field(name, arguments[0], owner, scalar)
    if origin in (typing.Union, types.UnionType):
        members = [_field(name, member, owner, scalar) for member in arguments]
        return Field(name) if Field(name) in members else None
    if origin is tuple:
        items = {_field(name, item, owner, scalar) for item in arguments}
        item = items.pop() if len(items) == 1 else None
        return dataclasses.replace(item, count=len(arguments)) if item and not item.count else None
    if _repeats(annotation, scalar):
        return Field(name)
    if annotation is float or not isinstance(annotation, type | Nested | np.dtype):
        return None
    try:
        families, held_in = parse(annotation)
    except (AlgebraError, TypeError):
        return None
    if families and families[-1].scalar is not None:
        held_in = plain(families[-1].scalar)
    return None if held_in and (held_in.wide or held_in.objects) else Field(name, families, held_in)


def _refusal(cls: type, name: str, annotation: object) -> AlgebraError:
    found = _resolved(annotation, cls)
    written = found.__name__ if isinstance(found, type) else found
    return AlgebraError(
        f"{cls.__name__}.{name} is annotated {written}, which no field can hold. Annotate it as "
        "gt.Scalar, as gt.Scalars[n] for a tuple, as another algebra, or as an integer such as "
        f"gt.int64. A subscript chooses the floats, as in {cls.__name__}[gt.float32]. Annotate a "
        "constant as ClassVar"
    )


def fields_of_class(cls: Any, scalar: ScalarType | None) -> tuple[Field, ...]:
    """The fields of a new dataclass, which may have declared the one scalar that it is held in."""
    own = inspect.get_annotations(cls)
    inherited: Mapping[str, Field] = {
        field.name: field
        for base in reversed(cls.__mro__[1:])
        if isinstance(base, AlgebraType)
        for field in base._fields
    }
    found = []
    for given in dataclasses.fields(cls):
        field = None if given.name in own else inherited.get(given.name)
        owner = next(c for c in cls.__mro__ if given.name in inspect.get_annotations(c))
        if field is None or (field == Field(given.name) and scalar):
            field = _field(given.name, given.type, owner, scalar)
        if field is None:
            raise _refusal(cls, given.name, given.type)
        found.append(field)
    return tuple(found)
