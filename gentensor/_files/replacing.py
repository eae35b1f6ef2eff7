"""Replaces a file all at once, and only one that could have been overwritten."""

from __future__ import annotations

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_WRITE_BITS = stat.S_IWUSR | stat.S_IWGRP | stat.S_IWOTH


def check_regular(path: str | os.PathLike[str], verb: str) -> os.stat_result:
    """The status of a file, unless it is a folder, a pipe, a socket or a device."""
    if hasattr(path, "read"):
        raise TypeError(f"gt.{verb} takes the path of a file, and not an open file")
    status = os.stat(path)
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(f"cannot {verb} {path}: it is a folder; name a file in it")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(
            f"cannot {verb} {path}: it is a pipe, a socket or a device; name a regular file"
        )
    return status


def _replaced(path: str | os.PathLike[str]) -> os.stat_result | None:
    """The status of the file that is there, if any. A rename would ignore its permissions."""
    try:
        status = check_regular(path, "save")
    except FileNotFoundError:
        if os.fspath(path).endswith(os.sep):
            raise IsADirectoryError(f"cannot save {path}: it names a folder, not a file") from None
        return None
    # The superuser has access to everything, but a file without write bits is meant to stay.
    if not (status.st_mode & _WRITE_BITS and os.access(path, os.W_OK)):
        raise PermissionError(
            f"cannot save {path}: it is read-only; choose another name, or make it writable"
        )
    return status


def _keep_owner(draft: Path, old: os.stat_result) -> None:
    """As far as the system allows: a user may set the group, and only the superuser the owner."""
    if hasattr(os, "chown"):
        with suppress(OSError):
            os.chown(draft, -1, old.st_gid)
            os.chown(draft, old.st_uid, -1)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A draft, which takes the place of the file at `path` if the block ends without an error."""
    old, target = _replaced(path), Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".gentensor-", dir=target.parent) as drafts:
        draft = Path(drafts, target.name)
        with draft.open("wb") as file:
            if old is not None:
                _keep_owner(draft, old)
                shutil.copystat(target, draft)  # Writing then sets the time anew.
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
