"""The code that is known to depend on nothing but its arguments, and so need not be looked into."""

from __future__ import annotations

import inspect
import sys
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np

_OWN_PACKAGES = (
    "gentensor._compile",
    "gentensor._core",
    "gentensor._data",
    "gentensor._engine",
    "gentensor._guard",
    "gentensor._ops",
    "gentensor.algebras",
    "gentensor.kernels.errors",
    "gentensor.kernels.scalar",
    "gentensor.linalg",
    "gentensor.sparse",
)
"""The parts of gentensor that keep no state. Random numbers, layers and files are not here."""

_STANDARD_MODULES = frozenset(
    {"math", "cmath", "operator", "_operator", "functools", "_functools", "itertools"}
    | {"fractions", "numbers", "collections", "collections.abc", "types", "typing"}
    | {"abc", "dataclasses", "enum"}
)

_BUILT_IN_FUNCTIONS = frozenset(
    {"abs", "all", "any", "bin", "callable", "chr", "divmod", "format", "getattr", "hasattr"}
    | {"hash", "isinstance", "issubclass", "iter", "len", "max", "min", "next", "ord", "pow"}
    | {"repr", "round", "sorted", "sum"}
)

_FETCHING_FUNCTIONS = frozenset({"eval", "exec", "getcontext", "globals", "open", "vars"})

_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8
"""CPython's flags of a class that is on the heap, and of one there that cannot be changed."""


@cache
def is_own(module: str) -> bool:
    """Whether the module of this name is a part of gentensor that keeps no state."""
    return any(module == name or module.startswith(f"{name}.") for name in _OWN_PACKAGES)


@cache
def is_pure_module(module: str) -> bool:
    return module in _STANDARD_MODULES or is_own(module)


def home_of(cls: type) -> str:
    """The module that declared a class. For pickles, some are filed under another."""
    return str(vars(cls).get("__declared_in__", cls.__module__))


def has_pure_globals(function: FunctionType) -> bool:
    return is_pure_module(function.__globals__.get("__name__", ""))


def is_constant(function: object) -> bool:
    """Whether it is a pure module's function that closes over nothing, or a wrapper around one."""
    while isinstance(function, FunctionType) and has_pure_globals(function):
        if function.__closure__ is None:
            return True
        function = vars(function).get("__wrapped__")
    return False


def is_foreign(code: object) -> bool:
    """NumPy's and Numba's code ends in C, so looking into it would only take time."""
    return str(getattr(code, "__module__", "")).partition(".")[0] in ("numpy", "numba")


def is_generator(value: object) -> bool:
    """Whether it draws random numbers. Its methods are code that cannot be seen through."""
    return type(value).__module__.startswith(("random", "numpy.random"))


def is_pure_class(cls: type) -> bool:
    """Whether calling it, or a method of it, depends on the arguments alone."""
    if cls.__module__ in ("numpy", "ml_dtypes"):
        return issubclass(cls, np.generic | np.dtype | np.finfo | np.iinfo)
    home = home_of(cls)
    if home == "builtins" or home in _STANDARD_MODULES:
        # A class that `exec` or `make_dataclass` has made for a user claims such a home too.
        is_native = not cls.__flags__ & _HEAP_TYPE or bool(cls.__flags__ & _IMMUTABLE_TYPE)
        return is_native or getattr(sys.modules.get(home), cls.__name__, None) is cls
    return is_own(home)


def is_code(value: object) -> bool:
    """Whether something opaque is a function, and no object that holds or fetches data."""
    if isinstance(value, BuiltinFunctionType) and value.__name__ in _FETCHING_FUNCTIONS:
        return False
    if inspect.isroutine(value):
        return True
    is_numba = type(value).__module__.partition(".")[0] == "numba"
    return callable(value) and (is_numba or isinstance(value, np.ufunc))


def is_pure_built_in(function: BuiltinFunctionType, module: ModuleType) -> bool:
    if module.__name__ == "builtins":
        return function.__name__ in _BUILT_IN_FUNCTIONS
    return module.__name__ in _STANDARD_MODULES
