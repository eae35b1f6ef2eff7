"""Attention, and the layers of a transformer, on `(N, length, features)`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Unpack

from gentensor._core.tensor import AlgebraOf, Tensor
from gentensor._data import halves, views
from gentensor._data.creation import as_tensors
from gentensor.algebras import Real
from gentensor.kernels.errors import ShapeError
from gentensor.kernels.programs.loops import Shape
from gentensor.nn._activations import relu
from gentensor.nn._dot_attention import attend, in_one_scalar, weights_of
from gentensor.nn._inputs import check_input, closed_layout, widened_to
from gentensor.nn._linear import Linear
from gentensor.nn._module import Module, Preserving
from gentensor.nn._normalisation import LayerNorm
from gentensor.nn._score_terms import Dropout, Mask, Terms
from gentensor.nn._stateless import dropout, probability
from gentensor.nn._weighted import SequenceOptions, float_layout, linear_options, positive


def _mask(name: str, mask: object, query: Tensor, allowed: dict[Shape, Shape]) -> Mask:
    """`allowed` maps the shapes that it may have to four axes."""
    t = as_tensors(mask, query)[0]
    if t.shape not in allowed:
        raise ShapeError(f"{name} must have shape {' or '.join(map(str, allowed))}, got {t.shape}")
    return Mask.of(name, t.reshape(allowed[t.shape]), query._layout, true_hides=True)


class MultiheadAttention(Module):
    """Attention whose four projections use the algebra's product, and whose scores are real.

    Call it as `layer(query, key, value)`, with a query of shape `(N, L, embed_dim)`, and a key and
    a value of shape `(N, S, embed_dim)`. A score is the dot product of all the components of a
    head's query and key, divided by the root of their number. The projections are the `Linear`
    layers `query`, `key`, `value` and `output`.

    Args:
        embed_dim: The number of features, in elements.
        num_heads: The number of heads, which must divide `embed_dim`.
        dropout: The probability of dropping an attention weight in training.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        **options: `bias`, `fast`, `accumulate`, `side`, `init`, `polar` and `device`, which go to
            each `Linear`. `batch_first=True` is accepted, and is the only order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.MultiheadAttention(4, 2, algebra=Quaternion)
    >>> x = gt.ones((1, 5, 4), layer.algebra)
    >>> y, weights = layer(x, x, x)
    >>> y.shape, weights.shape, weights.algebra is gt.float32
    ((1, 5, 4), (1, 5, 5), True)
    """

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        *,
        dropout: float = 0.0,
        algebra: AlgebraOf = Real,
        **options: Unpack[SequenceOptions],
    ) -> None:
        linear = linear_options(type(self).__name__, options)
        self.algebra = float_layout("MultiheadAttention", algebra, scales=True).algebra
        self.embed_dim = positive("embed_dim", embed_dim)
        self.num_heads = positive("num_heads", num_heads)
        if embed_dim % num_heads:
            raise ShapeError(f"num_heads={num_heads} must divide embed_dim={embed_dim}")
        self.dropout = probability("dropout", dropout)
        self.query, self.key, self.value, self.output = (
            Linear(embed_dim, embed_dim, algebra=closed_layout(self.algebra).algebra, **linear)
            for _ in range(4)
        )

    def _heads(self, x: Tensor) -> Tensor:
        """`(N, heads, length, reals)`"""
        reals = self.embed_dim * x._layout.width // self.num_heads
        return x.components.reshape(*x.shape[:2], self.num_heads, reals).swapaxes(1, 2)

    def forward(
        self,
        query: Any,
        key: Any,
        value: Any,
        *,
        attn_mask: Any = None,
        key_padding_mask: Any = None,
        is_causal: bool = False,
        need_weights: bool = True,
    ) -> tuple[Tensor, Tensor | None]:
        """Attends from each query to the keys.

        In both masks, True hides a key, and a real number is added to its score. A query that sees
        no key gets weights of 0.

        Args:
            query: A tensor of shape `(N, L, embed_dim)`.
            key: A tensor of shape `(N, S, embed_dim)`.
            value: A tensor of the key's shape.
            attn_mask: A mask of shape `(L, S)`, `(N, heads, L, S)` or `(N * heads, L, S)`.
            key_padding_mask: A mask of shape `(N, S)`.
            is_causal: Whether to hide from query i the keys after i. It needs no `attn_mask`.
            need_weights: If it is False the weights are None, and the memory is linear in the
                lengths.

        Returns:
            The result, of shape `(N, L, embed_dim)`, and the real weights, of shape `(N, L, S)` and
            averaged over the heads.
        """
        layout = closed_layout(self.algebra)
        families = layout.families
        query = check_input(self, query, ("N", "L", self.embed_dim), self.query.weight, families)
        key = check_input(self, key, (len(query), "S", self.embed_dim), query, families)
        value = check_input(self, value, key.shape, query, families)
        projected = self.query(query), self.key(key), self.value(value)
        q, k, v = in_one_scalar(*(self._heads(widened_to(x, families)) for x in projected))
        stored, (q, k, v) = q._layout.scalar, map(halves.widened, (q, k, v))
        n, heads, length, sources = full = *q.shape[:3], k.shape[2]
        masks = []
        if attn_mask is not None:
            forms = {full[2:]: (1, 1, *full[2:]), full: full, (n * heads, *full[2:]): full}
            masks.append(_mask("attn_mask", attn_mask, q, forms))
        if key_padding_mask is not None:
            forms = {(n, sources): (n, 1, 1, sources)}
            masks.append(_mask("key_padding_mask", key_padding_mask, q, forms))
        drops = Dropout.fresh(self.dropout, q.device) if self.training and self.dropout else None
        terms = Terms(tuple(masks), bool(is_causal), drops)
        weights = weights_of(q, k, terms) if need_weights else None
        mixed = attend(q, k, v, terms, joins_heads=True) if weights is None else weights @ v
        mixed = halves.rounded(mixed, stored)
        shape = n, length, self.embed_dim, *layout.component_shape
        joined = views.from_components(
            mixed.swapaxes(1, 2).reshape(shape), layout.over(mixed._layout.scalar)
        )
        return self.output(joined), None if weights is None else halves.rounded(
            weights.mean(1), stored
        )

    def extra_repr(self) -> str:
        return f"{self.embed_dim}, {self.num_heads}"


class _Transformer(Preserving):
    _attention_count: ClassVar[int]

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int = 2048,
        *,
        dropout: float = 0.1,
        activation: Callable[[Tensor], Tensor] = relu,
        layer_norm_eps: float = 1e-5,
        norm_first: bool = False,
        algebra: AlgebraOf = Real,
        **options: Unpack[SequenceOptions],
    ) -> None:
        if not callable(activation):
            raise TypeError(
                f"activation must be a function, such as nn.functional.gelu; got {activation!r}"
            )
        linear = linear_options(type(self).__name__, options)
        self.algebra = float_layout(type(self).__name__, algebra, scales=True).algebra
        algebra = closed_layout(self.algebra).algebra
        self.d_model = d_model
        self.dropout = probability("dropout", dropout)
        self.norm_first = norm_first
        self.attentions = [
            MultiheadAttention(d_model, nhead, dropout=dropout, algebra=algebra, **options)
            for _ in range(self._attention_count)
        ]
        self.linear1 = Linear(d_model, dim_feedforward, algebra=algebra, **linear)
        self.activation = activation
        self.linear2 = Linear(dim_feedforward, d_model, algebra=algebra, **linear)
        bias, device = linear.get("bias", True), linear.get("device")
        self.norms = [
            LayerNorm(d_model, eps=layer_norm_eps, bias=bias, algebra=algebra, device=device)
            for _ in range(len(self.attentions) + 1)
        ]

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(dropout(self.activation(self.linear1(x)), self.dropout, self.training))

    def _through(self, x: object, *blocks: Callable[[Tensor], Tensor]) -> Tensor:
        """Each block, and then the feed-forward one, adds to its own input."""
        widest = closed_layout(self.algebra).families
        y = check_input(self, x, ("N", "length", self.d_model), self.linear1.weight, widest)
        for block, norm in zip((*blocks, self._feed_forward), self.norms, strict=True):
            y = y + dropout(block(norm(y) if self.norm_first else y), self.dropout, self.training)
            y = y if self.norm_first else norm(y)
        return y


class TransformerEncoderLayer(_Transformer):
    """Self-attention and then a feed-forward block, each added to its input and normalised.

    The input and the result have shape `(N, L, d_model)`. The attention is a `MultiheadAttention`,
    and takes memory that is linear in L.

    Args:
        d_model: The number of features, in elements.
        nhead: The number of heads, which must divide `d_model`.
        dim_feedforward: The width of the feed-forward block, in elements.
        dropout: The probability of dropping an attention weight or an element in training.
        activation: The function inside the feed-forward block, such as `nn.functional.gelu`.
        layer_norm_eps: The `eps` of each `LayerNorm`.
        norm_first: Whether to normalise each block's input, in place of the sum after it.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        **options: `bias`, `fast`, `accumulate`, `side`, `init`, `polar` and `device`, which go to
            each `Linear`. `batch_first=True` is accepted, and is the only order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.TransformerEncoderLayer(4, 2, 8, dropout=0.0, algebra=Quaternion)
    >>> layer(gt.ones((1, 5, 4), layer.algebra)).shape
    (1, 5, 4)
    """

    _attention_count = 1

    def forward(
        self,
        src: Any,
        *,
        src_mask: Any = None,
        src_key_padding_mask: Any = None,
        is_causal: bool = False,
    ) -> Tensor:
        """Encodes a batch of sequences. In a mask, True hides a key and a real adds to its score.

        Args:
            src: A tensor of shape `(N, L, d_model)`.
            src_mask: A mask of shape `(L, L)`, `(N, heads, L, L)` or `(N * heads, L, L)`.
            src_key_padding_mask: A mask of shape `(N, L)`.
            is_causal: Whether to hide later positions. It needs no `src_mask`.
        """
        masks = {
            "attn_mask": src_mask,
            "key_padding_mask": src_key_padding_mask,
            "is_causal": is_causal,
        }
        return self._through(
            src, lambda x: self.attentions[0](x, x, x, need_weights=False, **masks)[0]
        )


class TransformerDecoderLayer(_Transformer):
    """Self-attention, attention to an encoder's output, and then a feed-forward block.

    Call it as `layer(tgt, memory)`. `tgt` and the result have shape `(N, L, d_model)`, and `memory`
    has shape `(N, S, d_model)`. Each block is added to its input and normalised.

    Args:
        d_model: The number of features, in elements.
        nhead: The number of heads, which must divide `d_model`.
        dim_feedforward: The width of the feed-forward block, in elements.
        dropout: The probability of dropping an attention weight or an element in training.
        activation: The function inside the feed-forward block, such as `nn.functional.gelu`.
        layer_norm_eps: The `eps` of each `LayerNorm`.
        norm_first: Whether to normalise each block's input, in place of the sum after it.
        algebra: A `gt.VectorSpace` of floats. One that names no scalar is over float32.
        **options: `bias`, `fast`, `accumulate`, `side`, `init`, `polar` and `device`, which go to
            each `Linear`. `batch_first=True` is accepted, and is the only order.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Quaternion
    >>> layer = gt.nn.TransformerDecoderLayer(4, 2, 8, dropout=0.0, algebra=Quaternion)
    >>> layer(gt.ones((1, 3, 4), layer.algebra), gt.ones((1, 5, 4), layer.algebra)).shape
    (1, 3, 4)
    """

    _attention_count = 2

    def forward(
        self,
        tgt: Any,
        memory: Any,
        *,
        tgt_mask: Any = None,
        memory_mask: Any = None,
        tgt_key_padding_mask: Any = None,
        memory_key_padding_mask: Any = None,
        tgt_is_causal: bool = False,
    ) -> Tensor:
        """Decodes a batch of sequences. In a mask, True hides a key and a real adds to its score.

        Args:
            tgt: A tensor of shape `(N, L, d_model)`.
            memory: The encoder's output, of shape `(N, S, d_model)`.
            tgt_mask: A mask of shape `(L, L)`, `(N, heads, L, L)` or `(N * heads, L, L)`.
            memory_mask: A mask of shape `(L, S)`, `(N, heads, L, S)` or `(N * heads, L, S)`.
            tgt_key_padding_mask: A mask of shape `(N, L)`.
            memory_key_padding_mask: A mask of shape `(N, S)`.
            tgt_is_causal: Whether to hide later positions of `tgt`. It needs no `tgt_mask`.
        """
        own = {
            "attn_mask": tgt_mask,
            "key_padding_mask": tgt_key_padding_mask,
            "is_causal": tgt_is_causal,
        }
        other = {"attn_mask": memory_mask, "key_padding_mask": memory_key_padding_mask}
        return self._through(
            tgt,
            lambda x: self.attentions[0](x, x, x, need_weights=False, **own)[0],
            lambda x: self.attentions[1](x, memory, memory, need_weights=False, **other)[0],
        )
