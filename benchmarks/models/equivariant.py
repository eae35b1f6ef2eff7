"""A network of the four equivariant layers, and its twin on `torch.einsum` and the dense table.

The twin follows the layers of Ruhe, Brandstetter and Forré (2023). Its tensors are
`(batch, channels, blades)`.
"""

import torch

import gentensor as gt
from benchmarks.models.twins import Twins
from gentensor import nn


def dense_table(algebra):
    """`table[i, j, k]` is the coefficient of blade k in the product of blades i and j."""
    table = torch.zeros((len(algebra.grades),) * 3)
    for place, constant in gt.structure_constants(algebra).items():
        table[place] = float(constant)
    return table


def parameter(t):
    return torch.nn.Parameter(torch.tensor(t.detach().numpy()))


class Graded(torch.nn.Module):
    """The twin of a layer of a whole algebra. It starts with that layer's weights."""

    def __init__(self, layer, algebra):
        super().__init__()
        self.weight = parameter(layer.weight)
        if getattr(layer, "bias", None) is not None:
            self.bias = parameter(layer.bias)
        self.grades = torch.tensor(algebra.grades)
        self.table = dense_table(algebra).to(self.weight.dtype)
        self.members = torch.nn.functional.one_hot(self.grades).to(self.weight.dtype)
        reversal = (-1) ** (self.grades * (self.grades - 1) // 2)
        self.forms = (self.table[:, :, 0].diagonal() * reversal)[:, None] * self.members

    def squares(self, x):
        """The quadratic form of each grade."""
        return (x * x) @ self.forms

    def by_blade(self, by_grade):
        return by_grade @ self.members.T


class GradeLinear(Graded):
    def forward(self, x):
        y = torch.einsum("bmi,mni->bni", x, self.by_blade(self.weight))
        return y + self.bias[:, None] * self.members[:, 0]


class GeometricProduct(Graded):
    def __init__(self, layer, algebra):
        super().__init__(layer, algebra)
        self.linear = GradeLinear(layer.linear, algebra)
        members = self.members.T
        masks = [
            torch.einsum("i,j,k->ijk", members[i], members[j], members[k])
            for i, j, k in layer.triples
        ]
        self.tables = torch.stack(masks) * self.table

    def forward(self, x):
        weight = torch.einsum("nt,tijk->nijk", self.weight, self.tables)
        return torch.einsum("bni,nijk,bnj->bnk", x, weight, self.linear(x))


class GradeNorm(Graded):
    def __init__(self, layer, algebra):
        super().__init__(layer, algebra)
        self.eps = layer.eps

    def forward(self, x):
        sizes = torch.sqrt(self.squares(x).abs() + self.eps)
        return x / self.by_blade(1 + torch.sigmoid(self.weight) * (sizes - 1))


class GradeGate(Graded):
    def forward(self, x):
        invariants = torch.cat([x[..., :1], self.squares(x)[..., 1:]], -1)
        return x * self.by_blade(torch.sigmoid(self.weight * invariants + self.bias))


TWINS = {
    nn.GradeLinear: GradeLinear,
    nn.GeometricProduct: GeometricProduct,
    nn.GradeNorm: GradeNorm,
    nn.GradeGate: GradeGate,
}


def twin_of(layer, algebra):
    return TWINS[type(layer)](layer, algebra)


def network(algebra, channels, batch, blocks=2):
    layers = []
    for _ in range(blocks):
        layers += [
            nn.GradeLinear(channels, channels, algebra=algebra),
            nn.GradeGate(channels, algebra=algebra),
            nn.GeometricProduct(channels, algebra=algebra),
            nn.GradeNorm(channels, algebra=algebra),
        ]
    layers.append(nn.GradeLinear(channels, channels, algebra=algebra))
    twin = torch.nn.Sequential(*(twin_of(layer, algebra) for layer in layers))
    data = [gt.random.normal((batch, channels), algebra[gt.float32]) for _ in range(2)]
    return Twins(nn.Sequential(*layers), data, twin, [torch.tensor(t.numpy()) for t in data])
