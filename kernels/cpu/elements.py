"""Moves elements between memory, where their components are adjacent, and one vector a component.

Lanes past the end of the data repeat the last element. They then compute that element's result
and store it to that element's place, so a tail runs the same code as the body.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from gentensor.kernels.cpu.builder import Function, Value, Variables
from gentensor.kernels.cpu.jit import LINE
from gentensor.kernels.cpu.vectors import (
    concatenate,
    first_lanes,
    from_scalars,
    lane_count,
    memory_type,
    shuffle,
    splat,
    vector_type,
)
from gentensor.kernels.lowering.rewriting import stored
from gentensor.kernels.scalar.graph import Slot
from gentensor.kernels.scalar.scalars import BFLOAT16, BOOL, ScalarType, plain

_PIECE_BYTES = 16
"""Shuffles within 16 bytes are cheap on every processor, and those across them only on some."""

FEWEST_LANES = 2
"""Code for one element at a time repeats it in so many. With one, LLVM would choose by branches."""

_WORD = plain("u4")


def _to_registers(vector: Value, type_: ScalarType) -> Value:
    if type_ is not BOOL:
        return vector
    mask = vector_type(BOOL, lane_count(vector))
    return vector.function.emit(mask, f"icmp ne {vector}, zeroinitializer")


def _to_memory(vector: Value, type_: ScalarType) -> Value:
    if type_ is not BOOL:
        return vector
    bytes_ = f"<{lane_count(vector)} x i8>"
    return vector.function.emit(bytes_, f"zext {vector} to {bytes_}")


def _load(type_: ScalarType, address: Value, count: int | None = None) -> Value:
    scalar = memory_type(type_)
    loaded = f"<{count} x {scalar}>" if count else scalar
    return address.function.load(loaded, address, type_.dtype.itemsize)


def load_planar(slot: Slot, address: Value, lanes: int) -> list[Value]:
    """Read one whole vector for each component, one after the other."""
    type_, width = stored(slot)
    size = lanes * type_.dtype.itemsize
    return [_to_registers(_load(type_, address + n * size, lanes), type_) for n in range(width)]


def store_planar(slot: Slot, address: Value, vectors: Sequence[Value]) -> None:
    type_, item = stored(slot).type, slot.type.dtype.itemsize
    for n, vector in enumerate(vectors):
        place = address + n * lane_count(vector) * item
        address.function.store(_to_memory(vector, type_), place, item)


def _splats(slot: Slot, address: Value, lanes: int) -> list[Value]:
    type_, width = stored(slot)
    return [splat(_load(type_, address + n * type_.dtype.itemsize), lanes) for n in range(width)]


def load_repeated(slot: Slot, address: Value, lanes: int) -> list[Value]:
    """Read one element into every lane."""
    return [_to_registers(vector, stored(slot).type) for vector in _splats(slot, address, lanes)]


def store_adjacent(slot: Slot, address: Value, vectors: Sequence[Value]) -> None:
    """Write an element for each lane, one after the other."""
    type_, lanes = stored(slot).type, lane_count(vectors[0])
    order = (n * lanes + lane for lane in range(lanes) for n in range(len(vectors)))
    whole = concatenate([_to_memory(vector, type_) for vector in vectors])
    address.function.store(shuffle(whole, None, order), address, type_.dtype.itemsize)


def store_first(slot: Slot, address: Value, vectors: Sequence[Value]) -> None:
    """Write the element of the first lane."""
    store_adjacent(slot, address, [shuffle(vector, None, [0]) for vector in vectors])


def prefetch(slot: Slot, lanes: int, start: Value) -> None:
    for line in range(0, lanes * slot.nbytes, LINE):
        start.function.prefetch(start + line)


def _transpose(rows: Sequence[Value]) -> list[Value]:
    """Transpose the square that the rows form within each 16-byte piece."""
    size, lanes = len(rows), lane_count(rows[0])
    for _ in range(size.bit_length() - 1):
        rows = [
            shuffle(
                rows[row],
                rows[row + size // 2],
                (n - n % size + half + n % size // 2 + n % 2 * lanes for n in range(lanes)),
            )
            for row in range(size // 2)
            for half in (0, size // 2)
        ]
    return list(rows)


def _unzipped(vectors: Sequence[Value]) -> list[Value]:
    """A vector for each component, from vectors of whole elements."""
    lanes = lane_count(vectors[0])
    for _ in range(len(vectors).bit_length() - 1):
        pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
        vectors = [shuffle(*pair, range(odd, 2 * lanes, 2)) for odd in (0, 1) for pair in pairs]
    return list(vectors)


def _interleaved(vectors: Sequence[Value], times: int) -> list[Value]:
    """Each time, the first half of all the lanes is shuffled into the second, as cards are."""
    lanes, half = lane_count(vectors[0]), len(vectors) // 2
    order = [n // 2 + n % 2 * lanes for n in range(2 * lanes)]
    for _ in range(times):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [shuffle(*pair, order[n : n + lanes]) for pair in pairs for n in (0, lanes)]
    return list(vectors)


def _zipped(vectors: Sequence[Value]) -> list[Value]:
    return _interleaved(vectors, len(vectors).bit_length() - 1)


def _unpaired(pair: Value) -> list[Value]:
    """The two scalars of 16 bits in each lane of 32."""
    f, lanes = pair.function, lane_count(pair)
    high = f.emit(pair.type, f"lshr {pair}, splat (i32 16)")
    return [f.emit(f"<{lanes} x i16>", f"trunc {x} to <{lanes} x i16>") for x in (pair, high)]


def _paired(low: Value, high: Value) -> Value:
    f, type_ = low.function, f"<{lane_count(low)} x i32>"
    low, high = (f.emit(type_, f"zext {x} to {type_}") for x in (low, high))
    return f.emit(type_, f"or {low}, {f.emit(type_, f'shl {high}, splat (i32 16)').name}")


@dataclass
class Elements:
    """The places of `count` elements, one for each lane.

    `adjacent` says that they follow one another, and `repeated` that they are all the same.
    """

    slot: Slot
    lanes: int
    start: Value
    step: Callable[[int], Value]
    """The bytes to a lane's element from that of the lane before."""
    count: Value
    adjacent: Value
    repeated: Value | None = None

    @classmethod
    def strided(cls, slot: Slot, lanes: int, start: Value, stride: Value, count: Value) -> Elements:
        """The first `count` elements, at most `lanes`, of a run that is `stride` bytes apart."""

        def step(lane: int) -> Value:
            return start.function.select(count > lane, stride, start.function.integer(0))

        return cls(slot, lanes, start, step, count, stride.equals(slot.nbytes), stride.equals(0))

    @classmethod
    def whole(cls, slot: Slot, lanes: int, start: Value) -> Elements:
        """Adjacent elements for all the lanes, which move with no branch."""
        f = start.function
        return cls.strided(slot, lanes, start, f.integer(slot.nbytes), f.integer(lanes))

    def laid_adjacent(self) -> Value:
        """Where `whole` can read these from. Unless they are adjacent, that is a copy."""
        f = self._function
        buffer = f.allocate(f"[{self.lanes * self.slot.nbytes} x i8], align 64")
        with f.when(self.adjacent, holds=False):
            Elements.whole(self.slot, self.lanes, buffer).store(self.load())
        return f.select(self.adjacent, self.start, buffer)

    @property
    def _function(self) -> Function:
        return self.adjacent.function

    def _ways(self, repeated: Value | None) -> Iterator[str]:
        """Branch on how the elements lie, and yield the name of each way in its branch."""
        ways = {"whole": self.adjacent & self.count.equals(self.lanes)}
        if repeated is not None:
            ways["repeated"] = repeated
        if stored(self.slot).width == 1 and self.slot.nbytes >= 4:
            ways["masked"] = self.adjacent
        return ([*ways, "apart"][n] for n in self._function.cases(*ways.values()))

    def _masked(self, action: str) -> tuple[str, Value, Value, Value]:
        """The intrinsic that moves only the first `count` lanes, and its usual arguments."""
        type_ = self.slot.type
        scalar = f"{'f' if type_.is_float else 'i'}{8 * type_.dtype.itemsize}"
        alignment, mask = self._function.word(self.slot.nbytes), first_lanes(self.count, self.lanes)
        return f"llvm.masked.{action}.v{self.lanes}{scalar}.p0", self.start, alignment, mask

    @property
    def _piece(self) -> int | None:
        """The scalars in a 16-byte piece, if elements and vectors both consist of whole pieces."""
        piece = _PIECE_BYTES // self.slot.type.dtype.itemsize
        return None if stored(self.slot).width % piece or self.lanes % piece else piece

    @property
    def _permutes(self) -> bool:
        """Whether these are 64-byte vectors, which any shuffle of two takes one instruction for."""
        type_, width = stored(self.slot)
        return self.lanes * type_.dtype.itemsize == 64 and width in (4, 8, 16) and type_.is_float

    @property
    def _as_pairs(self) -> Elements | None:
        """Two bfloat16 move as one word, since they widen by a shift and a mask with no shuffle."""
        type_, width = self.slot
        return (
            None
            if type_ is not BFLOAT16 or width % 2
            else replace(self, slot=Slot(_WORD, width // 2))
        )

    @property
    def _fills_pieces(self) -> bool:
        """Whether each component's vector is one 16-byte piece, and an element half of one."""
        item = self.slot.type.dtype.itemsize
        return self.lanes * item == _PIECE_BYTES == 2 * self.slot.nbytes and item == 2

    def _places(self, adjacent: bool) -> list[Value]:
        steps = (self.slot.nbytes if adjacent else self.step(n) for n in range(1, self.lanes))
        return list(accumulate(steps, Value.__add__, initial=self.start))

    def load(self) -> list[Value]:
        f, (type_, width) = self._function, stored(self.slot)
        unset = Value(f, f"<{self.lanes} x {memory_type(type_)}>", "undef")
        vectors = Variables(f, [unset] * width)
        for way in self._ways(self.repeated):
            if way == "repeated":
                vectors.set(_splats(self.slot, self.start, self.lanes))
            elif way == "masked":
                last = _splats(
                    self.slot, self.start + (self.count - 1) * self.slot.nbytes, self.lanes
                )
                vectors.set([f.intrinsic(*self._masked("load"), *last)])
            else:
                vectors.set(self._read(way == "whole"))
        return [_to_registers(vector, type_) for vector in vectors.get()]

    def _read(self, adjacent: bool) -> list[Value]:
        type_, width = stored(self.slot)
        places, item = self._places(adjacent), type_.dtype.itemsize
        if pairs := self._as_pairs:
            return [half for pair in pairs._read(adjacent) for half in _unpaired(pair)]
        if adjacent and self._fills_pieces:
            pieces = load_planar(self.slot, places[0], self.lanes)
            return _interleaved(pieces, self.lanes.bit_length() - 1)
        if adjacent and self._permutes:
            return _unzipped(load_planar(self.slot, places[0], self.lanes))
        if piece := self._piece:
            vectors = []
            for first in range(0, width, piece):
                pieces = [_load(type_, place + first * item, piece) for place in places]
                vectors += _transpose([concatenate(pieces[row::piece]) for row in range(piece)])
            return vectors
        if adjacent:
            block = _load(type_, places[0], width * self.lanes)
            return [shuffle(block, None, range(n, width * self.lanes, width)) for n in range(width)]
        return [
            from_scalars([_load(type_, place + n * item) for place in places]) for n in range(width)
        ]

    def store(self, vectors: Sequence[Value]) -> None:
        for way in self._ways(None):
            if way == "masked":
                name, *arguments = self._masked("store")
                self._function.hint(name, *vectors, *arguments)
            else:
                self._write(vectors, way == "whole")

    def _write(self, vectors: Sequence[Value], adjacent: bool) -> None:
        function, (type_, width) = self._function, stored(self.slot)
        places, item = self._places(adjacent), type_.dtype.itemsize
        if pairs := self._as_pairs:
            pairs._write(list(map(_paired, vectors[::2], vectors[1::2])), adjacent)
            return
        if adjacent and (self._permutes or self._fills_pieces):
            store_planar(self.slot, places[0], _zipped(vectors))
            return
        if adjacent and not self._piece:
            store_adjacent(self.slot, places[0], vectors)
            return
        vectors = [_to_memory(vector, type_) for vector in vectors]
        if piece := self._piece:
            squares = [_transpose(vectors[n : n + piece]) for n in range(0, width, piece)]
            for lane, place in enumerate(places):
                picks = range(lane - lane % piece, lane - lane % piece + piece)
                for n, rows in enumerate(squares):
                    part = shuffle(rows[lane % piece], None, picks)
                    function.store(part, place + n * _PIECE_BYTES, item)
        else:
            for lane, place in enumerate(places):
                for n, vector in enumerate(vectors):
                    scalar = f"extractelement {vector}, i32 {lane}"
                    function.store(
                        function.emit(memory_type(type_), scalar), place + n * item, item
                    )
