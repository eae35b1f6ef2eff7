"""The safetensors layout: the length of a header, the header in JSON, and the arrays' bytes.

Arrays go between memory and the file a piece at a time. The `safetensors` package would need each
of them contiguous and on the host before it wrote any.
"""

from __future__ import annotations

import json
import math
import os
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from io import BufferedReader
from typing import Any, BinaryIO

import ml_dtypes
import numpy as np

from gentensor._core.tensor import Tensor
from gentensor._engine import door, memory
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.runtime.arrays import HostArray
from gentensor.kernels.scalar.scalars import BFLOAT16

METADATA = "__metadata__"
PIECE_BYTES = 1 << 20
MOST_HEADER_BYTES = 100_000_000
"""The format's own limit."""

_LENGTH_BYTES = 8
_ALIGNMENT = 8
_LARGEST_CHECKSUM = 2**32 - 1
_DTYPES: dict[str, np.dtype[np.generic]] = {
    "BOOL": np.dtype("?"),
    "C64": np.dtype("<c8"),
    **{f"F{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    "BF16": BFLOAT16.dtype,
    **{f"I{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"U{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
}
_BYTE_FLOATS = {
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
}
_READABLE = _DTYPES | _BYTE_FLOATS
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def dtype_named(name: str) -> np.dtype[np.generic]:
    """One that a file may hold, by its name in NumPy."""
    return {dtype.name: dtype for dtype in _NAMES}[name]


@dataclass(frozen=True)
class Source:
    """A tensor to write, with any strides and on any device, and its shape in the file."""

    tensor: Tensor
    shape: Shape

    @property
    def dtype(self) -> np.dtype[np.generic]:
        """That of the array in the file. Elements with integer fields are records of bytes."""
        return np.dtype(np.uint8) if self.tensor._layout.has_integers else _dtype_of(self.tensor)


def checksum(array: HostArray, before: int | None = None) -> int:
    """The CRC-32 of the dtype's name and the bytes, or of these bytes after those `before`."""
    start = zlib.crc32(array.dtype.name.encode()) if before is None else before
    return zlib.crc32(array.reshape(-1).view(np.uint8).data, start)


def _dtype_of(t: Tensor) -> np.dtype[np.generic]:
    return t._layout.scalar.dtype


def _bytes_of(t: Tensor) -> int:
    return t.size * t._layout.slot.nbytes


def _pieces(t: Tensor) -> Iterator[Tensor]:
    """Views of at most `PIECE_BYTES` that hold the tensor in C order."""
    if _bytes_of(t) <= PIECE_BYTES or not t.ndim:
        yield t
    elif rows := PIECE_BYTES // (_bytes_of(t) // len(t)):
        for start in range(0, len(t), rows):
            yield memory.part(t, (slice(start, start + rows),))
    else:
        for row in range(len(t)):
            yield from _pieces(memory.part(t, (row,)))


def _write_array(file: BinaryIO, source: Source) -> int:
    """Returns the checksum. It is that of the bytes written, even if a thread changes the array."""
    crc = None
    for piece in _pieces(source.tensor):
        copy = np.array(door.read(piece), order="C").view(source.dtype)
        file.write(copy.reshape(-1).view(np.uint8).data)
        crc = checksum(copy, crc)
    assert crc is not None
    return crc


def write(
    file: BinaryIO,
    sources: Mapping[str, Source],
    metadata: Callable[[Mapping[str, int]], dict[str, str]],
) -> None:
    """Write the arrays, and then the header before them, whose `metadata` holds their checksums."""
    # With the widest scalars first, every array is aligned.
    names = sorted(sources, key=lambda name: -_dtype_of(sources[name].tensor).itemsize)
    entries, end = {}, 0
    for name in names:
        t = sources[name].tensor
        entries[name] = {
            "dtype": _NAMES[sources[name].dtype],
            "shape": sources[name].shape,
            "data_offsets": (end, end + _bytes_of(t)),
        }
        end += _bytes_of(t)

    def header(checksums: Mapping[str, int]) -> bytes:
        fields = {METADATA: metadata(checksums), **entries}
        return json.dumps(fields, separators=(",", ":")).encode()

    # The metadata's own checksum may also gain digits.
    length = len(header(dict.fromkeys(names, _LARGEST_CHECKSUM))) + len(str(_LARGEST_CHECKSUM))
    length += -length % _ALIGNMENT
    if length > MOST_HEADER_BYTES:
        raise ValueError(
            f"the names, numbers and strings to save take {length:,} bytes, and safetensors allows "
            f"{MOST_HEADER_BYTES:,}; make tensors of long lists, and stack small tensors"
        )
    file.seek(_LENGTH_BYTES + length)
    checksums = {name: _write_array(file, sources[name]) for name in names}
    file.seek(0)
    file.write(length.to_bytes(_LENGTH_BYTES, "little"))
    file.write(header(checksums).ljust(length))


@dataclass(frozen=True)
class _Entry:
    dtype: str
    shape: Shape
    start: int
    end: int


def _entry(name: str, fields: dict[str, Any]) -> _Entry:
    entry = _Entry(fields["dtype"], tuple(fields["shape"]), *fields["data_offsets"])
    if entry.dtype not in _READABLE:
        raise ValueError(
            f"{name!r} has the dtype {entry.dtype!r}, which gentensor does not read; save it as "
            "float32"
        )
    are_counts = all(type(n) is int and n >= 0 for n in (*entry.shape, entry.start, entry.end))
    itemsize = _READABLE[entry.dtype].itemsize
    if not are_counts or entry.end - entry.start != math.prod(entry.shape) * itemsize:
        raise ValueError(f"its header is damaged: the shape of {name!r} does not fit its bytes")
    return entry


def _not_safetensors(reason: str) -> ValueError:
    return ValueError(
        f"it is truncated, or no safetensors file ({reason}). Open a file of another format with "
        "its own library, and pass the arrays to gt.tensor"
    )


class Reader:
    """The arrays of an open file, each of which can be taken once."""

    def __init__(self, file: BufferedReader) -> None:
        self._file, size = file, os.fstat(file.fileno()).st_size
        length = int.from_bytes(file.read(_LENGTH_BYTES), "little")
        self._origin = _LENGTH_BYTES + length
        if length > MOST_HEADER_BYTES or self._origin > size:
            raise _not_safetensors("it does not start with the length of a header")
        try:
            header = json.loads(file.read(length).decode())
        except ValueError as error:
            raise _not_safetensors(f"its header is not JSON: {error}") from None
        metadata = header.pop(METADATA, None)
        self.metadata: dict[str, str] = {} if metadata is None else metadata
        if not all(isinstance(text, str) for text in self.metadata.values()):
            raise _not_safetensors("its metadata is not all text")
        self._entries = {name: _entry(name, fields) for name, fields in header.items()}
        spans = sorted((entry.start, entry.end) for entry in self._entries.values())
        starts, ends = [start for start, _ in spans], [end for _, end in spans]
        if [*starts, size - self._origin] != [0, *ends]:
            raise _not_safetensors("its arrays do not fill it from end to end")

    def remaining(self) -> list[str]:
        """The names of the arrays that have not been taken, in the header's order."""
        return list(self._entries)

    def take(self, name: str, widens: bool = False) -> HostArray:
        """A new array. Floats of 8 bits become float32, and so do halves if it `widens`."""
        entry = self._entries.pop(name)
        self._file.seek(self._origin + entry.start)
        stored, size = _READABLE[entry.dtype], math.prod(entry.shape)
        if entry.dtype not in _BYTE_FLOATS and not (widens and entry.dtype in ("F16", "BF16")):
            return self._read(size, stored).reshape(entry.shape)
        wide = np.empty(size, np.float32)
        step = PIECE_BYTES // wide.itemsize
        for start in range(0, size, step):
            piece = wide[start : start + step]
            with np.errstate(invalid="ignore"):  # A NaN may be a signalling one.
                piece[:] = self._read(len(piece), stored)
        return wide.reshape(entry.shape)

    def _read(self, size: int, dtype: np.dtype[np.generic]) -> HostArray:
        array = np.empty(size, dtype)
        if self._file.readinto(array.view(np.uint8).data) != array.nbytes:
            raise _not_safetensors("it ends within an array")
        return array
