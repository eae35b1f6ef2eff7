"""A model of GPUs: their memory, their streams, and the rules of a capture.

Work runs at once, on the host's memory. Each stream has a vector clock, so two uses of a block
that nothing orders are an error, though they ran in turn here.
"""

import bisect
import contextlib
import itertools
import threading
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np

GPUS = 2
MEMORY_BYTES = 1 << 30
LEGACY = 1
GLOBAL, THREAD_LOCAL, RELAXED = range(3)

_GRAIN = 512
_MARGIN = 4096
"""A kernel's address may begin a little before its array, and must not seem to be another's."""


class CUDARuntimeError(RuntimeError):
    pass


class OutOfMemoryError(MemoryError):
    pass


class RaceError(AssertionError):
    """What a GPU would not report, but would get wrong."""


class Block:
    def __init__(self, size, gpu, is_private):
        whole = np.empty(size + 2 * _MARGIN, np.uint8)
        self.bytes = whole[_MARGIN - whole.ctypes.data % _GRAIN :][:size]
        self.address, self.gpu = self.bytes.ctypes.data, gpu
        self.is_private, self.is_free = is_private, False
        self.last_write, self.reads = {}, {}


class Lease:
    """When it dies, the block may be handed out again at once, for the same stream."""

    def __init__(self, block, shelf):
        self.block, self._shelf = block, shelf
        block.is_free = False

    def __del__(self):
        self.block.is_free = True
        self._shelf.append(self.block)


@dataclass
class Capture:
    mode: int
    pool: object = None
    """It is PyTorch's, where memory is kept for the graph alone."""
    work: list = field(default_factory=list)


@dataclass(eq=False)
class Queue:
    gpu: int
    is_blocking: bool
    clock: Counter = field(default_factory=Counter)
    capture: Capture | None = None


class _Thread(threading.local):
    gpu = 0

    def __init__(self):
        self.streams, self.entered = {}, defaultdict(list)
        self.allocator, self.linalg = None, "ignore"


