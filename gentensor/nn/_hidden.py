"""Finds weights where they can have no name: in sets, functions and objects of other kinds."""

from __future__ import annotations

import dis
import gc
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from types import CodeType, FrameType, FunctionType, MemberDescriptorType, ModuleType

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor.algebras.protocol.nesting import Nested
from gentensor.nn._containers import contents, is_container, members
from gentensor.nn._ledger import Holder, base_of
from gentensor.nn._refusals import comes_from_a_call, leaves_behind
from gentensor.nn._state import Place, shares_a_parent, state_in, walk

_MOST_REFERENCES = 6
"""How far the search goes into an object. One such as a logger leads to the whole program."""

_OPAQUE = (type, Nested, ModuleType, FrameType, CodeType, str, int, float, type(None))


@lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> tuple[str, ...]:
    names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names += _global_names(constant)
    return tuple(names)


def _referents(value: object) -> list[object]:
    if isinstance(value, FunctionType):
        used = map(value.__globals__.get, _global_names(value.__code__))
        captured = gc.get_referents(*(value.__closure__ or ()))
        data = [x for x in used if not isinstance(x, FunctionType)]
        return [*captured, *data, value.__defaults__, value.__kwdefaults__]
    if isinstance(value, np.ndarray):
        return [member for _, member in members(value)] if is_container(value) else []
    return gc.get_referents(value)


def _tensors_behind(start: object, seen: set[int]) -> Iterator[Tensor]:
    layer = [start]
    for _ in range(_MOST_REFERENCES + 1):
        values, layer = layer, []
        for value in values:
            if isinstance(value, _OPAQUE) or id(value) in seen:
                continue
            seen.add(id(value))
            if isinstance(value, GenTensor):
                yield value
            elif isinstance(value, Holder):
                yield from state_in(value)
            else:
                layer += _referents(value)


def _unnamed(module: Holder) -> Iterator[tuple[str, object]]:
    """What the module holds, and the search for its state does not go into."""
    for name, attribute in module._attributes():
        for path, value in contents(attribute, (name,)):
            if isinstance(value, Mapping):
                found = list(value)
            elif is_container(value) or isinstance(value, (GenTensor, Holder, *_OPAQUE)):
                continue
            else:
                found = [value]
            yield from ((".".join(map(str, path)), each) for each in found)
    for kind in type(module).__mro__:
        for name, value in vars(kind).items():
            if isinstance(value, MemberDescriptorType) and "__slots__" in vars(kind):
                yield name, getattr(module, name, None)
            elif isinstance(value, GenTensor | Holder | list | tuple | dict):
                yield name, value


def _is_left_out(t: Tensor, root: Holder, held: set[int]) -> bool:
    t = base_of(t)
    if id(t) in held:
        return False
    if t._origin:
        return not (any(id(leaf) in held for leaf in leaves_behind(t)) or comes_from_a_call(t))
    return t._is_leaf and not shares_a_parent(root, t)


def refuse_hidden_weights(root: Holder, state: Iterable[Tensor]) -> None:
    modules = [item[1] for item in walk(root, (), set()) if not isinstance(item, Place)]
    held, seen = set(map(id, state)), set(map(id, modules))
    for module in modules:
        for name, value in _unnamed(module):
            if any(_is_left_out(t, root, held) for t in _tensors_behind(value, seen)):
                raise TypeError(
                    f"{type(module).__name__}.{name} refers to a tensor that requires a gradient "
                    "and would be neither trained nor saved. Make that tensor, or its layer, an "
                    "attribute of the module too (`model.extra = weight`), or a member of a list, "
                    "dict or dataclass there; or else freeze or detach it"
                )
