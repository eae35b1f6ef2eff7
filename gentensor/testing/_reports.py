"""What a check of laws finds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gentensor.algebras.protocol.equations import LawViolation, show_example
from gentensor.algebras.protocol.laws import Law, Laws


@dataclass(frozen=True, repr=False)
class LawReport:
    """What holds for an algebra. `in` takes a law's name, or a set such as `gt.laws.ring`.

    `laws` is the set that holds. `proved` names those that were proved, and `tested` gives the
    number of examples for the rest. `violated` has a `LawViolation` for each law that fails.
    `kernels` and `gradients` name the operations whose compiled code was checked, and
    `methods` the algebra's other methods for which both were. `inverses` names the laws of `/`
    that hold on invertible elements, in an algebra that may have others too.

    `unchecked` gives the reason for each law, method or part of one that was not checked.

    >>> from gentensor.algebras import Dual, Quaternion
    >>> from gentensor.testing import check_laws
    >>> check_laws(Dual[Quaternion]).unchecked["commutative multiplication"]
    'Quaternion is not known to have this law; it holds over the reals'
    """

    algebra: Any
    laws: Laws
    proved: tuple[str, ...]
    tested: dict[str, int]
    violated: dict[str, LawViolation] = field(default_factory=dict)
    kernels: tuple[str, ...] = ()
    gradients: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    inverses: tuple[str, ...] = ()
    unchecked: dict[str, str] = field(default_factory=dict)

    def __setstate__(self, state: dict[str, object]) -> None:
        """A report that release 0.1.0 pickled lacks `unchecked`."""
        vars(self).update({"unchecked": {}} | state)

    def __iter__(self) -> Iterator[Law]:
        return iter(self.laws)

    def __contains__(self, laws: Laws | str) -> bool:
        return laws in (*self.proved, *self.tested) if isinstance(laws, str) else laws <= self.laws

    def __repr__(self) -> str:
        held = dict.fromkeys(self.proved, "proved")
        held |= {name: f"tested on {count} examples" for name, count in self.tested.items()}
        broken = {name: show_example(v.example, ", ") for name, v in self.violated.items()}
        width = max(map(len, held | broken | self.unchecked), default=0)
        noun = "law" if len(held) == 1 else "laws"
        lines = [f"{name_of(self.algebra)} obeys {len(held)} {noun}:"]
        lines += [f"  {name:{width}}  {verdict}" for name, verdict in held.items()]
        if broken:
            lines.append(f"It breaks {len(broken)}:")
        lines += [f"  {name:{width}}  {example}".rstrip() for name, example in broken.items()]
        if self.kernels:
            lines.append(f"Kernels agree with the Python methods: {', '.join(self.kernels)}")
        if self.gradients:
            lines.append(f"Gradients agree with finite differences: {', '.join(self.gradients)}")
        if self.methods:
            lines.append(f"Other methods checked likewise: {', '.join(self.methods)}")
        if self.inverses:
            lines.append(f"On invertible elements it obeys: {', '.join(self.inverses)}")
        if self.unchecked:
            lines.append("Not checked:")
        lines += [f"  {name:{width}}  {reason}" for name, reason in self.unchecked.items()]
        return "\n".join(lines)


def name_of(algebra: object) -> str:
    return getattr(algebra, "__name__", None) or repr(algebra)
