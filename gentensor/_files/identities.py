"""What a file says of an algebra, and how that is matched with one in this process.

An algebra is known by what it computes, not by its source: a file holds the sums and products of a
few elements, which its methods must still give.
"""

from __future__ import annotations

import itertools
import math
import operator
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

import numpy as np

from gentensor import algebras
from gentensor._core.operations import Binary
from gentensor.algebras.names import built_in
from gentensor.algebras.protocol.factories import declared_name
from gentensor.algebras.protocol.families import AlgebraType, components_of
from gentensor.algebras.protocol.nesting import Layout, layout_for, parse, weight_families
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import FLOAT64, ScalarType, plain


class _Sample(TypedDict):
    """An operation on two elements, each given by its components."""

    operation: str
    operands: list[list[float | str]]
    result: list[float]


class Description(TypedDict):
    """An algebra's entry in a file."""

    name: str
    call: NotRequired[str]
    """For a class that is named after its factory's call. `name` is then that of its statement."""
    fields: list[str]
    scalar: str
    samples: list[_Sample]


_RELATIVE_TOLERANCE = 1e-9
"""How far a sample's floats may move, as when a method rounds in another order."""

_SIZES = (1, 1, 16, 256, 4096)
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
    return layout.build([*map(layout.number, numbers)] if is_machine else numbers)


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
    return [*map(spelled, _numbers(layout.example(numbers.tolist())))]


def describe(family: Any, scalar: ScalarType) -> Description:
    """What the algebra computes now. Its methods may change, so no process remembers the answer.

    The samples are over `scalar` if that is an integer or boolean, and else over float64.
    """
    scalar = scalar if scalar.dtype.kind in "biu" else FLOAT64
    random = np.random.default_rng(0)
    samples: list[_Sample] = []
    operations = [*_OPERATIONS][: 3 if family.weight_algebra else 2]
    for operation, size in itertools.product(
        operations, () if hasattr(family, "scalar_type") else _SIZES
    ):
        operands = [
            _sample(layout, size, random) for layout in _operands(family, operation, scalar)
        ]
        if (result := _result(family, operation, scalar, operands)) is not None:
            samples.append({"operation": operation, "operands": operands, "result": result})
    description: Description = {
        "name": declared_name(family),
        "fields": list(family._names),
        "scalar": scalar.name,
        "samples": samples,
    }
    if family.__name__ != description["name"]:
        description["call"] = family.__name__
    return description


def _change(family: AlgebraType, description: Description) -> str | None:
    """How an algebra differs from the one described, if it does."""
    if list(family._names) != description["fields"]:
        return f"its fields were {description['fields']}, and are now {list(family._names)}"
    for sample in description["samples"]:
        operation, then = sample["operation"], sample["result"]
        now = _result(family, operation, plain(description["scalar"]), sample["operands"])
        rounds = any(isinstance(c, float) for c in then)
        allowed = _RELATIVE_TOLERANCE * max(1, *map(abs, then)) if rounds else 0
        if now is None or any(abs(a - b) > allowed for a, b in zip(now, then, strict=True)):
            first, second = sample["operands"]
            return f"its {operation} of {first} and {second} was {then}, and is now {now}"
    return None


def _classes(given: Iterable[object]) -> list[AlgebraType]:
    found = []
    for families, scalar in map(parse, given):
        found += [*families, *([scalar.wide] if scalar and scalar.wide else [])]
    return found


def _without_points(call: str) -> str:
    """2.0 equals 2, so a class is named by whichever of them a process passed first."""
    return re.sub(r"(?<=\d)\.0\b", "", call)


def _is_named(cls: AlgebraType, description: Description) -> bool:
    if "call" in description:
        return _without_points(cls.__name__) == _without_points(description["call"])
    return description["name"] in (cls.__name__, declared_name(cls))


def identify(description: Description, given: list[object]) -> type:
    """The class for a description: among those given, or else the built-in ones and plugins."""
    name = description.get("call", description["name"])
    candidates = [cls for cls in _classes(given) if _is_named(cls, description)]
    if not candidates and "call" not in description and (own := built_in(name)):
        candidates = [own]
    if not candidates:
        installed = (value for value in algebras._installed().values() if hasattr(value, "one"))
        candidates = [cls for cls in _classes(installed) if _is_named(cls, description)]
    if not candidates:
        raise AlgebraError(
            f"the file's algebra {name!r} is unknown here; pass it as algebras=[...]"
        )
    for cls in candidates:
        if (change := _change(cls, description)) is None:
            return cls
    raise AlgebraError(f"the algebra {name} has changed since the file was saved: {change}")
