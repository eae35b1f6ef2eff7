"""The gradients of grouped sums, which are sums of the same entries by other labels."""

from __future__ import annotations

from functools import lru_cache

from gentensor._core.tape import Gradients
from gentensor._core.tensor import Tensor
from gentensor._engine import tracing
from gentensor._engine.tracing import Traced
from gentensor._ops.gradients.of_contractions import shared_among
from gentensor._ops.grouping.sums import GroupedSum, Operand, for_each_entry, real_sum
from gentensor._ops.reducing.reductions import sum_to
from gentensor.algebras.protocol.nesting import Layout
from gentensor.kernels.analysis.derivatives import pull_back
from gentensor.kernels.scalar.graph import trace
from gentensor.kernels.scalar.nodes import Node, cast, constant, select


def _wins(term: Traced, operands: tuple[list[Node], ...], best: list[Node]) -> list[Node]:
    return [own == top for own, top in zip(*term.graph(*operands), best, strict=True)]


@lru_cache(maxsize=1024)
def _counting_winners(term: Traced) -> Traced:
    layouts = (*term.inputs, *term.outputs)

    def count(*given: list[Node]) -> list[list[Node]]:
        return [[cast(won, layouts[-1].scalar) for won in _wins(term, given[:-1], given[-1])]]

    return tracing.of_graph(
        "winners", trace(count, *(x.slot for x in layouts)), layouts, layouts[-1]
    )


@lru_cache(maxsize=1024)
def _gradient(term: Traced, operand: int, is_selective: bool) -> tuple[Traced, list[int]]:
    """An entry's share of one operand's gradient, and the numbers of what that reads.

    It may read the operands, then the sum if that is selective, and last the cotangent.
    """
    count, layouts = len(term.inputs), [*term.inputs, *term.outputs * (1 + is_selective)]

    def gradient(*given: list[Node]) -> list[list[Node]]:
        operands, g = given[:count], given[-1]
        if is_selective:
            pairs = zip(_wins(term, operands, given[count]), g, strict=True)
            g = [select(won, share, 0) for won, share in pairs]
        return [pull_back(term.graph, operands, [g])[operand]]

    whole = trace(gradient, *(layout.slot for layout in layouts))
    reads = sorted({*whole.used_inputs, len(layouts) - 1})  # The cotangent has the full shape.

    def of_reads(*given: list[Node]) -> list[list[Node]]:
        known = dict(zip(reads, given, strict=True))
        return whole(*(known.get(n) or _zeros(layout) for n, layout in enumerate(layouts)))

    inputs = [layouts[n] for n in reads]
    graph = trace(of_reads, *(layout.slot for layout in inputs))
    return tracing.of_graph(f"gradient of {term.name}", graph, inputs, layouts[operand]), reads


def _zeros(layout: Layout) -> list[Node]:
    return [constant(0, layout.scalar)] * layout.slot.width


def grouped_sum(step: GroupedSum, cotangent: Tensor) -> Gradients:
    """In each component of a maximum or a minimum, the terms that equal it share its cotangent."""
    term, wanted, operands, into, best = step
    known = list(operands)
    if best is not None:
        known.append(Operand(best, into))
        winners = real_sum(
            _counting_winners(term), [Operand(t.detach(), by) for t, by in known], into
        )
        cotangent = shared_among(winners, cotangent)
    known.append(Operand(cotangent, into))

    def gradient(n: int) -> Tensor:
        (traced, reads), (t, by) = _gradient(term, n, best is not None), operands[n]
        inputs = [known[m] for m in reads]
        if by is None:
            return for_each_entry(traced, inputs, t.shape)
        return sum_to(real_sum(traced, inputs, by), t.shape)

    return [gradient(n) if flag else None for n, flag in enumerate(wanted)]
