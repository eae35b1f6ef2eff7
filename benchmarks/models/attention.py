"""Transformer layers of quaternions, and their twins on PyTorch's own fused attention."""

import torch
from torch.nn import functional

from benchmarks.blocks import BlockLinear, flat
from benchmarks.models.twins import Twins, random_data
from gentensor import nn
from gentensor.algebras import Quaternion

HEADS = 4


class BlockNorm(torch.nn.Module):
    """Each component has its own mean, and an element's variance is four times a component's."""

    def __init__(self, norm):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(norm.weight.numpy()))
        self.bias, self.eps = torch.nn.Parameter(flat(norm.bias)), norm.eps

    def forward(self, x):
        elements = x.unflatten(-1, (-1, 4))
        centred = (elements - elements.mean(-2, keepdim=True)).flatten(-2)
        weight = (self.weight / 2).repeat_interleave(4)
        return functional.layer_norm(centred, weight.shape, weight, self.bias, self.eps / 4)


class BlockEncoderLayer(torch.nn.Module):
    """The twin of a `TransformerEncoderLayer`, on real features that are grouped by element."""

    def __init__(self, layer):
        super().__init__()
        (attention,) = layer.attentions
        self.heads = attention.num_heads
        self.projections = BlockLinear(attention.query, attention.key, attention.value)
        self.output = BlockLinear(attention.output)
        self.linear1, self.linear2 = BlockLinear(layer.linear1), BlockLinear(layer.linear2)
        self.norm1, self.norm2 = map(BlockNorm, layer.norms)

    def forward(self, x):
        parts = self.projections(x).unflatten(-1, (3, self.heads, -1)).unbind(2)
        mixed = functional.scaled_dot_product_attention(*(t.transpose(1, 2) for t in parts))
        x = self.norm1(x + self.output(mixed.transpose(1, 2).flatten(2)))
        return self.norm2(x + self.linear2(functional.relu(self.linear1(x))))


def encoder(size, batch, length):
    """The feed-forward block is four times as wide as the layer."""
    model = nn.TransformerEncoderLayer(size, HEADS, 4 * size, dropout=0, algebra=Quaternion)
    data = random_data(batch, length, size)
    return Twins(model, data, BlockEncoderLayer(model), [flat(t) for t in data])
