"""The disk cache of compiled code. Whatever is wrong with it counts as a miss."""

from __future__ import annotations

import hashlib
import os
import re
import secrets
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

MOST_BYTES = 256 << 20

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_ENTRY = re.compile(r"[0-9a-f]{64}")
_unchecked = float("inf")
"""The bytes that this process has written since it last looked at the size."""


def cache_directory() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home) / "gentensor"


def _private_directory() -> Path:
    """Entries are run as code, so nobody else may be able to write one."""
    directory = cache_directory()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = directory.stat()
    if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o077):
        if status.st_uid != os.geteuid():
            raise PermissionError(f"{directory} belongs to another user")
        directory.chmod(0o700)
        if status.st_mode & 0o022:
            shrink(0)
    return directory


def entries() -> list[tuple[float, int, Path]]:
    """When each was last used, its size and its path, the longest unused first."""
    found = []
    for path in cache_directory().glob("*"):
        with suppress(FileNotFoundError):  # Another process has just removed it.
            if _ENTRY.fullmatch(path.name):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
    return sorted(found)


def shrink(most_bytes: int) -> None:
    """Remove the entries that have gone unused the longest."""
    kept = 0
    for _, size, path in reversed(entries()):
        kept += max(1, size)
        if kept > most_bytes:
            path.unlink(missing_ok=True)


def _write(name: str, entry: bytes) -> None:
    global _unchecked
    directory = _private_directory()
    draft = directory / secrets.token_hex(32)  # If its writer is killed, it ages as entries do.
    draft.write_bytes(entry)
    draft.replace(directory / name)
    _unchecked += len(entry)
    if _unchecked > (spare := MOST_BYTES // 16):
        _unchecked = 0
        shrink(MOST_BYTES - spare)


def cached(build: Callable[[], bytes], *key: str) -> bytes:
    """What `build` returns. `key` is all that decides it: source, options, compiler and target."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(name.encode() + code).digest()

    # Path.home raises RuntimeError for a user without a home.
    with suppress(OSError, RuntimeError):
        path = _private_directory() / name
        entry = path.read_bytes()
        if entry[:_CHECKSUM_BYTES] == checksum(entry[_CHECKSUM_BYTES:]):
            with suppress(OSError):
                os.utime(path)
            return entry[_CHECKSUM_BYTES:]
    code = build()
    with suppress(OSError, RuntimeError):
        _write(name, checksum(code) + code)
    return code
