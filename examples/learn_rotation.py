"""A trivector net learns a rotation of space from points in one plane, where a real net cannot.

Each weight of a trivector layer is itself a rotation, so the plane settles what happens off it.
"""

import numpy as np
from scipy.spatial.transform import Rotation

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Real, Trivector
from gentensor.nn.functional import mse_loss
from plotting import plot_curves


@gt.compile
def learn(model, optimizer, x, y):
    optimizer.zero_grad()
    loss = mse_loss(model(x), y)
    loss.backward()
    optimizer.step()
    return loss


def main(steps=600, output="learn_rotation.png"):
    """Returns each net's mean squared distance from SciPy's rotation, on points anywhere."""
    rotation, points = (
        Rotation.from_rotvec([0.5, -1.0, 1.5]),
        np.random.default_rng(0).normal(size=(200, 3)),
    )
    flat, curves = points[:32] * [1, 1, 0], {}
    for name, algebra, shape in (("trivector", Trivector, (1, 3)), ("real", Real, (3,))):
        x, y, anywhere, wanted = (
            gt.tensor(p.reshape(-1, *shape), algebra[gt.float32])
            for p in (flat, rotation.apply(flat), points, rotation.apply(points))
        )
        gt.random.seed(0)
        model = nn.Linear(shape[0], shape[0], algebra=algebra)
        optimizer, curves[name] = optim.Adam(model.parameters(), lr=0.03), []
        for step in range(1, steps + 1):
            loss = learn(model, optimizer, x, y)
            curves[name].append(
                mse_loss(model(anywhere), wanted, reduction="sum").item() / len(points)
            )
            if step % 200 == 0:
                print(
                    f"{name:9} step {step}  on the plane {loss:.1e}  off it {curves[name][-1]:.1e}"
                )
    plot_curves(curves, output, y="squared error, off the plane too")
    return {name: curve[-1] for name, curve in curves.items()}


if __name__ == "__main__":
    main()
