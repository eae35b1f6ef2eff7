// Runs a CUDA grid on one host thread. The threads of a block are fibers, and each warp runs as
// far as it can before the next begins, which is the schedule most likely to expose a race.

#define _XOPEN_SOURCE 600
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

namespace {

constexpr int WARP = 32, MOST_THREADS = 1024, STACK_BYTES = 256 << 10;

enum State { READY, AT_BARRIER, AT_SHUFFLE, DONE };

struct Fiber {
    ucontext_t context;
    char* stack;
    State state;
    int site;  // which barrier it waits at
    unsigned mask;
    int distance;
    unsigned long long offered, received;
};

Machine machine;
Entry entry;
void** arguments;
Fiber fibers[MOST_THREADS];
ucontext_t scheduler;

Fiber& current() { return fibers[machine.thread.x]; }

void pause_as(State state) {
    current().state = state;
    swapcontext(&current().context, &scheduler);
}

void barrier(int site) {
    current().site = site;
    pause_as(AT_BARRIER);
}

unsigned long long shuffle_xor(unsigned mask, unsigned long long value, int distance) {
    current().mask = mask;
    current().offered = value;
    current().distance = distance;
    pause_as(AT_SHUFFLE);
    return current().received;
}

void run_thread() {
    entry(&machine, arguments);
    pause_as(DONE);
}

int ordered(int n, int count, bool backwards) { return backwards ? count - 1 - n : n; }

// Runs a warp until each of its threads is done or at a barrier.
const char* run_warp(int first, int count, bool backwards) {
    Fiber* warp = fibers + first;
    for (;;) {
        for (int n = 0; n < count; n++) {
            machine.thread.x = first + ordered(n, count, backwards);
            if (current().state == READY) swapcontext(&scheduler, &current().context);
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
    for (Fiber* fiber = fibers; fiber < fibers + threads; fiber++) {
        if (!fiber->stack && !(fiber->stack = (char*)malloc(STACK_BYTES))) return "out of memory";
        getcontext(&fiber->context);
        fiber->context.uc_stack.ss_sp = fiber->stack;
        fiber->context.uc_stack.ss_size = STACK_BYTES;
        makecontext(&fiber->context, run_thread, 0);
        fiber->state = READY;
    }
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
    machine = {{}, {}, {unsigned(threads), 1, 1}, {unsigned(blocks), 1, 1}, barrier, shuffle_xor};
    unsigned char* shared = (unsigned char*)entry(&machine, nullptr);
    // Unwritten shared memory reads as NaN, or as a huge number, which a maximum cannot hide.
    const unsigned char poison = backwards ? 0x7e : 0xff;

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
        for (int byte = shared_bytes; byte < shared_bytes + GUARD_BYTES; byte++)
            if (shared[byte] != poison) return "a thread wrote past the end of shared memory";
    }
    return nullptr;
}