class Machine:
    def __init__(self, capability, shared_bytes):
        self.capability, self.shared_bytes = capability, shared_bytes
        self.thread, self.counts, self.pinned = _Thread(), Counter(), []
        self._blocks, self._shelves, self._host = [], defaultdict(list), Counter()
        self._legacy = [Queue(gpu, is_blocking=True) for gpu in range(GPUS)]
        self._queues, self._handles = {}, itertools.count(1 << 40, 16)
        self._lock = threading.RLock()

    def new_stream(self, is_blocking):
        self._queues[handle := next(self._handles)] = Queue(self.thread.gpu, is_blocking)
        return handle

    def queue(self, handle):
        return self._legacy[self.thread.gpu] if handle <= LEGACY else self._queues[handle]

    def _captures(self):
        return [queue.capture for queue in list(self._queues.values()) if queue.capture]

    def unsafe(self, action):
        """Only a relaxed capture lets the driver allocate or load."""
        if any(capture.mode != RELAXED for capture in self._captures()):
            raise CUDARuntimeError(f"cudaErrorStreamCaptureUnsupported: {action}")

    def allocate(self, nbytes, handle, allocator):
        if nbytes > MEMORY_BYTES:
            raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
        queue, size = self.queue(handle), nbytes + -nbytes % _GRAIN
        pool = queue.capture.pool if queue.capture and allocator == "torch" else None
        if pool is None:
            self.unsafe("cudaMalloc")
        with self._lock:
            self.counts[f"{allocator} allocations"] += 1
            shelf = self._shelves[allocator, pool, queue, size]
            if not shelf:
                shelf.append(block := Block(size, queue.gpu, is_private=pool is not None))
                bisect.insort(self._blocks, block, key=lambda block: block.address)
            lease = Lease(shelf.pop(), shelf)
        if queue.capture is None:
            lease.block.bytes[:] = 0xFF
        return lease

    def block_at(self, address):
        with self._lock:
            number = bisect.bisect_right(self._blocks, address, key=lambda block: block.address)
            block = self._blocks[number - 1] if number else None
        return block if block and address < block.address + block.bytes.size else None

    def enqueue(self, handle, run, addresses):
        """`addresses()` gives the memory that `run` may touch, at the time that it runs."""
        queue = self.queue(handle)
        if queue.gpu != self.thread.gpu:
            raise CUDARuntimeError("cudaErrorInvalidResourceHandle: a stream of another GPU")
        if queue.capture:
            queue.capture.work.append((run, addresses))
            return
        with self._lock:
            self._advance(queue)
            blocks = {self.block_at(address) for address in addresses()} - {None}
            before = {block: block.bytes.tobytes() for block in blocks}
            run()
            for block in blocks:
                self._note_use(queue, block, block.bytes.tobytes() != before[block])

    def _advance(self, queue):
        legacy = self._legacy[queue.gpu]
        if queue is legacy:
            earlier = [x for x in self._queues.values() if x.is_blocking and x.gpu == queue.gpu]
        else:
            earlier = [legacy] if queue.is_blocking else []
        if any(other.capture for other in earlier):
            raise CUDARuntimeError("cudaErrorStreamCaptureImplicit")
        for clock in (self._host, *(other.clock for other in earlier)):
            queue.clock |= clock
        queue.clock[queue] += 1

    def _note_use(self, queue, block, writes):
        if block.gpu != queue.gpu:
            raise CUDARuntimeError("cudaErrorIllegalAddress: the memory of another GPU")
        if block.is_free and not block.is_private:
            raise RaceError("work uses memory that has gone back to its pool")
        earlier = [*block.last_write.items(), *(block.reads.items() if writes else ())]
        if any(queue.clock[other] < tick for other, tick in earlier):
            raise RaceError("two streams use the same memory, and neither waits for the other")
        if writes:
            block.last_write, block.reads = {queue: queue.clock[queue]}, {}
        else:
            block.reads[queue] = queue.clock[queue]

    def order(self, first, then):
        """An event on one stream, and a wait for it on another."""
        first, then = self.queue(first), self.queue(then)
        if first is then:
            return
        if first.capture or then.capture:
            raise CUDARuntimeError("cudaErrorStreamCaptureIsolation")
        self._advance(first)
        then.clock |= first.clock

    def wait(self, handle=None):
        """The host waits for a stream, or for the whole of the current GPU."""
        every = [self._legacy[self.thread.gpu], *self._queues.values()]
        queues = [x for x in every if x.gpu == self.thread.gpu]
        queues = queues if handle is None else [self.queue(handle)]
        if any(queue.capture for queue in queues):
            raise CUDARuntimeError("cudaErrorStreamCaptureUnsupported: a wait")
        self.counts["waits"] += 1
        for queue in queues:
            self._host |= queue.clock

    def begin_capture(self, handle, mode, pool=None):
        if handle <= LEGACY:
            raise RuntimeError("the legacy default stream cannot be captured")
        if self.queue(handle).capture:
            raise CUDARuntimeError("cudaErrorIllegalState")
        self.queue(handle).capture = Capture(mode, pool)

    def end_capture(self, handle):
        queue = self.queue(handle)
        capture, queue.capture = queue.capture, None
        return capture.work

    def launch_graph(self, handle, work):
        if self.queue(handle).capture:
            raise CUDARuntimeError("cudaErrorStreamCaptureUnsupported: a graph's launch")
        self.counts["graphs"] += 1
        for run, addresses in work:
            self.enqueue(handle, run, addresses)


class _Installed:
    machine = None


now = _Installed()


@contextlib.contextmanager
def thread_setting(name, value):
    """Within it, one of the calling thread's settings has another value."""
    thread = now.machine.thread
    outer = getattr(thread, name)
    setattr(thread, name, value)
    try:
        yield
    finally:
        setattr(thread, name, outer)
