"""`gt.map(f, ..., compiler="numba")`."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any, NoReturn

import numba
import numpy as np
from numba import types
from numba.core import cgutils, errors
from numba.extending import intrinsic, is_jitted

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._numba import register
from gentensor._numba.elements import layout_of_type, numba_type
from gentensor._ops import operands
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.errors import DeviceError, TraceError

_RANGES_PER_THREAD = 32
"""Many, as a loop may take far longer for some elements than for others."""


def _places(context: Any, builder: Any, arrays: Any, values: Any, kinds: Any) -> list[Any]:
    """A pointer to the given row of each array, as one value of its kind."""
    places, (rows, row, *_) = [], values
    for type_, value, kind in zip(arrays, cgutils.unpack_tuple(builder, rows), kinds, strict=True):
        array = context.make_array(type_)(context, builder, value)
        offset = builder.mul(row, builder.extract_value(array.strides, 0))
        pointer = context.get_data_type(kind).as_pointer()
        places.append(cgutils.pointer_add(builder, array.data, offset, pointer))
    return places


def _loop(function: Any, given: Any, result: Any) -> Any:
    """`loop(inputs, outputs, begin, end)`, on tuples of arrays with a row for each element."""

    @intrinsic
    def load(typing_context: Any, arrays: Any, row: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pairs = zip(given, _places(context, builder, arrays, values, given), strict=True)
            return context.make_tuple(
                builder, given, [context.unpack_value(builder, *p) for p in pairs]
            )

        return given(arrays, types.intp), generate

    @intrinsic
    def store(typing_context: Any, arrays: Any, row: Any, found: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            several = isinstance(result, types.BaseTuple)
            parts = cgutils.unpack_tuple(builder, values[2]) if several else values[2:]
            kinds = result if several else [result]
            places = _places(context, builder, arrays, values, kinds)
            for output in zip(kinds, parts, places, strict=True):
                context.pack_value(builder, *output)
            return context.get_dummy_value()

        return types.none(arrays, types.intp, result), generate

    def loop(inputs: Any, outputs: Any, begin: int, end: int) -> None:
        for row in range(begin, end):
            store(outputs, row, function(*load(inputs, row)))

    return numba.njit(nogil=True)(loop)


@dataclass(frozen=True)
class _Function:
    """Equal if it would compile to the same code: Numba freezes the values that it refers to."""

    f: Any = field(compare=False)
    key: Hashable

    @classmethod
    def of(cls, f: Any) -> _Function:
        if is_jitted(f):
            return cls(f, f)
        if not inspect.isfunction(f):
            raise TypeError(f"compiler='numba' takes a Python function, got {type(f).__name__}")
        names = inspect.getclosurevars(f)
        values = [*names.nonlocals.values(), *names.globals.values(), *(f.__defaults__ or ())]
        key: Any = f.__code__, tuple((type(value), value, repr(value)) for value in values)
        try:
            hash(key)
        except TypeError:  # An array may have changed since the last call.
            return cls(f, object())
        return cls(f, key)


@lru_cache(maxsize=256)
def _compile(function: _Function, inputs: tuple[Layout, ...]) -> tuple[Any, list[Any], bool]:
    """The loop, the layouts of the results, and whether those come as a tuple."""
    register()
    f = function.f if is_jitted(function.f) else numba.njit(error_model="numpy")(function.f)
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


def _no_gradient(*cotangents: Any) -> NoReturn:
    raise RuntimeError("gt.map has no gradient with compiler='numba'; detach() its operands")


def map_with_numba(f: Callable[..., Any], values: Sequence[Any]) -> Any:
    layouts = [x._layout for x in values if isinstance(x, GenTensor)]
    wide = next((layout.scalar.wide for layout in layouts if layout.scalar.wide), float)
    inputs = operands.as_tensors(
        *(wide(x) if isinstance(x, Fraction | Decimal) else x for x in values)
    )
    device = inputs[0]._device
    if device.name != "cpu":
        raise DeviceError(
            f"compiler='numba' runs on the CPU only, and the operands are on {device}"
        )
    shape = operands.broadcast_shape(*(t.shape for t in inputs))
    loop, layouts, several = _compile(_Function.of(f), tuple(t._layout for t in inputs))
    outputs: list[Tensor] = [GenTensor(device.empty(shape, x.slot), x, device) for x in layouts]
    size = math.prod(shape)

    def rows(array: Any) -> Any:
        return array.reshape(size, array.shape[-1])

    sources = tuple(rows(np.broadcast_to(t._array, (*shape, t._array.shape[-1]))) for t in inputs)
    targets = tuple(rows(t._array) for t in outputs)
    grain = max(64, size // (_RANGES_PER_THREAD * get_num_threads()))
    with ThreadPoolExecutor(get_num_threads()) as threads:
        starts = range(0, size, grain)
        list(threads.map(lambda n: loop(sources, targets, n, min(n + grain, size)), starts))
    if tape.wanted(inputs):
        tape.record("map", inputs, outputs, _no_gradient)
    return tuple(outputs) if several else outputs[0]
