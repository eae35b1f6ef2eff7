"""What a file says of an algebra, and how that is matched with one in this process.

An algebra is known by what it computes, not by its source: a file holds the sums and products of a
few elements, which its methods must still give.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np

from gentensor import algebras
from gentensor._core.operations import Binary
from gentensor.algebras.names import built_in
from gentensor.algebras.protocol.admission import made_whole
from gentensor.algebras.protocol.factories import declared_name
from gentensor.algebras.protocol.families import AlgebraType, Families, components_of
from gentensor.algebras.protocol.nesting import Layout, layout_for, parse, weight_families
from gentensor.algebras.protocol.samples import held_numbers
from gentensor.algebras.protocol.structure import Field, validates
from gentensor.algebras.protocol.subspaces import subspace
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64, ScalarType, plain


class _Sample(TypedDict):
    """An operation on two elements, each given by its components."""

    operation: str
    operands: list[list[float | str]]
    result: list[float]


class _Holding(TypedDict):
    """What a field holds. `algebras` are places in the file's list."""

    algebras: list[int]
    scalar: str | None
    length: int | None


class Description(TypedDict):
    """An algebra's entry in a file."""

    name: str
    call: NotRequired[str]
    """For a class that is named after its factory's call. `name` is then that of its statement."""
    fields: list[str]
    scalar: str
    samples: list[_Sample]
    structure: NotRequired[list[_Holding]]
    """One for each field, if any of them is more than one number of the algebra's scalar."""
    subspace_of: NotRequired[int]
    """The place of the algebra that it is a subspace of, whose samples stand for its own."""


NumberOf: TypeAlias = Callable[[type, ScalarType], int]
"""Gives the place of an algebra, over a scalar, in the file's list."""

_RELATIVE_TOLERANCE = 1e-9
"""How far a sample's floats may move, as when a method rounds in another order."""

_SIZES = (1, 1, 16, 256, 4096)
_MOST_IN_FIELD = 12
"""A sample's integer fields are below this, so that a product of two fits an int8."""
_OPERATIONS: dict[str, Binary] = {
    "sum": operator.add,
    "product": operator.mul,
    "weighted": lambda x, weight: x.weighted(weight),
}


def _operands(family: type, operation: str, scalar: ScalarType) -> list[Layout]:
    second = weight_families((family,)) if operation == "weighted" else (family,)
    return [layout_for(own, scalar) for own in ((family,), second)]


def _numbers(element: object) -> list[float]:
    plain_numbers = (c.item() if isinstance(c, np.generic) else c for c in components_of(element))
    return [c if isinstance(c, int) else float(c) for c in plain_numbers]


def spelled(number: float) -> float | str:
    """JSON has no infinities or NaN, so they are written as the text that `float` reads."""
    if isinstance(number, int) or math.isfinite(number):
        return number
    sign = "-" if math.copysign(1, number) < 0 else ""
    return sign + ("nan" if math.isnan(number) else "inf")


def _element(layout: Layout, numbers: list[float | str]) -> object:
    """Machine integers wrap as in a kernel, unless the algebra reduces them itself."""
    numbers = [float(c) if isinstance(c, str) else c for c in numbers]
    is_machine = layout.scalar.is_integer and not layout.validates
    return layout.build(held_numbers(layout, numbers) if is_machine else numbers)


def _result(
    family: type, operation: str, scalar: ScalarType, operands: list[list[float | str]]
) -> list[float] | None:
    """None if the algebra lacks the operation, or it has no value there."""
    elements = map(_element, _operands(family, operation, scalar), operands)
    with suppress(TypeError, ValueError, ArithmeticError), np.errstate(all="ignore"):
        result = _numbers(_OPERATIONS[operation](*elements))
        return result if all(map(math.isfinite, result)) else None
    return None


def _sample(layout: Layout, size: int, random: np.random.Generator) -> list[float | str]:
    """Floats get few digits, so that a polynomial of them does not round in any order."""
    if layout.scalar.is_float:
        numbers = (
            random.integers(1, 64, layout.width) * random.choice([-size, size], layout.width) / 64
        )
    else:
        most = np.iinfo(layout.scalar.dtype).max if layout.scalar.is_integer else 2
        most = most if layout.validates else min(most, 8 * size)
        numbers = random.integers(0, most, layout.width, np.uint64)
    drawn = numbers.tolist()
    for n, entry in enumerate(layout.entries):
        if entry.fixed:
            drawn[n] = int(random.integers(0, _MOST_IN_FIELD))
    return [*map(spelled, _numbers(layout.example(drawn)))]


