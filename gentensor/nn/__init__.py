"""Neural layers over any algebra. Channels come last, and count elements, not reals."""

from gentensor.nn import functional
from gentensor.nn._attention import (
    MultiheadAttention,
    TransformerDecoderLayer,
    TransformerEncoderLayer,
)
from gentensor.nn._convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from gentensor.nn._linear import Embedding, Linear
from gentensor.nn._module import Module, Sequential
from gentensor.nn._normalisation import BatchNorm, GroupNorm, LayerNorm, RMSNorm
from gentensor.nn._phm import PHMConv1d, PHMConv2d, PHMConv3d, PHMLinear
from gentensor.nn._recurrent import GRU, LSTM, RNN
from gentensor.nn._stateless import AvgPool, Dropout, Flatten, MaxPool, Upsample

__all__ = [
    "GRU",
    "LSTM",
    "RNN",
    "AvgPool",
    "BatchNorm",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "LayerNorm",
    "Linear",
    "MaxPool",
    "Module",
    "MultiheadAttention",
    "PHMConv1d",
    "PHMConv2d",
    "PHMConv3d",
    "PHMLinear",
    "RMSNorm",
    "Sequential",
    "TransformerDecoderLayer",
    "TransformerEncoderLayer",
    "Upsample",
    "functional",
]
