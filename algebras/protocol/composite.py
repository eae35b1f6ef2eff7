"""How an element is made of its fields, and taken apart into flat values."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

from gentensor.algebras.protocol.admission import admitted, made_whole
from gentensor.algebras.protocol.families import missing, placeholder
from gentensor.algebras.protocol.structure import Entry, Field, Maker
from gentensor.kernels.errors import AlgebraError


class Composite:
    """The part of `Algebra` that knows its fields, and no arithmetic."""

    _names: ClassVar[tuple[str, ...]] = ()
    _fields: ClassVar[tuple[Field, ...]] = ()
    _entries: ClassVar[tuple[Entry, ...]] = ()
    _is_structured: ClassVar[bool] = False
    _has_integers: ClassVar[bool] = False

    def _values(self) -> tuple[Any, ...]:
        """The fields, with those that are tuples or other algebras spread out."""
        if not self._is_structured:
            return tuple([getattr(self, name) for name in self._names])
        return tuple([x for own in self._fields for x in own.spread(getattr(self, own.name))])

    def _fieldwise(self, function: Callable[..., object], *others: Self) -> Self:
        return self._unchecked(
            *map(function, self._values(), *(other._values() for other in others))
        )

    def set_fields(self, *values: object) -> None:
        """Replace the fields of an element that is being made. Call it only in `__post_init__`.

        Args:
            *values: One for each field, in order.

        >>> import gentensor as gt
        >>> class Hour(gt.Algebra):
        ...     value: gt.Scalar
        ...     def __post_init__(self):
        ...         self.set_fields(self.value % 12)
        >>> Hour(15)
        Hour(3)
        """
        if self._is_structured:
            pairs = zip(self._fields, values, strict=True)
            values = tuple([admitted(type(self), field, value) for field, value in pairs])
        vars(self).update(zip(self._names, values, strict=True))

    @classmethod
    def unchecked(cls, *values: object) -> Self:
        """The element with these fields, which are known to be valid: no `__post_init__` runs.

        An operator whose result is always valid should use it, since a step of a sum or of a matrix
        product cannot fail.

        Args:
            *values: One for each field, in order.

        >>> from gentensor.algebras import Interval
        >>> Interval.unchecked(1.0, 2.0)
        Interval(1.0, 2.0)
        """
        element = object.__new__(cls)
        element.set_fields(*values)
        return element

    @classmethod
    def _grouped(cls, values: Sequence[object], make: Maker) -> Sequence[object]:
        """The fields that hold these flat values."""
        if len(values) != len(cls._entries):
            names = ", ".join(entry.name for entry in cls._entries)
            raise AlgebraError(
                f"{cls.__name__} has {len(cls._entries)} components ({names}), got {len(values)}"
            )
        if not cls._is_structured:
            return values
        rest = iter(values)
        return [field.take(rest, make) for field in cls._fields]

    @classmethod
    def _unchecked(cls, *values: object) -> Self:
        return cls.unchecked(*cls._grouped(values, operator.attrgetter("_unchecked")))

    @classmethod
    def from_components(cls, *components: object) -> Self:
        """The element whose fields, spread out depth first, hold these values.

        Args:
            *components: One value for each component, as in `zero` and `one`.

        >>> from gentensor.algebras import Quaternion
        >>> Quaternion.from_components(*Quaternion.one)
        Quaternion(1, 0, 0, 0)
        """
        return cls(*cls._grouped(components, operator.attrgetter("from_components")))

    @classmethod
    @placeholder
    def example(cls, *numbers: Any) -> Self:
        """A valid element from any numbers. Checks of laws, and a layer's first weights, use it.

        The default calls the constructor. Define your own if that refuses some numbers, or if the
        laws hold only for some elements, such as those of length 1.

        Args:
            *numbers: One for each component. Your own may name the fields as its parameters
                instead.

        >>> from gentensor.algebras import Interval
        >>> Interval.example(5.0, 2.0)
        Interval(2.0, 5.0)
        """
        try:
            return cls(*cls._grouped(numbers, operator.attrgetter("_example")))
        except ValueError as error:
            error.add_note(f"Define {cls.__name__}.example to make valid elements of any numbers.")
            raise

    @classmethod
    def _example(cls, *numbers: Any) -> Self:
        """`example`, which gets whole numbers for integer fields, and fields if it names those."""
        if not cls._is_structured:
            return cls.example(*numbers)
        pairs = zip(numbers, cls._entries, strict=True)
        given: Sequence[object] = [made_whole(x, e.fixed) if e.fixed else x for x, e in pairs]
        if [*inspect.signature(cls.example).parameters] == [*cls._names]:
            given = cls._grouped(given, operator.attrgetter("_example"))
        return cls.example(*given)

    @classmethod
    def _lacks_identity(cls, name: str) -> AlgebraError:
        return missing(cls, name, f"{name} = ({', '.join(e.name for e in cls._entries)},)")
