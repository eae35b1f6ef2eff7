"""The scalar graph: a traced function from vectors of scalars to vectors of scalars.

Its operations:

    input const cast bitcast where        add sub mul div neg abs max min fma sqrt
    lt le eq ne                           and or xor not shl shr floordiv mod
    rint next_up unit_scale               and those in `nodes.ELEMENTARY`

    times_zero(z, y)    z * y, except that it is 0 where z is, even for an infinite y
    checked(x, holds)   x, and an error wherever `holds` is false
    ruled(x, ...)       x, with a derivative rule of its own: see `derivatives.with_rule`
    plus_product(s, a, b), settled(s)   the methods of a wide real, for long sums
    limb(x), of_limbs(...)   the bits of a wide real, as plain floats, and the way back
    conj(x)             the conjugate of a Python object
    lookup(i)           entry i of a table of integers, whose bytes are the step's value
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from gentensor.kernels.compiling import compiling
from gentensor.kernels.errors import AlgebraError, TraceError
from gentensor.kernels.interning import cached_property
from gentensor.kernels.scalar.nodes import Node, cast, watch
from gentensor.kernels.scalar.scalars import Exact, ScalarType

T = TypeVar("T")

MOST_STEPS = 40_000
"""The largest graph to compile. The time taken grows faster than the size."""


class Slot(NamedTuple):
    """One argument or result of a graph: `width` scalars of one type, side by side in memory."""

    type: ScalarType
    width: int

    @property
    def scalars(self) -> int:
        """The length of an array's last axis."""
        return self.width * self.type.limbs

    @property
    def nbytes(self) -> int:
        return self.scalars * self.type.dtype.itemsize


class Step(NamedTuple):
    """One operation. `args` number earlier steps.

    `value` is an input's (slot, position), or a constant: a Fraction, or the text of a special
    float, since NaN and -0.0 do not compare as their bits do.
    """

    op: str
    type: ScalarType
    args: tuple[int, ...] = ()
    value: Any = None

    @property
    def number(self) -> Exact:
        return self.value if isinstance(self.value, Fraction) else float(self.value)


@dataclass(frozen=True, eq=False)
class Graph:
    """A straight-line program, with equal steps shared and unused ones dropped.

    Equal graphs are one object, so a graph is a cheap cache key however it was traced.
    """

    inputs: tuple[Slot, ...]
    steps: tuple[Step, ...]
    results: tuple[tuple[int, ...], ...]

    @cached_property
    def outputs(self) -> tuple[Slot, ...]:
        return tuple(Slot(self.steps[result[0]].type, len(result)) for result in self.results)

    @cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(step.op for step in self.steps)

    @cached_property
    def used_inputs(self) -> tuple[int, ...]:
        """The inputs on which some result depends."""
        return tuple(sorted({step.value[0] for step in self.steps if step.op == "input"}))

    def values(self, rule: Callable[[Step, list[T]], T], inputs: Sequence[Sequence[T]]) -> list[T]:
        """The value of every step, where `rule(step, args)` gives the operations their meaning."""
        values: list[T] = []
        for step in self.steps:
            if step.op == "input":
                values.append(inputs[step.value[0]][step.value[1]])
            else:
                values.append(rule(step, [values[arg] for arg in step.args]))
        return values

    def evaluate(
        self, rule: Callable[[Step, list[T]], T], inputs: Sequence[Sequence[T]]
    ) -> list[list[T]]:
        """The results under `rule`. Every pass and every back end is such a rule."""
        values = self.values(rule, inputs)
        return [[values[index] for index in result] for result in self.results]

    def __call__(self, *inputs: Sequence[Node]) -> list[list[Node]]:
        """Apply the graph inside another trace."""
        return self.evaluate(replay, inputs)

    def __reduce__(self) -> tuple[object, ...]:
        return _interned, (self.inputs, self.steps, self.results)


def replay(step: Step, args: list[Node]) -> Node:
    """The rule that records a step again, on new arguments."""
    return Node(step.op, step.type, tuple(args), step.number if step.op == "const" else step.value)


_GRAPHS: WeakValueDictionary[object, Graph] = WeakValueDictionary()


def _interned(
    inputs: tuple[Slot, ...], steps: tuple[Step, ...], results: tuple[tuple[int, ...], ...]
) -> Graph:
    fields = inputs, steps, results
    with compiling:
        return _GRAPHS.setdefault(fields, Graph(*fields))


