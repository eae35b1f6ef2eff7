"""A PHM layer, which starts with a random table, rediscovers Hamilton's from quaternion data.

The data fix the table only up to a change of basis among the weights. Asking that the first unit
be a one, as in any algebra's table, settles that.
"""

import numpy as np

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Quaternion
from gentensor.nn.functional import mse_loss
from plotting import plot_curves

UNITS = "1ijk"


@gt.compile
def learn(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


def main(steps=1500, output="learn_hamilton.png"):
    """Returns the table that was learnt."""
    gt.random.seed(0)
    x = gt.random.normal((128, 6), Quaternion[gt.float32])
    y = x @ gt.random.normal((6, 6), Quaternion[gt.float32], std=0.3)
    inputs, targets = (t.components.reshape(128, 24) for t in (x, y))  # The layer sees only reals.

    layer, losses = nn.PHMLinear(24, 24, n=4, bias=False), []
    optimizer = optim.Adam(layer.parameters(), lr=0.02)
    schedule = optim.CosineAnnealingLR(optimizer, steps)
    for step in range(1, steps + 1):
        loss = learn(layer, optimizer, inputs, targets)
        schedule.step()
        losses.append(loss.item())
        if step % 300 == 0:
            print(f"step {step:4}  loss {loss:.1e}", flush=True)

    table = gt.linalg.solve(layer.table[0], layer.table).numpy()
    for name, row in zip(UNITS, table, strict=True):
        largest = np.abs(row).argmax(-1)
        print(name, "|", *(f"{row[j, k]:+.3f} {UNITS[k]} " for j, k in enumerate(largest)))
    plot_curves({"PHM layer": losses}, output)
    return table


if __name__ == "__main__":
    main()
