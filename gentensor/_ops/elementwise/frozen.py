"""Functions of elements for work that runs later, which must mean then what they mean now."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable
from types import FunctionType
from typing import Any

from gentensor._engine import tracing
from gentensor._guard.copies import detached, substitute
from gentensor._guard.fingerprints import Doubt, Fingerprint
from gentensor.algebras.protocol.families import components_of
from gentensor.algebras.protocol.nesting import layout_holding
from gentensor.kernels.scalar.nodes import Node


def _is_traced(value: object) -> bool:
    return any(isinstance(component, Node) for component in components_of(value))


class Recorded:
    """A function that is traced at its first call, and whose graph stands for it from then on."""

    def __init__(self, function: Callable[..., object]) -> None:
        self.__name__ = getattr(function, "__name__", "map")
        self._function: Callable[..., object] | None = function
        self._traced: tracing.Traced | None = None

    def __call__(self, *values: object) -> object:
        places = [n for n, value in enumerate(values) if _is_traced(value)]
        traced = self._traced or self._trace(values, places)
        pairs = zip(traced.inputs, places, strict=True)
        vectors = traced.graph(*(layout.pack(layout.convert(values[n])) for layout, n in pairs))
        outputs = zip(traced.outputs, vectors, strict=True)
        results = tuple(layout.build(layout.unpack(vector)) for layout, vector in outputs)
        return results if traced.returns_tuple else results[0]

    def _trace(self, values: tuple[object, ...], places: list[int]) -> tracing.Traced:
        def with_constants(*elements: object) -> object:
            assert self._function is not None
            given = dict(zip(places, elements, strict=True))
            return self._function(*(given.get(n, value) for n, value in enumerate(values)))

        with_constants.__name__ = self.__name__
        self._traced = tracing.trace(
            with_constants, tuple(layout_holding(values[n]) for n in places)
        )
        self._function = None  # It need not travel to other processes.
        return self._traced


class Pinned:
    """A function of Python objects, which cannot be traced, with the values of its variables now.

    Containers that it names are copied. `function` refuses if any other value has changed.
    """

    def __init__(self, function: Callable[..., object]) -> None:
        self._watched: list[tuple[object, Hashable]] = []
        if isinstance(function, FunctionType):
            function = detached(function)
            substitute(function, self._pinned)
        else:
            self._watch(function)
        self._function = function

    def _watch(self, value: object) -> None:
        fingerprint = Fingerprint(value)
        # Through foreign code a walk meets that code's own caches, which change all the time.
        if Doubt.DATA not in fingerprint.doubt:
            self._watched.append((value, fingerprint.key))

    def _pinned(self, value: Any) -> object:
        if type(value) in (list, dict, set):
            self._watch(tuple(value.values() if isinstance(value, dict) else value))
        elif isinstance(value, type) or not hasattr(value, "__array__"):
            self._watch(value)
            return value
        return copy.copy(value)

    def function(self) -> Callable[..., object]:
        if any(Fingerprint(value).key != key for value, key in self._watched):
            raise RuntimeError(
                "a variable that a mapped function of Python objects refers to has changed since "
                "the map was made; compute() before changing it, or pass it as an operand"
            )
        return self._function

    def __reduce__(self) -> tuple[object, ...]:
        return Pinned, (self.function(),)
