"""gentensor modules and functions inside PyTorch models. It needs the `torch` extra.

Importing it registers the operator `gentensor::call`, and makes `torch.manual_seed` seed
gentensor's random numbers too.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from typing import Any, Literal, cast

from gentensor._core.extras import needing
from gentensor._core.tensor import AlgebraOf
from gentensor.algebras.protocol.nesting import layout_of

with needing("torch"):
    import torch

    from gentensor._bridge import layouts, parts, seeds
    from gentensor._bridge.wrapper import Wrapper

__all__ = ["Wrapped", "wrap"]

_Part, _after_loading = parts._Part, parts._after_loading  # Pickles name these.

seeds.follow_manual_seed()


class Wrapped(Wrapper):
    """The `torch.nn.Module` that `wrap` returns. Make one with `wrap`, and not directly.

    Its parameters and buffers are torch tensors that share memory with the gentensor module's
    state, and have the same names. Each has a last axis for the components of its elements.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> from gentensor.torch import wrap
    >>> wrapped = wrap(gt.nn.Linear(3, 2, algebra=Quaternion))
    >>> {name: tuple(p.shape) for name, p in wrapped.named_parameters()}
    {'weight': (3, 2, 4), 'bias': (2, 4)}
    """

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Call the module or function on torch tensors, and return its results as torch tensors."""
        if torch.compiler.is_dynamo_compiling():
            from gentensor._bridge import dynamo  # Importing Dynamo takes seconds.

            return dynamo.traced(self, args, kwargs)
        return self._run(args, kwargs)

    def __repr__(self) -> str:
        layout = "" if self._axis is None else f', layout="blocks", axis={self._axis}'
        return f"Wrapped({self._function!r}{layout})"


def wrap(
    module: Callable[..., object],
    *,
    algebras: AlgebraOf | list[Any] | tuple[AlgebraOf, ...] | Mapping[Any, AlgebraOf] = None,
    layout: Literal["components", "blocks"] = "components",
    axis: int | None = None,
) -> Wrapped:
    """A gentensor module, or a function of tensors, as a `torch.nn.Module`.

    Its parameters share the module's memory, and may be loaded, replaced or frozen through either.
    It works under `torch.compile`, `torch.export`, autocast, checkpointing, double backward, and
    `torch.func`'s `grad` and `vmap`. A tracer that could not see it, such as `torch.jit.trace`,
    gets a `RuntimeError`.

    Args:
        module: Its arguments and results may be nested in tuples, lists and dicts.
        algebras: How to read the inputs: one algebra for all, a list with one for each argument, or
            a dict by position or keyword. By default it is the first layer's. Integer and boolean
            inputs stay plain, unless the list or dict names them. An input of `Complex` may be a
            complex tensor, and results of `Complex` are then complex too.
        layout: With "components", torch's tensors have gentensor's axes, and then one for the
            components. With "blocks", they have torch's axes, and the channels are reals in the
            order `[r… i… j… k…]`, as in published quaternion code.
        axis: The axis of the channels, for "blocks". By default it is 1 for a module that has a
            convolution, or that begins with `BatchNorm`, `GroupNorm`, pooling or `Upsample`, and
            otherwise the last.

    Raises:
        TypeError: If `module` is a torch module or a class, or has no layer to give the algebra.
        ValueError: If `layout` is unknown, or `axis` is given without "blocks".
        ShapeError: From a call, if the components or the channels do not make whole elements.

    >>> import torch
    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> from gentensor.torch import wrap
    >>> wrap(gt.nn.Linear(8, 5, algebra=Quaternion))(torch.randn(16, 8, 4)).shape
    torch.Size([16, 5, 4])
    >>> layer = wrap(gt.nn.Conv2d(2, 3, 3, algebra=Quaternion), layout="blocks")
    >>> layer(torch.randn(1, 8, 10, 10)).shape
    torch.Size([1, 12, 8, 8])
    >>> conjugate = wrap(gt.conj, algebras=Quaternion, layout="blocks", axis=0)
    >>> conjugate(torch.ones(4, 1)).flatten().tolist()
    [1.0, -1.0, -1.0, -1.0]
    """
    if not callable(module) or isinstance(module, type | torch.nn.Module):
        raise TypeError(f"wrap takes a gentensor module or a function of tensors, got {module!r}")
    if layout not in ("components", "blocks"):
        raise ValueError(f'layout must be "components" or "blocks", got {layout!r}')
    if axis is not None and layout != "blocks":
        raise ValueError('axis= says where the blocks are, so it needs layout="blocks"')
    if layout == "blocks":
        axis = layouts.channel_axis(module) if axis is None else operator.index(axis)
    if algebras is None:
        found = [layout_of(x.algebra) for x in layouts.layers_of(module) if hasattr(x, "algebra")]
        if not found:
            raise TypeError("there is no layer to take the algebra from; pass algebras=")
        algebras = found[0].bare
    named = dict(enumerate(algebras)) if isinstance(algebras, list | tuple) else algebras
    for algebra in named.values() if isinstance(named, Mapping) else [named]:
        layout_of(algebra)
    return Wrapped(module, cast(layouts.Algebras, named), axis)
