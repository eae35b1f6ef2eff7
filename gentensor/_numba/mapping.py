"""`gt.map(f, ..., compiler="numba")`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import partial
from typing import Any, NoReturn

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, errors
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Context, Signature
from numba.extending import intrinsic, is_jitted, register_jitable

from gentensor._core import tape
from gentensor._core.axes import broadcast_shape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import conversion
from gentensor._data.creation import as_tensors
from gentensor._engine import door, memory
from gentensor._engine.calls import HostLoop
from gentensor._engine.recording import reads_values
from gentensor._guard import purity
from gentensor._guard.copies import detached, substitute
from gentensor._guard.fingerprints import Doubt
from gentensor._guard.memory import Memo
from gentensor._numba import register
from gentensor._numba.elements import layout_of_type, numba_type
from gentensor._numba.interrupts import StoppableCompiler, on_threads, raise_if_stopped
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.errors import DeviceError, TraceError
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.scalars import FLOAT32, FLOAT64, INT64


def _places(
    context: BaseContext,
    builder: ir.IRBuilder,
    arrays: types.BaseTuple,
    values: Sequence[ir.Value],
    kinds: Iterable[types.Type],
) -> list[ir.Value]:
    """A pointer to the given row of each array, as one value of its kind."""
    places, (rows, row, *_) = [], values
    for type_, value, kind in zip(arrays, cgutils.unpack_tuple(builder, rows), kinds, strict=True):
        array = context.make_array(type_)(context, builder, value)
        offset = builder.mul(row, builder.extract_value(array.strides, 0))
        pointer = context.get_data_type(kind).as_pointer()
        places.append(cgutils.pointer_add(builder, array.data, offset, pointer))
    return places


def _loop(
    function: Callable[..., object], given: types.BaseTuple, result: types.Type
) -> Callable[..., None]:
    """`loop(inputs, outputs, begin, end)`, on tuples of arrays, an element to a row."""

    @intrinsic
    def load(
        typing_context: Context, arrays: types.BaseTuple, row: types.Type
    ) -> tuple[Signature, Callable[..., ir.Value]]:
        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            pairs = zip(given, _places(context, builder, arrays, values, given), strict=True)
            return context.make_tuple(
                builder, given, [context.unpack_value(builder, *p) for p in pairs]
            )

        return given(arrays, types.intp), generate

    @intrinsic
    def store(
        typing_context: Context, arrays: types.BaseTuple, row: types.Type, found: types.Type
    ) -> tuple[Signature, Callable[..., ir.Value]]:
        def generate(
            context: BaseContext,
            builder: ir.IRBuilder,
            signature: Signature,
            values: Sequence[ir.Value],
        ) -> ir.Value:
            several = isinstance(result, types.BaseTuple)
            parts = cgutils.unpack_tuple(builder, values[2]) if several else values[2:]
            kinds = result if several else [result]
            places = _places(context, builder, arrays, values, kinds)
            for output in zip(kinds, parts, places, strict=True):
                context.pack_value(builder, *output)
            return context.get_dummy_value()

        return types.none(arrays, types.intp, result), generate

    def loop(
        inputs: tuple[HostArray, ...], outputs: tuple[HostArray, ...], begin: int, end: int
    ) -> None:
        for row in range(begin, end):
            raise_if_stopped()
            store(outputs, row, function(*load(inputs, row)))

    compiled: Callable[..., None] = numba.njit(nogil=True)(loop)
    return compiled


def _jitable_options(value: object) -> dict[str, object] | None:
    """The options of a function that Numba's `register_jitable` has decorated."""
    if not inspect.isfunction(value) or purity.is_foreign(value):
        return None
    context = cpu_target.typing_context
    context.refresh()
    for template in getattr(context._get_global_type(value), "templates", ()):
        chooser = getattr(template, "_overload_func", None)
        if chooser and chooser.__module__ == register_jitable.__module__:
            return dict(template._jit_options)
    return None


