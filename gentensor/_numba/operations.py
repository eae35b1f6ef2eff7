"""What Numba's code can do with elements: operators, functions, fields, methods, constructors."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import errors, imputils
from numba.core.base import BaseContext
from numba.core.typing import Signature, templates
from numba.core.typing.typeof import typeof_impl
from numba.extending import lower_cast, overload

from gentensor import algebras
from gentensor._data import conversion
from gentensor._guard.memory import derived
from gentensor._numba.calls import compiled, emit, result_type, traced_for
from gentensor._numba.elements import ElementType
from gentensor.algebras import protocol
from gentensor.algebras.protocol.families import AlgebraType, embed, families_of, free_components
from gentensor.algebras.protocol.kinship import closed
from gentensor.algebras.protocol.nesting import Nested, layout_for, parse
from gentensor.algebras.protocol.numeric import is_nonzero
from gentensor.kernels.scalar.nodes import as_node, joint_type
from gentensor.kernels.scalar.scalars import FLOAT64, floating

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "xor", "and_", "or_")
_OTHER_OPERATORS = ("neg", "pos", "invert", "eq", "ne", "lt", "le", "gt", "ge")


def _define(
    name: Callable[..., object], function: Callable[..., object], on_numbers: bool = False
) -> None:
    """Make `name` mean `function`, where an operand is an element."""
    call = compiled(function)

    # Numba's operators cannot call an implementation that takes `*operands`.
    by_count: dict[int, Callable[..., object]] = {
        1: lambda a: call((a,)),
        2: lambda a, b: call((a, b)),
        3: lambda a, b, c: call((a, b, c)),
    }

    def choose(*operands: types.Type) -> Callable[..., object] | None:
        is_ours = on_numbers or any(isinstance(type_, ElementType) for type_ in operands)
        return by_count.get(len(operands)) if is_ours else None

    overload(name, strict=False)(choose)


for _name in (*_ARITHMETIC, *_OTHER_OPERATORS):
    _define(getattr(operator, _name), getattr(operator, _name))
for _name in _ARITHMETIC:
    _define(getattr(operator, f"i{_name}".rstrip("_")), getattr(operator, _name))
for _module in (protocol, algebras):
    for _function in (getattr(_module, name) for name in _module.__all__):
        if getattr(_function, "is_elementwise", False):
            _define(_function, _function, on_numbers=True)
_define(abs, abs)
_define(float, conversion.converter(layout_for((), FLOAT64)))
_define(bool, is_nonzero)

_real_power, _one = compiled(operator.pow), compiled(lambda x: x**0)
_inverse = compiled(protocol.inverse)


def _with_its_powers(x: object) -> object:
    """An element of a subspace, in the least one that holds its powers. Any other stays."""
    return embed(x, closed(families_of(x)))


_widened = compiled(_with_its_powers)


@overload(operator.pow, strict=False)
@overload(operator.ipow, strict=False)
def _power(x: types.Type, exponent: types.Type) -> Callable[..., object] | None:
    if not isinstance(x, ElementType):
        return None
    if not isinstance(exponent, types.Integer):
        return lambda x, exponent: _real_power((x, exponent))
    if result_type(traced_for(_with_its_powers, (x,))) is not x:
        return lambda x, exponent: _widened((x,)) ** exponent
    try:
        inverts = result_type(traced_for(protocol.inverse, (x,))) is x
    except errors.TypingError:
        inverts = False
    invert = _inverse if inverts else compiled(operator.pos)

    def by_squaring(x: Any, exponent: Any) -> Any:
        if exponent == 0:
            return _one((x,))
        if exponent < 0 and not inverts:
            raise ValueError("a negative power needs an inverse, which this algebra lacks")
        factor = result = invert((x,)) if exponent < 0 else x
        count, bit = abs(exponent), 0
        while count >> bit > 1:
            bit += 1
        for place in range(bit - 1, -1, -1):
            result = result * result * factor if count >> place & 1 else result * result
        return result

    return by_squaring


@lower_cast(types.Number, ElementType)
@lower_cast(ElementType, ElementType)
def _convert(
    context: BaseContext,
    builder: ir.IRBuilder,
    source: types.Type,
    target: ElementType,
    value: ir.Value,
) -> ir.Value:
    traced = traced_for(conversion.converter(target.layout), (source,))
    return emit(context, builder, traced, [source], [value])


_attribute = cache(operator.attrgetter)


@cache
def _method(name: str) -> type[templates.AbstractTemplate]:
    """The template of a method, for any algebra that has one of this name."""

    def method(self: object, *operands: object) -> object:
        return getattr(self, name)(*operands)

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        return emit(context, builder, traced_for(method, signature.args), signature.args, values)

    class Method(templates.AbstractTemplate):  # type: ignore[misc]
        key = method

        def generic(
            self, operands: tuple[types.Type, ...], named: Mapping[str, types.Type]
        ) -> Signature | None:
            traced = traced_for(method, (self.this, *operands))
            return (
                None
                if named
                else templates.signature(result_type(traced), *operands, recvr=self.this)
            )

    numba.core.registry.cpu_target.target_context.insert_func_defn(
        [(generate, method, (types.VarArg(types.Any),))]
    )
    return Method


@templates.infer_getattr
class _Attributes(templates.AttributeTemplate):  # type: ignore[misc]
    key = ElementType

    def generic_resolve(self, type_: ElementType, name: str) -> types.Type | None:
        families = type_.layout.families
        member = getattr(families[0], name, None) if families else None
        if name in type_.layout.fields or isinstance(member, property):
            return result_type(traced_for(_attribute(name), (type_,)))
        return types.BoundFunction(_method(name), type_) if callable(member) else None


@imputils.lower_getattr_generic(ElementType)
def _get(
    context: BaseContext, builder: ir.IRBuilder, type_: ElementType, value: ir.Value, name: str
) -> ir.Value:
    return emit(context, builder, traced_for(_attribute(name), (type_,)), [type_], [value])


@typeof_impl.register(AlgebraType)
@typeof_impl.register(Nested)
def _typeof_algebra(algebra: AlgebraType | Nested, context: object) -> types.Dispatcher:
    return types.Dispatcher(_constructor(algebra))


@derived
def _constructor(algebra: AlgebraType | Nested) -> Callable[..., object]:
    families, scalar = parse(algebra)

    def construct(*fields: object) -> object:
        element = families[0](*fields) if families else fields[0]
        nodes = [as_node(component) for component in free_components(element)]
        own = joint_type(nodes)
        own = floating(own) if all(node.weak for node in nodes) else own
        nesting = max(families, families_of(element), key=len)
        return conversion.converter(layout_for(nesting, scalar or own))(element)

    call = compiled(construct)
    constructor: Callable[..., object] = numba.njit(lambda *fields: call(fields))
    vars(constructor)["algebra"] = algebra
    return constructor


@overload(protocol.project, strict=False)
def _project(x: types.Type, target: types.Type) -> Callable[..., object] | None:
    algebra = getattr(getattr(target, "dispatcher", None), "algebra", None)
    if algebra is None:
        return None
    call = compiled(lambda element: protocol.project(element, algebra))
    return lambda x, target: call((x,))
