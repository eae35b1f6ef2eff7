"""The CPU as a device."""

from __future__ import annotations

import threading
from collections.abc import Sequence

from gentensor.kernels.cpu import (
    fold,
    gather,
    map,
    memory,
    methods,
    ragged,
    relaxation,
    scan,
    segments,
    sequences,
)
from gentensor.kernels.cpu.jit import Target, host
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.programs.loops import FirstAxis, Loop, Walk
from gentensor.kernels.programs.primitives import (
    Contract,
    Fold,
    Gather,
    Map,
    RaggedFold,
    Relaxation,
    Scan,
    SegmentedFold,
)
from gentensor.kernels.runtime.arrays import Array, dense_form
from gentensor.kernels.runtime.device import BYTE, Device
from gentensor.kernels.runtime.plans import Packing, Plan
from gentensor.kernels.runtime.reference import Reference

_KEPT_SCRATCH_BYTES = 24 << 20
"""For each thread that works. It is a little more than the tiles of a contraction take."""


class Cpu(Device):
    """Runs programs as vector code for `target`, by default the host's own processor."""

    name = "cpu"
    has_queues = True

    def __init__(self, target: Target | None = None) -> None:
        self.target = target or host()
        self._of_thread = threading.local()

    def for_objects(self) -> Device:
        return Reference()

    empty = staticmethod(memory.allocate)
    release = staticmethod(memory.release)

    def take_scratch(self, nbytes: int) -> Array:
        """The calling thread's memory, which it keeps between plans, as fresh pages are slow.

        It is taken away meanwhile, since a signal's handler may multiply while a long kernel runs.
        """
        kept: Array | None = vars(self._of_thread).pop("scratch", None)
        if kept and kept.form.nbytes >= nbytes:
            return kept
        return self.aligned(nbytes)

    def aligned(self, nbytes: int) -> Array:
        block = memory.Block.aligned(nbytes)
        return Array(block, block.address, dense_form((nbytes,), BYTE))

    def keep_scratch(self, scratch: Array) -> None:
        if scratch.form.nbytes <= _KEPT_SCRATCH_BYTES * get_num_threads():
            self._of_thread.scratch = scratch

    def joined(self, plan: Plan, arrays: int) -> Plan:
        return sequences.joined(plan, arrays)

    def plan_map(self, program: Map, walk: Walk) -> Plan:
        return map.plan_map(program, walk, self.target)

    def plan_fold(self, program: Fold, walk: Walk) -> Plan:
        return fold.plan_fold(self, program, walk, self.target)

    def plan_scan(self, program: Scan, walk: Walk) -> Plan:
        return scan.plan_scan(program, walk, self.target)

    def plan_contract(self, program: Contract, walk: Walk) -> Plan:
        return methods.cheapest(self, program, walk, self.target).plan()

    def plan_packing(self, program: Contract, walk: Walk, shared: int) -> Packing | None:
        return methods.with_packed_input(self, program, walk, shared, self.target)

    def plan_gather(self, program: Gather, walk: Walk, source: Loop) -> Plan:
        return gather.plan_gather(program, walk, source, self.target)

    def plan_segments(self, program: SegmentedFold, walk: Walk, terms: Loop, output: Loop) -> Plan:
        return segments.plan_segments(program, walk, terms, output, self.target)

    def plan_ragged(self, program: RaggedFold, walk: Walk, axes: Sequence[FirstAxis]) -> Plan:
        return ragged.plan_ragged(program, walk, axes, self.target)

    def plan_relaxation(self, program: Relaxation, walk: Walk, axes: Sequence[FirstAxis]) -> Plan:
        return relaxation.plan_relaxation(program, walk, axes, self.target)
