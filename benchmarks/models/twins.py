"""What a whole step is timed on."""

from collections.abc import Callable
from typing import NamedTuple

import gentensor as gt
from gentensor.algebras import Quaternion


class Twins(NamedTuple):
    """Each model takes the first of its data, and learns to give the second."""

    ours: Callable
    data: list
    theirs: Callable
    their_data: list


def random_data(*shape):
    return [gt.random.normal(shape, Quaternion[gt.float32]) for _ in range(2)]
