"""Lets a launch that repeats an earlier one use that one's results."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence, Set

from gentensor._compile.steps import Buffer, Launch, Opaque, Step, buffers_of, renamed


def shared(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    """Only results that are written once and then only read by launches can be shared."""
    writers = Counter(operand.buffer for step in steps for operand in step.outputs)
    opaque = (step for step in steps if isinstance(step, Opaque))
    fixed = set(lasting).union(*(buffers_of(step.inputs) for step in opaque))
    writes: Counter[Buffer] = Counter()
    earlier: dict[Hashable, Launch] = {}
    names: dict[Buffer, Buffer] = {}
    kept: list[Step] = []
    for step in steps:
        if isinstance(step, Opaque):
            earlier.clear()
        elif isinstance(step, Launch):
            step = step._replace(inputs=renamed(step.inputs, names))
            if all(writers[x.buffer] == 1 and x.buffer not in fixed for x in step.outputs):
                sources = tuple([(x, writes[x.buffer]) for x in step.inputs])
                targets = tuple([(x.buffer.device, x.buffer.form, *x[1:]) for x in step.outputs])
                twin = earlier.setdefault((step.program, step.nest, sources, targets), step)
                if twin is not step:
                    pairs = zip(step.outputs, twin.outputs, strict=True)
                    names |= {own.buffer: other.buffer for own, other in pairs}
                    continue
        writes.update(operand.buffer for operand in step.outputs)
        kept.append(step)
    return kept
