"""Brings one component into the scalar that stores it. A bound rounds outward."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gentensor.kernels.scalar.nodes import Node, cast, constant, neighbour, select
from gentensor.kernels.scalar.scalars import ScalarType, encode, exact


def stored_limbs(number: object, scalar: ScalarType, direction: int) -> Sequence[object]:
    limbs = encode(number, scalar)
    if direction and direction * exact(limbs[0]) < direction * exact(number):
        return [np.nextafter(limbs[0], limbs[0].dtype.type(direction * np.inf))]
    return limbs


def stored_node(node: Node, scalar: ScalarType, direction: int) -> Node:
    if direction and node.op == "const":
        return constant(stored_limbs(node.value, scalar, direction)[0], scalar)
    converted = cast(node, scalar)
    if not direction or scalar in (node.type, node.type.computed):
        return converted
    back = cast(converted, node.type)
    if direction > 0:
        return select(back < node, neighbour(converted, 1), converted)
    is_above = back > node
    if node.type.is_integer:  # Converting back saturates.
        is_above |= converted >= float(np.iinfo(node.type.dtype).max + 1)
    return select(is_above, neighbour(converted, -1), converted)
