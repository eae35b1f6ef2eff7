"""Tells PyTorch of gentensor's writes to a weight, so that it refuses a stale backward pass."""

from __future__ import annotations

from weakref import WeakValueDictionary

import torch

from gentensor._core.versions import Version


class _Shared(Version):
    """Each write also counts for the `twins`, which are PyTorch's parameters on that memory."""

    twins: WeakValueDictionary[int, torch.Tensor]

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "writes":
            torch.autograd.graph.increment_version(list(self.twins.values()))


def share_count(version: Version, twin: torch.Tensor) -> None:
    """Views already hold the version, so it changes in place."""
    vars(version).setdefault("twins", WeakValueDictionary())[id(twin)] = twin
    version.__class__ = _Shared
