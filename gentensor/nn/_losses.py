"""Losses. With `reduction="mean"`, each is a mean over elements, not over their components."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Literal, TypeAlias

from gentensor._core.profiling import timed
from gentensor._core.tensor import Tensor
from gentensor._data import conversion, copying, creation, filling, views
from gentensor._data.creation import as_tensor, as_tensors
from gentensor._data.halves import in_float32
from gentensor._data.options import differentiable, may_hold, without_gradient
from gentensor._ops.elementwise import mapping
from gentensor._ops.reducing import means, ordering, reductions
from gentensor._ops.shaping import bounds, ranges
from gentensor.algebras import protocol as elements
from gentensor.algebras.protocol import abs2, exp, log1p, magnitude, maximum, where
from gentensor.algebras.protocol.kinship import are_alike, refuse_namesakes
from gentensor.algebras.protocol.nesting import layout_for
from gentensor.algebras.protocol.values import Value
from gentensor.kernels.errors import AlgebraError, ShapeError
from gentensor.kernels.runtime.device import Device
from gentensor.kernels.scalar.nodes import Node
from gentensor.kernels.scalar.scalars import ScalarType, floating, promote
from gentensor.nn._activations import floats, log_softmax

Reduction: TypeAlias = Literal["mean", "sum", "none"]


def _check(reduction: str) -> None:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', got {reduction!r}")


def _reals(name: str, what: str, t: Tensor) -> None:
    if t._layout.families:
        raise AlgebraError(
            f"{name} takes real {what}, got {t._layout}; use their gt.abs, a field or .components"
        )


def _loss(
    term: Callable[..., object],
    degree: int | None,
    x: object,
    target: object,
    reduction: str,
    *options: Tensor,
) -> Tensor:
    """`degree` is the term's, if it is homogeneous in all its operands."""
    _check(reduction)
    x, target = as_tensors(x, target)
    if not are_alike(x._layout.families, target._layout.families):
        refuse_namesakes(x._layout.families, target._layout.families)
        raise AlgebraError(
            f"a loss needs an input and a target of one algebra, got {x._layout} and "
            f"{target._layout}; read components with gt.asarray(data, algebra), embed reals with "
            "astype(algebra), or compare reals such as gt.abs(input)"
        )
    if x.shape != target.shape:
        raise ShapeError(
            f"a loss needs a target of the input's shape {x.shape}, got {target.shape}"
        )
    inputs, axes = (x, target, *options), tuple(range(x.ndim))
    if reduction == "none":
        return mapping.apply(term, inputs)
    if reduction == "sum":
        return reductions.sum_of(term, inputs, axes)
    return means.mean_of(term, inputs, axes, degree)


def _difference(x: Value, target: Value) -> Value:
    try:
        return 1.0 * x - target  # Integers, such as 8-bit pixels, would wrap around.
    except AlgebraError as error:
        raise AlgebraError(
            f"a loss measures a difference, which {type(x).__name__} does not have as a "
            "gt.VectorSpace does; add up the losses of its fields"
        ) from error


def _squared_error(x: Value, target: Value) -> Value:
    return abs2(_difference(x, target))


@timed
def mse_loss(input: object, target: object, *, reduction: Reduction = "mean") -> Tensor:
    """The squared error, `abs2(input - target)`, which is real for every algebra.

    Over quaternions, its mean is four times what PyTorch gives for the same reals.

    Args:
        input: The predictions, of reals or of a `gt.VectorSpace`.
        target: A tensor of the same algebra and exactly the same shape, since it does not
            broadcast.
        reduction: "mean", "sum" or "none". The mean is over elements, and not over their
            components.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import mse_loss
    >>> mse_loss(gt.tensor([3 + 4j, 1j], Complex), gt.zeros(2, Complex)).item()
    13.0
    """
    return _loss(_squared_error, 2, input, target, reduction)


def _absolute_error(x: Value, target: Value) -> Value:
    return magnitude(_difference(x, target))


@timed
def l1_loss(input: object, target: object, *, reduction: Reduction = "mean") -> Tensor:
    """The absolute error, `gt.magnitude(input - target)`, which is the size of a whole element.

    Args:
        input: The predictions, of reals or of a `gt.VectorSpace`.
        target: A tensor of the same algebra and exactly the same shape, since it does not
            broadcast.
        reduction: "mean", "sum" or "none". The mean is over elements, and not over their
            components.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import l1_loss
    >>> l1_loss(gt.tensor([3 + 4j, 1j], Complex), gt.zeros(2, Complex)).item()
    3.0
    """
    return _loss(_absolute_error, 1, input, target, reduction)


