"""Teaches Numba the elements of every compiled algebra. Internal.

An element is a small array of its stored scalars. An operation on elements is traced as for any
kernel, and its code is linked into Numba's, so the two compute the same bits.
"""


def register() -> None:
    """Numba calls this before it first compiles, through the `numba_extensions` entry point."""
    from gentensor._numba import operations  # noqa: F401
