"""Arguments and results as a hashable outline, and the tensors and other objects in it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, NamedTuple

from gentensor._compile.floats import FLOATS, Varying
from gentensor._core.tensor import GenTensor, Tensor

_PLAIN = frozenset({type(None), type(...), bool, int, str, bytes})
"""Two values of one of these types that compare equal are alike in every way."""

_TENSOR, _FLOAT, _NUMPY_FLOAT, _OTHER = "tensor", "float", "NumPy's float", "other"


class Flat(NamedTuple):
    outline: Hashable
    tensors: list[Tensor]
    floats: list[float]
    others: list[object]
    """Whatever else is neither a plain value, a list, a tuple nor a dict."""
    containers: list[object]
    """The lists and the dicts, which code can tell from their copies."""

    def rebuilt(self) -> object:
        floats, tensors, others = iter(self.floats), iter(self.tensors), iter(self.others)
        leaves = {_TENSOR: tensors, _FLOAT: floats, _NUMPY_FLOAT: floats, _OTHER: others}
        return _built(self.outline, leaves)


def flattened(value: object) -> Flat:
    leaves = Flat(None, [], [], [], [])
    return Flat(_outline(value, leaves), *leaves[1:])


def _outline(value: object, leaves: Flat) -> Hashable:
    cls: type = type(value)
    if isinstance(value, GenTensor):
        leaves.tensors.append(value)
        return _TENSOR
    if cls in _PLAIN:
        return cls, value
    if isinstance(value, float) and (cls in FLOATS or cls is Varying):
        leaves.floats.append(value)
        return _FLOAT if value.__class__ is float else _NUMPY_FLOAT
    if cls is list or cls is dict:
        leaves.containers.append(value)
    if isinstance(value, tuple | list) and (cls in (tuple, list) or _is_named_tuple(value)):
        if cls not in (tuple, list):
            leaves.others.append(cls)  # Its methods may be a user's.
        return cls, tuple([_outline(item, leaves) for item in value])
    if isinstance(value, dict) and cls is dict:
        return cls, tuple([_outline(item, leaves) for item in value.items()])
    leaves.others.append(value)
    return _OTHER


def _is_named_tuple(value: object) -> bool:
    return hasattr(value, "_fields") and set(type(value).__bases__) <= {tuple, Generic}


def _built(outline: Hashable, leaves: Mapping[str, Iterator[object]]) -> object:
    if not isinstance(outline, tuple):
        return next(leaves[str(outline)])
    cls, contents = outline
    if cls in _PLAIN:
        return contents
    is_built_in = cls in (tuple, list, dict)
    if not is_built_in:
        next(leaves[_OTHER])
    items = [_built(item, leaves) for item in contents]
    return cls(items) if is_built_in else cls._make(items)
