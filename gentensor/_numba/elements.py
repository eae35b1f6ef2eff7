"""Numba's type for an element, and how elements pass between it and Python."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, imputils
from numba.core.base import BaseContext
from numba.core.datamodel import DataModelManager
from numba.core.typeconv import Conversion
from numba.core.typing import Context
from numba.core.typing.typeof import typeof_impl
from numba.extending import NativeValue, box, models, register_model, unbox
from numba.np.numpy_support import as_dtype

from gentensor._data import singles
from gentensor._guard.memory import edition
from gentensor.algebras import Complex
from gentensor.algebras.protocol import Algebra
from gentensor.algebras.protocol.kinship import are_alike, common
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.scalar.scalars import floating, plain, promote


class ElementType(types.Type):  # type: ignore[misc]
    """An element of one layout. An algebra whose methods have changed gets a new type."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.editions = tuple(map(edition, layout.families))
        super().__init__(repr(layout))

    @property
    def key(self) -> tuple[Layout, tuple[int, ...]]:
        return self.layout, self.editions

    def unify(self, context: Context, other: types.Type) -> types.Type | None:
        """A variable may start as a number, over a narrower scalar, or in a smaller subspace."""
        families, scalar = self.layout.families, self.layout.scalar
        if isinstance(other, types.Integer | types.Float):
            return numba_type(layout_for(common([families, ()]), scalar))
        if isinstance(other, ElementType) and are_alike(other.layout.families, families):
            wider = common([families, other.layout.families])
            return numba_type(layout_for(wider, promote(scalar, other.layout.scalar)))
        return None

    def can_convert_from(self, context: Context, other: types.Type) -> Conversion | None:
        return Conversion.unsafe if self.unify(context, other) is self else None

    def to_bytes(self, element: object) -> bytes:
        return np.array(self.layout.encode(element), self.layout.scalar.dtype).tobytes()

    def from_bytes(self, data: bytes) -> object:
        scalars = list(np.frombuffer(data, self.layout.scalar.dtype))
        # A Python float would come back as a float64.
        is_single = self.layout.scalar is plain(np.float32)
        return self.layout.held(scalars) if is_single else self.layout.decode(scalars)


def _stored_as(layout: Layout) -> tuple[np.dtype[np.generic], int]:
    """What an element is an array of. The bits of integer fields never pass through a float."""
    scalar, count = stored(layout.slot)
    return np.dtype(f"i{scalar.dtype.itemsize}") if layout.has_integers else scalar.dtype, count


def numba_type(layout: Layout) -> types.Type:
    if layout.scalar.objects:
        raise AlgebraError(f"Numba cannot compile for {layout}, whose elements are Python objects")
    if layout.families or layout.scalar.wide:
        return ElementType(layout)
    return numba.from_dtype(layout.scalar.dtype)


def layout_of_type(type_: types.Type) -> Layout | None:
    """The layout that a value of a Numba type has in memory, if it is a number or an element."""
    if isinstance(type_, ElementType):
        return type_.layout
    if isinstance(type_, types.Complex):
        return layout_for((Complex,), plain(as_dtype(type_.underlying_float)))
    if isinstance(type_, types.Boolean | types.Integer | types.Float):
        return layout_for((), plain(as_dtype(types.unliteral(type_))))
    return None


@typeof_impl.register(Algebra)
def _typeof_element(value: Algebra, context: object) -> types.Type:
    """As in a tensor, an element of Python's integers is over float64."""
    families, scalar, weak = singles.uniform_kind([value])
    return numba_type(layout_for(families, floating(scalar) if weak else scalar))


@register_model(ElementType)
class _Model(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: DataModelManager, type_: ElementType) -> None:
        dtype, count = _stored_as(type_.layout)
        item = manager.lookup(numba.from_dtype(dtype)).get_data_type()
        super().__init__(manager, type_, ir.ArrayType(item, count))


_CALLED: list[Callable[..., object]] = []
"""Compiled code holds the addresses of these functions, so they must stay alive."""


def _call_python(c: Any, function: Callable[..., object], argument: ir.Value) -> ir.Value:
    _CALLED.append(function)
    address = c.context.add_dynamic_addr(c.builder, id(function), info="gentensor")
    return c.pyapi.call_function_objargs(address, [argument])


@unbox(ElementType)
def _unbox(type_: ElementType, element: ir.Value, c: Any) -> NativeValue:
    memory = cgutils.alloca_once(c.builder, c.context.get_value_type(type_), zfill=True)
    data = _call_python(c, type_.to_bytes, element)
    with c.builder.if_then(cgutils.is_not_null(c.builder, data)):
        start = c.builder.bitcast(memory, cgutils.voidptr_t)
        size = c.context.get_constant(types.intp, type_.layout.slot.nbytes)
        cgutils.raw_memcpy(c.builder, start, c.pyapi.bytes_as_string(data), size, 1)
        c.pyapi.decref(data)
    return NativeValue(c.builder.load(memory), is_error=c.pyapi.c_api_error())


@box(ElementType)
def _box(type_: ElementType, value: ir.Value, c: Any) -> ir.Value:
    start = c.builder.bitcast(cgutils.alloca_once_value(c.builder, value), cgutils.voidptr_t)
    size = c.context.get_constant(types.intp, type_.layout.slot.nbytes)
    data = c.pyapi.bytes_from_string_and_size(start, size)
    element = _call_python(c, type_.from_bytes, data)
    c.pyapi.decref(data)
    return element


@imputils.lower_constant(ElementType)
def _constant(
    context: BaseContext, builder: ir.IRBuilder, type_: ElementType, element: object
) -> ir.Constant:
    scalars = np.frombuffer(type_.to_bytes(element), _stored_as(type_.layout)[0])
    return ir.Constant(context.get_value_type(type_), scalars.tolist())
