"""Where to find what released pickles name in places that it has left."""

from __future__ import annotations

from importlib import import_module

NAMES = {("gentensor.algebras.protocol.functions", "normalize"): "gentensor"}
"""Each name that has left a module of a release, and the module that has it now."""


def install() -> None:
    for (module, name), home in NAMES.items():
        setattr(import_module(module), name, getattr(import_module(home), name))
