"""Searches of a graph from a frontier, which pass labels along its edges until none changes."""

from __future__ import annotations

import math
import operator
from functools import lru_cache, partial, reduce

from gentensor._core.tensor import Tensor
from gentensor._data import maps, views
from gentensor._data.filling import full, zeros
from gentensor._engine import memory, moving, routines, tracing
from gentensor._engine.calls import Call
from gentensor._engine.door import submit
from gentensor._ops.grouping.groupings import picked
from gentensor._ops.grouping.segments import added_by
from gentensor._ops.reducing.addition import Kind, addition_of
from gentensor._ops.shaping import gathering
from gentensor._ops.shaping.bounds import NOWHERE
from gentensor.algebras.protocol.families import components_of, map_components
from gentensor.algebras.protocol.selection import where
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.programs.loops import Index, Nest, counters
from gentensor.kernels.programs.primitives import Relaxation
from gentensor.kernels.scalar.nodes import Node, select
from gentensor.sparse import _patterns
from gentensor.sparse._arithmetic import MOST_TERMS, Entries


def differs(a: Value, b: Value) -> Node:
    """`a != b`, except that NaN equals NaN, so that it can settle."""
    pairs = zip(components_of(a), components_of(b), strict=True)
    found: Node = reduce(operator.or_, ((x != y) & ((x == x) | (y == y)) for x, y in pairs))
    return found


def worsened(x: Value) -> Value:
    """A neighbour of x that a sum with x would drop, so that no rounding has made it too good."""

    def moved(sign: int, number: Node) -> Node:
        return select(abs(number) < math.inf, number + number * sign * number.type.epsilon, number)

    up, down = (map_components(partial(moved, sign), x) for sign in (1, -1))
    found: Value = where(differs(up + down, up), up, down)
    return found


def _cautious_product(source: Value, weight: Value) -> Value:
    return worsened(source * worsened(weight))


def _offered(label: Value, offer: Value) -> tuple[Value, Node]:
    new = label + offer
    return new, differs(new, label)


def _relaxed(label: Value, source: Value, weight: Value) -> tuple[Value, Node]:
    return _offered(label, source * weight)


def _cautiously_relaxed(label: Value, source: Value, weight: Value) -> tuple[Value, Node]:
    return _offered(label, _cautious_product(source, weight))


def _is_behind(label: Value, other: Value) -> Node:
    found: Node = differs(label, other) & ~differs(other + label, other)
    return found


def is_gain(weight: Value) -> Node:
    """Whether it makes a path better, as a negative length does."""
    one = weight**0
    return differs(one + weight, one)


@lru_cache(maxsize=64)
def _nest(searches: int) -> Nest:
    (search,) = counters(1)
    return Nest((searches,), (*[(Index(),)] * 3, *[(Index(), search)] * 4, (search,)))


class Search:
    """One search for each row of `labels`, which begins at the nodes whose labels are not zero.

    An edge is known by its rank, once the entries are sorted by row. The `parents` have for each
    node the last edge that changed its label. A search that `is_cautious` rounds each product
    for the worse, so that going round a cycle of length 0 never gains.
    """

    def __init__(self, graph: Entries, first: Tensor, *, is_cautious: bool = False) -> None:
        pattern, device, layout = graph.pattern, first._device, first._layout
        self.is_cautious = is_cautious
        self.chooses_floats = (
            layout.scalar.is_float
            and layout.width == 1
            and addition_of(layout).kind is Kind.SELECTIVE
        )
        """Whether each label is one float, which is that of one path."""
        rows = pattern.rows
        self.starts, self.weights = rows.starts, picked(graph.values, rows.order)
        self.sources, self.targets = map(rows.labels_by_rank, (rows, pattern.columns))
        self.may_gain = bool(maps.of_tensors(is_gain, self.weights).any())
        self.labels = first.detach().forward()
        self.waiting = maps.of_tensors(
            differs, self.labels, zeros((), first.algebra, device=device)
        )
        self.parents = full(first.shape, NOWHERE, device=device)

    def advance(self) -> int:
        """Do one or more rounds, and give their number."""
        if self.labels._device.has_queues and not self.labels._layout.scalar.objects:
            return self._by_queue()
        block = max(1, MOST_TERMS // len(self.weights))
        for start in range(0, len(self.labels), block):
            self._one_round(slice(start, start + block))
        return 1

    def _by_queue(self) -> int:
        labels, device = self.labels, self.labels._device
        relaxed = _cautiously_relaxed if self.is_cautious else _relaxed
        step = tracing.trace_once(relaxed, (labels._layout,) * 3)
        is_behind = tracing.trace_once(_is_behind, (labels._layout,) * 2)
        program = Relaxation(step.graph, None if self.may_gain else is_behind.graph)
        queue = memory.empty(labels.shape, memory.INDICES, device)
        rounds = memory.empty(labels.shape[:1], memory.INDICES, device)
        inputs = self.starts, self.targets, self.weights
        outputs = labels.T, self.waiting.T, self.parents.T, queue.T, rounds
        submit(Call(program, _nest(len(labels)), inputs, outputs))
        return int(rounds.max())

    def _one_round(self, searches: slice) -> None:
        """All the edges that leave the frontier at once, as a sparse product."""
        labels, waiting, parents = (
            views.reshape(t[searches], -1) for t in (self.labels, self.waiting, self.parents)
        )
        (frontier,) = routines.nonzero(waiting)
        nodes = frontier % self.labels.shape[1]
        edges, owners = _patterns.spread(picked(self.starts, nodes), picked(self.starts[1:], nodes))
        places = picked(frontier - nodes, owners) + picked(self.targets, edges)
        own, steps = picked(labels, picked(frontier, owners)), picked(self.weights.detach(), edges)
        offers = maps.of_tensors(_cautious_product, own, steps) if self.is_cautious else own * steps
        firsts, by_place = _patterns.distinct([places], [len(labels)])
        reached = picked(places, firsts)
        old = picked(labels, reached)
        traced = tracing.trace_once(_offered, (labels._layout,) * 2)
        new, is_new = maps.run(traced, [old, added_by(offers, by_place)], None, old._device)

        # An edge that accounts for the whole of a new label goes before one that only helped.
        _, helps = maps.run(traced, [picked(labels, places), offers], None, old._device)
        is_whole = ~maps.of_tensors(differs, offers, picked(new, by_place.labels))
        for is_parent in (helps, helps & is_whole):
            gathering.scatter(parents, [where(is_parent, places, NOWHERE)], edges)
        moving.clear(waiting)
        gathering.scatter(waiting, [reached], is_new)
        gathering.scatter(labels, [reached], new)
