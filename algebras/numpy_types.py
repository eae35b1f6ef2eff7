"""The algebras for which NumPy, numpy-quaternion or SciPy has a type of its own."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gentensor.algebras.complex import Complex
from gentensor.algebras.protocol import Algebra, AlgebraError, project
from gentensor.algebras.protocol.nesting import parse
from gentensor.algebras.quaternion import Quaternion
from gentensor.kernels.scalar.scalars import exact


def algebra_of(dtype: np.dtype[np.generic]) -> tuple[type[Algebra], np.dtype[np.generic]] | None:
    """The algebra of a dtype that has several components, and the dtype of those."""
    if dtype.kind == "c":
        return Complex, np.zeros((), dtype).real.dtype
    if dtype.name == "quaternion":
        return Quaternion, np.dtype(np.float64)
    return None


def dtype_of(
    families: tuple[type, ...], component: np.dtype[np.generic]
) -> np.dtype[np.generic] | None:
    """NumPy's own dtype for an algebra with several components, if it has one."""
    if families == (Complex,) and component.kind == "f" and component.itemsize >= 4:
        return np.result_type(component, np.complex64)
    return None


def held_as(dtype: np.dtype[np.generic]) -> np.dtype[np.generic]:
    """The dtype in native byte order, or float32 for a narrower float, such as JAX's bfloat16."""
    if dtype.itemsize < 4 and dtype.kind in "fV" and np.can_cast(dtype, np.float32):
        return np.dtype(np.float32)
    return dtype.newbyteorder("=")


def as_element(value: Any) -> Any:
    """A complex number of Python, NumPy or mpmath, or a numpy-quaternion one, as an element."""
    if isinstance(value, complex | np.complexfloating):
        return Complex(value.real, value.imag)
    if hasattr(value, "_mpc_") and hasattr(value, "real"):
        return Complex(exact(value.real), exact(value.imag))
    if type(value).__name__ == "quaternion":
        return Quaternion(value.w, value.x, value.y, value.z)
    return value


def foreign_elements(data: object) -> tuple[NDArray[np.float64], type[Algebra]] | None:
    """The components and the algebra of SciPy's rotations."""
    if hasattr(data, "as_quat") and hasattr(data, "as_rotvec"):
        return np.roll(data.as_quat(), 1, axis=-1), Quaternion
    return None


def to_scipy_rotation(q: Any, /) -> Any:
    """Quaternions as SciPy's `Rotation`, which normalises them. `gt.tensor` is the way back.

    Args:
        q: A `Quaternion`, or a tensor of them. No gradient passes through SciPy.

    >>> from gentensor.algebras import Quaternion, to_scipy_rotation
    >>> to_scipy_rotation(Quaternion(0, 0, 0, 1)).as_quat().tolist()  # SciPy keeps w last.
    [0.0, 0.0, 1.0, 0.0]
    """
    from scipy.spatial.transform import Rotation

    families = (type(q),) if isinstance(q, Algebra) else parse(getattr(q, "algebra", float))[0]
    if families and families[0]._whole is Quaternion:
        q = project(q, Quaternion)
    if isinstance(q, Quaternion):
        return Rotation.from_quat([float(c) for c in (q.x, q.y, q.z, q.w)])
    if parse(getattr(q, "algebra", float))[0] != (Quaternion,):
        raise AlgebraError(f"a rotation is made from quaternions, got {getattr(q, 'algebra', q)!r}")
    return Rotation.from_quat(q.numpy("xyzw"))
