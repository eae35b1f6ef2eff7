"""Turns a function of elements into a scalar graph, and a graph into its gradient."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from gentensor._core.operations import Binary
from gentensor._engine.calls import Checks
from gentensor._guard import memory
from gentensor._guard.fingerprints import Counted, Doubt
from gentensor.algebras.protocol import floor, require
from gentensor.algebras.protocol.algebra import Algebra
from gentensor.algebras.protocol.families import (
    Families,
    components_of,
    equal,
    families_of,
    free_components,
    is_real,
    unequal,
)
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.algebras.protocol.recall import check_unchanged
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.errors import TraceError
from gentensor.kernels.interning import cached_property
from gentensor.kernels.programs.primitives import Map
from gentensor.kernels.scalar import graph as graphs
from gentensor.kernels.scalar.checks import with_flag
from gentensor.kernels.scalar.graph import Graph
from gentensor.kernels.scalar.nodes import Node, as_node, cast, joint_type, select
from gentensor.kernels.scalar.scalars import FLOAT32, FLOAT64, ScalarType, common_type


class Uniform(NamedTuple):
    """An operand that is one number or element. A `weak` one adopts the tensors' scalar."""

    families: Families
    scalar: ScalarType
    weak: bool


Kind: TypeAlias = Layout | Uniform | None
"""A tensor's layout, a uniform, or None for a literal 0, which every vector space accepts."""


@dataclass(frozen=True, eq=False)
class Traced:
    """A graph, with the algebras of its operands and results. Equal ones are one object."""

    name: str
    graph: Graph
    inputs: tuple[Layout, ...]
    outputs: tuple[Layout, ...]
    uniform: tuple[int, ...] = ()
    returns_tuple: bool = False

    @cached_property
    def program(self) -> Map:
        return Map(with_flag(self.graph)[0], self.uniform, flagged=self.checks is not None)

    @cached_property
    def float_outputs(self) -> tuple[bool, ...]:
        return tuple(layout.scalar.is_float for layout in self.outputs)

    @cached_property
    def checks(self) -> Checks | None:
        """What may go wrong, if anything may."""
        failures = with_flag(self.graph)[1]
        return Checks(self.name, failures) if failures else None

    def __reduce__(self) -> tuple[object, ...]:
        """What it has cached stays behind."""
        return Traced, tuple(getattr(self, field.name) for field in fields(self))


_interned = lru_cache(maxsize=4096)(Traced)


_COMPARISONS = equal, unequal, operator.lt, operator.le, operator.gt, operator.ge


class Conversion:
    """Marks an element function that chooses its result's scalar, also for halves."""

    def __init__(self, function: Callable[..., object]) -> None:
        self._function, self.__name__ = function, function.__name__

    def __call__(self, *operands: object) -> object:
        return self._function(*operands)


def _is_weak(kind: Layout | Uniform) -> bool:
    return isinstance(kind, Uniform) and kind.weak


def _input_layouts(
    kinds: Sequence[Layout | Uniform], compares: bool
) -> tuple[list[Layout], ScalarType]:
    """Those of the operands, and their common scalar.

    A Python number beside halves is a float32, unless it is compared with them, as in NumPy.
    """
    is_weak = list(map(_is_weak, kinds))
    strong = [kind.scalar for kind, weak in zip(kinds, is_weak, strict=True) if not weak]
    layouts = [
        layout_for(kind.families, common_type(strong, [kind.scalar]) if weak else kind.scalar)
        for kind, weak in zip(kinds, is_weak, strict=True)
    ]
    pairs = zip(layouts, is_weak, strict=True)
    given = [layout.computed if weak and not compares else layout for layout, weak in pairs]
    return given, common_type(layout.scalar for layout in layouts)


def _flatten(
    name: str, result: object, context: ScalarType, stored: ScalarType
) -> tuple[Layout, list[Node]]:
    """A result of float32 is `stored` in that scalar."""
    if not (is_real(result) or isinstance(result, Algebra)):
        raise TraceError(
            f"`{name}` must return a number, an element or a tuple of them, got "
            f"{type(result).__name__}. A tensor that it needs must be one of its operands"
        )
    nodes = [as_node(component) for component in components_of(result)]
    free = [as_node(component) for component in free_components(result)]
    scalar = joint_type(free)
    if all(node.weak for node in free) and (scalar.is_float or families_of(result)):
        scalar = common_type([context], [scalar])
    layout = layout_for(families_of(result), stored if scalar is FLOAT32 else scalar)
    is_cut = scalar.is_float and layout.scalar.is_integer and not layout.validates
    if is_cut and (context.is_float or layout.is_vector_space):
        message = (
            f"the fields of {layout} hold {layout.scalar}, and a result is not whole; round it"
        )
        nodes = [require(node, floor(node) == node, message) for node in nodes]
    if layout.validates:
        return layout, layout.pack(layout.convert(result))
    return layout, layout.pack(list(map(cast, nodes, layout.scalars)))


