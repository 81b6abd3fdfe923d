/* Lists of entities: which of them are there, and their weighted means. No time goes on the absent ones. */

#pragma once

#include "vector.h"

/* Branches on the entities' values would mostly be mispredicted, so there are none. */
static void presence(Matrix entities, float *present) {
    for (long i = 0; i < entities.rows; i++) {
        Mask any = {0};
        for (long j = 0; j < entities.columns; j += LANES)
            any |= load(row(entities, i), j, entities.columns) != 0;
        present[i] = sum_lanes(where(any, all(1), all(0))) > 0;
    }
}

/* The entities of one list that are there. */
typedef struct {
    Matrix x;     /* [K, D]: the whole list */
    long *places; /* their rows in `x` */
    long count;
} Present;

static long *room_for_places(Scratch *scratch, long count) {
    return (long *)scratch_matrix(scratch, count, sizeof(long) / sizeof(float)).data;
}

static Present present_in(const Pool *pool, long list, long *places) {
    long size = pool->present.columns, count = 0;
    for (long k = 0; k < size; k++) {
        places[count] = k;
        count += row(pool->present, list)[k] != 0;
    }
    return (Present){rows_of(pool->x, list * size, size), places, count};
}

/* Gives the products of `x [D]` with some queries, which are the lanes of `queries [D]`. */
INLINE Vector products(const float *x, const Vector *queries, long size) {
    Vector sums[4] = {0};
    long j = 0;
    for (; j + 4 <= size; j += 4)
        UNROLLED_FOR (int i = 0; i < 4; i++) sums[i] += x[j + i] * queries[j + i];
    for (; j < size; j++) sums[0] += x[j] * queries[j];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

/* Sets `shares` to the softmax over the entities, with a head in each lane. */
static void attend(Present list, const Vector *queries, Vector *shares) {
    Vector greatest = all(-__builtin_inff()), total = {0};
    for (long i = 0; i < list.count; i++) {
        shares[i] = products(row(list.x, list.places[i]), queries, list.x.columns);
        greatest = where(shares[i] > greatest, shares[i], greatest);
    }
    for (long i = 0; i < list.count; i++) total += shares[i] = exponential(shares[i] - greatest);
    Vector factor = 1 / total;
    for (long i = 0; i < list.count; i++) shares[i] *= factor;
}

INLINE void add_multiple(float *sum, float factor, const float *x, long size) {
    for (long j = 0; j < size; j += LANES) add_to(sum, j, size, factor * load(x, j, size));
}

static void pool_forward(const Pool *pool, Scratch *scratch) {
    long size = pool->present.columns, heads = pool->queries.rows, n = pool->x.columns;
    long *places = room_for_places(scratch, size);
    Vector *queries = (Vector *)scratch_matrix(scratch, n, LANES).data;
    Vector *shares = (Vector *)scratch_matrix(scratch, size, LANES).data;
    if (scratch->failed) return;

    clear(pool->means);
    clear(pool->weights);
    for (long first = 0; first < heads; first += LANES) {
        long lanes = least(LANES, heads - first);
        for (long j = 0; j < n; j++)
            for (long h = 0; h < LANES; h++) queries[j][h] = h < lanes ? row(pool->queries, first + h)[j] : 0;

        for (long r = 0; r < pool->present.rows; r++) {
            Present list = present_in(pool, r, places);
            float *means = row(pool->means, r) + first * n, *weights = row(pool->weights, r) + first * size;
            attend(list, queries, shares);
            for (long i = 0; i < list.count; i++)
                for (long h = 0; h < lanes; h++) {
                    weights[h * size + places[i]] = shares[i][h];
                    add_multiple(means + h * n, shares[i][h], row(list.x, places[i]), n);
                }
        }
    }
}

INLINE float dot(const float *a, const float *b, long size) {
    Vector sum = {0};
    for (long j = 0; j < size; j += LANES) sum += load(a, j, size) * load(b, j, size);
    return sum_lanes(sum);
}

static void pool_backward(const Pool *pool, const Pool *d, Scratch *scratch) {
    long size = pool->present.columns, heads = pool->queries.rows, n = pool->x.columns;
    long *places = room_for_places(scratch, size);
    Matrix d_shares = scratch_matrix(scratch, size, heads), expected = scratch_matrix(scratch, 1, heads);
    if (scratch->failed) return;

    clear(d->queries);
    for (long r = 0; r < pool->present.rows; r++) {
        Present list = present_in(pool, r, places);
        Matrix d_x = rows_of(d->x, r * size, size), d_means = matrix(row(d->means, r), heads, n);
        Matrix weights = matrix(row(pool->weights, r), heads, size);
        Matrix d_weights = matrix(row(d->weights, r), heads, size);
        clear(d_x);
        clear(expected);

        for (long i = 0; i < list.count; i++)
            for (long k = places[i], h = 0; h < heads; h++) {
                row(d_shares, i)[h] = row(d_weights, h)[k] + dot(row(list.x, k), row(d_means, h), n);
                expected.data[h] += row(weights, h)[k] * row(d_shares, i)[h];
            }

        for (long i = 0; i < list.count; i++)
            for (long k = places[i], h = 0; h < heads; h++) {
                float weight = row(weights, h)[k],
                      d_logit = weight * (row(d_shares, i)[h] - expected.data[h]);
                for (long j = 0; j < n; j += LANES) {
                    Vector through_mean = weight * load(row(d_means, h), j, n);
                    add_to(row(d_x, k), j, n, through_mean + d_logit * load(row(pool->queries, h), j, n));
                }
                add_multiple(row(d->queries, h), d_logit, row(list.x, k), n);
            }
    }
}
