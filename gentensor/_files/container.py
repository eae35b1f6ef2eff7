"""`save` and `load`: the metadata that makes a safetensors file one of gentensor's."""

from __future__ import annotations

import json
import os
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from gentensor import _moved
from gentensor._core.tensor import GenTensor, Tensor
from gentensor._data import creation
from gentensor._files import arrays, contents, identities
from gentensor._files.replacing import check_regular, replacing
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.runtime.device import Device

VERSION = 2
"""The newest format. Only structured fields, subspaces and sparse matrices are written in it."""


def _checksum(metadata: dict[str, str]) -> str:
    return str(
        zlib.crc32((metadata["gentensor.algebras"] + metadata["gentensor.contents"]).encode())
    )


def save(path: str | os.PathLike[str], data: object, /) -> None:
    """Write tensors and the plain data around them to a safetensors file.

    A file that is already there is replaced only once the new one is whole and on the disk. Unlike
    in `torch.save`, the path comes first.

    Args:
        path: The name of the file, in a folder that exists.
        data: A tensor, or dicts, lists and tuples of tensors, sparse matrices, NumPy arrays,
            elements, numbers, strings and None. For a model, save its `state_dict()`.

    Raises:
        TypeError: If the data holds anything else.
        OSError: If the path is a read-only file, a folder, a pipe or a device.

    >>> import tempfile
    >>> import gentensor as gt
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gt.save(f"{folder}/run.safetensors", {"w": gt.ones(2), "best": float("inf")})
    ...     gt.load(f"{folder}/run.safetensors")
    {'w': GenTensor([1., 1.], float64), 'best': inf}
    """
    if isinstance(path, Mapping | GenTensor):
        raise TypeError("gt.save takes the path first, and then the data")
    encoder = contents.Encoder()
    tree = encoder.node(data)
    is_old = not encoder.has_sparse and all(map(identities.is_of_version_1, encoder.algebras))
    version = 1 if is_old else VERSION

    def metadata(checksums: Mapping[str, int]) -> dict[str, str]:
        for node in encoder.tensor_nodes:
            node["crc32"] = checksums[node["tensor"]]
        texts = {
            "gentensor.version": str(version),
            "gentensor.algebras": json.dumps(encoder.algebras, allow_nan=False),
            "gentensor.contents": json.dumps(tree, allow_nan=False),
        }
        return {**texts, "gentensor.crc32": _checksum(texts)}

    with replacing(path) as file:
        arrays.write(file, encoder.sources, metadata)


def _own_data(reader: arrays.Reader, given: list[object], device: Device) -> object:
    metadata = reader.metadata
    if not 1 <= (version := int(metadata["gentensor.version"])) <= VERSION:
        raise ValueError(
            f"it has format version {version}, and this gentensor reads up to {VERSION}; upgrade it"
        )
    if metadata["gentensor.crc32"] != _checksum(metadata):
        raise ValueError("its metadata does not match its checksum")
    classes = identities.Classes(json.loads(metadata["gentensor.algebras"]), given)
    tree = json.loads(metadata["gentensor.contents"])
    data = contents.Decoder(reader, classes, given, device).value(tree)
    if extra := reader.remaining():
        raise ValueError(
            f"its metadata does not list the array {extra[0]!r}; a program that adds arrays must "
            "drop the gentensor metadata"
        )
    return data


def _foreign_data(reader: arrays.Reader, device: Device) -> dict[str, Tensor]:
    found: dict[str, Tensor] = {}
    for name in reader.remaining():
        array = reader.take(name, widens=True)
        if array.dtype == bool:  # Any byte but 0 is true, and kernels expect it to be 1.
            np.minimum(array.view(np.uint8), 1, out=array.view(np.uint8))
        found[name] = creation.owning(array, device)
    return found


def load(
    path: str | os.PathLike[str], /, *, algebras: Iterable[object] = (), device: str | None = None
) -> Any:
    """What `gt.save` wrote, bit for bit and without gradients. No code from the file is run.

    A safetensors file from another library gives a dict of tensors by name. Its floats of 8 and 16
    bits become float32, exactly.

    Args:
        path: The name of the file.
        algebras: The file's algebras that are neither built in nor a plugin's. Each also stands for
            its subspaces, its whole and the algebras of its fields.
        device: Where the tensors go. The default is the CPU, wherever they were saved from.

    Raises:
        AlgebraError: If an algebra is unknown, or no longer holds or computes what it did.
        ValueError: If the file is damaged, or of another or a newer format.

    >>> import tempfile
    >>> import gentensor as gt
    >>> class Point(gt.VectorSpace):
    ...     x: gt.Scalar
    ...     y: gt.Scalar
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gt.save(f"{folder}/points.safetensors", gt.tensor([[1, 2]], Point))
    ...     gt.load(f"{folder}/points.safetensors", algebras=[Point])
    GenTensor([(1., 2.)], Point[float64])
    """
    given = list(algebras) if isinstance(algebras, Iterable) else [algebras]
    target = find_device(device)
    check_regular(path, "load")
    try:
        with open(path, "rb") as file:
            reader = arrays.Reader(file)
            if any(key.startswith("gentensor.") for key in reader.metadata):
                return _own_data(reader, given, target)
            return _foreign_data(reader, target)
    except AlgebraError as error:
        raise AlgebraError(f"cannot load {path}: {error}") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: its metadata is damaged ({error!r})") from None


# A released pickle finds these here, without going through `gentensor`.
_moved.publish(save, "gentensor")
_moved.publish(load, "gentensor")
