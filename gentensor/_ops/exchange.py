"""Tensors as other libraries' arrays: NumPy's protocols, and DLPack."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._core.versions import shared_version
from gentensor._ops import conversion
from gentensor.algebras.numpy_types import algebra_of, dtype_of
from gentensor.kernels.device import Array
from gentensor.kernels.errors import AlgebraError

_METHODS = {
    *("argmax", "argmin", "argsort", "clip", "cumprod", "cumsum", "ravel", "reshape", "round"),
    *("swapaxes", "transpose"),
}
"""Where the tensor's method of that name does not suit them, these would turn to its array."""

_OTHER_NAMES = {"around": "round", "permute_dims": "transpose"}
_POSITIONAL = ("axes", "shape", "a_min", "a_max", "axis1", "axis2")

_HARMLESS = {
    *("all", "amax", "amin", "any", "max", "mean", "min", "prod", "squeeze", "std", "sum", "var"),
    *("ndim", "shape", "size", "iscomplexobj", "isrealobj", "result_type", "empty_like"),
    *("array_equal", "array_equiv", "may_share_memory", "shares_memory", "copy", "copyto"),
    *("array2string", "array_repr", "array_str", "save", "savetxt", "savez", "savez_compressed"),
    "zeros_like",
}
"""These ask the tensor itself, or mean the same for components as for elements."""

_MOVES = {
    **dict.fromkeys(["concatenate", "stack"], (1, 0)),
    **dict.fromkeys(["array_split", "split"], (2, 0)),
    **dict.fromkeys(["expand_dims", "flip"], (1, None)),
    **dict.fromkeys(["append", "delete", "repeat", "roll", "take"], (2, None)),
}
"""So do these, along an axis that is counted from the front. Each has its place and its default."""

_ARITHMETIC = re.compile(
    r".*(sum|prod|dot|mean|cov).*|poly.*|average|convolve|corr.*|cross|diff|inner|kron|outer|trace"
)


def _moves_elements(name: str, args: Any, options: dict[str, Any], rank: int) -> bool:
    if name not in _MOVES:
        return False
    place, default = _MOVES[name]
    axis = args[place] if len(args) > place else options.get("axis", default)
    return axis in range(rank + (name in ("stack", "expand_dims")))


def _tensors_in(value: Any) -> Iterator[Tensor]:
    if isinstance(value, GenTensor):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _tensors_in(item)


def numpy_function(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """A NumPy function on tensors, unless it would mistake what their arrays hold."""
    name = _OTHER_NAMES.get(function.__name__, function.__name__)
    if not args and "a" in options:
        args = (options.pop("a"),)
    computes = _ARITHMETIC.fullmatch(name) or function.__module__ == "numpy.linalg"
    for t in _tensors_in([args, [*options.values()]]):
        layout = t._layout
        is_native = not layout.families or dtype_of(layout.families, layout.scalar.dtype)
        if is_native or name in _HARMLESS or _moves_elements(name, args, options, t.ndim):
            continue
        if name in _METHODS and args[0] is t:
            moved = [options.pop(key) for key in _POSITIONAL if key in options]
            usual = {"order": "C", "dtype": None, "out": None}
            rest = {key: x for key, x in options.items() if key not in usual or x != usual[key]}
            return getattr(t, name)(*args[1:], *moved, **rest)
        if name == "allclose":
            a, b, *others = (*args, options.pop("b")) if "b" in options else args
            return np.allclose(np.asarray(a), np.asarray(b), *others, **options)
        if layout.width > 1 or computes:
            raise TypeError(
                f"numpy.{function.__name__} would take the components of {layout} for plain "
                "numbers. Use gentensor's own function, or pass t.numpy() if that is what you mean"
            )
    return function._implementation(*args, **options)  # type: ignore[attr-defined]


def as_numpy(t: Tensor, dtype: Any, copy: bool | None) -> np.ndarray[Any, Any]:
    array = conversion.to_numpy(t, read_only=bool(copy))
    native = None if dtype is None else algebra_of(np.dtype(dtype))
    if native and t._layout.width > 1 and array.dtype.kind != "c":
        if t._layout.families != native[:1]:
            raise AlgebraError(f"NumPy's {np.dtype(dtype)} cannot hold elements of {t._layout}")
        return np.asarray(np.array(array, native[1], copy=copy).view(dtype)[..., 0])
    if (
        copy is False
        and array.size
        and not np.may_share_memory(array, t._device.download(t._array))
    ):
        raise ValueError(f"NumPy cannot view a tensor of {t._layout} on {t.device} without a copy")
    return np.array(array, dtype, copy=copy)


def exported(t: Tensor, copy: bool | None = None) -> Array:
    """The array that `t.numpy()` would give, but on the tensor's device and fit for DLPack."""
    layout, array = t._layout, t._array
    if layout.scalar.wide or layout.scalar.objects:
        way = "its .limbs" if layout.scalar.wide else "a tensor of floats"
        raise BufferError(f"DLPack has no type for {layout}; pass {way}")
    if t.requires_grad:
        raise BufferError("a tensor that requires a gradient cannot be shared; detach() it first")
    # PyTorch aborts on a negative stride, and writes to memory that is marked read-only.
    is_host = isinstance(array, np.ndarray)
    odd = any(step < 0 or step % array.itemsize for step in array.strides)
    if odd or (is_host and not array.flags.writeable):
        if copy is False:
            raise BufferError("a reversed or read-only tensor cannot be shared without a copy")
        array = t.forward()._array
    elif not copy:
        t._version.expose(array, t._device)
        if is_host:
            shared_version(array, t._version)
    if (dtype := dtype_of(layout.families, array.dtype)) is not None:
        array = array.view(dtype)
    return array[..., 0] if array.shape[-1] == 1 else array
