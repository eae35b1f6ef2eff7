"""What a check of laws finds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from gentensor.algebras.protocol.equations import LawViolation, show_example
from gentensor.algebras.protocol.laws import Law, Laws


@dataclass(frozen=True, repr=False)
class LawReport:
    """What `check_laws` or `discover_laws` has found. Print it to read all of that.

    `in` tells whether a law holds, and takes a law's name or a set such as `gt.laws.ring`.

    Attributes:
        algebra: The algebra that was checked.
        laws: The set of the laws that hold.
        proved: The names of those that were proved.
        tested: The number of examples for each of the rest, by its name.
        violated: A `LawViolation` for each law that fails, by its name.
        kernels: The operations whose kernels agree with the Python methods.
        gradients: The operations whose gradients agree with finite differences.
        methods: The algebra's other methods for which both were checked.
        inverses: The names of the laws of `/` that hold on invertible elements, in an algebra that
            may have others too.
        unchecked: The reason for each law, method or part of one that was not checked.

    >>> import gentensor as gt
    >>> from gentensor.algebras import Complex
    >>> from gentensor.testing import check_laws
    >>> report = check_laws(Complex, gt.laws.commutative_multiplication)
    >>> report.proved, report.unchecked["associative addition"]
    (('commutative multiplication',), 'it is not among those given')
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
