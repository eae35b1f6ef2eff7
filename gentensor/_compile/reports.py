"""What `report()` prints."""

from __future__ import annotations

from collections.abc import Sequence

from gentensor._compile.recordings import Recording
from gentensor._compile.replay import Replay

OTHER_COTANGENTS = "a backward pass began at other results"

_CHANGES = (
    "an argument that is no tensor",
    "a variable, an attribute or a NumPy array that it reaches (pass data as tensors)",
    "a tensor's shape, strides, algebra, device, gradient or sharing of memory",
    "the mode of gradients or of precision, or the number of threads",
)
"""The words for each part of a key."""


def why(key: Sequence[object], last: Sequence[object] | None, is_known: bool) -> str:
    if is_known:
        return "there was a change in a float"
    if last is None:
        return "it was the first"
    changes = [words for words, new, old in zip(_CHANGES, key, last, strict=True) if new != old]
    return f"there was a change in {', and in '.join(changes)}"


def _summary(replay: Replay) -> str:
    nbytes = sum(replay.arena_bytes.values())
    return (
        f"{replay.launches} kernels for {replay.recorded} calls, {replay.opaque_steps} steps in "
        f"Python, and {nbytes:,} bytes of temporary memory"
    )


def text(name: str, recordings: Sequence[Recording], obstacle: str | None) -> str:
    lines = [f"Recordings of {name}: {len(recordings)}"]
    for number, recording in enumerate(recordings, 1):
        lines.append(f"{number}. Made because {recording.why}. Replays: {recording.replays}")
        lines.append(f"   {_summary(recording.forward)}")
        lines += [f"   backward: {_summary(replay)}" for replay in recording.backward_replays()]
    if obstacle:
        lines.append(f"It has run as plain Python, since {obstacle}")
    return "\n".join(lines)
