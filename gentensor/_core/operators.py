"""A tensor's operators, each of which maps the same operator of its elements."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from gentensor._core.operations import Binary, Unary
from gentensor.algebras.protocol.families import equal, unequal

T = TypeVar("T")
Mask = TypeVar("Mask")


def _binary(function: Binary) -> Callable[[T, object], T]:
    def method(self: Any, other: object) -> Any:
        return self._operations.binary(function, self, other)

    return method


def _reflected(function: Binary) -> Callable[[T, object], T]:
    def method(self: Any, other: object) -> Any:
        return self._operations.reflected(function, self, other)

    return method


def _in_place(function: Binary) -> Callable[[T, object], T]:
    def method(self: Any, other: object) -> Any:
        return self._operations.update(self, function, other)

    return method


def _unary(function: Unary) -> Callable[[T], T]:
    def method(self: Any) -> Any:
        return self._operations.unary(function, self)

    return method


class Operators(Generic[Mask]):
    """`Mask` is the class of the comparisons' results."""

    __slots__ = ()

    def _compare(self: Any, function: Binary, other: object) -> Mask:
        mask: Mask = self._operations.compare(function, self, other)
        return mask

    __add__ = _binary(operator.add)
    __sub__ = _binary(operator.sub)
    __mul__ = _binary(operator.mul)
    __truediv__ = _binary(operator.truediv)
    __floordiv__ = _binary(operator.floordiv)
    __mod__ = _binary(operator.mod)
    __pow__ = _binary(operator.pow)
    __matmul__ = _binary(operator.matmul)
    __and__ = _binary(operator.and_)
    __or__ = _binary(operator.or_)
    __xor__ = _binary(operator.xor)
    __lshift__ = _binary(operator.lshift)
    __rshift__ = _binary(operator.rshift)

    __radd__ = _reflected(operator.add)
    __rsub__ = _reflected(operator.sub)
    __rmul__ = _reflected(operator.mul)
    __rtruediv__ = _reflected(operator.truediv)
    __rfloordiv__ = _reflected(operator.floordiv)
    __rmod__ = _reflected(operator.mod)
    __rpow__ = _reflected(operator.pow)
    __rmatmul__ = _reflected(operator.matmul)
    __rand__ = _reflected(operator.and_)
    __ror__ = _reflected(operator.or_)
    __rxor__ = _reflected(operator.xor)
    __rlshift__ = _reflected(operator.lshift)
    __rrshift__ = _reflected(operator.rshift)

    __iadd__ = _in_place(operator.add)
    __isub__ = _in_place(operator.sub)
    __imul__ = _in_place(operator.mul)
    __itruediv__ = _in_place(operator.truediv)
    __ifloordiv__ = _in_place(operator.floordiv)
    __imod__ = _in_place(operator.mod)
    __ipow__ = _in_place(operator.pow)
    __imatmul__ = _in_place(operator.matmul)
    __iand__ = _in_place(operator.and_)
    __ior__ = _in_place(operator.or_)
    __ixor__ = _in_place(operator.xor)
    __ilshift__ = _in_place(operator.lshift)
    __irshift__ = _in_place(operator.rshift)

    __neg__ = _unary(operator.neg)
    __invert__ = _unary(operator.invert)

    def __lt__(self, other: object) -> Mask:
        return self._compare(operator.lt, other)

    def __le__(self, other: object) -> Mask:
        return self._compare(operator.le, other)

    def __gt__(self, other: object) -> Mask:
        return self._compare(operator.gt, other)

    def __ge__(self, other: object) -> Mask:
        return self._compare(operator.ge, other)

    def __eq__(self, other: object) -> Any:
        return self._compare(equal, other)

    def __ne__(self, other: object) -> Any:
        return self._compare(unequal, other)

    def __divmod__(self: T, other: object) -> tuple[T, T]:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __rdivmod__(self: T, other: object) -> tuple[T, T]:
        return operator.floordiv(other, self), operator.mod(other, self)
