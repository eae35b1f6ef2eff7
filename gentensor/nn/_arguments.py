"""Explains a call of a layer's constructor that was written for PyTorch's."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence


def check_arguments(
    layer: type[object], args: Sequence[object], kwargs: Mapping[str, object]
) -> None:
    """Python's own error would name a base class, and not say what the layer takes.

    Missing arguments pass, since a copy is made without any.
    """
    if not getattr(layer.__init__, "__module__", "").startswith("gentensor.nn."):
        return
    name, signature = layer.__name__, inspect.signature(layer.__init__)
    if "dtype" in kwargs:
        raise TypeError(
            f"{name} takes no dtype=; the scalar is a part of algebra=, as in algebra=gt.float64 "
            "or algebra=Quaternion[gt.float64]"
        )
    try:
        signature.bind_partial(layer, *args, **kwargs)
    except TypeError as error:
        _, *parameters = signature.parameters.values()
        shown = [
            f"{p.name}=..." if p.kind is p.KEYWORD_ONLY else str(p.replace(annotation=p.empty))
            for p in parameters
        ]
        raise TypeError(f"{name}: {error}; call it as {name}({', '.join(shown)})") from None
