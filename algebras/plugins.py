"""Algebras that installed packages add through the entry-point group `gentensor.algebras`."""

import warnings
from collections.abc import Container

from gentensor.algebras.protocol.nesting import parse

GROUP = "gentensor.algebras"


def load(taken: Container[str]) -> dict[str, object]:
    """Each algebra, or function that makes them, by name. A broken plugin is left out."""
    from importlib.metadata import entry_points

    found: dict[str, object] = {}
    for entry in entry_points(group=GROUP):
        try:
            if entry.name in found or entry.name in taken:
                raise ValueError("the name is taken")
            value = entry.load()
            if isinstance(value, type) or not callable(value):
                parse(value)
            found[entry.name] = value
        except (Exception, SystemExit) as error:
            package = entry.dist.name if entry.dist else entry.module
            warnings.warn(
                f"skipping the algebra {entry.name} = {entry.value} of the package {package}: "
                f"{type(error).__name__}: {error}",
                RuntimeWarning,
                stacklevel=2,
            )
    return found
