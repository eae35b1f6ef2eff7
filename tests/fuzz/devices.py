"""Devices that put guard bytes around all the memory that a kernel gets."""

import platform

import numpy as np

from gentensor.kernels.cpu import methods
from gentensor.kernels.cpu.device import Cpu
from gentensor.kernels.cpu.jit import Target, host
from gentensor.kernels.cuda import methods as cuda_methods
from gentensor.kernels.cuda.emulator import Emulator
from gentensor.kernels.runtime.arrays import Array
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.runtime.reference import Reference

GUARD, MARGIN = 0xFF, 256
"""As a float it is NaN, so a stray read shows in the result, as does an element left unset."""

TARGETS = {"host": host()}
if platform.machine() == "x86_64":
    TARGETS["sse2"] = Target(host().triple, "x86-64", "+sse2")
    if {"+avx2", "+fma"} <= set(host().features.split(",")):
        TARGETS["avx2"] = Target(host().triple, "x86-64", "+avx,+avx2,+fma")


class Guarded:
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.buffers = []

    def guarded(self, size):
        self.buffers.append(np.full(size + 2 * MARGIN, GUARD, np.uint8))
        return self.buffers[-1][MARGIN:-MARGIN]

    def empty(self, form):
        memory = self.from_library(self.guarded(form.nbytes)[:, None])
        return Array(memory.owner, memory.address, form)

    def take_scratch(self, nbytes):
        return Device.take_scratch(self, nbytes)

    def check_guards(self):
        for buffer in self.buffers:
            assert (buffer[:MARGIN] == GUARD).all(), "a write before a buffer"
            assert (buffer[-MARGIN:] == GUARD).all(), "a write after a buffer"


class GuardedCpu(Guarded, Cpu):
    """Takes any method of contraction, where the real one takes the cheapest."""

    def __init__(self, target, rng):
        super().__init__(target)
        self.rng, self.launch_bytes = rng, rng.choice([0, Cpu.launch_bytes])

    def plan_contract(self, program, walk):
        found = list(methods.methods(self, program, walk, self.target))
        return found[self.rng.integers(len(found))].plan()


class GuardedEmulator(Guarded, Emulator):
    """Takes any method of contraction too."""

    def __init__(self, rng):
        super().__init__()
        self.rng = rng

    def plan_contract(self, program, walk):
        found = list(cuda_methods.methods(self, program, walk))
        return found[self.rng.integers(len(found))].plan()


class GuardedReference(Guarded, Reference):
    pass
