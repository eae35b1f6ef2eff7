"""Settings that hold for a block or a function, such as `no_grad`, in one thread or task."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeAlias, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

Stack: TypeAlias = ContextVar[tuple[T, ...]]
"""The values of a setting in the scopes that are open, innermost first."""


class Scope(Generic[T]):
    """A context, or a decorator, in which a setting has some value.

    It has no state of its own, so one scope may be entered many times and by many threads.
    A decorated generator has the value whenever it runs, and its caller never does.
    """

    def __init__(self, stack: Stack[T], value: T) -> None:
        self._stack, self._value = stack, value

    def __enter__(self) -> None:
        self._stack.set((self._value, *self._stack.get()))

    def __exit__(self, *exception: object) -> None:
        self._stack.set(self._stack.get()[1:])

    def __call__(self, function: F) -> F:
        def plain(*arguments: Any, **options: Any) -> Any:
            with self:
                result = function(*arguments, **options)
            if inspect.isgenerator(result):
                return self._generate(result)
            if inspect.isasyncgen(result):
                return self._generate_asynchronously(result)
            return result

        def generator(*arguments: Any, **options: Any) -> Generator[Any, Any, Any]:
            return (yield from plain(*arguments, **options))

        async def coroutine(*arguments: Any, **options: Any) -> Any:
            with self:
                return await function(*arguments, **options)

        wrapper: Callable[..., Any] = plain
        if inspect.isgeneratorfunction(function):
            wrapper = generator
        elif inspect.iscoroutinefunction(function):
            wrapper = coroutine
        return cast(F, functools.wraps(function)(wrapper))

    def _generate(self, steps: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        own = _Suspended(self._stack, self._value)
        resume: Callable[[Any], Any] = steps.send
        received = None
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
        self, steps: AsyncGenerator[Any, Any]
    ) -> AsyncGenerator[Any, Any]:
        own = _Suspended(self._stack, self._value)
        resume: Callable[[Any], Any] = steps.asend
        received = None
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
