// The part of CUDA C++ that the templates use, for a host compiler. It includes no headers:
// NVRTC has none either, and parsing them would take longer than compiling the kernel.

#define __global__
#define __device__
#define __shared__
#define __align__(bytes)
#define __forceinline__ inline
#define __launch_bounds__(...)

static Machine* machine;
#define threadIdx (machine->thread)
#define blockIdx (machine->block)
#define blockDim (machine->block_size)
#define gridDim (machine->grid_size)

// Kernels declare `extern __shared__ long long shared_memory[]`.
__attribute__((visibility("hidden"), aligned(16)))
long long shared_memory[(SHARED_BYTES + GUARD_BYTES) / 8];

#define memcpy __builtin_memcpy

// A GPU faults on a wide access that is not aligned.
template <int WORDS> struct alignas(4 * WORDS) Wide { unsigned words[WORDS]; };
typedef Wide<2> uint2;
typedef Wide<4> uint4;
#define check_alignment(address, bytes) \
    if ((unsigned long long)(address) % (bytes)) machine->fault = "an access is not aligned to its width"

#define __ldg(address) (*(address))
#define __stwb(address, value) memcpy(address, &(value), sizeof(value))
#define __cvta_global_to_generic(number) (number)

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

#define widened_float16(bits) machine->widened(FLOAT16, bits)
#define rounded_float16(value) machine->rounded(FLOAT16, value)
#define word_of_tf32(factors) machine->rounded(TF32, (factors)[0])
#define word_of_pair(kind, factors) (machine->rounded(kind, (factors)[0]) | machine->rounded(kind, (factors)[1]) << 16)
#define word_of_float16(factors) word_of_pair(FLOAT16, factors)
#define word_of_bfloat16(factors) word_of_pair(BFLOAT16, factors)
#define multiply_tf32(sums, a, b) machine->multiply(TF32, sums, a, b)
#define multiply_float16(sums, a, b) machine->multiply(FLOAT16, sums, a, b)
#define multiply_bfloat16(sums, a, b) machine->multiply(BFLOAT16, sums, a, b)
#define wait_for_copies() machine->wait_for_copies()

template <int BYTES> void start_copy(char* target, const char* source, bool is_zero) {
    static_assert(BYTES == 4 || BYTES == 8 || BYTES == 16, "cp.async copies 4, 8 or 16 bytes");
    machine->start_copy(target, source, BYTES, is_zero);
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
    extern "C" void* entry_of_##kernel(Machine* current, void** arguments) { \
        machine = current; \
        if (arguments) call_kernel(kernel, arguments); \
        return shared_memory; \
    }
