"""The ways to ask the tape for gradients, to add to it, and to look at it."""

from __future__ import annotations

import functools
import json
import os
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import Any, TypeVar, cast

from gentensor._core import tape
from gentensor._core.axes import as_shape
from gentensor._core.tensor import GenTensor, Operation, Origin, Tensor
from gentensor._data import copying, singles, views
from gentensor._data.creation import as_tensor
from gentensor._engine import memory, moving
from gentensor._engine.recording import current
from gentensor._ops.gradients import cotangents, custom, rules
from gentensor._ops.gradients.cotangents import as_cotangent
from gentensor._ops.grouping.table_rows import Rows, gradient_of
from gentensor.kernels.errors import AlgebraError, ShapeError

F = TypeVar("F", bound=Callable[..., object])

accumulating = threading.RLock()
"""It is held while gradients are added to those that tensors have."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=accumulating.acquire,
        after_in_parent=accumulating.release,
        after_in_child=accumulating.release,
    )


def _seed(t: Tensor, gradient: object) -> Tensor:
    require_floats([t])
    if gradient is not None:
        return as_cotangent(t, gradient)
    if t.size != 1 or t._layout.width != 1:
        raise ShapeError(
            f"a gradient is of one real number, got shape {t.shape} of {t._layout}; reduce it to "
            "a loss, or give backward a gradient of that shape and algebra"
        )
    seed = memory.empty(t.shape, t._layout, t._device)
    moving.copy_into(views.plain_components(seed), singles.single(1, t._layout.real))
    return seed


def own_gradients(
    seeds: Sequence[tuple[Tensor, Tensor]], retain: bool
) -> list[tuple[Tensor, Tensor | Rows]]:
    """The tensors that keep a gradient, each with one that shares its memory with nothing."""
    taken = {seed._version for _, seed in seeds}

    def owned(gradient: Tensor, keeper: Tensor) -> Tensor:
        if tape.is_recording() or gradient._version in taken or not memory.is_whole(gradient):
            gradient = copying.copy(gradient, keeper._device)
        elif gradient._view:
            gradient = gradient.detach()
        taken.add(gradient._version)
        return copying.to(gradient, keeper._device)

    found: list[tuple[Tensor, Tensor | Rows]] = []
    for keeper, g in rules.gradients(seeds, retain):
        if not (isinstance(keeper, GenTensor) and keeper.requires_grad):
            continue
        if isinstance(g, Rows):
            found.append((keeper, Rows(g.shape, tuple([owned(t, keeper) for t in g.tensors]))))
        else:
            found.append((keeper, owned(g, keeper)))
    return found


def _plus(earlier: Tensor | Rows, addend: Tensor | Rows) -> Tensor | Rows:
    if isinstance(earlier, Rows) and isinstance(addend, Rows):
        return earlier.plus(addend)
    return cotangents.add(tape.whole(earlier), tape.whole(addend))


def backward(t: Tensor, gradient: object, retain: bool, create_graph: bool) -> None:
    with rules.recording(create_graph):
        seed = _seed(t, gradient)
        if not t.requires_grad:
            raise RuntimeError(
                "this tensor has no gradient to give: none of its inputs has requires_grad=True, "
                "or it was computed under gt.no_grad()"
            )
        if current.recorder is not None:
            current.recorder.backward(t)
        found = own_gradients([(t, seed)], retain or create_graph)
        with accumulating:
            for keeper, addend in found:
                earlier = gradient_of(keeper)
                keeper._grad = addend if earlier is None else _plus(earlier, addend)


def retain_grad(t: Tensor) -> None:
    source = t._source()
    if source is None:
        raise RuntimeError("this tensor has no gradient to retain: it does not require one")
    if isinstance(source, Origin):
        others = (pair for pair in source.operation.retained if pair[1]() is not t)
        source.operation.retained = (*others, (source.output, weakref.ref(t)))


def require_floats(tensors: Sequence[Tensor]) -> None:
    if exact := [t._layout for t in tensors if not t._layout.scalar.is_float]:
        raise AlgebraError(f"gradients need a float scalar, and {exact[0]} is exact")


def check_function(f: object) -> None:
    if not callable(f):
        raise TypeError(
            "this takes a function to differentiate, as in gt.grad(f)(x), and got a "
            f"{type(f).__name__}; for a loss that is computed already, call loss.backward()"
        )


def chosen_arguments(arguments: Sequence[object], argnums: int | Sequence[int]) -> list[Tensor]:
    """Those to differentiate by, as tensors of floats."""
    numbers = as_shape(argnums)
    is_inside = all(0 <= n < len(arguments) for n in numbers)
    if not (is_inside and 0 < len(numbers) == len(set(numbers))):
        raise TypeError(f"argnums={argnums} must pick, each once, among {len(arguments)} arguments")
    chosen = [arguments[n] for n in numbers]
    inputs = [as_tensor(float(x) if type(x) is int else x) for x in chosen]
    require_floats(inputs)
    return inputs


def grad(f: Callable[..., object], /, argnums: int | Sequence[int] = 0) -> Callable[..., Any]:
    """The function that gives the gradient of `f`.

    As in JAX, it takes a function and not a loss. No tensor's `grad` changes, and the gradient can
    be differentiated again.

    Args:
        f: A function whose result is one real number.
        argnums: The number of the argument to differentiate by, or the numbers of several.

    Returns:
        A function with the arguments of `f`. It gives the partial derivative by each component, in
        the argument's shape and algebra. Several `argnums` give a tuple.

    >>> import gentensor as gt
    >>> gt.grad(gt.abs2)(3 + 4j)
    GenTensor((6., 8.), Complex[float64])
    >>> gt.grad(gt.grad(lambda x: x * x * x))(2.0).item()
    12.0
    """
    check_function(f)
    numbers = as_shape(argnums)

    def gradient(*arguments: object, **options: object) -> Tensor | tuple[Tensor, ...]:
        inputs = chosen_arguments(arguments, argnums)

        def of_chosen(*values: Tensor) -> list[Tensor]:
            given = {n: t.copy() for n, t in zip(numbers, values, strict=True)}  # f may write.
            result = f(*(given.get(n, x) for n, x in enumerate(arguments)), **options)
            return [as_tensor(result)]

        (result,), back = rules.pullback(of_chosen, *inputs)
        found = tuple(g.copy() for g in back(_seed(result, None)))
        return found if isinstance(argnums, Sequence) else found[0]

    return gradient


def custom_gradient(backward: Callable[..., object]) -> Callable[[F], F]:
    """A decorator that gives a function of tensors a backward rule of your own.

    The function itself runs without recording gradients. Tensors that need a gradient must be
    passed to it by position, each as an argument of its own.

    Args:
        backward: Called as `backward(cotangent, result, *arguments)`, where the cotangent is the
            gradient of the loss by the result. For a tuple of results it is a tuple too. It returns
            a gradient, or None, for each positional argument: as a tuple, if there are several. If
            it is written with tensor operations, it can be differentiated in turn.

    >>> import gentensor as gt
    >>> @gt.custom_gradient(lambda cotangent, result, x: cotangent)
    ... def straight_through(x):
    ...     return gt.round(x)
    >>> straight_through(gt.tensor(0.3)).item(), gt.grad(straight_through)(0.3).item()
    (0.0, 1.0)
    """

    def decorate(f: F) -> F:
        @functools.wraps(f)
        def call(*arguments: object, **options: object) -> Tensor | tuple[Tensor, ...]:
            others = [x for x in arguments if not isinstance(x, GenTensor)]
            if tape.wanted(custom.tensors_in([others, options])):
                raise TypeError(
                    f"pass {call.__name__} the tensors that need gradients by position, each as "
                    "an argument of its own"
                )
            with tape.no_grad():
                result = f(*arguments, **options)
                several = isinstance(result, tuple)
                parts = result if isinstance(result, tuple) else (result,)
                outputs = [as_tensor(part).copy() for part in parts]
            if tape.wanted(custom.tensors_in(arguments)):
                custom.record(call.__name__, backward, (arguments, options), outputs, several)
            return tuple(outputs) if several else outputs[0]

        return cast(F, call)

    return decorate


def graph(t: Tensor, /) -> str:
    """The recorded operations and the leaves behind a tensor, as text in Graphviz's DOT language.

    Args:
        t: A tensor that requires a gradient. For any other, the graph has only that tensor.

    >>> import gentensor as gt
    >>> x = gt.ones(3, requires_grad=True)
    >>> print(gt.graph(x.sum()), end="")
    digraph {
      n0 [label="float64 (3,)", shape=box];
      n1 [label="sum", shape=ellipse];
      n0 -> n1;
      n2 [label="float64 ()", shape=box];
      n1 -> n2;
    }
    """
    names: dict[int, str] = {}
    lines = []

    def node(item: Operation | Origin | Tensor) -> str:
        item = item.operation if isinstance(item, Origin) else item
        if id(item) not in names:
            names[id(item)] = f"n{len(names)}"
            is_tensor = isinstance(item, GenTensor)
            label = f"{item._layout} {item.shape}" if isinstance(item, GenTensor) else item.name
            shape = "box" if is_tensor else "ellipse"
            lines.append(
                f"{names[id(item)]} [label={json.dumps(label, ensure_ascii=False)}, shape={shape}];"
            )
        return names[id(item)]

    for operation in tape.operations_behind([t]):
        for source in (source for source in operation.sources if source is not None):
            lines.append(f"{node(source)} -> {node(operation)};")
    last, result = t._source(), node(t)
    if isinstance(last, Origin):
        lines.append(f"{node(last)} -> {result};")
    return "".join(["digraph {\n", *(f"  {line}\n" for line in lines), "}\n"])