@lru_cache(maxsize=64)
def _filled(number: float, scalar: ScalarType, device: Device, stream: object) -> Tensor:
    return filling.full((), number, layout_for((), scalar).algebra, device=device)


def _constant(number: float, scalar: ScalarType, device: Device) -> Tensor:
    """A sum takes only tensors, and making this one takes longer than a small loss does.

    Only the stream that fills it is sure to find it filled, and a CUDA graph must fill its own.
    """
    make = _filled.__wrapped__ if device.is_capturing() else _filled
    return make(number, scalar, device, device.stream())


def _huber(x: Value, target: Value, delta: Value) -> Value:
    size = _absolute_error(x, target)
    return where(size < delta, _squared_error(x, target) / 2, delta * (size - delta / 2))


@timed
@in_float32
def huber_loss(
    input: object, target: object, *, delta: float | Tensor = 1.0, reduction: Reduction = "mean"
) -> Tensor:
    """`r² / 2` below `delta`, and `delta (r - delta / 2)` above, where r is the error's magnitude.

    Args:
        input: The predictions, of reals or of a `gt.VectorSpace`.
        target: A tensor of the same algebra and exactly the same shape, since it does not
            broadcast.
        delta: A positive number. A real tensor broadcasts to the input's shape, and gets its
            gradient.
        reduction: "mean", "sum" or "none". The mean is over elements, and not over their
            components.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import huber_loss
    >>> x = gt.tensor([3 + 4j, 0.5j], Complex)
    >>> huber_loss(x, gt.zeros(2, Complex), reduction="none").tolist()
    [4.5, 0.125]
    """
    input, target = as_tensors(input, target)
    delta = differentiable("delta", delta, input)
    if not may_hold(delta > 0, "delta must be positive"):
        raise ValueError(f"delta must be positive, got {delta}")
    if isinstance(delta, float):
        scalar = floating(promote(input._layout.scalar, target._layout.scalar))
        delta = _constant(delta, scalar, input._device)
    else:  # With more entries than the input, a mean would miscount.
        delta = views.broadcast_to(delta, input.shape)
    return _loss(_huber, 2, input, target, reduction, delta)


def _hinge(x: Node, target: Node) -> Node:
    gap = 1 - 1.0 * x * target
    return where(gap <= 0, 0, gap)


@timed
def hinge_loss(input: object, target: object, *, reduction: Reduction = "mean") -> Tensor:
    """`max(0, 1 - input * target)`, the loss of a support vector machine.

    Args:
        input: Real scores.
        target: -1 or 1 for each score, in the input's shape.
        reduction: "mean", "sum" or "none".

    >>> from gentensor.nn.functional import hinge_loss
    >>> hinge_loss([2.0, 0.25, 0.25], [1.0, 1.0, -1.0], reduction="none").tolist()
    [0.0, 0.75, 1.25]
    """
    _reals("hinge_loss", "scores", as_tensor(input))
    return _loss(_hinge, None, input, target, reduction)


def _binary_entropy(x: Node, target: Node, weight: Node, pos_weight: Node) -> Node:
    """No terms cancel, and a class that cannot occur adds nothing, even at an infinite score."""
    times = elements.absorbing_product
    yes, no = pos_weight * target, 1 - target
    linear = where(x > 0, times(no, x), times(yes, -x))
    loss: Node = times(weight, linear + (yes + no) * log1p(exp(where(x > 0, -x, x))))
    return loss


def _factor(name: str, given: object, logits: Tensor) -> Tensor:
    """A real factor for each of the logits, on their device and over their scalar."""
    if given is None:
        return _constant(1.0, logits._layout.scalar, logits._device)
    factor = as_tensor(given)
    _reals("binary_cross_entropy_with_logits", name, factor)
    sizes = zip(factor.shape[::-1], logits.shape[::-1], strict=False)
    if factor.ndim > logits.ndim or any(size not in (1, whole) for size, whole in sizes):
        raise ShapeError(
            f"{name} must broadcast to the input's shape {logits.shape}, got {factor.shape}"
        )
    return copying.to(conversion.convert(factor, logits._layout), logits._device)


