"""What NumPy's functions do with a tensor.

A tensor that NumPy holds exactly, and that needs no gradient, is simply an array to them. For any
other, only the functions in these tables are known to keep its algebra, digits and gradient.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gentensor._core import tape
from gentensor._core.operations import Function
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._engine import door
from gentensor.algebras.numpy_types import dtype_of

_ASK_THE_TENSOR: set[Function] = {
    *(np.ndim, np.shape, np.size, np.squeeze),
    *(np.all, np.any, np.amax, np.amin, np.max, np.min, np.mean, np.prod, np.std, np.sum, np.var),
}
"""NumPy itself hands these to the tensor's attribute of the same name."""

_METHODS: dict[Function, str] = {
    np.argmax: "argmax",
    np.argmin: "argmin",
    np.argsort: "argsort",
    np.around: "round",
    np.clip: "clip",
    np.cumprod: "cumprod",
    np.cumsum: "cumsum",
    np.ravel: "ravel",
    np.reshape: "reshape",
    np.round: "round",
    np.swapaxes: "swapaxes",
    np.transpose: "transpose",
}
"""These are handed over here, since NumPy would turn to the array if the method refused."""

_POSITIONAL_IN_METHODS = ("axes", "shape", "a_min", "a_max", "axis1", "axis2")
_DEFAULTS_THAT_METHODS_LACK = {"order": "C", "dtype": None, "out": None}

_DESCRIBE: set[Function] = {
    *(np.iscomplexobj, np.isrealobj, np.result_type, np.empty_like, np.zeros_like),
    *(np.may_share_memory, np.shares_memory, np.array2string, np.array_repr, np.array_str),
}
"""Their results are no function of the values that a gradient or more digits could reach."""

_READ: set[Function] = {
    *(np.allclose, np.array_equal, np.array_equiv),
    *(np.save, np.savetxt, np.savez, np.savez_compressed),
}
"""They compare or store the components, which must be exact, and give nothing to differentiate."""


class _Axis(NamedTuple):
    """Where a function takes its `axis`."""

    position: int
    default: int | None
    is_new: bool = False


_COPY: set[Function] = {np.copy, np.copyto}
_MOVE: dict[Function, _Axis] = {
    np.append: _Axis(2, None),
    np.array_split: _Axis(2, 0),
    np.concatenate: _Axis(1, 0),
    np.delete: _Axis(2, None),
    np.expand_dims: _Axis(1, None, is_new=True),
    np.flip: _Axis(1, None),
    np.repeat: _Axis(2, None),
    np.roll: _Axis(2, None),
    np.split: _Axis(2, 0),
    np.stack: _Axis(1, 0, is_new=True),
    np.take: _Axis(2, None),
}
"""Along an axis that is counted from the front, these move whole elements into a new array."""


def _moves_whole_elements(
    function: Function, args: Sequence[object], options: dict[str, object], t: Tensor
) -> bool:
    if function not in _MOVE:
        return function in _COPY
    position, default, is_new = _MOVE[function]
    axis = args[position] if len(args) > position else options.get("axis", default)
    rank = t.ndim + 1 if is_new else t.ndim
    return t._layout.width == 1 or axis in range(rank)


def _tensors_in(value: object) -> Iterator[Tensor]:
    if isinstance(value, GenTensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def _is_plain_array(t: Tensor) -> bool:
    layout = t._layout
    has_dtype = not layout.families or dtype_of(layout.families, layout.scalar.dtype) is not None
    return has_dtype and not layout.scalar.wide and not tape.wanted([t])


def _call_method(
    name: str, t: Tensor, args: Sequence[object], options: dict[str, object]
) -> object:
    moved = [options.pop(key) for key in _POSITIONAL_IN_METHODS if key in options]
    for key, default in _DEFAULTS_THAT_METHODS_LACK.items():
        if key in options and options[key] == default:
            del options[key]
    return getattr(t, name)(*args, *moved, **options)


def _objection(
    function: Function, args: Sequence[object], options: dict[str, object], t: Tensor
) -> str | None:
    """What the function would do wrong with the array of a tensor that is not a plain one."""
    if t._layout.scalar.wide:
        return f"round {t._layout} to float64"
    if function in _READ:
        return None
    if tape.wanted([t]):
        return "drop the gradient that this tensor requires"
    if _moves_whole_elements(function, args, options, t):
        return None
    return f"take the components of {t._layout} for plain numbers"


def call(function: Function, args: Sequence[object], options: dict[str, object]) -> object:
    """A NumPy function on tensors, or a `TypeError` if it would mistake what they hold."""
    if (on_arrays := getattr(function, "_implementation", None)) is None:
        return NotImplemented  # It is one that makes arrays, and was given `like=t`.
    tensors = list(_tensors_in([args, [*options.values()]]))
    if function in _READ:  # `array_equal` would swallow a failure, and `save` has opened its file.
        for t in tensors:
            door.check(t._device)
    special = [t for t in tensors if not _is_plain_array(t)]
    if not special:
        return on_arrays(*args, **options)
    if not args and "a" in options:
        args = (options.pop("a"),)
    if args and isinstance(args[0], GenTensor):
        if function in _ASK_THE_TENSOR:
            return on_arrays(*args, **options)
        if function in _METHODS:
            return _call_method(_METHODS[function], args[0], args[1:], options)
    for t in special:
        if function not in _DESCRIBE and (objection := _objection(function, args, options, t)):
            raise TypeError(
                f"numpy.{function.__name__} would {objection}. Use gentensor's own function, or "
                "pass t.numpy() if that is what you mean"
            )
    with tape.no_grad():
        if function is np.allclose:  # It calls another function, which would be refused.
            args = [np.asarray(x) if isinstance(x, GenTensor) else x for x in args]
            options = {key: np.asarray(x) if key == "b" else x for key, x in options.items()}
        return on_arrays(*args, **options)
