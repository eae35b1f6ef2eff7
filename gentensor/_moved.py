"""The names that pickles use. New ones name public modules, and old ones are found where they went.

A pickle names each class and function by its module. Python asks the finder here last, so it only
ever answers for a module that is gone.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from functools import partial
from importlib.machinery import ModuleSpec
from operator import attrgetter
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from importlib.abc import Loader as _Loader
else:
    _Loader = object

_PRIVATE = ("._", ".protocol.", ".kernels.")
"""What the name of a private module contains."""

HOMES: dict[str, dict[str, str]] = {
    "gentensor._ops.autograd": {},
    "gentensor._ops.conversion": {"restore": "gentensor:GenTensor._unpickled"},
    "gentensor._ops.convolution": {},
    "gentensor._ops.creation": {},
    "gentensor._ops.einsum": {},
    "gentensor._ops.indexing": {},
    "gentensor._ops.joining": {},
    "gentensor._ops.mapping": {},
    "gentensor._ops.multilinear": {},
    "gentensor._ops.named_operators": {},
    "gentensor._ops.ordering": {},
    "gentensor._ops.padding": {},
    "gentensor._ops.products": {},
    "gentensor._ops.ranges": {},
    "gentensor._ops.reductions": {},
    "gentensor._ops.scans": {},
    "gentensor._ops.shapes": {},
    "gentensor._ops.statistics": {},
    "gentensor._ops.tables": {
        "MultiplicationTable": "gentensor._ops.contracting.tables:MultiplicationTable"
    },
    "gentensor._ops.views": {
        "_Chain": "gentensor._data.views:Chain",
        "components": "gentensor._data.views:components",
        "field": "gentensor._data.views:field",
        "from_components": "gentensor._data.views:from_components",
        "index": "gentensor._data.views:index",
    },
    "gentensor.algebras.protocol.functions": {},
    "gentensor.algebras.real": {"Real": "gentensor.algebras:Real"},
    "gentensor.kernels.linearity": {"Table": "gentensor.kernels.analysis.linearity:Table"},
    "gentensor.optim._optimizer": {
        "Optimizer": "gentensor.optim:Optimizer",
        "Progress": "types:SimpleNamespace",
    },
}
"""Each module of a release that is gone, and where its names are. The others are in `gentensor`."""


def _find(module: str, name: str) -> object:
    if name.startswith("__"):
        raise AttributeError(name)
    home, path = HOMES[module].get(name, f"gentensor:{name}").split(":")
    return attrgetter(path)(importlib.import_module(home))


class _Finder(_Loader):
    """It is the loader too. The base classes for those would slow the import."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in HOMES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(_find, module.__name__)


def install() -> None:
    sys.meta_path.append(_Finder())


def publish(value: Callable[..., object], module: str) -> None:
    """Let pickles name a public module, so that they open wherever the code goes."""
    if isinstance(value, type):
        setattr(value, "__declared_in__", value.__module__)  # noqa: B010
    value.__module__ = module


def publish_all(module: str) -> None:
    """`publish` the functions and classes that a public module takes from private ones.

    Algebras stay, since their subclasses' annotations are looked up in their modules.
    """
    names = vars(importlib.import_module(module))
    for name in names["__all__"]:
        value = names.get(name)
        is_own_name = getattr(value, "__qualname__", None) == name
        if isinstance(value, type | FunctionType) and is_own_name and not hasattr(value, "_scales"):
            home = value.__module__
            if home.startswith("gentensor.") and any(part in home for part in _PRIVATE):
                publish(value, module)
