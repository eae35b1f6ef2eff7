"""The table of gradient rules: one for each kind of step that the tape can hold.

A rule takes the step and a cotangent, or None, for each output. It gives a gradient, or None, for
each input. It is written with recorded operations, so higher derivatives need no more rules.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from gentensor._core import tape
from gentensor._core.tensor import Operation, Origin, Tensor
from gentensor._data import concatenation, copying, maps, views, writing
from gentensor._engine.moving import real_zeros
from gentensor._ops.contracting import contraction
from gentensor._ops.gradients import cotangents, of_contractions, of_data, of_maps
from gentensor._ops.reducing import ordering, reductions, scans
from gentensor._ops.shaping import gathering

RULES: dict[type, tape.Rule] = {
    # The primitives. A linear fold is a map whose cotangent is broadcast.
    maps.Mapped: of_maps.mapped,
    reductions.SelectiveSum: of_maps.selective_sum,
    ordering.Extreme: of_maps.extreme,
    ordering.Chosen: of_maps.chosen,
    scans.EmptyProduct: of_maps.empty_product,
    scans.Scanned: of_maps.scanned,
    contraction.BilinearProduct: of_contractions.bilinear,
    contraction.GeneralProduct: lambda step, g: of_contractions.general(pullback, step, g),
    gathering.Gathered: of_data.gathered,
    gathering.Scattered: of_data.scattered,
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


def gradients(
    seeds: Sequence[tuple[Tensor, Tensor]],
    retain: bool,
    until: Operation | None = None,
    since: int = 0,
) -> list[tuple[Origin | Tensor, Tensor]]:
    """`tape.gradients`, by these rules."""
    return tape.gradients(seeds, RULES, cotangents.accumulate, retain, until, since)


def recording(wanted: bool) -> AbstractContextManager[None]:
    return tape.enable_grad() if wanted else tape.no_grad()


def pullback(
    f: Callable[..., Sequence[Tensor]], *inputs: Tensor
) -> tuple[Sequence[Tensor], Callable[..., list[Tensor]]]:
    """The results of `f`, and the function from their cotangents to the gradients of the inputs.

    No `grad` changes. The gradients are themselves on the tape if anything else needs them to be.
    """
    stand_ins = [t.detach() for t in inputs]
    tape.record("grad", inputs, stand_ins, tape.Custom(lambda *arrived: arrived))
    assert stand_ins[0]._origin is not None
    entry = stand_ins[0]._origin.operation
    with tape.enable_grad():
        results = f(*stand_ins)
        operations = tape.operations_behind(results, entry.number)
    outside = [
        source for operation in operations for source in operation.sources if source is not None
    ]
    is_nested = any(not isinstance(s, Origin) or s.operation.number < entry.number for s in outside)

    def back(*arrived: Tensor | None) -> list[Tensor]:
        seeds = [(y, g) for y, g in zip(results, arrived, strict=True) if g is not None]
        is_needed = is_nested or any(g.requires_grad for _, g in seeds)
        with recording(tape.is_recording() and is_needed):
            ends = gradients(seeds, retain=True, until=entry)
        found = {end: gradient for end, gradient in ends if isinstance(end, Origin)}
        origins = (Origin(entry, n) for n in range(len(inputs)))
        return [
            found[origin] if origin in found else real_zeros(t.shape, t._layout, t._device)
            for origin, t in zip(origins, inputs, strict=True)
        ]

    return results, back
