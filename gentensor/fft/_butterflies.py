"""The generated transform, for lengths with small factors: Stockham's passes, each one map.

Before a pass, a row holds `left` transforms of length `done`, of the subsequences `x[j::left]`. The
pass joins them `radix` at a time. Its inputs and outputs are strided views of two arrays, so one
kernel serves every pass of every length, and the result needs no reordering.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, reduce
from typing import NamedTuple

from gentensor._core import tape
from gentensor._core.tensor import Tensor
from gentensor._data import views
from gentensor._engine import memory, tracing
from gentensor._engine.calls import Part, Parts, Series
from gentensor._engine.door import submit
from gentensor._engine.tracing import Traced
from gentensor.algebras.protocol.values import Value
from gentensor.fft._powers import Root
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.programs.loops import Access, Index, Nest, Shape, counters

PRIMES = (2, 3, 5, 7)
"""The factors that may have a butterfly."""

_LEAST_RUN = 32
"""With fewer adjacent points than this, a map spends more on its outer loops than on the work."""

_POWERS, _SOURCE, _RESULT, _SPARE, _CONSTANTS = range(5)
"""The numbers of the tensors. Those of each radix's constants come last."""


def on_the_right(x: Value, factor: Value) -> Value:
    return x * factor


def on_the_left(x: Value, factor: Value) -> Value:
    return factor * x


Action = Callable[[Value, Value], Value]
"""How a power of the root multiplies an element."""


@cache
def _butterfly(radix: int, times: Action) -> Callable[..., tuple[Value, ...]]:
    def fft(*operands: Value) -> tuple[Value, ...]:
        """Of `radix` elements, then a twiddle for each but the first, and then `_constants`."""
        first, rest, twiddles = operands[0], operands[1:radix], operands[radix : 2 * radix - 1]
        x = [first, *map(times, rest, twiddles)]
        constants = dict(zip(_constants(radix), operands[2 * radix - 1 :], strict=True))
        if radix == 2:
            return x[0] + x[1], x[0] - x[1]
        if radix == 4:
            even, odd = x[0] + x[2], x[1] + x[3]
            gap, turned = x[0] - x[2], times(x[1] - x[3], constants[1])
            return even + odd, gap + turned, even - odd, gap - turned
        others = (
            reduce(operator.add, (times(x[s], constants[s * q % radix]) for s in range(1, radix)))
            for q in range(1, radix)
        )
        return reduce(operator.add, x), *(x[0] + total for total in others)

    return fft


def _constants(radix: int) -> range:
    """The powers of the root of order `radix` that a butterfly multiplies by."""
    return range(1, {2: 1, 4: 2}.get(radix, radix))


def radices_of(n: int) -> list[int]:
    found = []
    for radix in (*PRIMES[:0:-1], 4, 2):
        while n % radix == 0:
            found.append(radix)
            n //= radix
    assert n == 1
    return found


class _Pass(NamedTuple):
    """The loops, and where a butterfly's operands lie. A factor is a tensor's number and access."""

    sizes: Shape
    sources: list[Access]
    factors: list[tuple[int, Access]]
    results: list[Access]


