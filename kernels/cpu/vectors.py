"""Scalar graphs on vectors: every lane computes the graph for an element of its own."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from gentensor.kernels.cpu.branches import Branch, Schedule, schedule
from gentensor.kernels.cpu.builder import Function, Value, Variables
from gentensor.kernels.lowering.rewriting import lower
from gentensor.kernels.scalar.graph import Graph, Slot, Step
from gentensor.kernels.scalar.nodes import COMPARISONS
from gentensor.kernels.scalar.scalars import BOOL, ScalarType, encode

# The instruction for floats, for signed integers, and for unsigned integers and booleans.
_INSTRUCTIONS = {
    "add": ("fadd", "add", "add"),
    "sub": ("fsub", "sub", "sub"),
    "mul": ("fmul", "mul", "mul"),
    "div": ("fdiv", None, None),
    "and": (None, "and", "and"),
    "or": (None, "or", "or"),
    "xor": (None, "xor", "xor"),
    "shl": (None, "shl", "shl"),
    "shr": (None, "ashr", "lshr"),
    "fmod": ("frem", None, None),
    "quot": (None, "sdiv", "udiv"),
    "lt": ("fcmp olt", "icmp slt", "icmp ult"),
    "le": ("fcmp ole", "icmp sle", "icmp ule"),
    "eq": ("fcmp oeq", "icmp eq", "icmp eq"),
    "ne": ("fcmp une", "icmp ne", "icmp ne"),
}
_INTRINSICS = {"fma": "llvm.fma", "sqrt": "llvm.sqrt", "abs": "llvm.fabs", "rint": "llvm.rint"}

_CYCLES_BY_LANE = {"fmod": 200, "quot": 10, "lookup": 1}
"""The operations that have no vector instruction, and roughly what each lane then costs."""


def memory_type(type_: ScalarType) -> str:
    if type_.is_float and not type_.is_half:
        return "float" if type_.dtype.itemsize == 4 else "double"
    return f"i{8 * type_.dtype.itemsize}"


def vector_type(type_: ScalarType, lanes: int) -> str:
    return f"<{lanes} x {'i1' if type_ is BOOL else memory_type(type_)}>"


def lane_count(vector: Value) -> int:
    return int(vector.type[1 : vector.type.index(" ")])


def shuffle(first: Value, second: Value | None, picks: Iterable[int]) -> Value:
    """The vector of the picked lanes, which count through `first` and on into `second`."""
    mask = [f"i32 {pick}" for pick in picks]
    type_ = f"<{len(mask)}{first.type[first.type.index(' ') :]}"
    other = second or f"{first.type} poison"
    indices = f"<{len(mask)} x i32> <{', '.join(mask)}>"
    return first.function.emit(type_, f"shufflevector {first}, {other}, {indices}")


def concatenate(vectors: Sequence[Value]) -> Value:
    """Equal vectors end to end, padded with repeats to a power of two of them."""
    while len(vectors) > 1:
        pairs = zip(vectors[::2], [*vectors[1::2], vectors[-1]], strict=False)
        vectors = [shuffle(a, b, range(2 * lane_count(a))) for a, b in pairs]
    return vectors[0]


def from_scalars(scalars: Sequence[Value]) -> Value:
    function = scalars[0].function
    vector = Value(function, f"<{len(scalars)} x {scalars[0].type}>", "poison")
    for lane, scalar in enumerate(scalars):
        vector = function.emit(vector.type, f"insertelement {vector}, {scalar}, i32 {lane}")
    return vector


def splat(scalar: Value, lanes: int) -> Value:
    return shuffle(from_scalars([scalar]), None, [0] * lanes)


def first_lanes(count: Value, lanes: int) -> Value:
    """The mask of the lanes below `count`."""
    function = count.function
    counts = splat(function.emit("i32", f"trunc {count} to i32"), lanes)
    numbers = ", ".join(f"i32 {lane}" for lane in range(lanes))
    return function.emit(f"<{lanes} x i1>", f"icmp sgt {counts}, <{numbers}>")


def lanes_for(graphs: Iterable[Graph], vector_bytes: int) -> int:
    """How many elements to take at once, so that the widest scalar fills one register."""
    sizes = (step.type.dtype.itemsize for graph in graphs for step in lower(graph).steps)
    return vector_bytes // max(4, *sizes)


def operations_in(graph: Graph) -> int:
    """A negation is free, as it mostly becomes part of another instruction."""
    return sum(1 for step in lower(graph).steps if step.args and step.op != "neg")


def cycles_of(graph: Graph, moved: Iterable[Slot], vector_bytes: int) -> float:
    """A rough cost for one element: of the graph's operations, and of moving some slots."""
    operations = operations_in(graph) / lanes_for([graph], vector_bytes)
    by_lane = sum(_CYCLES_BY_LANE.get(step.op, 0) for step in lower(graph).steps)
    return operations / 2 + by_lane + sum(slot.nbytes for slot in moved) / 8


