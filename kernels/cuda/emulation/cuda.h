// The part of CUDA C++ that the templates use, for a host compiler. It includes no headers:
// NVRTC has none either, and parsing them would take longer than compiling the kernel.

#define __global__
#define __device__
#define __shared__
#define __align__(bytes)
#define __forceinline__ inline
#define __launch_bounds__(...)

static const Machine* machine;
#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->block_size)
#define gridDim (machine->grid_size)

// Kernels declare `extern __shared__ long long shared_memory[]`.
__attribute__((visibility("hidden"), aligned(16)))
long long shared_memory[(SHARED_BYTES + GUARD_BYTES) / 8];

#define memcpy __builtin_memcpy

// The compiler knows these by name, and leaves the rest of the work to the host's libm.
#define UNARY(name) extern "C" double name(double); extern "C" float name##f(float);
#define BINARY(name) extern "C" double name(double, double); extern "C" float name##f(float, float);
UNARY(fabs) UNARY(sqrt) UNARY(rint) UNARY(exp) UNARY(log) UNARY(log1p)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
UNARY(asin) UNARY(acos) UNARY(asinh) UNARY(acosh) UNARY(atanh)
UNARY(exp2) UNARY(expm1) UNARY(log2) UNARY(log10) UNARY(cbrt) UNARY(erf)
BINARY(pow) BINARY(atan2) BINARY(fmod)
#define fma __builtin_fma
#define fmaf __builtin_fmaf

// Only one thread runs at a time.
inline void atomicMin(long long* word, long long value) { if (value < *word) *word = value; }

#define __syncthreads() machine->barrier(__COUNTER__)

template <class T> T __shfl_xor_sync(unsigned mask, T value, int distance) {
    static_assert(sizeof(T) == 4 || sizeof(T) == 8, "a warp shuffles 32- and 64-bit scalars");
    unsigned long long bits = 0;
    memcpy(&bits, &value, sizeof value);
    bits = machine->shuffle_xor(mask, bits, distance);
    memcpy(&value, &bits, sizeof value);
    return value;
}

// Arguments come as an array of pointers to their values, as for cuLaunchKernel.
template <class... Parameters> void call_kernel(void (*kernel)(Parameters...), void** arguments) {
    struct Call {  // Unlike a call's arguments, those in braces are evaluated in order.
        Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
    };
    Call{kernel, *(Parameters*)*arguments++...};
}

template <class... Parameters> int parameter_sizes(void (*)(Parameters...), int* sizes) {
    ((*sizes++ = sizeof(Parameters)), ...);
    return sizeof...(Parameters);
}

#define EMULATE(kernel) \
    extern "C" int sizes_of_##kernel(int* sizes) { return parameter_sizes(kernel, sizes); } \
    extern "C" void* entry_of_##kernel(const Machine* current, void** arguments) { \
        machine = current; \
        if (arguments) call_kernel(kernel, arguments); \
        return shared_memory; \
    }