def _samples(family: Any, scalar: ScalarType) -> list[_Sample]:
    random = np.random.default_rng(0)
    samples: list[_Sample] = []
    operations = [*_OPERATIONS][: 3 if family.weight_algebra else 2]
    for operation, size in itertools.product(operations, _SIZES):
        operands = [
            _sample(layout, size, random) for layout in _operands(family, operation, scalar)
        ]
        if (result := _result(family, operation, scalar, operands)) is not None:
            samples.append({"operation": operation, "operands": operands, "result": result})
    return samples


def numbers_of(families: Families, scalar: ScalarType, number_of: NumberOf) -> list[int]:
    """The places of a nesting's algebras."""
    # Integers that belong to an inner algebra, such as GF(7), mean nothing to the outer ones.
    scalar = FLOAT64 if validates(families) else scalar
    return [number_of(family, scalar) for family in families]


def _own_scalar(field: Field) -> str | None:
    return field.scalar.name if field.scalar else None


def _holding(field: Field, scalar: ScalarType, number_of: NumberOf) -> _Holding:
    numbers = numbers_of(field.families, field.scalar or scalar, number_of)
    return {"algebras": numbers, "scalar": _own_scalar(field), "length": field.count}


def describe(family: Any, scalar: ScalarType, number_of: NumberOf) -> Description:
    """What the algebra computes now. Its methods may change, so no process remembers the answer.

    The samples are over `scalar` if that is an integer or boolean, and else over float64.
    """
    scalar = scalar if scalar.dtype.kind in "biu" else FLOAT64
    description: Description = {
        "name": declared_name(family),
        "fields": list(family._names),
        "scalar": scalar.name,
        "samples": [],
    }
    if whole := vars(family).get("_whole"):  # A subclass of a subspace is an algebra of its own.
        description["subspace_of"] = number_of(whole, scalar)
        return description
    if not hasattr(family, "scalar_type"):
        description["samples"] = _samples(family, scalar)
    if family.__name__ != description["name"]:
        description["call"] = family.__name__
    if family._is_structured:
        description["structure"] = [_holding(own, scalar, number_of) for own in family._fields]
    return description


def is_of_version_1(description: Description) -> bool:
    return "structure" not in description and "subspace_of" not in description


def _agrees(family: AlgebraType, then: list[float], now: list[float] | None) -> bool:
    if now is None or len(now) != len(then):
        return False
    is_exact = [False] * len(then)
    if len(then) == len(family._entries):
        is_exact = [entry.fixed is not None for entry in family._entries]
    free = [c for c, exact in zip(then, is_exact, strict=True) if not exact]
    rounds = any(isinstance(c, float) for c in free)
    allowed = _RELATIVE_TOLERANCE * max(1, *map(abs, free)) if rounds else 0
    triples = zip(now, then, is_exact, strict=True)
    return all(abs(a - b) <= (0 if exact else allowed) for a, b, exact in triples)


def _suits_integer_fields(family: AlgebraType, sample: _Sample) -> bool:
    """Release 0.1.0 ignored annotations, and so may have put any number in an integer field."""
    elements: list[Sequence[float | str]] = [*sample["operands"], sample["result"]]
    for numbers in elements:
        for entry, number in zip(family._entries, numbers, strict=False):
            if entry.fixed and made_whole(float(number), entry.fixed) != float(number):
                return False
    return True


def _changed_sample(family: AlgebraType, description: Description) -> str | None:
    for sample in description["samples"]:
        if "structure" not in description and not _suits_integer_fields(family, sample):
            continue
        operation, then = sample["operation"], sample["result"]
        now = _result(family, operation, plain(description["scalar"]), sample["operands"])
        if not _agrees(family, then, now):
            first, second = sample["operands"]
            return f"its {operation} of {first} and {second} was {then}, and is now {now}"
    return None


