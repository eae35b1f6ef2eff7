"""Laws, and the named sets of them that an algebra declares with `laws=`. Sets join with `|`."""

from gentensor import _moved
from gentensor.algebras.protocol.laws import *  # noqa: F403
from gentensor.algebras.protocol.laws import __all__ as __all__

_moved.publish_all(__name__)
