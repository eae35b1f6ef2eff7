"""One tensor as an array that any program can read, and the entry that says what it means."""

from __future__ import annotations

import json
import re
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._data import creation
from gentensor._engine import door, memory
from gentensor._files.arrays import Source, checksum, dtype_named
from gentensor._files.identities import Classes, NumberOf, numbers_of
from gentensor.algebras import Object
from gentensor.algebras.protocol.nesting import Layout, layout_for, parse
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.objects import Objects, object_array
from gentensor.kernels.scalar.scalars import ScalarType, plain

_OBJECTS: dict[str, type] = {"int": int, "Fraction": Fraction, "Decimal": Decimal, "str": str}


def _text(value: object) -> str:
    """Decimal has no limit on the digits that it converts, where `str` of an int has."""
    if isinstance(value, int | Fraction):
        digits = [str(Decimal(n)) for n in value.as_integer_ratio()]
        return "/".join(digits) if isinstance(value, Fraction) else digits[0]
    if not isinstance(value, Decimal | str):
        raise AlgebraError(f"a {type(value).__name__} cannot be saved as text")
    return str(value)


def _value(text: str, cls: type) -> object:
    if cls in (Decimal, str):
        return cls(text)
    if not re.fullmatch(r"-?[0-9]+(/[0-9]+)?", text):
        raise ValueError(f"{text[:40]!r} is no whole number or fraction")
    numbers = [int(Decimal(part)) for part in text.split("/")]
    return Fraction(*numbers) if cls is Fraction or len(numbers) > 1 else numbers[0]


def _identities(objects: Objects) -> str:
    return f"zero={objects.zero!r}, one={objects.one!r}"


def _stored_shape(shape: tuple[int, ...], layout: Layout) -> tuple[int, ...]:
    limb_axis = (layout.scalar.limbs,) if layout.scalar.wide else ()
    return (*shape, *layout.component_shape, *limb_axis)


def _record(layout: Layout) -> dict[str, object]:
    """Where the components lie in an element's bytes, as `numpy.dtype` takes it."""
    dtype, names = layout.record.dtype, []
    for name, scalar in zip(layout.names, layout.scalars, strict=True):
        names += [f"{name}:{n}" for n in range(scalar.limbs)] if scalar.wide else [name]
    assert dtype.fields is not None
    return {
        "names": names,
        "formats": [field[0].name for field in dtype.fields.values()],
        "offsets": [field[1] for field in dtype.fields.values()],
        "itemsize": dtype.itemsize,
    }


def encode(t: Tensor, number_of: NumberOf) -> tuple[Source, dict[str, object]]:
    layout = t._layout
    numbers = numbers_of(layout.families, layout.scalar, number_of)
    entry: dict[str, object] = {"shape": list(t.shape), "algebras": numbers}
    if objects := layout.scalar.objects:
        if objects.cls not in _OBJECTS.values():
            raise AlgebraError(
                f"objects can be saved only if they are {', '.join(_OBJECTS)}; got {layout}"
            )
        text = np.frombuffer(json.dumps([*map(_text, door.read(t).flat)]).encode(), np.uint8)
        entry |= {"objects": objects.cls.__name__, "identities": _identities(objects)}
        as_bytes = memory.on_host(text[:, None], layout_for((), plain(text.dtype)))
        return Source(as_bytes, text.shape), entry
    if layout.scalar.wide:
        entry["wide"] = number_of(layout.scalar.wide, layout.scalar)
    if layout.has_integers:
        entry |= {"dtype": layout.scalar.dtype.name, "record": _record(layout)}
        return Source(t, (*t.shape, layout.slot.nbytes)), entry
    return Source(t, _stored_shape(t.shape, layout)), entry


def _object_type(cls: type, identities: str | None, given: list[object]) -> ScalarType:
    """Among those given, or else the usual one. A file need not record the identities."""
    usual = Object(str, zero="", one="") if cls is str else Object(cls)
    for _, scalar in map(parse, [*given, usual]):
        if not (scalar and scalar.objects and scalar.objects.cls is cls):
            continue
        if identities is None or identities == _identities(scalar.objects):
            return scalar
    raise AlgebraError(
        f"the file's algebra Object({cls.__name__}, {identities}) is unknown here; pass it as "
        "algebras=[...]"
    )


def _from_records(array: HostArray, entry: dict[str, Any], layout: Layout) -> Tensor:
    shape = tuple(entry["shape"])
    fits = array.dtype == np.uint8 and array.shape == (*shape, layout.slot.nbytes)
    if not (fits and layout.has_integers and entry["record"] == _record(layout)):
        raise ValueError(
            f"an array of {array.dtype} {array.shape}, with the records {entry['record']}, cannot "
            f"hold {layout} of shape {shape}"
        )
    return memory.on_host(array.view(layout.scalar.dtype), layout)


def decode(
    array: HostArray, entry: dict[str, Any], classes: Classes, given: list[object]
) -> Tensor:
    if checksum(array) != entry["crc32"]:
        raise ValueError("a tensor's bytes do not match their checksum")
    shape, families = tuple(entry["shape"]), tuple(classes[n] for n in entry["algebras"])
    if "objects" in entry:
        cls = _OBJECTS[entry["objects"]]
        scalar = _object_type(cls, entry.get("identities"), given)
        array = object_array([_value(text, cls) for text in json.loads(array.tobytes())])
    elif "wide" in entry:
        scalar = classes[entry["wide"]].scalar_type
    else:
        scalar = plain(dtype_named(entry["dtype"]) if "record" in entry else array.dtype)
    layout = layout_for(families, scalar)
    if "record" in entry:
        return _from_records(array, entry, layout)
    fits = scalar.objects or array.shape == _stored_shape(shape, layout)
    if not (fits and array.dtype == layout.scalar.dtype):
        raise ValueError(
            f"an array of {array.dtype} {array.shape} cannot hold {layout} of shape {shape}"
        )
    if layout.has_integers:  # Release 0.1.0 ignored annotations, and held all fields in one scalar.
        reals = memory.on_host(array.reshape(*shape, layout.width, scalar.limbs), layout.real)
        return creation.asarray(reals, layout.algebra)
    return memory.on_host(array.reshape(*shape, layout.slot.scalars), layout)
