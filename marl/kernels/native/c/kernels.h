/* What the kernels take and give. They know nothing of TensorFlow: ops.c connects the two. */

#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>

/* A view of floats. Element (i, j) is at data[i * row_step + j * column_step]. */
typedef struct {
    float *data;
    long rows, columns, row_step, column_step;
} Matrix;

static inline Matrix matrix(float *data, long rows, long columns) {
    return (Matrix){data, rows, columns, columns, 1};
}

static inline float *row(Matrix m, long i) { return m.data + i * m.row_step; }

static inline Matrix rows_of(Matrix m, long first, long count) {
    return (Matrix){row(m, first), count, m.columns, m.row_step, m.column_step};
}

static inline Matrix columns_of(Matrix m, long first, long count) {
    return (Matrix){m.data + first * m.column_step, m.rows, count, m.row_step, m.column_step};
}

static inline Matrix transposed(Matrix m) {
    return (Matrix){m.data, m.columns, m.rows, m.column_step, m.row_step};
}

/* One row, seen as if it stood in every row. */
static inline Matrix repeated(Matrix m) { return (Matrix){m.data, m.rows, m.columns, 0, 1}; }

static inline long least(long a, long b) { return a < b ? a : b; }

/* Working memory, which the caller frees. A kernel that finds `failed` set returns at once. */
typedef struct {
    void *blocks[16];
    int count;
    bool failed;
} Scratch;

static inline Matrix scratch_matrix(Scratch *scratch, long rows, long columns) {
    enum { CACHE_LINE = 64 };
    size_t lines = rows * columns * sizeof(float) / CACHE_LINE + 1;
    float *data = aligned_alloc(CACHE_LINE, lines * CACHE_LINE);
    scratch->blocks[scratch->count++] = data;
    scratch->failed |= !data;
    return matrix(data, rows, columns);
}

/* The slope of each of these follows from its value, so the backward pass needs no more than that. */
typedef enum { LINEAR, RELU, TANH, SIGMOID, ELU } Activation;

/* y = activation(layer_norm(x kernel + bias)), for R rows of D inputs and N outputs. */
typedef struct {
    Matrix x;             /* [R, D] */
    Matrix kernel;        /* [D, N] */
    Matrix bias;          /* [1, N], or a table [K, N] */
    const int32_t *picks; /* with a table: which of its rows each of the R rows adds. Otherwise NULL. */
    Matrix scale, offset; /* [1, N], or [1, 0] for no layer norm */
    Activation activation;
    Matrix y;            /* [R, N] */
    Matrix standardised; /* [R, N], with a layer norm: its rows before the scale and the offset */
    Matrix inverse_std;  /* [R, 1], with a layer norm */
} Dense;

/* Gradients, named and shaped like the fields of Dense. An `x` or `kernel` with no rows is not wanted. */
typedef struct {
    Matrix y, x, kernel, bias, scale, offset;
} DenseGradients;

/* A GRU of H units over R packed rows: first the sizes[0] rows of time 0, then those of time 1, and so on.
   The sizes never grow, and the sequences that go on are always the first ones. */
typedef struct {
    Matrix x;     /* [R, D] */
    Matrix start; /* [sizes[0], H]: the state before time 0 */
    const int32_t *sizes;
    long steps;
    Matrix w_ru, w_c; /* [D + H, 2H] and [D + H, H] */
    Matrix b_ru, b_c; /* [1, 2H] and [1, H] */
    Matrix states;    /* [R, H] */
    Matrix gates;     /* [R, 3H]: r, u and c, for the backward pass. It has no rows if none will follow. */
} GRU;

/* Gradients, named and shaped like the fields of GRU. */
typedef struct {
    Matrix states, x, start, w_ru, w_c, b_ru, b_c;
} GRUGradients;

/* y = (x - mean) factor, cut to ±bound. Row i takes the row picks[i] of those three tables. */
typedef struct {
    Matrix x, y;                /* [R, D] */
    Matrix mean, factor, bound; /* [K, D] */
    const int32_t *picks;
} Standardise;

/* For each column of `x [R, D]`: the sum of the weights, and the weighted mean and variance. */
typedef struct {
    Matrix x;
    Matrix weight;                 /* [R, D], or [R, 1] for whole rows */
    Matrix count, mean, deviation; /* [1, D] */
} Moments;

/* R categorical distributions, each the softmax of its legal logits, and an action taken from each. */
typedef struct {
    Matrix logits;            /* [R, A] */
    const bool *legal;        /* [R, A] */
    const int32_t *actions;   /* [R] */
    Matrix log_prob, entropy; /* [R, 1] */
} Categorical;

/* For each of R lists of K entities, and each of H heads: the mean of the entities that are there, weighted
   by the softmax of their products with the head's query. */
typedef struct {
    Matrix x;       /* [R K, D] */
    Matrix present; /* [R, K]: 1 or 0 */
    Matrix queries; /* [H, D] */
    Matrix means;   /* [R, H D] */
    Matrix weights; /* [R, H K] */
} Pool;

/* One weight tensor of `size` numbers. `target` is its place in the target copy, or NULL. */
typedef struct {
    long size;
    const float *gradient;
    float *value, *momentum, *square, *target;
} Weight;

typedef struct {
    float rate; /* with the bias correction of both moments */
    float beta1, beta2, epsilon;
    float clip; /* the greatest norm of all gradients together, or 0 for any */
    float tau;  /* the share of the way that the target moves */
} Adam;

/* All kernels, as compiled for one instruction set. */
typedef struct {
    const char *name;
    void (*dense_forward)(const Dense *, Scratch *);
    void (*dense_backward)(const Dense *, const DenseGradients *, Scratch *);
    void (*gru_forward)(const GRU *, Scratch *);
    void (*gru_backward)(const GRU *, const GRUGradients *, Scratch *);
    void (*discounted_sum)(Matrix terms, Matrix factors, long steps, Matrix sums);
    void (*standardise)(const Standardise *);
    void (*moments)(const Moments *);
    void (*categorical_forward)(const Categorical *, Scratch *);
    void (*categorical_backward)(const Categorical *, const Categorical *gradients, Scratch *);
    void (*presence)(Matrix entities, float *present);
    void (*pool_forward)(const Pool *, Scratch *);
    void (*pool_backward)(const Pool *, const Pool *gradients, Scratch *);
    void (*adam_step)(const Adam *, const Weight *, long count, float *squares);
} Kernels;
