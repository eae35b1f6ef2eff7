"""Swaps the quaternion layers of a PyTorch model for gentensor's, and carries the weights over.

The two layers here are written as most published quaternion code writes them: four real weights,
expanded to one real block at each call, on channels in the order [r... i... j... k...].
"""

import copy

import torch
from torch.nn import functional

import gentensor as gt
from gentensor.algebras import Quaternion
from gentensor.torch import wrap


class QuaternionLayer(torch.nn.Module):
    def __init__(self, shape, outputs):
        super().__init__()
        self.r_weight, self.i_weight, self.j_weight, self.k_weight = (
            torch.nn.Parameter(0.1 * torch.randn(shape)) for _ in range(4)
        )
        self.bias = torch.nn.Parameter(0.1 * torch.randn(outputs))

    def parts(self):
        return self.r_weight, self.i_weight, self.j_weight, self.k_weight

    def block(self, inputs_on, outputs_on):
        """The real matrix of `weight * x`."""
        r, i, j, k = self.parts()
        rows = [(r, -i, -j, -k), (i, r, -k, j), (j, k, r, -i), (k, -j, i, r)]
        return torch.cat([torch.cat(row, inputs_on) for row in rows], outputs_on)


class QuaternionLinear(QuaternionLayer):
    def __init__(self, inputs, outputs):
        super().__init__((inputs // 4, outputs // 4), outputs)

    def forward(self, x):
        return functional.linear(x, self.block(0, 1).T, self.bias)


class QuaternionConv2d(QuaternionLayer):
    def __init__(self, inputs, outputs, size, stride=1, padding=0):
        super().__init__((outputs // 4, inputs // 4, size, size), outputs)
        self.options = {"stride": stride, "padding": padding}

    def forward(self, x):
        return functional.conv2d(x, self.block(1, 0), self.bias, **self.options)


def replacement(published):
    """A wrapped layer that computes what a published one does. Its sizes count quaternions."""
    weight = torch.stack(published.parts(), -1).detach()
    options = {"algebra": Quaternion, "side": "left"}
    if isinstance(published, QuaternionConv2d):
        weight = weight.permute(2, 3, 1, 0, 4)  # To (height, width, in, out, component).
        *size, inputs, outputs, _ = weight.shape
        layer = gt.nn.Conv2d(inputs, outputs, size, **published.options, **options)
    else:
        layer = gt.nn.Linear(*weight.shape[:2], **options)
    wrapped = wrap(layer, layout="blocks")
    wrapped.load_state_dict({"weight": weight, "bias": published.bias.view(4, -1).T})
    return wrapped


def losses_in_training(model, images, labels, steps):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    losses = []
    for _ in range(steps):
        optimizer.zero_grad()
        loss = functional.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def main(steps=20):
    torch.manual_seed(0)
    published = torch.nn.Sequential(
        QuaternionConv2d(4, 16, 3, stride=2, padding=1),
        torch.nn.ReLU(),
        torch.nn.Flatten(),
        QuaternionLinear(16 * 4 * 4, 32),
        torch.nn.ReLU(),
        torch.nn.Linear(32, 10),
    )
    swapped = torch.nn.Sequential(
        *(replacement(x) if isinstance(x, QuaternionLayer) else copy.deepcopy(x) for x in published)
    )
    images, labels = torch.randn(16, 4, 8, 8), torch.randint(10, (16,))
    theirs, ours = (losses_in_training(x, images, labels, steps) for x in (published, swapped))
    for step in (0, steps - 1):
        print(f"step {step:2}: loss {theirs[step]:.5f} as published, {ours[step]:.5f} as swapped")
    return theirs, ours


if __name__ == "__main__":
    main()
