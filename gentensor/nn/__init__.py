"""Neural layers over any algebra. Channels come last, and count elements, not reals."""

import typing as _typing

from gentensor import _moved
from gentensor._compile.compiled import module_compilers as _module_compilers
from gentensor._core.absent_names import advising as _advising
from gentensor.nn import functional
from gentensor.nn._attention import (
    MultiheadAttention,
    TransformerDecoderLayer,
    TransformerEncoderLayer,
)
from gentensor.nn._compiled import compiled_form as _compiled_form
from gentensor.nn._convolution import (
    Conv1d,
    Conv2d,
    Conv3d,
    ConvTranspose1d,
    ConvTranspose2d,
    ConvTranspose3d,
)
from gentensor.nn._equivariant import GeometricProduct, GradeGate, GradeLinear, GradeNorm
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
    "GeometricProduct",
    "GradeGate",
    "GradeLinear",
    "GradeNorm",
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

_FOR_PYTORCH_USERS = {
    r"(BatchNorm|MaxPool|AvgPool|Dropout)[123]d": r"nn.\1, which serves any number of axes",
    r"ReLU|LeakyReLU|ELU|GELU|SiLU|Sigmoid|Tanh|Hardtanh|Softplus|(Log)?Softmax|\w+Loss": (
        "its function in nn.functional"
    ),
    r"Adaptive(Avg|Max)Pool[123]d": "a reduction over the spatial axes, as in x.mean((1, 2))",
    r"Identity": "nn.Sequential() with no layers",
    r"Transformer(Encoder|Decoder)": r"a list of nn.Transformer\1Layer",
    r"Parameter": "gt.tensor(data, algebra, requires_grad=True)",
    r"ModuleList|ModuleDict": "a plain list or dict",
    r"init": "a layer's init=, or assign to layer.weight[...] under gt.no_grad()",
    r"utils": "gt.optim.clip_grad_norm or gt.optim.clip_grad_value to clip gradients",
}

if not _typing.TYPE_CHECKING:
    __getattr__ = _advising(__name__, _FOR_PYTORCH_USERS)

_module_compilers.append(_compiled_form)
_moved.publish_all(__name__)
