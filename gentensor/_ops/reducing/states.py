"""The state of a fold or a scan: one element or a tuple of them, and the algebras it settles in."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from gentensor._core.operations import Binary
from gentensor._core.tensor import Tensor
from gentensor._data import operands
from gentensor._engine import tracing
from gentensor._engine.tracing import Kind, Traced, Uniform
from gentensor.algebras.protocol.kinship import are_alike, common, fits, has_subspace, is_inner
from gentensor.algebras.protocol.nesting import Layout, layout_for
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node, as_node, cast
from gentensor.kernels.scalar.scalars import common_type

_MOST_TRACES = 3
"""How often a step is traced for each member, on the algebras that it last gave, before refusal."""

_LITERALS: dict[type, object] = {bool: True, int: 1, float: 1.0}
"""What stands for any number of a type while algebras are found, so that one trace serves all."""

_OF_MISUSE = TypeError, ValueError, AttributeError, LookupError, ArithmeticError
"""What a function raises when it is given a state of another form than it expects."""


class Start(NamedTuple):
    """A traced step, with the initial value of each member of its state."""

    step: Traced
    members: Sequence[object]
    is_tuple: bool


def packed(like: object, members: Sequence[object]) -> tuple[object, ...]:
    """As a tuple, which is a named one if `like` is."""
    result: tuple[object, ...] = getattr(like, "_make", tuple)(members)
    return result


def _widened(layout: Layout, earlier: Kind) -> Layout:
    """A member's algebra, in a subspace that also has the fields which the member had before."""
    if earlier is None:
        return layout
    if are_alike(earlier.families, layout.families) or is_inner(earlier.families, layout.families):
        return layout_for(common([layout.families, earlier.families]), layout.scalar)
    return layout


def _only_widened(earlier: Kind, later: Layout) -> bool:
    """Such a change ends by itself, at the whole algebra, so it does not count as a trace."""
    if not isinstance(earlier, Layout):
        return False
    return earlier.scalar is later.scalar and fits(earlier.families, later.families)


def _traced(f: Callable[..., object], kinds: tuple[Kind, ...]) -> Traced:
    """Python's own error for a state that `f` cannot take apart would name only a private class."""
    try:
        return tracing.trace_guarded(f, kinds)
    except TypeError as error:
        if not any(words in str(error) for words in ("not subscriptable", "cannot unpack")):
            raise
        raise AlgebraError(
            f"`{getattr(f, '__name__', 'step')}` indexes or unpacks a single element. A state of "
            "several members needs one flat tuple as `initial`, such as (0, 0); a list or an inner "
            "tuple is read as the data of one member"
        ) from error


def step_of(f: Binary, initial: object, t: Tensor) -> Traced:
    """`f`, on a state of one element."""
    state, element = operands.classify([initial, t])[1]
    traces = 0
    while traces < _MOST_TRACES:
        step = _traced(f, (state, element))
        if step.returns_tuple:
            break
        earlier, state, element = state, _widened(step.outputs[0], state), t._layout
        if state == earlier:
            return step if step.outputs == (state,) else _converted(step, (state,))
        traces += not _only_widened(earlier, state)
    raise AlgebraError(
        f"`{step.name}` must return one element, of the algebra of its first argument; a state "
        "that is a tuple needs a tuple as `initial`"
    )


def on_members(
    f: Binary, initial: tuple[object, ...], numbers: Mapping[int, object] | None = None
) -> Callable[..., object]:
    """`f` as a function of the members and the element, but for the places that `numbers` fill."""
    like, known = packed(initial, [None] * len(initial)), numbers or {}
    name = getattr(f, "__name__", "step")

    def step(*given: object) -> object:
        rest = iter(given)
        members = [as_node(known[n]) if n in known else next(rest) for n in range(len(like))]
        result = f(packed(like, members), next(rest))
        if not (isinstance(result, tuple) and len(result) == len(like)):
            raise AlgebraError(f"`{name}` must return a tuple of {len(like)}, as `initial` is")
        return tuple(result)

    step.__name__ = name
    return step


def _first_algebras(
    f: Binary, initial: tuple[object, ...], kinds: tuple[Kind, ...]
) -> tuple[Layout, ...]:
    """Python's numbers count as literals, so a count stays whole and a sum keeps t's scalar."""
    numbers = {n: _LITERALS[type(x)] for n, x in enumerate(initial) if type(x) in _LITERALS}

    def algebras(literals: Mapping[int, object]) -> tuple[Layout, ...]:
        given = tuple(kind for n, kind in enumerate(kinds) if n not in literals)
        return _traced(on_members(f, initial, literals), given).outputs

    # Only a plain 0 adds to the elements of every vector space, and widens no subspace.
    not_zero = {n: x for n, x in numbers.items() if kinds[n] is not None}
    try:
        found = algebras(numbers)
    except _OF_MISUSE:
        return algebras(not_zero)
    narrow = {n for n in numbers.keys() - not_zero.keys() if has_subspace(found[n].families)}
    return algebras({n: x for n, x in numbers.items() if n not in narrow}) if narrow else found


def _holding(layout: Layout, initial: Kind) -> Layout:
    """A member's algebra, over a scalar that does not round its initial value either."""
    if initial is None or not layout.is_vector_space:
        return layout
    if isinstance(initial, Uniform) and initial.weak:
        return layout.over(common_type([layout.scalar], [initial.scalar]))
    return layout.over(common_type([layout.scalar, initial.scalar]))


@lru_cache(maxsize=1024)
def _converted(step: Traced, layouts: tuple[Layout, ...]) -> Traced:
    def member(nodes: list[Node], found: Layout, layout: Layout) -> list[Node]:
        if found.families != layout.families:
            return layout.convert(found.build(nodes))
        return [cast(node, layout.scalar) for node in nodes]

    def converted(*given: list[Node]) -> list[list[Node]]:
        return list(map(member, step.graph(*given), step.outputs, layouts))

    return tracing.of_graph(step.name, trace(converted, *step.graph.inputs), step.inputs, *layouts)


def _step_of_tuple(f: Binary, initial: tuple[object, ...], t: Tensor) -> Traced:
    kinds = operands.classify([*initial, t])[1]
    layouts = tuple(map(_widened, map(_holding, _first_algebras(f, initial, kinds), kinds), kinds))
    traces = 0
    while traces < _MOST_TRACES * len(initial):
        step = _traced(on_members(f, initial), (*layouts, t._layout))
        found = map(_holding, step.outputs, kinds)
        earlier, layouts = layouts, tuple(map(_widened, found, layouts))
        if layouts == earlier:
            return _converted(step, layouts)
        traces += not all(map(_only_widened, earlier, layouts))
    raise AlgebraError(f"`{step.name}` must keep each member of its state in one algebra")


def start_of(f: Binary, initial: object, t: Tensor) -> Start:
    """A tuple that `f` does not take as a state is data, as it is for any other operation."""
    if not (isinstance(initial, tuple) and initial):
        return Start(step_of(f, initial, t), [initial], is_tuple=False)
    try:
        return Start(_step_of_tuple(f, initial, t), initial, is_tuple=True)
    except _OF_MISUSE as error:
        try:
            return Start(step_of(f, initial, t), [initial], is_tuple=False)
        except _OF_MISUSE:
            raise error from None
