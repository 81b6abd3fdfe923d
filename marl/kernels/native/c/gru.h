/* A GRU over whole packed sequences, as in marl/kernels/gru.py:

       r, u = sigmoid([x, h] w_ru + b_ru)
       c = tanh([x, r h] w_c + b_c)
       h' = c + u (h - c) */

#pragma once

#include "product.h"

/* The two kernels, each cut into the rows that meet the input and those that meet the state. */
typedef struct {
    Panels x_ru, h_ru, x_c, h_c;
} GRUPanels;

static GRUPanels pack_gru(const GRU *gru, bool backward, Scratch *scratch) {
    long inputs = gru->x.columns, units = gru->start.columns;
    Matrix parts[] = {rows_of(gru->w_ru, 0, inputs), rows_of(gru->w_ru, inputs, units),
                      rows_of(gru->w_c, 0, inputs), rows_of(gru->w_c, inputs, units)};
    Panels panels[4];
    for (int i = 0; i < 4; i++) panels[i] = pack(scratch, backward ? transposed(parts[i]) : parts[i]);
    return (GRUPanels){panels[0], panels[1], panels[2], panels[3]};
}

/* The states that time t starts from. `first` is the first row of that time. */
static Matrix states_before(const GRU *gru, long t, long first) {
    if (t == 0) return rows_of(gru->start, 0, gru->sizes[0]);
    return rows_of(gru->states, first - gru->sizes[t - 1], gru->sizes[t]);
}

/* One step of some rows: fills `gates` and the new states `next`, which hold r h in between. */
static void step_forward(const GRU *gru, const GRUPanels *w, Matrix x, Matrix h, Matrix gates, Matrix next) {
    long n = h.columns;
    Matrix ru = columns_of(gates, 0, 2 * n), c = columns_of(gates, 2 * n, n);

    multiply(ru, repeated(gru->b_ru), x, w->x_ru);
    multiply(ru, ru, h, w->h_ru);
    for (long i = 0; i < h.rows; i++) {
        float *ru_i = row(ru, i);
        for (long j = 0; j < 2 * n; j += LANES) store(ru_i, j, 2 * n, sigmoid(load(ru_i, j, 2 * n)));
        for (long j = 0; j < n; j += LANES)
            store(row(next, i), j, n, load(ru_i, j, n) * load(row(h, i), j, n));
    }

    multiply(c, repeated(gru->b_c), x, w->x_c);
    multiply(c, c, next, w->h_c);
    for (long i = 0; i < h.rows; i++)
        for (long j = 0; j < n; j += LANES) {
            Vector u = load(row(ru, i) + n, j, n);
            Vector candidate = hyperbolic_tangent(load(row(c, i), j, n));
            store(row(c, i), j, n, candidate);
            store(row(next, i), j, n, candidate + u * (load(row(h, i), j, n) - candidate));
        }
}

static void gru_forward(const GRU *gru, Scratch *scratch) {
    GRUPanels w = pack_gru(gru, false, scratch);
    Matrix unkept_gates = scratch_matrix(scratch, BLOCK_ROWS, 3 * gru->start.columns);
    if (scratch->failed) return;

    for (long t = 0, first = 0; t < gru->steps; first += gru->sizes[t++]) {
        Matrix h = states_before(gru, t, first);
        for (long top = 0; top < h.rows; top += BLOCK_ROWS) {
            long rows = least(BLOCK_ROWS, h.rows - top);
            Matrix gates = gru->gates.rows ? rows_of(gru->gates, first + top, rows) : unkept_gates;
            step_forward(gru, &w, rows_of(gru->x, first + top, rows), rows_of(h, top, rows), gates,
                         rows_of(gru->states, first + top, rows));
        }
    }
}

/* What the weights' gradients need of consecutive rows. Short steps are gathered here into longer products.
 */
typedef struct {
    Matrix h, rh;     /* the state before the step, and r times it */
    Matrix d_ru, d_c; /* the gradients before the sigmoid and before the tanh */
} Pending;

static Pending pending_rows(Pending p, long first, long count) {
    return (Pending){rows_of(p.h, first, count), rows_of(p.rh, first, count), rows_of(p.d_ru, first, count),
                     rows_of(p.d_c, first, count)};
}

