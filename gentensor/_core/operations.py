"""What a tensor's methods and operators need from the layers above.

This is the interface, and `gentensor._ops.interface` fills it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Generic, NamedTuple, Protocol, TypeAlias, TypeVar

from numpy.typing import DTypeLike

from gentensor.kernels.runtime.arrays import HostArray

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

Binary: TypeAlias = Callable[[Any, Any], Any]
"""An operator of two elements. Their classes are known only when it is called."""

Function: TypeAlias = Callable[..., object]
"""A function of any number of arguments, whose result its caller checks or only hands on."""

Unary: TypeAlias = Callable[[Any], object]
"""A function of one element."""


class SparseGradient(Protocol[T_co]):
    """One that a table keeps as only some of its rows."""

    def for_reading(self) -> T_co:
        """All of it, as a tensor that cannot be written to."""


class Operations(NamedTuple, Generic[T]):
    """T is the class of tensors. An entry with `...` has the arguments of the `gt` function."""

    # Operators. The first two give NotImplemented for what is no operand.
    binary: Callable[[Binary, T, object], T]
    reflected: Callable[[Binary, T, object], T]
    compare: Callable[[Binary, T, object], T]
    update: Callable[[T, Binary, object], T]
    unary: Callable[[Unary, T], T]
    elementwise: Callable[[Function, Sequence[object]], object]

    # Gradients
    backward: Callable[[T, object, bool, bool], None]
    retain_grad: Callable[[T], None]
    as_cotangent: Callable[[T, object], T]
    refresh: Callable[[T], None]

    # Views and copies
    components: Callable[[T], T]
    limbs: Callable[[T], T]
    field: Callable[[T, str], T]
    getitem: Callable[[T, object], T]
    setitem: Callable[[T, object, object], None]
    assign: Callable[[T, object], None]
    copy: Callable[[T], T]
    copy_objects: Callable[[T], T]
    to: Callable[[T, str], T]
    astype: Callable[[T, object], T]
    reshape: Callable[..., T]
    transpose: Callable[..., T]
    squeeze: Callable[..., T]
    swapaxes: Callable[..., T]

    # Python and other libraries
    to_numpy: Callable[..., HostArray]
    as_numpy: Callable[[T, DTypeLike | None, bool | None], HostArray]
    numpy_function: Callable[[Function, Sequence[object], dict[str, object]], object]
    to_dlpack: Callable[..., object]
    dlpack_device: Callable[[T], tuple[int, int]]
    to_list: Callable[[T], object]
    text: Callable[[T], str]
    html: Callable[[T], str]
    contents: Callable[[T], object]
    pickled: Callable[[T], tuple[object, ...]]
    restore: Callable[..., T]

    # Reductions and products
    sum: Callable[..., T]
    mean: Callable[..., T]
    prod: Callable[..., T]
    max: Callable[..., T]
    min: Callable[..., T]
    argmax: Callable[..., T]
    argmin: Callable[..., T]
    argsort: Callable[..., T]
    var: Callable[..., T]
    std: Callable[..., T]
    any: Callable[..., T]
    all: Callable[..., T]
    cumsum: Callable[..., T]
    cumprod: Callable[..., T]
    dot: Callable[..., T]
    inv: Callable[[T], T]