def trace(
    function: Callable[..., object], kinds: tuple[Kind, ...], promote: bool = False
) -> Traced:
    """Run `function` on traced elements.

    Scalars promote as they meet. Integer elements are converted beforehand, by their algebra, if
    some of their values stand for infinities, and with `promote` in any case. The function sees
    halves as float32, and its results are rounded to them.
    """
    name = getattr(function, "__name__", "map").strip("_")
    present = [kind for kind in kinds if kind is not None]
    inputs, common = _input_layouts(present, any(function is each for each in _COMPARISONS))
    floats = common_type(x.scalar for x in present if x.scalar.is_float and not _is_weak(x))
    is_rounded = floats.is_half and common is not FLOAT32 and not isinstance(function, Conversion)
    stored = floats if is_rounded else FLOAT32
    for layout in inputs:
        if layout.scalar.wide:
            check_unchanged(layout.scalar.wide)
    outputs: list[Layout] = []
    returns_tuple = False

    def on_components(*vectors: list[Node]) -> list[list[Node]]:
        nonlocal returns_tuple
        elements = []
        for layout, vector in zip(inputs, vectors, strict=True):
            element = layout.build([cast(x, x.type.computed) for x in layout.unpack(vector)])
            if layout.families and layout.scalar.is_integer and (promote or layout.infinities):
                peers = (x.scalar for x in inputs if promote or x.families == layout.families)
                element = layout.build(layout.over(common_type(peers).computed).convert(element))
            elements.append(element)
        with graphs.within_reason():
            result = function(*(0 if kind is None else elements.pop(0) for kind in kinds))
        parts = [result]
        if isinstance(result, tuple) and len(result) > 0:
            parts, returns_tuple = list(result), True
        flat = [_flatten(name, part, common, stored) for part in parts]
        outputs.extend(layout for layout, _ in flat)
        return [nodes for _, nodes in flat]

    graph = graphs.trace(on_components, *(layout.slot for layout in inputs))
    uniform = tuple(n for n, kind in enumerate(present) if isinstance(kind, Uniform))
    return _interned(name, graph, tuple(inputs), tuple(outputs), uniform, returns_tuple)


def _algebras_of(kinds: tuple[Kind, ...]) -> list[Counted]:
    present = [kind for kind in kinds if kind is not None]
    wide = [kind.scalar.wide for kind in present if kind.scalar.wide]
    return [family for kind in present for family in kind.families] + wide


_by_fingerprint = memory.Memo(trace)


def trace_guarded(
    function: Callable[..., object], kinds: tuple[Kind, ...], promote: bool = False
) -> Traced:
    """The trace of a user's function, made again whenever something that it reaches has changed."""
    return _by_fingerprint(function, _algebras_of(kinds), kinds, promote)


@memory.derived
def _by_identity(
    function: Callable[..., object], kinds: tuple[Kind, ...]
) -> tuple[Traced, list[Counted]]:
    changeable = memory.changeable(_algebras_of(kinds))
    return trace(function, kinds, promote=True), changeable


def trace_for_good(function: Callable[..., object], kinds: tuple[Kind, ...]) -> Traced | None:
    """`trace_once`, for a `derived` cache to keep. None if the methods refer to variables."""
    traced, changeable = _by_identity(function, kinds)
    return None if changeable else traced


def trace_once(function: Callable[..., object], kinds: tuple[Kind, ...]) -> Traced:
    """The trace of a function that depends on nothing but its operands and their algebras."""
    traced, changeable = _by_identity(function, kinds)
    if not changeable:
        return traced
    is_seen = True
    for algebra in changeable:
        is_seen &= memory.refresh(algebra) in (Doubt.NONE, Doubt.CODE)
    traced = _by_identity(function, kinds)[0]
    if not is_seen and (fresh := trace(function, kinds, promote=True)) is not traced:
        memory.forget()
        return fresh
    return traced


@dataclass(frozen=True)
class Pure:
    """Marks a product that depends on nothing but its operands, and so is traced only once."""

    function: Binary

    def __call__(self, a: object, b: object, /) -> object:
        return self.function(a, b)


def trace_product(product: Binary | None, left: Layout, right: Layout) -> Traced:
    if product is None or isinstance(product, Pure):
        return trace_once(operator.mul if product is None else product.function, (left, right))
    return trace_guarded(product, (left, right), promote=True)


