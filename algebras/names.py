"""The built-in algebras by the names that they print as."""

import re
from typing import Any

from gentensor import algebras


def built_in(name: str) -> Any:
    """The algebra, or None. The name is only matched, so it may come from anywhere."""
    if match := re.fullmatch(r"(Mod|GF|Clifford)\((\d{1,19}(?:, \d){0,2})\)", name, re.ASCII):
        return getattr(algebras, match[1])(*map(int, match[2].split(",")))
    if match := re.fullmatch(r"GF\((\d{1,5})\*\*(\d\d?)(?:, (\d{1,10}))?\)", name, re.ASCII):
        return algebras.GF(int(match[1]) ** int(match[2]), int(match[3]) if match[3] else None)
    if match := re.fullmatch(r"cayley_dickson\((.{1,200})\)", name):
        half = algebras.Real if match[1] == "Real" else built_in(match[1])
        return half and algebras.cayley_dickson(half)
    found = getattr(algebras, name) if name in algebras.__all__ else None
    return found if hasattr(found, "one") else None
