"""Quaternion LSTMs, and their twins on PyTorch's own fused LSTM, for whole steps of training."""

from functools import partial

import torch

import gentensor as gt
from benchmarks.blocks import right_blocks
from gentensor import nn
from gentensor.algebras import Quaternion
from gentensor.nn.functional import mse_loss


class BlockLinear(torch.nn.Module):
    """The quaternion parameters of a gentensor `Linear`, which it expands to a real matrix."""

    def __init__(self, layer):
        super().__init__()
        parts = torch.tensor(layer.weight.detach().copy().numpy()).permute(2, 1, 0)
        self.parts = torch.nn.Parameter(parts.contiguous())
        self.bias = torch.nn.Parameter(torch.tensor(layer.bias.detach().copy().numpy()).flatten())

    def matrix(self):
        """With outputs down and inputs across, and the components of each element adjacent."""
        rows = [torch.stack(row, 1) for row in right_blocks(*self.parts)]
        return torch.stack(rows, -1).flatten(0, 1).flatten(-2)


class BlockLSTM(torch.nn.Module):
    """The twin of a gentensor LSTM of one layer and one direction."""

    def __init__(self, layer):
        super().__init__()
        (cell,) = layer.cells
        self.input, self.hidden = BlockLinear(cell.input), BlockLinear(cell.hidden)
        self.size = 4 * layer.hidden_size

    def forward(self, x):
        weights = [self.input.matrix(), self.hidden.matrix(), self.input.bias, self.hidden.bias]
        zeros = x.new_zeros(1, len(x), self.size)
        options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "train": self.training}
        return torch.lstm(
            x, (zeros, zeros), weights, **options, bidirectional=False, batch_first=True
        )


def loss_of(model, x, target):
    return mse_loss(model(x)[0], target)


def twin_loss_of(twin, x, target):
    """Our mean is over elements, and each has four components."""
    return 4 * torch.nn.functional.mse_loss(twin(x)[0], target)


def lstm(size, batch, steps):
    gt.random.seed(0)
    model = nn.LSTM(size, size, algebra=Quaternion)
    inputs = [gt.random.normal((batch, steps, size), Quaternion[gt.float32]) for _ in range(2)]
    twin_inputs = [torch.tensor(t.copy().numpy()).flatten(-2) for t in inputs]
    return model, loss_of, inputs, BlockLSTM(model), twin_loss_of, twin_inputs


MODELS = [
    ("LSTM of 16, batch 8, 50 steps", partial(lstm, 16, 8, 50)),
    ("LSTM of 64, batch 32, 50 steps", partial(lstm, 64, 32, 50)),
]