def _reached(family: AlgebraType) -> Iterator[AlgebraType]:
    """An algebra, that which it is a subspace of, and those of its fields."""
    yield family
    inner = [own for field in family._fields for own in field.families]
    for other in filter(None, (family._whole, *inner)):
        yield from _reached(other)


def _classes(given: Iterable[object]) -> list[AlgebraType]:
    found = []
    for families, scalar in map(parse, given):
        found += [*families, *([scalar.wide] if scalar and scalar.wide else [])]
    return list(dict.fromkeys(cls for family in found for cls in _reached(family)))


def _without_points(call: str) -> str:
    """2.0 equals 2, so a class is named by whichever of them a process passed first."""
    return re.sub(r"(?<=\d)\.0\b", "", call)


def _is_named(cls: AlgebraType, description: Description) -> bool:
    if "call" in description:
        return _without_points(cls.__name__) == _without_points(description["call"])
    return description["name"] in (cls.__name__, declared_name(cls))


def _name(description: Description) -> str:
    return description.get("call", description["name"])


def _in_words(names: Sequence[str], scalar: str | None, length: int | None) -> str:
    parts = [*names, scalar or "Scalar"]
    item = "[".join(parts) + "]" * len(names)
    return item if length is None else f"a tuple of {length} {item}"


class Classes:
    """The algebras of this process that a file's descriptions stand for, by their places."""

    def __init__(self, descriptions: list[Description], given: list[object]) -> None:
        self._descriptions, self._given = descriptions, _classes(given)
        self._found: dict[int, AlgebraType] = {}

    def __getitem__(self, number: int) -> Any:
        if number not in self._found:
            self._found[number] = self._identify(self._descriptions[number])
        return self._found[number]

    def _identify(self, description: Description) -> AlgebraType:
        """Among those given, or else the built-in ones and plugins."""
        if "subspace_of" in description:
            part: AlgebraType = subspace(self[description["subspace_of"]], description["fields"])
            return part
        name = _name(description)
        candidates = [cls for cls in self._given if _is_named(cls, description)]
        if not candidates and "call" not in description and (own := built_in(name)):
            candidates = [own]
        if not candidates:
            installed = (x for x in algebras._installed().values() if hasattr(x, "one"))
            candidates = [cls for cls in _classes(installed) if _is_named(cls, description)]
        if not candidates:
            raise AlgebraError(
                f"the file's algebra {name!r} is unknown here; pass it as algebras=[...]"
            )
        for cls in candidates:
            if (change := self._change(cls, description)) is None:
                return cls
        raise AlgebraError(f"the algebra {name} has changed since the file was saved: {change}")

    def _change(self, family: AlgebraType, description: Description) -> str | None:
        """How an algebra differs from the one described, if it does."""
        if list(family._names) != description["fields"]:
            return f"its fields were {description['fields']}, and are now {list(family._names)}"
        if "subspace_of" in description:
            assert family._whole
            return self._change(family._whole, self._descriptions[description["subspace_of"]])
        holdings = description.get("structure") or [
            _Holding(algebras=[], scalar=_own_scalar(field), length=None)
            for field in family._fields
        ]
        for field, holding in zip(family._fields, holdings, strict=True):
            if change := self._changed_field(field, holding):
                return change
        return _changed_sample(family, description)

    def _is_called(self, family: AlgebraType, description: Description) -> bool:
        if "subspace_of" not in description:
            return _is_named(family, description)
        whole, described = (
            vars(family).get("_whole"),
            self._descriptions[description["subspace_of"]],
        )
        return whole is not None and _is_named(whole, described)

    def _changed_field(self, field: Field, holding: _Holding) -> str | None:
        described = [self._descriptions[number] for number in holding["algebras"]]
        then = holding["scalar"], holding["length"]
        now = _own_scalar(field), field.count
        is_alike = then == now and len(described) == len(field.families)
        if not (is_alike and all(map(self._is_called, field.families, described))):
            before = _in_words([*map(_name, described)], *then)
            after = _in_words([family.__name__ for family in field.families], *now)
            return f"its field {field.name} held {before}, and now holds {after}"
        for family, description in zip(field.families, described, strict=True):
            if change := self._change(family, description):
                return f"in the {family} of its field {field.name}, {change}"
        return None