def _passes(rows: int, n: int) -> list[_Pass]:
    """Points are adjacent along j at first. When too few are left, they turn to lie along k."""
    radices, found = radices_of(n), []
    done, left, has_turned = 1, n, False
    for radix in radices:
        left //= radix
        turns = left < min(_LEAST_RUN, done)
        row, outer, j, k = counters(4)
        if has_turned:
            sizes = rows, 1, left, done
        elif turns:  # It goes through k in tiles, as it reads across the rows of a matrix.
            tile = max(size for size in range(1, 2 * _LEAST_RUN + 1) if done % size == 0)
            sizes, k = (rows, done // tile, left, tile), outer * tile + k
        else:
            sizes, j, k = (rows, 1, done, left), k, j
        sources, results = [], []
        for s in range(radix):
            old_j, new_k = j + s * left, k + s * done
            sources.append((row, old_j * done + k if has_turned else k * (radix * left) + old_j))
            results.append((row, j * (radix * done) + new_k if turns else new_k * left + j))
        constants = _CONSTANTS + sorted(set(radices)).index(radix)
        factors: list[tuple[int, Access]] = [(_POWERS, (k * (s * left),)) for s in range(1, radix)]
        factors += [(constants, (Index(s),)) for s in _constants(radix)]
        found.append(_Pass(sizes, [*sources], factors, [*results]))
        done, has_turned = done * radix, turns
    return found


def _part(step: _Pass, traced: Traced, source: int, target: int, is_transposed: bool) -> Part:
    """A pass is linear, so its transpose is its butterfly's gradient, with the views swapped."""
    radix, inputs = len(step.sources), [*((source, x) for x in step.sources), *step.factors]
    outputs = step.results
    if is_transposed:
        wanted = tuple(n < radix for n in range(len(inputs)))
        how = tracing.pullback(traced, wanted, (True,) * radix)
        if how.traced is None or how.copies or any(n < radix for n in how.operands):
            raise AlgebraError(
                f"a transform of {traced.inputs[0]} is not linear in its components, and has no "
                "gradient"
            )
        known = [*inputs, *((source, x) for x in step.results)]
        traced, inputs, outputs = how.traced, [known[n] for n in how.reads], step.sources
    nest = Nest(step.sizes, (*(access for _, access in inputs), *outputs))
    return Part(traced.program, nest, [n for n, _ in inputs], [target] * radix, traced.checks)


@lru_cache(maxsize=256)
def _parts(rows: int, n: int, butterflies: tuple[Traced, ...], is_transposed: bool) -> Parts:
    by_radix = {len(traced.outputs): traced for traced in butterflies}
    passes, parts, source = _passes(rows, n), [], _SOURCE
    for number, step in enumerate(passes[::-1] if is_transposed else passes):
        target = _RESULT if (len(passes) - number) % 2 else _SPARE
        parts.append(_part(step, by_radix[len(step.sources)], source, target, is_transposed))
        source = target
    return Parts(parts)


@dataclass(frozen=True)
class _Transform:
    """Of the rows of a matrix. Its gradient is its transpose, and the other way round."""

    butterflies: tuple[Traced, ...]
    tables: Sequence[Tensor]

    def __call__(self, t: Tensor, is_transposed: bool = False) -> Tensor:
        parts = _parts(*t.shape, self.butterflies, is_transposed)
        result = memory.empty(t.shape, t._layout, t._device)
        spare = memory.empty(t.shape, t._layout, t._device) if len(parts) > 1 else result
        submit(Series(parts, [self.tables[0], t, result, spare, *self.tables[1:]]))
        if tape.wanted([t]):
            tape.record("fft", [t], [result], tape.Custom(lambda g: [self(g, not is_transposed)]))
        return result


def transformed(t: Tensor, root: Root, times: Action = on_the_right) -> Tensor:
    """Along the last axis, whose length is the root's order, and has no factors but `PRIMES`."""
    n, layout, factors = t.shape[-1], t._layout, root.cycle.layout
    if n == 1:
        return t.copy()
    butterflies, tables = [], [root.powers(t._device)]
    for radix in sorted(set(radices_of(n))):
        kinds = (layout,) * radix + (factors,) * (radix - 1 + len(_constants(radix)))
        butterflies.append(tracing.trace_once(_butterfly(radix, times), kinds))
        tables.append(root.of_order(radix).powers(t._device))
        if set(butterflies[-1].outputs) != {layout}:
            raise AlgebraError(f"a product of {layout} and its root of unity must be a {layout}")
    result = _Transform(tuple(butterflies), tables)(views.reshape(t, (-1, n)))
    return views.reshape(result, t.shape)
