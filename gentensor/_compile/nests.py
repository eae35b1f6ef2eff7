"""Arguments and results as a hashable outline, and the tensors and other objects in it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from gentensor._core.tensor import GenTensor, Tensor

_PLAIN = frozenset({type(None), type(...), bool, int, str, bytes})
"""Two values of one of these types that compare equal are alike in every way."""

_TENSOR, _OTHER = "tensor", "other"


class Flat(NamedTuple):
    outline: Hashable
    tensors: list[Tensor]
    others: list[object]
    """Whatever is neither a tensor, a plain value, a list, a tuple nor a dict."""

    def rebuilt(self) -> object:
        return _built(self.outline, iter(self.tensors), iter(self.others))


def flattened(value: object) -> Flat:
    tensors: list[Tensor] = []
    others: list[object] = []
    return Flat(_outline(value, tensors, others), tensors, others)


def _outline(value: object, tensors: list[Tensor], others: list[object]) -> Hashable:
    cls: type = type(value)
    if isinstance(value, GenTensor):
        tensors.append(value)
        return _TENSOR
    if cls in _PLAIN:
        return cls, value
    if isinstance(value, float) and cls is float:
        return cls, value.hex()  # Unlike ==, it tells 0.0 from -0.0.
    if isinstance(value, tuple | list) and (cls in (tuple, list) or _is_named_tuple(value)):
        if cls not in (tuple, list):
            others.append(cls)  # Its methods may be a user's.
        return cls, tuple([_outline(item, tensors, others) for item in value])
    if isinstance(value, dict) and cls is dict:
        return cls, tuple([_outline(item, tensors, others) for item in value.items()])
    others.append(value)
    return _OTHER


def _is_named_tuple(value: object) -> bool:
    return hasattr(value, "_fields") and type(value).__bases__ == (tuple,)


def _built(outline: Hashable, tensors: Iterator[Tensor], others: Iterator[object]) -> object:
    if not isinstance(outline, tuple):
        return next(tensors if outline == _TENSOR else others)
    cls, contents = outline
    if cls in _PLAIN:
        return contents
    if cls is float:
        return float.fromhex(contents)
    if cls not in (tuple, list, dict):
        next(others)
    items = [_built(item, tensors, others) for item in contents]
    return cls(items) if cls in (tuple, list, dict) else cls._make(items)
