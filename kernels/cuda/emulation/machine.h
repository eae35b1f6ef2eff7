// What a kernel module and the scheduler know of each other.

struct Index3 { unsigned x, y, z; };

struct Machine {
    Index3 thread, block, block_size, grid_size;
    void (*barrier)(int site);
    unsigned long long (*shuffle_xor)(unsigned mask, unsigned long long value, int distance);
};

constexpr int SHARED_BYTES = 48 << 10, GUARD_BYTES = 4096;

// A module's entry point. Without arguments it only connects the module to the machine and
// returns its shared memory. With them it runs the current thread.
typedef void* (*Entry)(const Machine* machine, void** arguments);
