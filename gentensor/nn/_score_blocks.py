"""Attention on real tensors, a block of scores at a time. Nothing here is on the tape.

A block is some queries, each with its whole row of keys, so the memory is linear in the length.
Going back, a block is computed again from each row's largest score and its sum. Those two are kept
apart, since beside a mask such as -1e30 the logarithm of the sum would be rounded away.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._engine import memory, moving, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._ops.contracting import tensor_cores
from gentensor._ops.reducing import reductions
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import Algebra, exp, fields_of, maximum
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.recall import remembered
from gentensor.algebras.protocol.vector_space import plain_vector
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.loops import (
    Nest,
    Shape,
    broadcast_nest,
    ceil_div,
    counters,
    round_up,
)
from gentensor.kernels.programs.primitives import Fold, Monoid
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.nodes import Node, constant, select
from gentensor.nn._score_terms import DRAWN_AT_ONCE, Terms, hidden_if_later, in_rows

HOST_BYTES, DEVICE_BYTES = 4 << 20, 64 << 20
"""The size of a block. Two fit the host's last cache, and a GPU needs more to keep it busy."""

LEAST_ROWS = 128
"""With fewer queries, a product would spend its time on packing the keys."""

_CAUSAL_STEPS = 16
"""Causal blocks have at most so many widths, as each width needs its own plans."""

_LEAST_SHARE = 4
"""On a GPU, launches would cost more than they save in a block under a quarter of the size."""

_LINE_BYTES = 64
_LONG_ROW = 256
"""From so many keys on, it repays a launch to keep a product's columns to whole vectors."""

_MARGIN, _SHRINKING = 2.0**16, 2.0**40
"""A column whose sum of sizes is within the margin of overflow is shrunk by this factor."""

_ALL = slice(None)


class Block(NamedTuple):
    """Some entries of the batch, some of their queries, and the keys that those may see."""

    batch: tuple[slice, ...]
    rows: slice
    keys: slice

    @property
    def place(self) -> tuple[slice, ...]:
        return *self.batch, self.rows, self.keys

    @property
    def shape(self) -> Shape:
        return tuple([own.stop - own.start for own in self.place])

    def of_queries(self, t: Tensor) -> Tensor:
        return memory.part(t, (*self.batch, self.rows))

    def of_keys(self, t: Tensor) -> Tensor:
        return memory.part(t, (*self.batch, self.keys))

    def of_scores(self, t: Tensor) -> Tensor:
        """The part of a tensor that broadcasts to the scores."""
        axes = zip(self.place, t.shape, strict=True)
        return memory.part(t, tuple([_ALL if size == 1 else own for own, size in axes]))


def _cuts(size: int, most: int, unit: int = 1) -> list[slice]:
    step = round_up(ceil_div(size, ceil_div(size, max(1, most))), unit)
    return [slice(start, min(size, start + step)) for start in range(0, size, step)]


