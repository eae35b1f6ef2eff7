"""An LSTM, whose twin runs on PyTorch's own fused one."""

import torch

from benchmarks.blocks import BlockLinear, flat
from benchmarks.models.twins import Twins, random_data
from gentensor import nn
from gentensor.algebras import Quaternion

fused_lstm = torch.compiler.disable(torch.lstm)
"""`torch.compile` leaves an `nn.LSTM` out of its graphs in the same way."""


class BlockLSTM(torch.nn.Module):
    """The twin of the outputs of an LSTM with one layer and one direction."""

    def __init__(self, layer):
        super().__init__()
        (cell,) = layer.cells
        self.input, self.hidden = BlockLinear(cell.input), BlockLinear(cell.hidden)
        self.size = 4 * layer.hidden_size

    def forward(self, x):
        weights = [self.input.matrix(), self.hidden.matrix(), self.input.bias, self.hidden.bias]
        zeros = x.new_zeros(1, len(x), self.size)
        options = {"has_biases": True, "num_layers": 1, "dropout": 0.0, "train": self.training}
        outputs, _, _ = fused_lstm(
            x, (zeros, zeros), weights, **options, bidirectional=False, batch_first=True
        )
        return outputs


def lstm(size, batch, steps):
    layer, data = nn.LSTM(size, size, algebra=Quaternion), random_data(batch, steps, size)
    model = nn.Sequential(layer, lambda outputs_and_state: outputs_and_state[0])
    return Twins(model, data, BlockLSTM(layer), [flat(t) for t in data])
