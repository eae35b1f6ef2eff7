"""The reference evaluator: a graph computed slowly by NumPy. It defines each operation."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.lowering.rewriting import expand_wide, without_halves
from gentensor.kernels.scalar.graph import Graph, Step
from gentensor.kernels.scalar.nodes import ELEMENTARY
from gentensor.kernels.scalar.objects import object_array
from gentensor.kernels.scalar.scalars import ScalarType, encode, nearest


def fused_multiply_add(a: np.floating, b: np.floating, c: np.floating) -> np.floating:
    """`a * b + c` rounded once, for NumPy floats of one type. NumPy has no such function."""
    if not (math.isfinite(a) and math.isfinite(b) and math.isfinite(c)):
        with np.errstate(all="ignore"):
            return c if math.isfinite(a) and math.isfinite(b) else a * b + c
    value = Fraction(float(a)) * Fraction(float(b)) + Fraction(float(c))
    return nearest(value, a.dtype) if value else a * b + c  # Floats know the sign of a zero.


def _fused_on_arrays(*arrays: NDArray[np.floating]) -> NDArray[np.floating]:
    points = np.broadcast(*arrays)
    results = [fused_multiply_add(*point) for point in points]
    return np.array(results, arrays[0].dtype).reshape(points.shape)


def unit_scale(x: NDArray[np.floating]) -> NDArray[np.floating]:
    """2 ** -floor(log2(|x|)), kept within the normal floats."""
    limits = np.finfo(x.dtype)
    size = np.clip(np.nan_to_num(np.abs(x), nan=float(limits.max)), limits.tiny, 1 / limits.tiny)
    scale: NDArray[np.floating] = np.ldexp(x.dtype.type(2), -np.frexp(size)[1])
    return scale


def _erf(x: NDArray[np.floating]) -> ArrayLike:
    """NumPy has none. An object computes it by its method, as it does NumPy's functions."""
    given = np.asarray(x)
    each = operator.methodcaller("erf") if given.dtype == object else math.erf
    values: ArrayLike = np.vectorize(each, [given.dtype])(given)[()]
    return values


def _cast(x: NDArray[np.number], type_: ScalarType) -> NDArray[np.number]:
    dtype = type_.dtype
    if x.dtype.kind != "f" or dtype.kind == "f":
        return x.astype(dtype)
    low, high = (dtype.type(end) for end in (np.iinfo(dtype).min, np.iinfo(dtype).max))
    inside = np.where(np.isnan(x), 0, x).astype(dtype)
    return np.where(x >= float(high), high, np.where(x <= float(low), low, inside))


_FUNCTIONS: dict[str, Callable[..., ArrayLike]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "neg": np.negative,
    "abs": np.abs,
    "max": np.maximum,
    "min": np.minimum,
    "fma": _fused_on_arrays,
    "sqrt": np.sqrt,
    "unit_scale": unit_scale,
    "lt": np.less,
    "le": np.less_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "not": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "where": np.where,
    "next_up": lambda x: np.nextafter(x, np.inf),
    "times_zero": lambda a, b: np.where(a == 0, a, a * b),
    "conj": np.conjugate,
    "erf": _erf,
    **{name: getattr(np, name) for name in (*ELEMENTARY - {"erf"}, "rint")},
}


def _with_numpy(step: Step, args: list[Any]) -> Any:
    if objects := step.type.objects:
        if step.op == "const":
            return object_array([objects.constant(step.number)]).reshape(())
        if step.op in ("cast", "rint"):
            each = objects.own if step.op == "cast" else lambda x: objects.own(round(x))
            return np.frompyfunc(each, 1, 1)(args[0], out=np.empty(args[0].shape, object))
        if step.op in ELEMENTARY | {"sqrt"} and not hasattr(
            objects.one, step.op.replace("pow", "__pow__")
        ):
            raise AlgebraError(
                f"{objects.cls.__name__} has no `{step.op}`; convert to a float scalar"
            )
    if step.op == "checked":
        if not np.all(args[1]):
            raise step.value.error(step.value.message)
        return args[0]
    if step.op == "const":
        return encode(step.number, step.type)[0]
    if step.op == "cast":
        return _cast(args[0], step.type)
    if step.op == "bitcast":
        return args[0].view(step.type.dtype)
    if step.op == "lookup":
        return np.frombuffer(step.value, step.type.dtype)[args[0]]
    result = _FUNCTIONS[step.op](*args)
    is_rational_power = step.op == "pow" and objects and objects.cls is Fraction
    if is_rational_power and not all(isinstance(x, Fraction) for x in np.ravel(result)):
        raise AlgebraError("a Fraction has only whole powers; convert to a float scalar")
    # On arrays without axes, NumPy gives a bare object.
    bare = step.type.objects and not any(arg.ndim for arg in args) and step.op != "where"
    return object_array([result]).reshape(()) if bare else result


def evaluate(graph: Graph, *arrays: Any) -> list[Any]:
    """Apply a graph to arrays that hold the stored scalars on their last axis."""
    inputs = [[array[..., n] for n in range(array.shape[-1])] for array in arrays]
    with np.errstate(all="ignore"):
        results = without_halves(expand_wide(graph)).evaluate(_with_numpy, inputs)
    return [np.stack(np.broadcast_arrays(*result), axis=-1) for result in results]
