"""Compiles LLVM IR for a processor, through the cache, and loads it into this process."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import count

import llvmlite.binding as llvm

from gentensor.kernels.compiling import compiling, inner_locks
from gentensor.kernels.errors import DeviceError
from gentensor.kernels.runtime.cache import cached

LINE = 64
"""The bytes in a cache line."""

_HAS_JITLINK = os.name != "nt"
"""JITLink puts a kernel's code and constants in one block, where the small code model reaches them.

LLVM's older linker, the only one on Windows, may put them gigabytes apart.
"""

_CODE_OPTIONS = {"opt": 2, "reloc": "pic", "codemodel": "small" if _HAS_JITLINK else "large"}
_LIBRARY_NUMBERS = count()


@dataclass(frozen=True)
class Target:
    """The processor that code is generated for."""

    triple: str
    cpu: str
    features: str

    @property
    def is_arm(self) -> bool:
        """Whether it is a 64-bit ARM. All have NEON, though macOS lists no features."""
        return self.triple.startswith(("aarch64", "arm64"))

    @property
    def vector_bytes(self) -> int:
        features = self.features.split(",")
        if "+avx512f" in features:
            return 64
        return 32 if "+avx" in features else 16

    @property
    def converts_float16(self) -> bool:
        return self.is_arm or "+f16c" in self.features.split(",")

    @property
    def registers(self) -> int:
        """How many vector registers it has."""
        return 32 if self.is_arm or "+avx512f" in self.features.split(",") else 16


@cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features().flatten()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def compile_object(source: str, target: Target) -> bytes:
    """Object code for `source`. The kernels are already vectorised, so few passes are needed."""
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, jit=True, **_CODE_OPTIONS
    )
    with llvm.create_context() as context, llvm.parse_assembly(source, context) as module:
        module.triple, module.data_layout = target.triple, str(machine.target_data)
        module.verify()
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_jump_threading_pass()
        passes.add_simplify_cfg_pass()
        passes.add_loop_rotate_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        return bytes(machine.emit_object(module))


@cache
def _engine() -> llvm.LLJIT:
    return llvm.create_lljit_compiler(use_jit_link=_HAS_JITLINK)


# Any thread may unload a library, which it does under llvmlite's own lock.
inner_locks.append(llvm.ffi.lib._lock._lock)


class Library:
    """Compiled functions, loaded into this process."""

    def __init__(self, source: str, names: Sequence[str], target: Target) -> None:
        if not target.converts_float16 and " x half>" in source:
            raise DeviceError("float16 needs a processor with F16C instructions; use gt.bfloat16")
        options = f"{target} llvm {llvm.llvm_version_info} {_CODE_OPTIONS}"
        with compiling:
            code = cached(lambda: compile_object(source, target), source, options)
            builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
            for name in names:
                builder.export_symbol(name)
            self._loaded = builder.link(_engine(), f"kernels{next(_LIBRARY_NUMBERS)}")

    def address(self, name: str) -> int:
        return int(self._loaded[name])

    def function(
        self, name: str, *arguments: type[ctypes.c_void_p | ctypes.c_char_p]
    ) -> Callable[..., None]:
        """A function that takes these ctypes types. Calling it releases the GIL."""
        function = ctypes.CFUNCTYPE(None, *arguments)(self.address(name))
        if not arguments:  # It then takes any that are ctypes' own objects, bytes or None.
            function.argtypes = None  # type: ignore[assignment]
        function.library = self  # type: ignore[attr-defined]  # The code is unloaded with it.
        return function