@lru_cache(maxsize=64)
def _blocks(shape: Shape, is_causal: bool, most: int, least: int, least_rows: int) -> list[Block]:
    """Blocks of about `most` scores. Of those with the same batch, the first has the most keys.

    Causal blocks are cut lower, to skip the hidden scores, but not to under `least` scores.
    """
    *batch, length, sources = shape
    height = max(least_rows, most // sources)
    if is_causal:
        filling = least // (math.prod(batch) * sources)
        height = min(height, max(least_rows, filling, length // _CAUSAL_STEPS))
    rows = _cuts(length, height, min(16, least_rows))
    room, groups = most // (rows[0].stop * sources), list[list[slice]]()
    for size in reversed(batch):
        groups.insert(0, _cuts(size, room))
        room //= size
    unit = rows[0].stop * ceil_div(len(rows), _CAUSAL_STEPS)
    return [
        Block(own, cut, slice(0, min(sources, round_up(cut.stop, unit)) if is_causal else sources))
        for own in itertools.product(*groups)
        for cut in reversed(rows)
    ]


@lru_cache(maxsize=1024)
def _product_nest(left: Shape, result: Shape, form: str) -> Nest:
    """`form` names the last two axes of the two factors. The result's are i and j."""
    *batch, i, k, j = counters(len(result) + 1)
    named = {"i": i, "j": j, "k": k}
    accesses = [(*batch, *[named[x] for x in axes]) for axes in (*form.split(","), "ij")]
    return Nest((*result[:-1], left[form.index("k") - 2], result[-1]), tuple(accesses))


_real_product = lru_cache(maxsize=64)(recipes.real_product)
_plain_fold = lru_cache(maxsize=64)(Fold.of)


def _multiply(form: str, a: Tensor, b: Tensor, result: Tensor) -> Tensor:
    program = tensor_cores.for_floats(_real_product(result._layout.scalar), result._device)
    submit(Call(program, _product_nest(a.shape, result.shape, form), (a, b), (result,)))
    return result


def _write(function: Callable[..., object], inputs: Sequence[Tensor], *outputs: Tensor) -> Tensor:
    maps.run_into(tracing.trace_once(function, tuple([t._layout for t in inputs])), inputs, outputs)
    return outputs[0]


def _shift(largest: Node) -> Node:
    """If a query sees no key, its scores and their largest are all -inf."""
    return select(largest == -math.inf, 0, largest)


def _power(score: Node, largest: Node) -> object:
    return exp(score - _shift(largest))


def _is_huge(bound: Node) -> Node:
    """Whether a sum of a column of values could overflow, before its division by the row's sum."""
    return ~(bound * _MARGIN < math.inf)


def _shrunk(value: Node, bound: Node) -> Node:
    return select(_is_huge(bound), value * (1 / _SHRINKING), value)


def _averaged(mixed: Node, total: Node, bound: Node) -> Node:
    mean = select(total == 0, 0, mixed / total)
    return select(_is_huge(bound), mean * _SHRINKING, mean)


def _row(largest: Node, total: Node, mean: Node) -> object:
    """What the backward pass needs of a row. As one element, it is one operand of a map."""
    return plain_vector(3)(_shift(largest), select(total == 0, 0, 1 / total), mean)


def _back(score: Node, by_weight: Node, row: Algebra[Node]) -> tuple[Node, Node]:
    """The weight, and the gradient of its score."""
    shift, inverse, mean = fields_of(row)
    weight = exp(score - shift) * inverse
    return weight, (by_weight - mean) * weight


def _dropped_back(
    score: Node, by_weight: Node, row: Algebra[Node], factor: Node
) -> tuple[object, object]:
    weight, by_score = _back(score, by_weight * factor, row)
    return factor * weight, by_score


@remembered
def _largest(real: Layout) -> Monoid:
    start = graphs.trace(lambda: [[constant(-math.inf, real.scalar)]])
    return Monoid(tracing.trace_once(maximum, (real, real)).graph, start, True, True)


def _fold(monoid: Monoid, scores: Tensor, result: Tensor) -> Tensor:
    nest = broadcast_nest(scores.shape, scores.shape, result.shape)
    submit(Call(_plain_fold(monoid), nest, (scores,), (result,)))
    return result


def _sums(function: Callable[..., object], inputs: list[Tensor], axis: int) -> Tensor:
    term = tracing.trace_once(function, tuple([t._layout for t in inputs]))
    addition = recipes.real_addition(term.outputs[0].slot)
    return reductions.fold_terms(term, inputs, (inputs[0].ndim + axis,), addition, keepdims=True)


class Rows(NamedTuple):
    """For each query, its largest score and the sum of its powers."""

    largest: Tensor
    total: Tensor


class Sweep:
    """One pass over the blocks. The operands have the same batch, and no axis of size 0.

    If `joins_heads`, the last axis of the batch lies inside the rows in the memory of each result,
    so that putting the heads side by side again is only a view.
    """

    def __init__(
        self, query: Tensor, key: Tensor, value: Tensor, terms: Terms, joins_heads: bool
    ) -> None:
        self._query, self._key, self._value, self._terms = query, key, value, terms
        self._real, self._device, self._joins_heads = query._layout, query._device, joins_heads
        self._shape = *query.shape[:-1], key.shape[-2]
        most = (HOST_BYTES if self._device.is_host else DEVICE_BYTES) // self._real.slot.nbytes
        least = 0 if self._device.is_host else most // _LEAST_SHARE
        self._blocks = _blocks(self._shape, terms.is_causal, most, least, LEAST_ROWS)
        self._line = _LINE_BYTES // self._real.slot.nbytes
        self._spaces: dict[str, Tensor] = {}
        self._views: dict[tuple[str, Shape], Tensor] = {}
        self._scaled = self._scale(query, self._empty(query.shape))

    def _empty(self, shape: Shape) -> Tensor:
        return memory.empty(shape, self._real, self._device)

    def _unset_result(self, shape: Shape) -> Tensor:
        if not self._joins_heads:
            return self._empty(shape)
        *batch, heads, length, width = shape
        return self._empty((*batch, length, heads, width)).swapaxes(-3, -2).detach()

    def _scale(self, t: Tensor, result: Tensor) -> Tensor:
        scaling, scale = self._terms.scaling(self._query)
        maps.run_into(scaling, [t, scale], [result])
        return result

    def _space(self, name: str, shape: Shape, layout: Layout, pitch: int | None = None) -> Tensor:
        """Memory that each block uses again, to keep it in the cache. Rows are `pitch` apart."""
        if (name, shape) not in self._views:
            padded = *shape[:-1], pitch or shape[-1]
            size, space = math.prod(padded), self._spaces.get(name)
            if space is None or space.size < size:
                space = self._spaces[name] = memory.empty((size,), layout, self._device)
            rows = views.reshape(memory.part(space, (slice(size),)), padded)
            self._views[name, shape] = memory.part(rows, (..., slice(shape[-1])))
        return self._views[name, shape]

    def _dots(self, name: str, block: Block, for_queries: Tensor, for_keys: Tensor) -> Tensor:
        """A dot product for each score. Long rows are an odd number of cache lines apart."""
        left, right, keys = block.of_queries(for_queries), block.of_keys(for_keys), block.keys.stop
        is_long = keys >= _LONG_ROW and self._device.is_host
        pitch = (ceil_div(keys, self._line) | 1) * self._line if is_long else keys
        result = self._space(name, block.shape, self._real, pitch)
        whole = keys - keys % self._line if is_long else keys
        if whole == keys:
            return _multiply("ik,jk", left, right, result)
        for own in (slice(whole), slice(whole, keys)):
            columns = memory.part(result, (..., own))
            _multiply("ik,jk", left, memory.part(right, (..., own, _ALL)), columns)
        return result

    def _scores(self, block: Block) -> Tensor:
        """With their masks. Both passes must get the very same bits."""
        scores = self._dots("scores", block, self._scaled, self._key)
        for mask in self._terms.masks:
            _write(mask.apply, [scores, block.of_scores(mask.values)], scores)
        if self._terms.is_causal and block.rows.start + 1 < block.keys.stop:
            near = memory.part(scores, (..., slice(block.rows.start, None)))
            distances = ranges.from_diagonal(near.shape[-2:], 0, self._device)
            _write(hidden_if_later, [near, distances], near)
        return scores

    def _factors(self, block: Block) -> list[Tensor]:
        """What dropout multiplies the weights by, if there is any."""
        if (dropout := self._terms.dropout) is None:
            return []
        keys = slice(ceil_div(block.keys.stop, DRAWN_AT_ONCE))
        places = memory.part(dropout.places(self._shape), (*block.batch, block.rows, keys))
        traced, operands = dropout.kernel(places, self._real)
        factors = self._space("factors", places.shape, traced.outputs[0])
        maps.run_into(traced, operands, [factors])
        return [in_rows(factors, block.keys.stop)]

    def forward(self) -> tuple[Tensor, Rows]:
        result = self._unset_result((*self._shape[:-1], self._value.shape[-1]))
        rows = Rows(*[self._empty((*self._shape[:-1], 1)) for _ in Rows._fields])
        bounds = _sums(operator.abs, [self._value], -2)
        values = _write(_shrunk, [self._value, bounds], self._empty(self._value.shape))
        for block in self._blocks:
            scores = self._scores(block)
            largest = _fold(_largest(self._real), scores, block.of_queries(rows.largest))
            powers = _write(_power, [scores, largest], scores)
            _fold(recipes.real_addition(self._real.slot), powers, block.of_queries(rows.total))
            for factors in self._factors(block):
                _write(operator.mul, [powers, factors], powers)
            _multiply("ik,kj", powers, block.of_keys(values), block.of_queries(result))
        return _write(_averaged, [result, rows.total, bounds], result), rows

    def _add_for_keys(self, block: Block, scores: Tensor, factor: Tensor, total: Tensor) -> None:
        own, rows = block.of_keys(total), block.of_queries(factor)
        if block.rows.stop < self._shape[-2]:
            part = _multiply("ki,kj", scores, rows, self._space("keys", own.shape, self._real))
            _write(operator.add, [own, part], own)
            return
        _multiply("ki,kj", scores, rows, own)
        if block.keys.stop < self._shape[-1]:
            moving.clear(memory.part(total, (*block.batch, slice(block.keys.stop, None))))

    def backward(
        self, result: Tensor, rows: Rows, cotangent: Tensor, wanted: Sequence[bool]
    ) -> list[Tensor | None]:
        """The gradients that are wanted, of the query, the key, the value and each mask."""
        by_query, by_key, by_value = (
            self._unset_result(t.shape) if is_wanted else None
            for t, is_wanted in zip((self._query, self._key, self._value), wanted, strict=False)
        )
        by_masks = [
            moving.real_zeros(mask.values.shape, self._real, self._device) if is_wanted else None
            for mask, is_wanted in zip(self._terms.masks, wanted[3:], strict=True)
        ]
        joined = maps.of_tensors(_row, *rows, _sums(operator.mul, [cotangent, result], -1))
        for block in self._blocks:
            scores, factors = self._scores(block), self._factors(block)
            by_scores = self._dots("gradients", block, cotangent, self._value)
            operands = [scores, by_scores, block.of_queries(joined), *factors]
            weights = _write(_dropped_back if factors else _back, operands, scores, by_scores)
            if by_value is not None:
                self._add_for_keys(block, weights, cotangent, by_value)
            if by_key is not None:
                self._add_for_keys(block, by_scores, self._scaled, by_key)
            if by_query is not None:
                _multiply("ik,kj", by_scores, block.of_keys(self._key), block.of_queries(by_query))
            for own in (block.of_scores(t) for t in by_masks if t is not None):
                _write(operator.add, [own, reductions.sum_to(by_scores, own.shape)], own)
        if by_query is not None:
            self._scale(by_query, by_query)
        return [by_query, by_key, by_value, *by_masks]
