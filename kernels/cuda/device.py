"""Plans CUDA launches. A GPU and the emulator share all of this, so either one tests it."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence

import numpy as np

from gentensor.kernels.cuda import graphs, methods
from gentensor.kernels.cuda.driver import WARP, Driver
from gentensor.kernels.cuda.jobs import Job, loop_structures, room_for, structure
from gentensor.kernels.cuda.source import cuda_source, packet_of
from gentensor.kernels.programs.loops import FirstAxis, Loop, Walk, ceil_div, merged, points
from gentensor.kernels.programs.primitives import (
    Contract,
    Fold,
    Gather,
    Map,
    RaggedFold,
    Scan,
    SegmentedFold,
    WithEpilogue,
)
from gentensor.kernels.runtime.device import chunk_length, ranks_of
from gentensor.kernels.runtime.flattening import on_components
from gentensor.kernels.runtime.plans import Packing, Plan, in_turn, places
from gentensor.kernels.scalar.graph import identity

_TERMS_PER_THREAD = 64

_MANY = 1 << 10
"""The least points for which a specialised kernel is compiled."""


def _coalesced(walk: Walk) -> Walk:
    """A fold's results in such an order that neighbouring threads read neighbouring addresses."""
    inputs, every = range(len(walk.offsets) - 1), walk.kept + walk.reduced
    largest = max(inputs, key=lambda n: points(loop for loop in every if loop.strides[n]))
    kept = sorted(walk.kept, key=lambda loop: -abs(loop.strides[largest]))
    return walk._replace(kept=merged(kept, len(walk.offsets)))


class CudaDevice(Driver):
    """A driver, with a plan for every primitive."""

    fuses_epilogues = True

    def joined(self, plan: Plan, arrays: int) -> Plan:
        return graphs.joined(self, plan, arrays)

    def _plan_points(self, program: Map, walk: Walk, name: str) -> Plan:
        function = self.kernel(cuda_source(program, room_for(walk.kept)), name)
        uniform = {n: program.inputs[n].nbytes for n in program.uniform}
        grid, arguments = self.grid(points(walk.kept)), loop_structures(walk.kept)
        return Job(self, function, grid, walk.offsets, arguments, uniform, program.counted).plan()

    def plan_map(self, program: Map, walk: Walk) -> Plan:
        if program.function is identity(program.outputs[0]):  # A copy has no use for elements.
            program, loops = on_components(program, walk.kept)
            walk = walk._replace(kept=loops)
        *outer, (size, strides) = walk.kept
        slots, packet = enumerate(program.inputs + program.outputs), packet_of(program)
        adjacent = all(strides[n] == slot.nbytes for n, slot in slots if n not in program.uniform)
        if packet == 1 or not adjacent or size < _MANY:
            return self._plan_points(program, walk, "map")
        whole, rest = divmod(size, packet)
        packets = Loop(whole, tuple(packet * stride for stride in strides))
        ends = map(operator.add, walk.offsets, (whole * step for step in packets.strides))
        parts = {"map_packets": Walk(walk.offsets, [*outer, packets], [])}
        if rest:
            parts["map"] = Walk(tuple(ends), [*outer, Loop(rest, strides)], [])
        arrays = places(*range(len(strides)))
        return in_turn((self._plan_points(program, w, name), arrays) for name, w in parts.items())

    def plan_fold(self, program: Fold, walk: Walk) -> Plan:
        walk = _coalesced(walk)
        team = WARP if program.monoid.reorderable and walk.is_better_along(WARP) else 1
        chunk = chunk_length(program.monoid, walk, _TERMS_PER_THREAD * program.stretch * team)
        chunks = ceil_div(points(walk.reduced), chunk)

        def first_pass(walk: Walk, stride: int) -> Plan:
            function = self.kernel(cuda_source(program, room_for(walk.kept, walk.reduced)), "fold")
            sizes = map(np.int64, (chunk, chunks, stride, team))
            grid = self.grid(points(walk.kept) * chunks * team)
            arguments = [*loop_structures(walk.kept, walk.reduced), *sizes]
            return Job(self, function, grid, walk.offsets, arguments).plan()

        return self.in_chunks(program.monoid, walk, chunks, first_pass)

    def plan_scan(self, program: Scan, walk: Walk) -> Plan:
        function = self.kernel(cuda_source(program, room_for(walk.kept)), "scan")
        arguments = loop_structures(walk.kept, walk.reduced)
        return Job(self, function, self.grid(points(walk.kept)), walk.offsets, arguments).plan()

    def plan_gather(self, program: Gather, walk: Walk, source: Loop) -> Plan:
        function = self.kernel(cuda_source(program, room_for(walk.kept)), "gather")
        arguments = [*loop_structures(walk.kept), *map(np.int64, (source.size, source.strides[0]))]
        return Job(self, function, self.grid(points(walk.kept)), walk.offsets, arguments).plan()

    def plan_segments(self, program: SegmentedFold, walk: Walk, terms: Loop, output: Loop) -> Plan:
        function = self.kernel(cuda_source(program, room_for(walk.kept)), "segments")
        axes = structure(
            [terms.size, *terms.strides[:3], output.size, *output.strides[len(program.inputs) :]]
        )
        grid = self.grid(terms.size * points(walk.kept))
        return Job(self, function, grid, walk.offsets, [*loop_structures(walk.kept), axes]).plan()

    def plan_ragged(self, program: RaggedFold, walk: Walk, axes: Sequence[FirstAxis]) -> Plan:
        function = self.kernel(cuda_source(program, room_for(walk.kept)), "ragged")
        sizes = structure([ranks_of(program, axes), *itertools.chain(*axes)])
        grid = self.grid(points(walk.kept))
        return Job(self, function, grid, walk.offsets, [*loop_structures(walk.kept), sizes]).plan()

    def plan_contract(self, program: Contract, walk: Walk) -> Plan:
        return methods.cheapest(self, program, walk).plan()

    def plan_with_epilogue(self, program: WithEpilogue, walk: Walk) -> Plan:
        method = methods.cheapest(self, program.contract, program.walk_of_contract(walk))
        if method.with_epilogue is None:
            return super().plan_with_epilogue(program, walk)
        return method.with_epilogue(program, walk)

    def plan_packing(self, program: Contract, walk: Walk, shared: int) -> Packing | None:
        return methods.with_expanded_input(self, program, walk, shared)
