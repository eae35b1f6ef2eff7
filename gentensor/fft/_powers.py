"""A root of unity, and tables of its powers."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate, chain, repeat
from typing import Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from gentensor._core.tensor import Tensor
from gentensor._data import conversion
from gentensor._engine import lasting, memory
from gentensor.algebras.primes import prime_factors
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import FLOAT64

T = TypeVar("T")
Exponents: TypeAlias = NDArray[np.int64]

_MOST_ON_THE_HOST = 256
"""Up to this order, Python works out every power. Beyond it, each is a product of two of those."""


def by_squaring(x: T, n: int, combine: Callable[[T, T], T]) -> T:
    """n copies of x, at least one, combined."""
    result = x
    for bit in f"{n:b}"[1:]:
        result = combine(result, result)
        result = combine(result, x) if bit == "1" else result
    return result


def vanishing_sums(
    root: T, n: int, one: T, plus: Callable[[T, T], T], times: Callable[[T, T], T]
) -> list[T]:
    """For each prime p in n, the sum of the first p powers of `root ** (n / p)`.

    The root is principal if they are all 0. A transform is fast, and has an inverse, only then.
    """

    def joined(first: tuple[T, T], second: tuple[T, T]) -> tuple[T, T]:
        """Each is the sum of some first powers, and the next power."""
        return plus(first[0], times(first[1], second[0])), times(first[1], second[1])

    starts = {p: (one, by_squaring(root, n // p, times)) for p in prime_factors(n)}
    return [by_squaring(start, p, joined)[0] for p, start in starts.items()]


@dataclass(frozen=True, eq=False)
class Cycle(Generic[T]):
    """The powers of a root of unity, in arithmetic on the host that is exact, or as good as exact.

    `element` turns one into something that `layout` can store.
    """

    layout: Layout
    order: int
    generator: T
    one: T
    times: Callable[[T, T], T]
    element: Callable[[T], object]

    def power(self, exponent: int) -> T:
        exponent %= self.order
        return by_squaring(self.generator, exponent, self.times) if exponent else self.one

    def stored(self, step: int, count: int, layout: Layout) -> HostArray:
        """The first powers of `generator ** step`, each rounded once."""
        powers = accumulate(repeat(self.power(step), count - 1), self.times, initial=self.one)
        scalars = chain.from_iterable(layout.encode(self.element(x)) for x in powers)
        return np.fromiter(scalars, layout.scalar.dtype).reshape(count, -1)


class Root(NamedTuple):
    """The generator of a cycle to the power `step`."""

    cycle: Cycle  # type: ignore[type-arg]
    step: int = 1

    @property
    def order(self) -> int:
        return self.cycle.order // math.gcd(self.step, self.cycle.order)

    def to_the(self, exponent: int) -> Root:
        return Root(self.cycle, self.step * exponent % self.cycle.order)

    def of_order(self, order: int) -> Root:
        return self.to_the(self.order // order)

    def powers(self, device: Device) -> Tensor:
        """All of them, from the 0th on."""
        return self.table(device, np.arange, self.order)

    def table(self, device: Device, exponents: Callable[..., Exponents], *sizes: int) -> Tensor:
        """The root to each of `exponents(*sizes)`. Nothing may write to it."""
        return lasting.table(device, _powers, self, exponents, *sizes)


def _powers(root: Root, exponents: Callable[..., Exponents], *sizes: int) -> Tensor:
    (cycle, step), order, layout = root, root.order, root.cycle.layout
    wanted = exponents(*sizes) % order
    if order <= _MOST_ON_THE_HOST:
        return memory.on_host(cycle.stored(step, order, layout)[wanted], layout)
    is_narrow = layout.scalar.epsilon > FLOAT64.epsilon
    wide, base = layout.over(FLOAT64) if is_narrow else layout, _base(order)
    high = memory.on_host(cycle.stored(step * base, order // base + 1, wide)[wanted // base], wide)
    low = memory.on_host(cycle.stored(step, base, wide)[wanted % base], wide)
    return conversion.convert(high * low, layout)


def _base(order: int) -> int:
    """About the square root. If it divides a quarter turn, then -1 and i come out exact."""
    quarter, most = order // math.gcd(order, 4), math.isqrt(order)
    return next((n for n in range(most, most // 4, -1) if quarter % n == 0), most)
