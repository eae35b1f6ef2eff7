"""Checks for algebras and for code that uses them. It needs the `testing` extra (Hypothesis)."""

from gentensor import _moved
from gentensor._core.extras import needing

with needing("testing"):
    from gentensor.algebras.protocol.equations import LawViolation
    from gentensor.testing._closeness import assert_close
    from gentensor.testing._gradients import gradcheck
    from gentensor.testing._laws import check_laws, discover_laws, law_tests
    from gentensor.testing._reports import LawReport
    from gentensor.testing._strategies import elements, tensors

__all__ = [
    "LawReport",
    "LawViolation",
    "assert_close",
    "check_laws",
    "discover_laws",
    "elements",
    "gradcheck",
    "law_tests",
    "tensors",
]

_moved.publish_all(__name__)
