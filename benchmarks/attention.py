"""Transformer layers of quaternions, and their twins on PyTorch's own fused attention."""

from functools import partial

import torch
from torch.nn import functional

import gentensor as gt
from benchmarks.blocks import right_blocks
from gentensor import nn
from gentensor.algebras import Quaternion

HEADS = 4


def parameter(*tensors):
    """The tensors side by side, along their last axis of elements."""
    return torch.nn.Parameter(torch.cat([torch.tensor(t.numpy()) for t in tensors], -2))


class BlockLinear(torch.nn.Module):
    """The twin of some linear layers on one input, as a single real product."""

    def __init__(self, *layers):
        super().__init__()
        weights = parameter(*(layer.weight for layer in layers)).detach()
        self.parts = torch.nn.Parameter(weights.permute(2, 0, 1).contiguous())
        self.bias = parameter(*(layer.bias for layer in layers))

    def forward(self, x):
        rows = [torch.stack(row, -1) for row in right_blocks(*self.parts)]
        weight = torch.stack(rows, 1).flatten(0, 1).flatten(1)
        return functional.linear(x, weight.T, self.bias.flatten())


class BlockNorm(torch.nn.Module):
    """Each component has its own mean, and an element's variance is four times a component's."""

    def __init__(self, norm):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.tensor(norm.weight.numpy()))
        self.bias, self.eps = parameter(norm.bias), norm.eps

    def forward(self, x):
        elements = x.unflatten(-1, (-1, 4))
        centred = (elements - elements.mean(-2, keepdim=True)).flatten(-2)
        weight = (self.weight / 2).repeat_interleave(4)
        return functional.layer_norm(
            centred, weight.shape, weight, self.bias.flatten(), self.eps / 4
        )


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


def loss_of(model, x, target):
    return nn.functional.mse_loss(model(x), target)


def twin_loss_of(twin, x, target):
    return 4 * functional.mse_loss(twin(x), target)


def encoder(size, batch, length):
    """The feed-forward block is four times as wide as the layer."""
    gt.random.seed(0)
    model = nn.TransformerEncoderLayer(size, HEADS, 4 * size, dropout=0, algebra=Quaternion)
    inputs = [gt.random.normal((batch, length, size), Quaternion[gt.float32]) for _ in range(2)]
    twin_inputs = [torch.tensor(t.numpy()).flatten(-2) for t in inputs]
    return model, loss_of, inputs, BlockEncoderLayer(model), twin_loss_of, twin_inputs


MODELS = [
    ("transformer layer of 64, 16 sequences of 64", partial(encoder, 64, 16, 64)),
    ("transformer layer of 32, 2 sequences of 1,024", partial(encoder, 32, 2, 1024)),
]
