"""The table of gradient rules: one for each kind of step that the tape can hold.

A rule takes the step and a cotangent, or None, for each output. It gives a gradient, or None, for
each input. It is written with recorded operations, so higher derivatives need no more rules.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial

from gentensor._core import tape
from gentensor._core.tensor import Operation, Origin, Tensor
from gentensor._data import concatenation, copying, maps, views, writing
from gentensor._engine.moving import real_zeros
from gentensor._ops.contracting import contraction, shifted_products
from gentensor._ops.gradients import (
    cotangents,
    of_contractions,
    of_data,
    of_groups,
    of_maps,
    of_scans,
    of_shifted_sums,
)
from gentensor._ops.grouping import table_rows
from gentensor._ops.grouping.sums import GroupedSum
from gentensor._ops.reducing import ordering, reductions, scanning, scans, shifted_sums
from gentensor._ops.shaping import gathering

RULES: dict[type, tape.Rule] = {
    # The primitives. A linear fold is a map whose cotangent is broadcast.
    maps.Mapped: of_maps.mapped,
    reductions.SelectiveSum: of_maps.selective_sum,
    ordering.Extreme: of_maps.extreme,
    ordering.Chosen: of_maps.chosen,
    scans.EmptyProduct: of_maps.empty_product,
    scanning.Scanned: of_scans.scanned,
    contraction.BilinearProduct: of_contractions.bilinear,
    contraction.GeneralProduct: lambda step, g: of_contractions.general(pullback, step, g),
    shifted_sums.ShiftedSum: of_shifted_sums.shifted_sum,
    shifted_sums.RealSum: of_shifted_sums.real_sum,
    shifted_products.ShiftedProduct: of_shifted_sums.shifted_product,
    gathering.Gathered: of_data.gathered,
    table_rows.LookedUp: table_rows.sent_back,
    gathering.Scattered: of_data.scattered,
    GroupedSum: of_groups.grouped_sum,
    # Views
    views.Selected: of_data.selected,
    views.Permuted: of_data.permuted,
    views.Split: of_data.split,
    views.Joined: of_data.joined,
    views.Reshaped: of_data.reshaped,
    views.Broadcast: of_data.broadcast,
    views.Slid: of_data.slid,
    # Copies and writes
    copying.Copied: of_data.copied,
    concatenation.Concatenated: of_data.concatenated,
    writing.Overwritten: of_data.overwritten,
    # A rule of the user's own, or a differential of `linalg`
    tape.Custom: lambda step, *arrived: step.backward(*arrived),
}


def _by_rule(operation: Operation, *arrived: tape.Cotangent | None) -> tape.Gradients:
    return RULES[type(operation.step)](operation.step, *arrived)


def gradients(
    seeds: Sequence[tuple[Tensor, Tensor]], retain: bool, since: int = 0
) -> list[tuple[tape.Source, Tensor | table_rows.Rows]]:
    """`tape.gradients` by these rules, through the operations from that numbered `since` on.

    The gradient of a table that was only looked up in stays as its rows.
    """
    operations = tape.operations_behind((t for t, _ in seeds), since)
    sent = [(t._source(), cotangent) for t, cotangent in seeds]
    found = tape.gradients(sent, operations, _by_rule, cotangents.accumulate, retain)
    return [(end, g if isinstance(g, table_rows.Rows) else tape.whole(g)) for end, g in found]


_WITH_WANTED = (
    maps.Mapped,
    contraction.GeneralProduct,
    scanning.Scanned,
    GroupedSum,
    shifted_sums.ShiftedSum,
    shifted_sums.RealSum,
    shifted_products.ShiftedProduct,
)


def _narrowed(step: object, wanted: tuple[bool, ...]) -> object:
    """The step as if only those inputs had wanted gradients, where that saves work."""
    if isinstance(step, _WITH_WANTED):
        return step._replace(wanted=wanted)
    if isinstance(step, contraction.BilinearProduct):
        pairs = zip(step.others.items(), wanted, strict=True)
        return step._replace(others={n: other if flag else None for (n, other), flag in pairs})
    if isinstance(step, tape.Custom) and step.takes_wanted:
        return tape.Custom(partial(step.backward, wanted=wanted))
    return step


def gradients_at(
    ends: Sequence[tape.Source],
    seeds: Sequence[tuple[tape.Source | None, Tensor]],
    operations: list[Operation],
) -> dict[tape.Source, Tensor]:
    """The gradients of those ends that the seeds reach, with no work for any other source."""
    behind = tape.operations_among([source for source, _ in seeds], set(operations).__contains__)
    route = tape.depending_on(ends, behind)

    def rule(operation: Operation, *arrived: tape.Cotangent | None) -> tape.Gradients:
        wanted = route[operation]
        step = operation.step if all(wanted) else _narrowed(operation.step, wanted)
        found = RULES[type(step)](step, *arrived)
        return [g if flag else None for g, flag in zip(found, wanted, strict=True)]

    reached = dict(tape.gradients(seeds, list(route), rule, cotangents.accumulate, retain=True))
    return {end: tape.whole(reached[end]) for end in ends if end in reached}


def recording(wanted: bool) -> AbstractContextManager[None]:
    return tape.enable_grad() if wanted else tape.no_grad()


class Back:
    """The function from the cotangents of some results to the gradients of an entry's inputs."""

    def __init__(self, entry: Operation, inputs: Sequence[Tensor], results: Sequence[Tensor]):
        self._ends = [Origin(entry, n) for n in range(len(inputs))]
        self._inputs, self._tops = inputs, [t._source() for t in results]
        behind = tape.operations_behind(results, entry.number)
        self.operations = [each for each in behind if each is not entry]
        self._is_nested = any(
            not isinstance(source, Origin) or source.operation.number < entry.number
            for operation in behind
            for source in operation.sources
            if source is not None
        )

    def is_recorded(self, arrived: Sequence[Tensor | None]) -> bool:
        """Whether anything needs the gradients from these cotangents to be on the tape."""
        is_needed = self._is_nested or any(g is not None and g.requires_grad for g in arrived)
        return tape.is_recording() and is_needed

    def __call__(self, *arrived: Tensor | None) -> list[Tensor]:
        seeds = [(top, g) for top, g in zip(self._tops, arrived, strict=True) if g is not None]
        with recording(self.is_recorded(arrived)):
            found = gradients_at(self._ends, seeds, self.operations)
        return [
            found[end] if end in found else real_zeros(t.shape, t._layout, t._device)
            for end, t in zip(self._ends, self._inputs, strict=True)
        ]


def pullback(f: Callable[..., Sequence[Tensor]], *inputs: Tensor) -> tuple[Sequence[Tensor], Back]:
    """The results of `f`, and the function from their cotangents to the gradients of the inputs.

    No `grad` changes. The gradients are themselves on the tape if anything else needs them to be.
    """
    stand_ins = [t.detach() for t in inputs]
    entry = tape.record("grad", inputs, stand_ins, tape.Custom(lambda *arrived: arrived))
    with tape.enable_grad():
        results = f(*stand_ins)
        return results, Back(entry, inputs, results)


def sent_back(
    f: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    wanted: Sequence[bool],
    arrived: Sequence[Tensor | None],
) -> list[Tensor | None]:
    """The gradients of the wanted inputs of `f`, from the cotangents of its results."""

    def of_wanted(*given: Tensor) -> Sequence[Tensor]:
        rest = iter(given)
        return f(*(next(rest) if flag else t for t, flag in zip(inputs, wanted, strict=True)))

    _, back = pullback(of_wanted, *itertools.compress(inputs, wanted))
    found = iter(back(*arrived))
    return [next(found) if flag else None for flag in wanted]
