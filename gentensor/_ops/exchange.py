"""Tensors as other libraries' arrays: NumPy's protocols, and DLPack."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from gentensor._core import tape
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._ops import conversion
from gentensor.algebras.numpy_types import algebra_of, dtype_of
from gentensor.kernels.device import Array
from gentensor.kernels.errors import AlgebraError

_METHODS = {
    *(
        "all",
        "any",
        "argmax",
        "argmin",
        "argsort",
        "clip",
        "cumprod",
        "cumsum",
        "max",
        "mean",
        "min",
    ),
    *("prod", "ravel", "reshape", "round", "squeeze", "std", "sum", "swapaxes", "transpose", "var"),
}
_OTHER_NAMES = {"amax": "max", "amin": "min", "around": "round", "permute_dims": "transpose"}

_HARMLESS = {
    *("array_equal", "copy", "may_share_memory", "ndim", "save", "savez", "savez_compressed"),
    *("shape", "shares_memory", "size"),
}
"""These mean the same for components as for elements, or ask the tensor itself."""

_PRODUCTS = {"convolve", "dot", "einsum", "inner", "kron", "outer", "tensordot", "trace", "vdot"}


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
        args, options = (options["a"],), {key: x for key, x in options.items() if key != "a"}
    multiplies = name in _PRODUCTS or function.__module__ == "numpy.linalg"
    for layout in (t._layout for t in _tensors_in([args, [*options.values()]])):
        is_native = not layout.families or dtype_of(layout.families, layout.scalar.dtype)
        if is_native or name in _HARMLESS:
            continue
        if name in _METHODS and args and isinstance(args[0], GenTensor):
            moved = [
                options.pop(key) for key in ("axes", "shape", "a_min", "a_max") if key in options
            ]
            return getattr(args[0], name)(*args[1:], *moved, **options)
        if name == "allclose" and len(args) > 1:
            return np.allclose(np.asarray(args[0]), np.asarray(args[1]), *args[2:], **options)
        if layout.width > 1 or multiplies:
            raise TypeError(
                f"numpy.{function.__name__} would take the components of {layout} for plain "
                "numbers. Use gentensor's own function, or pass t.numpy() if that is what you mean"
            )
    return function._implementation(*args, **options)  # type: ignore[attr-defined]


def as_numpy(t: Tensor, dtype: Any, copy: bool | None) -> np.ndarray[Any, Any]:
    array = conversion.to_numpy(t, None)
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
    elif is_host:
        tape.shared_version(array, t._version)
    if (dtype := dtype_of(layout.families, array.dtype)) is not None:
        array = array.view(dtype)
    return array[..., 0] if array.shape[-1] == 1 else array
