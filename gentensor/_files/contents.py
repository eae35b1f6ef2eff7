"""Nested data as a tree that JSON can hold, with its arrays apart, and the way back."""

from __future__ import annotations

import math
from collections import namedtuple
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import copying
from gentensor._data.creation import as_tensor
from gentensor._files import arrays, identities, tensors
from gentensor.algebras.protocol import Algebra
from gentensor.algebras.protocol.families import components_of
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import ScalarType, exact
from gentensor.sparse import SparseMatrix, from_coordinates

Node: TypeAlias = dict[str, Any]
Path: TypeAlias = tuple[str | int, ...]

MOST_DEPTH = 100
_MOST_DECIMAL_BITS = 2048
"""Python refuses to convert much longer integers to and from decimal text."""

_OF_SPARSE = "rows", "columns", "values"


def _name(path: Path) -> str:
    """JSON parsers need not accept a lone surrogate, as a file's name may have."""
    return ".".join(map(str, path)).encode(errors="backslashreplace").decode() or "tensor"


def _plain_node(value: str | float | None) -> Node:
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": identities.spelled(value)}
    if isinstance(value, int) and value.bit_length() > _MOST_DECIMAL_BITS:
        return {"int": hex(value)}
    return {"value": value}


def _as_tensor(value: object, path: Path) -> Tensor:
    """An array, a NumPy scalar or an element as a tensor that holds the very same numbers."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        rounds = True
    else:
        t = as_tensor(value)
        rounds = isinstance(value, Algebra) and any(
            exact(held) != exact(given) and given == given
            for held, given in zip(components_of(t.item()), components_of(value), strict=True)
        )
    if rounds:
        raise TypeError(
            f"cannot save the {type(value).__name__} at {_name(path)!r}, whose Python objects "
            "would be rounded; make a tensor of it, as in gt.tensor(data, Object(Fraction))"
        )
    return t


class Encoder:
    """Makes the tree, and collects the arrays and the algebras that it refers to."""

    def __init__(self) -> None:
        self.sources: dict[str, arrays.Source] = {}
        self.tensor_nodes: list[Node] = []
        self.algebras: list[identities.Description] = []
        self.has_sparse = False
        self._numbers: dict[tuple[type, ScalarType], int] = {}

    def node(self, value: object, path: Path = ()) -> Node:
        if len(path) > MOST_DEPTH:
            raise ValueError(
                f"cannot save the data at {_name(path[:3])!r}: it contains itself, or is nested "
                f"more than {MOST_DEPTH} deep"
            )
        if isinstance(value, GenTensor):
            return self._tensor_node(value, path)
        if isinstance(value, SparseMatrix):
            return self._sparse_node(value, path)
        if isinstance(value, np.ndarray):
            return self._tensor_node(_as_tensor(value, path), path)
        if isinstance(value, np.number | np.bool_):
            return self._tensor_node(_as_tensor(value, path), path, scalar=value.dtype.name)
        if isinstance(value, Algebra):
            return self._tensor_node(_as_tensor(value, path), path, element=True)
        if isinstance(value, Mapping):
            if unfit := [key for key in value if not isinstance(key, str | int)]:
                raise TypeError(f"keys to save must be strings or integers, got {unfit[0]!r}")
            return {"dict": [[key, self.node(item, (*path, key))] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            items = [self.node(item, (*path, n)) for n, item in enumerate(value)]
            if hasattr(value, "_fields"):
                return {"namedtuple": [type(value).__name__, value._fields, items]}
            return {"list" if isinstance(value, list) else "tuple": items}
        if value is None or isinstance(value, str | int | float):
            return _plain_node(value)
        raise TypeError(
            f"cannot save the {type(value).__name__} at {_name(path)!r}: only tensors, ints, "
            "floats and strings, in dicts and lists. For a model, save its state_dict()"
        )

    def _sparse_node(self, matrix: SparseMatrix[Any], path: Path) -> Node:
        self.has_sparse = True
        parts = zip(_OF_SPARSE, (*matrix.coordinates(), matrix.values), strict=True)
        nodes = {name: self._tensor_node(t, (*path, name)) for name, t in parts}
        is_transposed = matrix._pattern.is_transposed
        return {"sparse": {"shape": list(matrix.shape), "transposed": is_transposed, **nodes}}

    def _number_of(self, family: Any, scalar: ScalarType) -> int:
        if (family, scalar) not in self._numbers:
            description = identities.describe(family, scalar, self._number_of)
            if description not in self.algebras:
                self.algebras.append(description)
            self._numbers[family, scalar] = self.algebras.index(description)
        return self._numbers[family, scalar]

    def _tensor_node(self, t: Tensor, path: Path, **origin: str | bool) -> Node:
        name = _name(path)
        while name in self.sources or name == arrays.METADATA:
            name += "_"
        self.sources[name], entry = tensors.encode(t, self._number_of)
        self.tensor_nodes.append({"tensor": name, **entry, **origin})
        return self.tensor_nodes[-1]


@cache
def _record_class(name: str, fields: tuple[str, ...]) -> type:
    """A stand-in for a named tuple's class, since importing the real one would run code."""

    def reduce(self: tuple[object, ...]) -> tuple[object, ...]:
        return _record, (name, fields, tuple(self))

    return type(name, (namedtuple(name, fields, rename=True),), {"__reduce__": reduce})


def _record(name: str, fields: Sequence[str], items: Sequence[object]) -> object:
    return _record_class(name, tuple(fields))(*items)


class Decoder:
    """Makes the data again. `classes` are the file's algebras, and `given` the user's."""

    def __init__(
        self,
        reader: arrays.Reader,
        classes: identities.Classes,
        given: list[object],
        device: Device,
    ) -> None:
        self._reader, self._classes, self._given, self._device = reader, classes, given, device

    def value(self, node: Node) -> object:
        if "tensor" in node:
            return self._from_tensor(node)
        ((kind, content),) = node.items()
        match kind:
            case "value":
                return content
            case "float":
                return float(content)
            case "int":
                return int(content, 16)
            case "dict":
                return {key: self.value(item) for key, item in content}
            case "list":
                return list(map(self.value, content))
            case "tuple":
                return tuple(map(self.value, content))
            case "sparse":
                return self._sparse(content)
            case "namedtuple":
                name, fields, items = content
                return _record(name, fields, list(map(self.value, items)))
        raise ValueError(f"it holds a {kind!r}, which this gentensor does not know; upgrade it")

    def _sparse(self, content: Node) -> SparseMatrix[Any]:
        """It is built anew, so that its coordinates are checked."""
        rows, columns, values = (self._from_tensor(content[name]) for name in _OF_SPARSE)
        if content["transposed"]:
            return from_coordinates(columns, rows, values, content["shape"][::-1]).T
        return from_coordinates(rows, columns, values, content["shape"])

    def _from_tensor(self, node: Node) -> object:
        t = tensors.decode(self._reader.take(node["tensor"]), node, self._classes, self._given)
        if "scalar" in node:
            return np.dtype(node["scalar"]).type(t.numpy()[()])
        return t.item() if "element" in node else copying.to(t, self._device)
