"""Changes the scalar of a module's state."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress

from gentensor._core.tensor import AlgebraOf
from gentensor._data.conversion import convert
from gentensor.algebras.protocol.nesting import layout_for, parse
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.scalars import ScalarType
from gentensor.nn._state import Place
from gentensor.nn._ties import rebind


def _scalar_at(place: Place, scalar: ScalarType) -> ScalarType:
    is_statistic = place.path[0] in getattr(place.module, "_statistics", ())
    return scalar.computed if is_statistic else scalar


def _rename_algebra(module: object, scalar: ScalarType) -> None:
    """A layer keeps its algebra, with the scalar, as an attribute."""
    with suppress(KeyError, AlgebraError):
        families, own = parse(vars(module)["algebra"])
        if own is not None and own.is_float:
            vars(module)["algebra"] = layout_for(families, scalar).algebra


def convert_state(places: Iterable[Place], modules: Iterable[object], wanted: AlgebraOf) -> None:
    """If any conversion fails, nothing has changed."""
    families, scalar = parse(wanted)
    if families or scalar is None or not scalar.is_float:
        raise AlgebraError(
            f"a module's astype takes a float scalar, such as gt.bfloat16; got {wanted!r}"
        )
    floats = [place for place in places if place.tensor._layout.scalar.is_float]
    layouts = [place.tensor._layout.over(_scalar_at(place, scalar)) for place in floats]
    changes = [
        (place.tensor, convert(place.tensor.detach(), layout))
        for place, layout in zip(floats, layouts, strict=True)
        if layout is not place.tensor._layout
    ]
    for t, converted in changes:
        t._version.writes += 1
        t._origin = None
        rebind(t, converted)
    for module in modules:
        _rename_algebra(module, scalar)
