"""Optimisers, which treat each real component as a parameter of its own, and their helpers."""

import typing as _typing

from gentensor import _moved
from gentensor._core.absent_names import advising as _advising
from gentensor.optim._adam import Adam, Adamax, AdamW, NAdam
from gentensor.optim._base import Optimizer
from gentensor.optim._clipping import clip_grad_norm, clip_grad_value
from gentensor.optim._descent import SGD, Adadelta, Adagrad, RMSprop
from gentensor.optim._schedules import CosineAnnealingLR, ExponentialLR, StepLR

__all__ = [
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "CosineAnnealingLR",
    "ExponentialLR",
    "NAdam",
    "Optimizer",
    "RMSprop",
    "StepLR",
    "clip_grad_norm",
    "clip_grad_value",
]

_FOR_PYTORCH_USERS = {r"lr_scheduler": "the schedules of gt.optim itself, such as gt.optim.StepLR"}

if not _typing.TYPE_CHECKING:
    __getattr__ = _advising(__name__, _FOR_PYTORCH_USERS)

_moved.publish_all(__name__)
