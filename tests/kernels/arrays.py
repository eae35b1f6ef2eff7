"""Runs a program on NumPy's arrays, and finds out which programs some work runs."""

from unittest import mock

from gentensor._engine import door
from gentensor.kernels.programs.loops import broadcast_nest


def run_map(device, program, *values):
    """On the host, in place."""
    arrays = list(map(device.from_library, values))
    shapes = [array.form.shape for array in arrays]
    device.run(program, broadcast_nest(shapes[-1], *shapes), arrays)


def programs_of(work):
    """The programs that some work runs."""
    with mock.patch.object(door, "plan", side_effect=door.plan) as plan:
        work()
    return [call.args[1] for call in plan.call_args_list]