def then(first: Traced, second: Traced) -> Traced:
    """`second` applied to the results of `first`."""
    graph = graphs.trace(lambda *x: second.graph(*first.graph(*x)), *first.graph.inputs)
    return _interned(first.name, graph, first.inputs, second.outputs, first.uniform)


@lru_cache(maxsize=1024)
def unrounded(traced: Traced, among: tuple[bool, ...] | None = None) -> Traced:
    """The same function, with float32 results in place of halves: all, or those marked `among`."""
    chosen = among or (True,) * len(traced.outputs)
    pairs = zip(traced.outputs, chosen, strict=True)
    outputs = tuple(layout.computed if is_chosen else layout for layout, is_chosen in pairs)
    if outputs == traced.outputs:
        return traced

    def before_rounding(node: Node) -> Node:
        if node.op == "where" and node.type.is_half:
            return select(node.args[0], *map(before_rounding, node.args[1:]))
        is_rounded = node.op == "cast" and node.type.is_half and node.args[0].type is FLOAT32
        return node.args[0] if is_rounded else cast(node, node.type.computed)

    def function(*inputs: list[Node]) -> list[list[Node]]:
        results = zip(traced.graph(*inputs), traced.outputs, outputs, strict=True)
        return [
            nodes if new is old else new.pack(list(map(before_rounding, old.unpack(nodes))))
            for nodes, old, new in results
        ]

    graph = graphs.trace(function, *traced.graph.inputs)
    return _interned(traced.name, graph, traced.inputs, outputs, traced.uniform)


def _makes_bits(step: graphs.Step) -> bool:
    """Whether it builds a float64 bit by bit, which means nothing in another scalar."""
    return step.type is FLOAT64 and step.op in ("bitcast", "next_up")


@lru_cache(maxsize=256)
def widened(traced: Traced, wide: ScalarType) -> Traced:
    """The same function of integers, computing in a wider scalar wherever it used float64."""
    narrow = graphs.without_rules(traced.graph)
    if any(map(_makes_bits, narrow.steps)) or any(out.has_integers for out in traced.outputs):
        return traced

    def rule(step: graphs.Step, args: list[Node]) -> Node:
        if step.op == "bitcast" and args[0].type is wide:
            return graphs.replay(step, [cast(args[0], FLOAT64)])
        if step.type is not FLOAT64:
            return graphs.replay(step, args)
        if step.op == "cast":
            return cast(args[0], wide)
        return graphs.replay(step._replace(type=wide), args)

    graph = graphs.trace(lambda *x: narrow.evaluate(rule, x), *narrow.inputs)
    outputs = [out.over(wide) if out.scalar is FLOAT64 else out for out in traced.outputs]
    return of_graph(traced.name, graph, traced.inputs, *outputs)


def of_graph(name: str, graph: Graph, inputs: Sequence[Layout], *outputs: Layout) -> Traced:
    return _interned(name, graph, tuple(inputs), outputs)


class Pullback(NamedTuple):
    """The gradients of a traced function, from its operands followed by its cotangents.

    A gradient that is just one of those is listed in `copies`, by that one's number. The others
    are the results of `traced`, which takes those numbered in `reads`.
    """

    traced: Traced | None
    reads: tuple[int, ...]
    computed: tuple[int, ...]
    copies: dict[int, int]
    operands: tuple[int, ...]
    """Those of `reads` that are operands, and so must be saved."""


@lru_cache(maxsize=4096)
def pullback(traced: Traced, wanted: tuple[bool, ...], seeded: tuple[bool, ...]) -> Pullback:
    count = len(traced.inputs)
    layouts = [*traced.inputs, *traced.outputs]
    copies: dict[int, int] = {}
    computed: list[int] = []

    def gradients(*vectors: list[Node]) -> list[list[Node]]:
        seeds = [v if flag else None for v, flag in zip(vectors[count:], seeded, strict=True)]
        results = pull_back(traced.graph, vectors[:count], seeds)
        for n in (n for n in range(count) if wanted[n]):
            for source in range(count, len(layouts)):
                same = list(map(id, results[n])) == list(map(id, vectors[source]))
                if same and layouts[source] is layouts[n]:
                    copies[n] = source
            if n not in copies:
                computed.append(n)
        return [results[n] for n in computed]

    graph = graphs.trace(gradients, *(layout.slot for layout in layouts))
    reads = graph.used_inputs
    backward = _interned(
        f"gradient of {traced.name}",
        graphs.without_unused_inputs(graph),
        tuple(layouts[n] for n in reads),
        tuple(layouts[n] for n in computed),
        tuple(place for place, n in enumerate(reads) if n in traced.uniform),
    )
    operands = tuple(n for n in reads if n < count)
    return Pullback(backward if computed else None, reads, tuple(computed), copies, operands)
