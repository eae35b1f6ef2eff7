"""An equivariant network predicts how bodies move, and keeps its error when they are rotated.

Every training system is a thin disc that spins about the z axis. An MLP learns those too, and then
fails on the same systems in another orientation.
"""

import numpy as np
from scipy.integrate import solve_ivp
from scipy.spatial.transform import Rotation

import gentensor as gt
from gentensor import nn, optim
from gentensor.algebras import Clifford
from gentensor.nn.functional import mse_loss, silu

Space = Clifford(3)[gt.float32]
Vector = Space.graded(1)
BODIES, DURATION, SOFTENING, BATCH = 5, 0.5, 0.7, 64
OTHERS = np.array([np.delete(np.arange(BODIES), body) for body in range(BODIES)])


def motion(_, flat):
    """Newton's law for unit masses, softened so that a close pass stays smooth."""
    places, velocities = flat.reshape(2, -1, BODIES, 3)
    gaps = places[:, OTHERS] - places[:, :, None]
    pulls = gaps / (np.square(gaps).sum(-1, keepdims=True) + SOFTENING**2) ** 1.5
    return np.ravel([velocities, pulls.sum(2)])


def discs(count, rng):
    """The relative places and velocities of all pairs, and what is to be predicted from them.

    That is the constant acceleration that would take each body to where it is after `DURATION`.
    """
    places, noise = rng.normal(size=(2, count, BODIES, 3)) * [1, 1, 0.05]
    velocities = np.cross([0, 0, 0.5], places) + 0.3 * noise
    path = solve_ivp(motion, (0, DURATION), np.ravel([places, velocities]), rtol=1e-8, atol=1e-8)
    ends = path.y[:, -1].reshape(2, count, BODIES, 3)[0]
    states = np.stack([places, velocities], -2)
    accelerations = 2 * (ends - places - DURATION * velocities) / DURATION**2
    return states[:, OTHERS] - states[:, :, None], accelerations


def equivariant(channels=16):
    """From two vectors to one. The products make the scalars that the gates respond to."""
    return nn.Sequential(
        nn.GradeLinear(2, channels, algebra=Space),
        nn.GradeGate(channels, algebra=Space),
        nn.GeometricProduct(channels, algebra=Space),
        nn.GradeNorm(channels, algebra=Space),
        nn.GradeLinear(channels, channels, algebra=Space),
        nn.GradeGate(channels, algebra=Space),
        nn.GradeLinear(channels, 1, algebra=Space),
        lambda y: gt.project(y[..., 0], Vector),
    )


def mlp(width=64):
    """The same, on their six coordinates."""
    return nn.Sequential(
        lambda x: x.components.reshape(*x.shape[:-1], 6),
        nn.Linear(6, width),
        silu,
        nn.Linear(width, width),
        silu,
        nn.Linear(width, 3),
        lambda y: gt.asarray(y, Vector),
    )


def error(model, pairs, accelerations):
    """A model gives the effect of one body on another, and the effects add up."""
    return mse_loss(model(pairs).sum(2), accelerations)


@gt.compile
def learn(model, optimizer, pairs, accelerations):
    optimizer.zero_grad()
    error(model, pairs, accelerations).backward()
    optimizer.step()


def main(steps=1000):
    """Returns each net's squared errors on new discs, plain and rotated. No force at all has 1."""
    rng = np.random.default_rng(0)
    pairs, accelerations = (gt.tensor(array, Vector) for array in discs(1000, rng))
    new = discs(200, rng)
    turn = Rotation.from_rotvec([1.2, -0.7, 0.4]).as_matrix()
    tests = [[gt.tensor(array @ m.T, Vector) for array in new] for m in (np.eye(3), turn)]
    unforced, errors = np.square(new[1]).sum(-1).mean(), {}
    for make in (equivariant, mlp):
        gt.random.seed(0)
        model = make()
        optimizer = optim.Adam(model.parameters(), lr=0.01)
        schedule = optim.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            batch = rng.integers(len(pairs), size=BATCH)
            learn(model, optimizer, pairs[batch], accelerations[batch])
            schedule.step()
        plain, rotated = (error(model, *test).item() / unforced for test in tests)
        size = sum(t.size for t in model.parameters())
        print(f"{make.__name__:11} {size:5} parameters  error {plain:.2%}, rotated {rotated:.2%}")
        errors[make.__name__] = plain, rotated
    plain, rotated = errors["equivariant"]
    assert plain < 0.1
    assert abs(rotated - plain) < 1e-3 * plain
    assert errors["mlp"][1] > 3 * max(errors["mlp"][0], rotated)
    return errors


if __name__ == "__main__":
    main()
