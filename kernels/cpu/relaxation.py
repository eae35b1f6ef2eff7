"""The relaxation's kernel. A search has one thread, and its queue is a ring of the nodes."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from gentensor.kernels.cpu.builder import Module, Operand, Value, Variables
from gentensor.kernels.cpu.calls import Job, Kernel, return_if_stopped
from gentensor.kernels.cpu.elements import FEWEST_LANES, load_repeated, store_first
from gentensor.kernels.cpu.jit import LINE, Library, Target
from gentensor.kernels.cpu.vectors import any_lane_is, compute, operations_in
from gentensor.kernels.cpu.walking import Table, table_of
from gentensor.kernels.programs.loops import FirstAxis, Walk, points
from gentensor.kernels.programs.primitives import Relaxation
from gentensor.kernels.runtime.plans import Plan

_STARTS, _TARGETS, _WEIGHTS, _LABELS, _WAITING, _PARENTS, _QUEUE, _ROUNDS = range(8)

_PASSES = 8
"""A call begins no new round once its visits of nodes and edges are so many times their number."""

_LOOKAHEAD = 8
"""The edges of a node so far back in the queue are fetched, and the start of one twice as far."""

_SAMPLES = 2
"""A round goes by the best of so many labels, and so takes about a third of the queue."""

_CYCLES_PER_EDGE = 6


class _Search:
    """Generated code's view of the arrays at one point of the nest."""

    def __init__(self, program: Relaxation, plan: Value, starts: Sequence[Value]) -> None:
        self._program, self._plan, self._starts, self._f = program, plan, starts, plan.function
        self._nodes, self._edges, self._budget = plan[0], plan[1], plan[2]
        self._steps = [plan[3 + n] for n in range(_ROUNDS)]
        zero = self._f.integer(0)
        self._head, self._length, self._work = (Variables(self._f, [zero]) for _ in range(3))

    def _at(self, array: int, place: Value) -> Value:
        return self._starts[array] + place * self._steps[array]

    def _node(self, array: int, place: Value) -> Value:
        return self._at(array, place)[0].clamped(self._nodes - 1)

    def _label(self, node: Value) -> list[Value]:
        return load_repeated(self._program.step.inputs[0], self._at(_LABELS, node), FEWEST_LANES)

    def _in_ring(self, distance: Operand) -> Value:
        """The place in the queue that is so far behind its head, and at most a whole turn."""
        place = self._head.get()[0] + distance
        return self._f.select(place < self._nodes, place, place - self._nodes)

    def _is_waiting(self, node: Value) -> Value:
        return self._f.load("i8", self._at(_WAITING, node), 1).differs(0)

    def _set_waiting(self, node: Value, is_waiting: bool) -> None:
        self._f.store(Value(self._f, "i8", f"{is_waiting:d}"), self._at(_WAITING, node), 1)

    def _append(self, node: Value) -> None:
        """A node is in the queue at most once, so there is always room."""
        (length,) = self._length.get()
        self._at(_QUEUE, self._in_ring(length))[0] = node
        self._length.set([length + 1])

    def _fetch_ahead(self) -> None:
        with self._f.when(self._length.get()[0] > 2 * _LOOKAHEAD):
            far, near = (self._node(_QUEUE, self._in_ring(n * _LOOKAHEAD)) for n in (2, 1))
            self._f.prefetch(self._at(_STARTS, far))
            first = self._at(_STARTS, near)[0]
            for array in (_TARGETS, _WEIGHTS):
                self._f.prefetch(self._at(array, first))
                self._f.prefetch(self._at(array, first) + LINE)

    def _take_head(self) -> Value:
        self._fetch_ahead()
        node = self._node(_QUEUE, self._in_ring(0))
        self._head.set([self._in_ring(1)])
        self._length.set([self._length.get()[0] - 1])
        return node

    def _visit(self, node: Value) -> None:
        f, step = self._f, self._program.step
        slot, _, weight_slot = step.inputs
        self._set_waiting(node, False)
        own = self._label(node)
        first = self._at(_STARTS, node)[0].at_least(0)
        stop = self._at(_STARTS, node + 1)[0].at_most(self._edges)
        self._work.set([self._work.get()[0] + (stop - first).at_least(0) + 1])
        with f.loop(first, stop) as edge:
            target = self._node(_TARGETS, edge)
            weight = load_repeated(weight_slot, self._at(_WEIGHTS, edge), FEWEST_LANES)
            new, (is_new,) = compute(f, step, FEWEST_LANES, self._label(target), own, weight)
            with f.when(any_lane_is(is_new, True)):
                store_first(slot, self._at(_LABELS, target), new)
                self._at(_PARENTS, target)[0] = edge
                with f.when(self._is_waiting(target), False):
                    self._set_waiting(target, True)
                    self._append(target)

    def _is_behind(self, label: list[Value], other: list[Value]) -> Value:
        if self._program.is_behind is None:
            return Value(self._f, "i1", "false")
        ((is_behind,),) = compute(self._f, self._program.is_behind, FEWEST_LANES, label, other)
        return any_lane_is(is_behind, True)

    def _best_of_a_few(self) -> list[Value]:
        """It is the label of a node in the queue, so a round always visits that one."""
        (length,) = self._length.get()
        places = (length * (2 * n + 1) // (2 * _SAMPLES) for n in range(_SAMPLES))
        first, *others = (self._label(self._node(_QUEUE, self._in_ring(x))) for x in places)
        best = Variables(self._f, first)
        for label in others:
            with self._f.when(self._is_behind(best.get(), label)):
                best.set(label)
        return best.get()

    def _round(self) -> None:
        f, bar = self._f, self._best_of_a_few()
        with f.loop(0, self._length.get()[0]):
            return_if_stopped(self._plan)
            node = self._take_head()
            for case in f.cases(self._is_behind(self._label(node), bar)):
                if case == 0:
                    self._append(node)
                else:
                    self._visit(node)

    def run(self) -> None:
        f = self._f
        with f.loop(0, self._nodes) as node, f.when(self._is_waiting(node)):
            self._append(node)
        rounds = Variables(f, [f.integer(0)])
        with f.repeat(lambda: (self._length.get()[0] > 0) & (self._work.get()[0] < self._budget)):
            self._round()
            rounds.set([rounds.get()[0] + 1])
        self._starts[_ROUNDS][0] = rounds.get()[0]


def relaxation_source(program: Relaxation) -> str:
    module = Module()
    f, plan, arrays, begin, end, _ = Kernel.of(module, _ROUNDS + 1)
    table = Table(plan + 8 * (3 + _ROUNDS), len(arrays))
    with table.runs(begin, end) as run, f.loop(0, run.length) as search:
        places = zip(arrays, run.offsets, table.strides, strict=True)
        starts = [array + offset + search * stride for array, offset, stride in places]
        _Search(program, plan, starts).run()
    return str(module)


@lru_cache(maxsize=256)
def _library(program: Relaxation, target: Target) -> Library:
    return Library(relaxation_source(program), ["kernel"], target)


def plan_relaxation(
    program: Relaxation, walk: Walk, axes: Sequence[FirstAxis], target: Target
) -> Plan:
    nodes = min(axes[_STARTS].size - 1, *(axis.size for axis in axes[_LABELS:_ROUNDS]))
    edges = min(axes[_TARGETS].size, axes[_WEIGHTS].size)
    budget = _PASSES * (nodes + edges)
    words = [nodes, edges, budget, *(axis.stride for axis in axes[:_ROUNDS])]
    words += table_of(walk.kept, walk.offsets)
    cycles = budget * (_CYCLES_PER_EDGE + operations_in(program.step) / 2)
    return Job(_library(program, target), words, len(axes), points(walk.kept), cycles).plan()
