"""Laws, and the named sets of them that an algebra declares with `laws=`. Sets join with `|`."""

from gentensor.algebras.protocol.laws import *  # noqa: F403
from gentensor.algebras.protocol.laws import __all__ as __all__
