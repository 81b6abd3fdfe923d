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

/* What the weights' gradients need of some rows. Short steps are gathered here into longer products. */
typedef struct {
    long *places;     /* among the packed rows */
    Matrix x;         /* the input */
    Matrix h, rh;     /* the state before the step, and r times it */
    Matrix d_ru, d_c; /* the gradients before the sigmoid and before the tanh */
    Matrix carry;     /* the gradient of h */
} Pending;

static Pending pending_rows(Pending p, long first, long count) {
    return (Pending){p.places + first,
                     rows_of(p.x, first, count),
                     rows_of(p.h, first, count),
                     rows_of(p.rh, first, count),
                     rows_of(p.d_ru, first, count),
                     rows_of(p.d_c, first, count),
                     rows_of(p.carry, first, count)};
}

/* One step back for the rows `p.places` of time t, which fills `p`. `first` is the first row of that time.
   `d->start` comes with the gradient that later steps give the new states, and leaves with the old ones'. */
static void step_backward(const GRU *gru, const GRUGradients *d, const GRUPanels *back, long t, long first,
                          Pending p) {
    long n = p.h.columns;
    Matrix h = states_before(gru, t, first);
    for (long i = 0; i < p.h.rows; i++) {
        long place = p.places[i];
        const float *gates = row(gru->gates, place), *later = row(d->start, place - first);
        copy_row(p.x, i, gru->x, place);
        for (long j = 0; j < n; j += LANES) {
            Vector u = load(gates + n, j, n), c = load(gates + 2 * n, j, n);
            Vector before = load(row(h, place - first), j, n);
            Vector d_next = load(row(d->states, place), j, n) + load(later, j, n);
            store(row(p.h, i), j, n, before);
            store(row(p.d_c, i), j, n, d_next * (1 - u) * (1 - c * c));
            store(row(p.d_ru, i) + n, j, n, d_next * (before - c) * u * (1 - u));
            store(row(p.carry, i), j, n, d_next * u);
        }
    }

    multiply(p.rh, ZEROS, p.d_c, back->h_c); /* the gradient of r h, until r h takes its place */
    for (long i = 0; i < p.h.rows; i++)
        for (long j = 0; j < n; j += LANES) {
            Vector r = load(row(gru->gates, p.places[i]), j, n), d_rh = load(row(p.rh, i), j, n);
            Vector rh = r * load(row(p.h, i), j, n);
            store(row(p.rh, i), j, n, rh);
            store(row(p.d_ru, i), j, n, d_rh * rh * (1 - r));
            add_to(row(p.carry, i), j, n, d_rh * r);
        }
    multiply(p.carry, p.carry, p.d_ru, back->h_ru);
    for (long i = 0; i < p.h.rows; i++) copy_row(d->start, p.places[i] - first, p.carry, i);
}

/* The gradients that no earlier step waits for: the weights', and then the inputs', which overwrite `p.x`. */
static void settle(const GRUGradients *d, const GRUPanels *back, Pending p, float *room) {
    long inputs = p.x.columns, units = p.h.columns;

    Panels d_ru = pack_into(room, p.d_ru);
    add_kernel_gradient(rows_of(d->w_ru, 0, inputs), p.x, d_ru);
    add_kernel_gradient(rows_of(d->w_ru, inputs, units), p.h, d_ru);
    add_rows(d->b_ru, p.d_ru);

    Panels d_c = pack_into(room, p.d_c);
    add_kernel_gradient(rows_of(d->w_c, 0, inputs), p.x, d_c);
    add_kernel_gradient(rows_of(d->w_c, inputs, units), p.rh, d_c);
    add_rows(d->b_c, p.d_c);

    multiply(p.x, ZEROS, p.d_ru, back->x_ru);
    multiply(p.x, p.x, p.d_c, back->x_c);
    for (long i = 0; i < p.x.rows; i++) copy_row(d->x, p.places[i], p.x, i);
}

static void gru_backward(const GRU *gru, const GRUGradients *d, Scratch *scratch) {
    const long n = gru->start.columns, capacity = GRADIENT_ROWS;
    GRUPanels back = pack_gru(gru, true, scratch);
    long places[GRADIENT_ROWS];
    Pending pending = {.places = places,
                       .x = scratch_matrix(scratch, capacity, gru->x.columns),
                       .h = scratch_matrix(scratch, capacity, n),
                       .rh = scratch_matrix(scratch, capacity, n),
                       .d_ru = scratch_matrix(scratch, capacity, 2 * n),
                       .d_c = scratch_matrix(scratch, capacity, n),
                       .carry = scratch_matrix(scratch, capacity, n)};
    float *room = panel_room(scratch, capacity, 2 * n);
    if (scratch->failed) return;

    clear(d->w_ru);
    clear(d->w_c);
    clear(d->b_ru);
    clear(d->b_c);
    clear(d->start); /* in which a sequence's row stays 0 until its last step with a gradient is reached */

    long first = gru->x.rows, filled = 0;
    for (long t = gru->steps - 1; t >= 0; t--) {
        first -= gru->sizes[t];
        for (long i = 0; i < gru->sizes[t];) {
            /* A row with no gradient, such as a dead agent's, adds nothing to any sum. */
            long top = filled, most = least(top + BLOCK_ROWS, capacity);
            for (; i < gru->sizes[t] && filled < most; i++)
                if (is_zero(row(d->states, first + i), n) && is_zero(row(d->start, i), n))
                    clear(rows_of(d->x, first + i, 1));
                else
                    places[filled++] = first + i;
            step_backward(gru, d, &back, t, first, pending_rows(pending, top, filled - top));
            if (filled == capacity) {
                settle(d, &back, pending, room);
                filled = 0;
            }
        }
    }
    if (filled) settle(d, &back, pending_rows(pending, 0, filled), room);
}
