/* Vectors of LANES floats, in the vector extensions of GCC and Clang. The build sets LANES. */

#pragma once

#include <string.h>
#ifdef __AVX2__
#include <immintrin.h>
#endif

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 16") for

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Mask __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t Bits __attribute__((vector_size(LANES * sizeof(float))));

/* The lanes of a and b in turns, from lane i on. */
#define PAIRS_4(a, b, i) a[i], b[i], a[i + 1], b[i + 1]
#define PAIRS_8(a, b, i) PAIRS_4(a, b, i), PAIRS_4(a, b, i + 2)
#define PAIRS_16(a, b, i) PAIRS_8(a, b, i), PAIRS_8(a, b, i + 4)
#define JOINED(first, second) first##second
#define PAIRS(lanes) JOINED(PAIRS_, lanes)
#define INTERLEAVED(a, b, i) ((Vector){PAIRS(LANES)(a, b, i)})

INLINE Vector all(float value) { return value - (Vector){0}; }

/* The first `count` lanes of a vector. The memory behind them is not touched. */
#if defined(__AVX512F__)
INLINE __mmask16 first_lanes(long count) { return count > 0 ? (1u << count) - 1 : 0; }
INLINE Vector load_part(const float *from, long count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
INLINE void store_part(float *to, long count, Vector v) { _mm512_mask_storeu_ps(to, first_lanes(count), v); }
#elif defined(__AVX2__) && LANES == 8
INLINE __m256i first_lanes(long count) { return (__m256i)((Mask){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count); }
INLINE Vector load_part(const float *from, long count) {
    return _mm256_maskload_ps(from, first_lanes(count));
}
INLINE void store_part(float *to, long count, Vector v) { _mm256_maskstore_ps(to, first_lanes(count), v); }
#else
INLINE Vector load_part(const float *from, long count) {
    Vector part = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count) part[lane] = from[lane];
    return part;
}
INLINE void store_part(float *to, long count, Vector v) {
    for (int lane = 0; lane < LANES; lane++)
        if (lane < count) to[lane] = v[lane];
}
#endif

/* The vector at column j of a row of `width` floats. Lanes past the row's end are 0. */
INLINE Vector load(const float *from, long j, long width) {
    if (__builtin_expect(j + LANES > width, 0)) return load_part(from + j, width - j);
    Vector whole;
    memcpy(&whole, from + j, sizeof whole);
    return whole;
}

/* The reverse of `load`. Lanes past the row's end are dropped. */
INLINE void store(float *to, long j, long width, Vector value) {
    if (__builtin_expect(j + LANES > width, 0))
        store_part(to + j, width - j, value);
    else
        memcpy(to + j, &value, sizeof value);
}

INLINE void add_to(float *to, long j, long width, Vector value) {
    store(to, j, width, load(to, j, width) + value);
}

INLINE Vector where(Mask condition, Vector then, Vector otherwise) {
    return (Vector)((condition & (Mask)then) | (~condition & (Mask)otherwise));
}

/* Each round adds the two halves, in registers. A loop over single lanes would go through memory. */
INLINE float sum_lanes(Vector v) {
    UNROLLED_FOR (int size = LANES; size > 1; size >>= 1)
        v = INTERLEAVED(v, v, 0) + INTERLEAVED(v, v, LANES / 2);
    return v[0];
}

INLINE Vector square_root(Vector v) {
    for (int lane = 0; lane < LANES; lane++) v[lane] = __builtin_sqrtf(v[lane]);
    return v;
}

/* e^x as 2^n 2^f, with n whole and |f| at most 1/2. NaN stays NaN, so that divergence shows. */
INLINE Vector exponential(Vector x) {
    const float log2_e = 1.44269504f;
    const float rounder = 0x1.8p23f + 127; /* adding it leaves n's exponent field in the lowest bits */
    x = where(x < -80, all(-80), x);
    x = where(x > 80, all(80), x);
    Vector rounded = x * log2_e + rounder;
    Vector f = x * log2_e - (rounded - rounder);
    /* The polynomial with the least greatest relative error, which is 1e-7, among those that are 1 at 0. */
    Vector power = all(1.32647001e-3f);
    power = power * f + 9.67153423e-3f;
    power = power * f + 5.55073400e-2f;
    power = power * f + 2.40222418e-1f;
    power = power * f + 6.93146977e-1f;
    power = power * f + 1;
    return power * (Vector)((Bits)rounded << 23);
}

INLINE Vector sigmoid(Vector x) { return 1 / (1 + exponential(-x)); }

INLINE Vector hyperbolic_tangent(Vector x) { return 2 / (1 + exponential(-2 * x)) - 1; }

/* Sets a matrix whose rows follow one another to 0. */
static inline void clear(Matrix m) {
    if (m.rows && m.columns) memset(m.data, 0, m.rows * m.columns * sizeof(float));
}

INLINE bool is_zero(const float *values, long size) {
    if (size && values[0]) return false;
    Vector count = {0};
    for (long j = 0; j < size; j += LANES) count += where(load(values, j, size) != 0, all(1), all(0));
    return !sum_lanes(count);
}

INLINE void copy_row(Matrix to, long i, Matrix from, long k) {
    for (long j = 0; j < to.columns; j += LANES)
        store(row(to, i), j, to.columns, load(row(from, k), j, to.columns));
}

/* Transposes a square of LANES vectors. Each round deals the two halves into one another, like cards. */
INLINE void transpose(Vector square[LANES]) {
    enum { HALF = LANES / 2 };
    UNROLLED_FOR (int size = LANES; size > 1; size >>= 1) {
        Vector dealt[LANES];
        UNROLLED_FOR (int i = 0; i < HALF; i++) {
            dealt[2 * i] = INTERLEAVED(square[i], square[HALF + i], 0);
            dealt[2 * i + 1] = INTERLEAVED(square[i], square[HALF + i], HALF);
        }
        UNROLLED_FOR (int i = 0; i < LANES; i++) square[i] = dealt[i];
    }
}

/* Adds every row of `m` to the one row of `sums`. */
static inline void add_rows(Matrix sums, Matrix m) {
    for (long j = 0; j < m.columns; j += LANES) {
        Vector sum = {0};
        for (long i = 0; i < m.rows; i++) sum += load(row(m, i), j, m.columns);
        add_to(sums.data, j, m.columns, sum);
    }
}