def _jitted_afresh(f: Callable[..., object]) -> Any:
    """`f`, and the compiled functions that it calls, yet to be compiled.

    Numba freezes the variables that a function refers to, so those that it has compiled before
    may hold values that have since changed.
    """
    copies: dict[Any, Any] = {}
    signatures = {}

    def afresh(value: Any) -> Any:
        is_jitable = (options := _jitable_options(value)) is not None
        if not (is_jitable or is_jitted(value)) or value in copies.values():
            return value
        if value not in copies and is_jitable:
            copies[value] = register_jitable(inline="never", **options or {})(detached(value))
            substitute(copies[value], afresh)
        elif value not in copies:
            function = detached(value.py_func)
            options = {**value.targetoptions, "pipeline_class": StoppableCompiler}
            copies[value] = numba.jit(locals=value.locals, **options)(function)
            substitute(function, afresh)
            if not value._can_compile:
                signatures[copies[value]] = value.nopython_signatures
        return copies[value]

    result = afresh(f if is_jitted(f) else numba.njit(error_model="numpy", boundscheck=True)(f))
    for function, declared in signatures.items():  # Each comes after those that it calls.
        for signature in declared:
            function.compile(signature)
        function.disable_compile()
    return result


def _compile(
    function: Callable[..., object], inputs: tuple[Layout, ...]
) -> tuple[Callable[..., None], list[Any], bool]:
    """The loop, the layouts of the results, and whether those come as a tuple."""
    if not (is_jitted(function) or inspect.isfunction(function)):
        raise TypeError(f"compiler='numba' takes a Python function, got {type(function).__name__}")
    register()
    f = _jitted_afresh(function)
    given = types.Tuple([numba_type(layout) for layout in inputs])
    try:
        result = f.typingctx.resolve_function_type(types.Dispatcher(f), tuple(given), {})
    except errors.NumbaError as error:
        raise TraceError(f"Numba cannot compile `{f.__name__}`: {error}") from None
    if result is None:
        raise TraceError(f"`{f.__name__}` does not take elements of {inputs}")
    result = types.unliteral(result.return_type)
    several = isinstance(result, types.BaseTuple)
    layouts = [layout_of_type(kind) for kind in (result if several else [result])]
    if None in layouts or not layouts:
        raise TraceError(
            f"`{f.__name__}` must always return numbers or elements, one or a tuple; got {result}"
        )
    return _loop(f, given, result), layouts, several


_compiled = Memo(_compile, tolerated=Doubt.CODE)
"""Numba knows foreign code by its identity alone, and brings its own implementation of it."""


def _widened(t: Tensor, others: Sequence[Tensor]) -> Tensor:
    """`t` over float64 or int64, if it is narrower and one of `others` holds such plain numbers.

    Compiled code cannot tell those from Python's numbers, and would round them to fit `t`.
    """
    layout, own = t._layout, t._layout.scalar
    plain = {other._layout.scalar for other in others if not other._layout.families}
    if own is FLOAT32 and FLOAT64 in plain:
        wider = FLOAT64
    elif own.is_integer and own.dtype.itemsize < 8 and layout.families and INT64 in plain:
        wider = INT64
    else:
        return t
    is_fixed = any(family.scalar is not None for family in layout.families)
    return t if is_fixed else conversion.convert(t, layout.over(wider))


def _no_gradient(*cotangents: object) -> NoReturn:
    raise RuntimeError("gt.map has no gradient with compiler='numba'; detach() its operands")


@reads_values
def map_with_numba(
    f: Callable[..., object], values: Sequence[object]
) -> Tensor | tuple[Tensor, ...]:
    layouts = [x._layout for x in values if isinstance(x, GenTensor)]
    wide = next((layout.scalar.wide for layout in layouts if layout.scalar.wide), float)
    inputs = as_tensors(*(wide(x) if isinstance(x, Fraction | Decimal) else x for x in values))
    device = inputs[0]._device
    if device.name != "cpu":
        raise DeviceError(
            f"compiler='numba' runs on the CPU only, and the operands are on {device}"
        )
    typed = [t for t, x in zip(inputs, values, strict=True) if type(x) not in (int, float)]
    inputs = [_widened(t, typed) for t in inputs]
    shape = broadcast_shape(*(t.shape for t in inputs))
    algebras = [family for t in inputs for family in t._layout.families]
    loop, layouts, several = _compiled(f, algebras, tuple(t._layout for t in inputs))
    outputs = [memory.empty(shape, layout, device) for layout in layouts]

    def rows(array: HostArray) -> HostArray:
        return array.reshape(math.prod(shape), array.shape[-1])

    def run(given: list[HostArray], results: list[HostArray]) -> None:
        sources = tuple(rows(np.broadcast_to(x, (*shape, x.shape[-1]))) for x in given)
        on_threads(partial(loop, sources, tuple(map(rows, results))), math.prod(shape))

    door.submit(HostLoop(run, inputs, outputs))
    if tape.wanted(inputs):
        tape.record("map", inputs, outputs, tape.Custom(_no_gradient))
    return tuple(outputs) if several else outputs[0]
