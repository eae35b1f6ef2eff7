"""Neural layers over any algebra. Channels come last, and count elements, not reals."""

from gentensor.nn import functional
from gentensor.nn._convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from gentensor.nn._linear import Linear
from gentensor.nn._module import Module, Sequential

__all__ = [
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Linear",
    "Module",
    "Sequential",
    "functional",
]