/* One step back for some rows, which fills `p`. `carry` comes with the gradient that later steps give the new
   states, and leaves with that of the states `h` before. */
static void step_backward(const GRUPanels *back, Matrix h, Matrix gates, Matrix d_next, Matrix carry,
                          Pending p) {
    long n = h.columns;
    for (long i = 0; i < h.rows; i++)
        for (long j = 0; j < n; j += LANES) {
            Vector u = load(row(gates, i) + n, j, n), c = load(row(gates, i) + 2 * n, j, n);
            Vector before = load(row(h, i), j, n);
            Vector d = load(row(d_next, i), j, n) + load(row(carry, i), j, n);
            store(row(p.h, i), j, n, before);
            store(row(p.d_c, i), j, n, d * (1 - u) * (1 - c * c));
            store(row(p.d_ru, i) + n, j, n, d * (before - c) * u * (1 - u));
            store(row(carry, i), j, n, d * u);
        }

    multiply(p.rh, ZEROS, p.d_c, back->h_c); /* the gradient of r h, until r h takes its place */
    for (long i = 0; i < h.rows; i++)
        for (long j = 0; j < n; j += LANES) {
            Vector r = load(row(gates, i), j, n), d_rh = load(row(p.rh, i), j, n);
            Vector rh = r * load(row(h, i), j, n);
            store(row(p.rh, i), j, n, rh);
            store(row(p.d_ru, i), j, n, d_rh * rh * (1 - r));
            add_to(row(carry, i), j, n, d_rh * r);
        }
    multiply(carry, carry, p.d_ru, back->h_ru);
}

/* The gradients that no earlier step waits for: those of the inputs from row `first` on, and the weights'. */
static void settle(const GRU *gru, const GRUGradients *d, const GRUPanels *back, long first, Pending p,
                   float *room) {
    long inputs = gru->x.columns, units = gru->start.columns;
    Matrix x = rows_of(gru->x, first, p.h.rows), d_x = rows_of(d->x, first, p.h.rows);

    multiply(d_x, ZEROS, p.d_ru, back->x_ru);
    Panels d_ru = pack_into(room, p.d_ru);
    add_kernel_gradient(rows_of(d->w_ru, 0, inputs), x, d_ru);
    add_kernel_gradient(rows_of(d->w_ru, inputs, units), p.h, d_ru);
    add_rows(d->b_ru, p.d_ru);

    multiply(d_x, d_x, p.d_c, back->x_c);
    Panels d_c = pack_into(room, p.d_c);
    add_kernel_gradient(rows_of(d->w_c, 0, inputs), x, d_c);
    add_kernel_gradient(rows_of(d->w_c, inputs, units), p.rh, d_c);
    add_rows(d->b_c, p.d_c);
}

static void gru_backward(const GRU *gru, const GRUGradients *d, Scratch *scratch) {
    const long n = gru->start.columns, capacity = GRADIENT_ROWS;
    GRUPanels back = pack_gru(gru, true, scratch);
    Pending pending = {scratch_matrix(scratch, capacity, n), scratch_matrix(scratch, capacity, n),
                       scratch_matrix(scratch, capacity, 2 * n), scratch_matrix(scratch, capacity, n)};
    float *room = panel_room(scratch, capacity, 2 * n);
    if (scratch->failed) return;

    clear(d->w_ru);
    clear(d->w_c);
    clear(d->b_ru);
    clear(d->b_c);
    clear(d->start); /* the carry, in which a sequence's row stays 0 until its last step is reached */

    /* Rows are taken from the last to the first, and `pending` fills from its end. */
    long first = gru->x.rows, vacant = capacity;
    for (long t = gru->steps - 1; t >= 0; t--) {
        first -= gru->sizes[t];
        Matrix h = states_before(gru, t, first);
        for (long top = h.rows; top > 0;) {
            long rows = least(least(BLOCK_ROWS, vacant), top);
            top -= rows;
            vacant -= rows;
            step_backward(&back, rows_of(h, top, rows), rows_of(gru->gates, first + top, rows),
                          rows_of(d->states, first + top, rows), rows_of(d->start, top, rows),
                          pending_rows(pending, vacant, rows));
            if (vacant == 0 || first + top == 0) {
                settle(gru, d, &back, first + top, pending_rows(pending, vacant, capacity - vacant), room);
                vacant = capacity;
            }
        }
    }
}
