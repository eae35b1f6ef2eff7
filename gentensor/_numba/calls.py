"""Calls a traced function of elements from Numba's code."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.base import BaseContext
from numba.core.codegen import Codegen, CodeLibrary
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from gentensor._engine import tracing
from gentensor._engine.tracing import Traced
from gentensor._guard.memory import derived
from gentensor._numba.elements import layout_of_type, numba_type
from gentensor.kernels.cpu.map import element_source
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.programs.primitives import Map

_PYTHON_NUMBERS = (types.int64, types.float64)


def _leaves(operands: Iterable[types.Type]) -> Iterator[types.Type]:
    """The operands, with tuples spread out."""
    for type_ in operands:
        yield from _leaves(type_) if isinstance(type_, types.BaseTuple) else [type_]


def _leaf_values(
    builder: ir.IRBuilder, operands: Iterable[types.Type], values: Iterable[ir.Value]
) -> Iterator[ir.Value]:
    for type_, value in zip(operands, values, strict=True):
        if isinstance(type_, types.BaseTuple):
            yield from _leaf_values(builder, type_, cgutils.unpack_tuple(builder, value))
        else:
            yield value


def _operand(type_: types.Type, leaves: Iterator[Any]) -> object:
    """The traced value of this type, from the next of the leaves."""
    if isinstance(type_, types.BaseTuple):
        return tuple([_operand(item, leaves) for item in type_])
    value = next(leaves)
    if isinstance(type_, types.IntegerLiteral):
        return type_.literal_value
    if type_ in _PYTHON_NUMBERS:
        value.weak = True
    return value


@derived
def traced_for(function: Callable[..., object], operands: tuple[types.Type, ...]) -> Traced:
    """The trace on Numba's types. Its int64 and float64 are weak, as Python's numbers are."""
    layouts = tuple(map(layout_of_type, _leaves(operands)))
    if None in layouts:
        raise errors.TypingError(
            f"expected numbers and elements, or tuples of them; got {operands}"
        )

    def call(*values: object) -> object:
        leaves = iter(values)
        return function(*[_operand(type_, leaves) for type_ in operands])

    try:
        return tracing.trace(call, layouts)
    except (AlgebraError, TraceError) as error:
        raise errors.TypingError(str(error)) from error


def result_type(traced: Traced) -> types.Type:
    results = [numba_type(layout) for layout in traced.outputs]
    return types.Tuple(results) if traced.returns_tuple else results[0]


@cache
def _library(codegen: Codegen, program: Map) -> tuple[CodeLibrary, str]:
    name = f"gentensor_{hashlib.sha256(element_source(program, 'f').encode()).hexdigest()}"
    library = codegen.create_library(name)
    module = llvm.parse_assembly(element_source(program, name))
    module.triple, module.data_layout = llvm.get_process_triple(), str(codegen.target_data)
    library.add_llvm_module(module)
    return library, name


def _keep_out_of_disk_cache(context: BaseContext, builder: ir.IRBuilder) -> None:
    """Numba's cache would miss a change to an algebra, but it skips code that holds an address."""
    load = context.add_dynamic_addr(builder, id(emit), info="gentensor")
    load.operands[0].linkage = "weak_odr"  # The optimiser would otherwise drop it as unused.


def emit(
    context: BaseContext,
    builder: ir.IRBuilder,
    traced: Traced,
    operands: Sequence[types.Type],
    values: Sequence[ir.Value],
) -> ir.Value:
    """Generate the call, and the raising of whatever the function requires."""
    operands, values = [*_leaves(operands)], [*_leaf_values(builder, operands, values)]
    library, name = _library(context.codegen(), traced.program)
    context.add_linking_libs([library])
    _keep_out_of_disk_cache(context, builder)
    results = [numba_type(layout) for layout in traced.outputs]
    inputs = [cgutils.alloca_once(builder, context.get_data_type(type_)) for type_ in operands]
    outputs = [cgutils.alloca_once(builder, context.get_data_type(type_)) for type_ in results]
    failures = traced.checks.failures if traced.checks else ()
    # From a code of 0, the flag becomes the number of the first check that fails.
    code, flag = (cgutils.alloca_once_value(builder, ir.IntType(64)(0)) for _ in range(2))
    for operand in zip(operands, values, inputs, strict=True):
        context.pack_value(builder, *operand)
    cells = (*inputs, code, *outputs, flag) if failures else (*inputs, *outputs)
    pointers = [builder.bitcast(cell, cgutils.voidptr_t) for cell in cells]
    signature = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
    builder.call(cgutils.get_or_insert_function(builder.module, signature, name), pointers)
    for n, (error, message) in enumerate(failures):
        failed = builder.icmp_signed("==", builder.load(flag), ir.IntType(64)(n))
        with builder.if_then(failed, likely=False):
            context.call_conv.return_user_exc(builder, error, (message,))
    found = [context.unpack_value(builder, *pair) for pair in zip(results, outputs, strict=True)]
    return (
        context.make_tuple(builder, result_type(traced), found)
        if traced.returns_tuple
        else found[0]
    )


@cache
def compiled(function: Callable[..., object]) -> Any:
    """`function` for Numba's code to call, with its operands in one tuple."""

    def call(
        typing_context: Context, operands: types.BaseTuple
    ) -> tuple[Signature, Callable[..., ir.Value]]:
        traced = traced_for(function, tuple(operands))

        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            arguments: Sequence[ir.Value],
        ) -> ir.Value:
            return emit(
                context, builder, traced, operands, cgutils.unpack_tuple(builder, arguments[0])
            )

        return result_type(traced)(operands), generate

    return intrinsic(call)
