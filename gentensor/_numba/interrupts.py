"""Runs Numba's code on threads that Ctrl-C, or an error on one of them, can stop.

The threads of one map share a flag. Each keeps the flag's address in thread-local storage, where
any function that was compiled by `StoppableCompiler` finds it without being passed it.
"""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Callable, Sequence
from queue import SimpleQueue

from llvmlite import ir
from numba import types
from numba.core import analysis, cgutils, compiler, compiler_machinery, lowering, typed_passes
from numba.core.base import BaseContext
from numba.core.ir import Block, Expr
from numba.core.typing import Context, Signature
from numba.extending import intrinsic

from gentensor.kernels.cpu.interrupts import receive
from gentensor.kernels.cpu.threads import get_num_threads
from gentensor.kernels.interning import cached_property

_RANGES_PER_THREAD = 32
"""Many, as a loop may take far longer for some elements than for others."""

_SHORTEST_RANGE = 64

_MOST_UNCHECKED_STEPS = 1 << 24
"""A `for` loop of no more steps reads the flag only as it begins, so that it can be vectorised."""

_WORD = ctypes.c_void_p
_KEY = ctypes.PYFUNCTYPE(_WORD)(("PyThread_tss_alloc", ctypes.pythonapi))()
ctypes.PYFUNCTYPE(ctypes.c_int, _WORD)(("PyThread_tss_create", ctypes.pythonapi))(_KEY)
_store = ctypes.PYFUNCTYPE(ctypes.c_int, _WORD, _WORD)(("PyThread_tss_set", ctypes.pythonapi))


def _flag_address(builder: ir.IRBuilder) -> ir.Value:
    """This thread's flag. One that Numba started for a `prange` gets a flag that is never set."""
    signature = ir.FunctionType(cgutils.voidptr_t, [cgutils.voidptr_t])
    lookup = cgutils.get_or_insert_function(builder.module, signature, "PyThread_tss_get")
    for attribute in ("readnone", "nounwind"):  # LLVM may then call it once, outside the loops.
        lookup.attributes.add(attribute)
    address = builder.call(lookup, [cgutils.intp_t(_KEY).inttoptr(cgutils.voidptr_t)])
    unset = cgutils.global_constant(builder, "never_set", cgutils.int8_t(0))
    return builder.select(cgutils.is_null(builder, address), unset, address)


def _raise_if_set(context: BaseContext, builder: ir.IRBuilder, flag: ir.Value) -> None:
    is_set = cgutils.is_true(builder, builder.load_atomic(flag, "monotonic", 1))
    with builder.if_then(is_set, likely=False):
        context.call_conv.return_user_exc(builder, KeyboardInterrupt)


@intrinsic
def raise_if_stopped(typing_context: Context) -> tuple[Signature, Callable[..., ir.Value]]:
    """For compiled code to call where it should read the flag."""

    def generate(
        context: BaseContext,
        builder: ir.IRBuilder,
        signature: Signature,
        values: Sequence[ir.Value],
    ) -> ir.Value:
        _raise_if_set(context, builder, _flag_address(builder))
        return context.get_dummy_value()

    return types.none(), generate


class _Lower(lowering.Lower):  # type: ignore[misc]
    """Reads the flag as a loop or a recursive call begins, and at each step of a long loop."""

    def init(self) -> None:
        super().init()
        self._loops = analysis.compute_cfg_from_blocks(self.blocks).loops()
        self._is_long: dict[int, ir.Value] = {}

    @cached_property
    def _labels(self) -> dict[Block, int]:
        return {block: label for label, block in self.blocks.items()}

    def _check(self) -> None:
        _raise_if_set(self.context, self.builder, _flag_address(self.builder))

    def pre_block(self, block: Block) -> None:
        if (label := self._labels[block]) in self._loops:
            is_for = label in self._is_long
            is_long = self.builder.load(self._is_long[label]) if is_for else cgutils.true_bit
            flag = _flag_address(self.builder)
            with self.builder.if_then(is_long):
                _raise_if_set(self.context, self.builder, flag)
        super().pre_block(block)

    def lower_expr(self, result_type: types.Type, expr: Expr) -> ir.Value:
        if expr.op == "call" and isinstance(self.typeof(expr.func.name), types.RecursiveCall):
            self._check()
        value = super().lower_expr(result_type, expr)
        if expr.op == "getiter":
            self._check()
            is_long = cgutils.alloca_once_value(self.builder, self._may_be_long(result_type, value))
            self._is_long |= dict.fromkeys(self._cur_ir_block.terminator.get_targets(), is_long)
        return value

    def _may_be_long(self, iterator_type: types.Type, iterator: ir.Value) -> ir.Value:
        if not isinstance(iterator_type, types.RangeIteratorType):
            return cgutils.bool_t(not isinstance(iterator_type, types.ArrayIterator))
        fields = self.context.make_helper(self.builder, iterator_type, iterator)
        steps = self.builder.load(fields.count)
        return self.builder.icmp_unsigned(">", steps, steps.type(_MOST_UNCHECKED_STEPS))


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "gentensor_stoppable_lowering"
    lowering_class = _Lower


class StoppableCompiler(compiler.Compiler):  # type: ignore[misc]
    """Numba's compiler, with loops that raise once their thread's flag is set."""

    def define_pipelines(self) -> list[compiler_machinery.PassManager]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, description)
            for step, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


def on_threads(work: Callable[[int, int], None], size: int) -> None:
    """Share out `work(begin, end)`. An error or Ctrl-C stops every thread.

    The threads are daemons and are then not waited for, as one may be in a long foreign call.
    """
    grain = max(_SHORTEST_RANGE, size // (_RANGES_PER_THREAD * get_num_threads()))
    starts, flag = range(0, size, grain), ctypes.c_bool(False)
    remaining = iter(starts)
    outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def serve() -> None:
        try:
            _store(_KEY, ctypes.addressof(flag))
            for start in remaining:
                work(start, min(start + grain, size))
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    count = min(get_num_threads(), len(starts))
    try:
        for _ in range(count):
            threading.Thread(target=serve, name="gentensor-numba", daemon=True).start()
        for _ in range(count):
            if (error := receive(outcomes)) is not None:
                raise error
    finally:
        flag.value = True
