"""The source of random numbers."""

import numpy as np

__all__ = ["seed"]

_generator = np.random.default_rng()


def seed(n: int) -> None:
    """Make what follows repeatable, such as the initial weights of layers, on every device."""
    _generator.bit_generator.state = np.random.default_rng(n).bit_generator.state
