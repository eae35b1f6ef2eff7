"""Programs for an algebra of two elements, which take them 32 at a time as the bits of a word."""

from __future__ import annotations

import operator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.primitives import Contract, Fold, Monoid
from gentensor.kernels.scalar.graph import Graph, Slot, componentwise, identity, trace
from gentensor.kernels.scalar.nodes import Node, cast, select
from gentensor.kernels.scalar.scalars import BOOL, plain

WORD = Slot(plain(np.uint32), 1)
WORD_BITS = 32


class Pair(NamedTuple):
    """A zero and a one whose product is `and`, and whose sum is `or` or an exclusive `or`.

    `zero` and `one` are constant graphs, and `is_one` tests an element.
    """

    zero: Graph
    one: Graph
    is_one: Graph
    is_exclusive: bool

    def element(self, is_one: Node) -> list[Node]:
        return [select(is_one, *self.one()[0], *self.zero()[0])]


@lru_cache(maxsize=64)
def packing(pair: Pair) -> Fold:
    """Shifts elements into a word, so that the last is its lowest bit."""
    bit = trace(lambda x: [[cast(pair.is_one(x)[0][0], WORD.type)]], *pair.is_one.inputs)
    shift_in = componentwise(lambda word, new: word << 1 | new, WORD)
    start = recipes.real_addition(WORD).start
    return Fold(bit, Monoid(shift_in, start, associative=False, commutative=False))


@lru_cache(maxsize=2)
def on_words(is_exclusive: bool) -> Contract:
    """A sum of products in each bit by itself."""
    add = componentwise(operator.xor if is_exclusive else operator.or_, WORD)
    monoid = recipes.real_addition(WORD)._replace(combine=add)
    return recipes.from_product(componentwise(operator.and_, WORD), monoid)


@lru_cache(maxsize=64)
def along_bits(pair: Pair) -> Contract:
    """A sum of products over the bits of words too, which gives an element."""

    def total(word: Node) -> Node:
        if pair.is_exclusive:
            for distance in (16, 8, 4, 2, 1):
                word = word ^ word >> distance
            word = word & 1
        return cast(word, BOOL)

    def add(a: list[Node], b: list[Node]) -> list[list[Node]]:
        first, second = pair.is_one(a)[0][0], pair.is_one(b)[0][0]
        return [pair.element(first ^ second if pair.is_exclusive else first | second)]

    words, (element,) = on_words(pair.is_exclusive), pair.zero.outputs
    finish = trace(lambda word: [pair.element(total(*word))], WORD)
    return Contract(
        pack_left=identity(WORD),
        pack_right=identity(WORD),
        terms=words.terms,
        step=words.step,
        partial=words.monoid,
        finish=finish,
        monoid=Monoid(trace(add, element, element), pair.zero, associative=True, commutative=True),
        product=trace(lambda a, b: finish(*words.product(a, b)), WORD, WORD),
    )
