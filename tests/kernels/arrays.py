"""Programs run on NumPy's arrays, whose last axis holds each element's scalars."""

from gentensor.kernels.programs.loops import broadcast_nest


def run_map(device, program, *values):
    """On the host, in place."""
    arrays = list(map(device.from_library, values))
    shapes = [array.form.shape for array in arrays]
    device.run(program, broadcast_nest(shapes[-1], *shapes), arrays)
