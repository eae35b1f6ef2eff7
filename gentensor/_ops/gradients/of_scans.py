"""The gradient of a scan: another scan, which goes the other way, and then a map."""

from __future__ import annotations

import operator
from functools import lru_cache

from gentensor._core.tape import Gradients
from gentensor._core.tensor import Tensor
from gentensor._data import maps
from gentensor._engine import tracing
from gentensor._engine.moving import real_zeros
from gentensor._engine.tracing import Traced
from gentensor._ops.gradients import of_maps
from gentensor._ops.reducing import scanning
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node


def _floats_read(step: Traced, members: set[int]) -> set[int]:
    """The members of floats that the next values of some members are computed from."""
    graph = step.graph
    reads = trace(lambda *x: [graph(*x)[n] for n in members], *graph.inputs).used_inputs
    return {n for n, is_float in enumerate(step.float_outputs) if is_float and n in reads}


@lru_cache(maxsize=1024)
def _going_back(step: Traced, seeded: tuple[bool, ...]) -> tuple[Traced, list[int]]:
    """The step that carries cotangents back, and the members that it has them for.

    The others are left out, since a cotangent of 0 would make NaN of an infinite slope.
    """
    reached = {n for n, is_seeded in enumerate(seeded) if is_seeded}
    while further := _floats_read(step, reached) - reached:
        reached |= further
    members, count = sorted(reached), len(reached)

    def back(*vectors: list[Node]) -> list[list[Node]]:
        later = dict(zip(members, vectors, strict=False))
        own, given = vectors[count : 2 * count], vectors[2 * count :]
        found = pull_back(step.graph, given, [later.get(n) for n in range(len(seeded))])
        return [list(map(operator.add, g, found[n])) for n, g in zip(members, own, strict=True)]

    state = [step.outputs[n] for n in members]
    inputs = [*state, *state, *step.inputs]
    graph = trace(back, *(layout.slot for layout in inputs))
    return tracing.of_graph(f"gradient of {step.name}", graph, inputs, *state), members


def scanned(step: scanning.Scanned, *arrived: Tensor | None) -> Gradients:
    """A scan the other way carries the cotangents of the state, and a map gives the rest."""
    carry, members = _going_back(step.traced, tuple([g is not None for g in arrived]))
    states, count = step.states.again(), len(arrived)
    own = [
        real_zeros(t.shape, t._layout, t._device) if g is None else g
        for t, g in ((states[n], arrived[n]) for n in members)
    ]
    known = [*(t[:-1] for t in states), *step.inputs]
    backward = [t[::-1] for t in (*(g[:-1] for g in own), *known)]
    found = scanning.states(carry, [g[-1] for g in own], backward)
    totals = {n: t[::-1] for n, t in zip(members, found, strict=True)}

    of_first = [totals[n][0] if n in totals else None for n in range(count)]
    wanted = (False,) * count + step.wanted[count:]
    shape, device = known[0].shape, known[0]._device
    shapes, saved = [shape] * len(known), dict(enumerate(known))
    each = maps.Mapped(step.traced, wanted, saved, shapes, shape, None, device)
    later = [totals[n][1:] if n in totals else None for n in range(count)]
    return [*of_first, *of_maps.mapped(each, *later)[count:]]
