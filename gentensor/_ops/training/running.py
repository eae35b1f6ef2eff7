"""State that follows the data, and that a step which has failed must leave as it was."""

from __future__ import annotations

from gentensor._core.tensor import Tensor
from gentensor._engine import failures
from gentensor.algebras.protocol import where
from gentensor.kernels.scalar.checks import NO_FAILURE


def advance(state: Tensor, value: Tensor) -> None:
    """`state[...] = value`, unless a kernel on its device has failed since the last read."""
    if not state._device.is_host:
        value = where(failures.flag_of(state._device) == NO_FAILURE, value, state)
    state[...] = value
