"""When a product may go through a GPU's tensor cores, which round its factors."""

from __future__ import annotations

from functools import lru_cache

from gentensor._core.precision import current_mode
from gentensor.kernels.analysis.linearity import Table
from gentensor.kernels.analysis.schemes import direct_scheme
from gentensor.kernels.programs import recipes
from gentensor.kernels.programs.primitives import Contract, Factors
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.scalars import BFLOAT16, FLOAT32, ScalarType


def allows_tf32(device: Device) -> bool:
    return device.has_tensor_cores and current_mode() == "tf32"


def for_floats(program: Contract, device: Device) -> Contract:
    """A program of real multiply-adds, through TF32 if it is in float32 and the mode says so."""
    if allows_tf32(device) and program.outputs[0].type is FLOAT32:
        return recipes.on_tensor_cores(program, Factors.TF32, FLOAT32)
    return program


@lru_cache(maxsize=256)
def for_halves(program: Contract, table: Table, half: ScalarType, may_round: bool) -> Contract:
    """A program in float32 for `table`, as one that reads halves where they lie.

    The planes of a direct product are usually the components themselves, up to their signs, and so
    multiply exactly. Those of a scheme are sums, which are rounded only if the mode allows it, and
    never to float16, in which they could overflow.
    """
    if may_round and half is BFLOAT16:
        return recipes.on_tensor_cores(program, Factors.BFLOAT16, half)
    planes = {plane for left, right, _ in direct_scheme(table) for plane in (left, right)}
    if all(map(recipes.is_signed_copy, planes)):
        exact = Factors.BFLOAT16 if half is BFLOAT16 else Factors.FLOAT16
        return recipes.on_tensor_cores(recipes.by_table(table, FLOAT32), exact, half)
    return recipes.on_tensor_cores(program, Factors.TF32 if may_round else None, half)
