"""The algebras for which NumPy, or numpy-quaternion, has a type of its own."""

from __future__ import annotations

from typing import Any

import numpy as np

from gentensor.algebras.complex import Complex
from gentensor.algebras.quaternion import Quaternion


def algebra_of(dtype: np.dtype[Any]) -> tuple[Any, np.dtype[Any]] | None:
    """The algebra of a dtype that has several components, and the dtype of those."""
    if dtype.kind == "c":
        return Complex, np.zeros((), dtype).real.dtype
    if dtype.name == "quaternion":
        return Quaternion, np.dtype(np.float64)
    return None


def dtype_of(families: tuple[type, ...], component: np.dtype[Any]) -> np.dtype[Any] | None:
    """NumPy's own dtype for an algebra with several components, if it has one."""
    if families == (Complex,) and component.kind == "f":
        return np.result_type(component, np.complex64)
    return None


def as_element(value: Any) -> Any:
    """A Python or NumPy complex number, or a numpy-quaternion one, as an element. Else `value`."""
    if isinstance(value, complex | np.complexfloating):
        return Complex(value.real, value.imag)
    if type(value).__name__ == "quaternion":
        return Quaternion(value.w, value.x, value.y, value.z)
    return value