@timed
@in_float32
def binary_cross_entropy_with_logits(
    input: object,
    target: object,
    weight: object = None,
    *,
    reduction: Reduction = "mean",
    pos_weight: object = None,
) -> Tensor:
    """`-weight (pos_weight y log(p) + (1 - y) log(1 - p))`, where p is `sigmoid(input)`.

    It keeps its digits at any score, and a term whose factor is 0 adds nothing.

    Args:
        input: Real scores.
        target: y, the probabilities of the positive class, in the input's shape. They may be
            booleans or integers.
        weight: A factor for each loss. It broadcasts to the input's shape.
        reduction: "mean", which divides by the number of scores, "sum" or "none".
        pos_weight: A factor for the positive class, such as one for each entry of the last axis.
            It broadcasts to the input's shape.

    >>> from gentensor.nn.functional import binary_cross_entropy_with_logits
    >>> binary_cross_entropy_with_logits([-1000.0, 1000.0], [1, 1], reduction="none").tolist()
    [1000.0, 0.0]
    """
    logits, expected = as_tensors(input, target)
    _reals("binary_cross_entropy_with_logits", "scores", logits)
    _reals("binary_cross_entropy_with_logits", "targets", expected)
    logits = floats(logits)
    factors = _factor("weight", weight, logits), _factor("pos_weight", pos_weight, logits)
    chances = conversion.convert(expected, logits._layout)
    return _loss(_binary_entropy, None, logits, chances, reduction, *factors)


def _label_shapes(name: str, labels: Tensor, logits: Tensor) -> str:
    return (
        f"{name} takes scores (..., classes), with the classes last, and integer labels (...); "
        f"got {logits.shape}, and {labels._layout} of shape {labels.shape}"
    )


def _labels(name: str, given: object, logits: Tensor, ignored: int = 0) -> Tensor:
    """The labels as int64 beside the logits. Each is a class, or is `ignored`."""
    labels, classes = as_tensor(given), logits.shape[-1]
    is_whole = labels._layout.scalar.is_integer and not labels._layout.families
    if labels.shape != logits.shape[:-1] or (labels.size and not is_whole):
        raise ShapeError(_label_shapes(name, labels, logits))
    if labels.size and not classes:
        raise IndexError(f"{name}: every label is out of range for 0 classes")

    def explain(wrong: int) -> str:
        return f"{name}: label {wrong} is out of range for {classes} classes"

    return copying.to(bounds.labels(labels, classes, name, explain, ignored), logits._device)


def _chances(target: Tensor, logits: Tensor) -> Tensor:
    """Integers of the logits' shape must be one-hot, or else they are labels of a wrong shape."""
    if target._layout.scalar.is_float:
        return target
    is_one_hot = (target >= 0) & (target.sum(-1, keepdims=True) == 1)
    message = _label_shapes("cross_entropy", target, logits)
    checked: Tensor = elements.require(target, is_one_hot, message, ShapeError)
    return checked


def _weighed(chance: Node, logarithm: Node) -> Node:
    """A class that cannot occur adds nothing, although its logarithm is infinite."""
    product: Node = elements.absorbing_product(chance, logarithm)
    return -product


