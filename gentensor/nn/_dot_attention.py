"""Scaled dot-product attention: its arguments, its definition, and its one entry on the tape."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

from gentensor._core import profiling, tape
from gentensor._core.axes import broadcast_shape
from gentensor._core.profiling import timed
from gentensor._core.tensor import Data, Element, GenTensor, Tensor
from gentensor._data import conversion, maps, saving, views
from gentensor._data.creation import as_tensors
from gentensor._data.halves import in_float32
from gentensor._data.options import without_gradient
from gentensor._ops.gradients import rules
from gentensor._ops.reducing import statistics
from gentensor._ops.shaping import ranges
from gentensor.algebras.protocol import where
from gentensor.algebras.protocol.kinship import are_alike, common, refuse_namesakes
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.programs.loops import Shape
from gentensor.kernels.scalar.scalars import common_type, floating
from gentensor.nn import _bounds
from gentensor.nn._activations import softmax
from gentensor.nn._inputs import widened_to
from gentensor.nn._score_blocks import Sweep
from gentensor.nn._score_terms import Dropout, Mask, Terms, hidden_if_later, in_rows
from gentensor.nn._stateless import probability

_NAME = "scaled_dot_product_attention"


def weights_of(query: Tensor, key: Tensor, terms: Terms) -> Tensor:
    """All the weights at once, by recorded operations on reals."""
    scaling, scale = terms.scaling(query)
    scores = maps.broadcast(scaling, [query, scale]) @ key.mT
    for mask in terms.masks:
        scores = maps.of_tensors(mask.apply, scores, mask.values)
    if terms.is_causal:
        distances = ranges.from_diagonal(scores.shape[-2:], 0, scores._device)
        scores = maps.of_tensors(hidden_if_later, scores, distances)
    sees = statistics.any(scores != -math.inf, -1, keepdims=True)
    weights: Tensor = where(sees, softmax(where(sees, scores, 0)), 0)
    if (dropout := terms.dropout) is None:
        return weights
    factors = maps.broadcast(*dropout.kernel(dropout.places(scores.shape), scores._layout))
    return weights * in_rows(factors, scores.shape[-1])


def attend(
    query: Tensor, key: Tensor, value: Tensor, terms: Terms, joins_heads: bool = False
) -> Tensor:
    """`weights_of(query, key, terms) @ value` in linear memory, for reals with the same batch."""
    if not (query.size and key.size and value.size):
        return weights_of(query, key, terms) @ value
    result, rows = profiling.call(
        _NAME, lambda: Sweep(query, key, value, terms, joins_heads).forward()
    )
    inputs = [query, key, value, *[mask.values for mask in terms.masks]]
    wanted = tape.wanted(inputs)
    if wanted is None:
        return result
    kept, computed = [saving.kept(t) for t in inputs], result.detach()

    def with_masks(values: Sequence[Tensor]) -> Terms:
        pairs = zip(terms.masks, values, strict=True)
        return terms._replace(masks=tuple([mask._replace(values=t) for mask, t in pairs]))

    def by_definition(*varying: Tensor) -> list[Tensor]:
        rest = iter(varying)
        q, k, v, *masks = (next(rest) if flag else t for t, flag in zip(kept, wanted, strict=True))
        return [weights_of(q, k, with_masks(masks)) @ v]

    def backward(cotangent: Tensor) -> Sequence[Tensor | None]:
        if not tape.is_recording():
            q, k, v, *masks = kept
            sweep = Sweep(q, k, v, with_masks(masks), joins_heads)
            return sweep.backward(computed, rows, cotangent, wanted)
        _, back = rules.pullback(by_definition, *itertools.compress(kept, wanted))
        found = iter(back(cotangent))
        return [next(found) if flag else None for flag in wanted]

    tape.record(_NAME, inputs, [result], tape.Custom(backward), [*inputs, result])
    return result


def in_one_scalar(*tensors: Tensor) -> list[Tensor]:
    scalar = floating(common_type([t._layout.scalar for t in tensors]))
    return [conversion.convert(t, t._layout.over(scalar)) for t in tensors]


def _check_algebras(query: Tensor, key: Tensor, value: Tensor) -> None:
    for layout in (t._layout for t in (query, key, value)):
        _bounds.refuse_bounds(_NAME, layout.families)
        if not layout.is_vector_space or not floating(layout.scalar).is_float:
            raise AlgebraError(
                f"{_NAME} scales elements, so {layout} must be a gt.VectorSpace of floats"
            )
    if not are_alike(query._layout.families, key._layout.families):
        refuse_namesakes(query._layout.families, key._layout.families)
        raise AlgebraError(
            f"a score is the dot product of the components of a query and a key, so those need "
            f"one algebra; got {query._layout} and {key._layout}"
        )


def _for_each_head(name: str, t: Tensor, query: Tensor) -> Tensor:
    """Each head of the keys or the values, once for each head of the queries in its group."""
    if min(t.ndim, query.ndim) < 3 or not t.shape[-3] or query.shape[-3] % t.shape[-3]:
        raise ShapeError(
            f"with enable_gqa, the heads of {name}, on axis -3, must divide those of query; got "
            f"{t.shape} and {query.shape}"
        )
    *batch, heads, sources, size = t.shape
    grouped = *batch, heads, query.shape[-3] // heads, sources, size
    repeated = views.broadcast_to(t[..., None, :, :], grouped)
    return views.reshape(repeated, (*batch, query.shape[-3], sources, size))


def _as_reals(t: Tensor, batch: Shape) -> Tensor:
    *outer, size = t.shape
    reals = views.reshape(t.components, (*outer, size * t._layout.width))
    return views.broadcast_to(reals, (*batch, *reals.shape[-2:]))


def _broadcast_mask(mask: object, query: Tensor, shape: Shape) -> Mask:
    t = as_tensors(mask, query)[0]
    padded = (*[1] * (len(shape) - t.ndim), *t.shape)
    if t.ndim > len(shape) or any(own not in (1, n) for own, n in zip(padded, shape, strict=True)):
        raise ShapeError(f"attn_mask must broadcast to the scores' shape {shape}, got {t.shape}")
    return Mask.of("attn_mask", views.reshape(t, padded), query._layout, true_hides=False)


@timed
@in_float32
def scaled_dot_product_attention(
    query: object,
    key: object,
    value: Data[Element],
    *,
    attn_mask: object = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> GenTensor[Element]:
    """`softmax(scores) @ value`, in memory that is linear in the lengths.

    A score is real: the dot product of all the components of a query and a key, times `scale`. A
    query that sees no key gives 0. A backward pass with `create_graph=True` holds all the scores.

    Args:
        query: A tensor of shape `(..., L, E)`, of reals or of a `gt.VectorSpace`.
        key: A tensor of shape `(..., S, E)`, of the same algebra. The leading axes broadcast.
        value: A tensor of shape `(..., S, Ev)`.
        attn_mask: It broadcasts to `(..., L, S)`. As in PyTorch, True lets a key take part, which
            is the opposite of `MultiheadAttention`'s masks. A real is added to its score, and gets
            its gradient.
        dropout_p: The probability of dropping a weight. It always applies, so pass 0 to evaluate.
        is_causal: Whether query i sees only keys 0 to i, of those that the mask admits. Blocks of
            later keys are then skipped.
        scale: The factor of the scores. By default it is one over the root of the number of
            components in a query.
        enable_gqa: Whether each head of the keys and values, on axis -3, serves a group of adjacent
            heads of the queries.

    Returns:
        A tensor of shape `(..., L, Ev)`, of the values' algebra.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import scaled_dot_product_attention
    >>> same, values = gt.ones((2, 1), Complex), gt.tensor([[2 + 0j], [4j]], Complex)
    >>> scaled_dot_product_attention(same, same, values, is_causal=True).components.tolist()
    [[[2.0, 0.0]], [[1.0, 2.0]]]
    """
    p = probability("dropout_p", dropout_p)
    scale = None if scale is None else float(without_gradient("scale", scale))
    q, k, v = as_tensors(query, key, value)
    _check_algebras(q, k, v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        raise ShapeError(
            f"{_NAME} takes a query (..., L, E), a key (..., S, E) and a value (..., S, Ev); got "
            f"{q.shape}, {k.shape} and {v.shape}"
        )
    families = common([q._layout.families, k._layout.families])
    q, k, v = in_one_scalar(widened_to(q, families), widened_to(k, families), v)
    if enable_gqa:
        k, v = _for_each_head("key", k, q), _for_each_head("value", v, q)
    batch, layout = broadcast_shape(q.shape[:-2], k.shape[:-2], v.shape[:-2]), v._layout
    shape = *batch, q.shape[-2], v.shape[-1], *layout.component_shape
    q, k, v = (_as_reals(t, batch) for t in (q, k, v))
    scores = *q.shape[:-1], k.shape[-2]
    masks = () if attn_mask is None else (_broadcast_mask(attn_mask, q, scores),)
    terms = Terms(masks, bool(is_causal), Dropout.fresh(p, q.device) if p else None, scale)
    return views.from_components(views.reshape(attend(q, k, v, terms), shape), layout)
