"""Where in the user's code the present call comes from."""

import traceback
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def _frames() -> list[traceback.FrameSummary]:
    """From the caller of this file's function outward, as far as the first of the user's."""
    frames = traceback.extract_stack()[-3::-1]
    outside = (n for n, f in enumerate(frames) if not Path(f.filename).is_relative_to(_PACKAGE))
    return frames[: next(outside, len(frames)) + 1]


def depth_in_package() -> int:
    """The `stacklevel` for a warning."""
    return len(_frames())


def users_line() -> str:
    frame = _frames()[-1]
    place = f'"{frame.filename}", line {frame.lineno}'
    return f"{place}: `{frame.line}`" if frame.line else place
