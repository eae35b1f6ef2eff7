"""The CPU as a device."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from gentensor.kernels.cpu import contract, fold, map, ordering, scan
from gentensor.kernels.cpu.jit import Target, host
from gentensor.kernels.device import Array, Device, Launch
from gentensor.kernels.loops import Walk
from gentensor.kernels.programs import Contract, Fold, Map, Scan
from gentensor.kernels.reference import Reference


class Cpu(Device):
    """Runs programs as vector code for `target`, by default the host's own processor."""

    name = "cpu"

    def __init__(self, target: Target | None = None) -> None:
        self.target = target or host()

    def for_objects(self) -> Device:
        return Reference()

    def plan_map(self, program: Map, walk: Walk) -> Launch:
        return map.plan_map(program, walk, self.target)

    def plan_fold(self, program: Fold, walk: Walk) -> Launch:
        return fold.plan_fold(self, program, walk, self.target)

    def plan_scan(self, program: Scan, walk: Walk) -> Launch:
        return scan.plan_scan(program, walk, self.target)

    def plan_contract(self, program: Contract, walk: Walk) -> Launch:
        unchecked = ordering.without_nan_checks(program)
        if unchecked is None:
            return contract.plan_contract(program, walk, self.target)

        @cache
        def plan(chosen: Contract) -> Launch:
            return contract.plan_contract(chosen, walk, self.target)

        def launch(arrays: Sequence[Array]) -> None:
            plan(unchecked if ordering.cannot_give_nan(program, arrays) else program)(arrays)

        return launch
