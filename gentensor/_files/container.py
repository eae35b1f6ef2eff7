"""The safetensors file: a tree of tensors and plain values, and its format version."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from gentensor._core.tensor import GenTensor
from gentensor._files import identities, tensors
from gentensor._ops import operands
from gentensor.algebras.protocol import Algebra
from gentensor.kernels.devices import find_device
from gentensor.kernels.errors import AlgebraError
from gentensor.kernels.scalars import ScalarType

VERSION = 1


class _Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, np.ndarray[Any, Any]] = {}
        self.algebras: list[dict[str, Any]] = []

    def _number_of(self, family: Any, scalar: ScalarType) -> int:
        description = identities.describe(family, scalar)
        if description not in self.algebras:
            self.algebras.append(description)
        return self.algebras.index(description)

    def node(self, value: Any, path: tuple[Any, ...]) -> dict[str, Any]:
        name = ".".join(map(str, path)) or "tensor"
        if isinstance(value, GenTensor | np.ndarray | np.generic | Algebra):
            while name in (*self.arrays, "__metadata__"):
                name += "_"
            self.arrays[name], entry = tensors.encode(operands.as_tensor(value), self._number_of)
            return {"tensor": name, **entry}
        if isinstance(value, Mapping):
            if unfit := [key for key in value if not isinstance(key, str | int)]:
                raise TypeError(f"keys to save must be strings or integers, got {unfit[0]!r}")
            return {"dict": [[key, self.node(item, (*path, key))] for key, item in value.items()]}
        if isinstance(value, list | tuple):
            kind = "list" if isinstance(value, list) else "tuple"
            return {kind: [self.node(item, (*path, n)) for n, item in enumerate(value)]}
        if value is None or isinstance(value, str | int | float):
            return {"value": value}
        raise TypeError(
            f"cannot save the {type(value).__name__} at {name!r}: only tensors, ints, floats "
            "and strings, in dicts and lists. For a model, save its state_dict()"
        )


def _checksum(metadata: dict[str, str]) -> str:
    return str(
        zlib.crc32((metadata["gentensor.algebras"] + metadata["gentensor.contents"]).encode())
    )


def save(path: str | os.PathLike[str], data: Any, /) -> None:
    """Write a tensor, or dicts and lists of tensors, numbers and strings, as a safetensors file.

    The file is replaced only once the new one is whole and on the disk.
    """
    from safetensors.numpy import save as serialise

    if isinstance(path, Mapping | GenTensor):
        raise TypeError("gt.save takes the path first, and then the data")
    writer, target = _Writer(), Path(path).resolve()
    contents = writer.node(data, ())
    metadata = {
        "gentensor.version": str(VERSION),
        "gentensor.algebras": json.dumps(writer.algebras),
        "gentensor.contents": json.dumps(contents),
    }
    metadata["gentensor.crc32"] = _checksum(metadata)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    with tempfile.TemporaryDirectory(prefix=".gentensor-", dir=target.parent) as drafts:
        draft = Path(drafts, target.name)
        with draft.open("wb") as file:
            file.write(serialise(writer.arrays, metadata))
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _check_version(metadata: dict[str, str] | None) -> None:
    if not metadata or "gentensor.version" not in metadata:
        raise ValueError(
            "it is a safetensors file, but not one that gt.save wrote; read it with safetensors"
        )
    if (version := int(metadata["gentensor.version"])) != VERSION:
        raise ValueError(
            f"it has format version {version}, and this gentensor reads up to {VERSION}; upgrade it"
        )


def load(
    path: str | os.PathLike[str], /, *, algebras: Iterable[Any] = (), device: str | None = None
) -> Any:
    """What `gt.save` wrote, with the tensors on `device`. No code of the file's choosing is run.

    `algebras` lists those that are neither built in nor a plugin's. One that is unknown, or that
    no longer computes what it did, is an `AlgebraError`, and any other fault a `ValueError`.
    """
    from safetensors import SafetensorError, safe_open

    given = list(algebras) if isinstance(algebras, Iterable) else [algebras]
    target = find_device(device)
    Path(path).open("rb").close()  # Python's own errors name the file.

    def read(node: dict[str, Any]) -> Any:
        if "tensor" in node:
            return tensors.decode(file.get_tensor(node["tensor"]), node, classes, given).to(
                target.name
            )
        ((kind, content),) = node.items()
        if kind == "dict":
            return {key: read(item) for key, item in content}
        return (
            content if kind == "value" else {"list": list, "tuple": tuple}[kind](map(read, content))
        )

    try:
        with safe_open(path, "numpy") as file:
            _check_version(metadata := file.metadata())
            if metadata["gentensor.crc32"] != _checksum(metadata):
                raise ValueError("its metadata does not match its checksum")
            classes = [
                identities.identify(x, given) for x in json.loads(metadata["gentensor.algebras"])
            ]
            return read(json.loads(metadata["gentensor.contents"]))
    except SafetensorError as error:
        raise ValueError(
            f"cannot load {path}: it is truncated, or no safetensors file ({error})"
        ) from None
    except AlgebraError as error:
        raise AlgebraError(f"cannot load {path}: {error}") from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None
    except (LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        raise ValueError(f"cannot load {path}: its metadata is damaged ({error!r})") from None