def any_lane_is(mask: Value, holds: bool) -> Value:
    bits = f"i{lane_count(mask)}"
    return mask.function.emit(bits, f"bitcast {mask} to {bits}").differs(0 if holds else -1)


def _literal(step: Step) -> str:
    (number,) = encode(step.number, step.type)
    if step.type.is_float:
        return f"{memory_type(step.type)} 0x{int(np.float64(number).view(np.uint64)):016X}"
    return f"{'i1' if step.type is BOOL else memory_type(step.type)} {int(number)}"


def _conversion(source: ScalarType, target: ScalarType) -> str:
    signed = source.dtype.kind == "i"
    growth = target.dtype.itemsize - (0 if source is BOOL else source.dtype.itemsize)
    if source.is_float and target.is_float:
        return "fpext" if growth > 0 else "fptrunc"
    if source.is_float:
        return "fptosi" if target.dtype.kind == "i" else "fptoui"
    if target.is_float:
        return "sitofp" if signed else "uitofp"
    if growth > 0:
        return "sext" if signed else "zext"
    return "trunc" if growth else "bitcast"


def _looked_up(step: Step, indices: Value, index_type: str) -> Value:
    """A lane at a time, which on most processors is as quick as their gathers."""
    f, entry = indices.function, memory_type(step.type)
    table, entries = f.module.data(f, step.value), []
    for lane in range(lane_count(indices)):
        index = f.emit(index_type, f"extractelement {indices}, i32 {lane}")
        place = f.emit("ptr", f"getelementptr {entry}, {table}, {index}")
        entries.append(f.load(entry, place, step.type.dtype.itemsize))
    return from_scalars(entries)


def compute(
    function: Function, graph: Graph, lanes: int, *inputs: Sequence[Value]
) -> list[list[Value]]:
    """Emit a graph. No instruction has a fast-math flag, so LLVM neither reorders nor fuses."""
    graph = lower(graph)

    def instruction(step: Step, args: list[Value]) -> Value:
        type_ = vector_type(step.type, lanes)
        if step.op == "const":
            return Value(function, type_, f"<{', '.join([_literal(step)] * lanes)}>")
        source = graph.steps[step.args[-1]].type
        match step.op:
            case "where":
                return function.select(*args)
            case "cast" if source.is_half:
                halves = function.emit(
                    f"<{lanes} x half>", f"bitcast {args[0]} to <{lanes} x half>"
                )
                return function.emit(type_, f"fpext {halves} to {type_}")
            case "cast" if step.type.is_half:
                halves = function.emit(
                    f"<{lanes} x half>", f"fptrunc {args[0]} to <{lanes} x half>"
                )
                return function.emit(type_, f"bitcast {halves} to {type_}")
            case "cast" | "bitcast":
                name = _conversion(source, step.type) if step.op == "cast" else "bitcast"
                return function.emit(type_, f"{name} {args[0]} to {type_}")
            case "lookup":
                return _looked_up(step, args[0], memory_type(source))
            case "neg" if source.is_float:
                return function.emit(type_, f"fneg {args[0]}")
            case "neg":
                return function.emit(type_, f"sub {type_} zeroinitializer, {args[0].name}")
            case "not":
                ones = ", ".join([f"{type_[type_.index('x') + 2 : -1]} -1"] * lanes)
                return function.emit(type_, f"xor {args[0]}, <{ones}>")
            case op if op in _INTRINSICS:
                suffix = f"v{lanes}f{8 * source.dtype.itemsize}"
                return function.intrinsic(f"{_INTRINSICS[op]}.{suffix}", *args)
        column = {"f": 0, "i": 1}.get(source.dtype.kind, 2)
        result = f"<{lanes} x i1>" if step.op in COMPARISONS else type_
        return function.emit(result, f"{_INSTRUCTIONS[step.op][column]} {args[0]}, {args[1].name}")

    values: dict[int, Value] = {}

    def emit(order: Schedule) -> None:
        for item in order:
            if isinstance(item, Branch):
                types = (vector_type(graph.steps[n].type, lanes) for n in item.results)
                results = Variables(
                    function, [Value(function, t, "zeroinitializer") for t in types]
                )
                with function.when(any_lane_is(values[item.condition], item.holds)):
                    emit(item.body)
                    results.set([values[n] for n in item.results])
                values.update(zip(item.results, results.get(), strict=True))
            elif (step := graph.steps[item]).op == "input":
                values[item] = inputs[step.value[0]][step.value[1]]
            else:
                values[item] = instruction(step, [values[arg] for arg in step.args])

    emit(schedule(graph))
    return [[values[index] for index in result] for result in graph.results]
