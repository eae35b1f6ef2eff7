"""A scalar graph as a CUDA C++ device function. No text of a user's ever reaches the source."""

from __future__ import annotations

import numpy as np

from gentensor.kernels.lowering.rewriting import lower, stored
from gentensor.kernels.scalar.graph import Graph, Slot, Step
from gentensor.kernels.scalar.nodes import ELEMENTARY
from gentensor.kernels.scalar.scalars import BOOL, ScalarType, encode

_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
    "uint8": "unsigned char",
    "uint16": "unsigned short",
    "uint32": "unsigned",
    "uint64": "unsigned long long",
    "float16": "Float16",
    "bfloat16": "unsigned short",
    "float32": "float",
    "float64": "double",
}

# `f` is the suffix of a float32 function, and `type` is the result's.
_SPELLINGS = {
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "abs": "fabs{f}({0})",
    "fma": "fma{f}({0}, {1}, {2})",
    "max": "max_or_nan({0}, {1})",
    "min": "min_or_nan({0}, {1})",
    "sqrt": "sqrt{f}({0})",
    "rint": "rint{f}({0})",
    "pow": "pow{f}({0}, {1})",
    "atan2": "atan2{f}({0}, {1})",
    **{name: name + "{f}({0})" for name in ELEMENTARY - {"pow", "atan2"}},
    "shl": "{0} << {1}",
    "shr": "{0} >> {1}",
    "fmod": "fmod{f}({0}, {1})",
    "quot": "{0} / {1}",
    "lt": "{0} < {1}",
    "le": "{0} <= {1}",
    "eq": "{0} == {1}",
    "ne": "{0} != {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "~{0}",
    "where": "{0} ? {1} : {2}",
    "cast": "({type}){0}",
    "bitcast": "bits_as<{type}>({0})",
}


def element_type(slot: Slot) -> str:
    type_, width = stored(slot)
    return f"Element<{_TYPES[type_.name]}, {width}>"


def _literal(number: np.generic, type_: ScalarType) -> str:
    name, size = _TYPES[type_.name], type_.dtype.itemsize
    if type_.is_float and np.isfinite(number):
        return float(number.item()).hex() + ("f" if size == 4 else "")
    bits = f"0x{number.view(f'u{size}').item():x}{'ull' if size == 8 else 'u'}"
    return f"bits_as<{name}>({bits})" if type_.is_float else f"({name}){bits}"


def _expression(step: Step, args: list[str]) -> str:
    if step.op == "const":
        return _literal(encode(step.number, step.type)[0], step.type)
    if step.op == "not" and step.type is BOOL:
        return f"!{args[0]}"
    size = step.type.dtype.itemsize
    if step.type.is_integer and step.op in ("add", "sub", "mul", "neg", "shl"):
        # Integers wrap, as in NumPy. C++ promises that only for unsigned ones.
        args = [f"({_TYPES['uint64' if size == 8 else 'uint32']}){arg}" for arg in args]
    return _SPELLINGS[step.op].format(
        *args, type=_TYPES[step.type.name], f="f" if size == 4 else ""
    )


def _table(name: str, type_: ScalarType, contents: bytes) -> str:
    """Its entries are unsigned, since C++ has no literal for the least signed integer."""
    entries = np.frombuffer(contents, f"u{type_.dtype.itemsize}")
    text = ",".join(map(hex, entries.tolist()))
    return f"static __device__ const {_TYPES[entries.dtype.name]} {name}[] = {{{text}}};\n"


def device_function(name: str, graph: Graph) -> str:
    """`void name(x0, x1, ..., y0, y1, ...)`, which reads every x before it writes any y."""
    graph = lower(graph, cuda=True)
    parameters = [f"const {element_type(slot)} x{n}" for n, slot in enumerate(graph.inputs)]
    parameters += [f"{element_type(slot)}& y{n}" for n, slot in enumerate(graph.outputs)]
    lines: list[str] = []
    tables: dict[tuple[ScalarType, bytes], str] = {}

    def statement(step: Step, args: list[str]) -> str:
        variable = f"v{len(lines)}"
        if step.op == "lookup":
            table = tables.setdefault((step.type, step.value), f"{name}_table{len(tables)}")
            value = f"({_TYPES[step.type.name]}){table}[{args[0]}]"
        else:
            value = _expression(step, args)
        lines.append(f"const {_TYPES[step.type.name]} {variable} = {value};")
        return variable

    inputs = [[f"x{n}.at[{i}]" for i in range(slot.width)] for n, slot in enumerate(graph.inputs)]
    for n, result in enumerate(graph.evaluate(statement, inputs)):
        lines += [f"y{n}.at[{i}] = {value};" for i, value in enumerate(result)]
    body = "".join(f"    {line}\n" for line in lines)
    head = "".join(_table(table, *contents) for contents, table in tables.items())
    return f"{head}__device__ __forceinline__ void {name}({', '.join(parameters)}) {{\n{body}}}"
