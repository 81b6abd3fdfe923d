/* A dense layer with its bias, layer norm and activation. Rows go through all of it a block at a time. */

#pragma once

#include "product.h"

static const float NORM_EPSILON = 1e-5f;

INLINE Vector activated(Activation activation, Vector x) {
    switch (activation) {
    case RELU: return where(x < 0, all(0), x);
    case TANH: return hyperbolic_tangent(x);
    case SIGMOID: return sigmoid(x);
    case ELU: return where(x < 0, exponential(x) - 1, x);
    default: return x;
    }
}

/* The gradient before the activation, from its value `y` and the gradient `d` after it. */
INLINE Vector through_activation(Activation activation, Vector y, Vector d) {
    switch (activation) {
    case RELU: return where(y > 0, d, all(0));
    case TANH: return d * (1 - y * y);
    case SIGMOID: return d * y * (1 - y);
    case ELU: return where(y < 0, d * (y + 1), d);
    default: return d;
    }
}

/* Normalises row i of `y` in place. */
static void layer_norm_forward(const Dense *layer, long i) {
    long n = layer->y.columns;
    float *y = row(layer->y, i), *standardised = row(layer->standardised, i);

    Vector sum = {0};
    for (long j = 0; j < n; j += LANES) sum += load(y, j, n);
    float mean = sum_lanes(sum) / n;

    Vector squares = {0};
    for (long j = 0; j < n; j += LANES) {
        store(y, j, n, load(y, j, n) - mean);
        Vector centred = load(y, j, n); /* which is 0 again past the row's end */
        squares += centred * centred;
    }
    float inverse_std = 1 / __builtin_sqrtf(sum_lanes(squares) / n + NORM_EPSILON);
    layer->inverse_std.data[i] = inverse_std;

    const float *scale = layer->scale.data, *offset = layer->offset.data;
    for (long j = 0; j < n; j += LANES) {
        Vector z = load(y, j, n) * inverse_std;
        store(standardised, j, n, z);
        store(y, j, n, z * load(scale, j, n) + load(offset, j, n));
    }
}

/* Turns `d_row`, the gradient of row i after the layer norm, into that before it. */
static void layer_norm_backward(const Dense *layer, const DenseGradients *d, long i, float *d_row) {
    long n = layer->y.columns;
    const float *standardised = row(layer->standardised, i), *scale = layer->scale.data;
    float *d_scale = d->scale.data, *d_offset = d->offset.data;

    Vector sum = {0}, products = {0};
    for (long j = 0; j < n; j += LANES) {
        Vector z = load(standardised, j, n), d_after = load(d_row, j, n);
        add_to(d_scale, j, n, d_after * z);
        add_to(d_offset, j, n, d_after);
        Vector d_z = d_after * load(scale, j, n);
        store(d_row, j, n, d_z);
        sum += d_z;
        products += d_z * z;
    }
    float mean = sum_lanes(sum) / n, mean_product = sum_lanes(products) / n;
    float inverse_std = layer->inverse_std.data[i];
    for (long j = 0; j < n; j += LANES) {
        Vector z = load(standardised, j, n), d_z = load(d_row, j, n);
        store(d_row, j, n, (d_z - mean - z * mean_product) * inverse_std);
    }
}

static void dense_forward(const Dense *layer, Scratch *scratch) {
    Activation activation = layer->activation;
    Panels kernel = pack(scratch, layer->kernel);
    if (scratch->failed) return;

    for (long top = 0; top < layer->x.rows; top += BLOCK_ROWS) {
        long rows = least(BLOCK_ROWS, layer->x.rows - top);
        Matrix y = rows_of(layer->y, top, rows);
        if (layer->picks)
            for (long i = 0; i < rows; i++) copy_row(y, i, layer->bias, layer->picks[top + i]);
        multiply(y, layer->picks ? y : repeated(layer->bias), rows_of(layer->x, top, rows), kernel);
        if (layer->scale.columns)
            for (long i = top; i < top + rows; i++) layer_norm_forward(layer, i);
        long size = rows * y.columns;
        if (activation != LINEAR)
            for (long j = 0; j < size; j += LANES)
                store(y.data, j, size, activated(activation, load(y.data, j, size)));
    }
}

/* Puts the next rows that have any gradient into `live`, up to `most` of them, and gives their number. The
   others, such as those of dead agents, add nothing to any sum. `next` is the first row not yet seen. */
static long find_live_rows(const DenseGradients *d, long *next, long *live, long most) {
    long count = 0;
    for (; *next < d->y.rows && count < most; ++*next) {
        if (!is_zero(row(d->y, *next), d->y.columns))
            live[count++] = *next;
        else if (d->x.rows)
            clear(rows_of(d->x, *next, 1));
    }
    return count;
}

/* Fills `d_sum` with the gradient of row i of x kernel + bias. */
INLINE void through_row(const Dense *layer, const DenseGradients *d, long i, float *d_sum) {
    long n = layer->y.columns;
    Activation activation = layer->activation;
    const float *y = row(layer->y, i), *d_y = row(d->y, i);
    for (long j = 0; j < n; j += LANES)
        store(d_sum, j, n, through_activation(activation, load(y, j, n), load(d_y, j, n)));
    if (layer->scale.columns) layer_norm_backward(layer, d, i, d_sum);
}

static void dense_backward(const Dense *layer, const DenseGradients *d, Scratch *scratch) {
    long block = least(GRADIENT_ROWS, layer->x.rows), live[GRADIENT_ROWS], next = 0;
    Panels kernel_back = d->x.rows ? pack(scratch, transposed(layer->kernel)) : (Panels){0};
    Matrix d_block = scratch_matrix(scratch, block, layer->y.columns);
    Matrix x_block = scratch_matrix(scratch, block, layer->x.columns);
    float *room = panel_room(scratch, block, layer->y.columns);
    if (scratch->failed) return;

    clear(d->kernel);
    clear(d->bias);
    clear(d->scale);
    clear(d->offset);
    for (long rows; (rows = find_live_rows(d, &next, live, block));) {
        Matrix d_sums = rows_of(d_block, 0, rows);
        for (long i = 0; i < rows; i++) through_row(layer, d, live[i], row(d_sums, i));
        if (layer->picks)
            for (long i = 0; i < rows; i++)
                add_rows(rows_of(d->bias, layer->picks[live[i]], 1), rows_of(d_sums, i, 1));
        else
            add_rows(d->bias, d_sums);

        bool has_gaps = live[rows - 1] - live[0] >= rows;
        if (has_gaps)
            for (long i = 0; i < rows; i++) copy_row(x_block, i, layer->x, live[i]);
        Matrix x = has_gaps ? rows_of(x_block, 0, rows) : rows_of(layer->x, live[0], rows);
        if (d->kernel.rows) add_kernel_gradient(d->kernel, x, pack_into(room, d_sums));

        if (!d->x.rows) continue;
        multiply(has_gaps ? x : rows_of(d->x, live[0], rows), ZEROS, d_sums, kernel_back);
        if (has_gaps)
            for (long i = 0; i < rows; i++) copy_row(d->x, live[i], x, i);
    }
}
