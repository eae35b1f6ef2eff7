"""Activations, attention, losses, pooling and sizing: the parts that have no parameters."""

import typing as _typing

from gentensor import _moved
from gentensor._core.absent_names import advising as _advising
from gentensor.nn._activations import (
    elu,
    gelu,
    hardtanh,
    leaky_relu,
    log_softmax,
    modrelu,
    nonlinear_decay,
    real_relu,
    relu,
    sigmoid,
    silu,
    softmax,
    softplus,
    squash,
    tanh,
    yamatani,
    zrelu,
)
from gentensor.nn._dot_attention import scaled_dot_product_attention
from gentensor.nn._losses import (
    binary_cross_entropy_with_logits,
    cross_entropy,
    hinge_loss,
    huber_loss,
    l1_loss,
    mse_loss,
    multibox_loss,
)
from gentensor.nn._sizing import (
    avg_pool,
    channel_to_space,
    column_to_image,
    image_to_column,
    max_pool,
    space_to_channel,
    stride_pool,
    upsample,
)
from gentensor.nn._stateless import dropout

__all__ = [
    "avg_pool",
    "binary_cross_entropy_with_logits",
    "channel_to_space",
    "column_to_image",
    "cross_entropy",
    "dropout",
    "elu",
    "gelu",
    "hardtanh",
    "hinge_loss",
    "huber_loss",
    "image_to_column",
    "l1_loss",
    "leaky_relu",
    "log_softmax",
    "max_pool",
    "modrelu",
    "mse_loss",
    "multibox_loss",
    "nonlinear_decay",
    "real_relu",
    "relu",
    "scaled_dot_product_attention",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "space_to_channel",
    "squash",
    "stride_pool",
    "tanh",
    "upsample",
    "yamatani",
    "zrelu",
]

_FOR_PYTORCH_USERS = {
    r"(max_pool|avg_pool|dropout)[123]d": r"\1, which serves any number of axes",
    r"(conv|conv_transpose)[123]d": r"gt.\1, which takes the channels last",
    r"pad|one_hot": r"gt.\g<0>",
    r"linear": "x @ weight + bias, with a weight of shape (in, out)",
    r"interpolate": "upsample",
    r"nll_loss": "cross_entropy, which also takes log-probabilities",
}

if not _typing.TYPE_CHECKING:
    __getattr__ = _advising(__name__, _FOR_PYTORCH_USERS)

_moved.publish_all(__name__)
