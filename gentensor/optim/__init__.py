"""Optimisers. Each treats every real component as a parameter of its own."""

from gentensor.optim._adam import Adam
from gentensor.optim._optimizer import Optimizer

__all__ = ["Adam", "Optimizer"]
