"""The built-in algebras, and those of plugins. Each is declared just as a user's would be."""

if __name__ != "gentensor.algebras":
    raise ImportError("import gentensor.algebras: a bare `import algebras` duplicates its classes")

import typing as _typing
from functools import cache as _cache
from importlib import import_module as _import

from gentensor.algebras.complex import Complex
from gentensor.algebras.double_word import DoubleDouble, DoubleFloat
from gentensor.algebras.numpy_types import to_scipy_rotation
from gentensor.algebras.plugins import load as _load
from gentensor.algebras.protocol.objects import Object
from gentensor.algebras.protocol.real import Real
from gentensor.algebras.quaternion import Quaternion

if _typing.TYPE_CHECKING:
    from gentensor.algebras.clifford import (
        Clifford,
        dual,
        grade,
        inner_product,
        left_contraction,
        outer_product,
        regressive_product,
        reverse,
        right_contraction,
        sandwich,
    )
    from gentensor.algebras.doubling import Octonion, cayley_dickson
    from gentensor.algebras.dual_numbers import Dual
    from gentensor.algebras.finite import GF, Mod
    from gentensor.algebras.interval import Interval
    from gentensor.algebras.interval_sets import (
        contains,
        hull,
        intersection,
        midpoint,
        overlaps,
        width,
    )
    from gentensor.algebras.rotations import (
        from_rotation_matrix,
        from_rotation_vector,
        rotate,
        slerp,
        to_rotation_matrix,
        to_rotation_vector,
    )
    from gentensor.algebras.semirings import Boolean, LogSemiring, MaxPlus, MaxTimes, MinPlus
    from gentensor.algebras.split_complex import SplitComplex
    from gentensor.algebras.trivector import Trivector, cross

_ON_FIRST_USE = {
    "clifford": (
        "Clifford",
        "dual",
        "grade",
        "inner_product",
        "left_contraction",
        "outer_product",
        "regressive_product",
        "reverse",
        "right_contraction",
        "sandwich",
    ),
    "doubling": ("Octonion", "cayley_dickson"),
    "dual_numbers": ("Dual",),
    "finite": ("GF", "Mod"),
    "interval": ("Interval",),
    "interval_sets": ("contains", "hull", "intersection", "midpoint", "overlaps", "width"),
    "rotations": (
        "from_rotation_matrix",
        "from_rotation_vector",
        "rotate",
        "slerp",
        "to_rotation_matrix",
        "to_rotation_vector",
    ),
    "semirings": ("Boolean", "LogSemiring", "MaxPlus", "MaxTimes", "MinPlus"),
    "split_complex": ("SplitComplex",),
    "trivector": ("Trivector", "cross"),
}
"""The files that `import gentensor` leaves for later, to be quick, and their names."""

__all__ = [
    "GF",
    "Boolean",
    "Clifford",
    "Complex",
    "DoubleDouble",
    "DoubleFloat",
    "Dual",
    "Interval",
    "LogSemiring",
    "MaxPlus",
    "MaxTimes",
    "MinPlus",
    "Mod",
    "Object",
    "Octonion",
    "Quaternion",
    "Real",
    "SplitComplex",
    "Trivector",
    "cayley_dickson",
    "contains",
    "cross",
    "dual",
    "from_rotation_matrix",
    "from_rotation_vector",
    "grade",
    "hull",
    "inner_product",
    "intersection",
    "left_contraction",
    "midpoint",
    "outer_product",
    "overlaps",
    "regressive_product",
    "reverse",
    "right_contraction",
    "rotate",
    "sandwich",
    "slerp",
    "to_rotation_matrix",
    "to_rotation_vector",
    "to_scipy_rotation",
    "width",
]


@_cache
def _installed() -> dict[str, object]:
    return _load(taken=__dir__())


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> object:
    """Plugins load only when a name is missing. That of a submodule is missing until imported."""
    import importlib.util

    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return globals().setdefault(name, getattr(_import(f"{__name__}.{module}"), name))
    internal = name.startswith("_") or importlib.util.find_spec(f"{__name__}.{name}")
    if not internal and name in _installed():
        return _installed()[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
