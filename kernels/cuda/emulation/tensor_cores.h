// A model of the tensor cores, from the PTX manual: the narrow floats, and what `mma.sync` computes.

#include <math.h>
#include <string.h>

namespace {

constexpr int WARP = 32;

template <class To, class From> To bits_as(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

// The tensor cores ignore the 13 bits that TF32 lacks.
float widened(Factors factors, unsigned bits) {
    if (factors == TF32) return bits_as<float>(bits & 0xffffe000);
    if (factors == BFLOAT16) return bits_as<float>(bits << 16);
    const unsigned exponent = bits >> 10 & 31, fraction = bits & 1023;
    float size = exponent ? ldexpf(1024 + fraction, exponent - 25) : ldexpf(fraction, -24);
    if (exponent == 31) size = fraction ? NAN : INFINITY;
    return bits & 0x8000 ? -size : size;
}

// To the nearest, and ties to even.
unsigned rounded(Factors factors, float value) {
    const unsigned bits = bits_as<unsigned>(value);
    if (isnan(value)) return factors == TF32 ? 0x7fffe000 : 0x7fff;
    if (factors == TF32) return (bits + 0xfff + (bits >> 13 & 1)) & 0xffffe000;
    if (factors == BFLOAT16) return (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    const float size = fminf(fabsf(value), 65536);
    const int exponent = size < 0x1p-14f ? -14 : ilogbf(size);
    return (bits >> 16 & 0x8000) | (((exponent + 14) << 10) + (int)rintf(ldexpf(size, 10 - exponent)));
}

// What one thread gives to an instruction.
struct Fragments {
    Factors factors;
    float* sums;
    const unsigned *a, *b;
};

// Products are exact, and a sum is cut toward zero.
float truncated(double sum) {
    const float near = sum;
    return isfinite(near) && fabs(near) > fabs(sum) ? nextafterf(near, 0) : near;
}

// Thread 4 g + t holds words t and t + 4 of rows g and g + 8 of a, and of column g of b. Its sums are
// columns 2 t and 2 t + 1 of those rows. The low half of a word is its earlier term.
void multiply_fragments(const Fragments (&threads)[WARP]) {
    const Factors factors = threads[0].factors;
    const int per_word = factors == TF32 ? 1 : 2;
    float a[16][16], b[8][16];
    for (int lane = 0; lane < WARP; lane++) {
        const int g = lane / 4, t = lane % 4;
        for (int half = 0; half < per_word; half++) {
            for (int n = 0; n < 4; n++)
                a[g + n % 2 * 8][(t + n / 2 * 4) * per_word + half] = widened(factors, threads[lane].a[n] >> 16 * half);
            for (int n = 0; n < 2; n++)
                b[g][(t + n * 4) * per_word + half] = widened(factors, threads[lane].b[n] >> 16 * half);
        }
    }
    for (int lane = 0; lane < WARP; lane++) {
        for (int n = 0; n < 4; n++) {
            const float *row = a[lane / 4 + n / 2 * 8], *column = b[lane % 4 * 2 + n % 2];
            double sum = threads[lane].sums[n];
            for (int k = 0; k < 8 * per_word; k++) sum += (double)row[k] * column[k];
            threads[lane].sums[n] = truncated(sum);
        }
    }
}

}  // namespace
