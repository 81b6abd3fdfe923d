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

/* Blocks of rows are merged one by one (Chan et al. 1979), so that no sum is long enough to lose digits.
   A block is measured from one of its own values. A constant column then has a variance of exactly 0. */
static void moments(const Moments *m) {
    enum { BLOCK = 64 };
    long n = m->x.columns;
    clear(m->count);
    clear(m->mean);
    clear(m->variance);
    for (long top = 0; top < m->x.rows; top += BLOCK)
        for (long j = 0; j < n; j += LANES) {
            long end = least(top + BLOCK, m->x.rows);
            Vector origin = {0}, added = {0}, sum = {0}, squares = {0};
            for (long i = top; i < end; i++) {
                Vector x = load(row(m->x, i), j, n), weight = weights_at(m->weight, i, j);
                origin = where(added == 0, x, origin);
                added += weight;
                sum += weight * (x - origin);
                squares += weight * (x - origin) * (x - origin);
            }
            Vector count = load(m->count.data, j, n) + added;
            Vector share = where(added == 0, all(0), added / count);
            Vector inverse = where(added == 0, all(0), 1 / added), offset = sum * inverse;
            Vector own_variance = squares * inverse - offset * offset;

            Vector mean = load(m->mean.data, j, n), variance = load(m->variance.data, j, n);
            Vector shift = origin - mean + offset;
            store(m->count.data, j, n, count);
            store(m->mean.data, j, n, mean + share * shift);
            store(m->variance.data, j, n,
                  (1 - share) * (variance + share * shift * shift) + share * own_variance);
        }
}
