"""Runs many kernels in one native call, from a table of them and of the places of their arrays."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Sequence
from enum import IntEnum

from gentensor.kernels.cpu import calls, pool
from gentensor.kernels.cpu.builder import Module, Variables
from gentensor.kernels.cpu.calls import Job
from gentensor.kernels.cpu.jit import Library, host
from gentensor.kernels.interning import interned
from gentensor.kernels.runtime.plans import SCRATCH, Launch, Place, Plan, places

_WORD_BYTES = 8

_Row = IntEnum("_Row", "KERNEL WORDS TASKS GRAIN THREADS ARRAYS", start=0)
"""How each row of the table begins. The number and the offset of each of its arrays follow."""


def sequence_source() -> str:
    module = Module()
    f = module.function("run", ["ptr", "i64", "ptr", "ptr", "i64", "i64"], exported=True)
    table, length, starts, block, share, state = f.arguments
    position = Variables(f, [f.integer(0)])
    with f.until(position, length) as first:
        row = table + first * _WORD_BYTES
        with f.loop(0, row[_Row.ARRAYS]) as n:
            place = row + (n * 2 + len(_Row)) * _WORD_BYTES
            block[n] = starts[place[0]] + place[1]
        kernel, words, tasks, threads = (
            row[field] for field in (_Row.KERNEL, _Row.WORDS, _Row.TASKS, _Row.THREADS)
        )
        with f.when(threads.equals(1)):
            f.call_at(kernel, words, block, 0, tasks, 0)
        with f.when(threads.differs(1)):
            f.call_at(share, state, kernel, words, block, tasks, row[_Row.GRAIN], threads, 0)
        position.set([first + row[_Row.ARRAYS] * 2 + len(_Row)])
    return str(module)


@interned
def _library() -> Library:
    return Library(sequence_source(), ["run"], host())


class JobSequence:
    """A kernel that runs jobs in turn. Its last array is their scratch memory."""

    def __init__(self, jobs: Sequence[tuple[Job, Sequence[Place]]], arrays: int) -> None:
        table: list[int] = []
        for job, own in jobs:
            tasks = job.tasks
            table += job.address, job.first_word, tasks.stop, tasks.step, job.threads, len(own)
            for array, offset in own:
                table += arrays if array == SCRATCH else array, offset
        self._jobs = [job for job, _ in jobs]  # The table holds their addresses.
        self._table, self._length = struct.pack(f"{len(table)}q", *table), len(table)
        self._threads = max(job.threads for job in self._jobs)
        self._block = ctypes.c_int64 * max(len(own) for _, own in jobs)
        self._pack = struct.Struct(f"{arrays + 1}q").pack
        text, word = ctypes.c_char_p, ctypes.c_void_p
        self._run = _library().function("run", text, word, text, word, word, word)

    def run(self, addresses: Sequence[int]) -> None:
        share, state = pool.entry(self._threads) if self._threads > 1 else (0, 0)
        self._run(self._table, self._length, self._pack(*addresses), self._block(), share, state)


def joined(plan: Plan, arrays: int) -> Plan:
    """Each sequence is short enough to let Ctrl-C through, and any other kernel stays by itself."""
    launches: list[Launch] = []
    jobs: list[tuple[Job, Sequence[Place]]] = []
    cycles = 0.0

    def end_sequence() -> None:
        if jobs:
            launches.append(Launch(JobSequence(jobs, arrays), places(*range(arrays), SCRATCH)))
            jobs.clear()

    for launch in plan.launches:
        job = launch.kernel
        if not isinstance(job, Job) or job.is_long:
            end_sequence()
            launches.append(launch)
            continue
        cycles += job.cycles
        if cycles > calls.MOST_UNBROKEN:
            end_sequence()
            cycles = job.cycles
        jobs.append((job, launch.places))
    end_sequence()
    return Plan(tuple(launches), plan.scratch)
