"""The disk cache of compiled code. Whatever is wrong with it counts as a miss."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_directory() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home) / "gentensor"


def cached(build: Callable[[], bytes], *key: str) -> bytes:
    """What `build` returns. `key` is all that decides it: source, options, compiler and target."""
    name = hashlib.sha256(repr(key).encode()).hexdigest()

    def checksum(code: bytes) -> bytes:
        return hashlib.sha256(name.encode() + code).digest()

    # Path.home raises RuntimeError for a user without a home.
    with suppress(OSError, RuntimeError):
        entry = (cache_directory() / name).read_bytes()
        if entry[:_CHECKSUM_BYTES] == checksum(entry[_CHECKSUM_BYTES:]):
            return entry[_CHECKSUM_BYTES:]
    code = build()
    with suppress(OSError, RuntimeError):
        directory = cache_directory()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=directory) as drafts:
            draft = Path(drafts, name)
            draft.write_bytes(checksum(code) + code)
            draft.replace(directory / name)
    return code
