"""Quaternion layers as PyTorch users write them: each weight expanded to a real 4x4 block."""

import torch
from torch.nn import functional


def right_blocks(w, x, y, z, concatenate):
    """The real matrix, with inputs down and outputs across, of multiplying by a weight."""
    rows = [(w, x, y, z), (-x, w, -z, y), (-y, z, w, -x), (-z, -y, x, w)]
    return concatenate([concatenate(row, 1) for row in rows], 0)


class BlockConvolution(torch.nn.Module):
    """The twin of a gentensor layer, on channels that are grouped by component."""

    def __init__(self, layer):
        super().__init__()
        parts = torch.tensor(layer.weight.numpy()).permute(4, 2, 3, 0, 1)
        self.parts = torch.nn.Parameter(parts.contiguous())
        self.bias = torch.nn.Parameter(torch.tensor(layer.bias.numpy()).T.flatten())
        self.options = {"stride": layer.stride, "padding": layer.padding}
        self.output_padding = getattr(layer, "output_padding", None)

    def forward(self, x):
        weight = right_blocks(*self.parts, torch.cat)
        if self.output_padding is None:
            return functional.conv2d(x, weight.transpose(0, 1), self.bias, **self.options)
        return functional.conv_transpose2d(
            x, weight, self.bias, output_padding=self.output_padding, **self.options
        )


def planar(t, memory_format):
    """A gentensor image as a PyTorch one, with its channels grouped by component."""
    channels = torch.tensor(t.numpy()).permute(0, 4, 3, 1, 2).flatten(1, 2)
    return channels.contiguous(memory_format=memory_format)
