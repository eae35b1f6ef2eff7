"""Moves a contraction's elements into planes, and its sums back into elements.

Elements are found through small tables of offsets, one for each of the rows, the columns and the
depth of a block, so a sliding window is unrolled only one block at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gentensor.kernels.cpu.builder import Function, Module, Value
from gentensor.kernels.cpu.elements import Elements, load_planar, prefetch
from gentensor.kernels.cpu.jit import LINE
from gentensor.kernels.cpu.vectors import compute
from gentensor.kernels.cpu.walking import Table
from gentensor.kernels.scalar.graph import Graph, Slot

ENTRY_BYTES = 24
"""An entry of an offset table: the offsets into the left input, the right input and the output."""

SPARE_ENTRIES = 24
"""Offset tables go on for this many entries, repeating the last, for tiles and prefetches."""

MOST_LINES = 2048
"""No side of a block is longer."""

_AHEAD = 8 * LINE
_STREAMS = 16
"""How many runs of memory to walk side by side, where the array's order is not the plane's."""

Store = Callable[[Slot, Value, Sequence[Value]], None]


def offset_in(table: Value, entry: Value | int) -> Value:
    return (table + entry * ENTRY_BYTES)[0]


def offsets_function(module: Module) -> Function:
    """`offsets(loops, first, count, table)` tabulates `count` points of a loop nest."""
    f = module.function("offsets", ["ptr", "i64", "i64", "ptr"])
    loops, first, count, table = f.arguments
    nest = Table(loops, 3)
    with nest.runs(first, first + count) as run, f.loop(0, run.length) as n:
        entry = table + (run.position - first + n) * ENTRY_BYTES
        for array in range(3):
            entry[array] = run.offsets[array] + n * nest.strides[array]
    last = [(table + (count - 1) * ENTRY_BYTES)[array] for array in range(3)]
    with f.loop(count, count + SPARE_ENTRIES) as n:
        for array in range(3):
            (table + n * ENTRY_BYTES)[array] = last[array]
    return f


class _Lines:
    """The first `count` entries of a table, a vector at a time."""

    def __init__(self, slot: Slot, table: Value, count: Value, lanes: int) -> None:
        self._slot, self._table, self._count, self._lanes = slot, table, count, lanes
        f = table.function
        self._adjacent = f.allocate(f"[{MOST_LINES // lanes + 1} x i64]")
        with f.loop(0, count, lanes) as first:
            self._adjacent[first // lanes] = f.integer(1)
        with f.loop(1, count) as n:
            step = offset_in(table, n) - offset_in(table, n - 1)
            with f.when(step.differs(slot.nbytes) & (n % lanes > 0)):
                self._adjacent[n // lanes] = f.integer(0)

    def elements(self, first: Value, base: Value) -> Elements:
        entries, lanes = self._table + first * ENTRY_BYTES, self._lanes
        live, adjacent = (self._count - first).at_most(lanes), self._adjacent[first // lanes] > 0

        def step(lane: int) -> Value:
            return offset_in(entries, lane) - offset_in(entries, lane - 1)

        return Elements(self._slot, lanes, base + offset_in(entries, 0), step, live, adjacent)


def _store_planes(pack: Graph, values: list[Value], lanes: int, store: Store, *at: Value) -> None:
    place, plane_size = at
    for n, vectors in enumerate(compute(place.function, pack, lanes, values)):
        place.function.prefetch(place + plane_size * n + _AHEAD)
        store(pack.outputs[0], place + plane_size * n, vectors)


def pack_function(module: Module, name: str, pack: Graph, lanes: int, store: Store) -> Function:
    """Packs elements that two tables span, as [plane][panel][step][line].

    The lanes run along the `lines`, and a panel is `width` of those.
    """
    f = module.function(name, [*["ptr"] * 4, *["i64"] * 4])
    source, line_table, step_table, planes, lines, steps, width, plane_size = f.arguments
    (element,), size = pack.inputs, pack.outputs[0].nbytes
    vectors = _Lines(element, line_table, lines, lanes)
    # Reading follows memory. If that runs across the panels, they get a few steps at a time.
    along = (offset_in(line_table, 1) - offset_in(line_table, 0)).equals(element.nbytes)
    streams = f.select(along, f.select(width < lines, f.integer(_STREAMS), f.integer(1)), steps)
    with f.loop(0, steps, streams) as first, f.loop(0, lines, width) as origin:
        pitch = ((lines - origin + (lanes - 1)) // lanes * lanes).at_most(width)
        with f.loop(first, (first + streams).at_most(steps)) as step, f.loop(0, pitch, lanes) as n:
            elements = vectors.elements(origin + n, source + offset_in(step_table, step))
            later = offset_in(step_table, step + streams.at_most(_STREAMS) + 1)
            prefetch(element, lanes, source + offset_in(line_table, origin + n) + later)
            place = planes + (origin * steps + step * pitch + n) * size
            _store_planes(pack, elements.load(), lanes, store, place, plane_size)
    return f


def span_function(module: Module, pack: Graph, lanes: int, store: Store) -> Function:
    """Packs `count` adjacent elements in their own order."""
    f = module.function("pack_span", ["ptr", "ptr", "i64", "i64"])
    source, planes, count, plane_size = f.arguments
    (element,), size = pack.inputs, pack.outputs[0].nbytes
    with f.loop(0, count, lanes) as n:
        start, live = source + n * element.nbytes, (count - n).at_most(lanes)
        prefetch(element, lanes, start + 4 * _AHEAD)
        values = Elements.strided(element, lanes, start, f.integer(element.nbytes), live).load()
        _store_planes(pack, values, lanes, store, planes + n * size, plane_size)
    return f


def finish_function(module: Module, finish: Graph, lanes: int) -> Function:
    """Turns a block's sums, which lie as [sum][row][column], into elements, and stores them."""
    f = module.function("finish", [*["ptr"] * 4, *["i64"] * 4])
    output, row_table, column_table, sums, rows, columns, sum_pitch, sum_size = f.arguments
    total, (element,) = finish.inputs[0], finish.outputs
    vectors = _Lines(element, column_table, columns, lanes)
    along = (offset_in(column_table, 1) - offset_in(column_table, 0)).equals(element.nbytes)
    streams = f.select(along, f.integer(1), f.integer(_STREAMS))
    with (
        f.loop(0, rows, streams) as first,
        f.loop(0, columns, lanes) as column,
        f.loop(first, (first + streams).at_most(rows)) as row,
    ):
        place = sums + row * sum_pitch + column * total.nbytes
        planes = [
            load_planar(total, place + sum_size * n, lanes) for n in range(len(finish.inputs))
        ]
        (result,) = compute(f, finish, lanes, *planes)
        for n in range(len(finish.inputs)):
            f.prefetch(place + sum_size * n + _AHEAD)
        later = offset_in(row_table, row + streams + 1)
        prefetch(element, lanes, output + later + offset_in(column_table, column))
        vectors.elements(column, output + offset_in(row_table, row)).store(result)
    return f
