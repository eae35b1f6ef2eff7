"""A tensor's operators, each of which maps the same operator of its elements."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from gentensor import _ops
from gentensor._core.profiling import active
from gentensor.algebras.protocol import functions
from gentensor.algebras.protocol.families import check_start, equal, unequal

if TYPE_CHECKING:
    from gentensor._core.tensor import GenTensor, Tensor

T = TypeVar("T")


def _operator(
    operation: Callable[[Any, Any], Any], *, swap: bool = False, adapts: bool = True
) -> Callable[[T, Any], T]:
    def method(self: Any, other: Any) -> Any:
        if not isinstance(other, Operators):
            other = _ops.operands.adapted(other, self._layout) if adapts else other
            if not _ops.operands.is_operand(other):
                return NotImplemented
        return operation(other, self) if swap else operation(self, other)

    return method


def _binary(function: Callable[[Any, Any], Any], *, swap: bool = False) -> Callable[[T, Any], T]:
    general: Any = _operator(lambda *pair: _ops.mapping.apply(function, pair), swap=swap)

    def method(self: Any, other: Any) -> Any:
        """Two small tensors would spend longer being classified than computed."""
        if type(other) is not type(self) or other._device is not self._device or active.profiles:
            return general(self, other)
        traced = _ops.tracing.trace_once(function, (self._layout, other._layout))
        return _ops.mapping.run(traced, (self, other), None, self._device)[0]

    return general if swap else method


def _from_the_left(function: Callable[[Any, Any], Any]) -> Callable[[T, Any], T]:
    general: Any = _binary(function, swap=True)

    def method(self: Any, other: Any) -> Any:
        check_start(other, function.__name__, self._layout.families)
        return general(self, other)

    return method


def _comparison(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], GenTensor[np.bool_]]:
    compare: Callable[[Any, Any], Any] = _binary(function)
    return lambda self, other: compare(self, _ops.operands.comparable(other, self._layout))


def _in_place(function: Callable[[Any, Any], Any]) -> Callable[[T, Any], T]:
    def method(self: Any, other: Any) -> Any:
        return _ops.assignment.update(self, function, other)

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[[T], T]:
    return lambda self: _ops.mapping.apply(function, (self,))


class Operators:
    __slots__ = ()

    def _apply_elementwise(self, function: Callable[..., Any], values: Sequence[Any]) -> Any:
        return _ops.mapping.apply_elementwise(function, values)

    __add__ = _binary(operator.add)
    __sub__ = _binary(operator.sub)
    __mul__ = _binary(operator.mul)
    __truediv__ = _operator(lambda a, b: _ops.mapping.divide(a, b))
    __radd__ = _from_the_left(operator.add)
    __rsub__ = _binary(operator.sub, swap=True)
    __rmul__ = _from_the_left(operator.mul)
    __rtruediv__ = _operator(lambda a, b: _ops.mapping.divide(a, b), swap=True)
    __rpow__ = _operator(lambda a, b: _ops.powers.reflected_power(a, b), swap=True)
    __iadd__ = _in_place(operator.add)
    __isub__ = _in_place(operator.sub)
    __imul__ = _in_place(operator.mul)
    __itruediv__ = _in_place(operator.truediv)
    __ipow__ = _in_place(operator.pow)
    __iand__ = _in_place(operator.and_)
    __ior__ = _in_place(operator.or_)
    __ixor__ = _in_place(operator.xor)
    __rand__ = _binary(operator.and_, swap=True)
    __ror__ = _binary(operator.or_, swap=True)
    __rxor__ = _binary(operator.xor, swap=True)
    __and__ = _binary(operator.and_)
    __or__ = _binary(operator.or_)
    __xor__ = _binary(operator.xor)
    __lt__ = _comparison(operator.lt)
    __le__ = _comparison(operator.le)
    __gt__ = _comparison(operator.gt)
    __ge__ = _comparison(operator.ge)
    __eq__: Any = _comparison(equal)
    __ne__: Any = _comparison(unequal)

    __floordiv__ = _binary(operator.floordiv)
    __mod__ = _binary(operator.mod)
    __lshift__ = _binary(operator.lshift)
    __rshift__ = _binary(operator.rshift)
    __rfloordiv__ = _binary(operator.floordiv, swap=True)
    __rmod__ = _binary(operator.mod, swap=True)
    __rlshift__ = _binary(operator.lshift, swap=True)
    __rrshift__ = _binary(operator.rshift, swap=True)
    __ifloordiv__ = _in_place(operator.floordiv)
    __imod__ = _in_place(operator.mod)
    __ilshift__ = _in_place(operator.lshift)
    __irshift__ = _in_place(operator.rshift)
    __pow__ = _operator(lambda a, b: _ops.powers.power(a, b), adapts=False)
    __matmul__ = _operator(lambda a, b: _ops.products.matmul(a, b))
    __rmatmul__ = _operator(lambda a, b: _ops.products.matmul(a, b), swap=True)
    __imatmul__ = _in_place(operator.matmul)
    __neg__ = _unary(operator.neg)
    __invert__ = _unary(operator.invert)

    def __pos__(self: T) -> T:
        return self.copy()  # type: ignore[attr-defined, no-any-return]

    def __abs__(self) -> Tensor:
        return functions.abs(self)  # type: ignore[no-any-return]

    def __divmod__(self: T, other: Any) -> tuple[T, T]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self: T, other: Any) -> tuple[T, T]:
        return operator.floordiv(other, self), operator.mod(other, self)
