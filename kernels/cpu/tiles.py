"""The register tile, where a contraction spends its time. Algebras with the same step share it.

Each step of depth loads a few vectors of a packed panel of columns, and one scalar from each of
a few rows. A row's scalars are found through two tables, `row_at[row] + depth_at[step]`, so they
may be packed in any order, or not at all. Its sums are at `sum_at[row]`. A short last tile repeats
its last row.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

from gentensor.kernels.cpu.builder import Function, Module, Value, Variables
from gentensor.kernels.cpu.elements import load_planar, load_repeated, store_planar
from gentensor.kernels.cpu.jit import LINE, Library, Target
from gentensor.kernels.cpu.vectors import compute, lanes_for, operations_in
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.programs.loops import ceil_div
from gentensor.kernels.programs.primitives import SETTLING_PERIOD, Contract, Monoid
from gentensor.kernels.scalar.graph import Graph

MOST_ROWS = 8
"""Each row of a tile has a pointer in a register."""

_MOST_OPERATIONS = 200
_UNROLLED = 4

OPERATIONS_PER_CYCLE = 2
_INSTRUCTIONS_PER_CYCLE = 3.4
"""Arithmetic and loads together."""
_LATENCY = 4.5
"""The cycles before a sum can take its next step."""

_BAND_BYTES = 300 << 10
"""The panels that meet all the rows before the next do, and so stay in the level-2 cache."""


@dataclass(frozen=True)
class Tile:
    """The sums held in registers: `rows` by up to `vectors` vectors of `lanes`."""

    step: Graph
    partial: Monoid
    settle: Graph | None
    rows: int
    vectors: int
    lanes: int

    @classmethod
    def of(cls, program: Contract, target: Target) -> Tile:
        """The sums take three quarters of the registers, and hide a multiply-add's latency.

        A long step hides its own latency, and many copies of it would only be slow to compile.
        """
        step = program.step
        width, lanes = stored(step.outputs[0]).width, lanes_for([step], target.vector_bytes)
        cells = target.registers * 3 // 4 if width == 1 else target.registers // 2 // width
        cells = max(1, min(cells, _MOST_OPERATIONS // max(1, operations_in(step))))
        vectors = 3 if cells >= 12 else 2 if cells >= 8 else 1
        rows = min(cells // vectors, MOST_ROWS)
        return cls(step, program.partial, program.settle, rows, vectors, lanes)

    def step_cycles(self, vectors: int) -> float:
        """A rough cost of one step of depth, on a panel of so many vectors."""
        _, left, right = self.step.inputs
        work = self.rows * vectors * operations_in(self.step)
        loads = self.rows * left.scalars + vectors * right.scalars
        return max(work / OPERATIONS_PER_CYCLE, (work + loads) / _INSTRUCTIONS_PER_CYCLE, _LATENCY)

    def fitted(self, rows: int, vectors: int) -> Tile:
        """For narrow panels a taller one keeps the registers full, unless there are few rows."""
        height = min(self.rows * self.vectors // vectors, MOST_ROWS)
        tall = replace(self, rows=height, vectors=vectors) if height > self.rows else self
        return min(tall, self, key=lambda x: ceil_div(rows, x.rows) * x.step_cycles(vectors))


def _tile_function(module: Module, tile: Tile, vectors: int) -> Function:
    """Adds the products of some rows and one panel to their sums, or `fresh`, replaces those."""
    f = module.function(f"tile{vectors}", [*["ptr"] * 6, "i64", "i1"])
    plane, row_at, depth_at, panel, sums, sum_at, depth, fresh = f.arguments
    (total, left, right), lanes = tile.step.inputs, tile.lanes
    cells = [(row, vector) for row in range(tile.rows) for vector in range(vectors)]
    lines = [sums + sum_at[row] for row in range(tile.rows)]
    places = [lines[row] + vector * lanes * total.nbytes for row, vector in cells]
    (start,) = compute(f, tile.partial.start, lanes)
    running = [Variables(f, start) for _ in cells]
    if not tile.partial.associative:
        with f.when(fresh, False):
            for variables, place in zip(running, places, strict=True):
                variables.set(load_planar(total, place, lanes))

    for row in range(tile.rows):
        for line in range(0, vectors * lanes * total.nbytes, LINE):
            f.prefetch(lines[row] + line)
    rows = [plane + row_at[row] for row in range(tile.rows)]

    def advance(k: Value) -> None:
        line, offset = panel + k * (vectors * lanes * right.nbytes), depth_at[k]
        b = [load_planar(right, line + n * lanes * right.nbytes, lanes) for n in range(vectors)]
        for (row, vector), variables in zip(cells, running, strict=True):
            if vector == 0:
                a = load_repeated(left, rows[row] + offset, lanes)
            variables.set(compute(f, tile.step, lanes, variables.get(), a, b[vector])[0])

    if tile.settle:
        with f.loop(0, depth, SETTLING_PERIOD) as first:
            with f.loop(first, (first + SETTLING_PERIOD).at_most(depth)) as k:
                advance(k)
            for variables in running:
                variables.set(compute(f, tile.settle, lanes, variables.get())[0])
    else:
        unrolled = _UNROLLED if operations_in(tile.step) == 1 else 1
        with f.loop(0, depth - (unrolled - 1), unrolled) as k:
            for n in range(unrolled):
                advance(k + n)
        if unrolled > 1:
            with f.loop(depth - depth % unrolled, depth) as k:
                advance(k)

    if tile.partial.associative:  # Summing each slice by itself keeps long sums accurate.
        with f.when(fresh, False):
            for variables, place in zip(running, places, strict=True):
                earlier = load_planar(total, place, lanes)
                variables.set(compute(f, tile.partial.combine, lanes, earlier, variables.get())[0])
    for variables, place in zip(running, places, strict=True):
        store_planar(total, place, variables.get())
    return f


def sweep_source(tile: Tile) -> str:
    """`sweep` takes the tile over one plane of each input. Panels are `width` columns wide."""
    module, (total, _, right) = Module(), tile.step.inputs
    tiles = [_tile_function(module, tile, n + 1) for n in range(tile.vectors)]
    f = module.function("sweep", [*["ptr"] * 6, *["i64"] * 4, "i1"], exported=True)
    plane, row_at, depth_at, panels, sums, sum_at, rows, columns, depth, width, fresh = f.arguments
    bands = columns * depth * right.nbytes // _BAND_BYTES + 1
    band = (columns + bands * width - 1) // (bands * width) * width
    with (
        f.loop(0, columns, band) as first,
        f.loop(0, rows, tile.rows) as row,
        f.loop(first, (first + band).at_most(columns), width) as column,
    ):
        panel = panels + column * depth * right.nbytes
        place = sums + column * total.nbytes
        places = (plane, row_at + row * 8, depth_at, panel, place, sum_at + row * 8)
        rest = (columns - column).at_most(width)
        for n in f.cases(*(rest < n * tile.lanes + 1 for n in range(1, tile.vectors))):
            f.call(tiles[n], *places, depth, fresh)
    return str(module)


@lru_cache(maxsize=256)
def sweep_library(tile: Tile, target: Target) -> Library:
    return Library(sweep_source(tile), ["sweep"], target)
