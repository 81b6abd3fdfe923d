/* The moments of observations, and their standardisation. */

#pragma once

#include "vector.h"

static void standardise(const Standardise *s) {
    long n = s->x.columns;
    for (long i = 0; i < s->x.rows; i++) {
        long k = s->picks[i];
        const float *x = row(s->x, i), *mean = row(s->mean, k), *factor = row(s->factor, k);
        for (long j = 0; j < n; j += LANES) {
            Vector y = (load(x, j, n) - load(mean, j, n)) * load(factor, j, n);
            Vector bound = load(row(s->bound, k), j, n);
            store(row(s->y, i), j, n, where(y > bound, bound, where(y < -bound, -bound, y)));
        }
    }
}

INLINE Vector weights_at(Matrix weight, long i, long j) {
    return weight.columns == 1 ? all(weight.data[i]) : load(row(weight, i), j, weight.columns);
}

typedef double Wide __attribute__((vector_size(LANES * sizeof(double))));
#define WIDE(vector) __builtin_convertvector(vector, Wide)

/* Sums are in double precision, which holds the square of any float.
   A column is measured from one of its own values, so a constant one has a deviation of exactly 0. */
static void moments(const Moments *m) {
    long n = m->x.columns;
    for (long j = 0; j < n; j += LANES) {
        Vector origin = {0}, seen = {0};
        Wide count = {0}, sum = {0}, squares = {0};
        for (long i = 0; i < m->x.rows; i++) {
            if (m->weight.columns == 1 && !m->weight.data[i]) continue;
            Vector x = load(row(m->x, i), j, n), weight = weights_at(m->weight, i, j);
            origin = where(seen == 0, x, origin);
            seen += weight;
            Wide distance = WIDE(x) - WIDE(origin);
            count += WIDE(weight);
            sum += WIDE(weight) * distance;
            squares += WIDE(weight) * distance * distance;
        }
        for (long lane = 0; lane < least(LANES, n - j); lane++) {
            double inverse = count[lane] ? 1 / count[lane] : 0, shift = sum[lane] * inverse;
            double variance = squares[lane] * inverse - shift * shift;
            m->count.data[j + lane] = (float)count[lane];
            m->mean.data[j + lane] = count[lane] ? (float)(origin[lane] + shift) : 0;
            m->deviation.data[j + lane] = variance > 0 ? (float)__builtin_sqrt(variance) : 0;
        }
    }
}
