"""Pure functions from a list of steps to a better one. `lasting` buffers are seen afterwards."""

from collections.abc import Sequence, Set

from gentensor._compile.passes.dead import without_dead
from gentensor._compile.passes.epilogues import with_epilogues
from gentensor._compile.passes.fusion import fused
from gentensor._compile.passes.in_place import in_place
from gentensor._compile.passes.sharing import shared
from gentensor._compile.steps import Buffer, Step


def optimised(steps: Sequence[Step], lasting: Set[Buffer]) -> list[Step]:
    # A map can go into a fold only once it has lost the results that nothing reads.
    for improve in (without_dead, shared, fused, without_dead, fused, without_dead, in_place):
        steps = improve(steps, lasting)
    return with_epilogues(steps, lasting)
