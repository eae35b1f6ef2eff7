"""Elimination over exact division rings of machine integers: on elements, or on bits for two."""

from __future__ import annotations

import math
import operator
from functools import lru_cache
from typing import NamedTuple

from gentensor._core.tensor import Tensor
from gentensor._data import filling, maps, views
from gentensor._engine import door, memory, moving, tracing
from gentensor._ops.contracting import products
from gentensor._ops.contracting.packed import WORDS, packed
from gentensor._ops.contracting.passes import run_passes
from gentensor._ops.contracting.patterns import LEFT, RESULT, RIGHT
from gentensor._ops.contracting.two_elements import are_all, two_elements_under
from gentensor.algebras.protocol import inverse, where
from gentensor.algebras.protocol.nesting import Layout
from gentensor.algebras.protocol.numeric import is_nonzero
from gentensor.algebras.protocol.values import Condition, Value
from gentensor.kernels.programs import bits
from gentensor.kernels.programs.bits import WORD, WORD_BITS, Pair
from gentensor.kernels.programs.primitives import INDEX
from gentensor.kernels.scalar.checks import without_checks
from gentensor.kernels.scalar.graph import identity, trace
from gentensor.kernels.scalar.nodes import Node, cast
from gentensor.linalg._divisors import check_pivots
from gentensor.linalg._matrices import Method, method_for
from gentensor.linalg._panels import MOST_ROWS, Arithmetic, Matrices, eliminate, in_order


class Echelon(NamedTuple):
    """A form, the order in which it took the rows, whether that is odd, and the pivots' count."""

    matrix: Tensor
    order: Tensor
    odd: Tensor
    rank: Tensor


def _minus_inverse(x: Value) -> Value:
    can_divide: Condition = is_nonzero(x)
    return -inverse(where(can_divide, x, x**0))


def _arithmetic_of(layout: Layout) -> Arithmetic | None:
    """None if a sum or a product may raise, which in a matrix product it cannot.

    An inverse loses its checks here. They run afterwards, on all the pivots at once.
    """
    test, divide = (tracing.trace_once(f, (layout,)) for f in (is_nonzero, _minus_inverse))
    times, plus = (tracing.trace_once(f, (layout,) * 2) for f in (operator.mul, operator.add))
    if test.checks or times.checks or plus.checks:
        return None
    zero = trace(lambda: [layout.identity("zero")])
    return Arithmetic(zero, test.graph, without_checks(divide.graph), times.graph, plus.graph)


class _Elements(Matrices):
    def __init__(self, a: Tensor, arithmetic: Arithmetic) -> None:
        self.stored, self.columns = moving.copied(a, a._device), a.shape[-1]
        self.arithmetic = arithmetic

    def load(self, panel: Tensor, start: int) -> None:
        moving.copy_into(panel, self.stored[..., start : start + panel.shape[1]].mT)

    def rest(self, start: int) -> Tensor:
        return self.stored[..., start:]

    def add_product(self, target: Tensor, factors: Tensor, rows: Tensor) -> None:
        add = tracing.trace_once(operator.add, (target._layout,) * 2)
        maps.run_into(add, [target, products.matmul(factors, rows)], [target])


def _spread(word: Node, bit: Node) -> Node:
    """One bit of a word, in all the bits."""
    return -(word >> cast(bit, WORD.type) & 1)


class _Bits(Matrices):
    """A row is stored as words, and a panel is one of them. An entry of a panel fills a word."""

    def __init__(self, a: Tensor, pair: Pair) -> None:
        self.stored, self.columns = moving.copied(packed(a, 2, pair), a._device), a.shape[-1]
        self._program = bits.on_words(is_exclusive=True)
        self.arithmetic = Arithmetic(
            zero=self._program.monoid.start,
            is_nonzero=trace(lambda x: [[x[0] != 0]], WORD),
            minus_inverse=identity(WORD),
            product=self._program.product,
            sum=self._program.monoid.combine,
        )

    def load(self, panel: Tensor, start: int) -> None:
        word = self.stored[:, None, :, start // WORD_BITS]
        bit = memory.counter((panel.shape[1], 1), (1, 0), panel._device)
        maps.run_into(tracing.trace_once(_spread, (WORDS, memory.INDICES)), [word, bit], [panel])

    def rest(self, start: int) -> Tensor:
        return self.stored[..., start // WORD_BITS :]

    def add_product(self, target: Tensor, factors: Tensor, rows: Tensor) -> None:
        pattern = products.matmul_pattern(factors.shape, rows.shape)
        inputs = [(LEFT, factors), (RIGHT, rows)]
        product = run_passes(self._program, pattern, inputs, RESULT, WORDS, exact=True)
        maps.run_into(tracing.trace_once(operator.xor, (WORDS,) * 2), [target, product], [target])


@lru_cache(maxsize=64)
def _unpacking(pair: Pair, layout: Layout) -> tracing.Traced:
    graph = trace(lambda word, bit: [pair.element(_spread(*word, *bit) != 0)], WORD, INDEX)
    return tracing.of_graph("unpack", graph, (WORDS, memory.INDICES), layout)


def _unpacked(words: Tensor, pair: Pair, like: Tensor) -> Tensor:
    result = memory.empty(like.shape, like._layout, like._device)
    full, rest = divmod(like.shape[-1], WORD_BITS)
    for first, count, size in ((0, full, WORD_BITS), (full, 1, rest)):
        if count and size:
            columns = result[..., first * WORD_BITS :][..., : count * size]
            target = views.reshape(columns, (*like.shape[:-1], count, size))
            bit = memory.counter((size,), (1,), like._device)
            sources = [words[..., first : first + count, None], bit]
            maps.run_into(_unpacking(pair, like._layout), sources, [target])
    return result


def _suits_panels(a: Tensor) -> bool:
    is_exact = method_for(a._layout) is Method.FIRST_PIVOT and not a._layout.scalar.objects
    return is_exact and a.size > 0 and a.shape[-2] <= MOST_ROWS


def bits_of(a: Tensor) -> Pair | None:
    """The two elements of some matrices, if those are a field and are all that they hold."""
    if not _suits_panels(a):
        return None
    found = two_elements_under(tracing.trace_product(None, a._layout, a._layout))
    return found.pair if found and found.pair.is_exclusive and are_all(found, a) else None


def exact_echelon(a: Tensor, *, ones: bool = False, reduced: bool = False) -> Echelon | None:
    """The form with the first pivots that are not zero, or None if panels do not suit a."""
    if not _suits_panels(a):
        return None
    batch, device = a.shape[:-2], a._device
    stack = views.reshape(a, (math.prod(batch), *a.shape[-2:]))
    if pair := bits_of(a):
        matrices: Matrices = _Bits(stack, pair)
        leading = moving.real_zeros(stack.shape[:2], WORDS, device)
        order, rank, swaps = eliminate(matrices, leading, reduced)
        form = _unpacked(in_order(matrices.stored, order), pair, stack)
    elif arithmetic := _arithmetic_of(a._layout):
        matrices = _Elements(stack, arithmetic)
        leading = filling.ones(stack.shape[:2], a.algebra, device=device)
        order, rank, swaps = eliminate(matrices, leading, reduced)
        check_pivots("elimination", leading)
        scaled = inverse(leading)[..., None] * matrices.stored if ones else matrices.stored
        form = in_order(scaled, order)
    else:
        return None
    door.check(device)
    odd = (swaps % 2 == 1).reshape(batch)
    return Echelon(form.reshape(a.shape), order.reshape(a.shape[:-1]), odd, rank.reshape(batch))
