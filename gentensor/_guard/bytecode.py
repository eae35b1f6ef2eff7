"""Reads from a function's byte code which outside names it uses, and which of their attributes."""

from __future__ import annotations

import dis
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_GLOBAL_OPERATIONS = frozenset(
    {"LOAD_GLOBAL", "STORE_GLOBAL", "DELETE_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"}
)
_CELL_OPERATIONS = frozenset(
    {"LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"}
)
_ATTRIBUTE_OPERATIONS = frozenset({"LOAD_ATTR", "LOAD_METHOD"})


class Path(NamedTuple):
    """`name.first.second`, where the name is a global or, if `cell` numbers it, in the closure."""

    name: str
    cell: int | None
    attributes: tuple[str, ...]


class Uses(NamedTuple):
    """What some code, and the functions defined in it, take from outside."""

    paths: tuple[Path, ...]
    imports: frozenset[str]


@lru_cache(maxsize=4096)
def uses_of(code: CodeType) -> Uses:
    """A value that is used in any way but to read an attribute ends its path."""
    cells = {name: n for n, name in enumerate(code.co_freevars)}
    paths: list[Path] = []
    imports: set[str] = set()
    continues = False
    for step in dis.get_instructions(code):
        if step.opname in _GLOBAL_OPERATIONS:
            paths.append(Path(step.argval, None, ()))
            continues = step.opname.startswith("LOAD")
        elif step.opname in _CELL_OPERATIONS and step.argval in cells:
            paths.append(Path(step.argval, cells[step.argval], ()))
            continues = step.opname.startswith("LOAD")
        elif step.opname in _ATTRIBUTE_OPERATIONS and continues:
            paths[-1] = paths[-1]._replace(attributes=(*paths[-1].attributes, step.argval))
        elif step.opname != "EXTENDED_ARG":
            if step.opname == "IMPORT_NAME":
                imports.add(step.argval)
            continues = False
    for inner in (uses_of(value) for value in code.co_consts if isinstance(value, CodeType)):
        imports |= inner.imports
        for path in inner.paths:
            if path.cell is None:
                paths.append(path)
            elif path.name in cells:
                paths.append(path._replace(cell=cells[path.name]))
    return Uses(tuple(dict.fromkeys(paths)), frozenset(imports))
