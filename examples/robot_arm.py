"""A robot arm: where its hand is by a running product of poses, and back by Newton's method."""

import numpy as np
from scipy.spatial.transform import Rotation

import gentensor as gt
from gentensor.algebras import Quaternion, Trivector, from_rotation_vector

AXES = np.array([[0, 0, 1], [0, 1, 0], [0, 1, 0], [1, 0, 0], [0, 1, 0], [1, 0, 0]], float)
"""What each joint turns about."""
LINKS = np.array([[0, 0, 4], [1, 0, 0], [6, 0, 0], [2, 0, 1], [3, 0, 0], [1, 0, 0]]) / 10
"""Where each joint is, in metres, as the one before it sees it."""
DAMPING = 1e-2


class Pose(gt.Algebra, laws=gt.laws.group):
    """A rotation, and then a shift."""

    turn: Quaternion[gt.Scalar]
    shift: Trivector[gt.Scalar]
    one = (1, 0, 0, 0, 0, 0, 0)

    def __mul__(self, other):
        return Pose(self.turn * other.turn, self.shift + self.turn * other.shift)

    def inverse(self):
        back = gt.inverse(self.turn)
        return Pose(back, -(back * self.shift))


def joints(angles):
    """The pose of each joint, as the base sees it. The last is the hand."""
    turns = from_rotation_vector(gt.tensor(AXES, Trivector) * angles)
    return gt.cumprod(gt.from_fields(Pose, turn=turns, shift=LINKS))


def reach(target, angles, steps=30):
    """The angles that put the hand at a pose, by damped Newton steps from a first guess."""

    def miss(angles):
        """Six numbers, which are all 0 at the target."""
        rest = gt.inverse(target) * joints(angles)[-1]
        return gt.concat([rest.turn.components[1:], rest.shift.components])

    for _ in range(steps):
        error, slopes = miss(angles), gt.jacobian(miss)(angles)
        damping = DAMPING * gt.abs2(error).sum() * gt.eye(len(angles))
        angles = angles - gt.linalg.solve(slopes.T @ slopes + damping, slopes.T @ error)
    return angles


def by_scipy(angles):
    """The rotation and the place of the hand."""
    turn, place = Rotation.identity(), np.zeros(3)
    for axis, link, angle in zip(AXES, LINKS, angles, strict=True):
        turn, place = turn * Rotation.from_rotvec(axis * angle), place + turn.apply(link)
    return turn, place


def main():
    """Returns by how many metres and radians the hand misses its target, as SciPy measures."""
    turn, place = by_scipy([0.7, -0.4, 1.1, 0.5, -0.8, 0.3])
    target = gt.from_fields(Pose, turn=gt.tensor(turn), shift=place)
    angles = reach(target, gt.full(6, 0.2)).numpy()
    reached_turn, reached_place = by_scipy(angles)
    metres = np.linalg.norm(reached_place - place)
    radians = (reached_turn * turn.inv()).magnitude()
    print(f"The angles {angles.round(3)} miss by {metres:.1e} m and {radians:.1e} rad.")
    assert max(metres, radians) < 1e-10
    return metres, radians


if __name__ == "__main__":
    main()
