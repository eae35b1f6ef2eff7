// What a kernel module and the scheduler know of each other.

struct Index3 { unsigned x, y, z; };

enum Factors { TF32, FLOAT16, BFLOAT16 };

struct Machine {
    Index3 thread, block, block_size, grid_size;
    void (*barrier)(int site);
    unsigned long long (*shuffle_xor)(unsigned mask, unsigned long long value, int distance);
    void (*multiply)(Factors factors, float* sums, const unsigned* a, const unsigned* b);
    void (*start_copy)(char* target, const char* source, int bytes, bool is_zero);
    void (*wait_for_copies)();
    float (*widened)(Factors factors, unsigned bits);
    unsigned (*rounded)(Factors factors, float value);
    const char* fault;
};

constexpr int SHARED_BYTES = 163 << 10, GUARD_BYTES = 4096;

// A module's entry point. Without arguments it only connects the module to the machine and
// returns its shared memory. With them it runs the current thread.
typedef void* (*Entry)(Machine* machine, void** arguments);