def _numbered(roots: list[Node], own: set[int] | None) -> tuple[dict[Step, int], dict[int, int]]:
    """The distinct steps behind some nodes, and by its id the number of each node's."""
    steps: dict[Step, int] = {}
    numbers: dict[int, int] = {}
    pending = roots[::-1]
    while pending:
        node = pending[-1]
        if id(node) in numbers:
            pending.pop()
        elif missing := [arg for arg in reversed(node.args) if id(arg) not in numbers]:
            pending += missing
        elif node.op == "input" and own is not None and id(node) not in own:
            raise TraceError("a traced value was kept from another call; pass it as an operand")
        else:
            value = repr(node.value) if isinstance(node.value, float) else node.value
            step = Step(node.op, node.type, tuple(numbers[id(arg)] for arg in node.args), value)
            numbers[id(node)] = steps.setdefault(step, len(steps))
    return steps, numbers


def check_length(steps: Sized) -> None:
    if len(steps) > MOST_STEPS:
        raise AlgebraError(
            f"this function needs {len(steps):,} or more scalar operations, and a kernel may "
            f"have at most {MOST_STEPS:,}; use a smaller algebra, or apply it in several steps"
        )


@contextmanager
def within_reason() -> Iterator[None]:
    """Stops a user's function as soon as it is plain that it could never be compiled."""

    def check(node: Node) -> None:
        watch.left = 2 * MOST_STEPS
        check_length(_numbered([node], None)[0])

    outer, watch.left, watch.check = watch.left, 2 * MOST_STEPS, check
    try:
        yield
    finally:
        watch.left = outer


def trace(function: Callable[..., Iterable[Iterable[Node]]], *slots: Slot) -> Graph:
    """Call `function` with a list of nodes for each slot, and record the lists that it returns."""
    inputs = [
        [Node("input", slot.type, value=(index, position)) for position in range(slot.width)]
        for index, slot in enumerate(slots)
    ]
    own = {id(node) for vector in inputs for node in vector}
    try:
        outputs = [list(vector) for vector in function(*inputs)]
    except TypeError as error:
        if "does not support ufuncs" not in str(error):
            raise
        raise TraceError(
            "a NumPy function met a traced value; use gentensor's own, such as gt.sqrt"
        ) from error

    steps, numbers = _numbered([node for vector in outputs for node in vector], own)
    results = tuple(tuple(numbers[id(node)] for node in vector) for vector in outputs)
    return _interned(slots, tuple(steps), results)


def identity(slot: Slot) -> Graph:
    """The graph that returns its one argument."""
    return trace(lambda vector: [vector], slot)


def componentwise(function: Callable[..., Node], slot: Slot, arity: int = 2) -> Graph:
    """The graph that applies `function` to each position of `arity` vectors."""

    def each(*nodes: Node) -> Node:
        return cast(function(*nodes), slot.type) if slot.type.is_half else function(*nodes)

    return trace(lambda *vectors: [map(each, *vectors)], *[slot] * arity)


def without_rules(graph: Graph) -> Graph:
    """The same function, without the steps that only carry a derivative rule."""
    if "ruled" not in graph.ops:
        return graph

    def rule(step: Step, args: list[Node]) -> Node:
        return args[0] if step.op == "ruled" else replay(step, args)

    return trace(lambda *vectors: graph.evaluate(rule, vectors), *graph.inputs)


def without_unused_inputs(graph: Graph) -> Graph:
    """The same function of `graph.used_inputs` alone."""

    def call(*vectors: list[Node]) -> list[list[Node]]:
        given = dict(zip(graph.used_inputs, vectors, strict=True))
        return graph(*(given.get(index, []) for index in range(len(graph.inputs))))

    return trace(call, *(graph.inputs[index] for index in graph.used_inputs))


@lru_cache(maxsize=1024)
def on_one_component(graph: Graph, whole: tuple[int, ...] = ()) -> Graph | None:
    """The function of single components, if the graph only applies that to each position in turn.

    Every position may read the inputs numbered in `whole`, which stay as they are.
    """
    width = graph.outputs[0].width
    parted = [slot for n, slot in enumerate(graph.inputs) if n not in whole]
    if width == 1 or any(slot.width != width for slot in (*parted, *graph.outputs)):
        return None

    def first(*vectors: list[Node]) -> list[list[Node]]:
        given = (v if n in whole else v * width for n, v in enumerate(vectors))
        return [result[:1] for result in graph(*given)]

    slots = (s if n in whole else s._replace(width=1) for n, s in enumerate(graph.inputs))
    single = trace(first, *slots)

    def each(*vectors: list[Node]) -> list[list[Node]]:
        given = ([v if n in whole else [v[k]] for n, v in enumerate(vectors)] for k in range(width))
        results = zip(*(single(*inputs) for inputs in given), strict=True)
        return [[node for (node,) in result] for result in results]

    is_short = len(single.steps) * width <= 2 * len(graph.steps) + 64 * width
    return single if is_short and trace(each, *graph.inputs) is graph else None
