"""Random tensors. Each device computes its own numbers, and a seed gives the same bits on all."""

from gentensor import _moved
from gentensor.random._draws import bernoulli, integers, normal, uniform, unit
from gentensor.random._streams import get_state, seed, set_state

__all__ = ["bernoulli", "get_state", "integers", "normal", "seed", "set_state", "uniform", "unit"]

_moved.publish_all(__name__)