@timed
@in_float32
def cross_entropy(
    input: object,
    target: object,
    *,
    weight: object = None,
    ignore_index: int = -100,
    label_smoothing: float | Tensor = 0.0,
    reduction: Reduction = "mean",
) -> Tensor:
    """The negative log-likelihood of the target under `softmax(input)`, with the classes last.

    Args:
        input: Real scores of shape `(..., classes)`. Make reals of other elements first, with
            `gt.abs`, a field or `components`.
        target: Integer labels of shape `(...)`, or probabilities of the input's shape.
        weight: A factor for each class. With labels, a mean divides by the sum of their weights.
        ignore_index: A label that adds nothing to the loss, and that a mean does not count.
        label_smoothing: The share of the target that is spread evenly over the classes, from 0 to
            1. A real tensor of one number gets its gradient.
        reduction: "mean", "sum" or "none".

    Raises:
        AlgebraError: If the scores are not real.
        IndexError: If a label is neither a class nor `ignore_index`.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.nn.functional import cross_entropy
    >>> outputs = gt.tensor([[3 + 4j, 5j]], Complex)
    >>> round(cross_entropy(gt.abs(outputs), [1]).item(), 4)  # Both classes score 5.
    0.6931
    """
    _check(reduction)
    logits, expected = as_tensors(input, target)
    _reals("cross_entropy", "scores", logits)
    rule = "label_smoothing must be from 0 to 1"
    if not may_hold((label_smoothing >= 0) & (label_smoothing <= 1), rule):
        raise ValueError(f"{rule}, got {label_smoothing}")
    logarithms = log_softmax(logits)
    classes, scalar = logits.shape[-1], logarithms.algebra
    if weight is None:
        weights = filling.ones(classes, scalar, device=logits._device)
    else:
        weights = creation.asarray(weight, scalar, device=logits._device)
    if weights.shape != (classes,):
        raise ShapeError(
            f"cross_entropy needs a weight for each of {classes} classes, got {weights.shape}"
        )
    mean_weight = None
    if expected.shape == logits.shape:
        chances, counted = _chances(expected, logits).astype(scalar), True
    else:
        labels = _labels("cross_entropy", target, logits, operator.index(ignore_index))[..., None]
        chances = (labels == ranges.positions(logits, -1)).astype(scalar)
        counted = labels != ignore_index
        mean_weight = reductions.sum(chances * weights) / float(labels.size)
    smoothing = differentiable("label_smoothing", label_smoothing, logarithms)
    if not isinstance(smoothing, float) or smoothing:  # At 0, a tensor still has a gradient.
        chances = (chances * (1 - smoothing) + smoothing / classes) * counted
    losses = reductions.sum_of(_weighed, (chances * weights, logarithms), (logits.ndim - 1,))
    if reduction != "mean":
        return losses if reduction == "none" else losses.sum()
    return losses.mean() if mean_weight is None else losses.mean() / mean_weight


@timed
@in_float32
def multibox_loss(
    loc: object,
    gt: object,
    conf: object,
    label: object,
    negative_rate: float = 3,
    *,
    reduction: Reduction = "none",
) -> tuple[Tensor, Tensor]:
    """The location and confidence losses of a single-shot detector.

    The location loss is the Huber loss summed over the coordinates, on the positive boxes. The
    confidence loss is the cross-entropy on those, and on the negative boxes of highest loss.

    Args:
        loc: The predicted offsets, of shape `(N, boxes, coordinates)`.
        gt: The true offsets, of the same shape.
        conf: Real scores of shape `(N, boxes, classes)`.
        label: Integer classes of shape `(N, boxes)`. A box is negative if it has 0, the background.
        negative_rate: How many negative boxes of an image count for each of its positive ones.
        reduction: "none", "sum" or "mean", which divides by the number of positive boxes.

    Returns:
        The location loss and the confidence loss. With "none", each has shape `(N, boxes)`.

    >>> import gentensor as gt
    >>> from gentensor.nn.functional import multibox_loss
    >>> loc, scores = gt.ones((1, 2, 4)), gt.zeros((1, 2, 2))
    >>> location, confidence = multibox_loss(loc, 0 * loc, scores, [[1, 0]])
    >>> location.tolist(), confidence.numpy().round(4).tolist()
    ([[2.0, 0.0]], [[0.6931, 0.6931]])
    """
    _check(reduction)
    loc, gt, conf, _ = as_tensors(loc, gt, conf, label)
    if (loc.ndim, conf.ndim) != (3, 3) or loc.shape[:2] != conf.shape[:2]:
        raise ShapeError(
            "multibox_loss takes loc (N, boxes, coordinates) and conf (N, boxes, classes), "
            f"got {loc.shape} and {conf.shape}"
        )
    if not without_gradient("negative_rate", negative_rate) >= 0:
        raise ValueError(f"negative_rate cannot be negative, got {negative_rate}")
    positive = _labels("multibox_loss", label, conf) > 0
    entropy = cross_entropy(conf, label, reduction="none")
    ranks = ordering.argsort(
        ordering.argsort(where(positive, -1, entropy.detach()), descending=True)
    )
    chosen = positive | (ranks + 1 <= float(negative_rate) * positive.sum(-1, keepdims=True))
    location = where(positive, huber_loss(loc, gt, reduction="none").sum(-1), 0)
    confidence = where(chosen, entropy, 0)
    if reduction == "none":
        return location, confidence
    count = maximum(positive.sum(), 1).astype(confidence.algebra) if reduction == "mean" else 1
    return (location / count).sum(), (confidence / count).sum()
