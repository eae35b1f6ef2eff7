"""What the tape must know about memory: how often it was written, and who else can write to it."""

from __future__ import annotations

from collections.abc import Callable


class Version:
    """Counts the writes to some memory. All the tensors that view it share one."""

    writes = 0
    """It is 0 only while the memory is unset."""
    is_saved = False
    """Whether an operation has ever kept the memory for its gradient."""
    is_exposed = False
    """Whether another library can write to it, which `writes` does not count."""
    is_example = False
    """Whether the memory stays unset, since it only stands for the rows of a batch."""
    why_read_only: str | None = None
    """What to tell someone who writes to it, if there is more to say than that they cannot."""
    has_changed: Callable[[], bool] | None = None
    """If it was saved before it was exposed, this tells whether it still holds what it did then."""
    allocation: object = None
    """What keeps the memory's address from being used again, while it is known by that address."""
