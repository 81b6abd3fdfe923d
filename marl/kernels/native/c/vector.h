/* Vectors of LANES floats, in the vector extensions of GCC and Clang. The build sets LANES. */

#pragma once

#include <string.h>

#include "kernels.h"

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 16") for

typedef float Vector __attribute__((vector_size(LANES * sizeof(float))));
typedef int32_t Mask __attribute__((vector_size(LANES * sizeof(float))));
typedef uint32_t Bits __attribute__((vector_size(LANES * sizeof(float))));

INLINE Vector all(float value) { return value - (Vector){0}; }

/* The vector at column j of a row of `width` floats. Lanes past the row's end are 0. */
INLINE Vector load(const float *from, long j, long width) {
    if (__builtin_expect(j + LANES <= width, 1)) {
        Vector whole;
        memcpy(&whole, from + j, sizeof whole);
        return whole;
    }
    Vector part = {0};
    for (int lane = 0; lane < LANES; lane++)
        if (j + lane < width) part[lane] = from[j + lane];
    return part;
}

/* The reverse of `load`. Lanes past the row's end are dropped. */
INLINE void store(float *to, long j, long width, Vector value) {
    if (__builtin_expect(j + LANES <= width, 1)) {
        memcpy(to + j, &value, sizeof value);
        return;
    }
    for (int lane = 0; lane < LANES; lane++)
        if (j + lane < width) to[j + lane] = value[lane];
}

INLINE void add_to(float *to, long j, long width, Vector value) {
    store(to, j, width, load(to, j, width) + value);
}

INLINE Vector where(Mask condition, Vector then, Vector otherwise) {
    return (Vector)((condition & (Mask)then) | (~condition & (Mask)otherwise));
}

INLINE float sum_lanes(Vector v) {
    for (int half = LANES / 2; half; half /= 2)
        for (int lane = 0; lane < half; lane++) v[lane] += v[lane + half];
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

/* Adds every row of `m` to the one row of `sums`. */
static inline void add_rows(Matrix sums, Matrix m) {
    for (long j = 0; j < m.columns; j += LANES) {
        Vector sum = {0};
        for (long i = 0; i < m.rows; i++) sum += load(row(m, i), j, m.columns);
        add_to(sums.data, j, m.columns, sum);
    }
}
