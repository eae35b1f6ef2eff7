"""Runs many kernels as one CUDA graph.

A graph holds its kernels' arguments, but a replay has new addresses, rates and random counters. So
the kernels of a graph read those from a table on the device, which one small launch fills first.
cuBLAS cannot, so a product goes into a graph only if it is all in scratch memory.
"""

from __future__ import annotations

import ctypes
import itertools
import struct
import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from gentensor.kernels.cuda.driver import Driver, Grid
from gentensor.kernels.cuda.jobs import Job, by_value
from gentensor.kernels.cuda.source import TABLE_PART_BYTES, table_source
from gentensor.kernels.programs.loops import round_up
from gentensor.kernels.runtime.arrays import Array
from gentensor.kernels.runtime.plans import SCRATCH, Launch, Place, Plan, places

LEAST_LAUNCHES = 4
"""A replay is two launches, the table's and the graph's, so fewer kernels would gain nothing."""

_MOST_CAPTURES = 4
_WORD_BYTES = 8


class _Value(NamedTuple):
    """A uniform element, which is on the host."""

    place: Place
    nbytes: int


def _values_of(launch: Launch) -> dict[int, _Value]:
    job, own = launch
    if not isinstance(job, Job):
        return {}
    return {
        n: _Value(Place(own[n].array, own[n].offset + job.offsets[n]), nbytes)
        for n, nbytes in job.uniform.items()
    }


class _Capture(NamedTuple):
    table: Array
    replay: Callable[[], None]


class Graph:
    """A kernel that runs launches in turn. Its last array is their scratch memory.

    Each stream has a capture of its own, made at its second run, as a plan may be run only once.
    """

    def __init__(self, device: Driver, launches: Sequence[Launch]) -> None:
        self._device, self._launches = device, launches
        self._has_products = not all(isinstance(launch.kernel, Job) for launch in launches)
        arrays = sorted({place.array for launch in launches for place in launch.places})
        self._address_entries = {array: n * _WORD_BYTES for n, array in enumerate(arrays)}
        self._value_entries: dict[_Value, int] = {}
        size, layout = len(arrays) * _WORD_BYTES, f"{len(arrays)}q"
        for value in dict.fromkeys(x for launch in launches for x in _values_of(launch).values()):
            self._value_entries[value] = size
            room = round_up(value.nbytes, _WORD_BYTES)
            size, layout = size + room, f"{layout}{room}s"
        self._table = struct.Struct(f"{layout}{round_up(size, TABLE_PART_BYTES) - size}x")
        self._fill = device.kernel(table_source(), "fill_table")
        self._captures: dict[Hashable, _Capture | None] = {}
        self._lock = threading.Lock()

    def run(self, addresses: Sequence[int]) -> None:
        if self._device.is_capturing():  # The launches go into the caller's own graph.
            self._run_each(addresses)
            return
        key = self._device.stream(), addresses[SCRATCH] if self._has_products else 0
        with self._lock:  # No other thread may fill the table before the graph is launched.
            capture = self._captures.get(key)
            if key in self._captures:
                capture = capture or self._capture(addresses)
                self._fill_table(capture.table, addresses)
                capture.replay()
                del self._captures[key]
            else:
                self._run_each(addresses)
            self._captures[key] = capture
            if len(self._captures) > _MOST_CAPTURES:
                del self._captures[next(iter(self._captures))]

    def _run_each(self, addresses: Sequence[int]) -> None:
        for kernel, own in self._launches:
            kernel.run([addresses[array] + offset for array, offset in own])

    def _capture(self, addresses: Sequence[int]) -> _Capture:
        table = self._device.aligned(self._table.size)
        work = partial(self._run_by_table, addresses, self._device.pointer(table.address))
        return _Capture(table, self._device.captured(work))

    def _run_by_table(self, addresses: Sequence[int], table: int) -> None:
        for launch in self._launches:
            kernel, own = launch
            found = [addresses[array] + offset for array, offset in own]
            if not isinstance(kernel, Job):
                kernel.run(found)
                continue
            entries = [self._address_entries[array] for array, _ in own]
            for n, value in _values_of(launch).items():
                entries[n] = self._value_entries[value]
            kernel.run_by_table(found, table, entries, [addresses[array] for array, _ in own])

    def _fill_table(self, table: Array, addresses: Sequence[int]) -> None:
        values = [
            ctypes.string_at(addresses[array] + offset, nbytes)
            for (array, offset), nbytes in self._value_entries
        ]
        data = self._table.pack(*[addresses[array] for array in self._address_entries], *values)
        for start in range(0, len(data), TABLE_PART_BYTES):
            target = np.uint64(self._device.pointer(table.address + start))
            self._fill(Grid(1), [target, by_value(data[start : start + TABLE_PART_BYTES])])


def _may_be_captured(launch: Launch) -> bool:
    return isinstance(launch.kernel, Job) or all(x.array == SCRATCH for x in launch.places)


def joined(device: Driver, plan: Plan, arrays: int) -> Plan:
    launches: list[Launch] = []
    for may_be_captured, group in itertools.groupby(plan.launches, _may_be_captured):
        run = list(group)
        if may_be_captured and len(run) >= LEAST_LAUNCHES:
            run = [Launch(Graph(device, run), places(*range(arrays), SCRATCH))]
        launches += run
    return Plan(tuple(launches), plan.scratch)
