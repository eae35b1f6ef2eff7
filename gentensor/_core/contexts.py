"""Settings that hold for a block or a function, such as `no_grad`, in one thread or task."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, Never, TypeAlias, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., object])

Stack: TypeAlias = ContextVar[tuple[T, ...]]
"""The values of a setting in the scopes that are open, innermost first."""

_Steps: TypeAlias = Generator[object, object, object]


class Scope(Generic[T]):
    """A context, or a decorator, in which a setting has some value.

    It has no state of its own, so one scope may be entered many times and by many threads.
    A decorated generator has the value whenever it runs, and its caller never does.
    """

    def __init__(self, stack: Stack[T], value: T) -> None:
        self._stack, self._value = stack, value

    def __deepcopy__(self, memo: object) -> Scope[T]:
        return self

    def __enter__(self) -> None:
        self._stack.set((self._value, *self._stack.get()))

    def __exit__(self, *exception: object) -> None:
        self._stack.set(self._stack.get()[1:])

    def __call__(self, function: F) -> F:
        wrapper: Callable[..., object]
        if inspect.isgeneratorfunction(function):
            wrapper = self._around_generator(function)
        elif inspect.iscoroutinefunction(function):
            wrapper = self._around_coroutine(function)
        else:
            wrapper = self._around(function)
        return cast(F, functools.wraps(function)(wrapper))

    def _around(self, function: Callable[..., object]) -> Callable[..., object]:
        def plain(*arguments: object, **options: object) -> object:
            with self:
                result = function(*arguments, **options)
            if inspect.isgenerator(result):
                return self._generate(result)
            if inspect.isasyncgen(result):
                return self._generate_asynchronously(result)
            return result

        return plain

    def _around_generator(self, function: Callable[..., _Steps]) -> Callable[..., _Steps]:
        def generator(*arguments: object, **options: object) -> _Steps:
            return (yield from self._generate(function(*arguments, **options)))

        return generator

    def _around_coroutine(
        self, function: Callable[..., Awaitable[object]]
    ) -> Callable[..., Awaitable[object]]:
        async def coroutine(*arguments: object, **options: object) -> object:
            with self:
                return await function(*arguments, **options)

        return coroutine

    def _generate(self, steps: Generator[object, Never, object]) -> _Steps:
        own = _Suspended(self._stack, self._value)
        resume: Callable[..., object] = steps.send
        received: object = None
        while True:
            try:
                with own.resumed():
                    item = resume(received)
            except StopIteration as end:
                return end.value
            try:
                resume, received = steps.send, (yield item)
            except BaseException as error:  # That includes being closed.
                resume, received = steps.throw, error

    async def _generate_asynchronously(
        self, steps: AsyncGenerator[object, Never]
    ) -> AsyncGenerator[object, object]:
        own = _Suspended(self._stack, self._value)
        resume: Callable[..., Awaitable[object]] = steps.asend
        received: object = None
        while True:
            try:
                with own.resumed():
                    item = await resume(received)
            except StopAsyncIteration:
                return
            try:
                resume, received = steps.asend, (yield item)
            except BaseException as error:
                resume, received = steps.athrow, error


class _Suspended(Generic[T]):
    """The scopes that a generator has open, which are put aside while it is not running."""

    def __init__(self, stack: Stack[T], value: T) -> None:
        self._stack = stack
        self._values = (value, *stack.get())

    @contextmanager
    def resumed(self) -> Iterator[None]:
        token = self._stack.set(self._values)
        try:
            yield
        finally:
            self._values = self._stack.get()
            self._stack.reset(token)
