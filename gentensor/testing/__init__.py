"""Checks for algebras and for code that uses them. It needs the `testing` extra (Hypothesis)."""

from gentensor.testing._closeness import assert_close
from gentensor.testing._gradients import gradcheck
from gentensor.testing._laws import LawReport, LawViolation, check_laws
from gentensor.testing._strategies import elements, tensors

__all__ = [
    "LawReport",
    "LawViolation",
    "assert_close",
    "check_laws",
    "elements",
    "gradcheck",
    "tensors",
]
