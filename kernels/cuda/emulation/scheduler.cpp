// Runs a CUDA grid on one host thread. The threads of a block are fibers, and each warp runs as
// far as it can before the next begins, which is the schedule most likely to expose a race.

#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

namespace {

constexpr int MOST_THREADS = 1024, STACK_BYTES = 256 << 10;

enum State { READY, AT_BARRIER, AT_SHUFFLE, AT_PRODUCT, DONE };

struct Copy { char* target; const char* source; int bytes; bool is_zero; };

struct Fiber {
    jmp_buf place;
    char* stack;
    State state;
    int site;  // which barrier it waits at
    unsigned mask;
    int distance;
    unsigned long long offered, received;
    Fragments fragments;
    Copy* copies;  // those that it has started
    int started, room;
};

Machine machine;
Entry entry;
void** arguments;
Fiber fibers[MOST_THREADS];
jmp_buf scheduler;
char* shared;
int shared_size;
unsigned char poison;

Fiber& current() { return fibers[machine.thread.x]; }

// Unlike `swapcontext`, this makes no system call.
void switch_from(jmp_buf here, jmp_buf there) {
    if (!_setjmp(here)) _longjmp(there, 1);
}

void pause_as(State state) {
    current().state = state;
    switch_from(current().place, scheduler);
}

void barrier(int site) {
    current().site = site;
    pause_as(AT_BARRIER);
}

void multiply(Factors factors, float* sums, const unsigned* a, const unsigned* b) {
    current().fragments = {factors, sums, a, b};
    pause_as(AT_PRODUCT);
}

// A copy may land at any time before its wait. So the old bytes go at once, and the new come last.
void start_copy(char* target, const char* source, int bytes, bool is_zero) {
    Fiber& fiber = current();
    if (((size_t)target | (size_t)source) % bytes) {
        machine.fault = "an asynchronous copy is not aligned to its width";
        return;
    }
    if (target < shared || target + bytes > shared + shared_size) {
        machine.fault = "an asynchronous copy does not go to shared memory";
        return;
    }
    if (fiber.started == fiber.room) {
        fiber.room = 2 * fiber.room + 16;
        fiber.copies = (Copy*)realloc(fiber.copies, fiber.room * sizeof(Copy));
    }
    fiber.copies[fiber.started++] = {target, source, bytes, is_zero};
    memset(target, poison, bytes);
}

void wait_for_copies() {
    for (Fiber& fiber = current(); fiber.started;) {
        const Copy copy = fiber.copies[--fiber.started];
        if (copy.is_zero) memset(copy.target, 0, copy.bytes);
        else memcpy(copy.target, copy.source, copy.bytes);
    }
}

unsigned long long shuffle_xor(unsigned mask, unsigned long long value, int distance) {
    current().mask = mask;
    current().offered = value;
    current().distance = distance;
    pause_as(AT_SHUFFLE);
    return current().received;
}

// A fiber is made once, and runs a thread of every block.
void run_threads() {
    for (;;) {
        pause_as(DONE);
        entry(&machine, arguments);
        if (current().started) machine.fault = "a thread ends before it has waited for its copies";
    }
}

// One that a fault left in the middle of a kernel is made again.
bool make_ready(int thread) {
    Fiber& fiber = fibers[machine.thread.x = thread];
    if (!fiber.stack && !(fiber.stack = (char*)malloc(STACK_BYTES))) return false;
    if (fiber.state != DONE && !_setjmp(scheduler)) {
        ucontext_t context;
        getcontext(&context);
        context.uc_stack.ss_sp = fiber.stack;
        context.uc_stack.ss_size = STACK_BYTES;
        makecontext(&context, run_threads, 0);
        setcontext(&context);
    }
    fiber.state = READY;
    fiber.started = 0;
    return true;
}

int ordered(int n, int count, bool backwards) { return backwards ? count - 1 - n : n; }

// Runs a warp until each of its threads is done or at a barrier.
const char* run_warp(int first, int count, bool backwards) {
    Fiber* warp = fibers + first;
    for (;;) {
        for (int n = 0; n < count; n++) {
            machine.thread.x = first + ordered(n, count, backwards);
            if (current().state == READY) switch_from(scheduler, current().place);
        }
        Fragments fragments[WARP];
        int multiplying = 0;
        for (int lane = 0; lane < count; lane++) {
            if (warp[lane].state != AT_PRODUCT) continue;
            fragments[multiplying++] = warp[lane].fragments;
            warp[lane].state = READY;
        }
        if (multiplying) {
            if (multiplying < WARP) return "only a part of a warp reaches the tensor cores";
            multiply_fragments(fragments);
            continue;
        }
        unsigned waiting = 0;
        for (int lane = 0; lane < count; lane++)
            waiting |= unsigned(warp[lane].state == AT_SHUFFLE) << lane;
        if (!waiting) return nullptr;
        for (int lane = 0; lane < count; lane++) {
            if (!(waiting >> lane & 1)) continue;
            const int partner = (lane ^ warp[lane].distance) % WARP;
            if (warp[lane].mask != waiting || !(waiting >> partner & 1))
                return "a shuffle names a thread that does not take part in it";
            warp[lane].received = warp[partner].offered;
            warp[lane].state = READY;
        }
    }
}

const char* run_block(int threads, bool backwards) {
    for (int thread = 0; thread < threads; thread++)
        if (!make_ready(thread)) return "out of memory";
    const int warps = (threads + WARP - 1) / WARP;
    for (;;) {
        for (int n = 0; n < warps; n++) {
            const int first = ordered(n, warps, backwards) * WARP;
            const int count = threads - first < WARP ? threads - first : WARP;
            if (const char* fault = run_warp(first, count, backwards)) return fault;
        }
        const bool done = fibers[0].state == DONE;
        for (Fiber* fiber = fibers; fiber < fibers + threads; fiber++)
            if ((fiber->state == DONE) != done || (!done && fiber->site != fibers[0].site))
                return "the threads of a block do not all reach the same barrier";
        if (done) return nullptr;
        for (Fiber* fiber = fibers; fiber < fibers + threads; fiber++) fiber->state = READY;
    }
}

}  // namespace

// Returns what went wrong, or null. Only a `cooperative` kernel may wait for other threads.
extern "C" const char* run(
    Entry kernel, void** values, int blocks, int threads, int shared_bytes, int cooperative, int backwards
) {
    entry = kernel;
    arguments = values;
    machine = {
        {}, {}, {unsigned(threads), 1, 1}, {unsigned(blocks), 1, 1},
        barrier, shuffle_xor, multiply, start_copy, wait_for_copies, widened, rounded, nullptr
    };
    shared = (char*)entry(&machine, nullptr);
    shared_size = shared_bytes;
    // Unwritten shared memory reads as NaN, or as a huge number, which a maximum cannot hide.
    poison = backwards ? 0x7e : 0xff;

    for (int n = 0; n < blocks; n++) {
        machine.block.x = ordered(n, blocks, backwards);
        memset(shared, poison, shared_bytes + GUARD_BYTES);
        if (cooperative) {
            if (const char* fault = run_block(threads, backwards)) return fault;
        } else {
            for (int thread = 0; thread < threads; thread++) {
                machine.thread.x = ordered(thread, threads, backwards);
                entry(&machine, arguments);
            }
        }
        if (machine.fault) return machine.fault;
        for (int byte = shared_bytes; byte < shared_bytes + GUARD_BYTES; byte++)
            if ((unsigned char)shared[byte] != poison) return "a thread wrote past the end of shared memory";
    }
    return nullptr;
}
