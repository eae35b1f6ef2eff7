"""Lets a map write over an input that it is the last to read, while that is still in the cache."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set

from gentensor._compile.passes.pointwise import Pointwise, is_same_place, pointwise
from gentensor._compile.steps import Buffer, Launch, Step, buffers_of, renamed
from gentensor.kernels.programs.primitives import Map


def _takeovers(
    step: Pointwise, new: Set[Buffer], dying: set[Buffer]
) -> Iterator[tuple[Buffer, Buffer]]:
    """New buffers, each with a dying one that is read only where the new one is written."""
    for result in step.outputs:
        own = result.buffer
        if own not in new or sum(x.buffer is own for x in step.outputs) > 1:
            continue
        for old in (x.buffer for x in step.inputs if x.buffer in dying):
            reads = (x._replace(buffer=own) for x in step.inputs if x.buffer is old)
            is_alike = old.device is own.device and old.form.nbytes == own.form.nbytes
            if is_alike and all(is_same_place(x, result) for x in reads):
                dying.remove(old)
                yield own, old
                break


def in_place(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    """Only the temporaries that nothing but launches use change their names."""
    fixed = set(lasting).union(
        *(buffers_of(x.inputs + x.outputs) for x in steps if not isinstance(x, Launch))
    )
    last_use = {x.buffer: n for n, step in enumerate(steps) for x in step.inputs + step.outputs}
    written: set[Buffer] = set()
    names: dict[Buffer, Buffer] = {}
    result = list(steps)
    for number, step in enumerate(steps):
        if not isinstance(step, Launch):
            continue
        read, own = buffers_of(step.inputs), buffers_of(step.outputs)
        if isinstance(step.program, Map) and (laid := pointwise(step)):
            dying = {x for x in (read & written) - own - fixed if last_use[x] == number}
            dying -= buffers_of(tuple(laid.uniform))
            for new, old in _takeovers(laid, own - written - fixed, dying):
                names[new] = names.get(old, old)
        written |= own
        result[number] = step._replace(
            inputs=renamed(step.inputs, names), outputs=renamed(step.outputs, names)
        )
    return result
