"""What someone who knows PyTorch is likely to write gets a message with the cause and the fix."""

import copy

import numpy as np
import pytest
import torch

import gentensor as gt
from gentensor import AlgebraError, DeviceError, ShapeError, nn, optim
from gentensor.algebras import Quaternion
from gentensor.nn import functional
from gentensor.torch import wrap

QUATERNIONS = gt.zeros((2, 3), Quaternion[gt.float32])


def layer():
    return nn.Linear(3, 2, algebra=Quaternion)


MISTAKES = {
    "components as reals": (
        lambda: layer()(np.ones((2, 3, 4))),
        AlgebraError,
        r"read components with gt\.asarray",
    ),
    "no algebra": (
        lambda: nn.Linear(3, 2)(QUATERNIONS),
        AlgebraError,
        "give the layer that `algebra=`",
    ),
    "features in reals": (
        lambda: nn.Linear(12, 2, algebra=Quaternion)(QUATERNIONS),
        ShapeError,
        "counted in elements",
    ),
    "channels first": (
        lambda: nn.Conv2d(3, 4, 3)(gt.zeros((1, 3, 8, 8))),
        ShapeError,
        r"gt\.moveaxis\(x, 1, -1\)",
    ),
    "stride by position": (
        lambda: nn.Conv2d(3, 4, 3, 1, 1),
        TypeError,
        r"too many .* as Conv2d\(in_channels, out_channels, kernel_size, stride=\.\.\., ",
    ),
    "another keyword": (
        lambda: nn.MaxPool(kernel_size=2),
        TypeError,
        r"'kernel_size'; call it as MaxPool\(window, stride=None, padding=\.\.\.\)",
    ),
    "dtype": (lambda: nn.Linear(3, 2, dtype=torch.float64), TypeError, "a part of algebra="),
    "to a torch dtype": (lambda: layer().to(torch.float64), DeviceError, r"model\.astype"),
    "to a scalar": (lambda: layer().to(gt.float64), DeviceError, r"model\.astype"),
    "activation as a class": (lambda: nn.SiLU(), AttributeError, r"function in nn\.functional"),
    "pooling by rank": (lambda: functional.max_pool2d, AttributeError, "use max_pool, which"),
    "functional pad": (lambda: functional.pad, AttributeError, r"use gt\.pad$"),
    "no such name": (lambda: functional.nothing, AttributeError, "no attribute 'nothing'$"),
    "list of layers": (lambda: nn.Sequential([layer()]), TypeError, r"Sequential\(\*layers\)"),
    "class for a layer": (lambda: nn.Sequential(nn.Flatten), TypeError, r"as Flatten\(\.\.\.\)"),
    "torch's weights": (
        lambda: nn.Linear(3, 2).load_state_dict(torch.nn.Linear(3, 2).state_dict()),
        ShapeError,
        r"weight: .* \(\*kernel, in, out\), so move its axes",
    ),
    "target as reals": (
        lambda: functional.mse_loss(QUATERNIONS, np.ones((2, 3, 4))),
        AlgebraError,
        r"one algebra, .* read components with gt\.asarray",
    ),
    "quaternion scores": (
        lambda: functional.cross_entropy(QUATERNIONS, [0, 1]),
        AlgebraError,
        r"real scores, .* use their gt\.abs",
    ),
    "optimiser of a module": (lambda: optim.Adam(layer()), TypeError, r"model\.parameters\(\)"),
    "optimiser of a state": (
        lambda: optim.Adam(layer().state_dict()),
        TypeError,
        r"pass model\.parameters\(\)",
    ),
    "optimiser of a wrapper": (
        lambda: optim.Adam(wrap(layer()).parameters()),
        TypeError,
        r"use torch\.optim",
    ),
    "lr_scheduler": (lambda: optim.lr_scheduler, AttributeError, r"gt\.optim\.StepLR"),
    "layer not wrapped": (
        lambda: layer()(torch.ones(2, 3, 4, requires_grad=True)),
        TypeError,
        r"gentensor\.torch\.wrap\(layer\)",
    ),
    "flat features": (
        lambda: wrap(layer())(torch.ones(2, 12)),
        ShapeError,
        r'unflatten\(-1, \(-1, 4\)\), or wrap with layout="blocks"',
    ),
}


@pytest.mark.parametrize(("mistake", "error", "message"), MISTAKES.values(), ids=MISTAKES)
def test_the_message_names_the_cause_and_the_fix(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()


def test_a_subclass_may_take_what_the_layers_refuse():
    class Typed(nn.Linear):
        def __init__(self, size, bias, extra, dtype):
            super().__init__(size, size + extra, bias=bias, algebra=dtype)

    assert copy.deepcopy(Typed(2, False, 1, dtype=gt.float64)).weight.shape == (2, 3)
