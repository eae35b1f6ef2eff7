"""A float32 regression that stalls, unless sums are taken in DoubleFloat and updates compensated.

Plain steps stop once they are below half an ulp of a weight, and plain sums add noise of their own.
"""

import itertools

import numpy as np

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import DoubleFloat
from gentensor.nn.functional import mse_loss
from plotting import plot_curves

FEATURES, SAMPLES = 64, 512


@gt.compile
def learn(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


def main(steps=3000, output="precise_regression.png"):
    """Returns the last loss for each choice."""
    random = np.random.default_rng(0)
    inputs = random.normal(size=(SAMPLES, FEATURES)).astype(np.float32)
    exact = inputs.astype(float) @ random.uniform(1, 2, (FEATURES, 1)).astype(np.float32)
    x, y, curves = gt.tensor(inputs), gt.tensor(exact, gt.float32), {}
    for accumulate, compensated in itertools.product((None, DoubleFloat), (False, True)):
        name = f"{'DoubleFloat' if accumulate else 'float32'} sums{', compensated' * compensated}"
        gt.random.seed(0)
        layer = nn.Linear(FEATURES, 1, bias=False, accumulate=accumulate)
        optimizer, curves[name] = (
            optim.SGD(layer.parameters(), lr=0.01, compensated=compensated),
            [],
        )
        for step in range(1, steps + 1):
            loss = learn(layer, optimizer, x, y)
            curves[name].append(loss.item())
            if step % 1000 == 0:
                print(f"{name:30} step {step}  loss {loss:.1e}", flush=True)
    plot_curves(curves, output)
    return {name: curve[-1] for name, curve in curves.items()}


if __name__ == "__main__":
    main()
