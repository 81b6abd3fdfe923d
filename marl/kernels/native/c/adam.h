/* Clipping by the global norm, Adam (Kingma and Ba 2015) and the target copy's move. */

#pragma once

#include "vector.h"

static double sum_of_squares(const float *values, long size) {
    enum { RUN = 64 * LANES }; /* longer sums would lose digits in single precision */
    double total = 0;
    for (long first = 0; first < size; first += RUN) {
        Vector squares = {0};
        for (long j = first; j < least(first + RUN, size); j += LANES)
            squares += load(values, j, size) * load(values, j, size);
        total += sum_lanes(squares);
    }
    return total;
}

static void descend(Adam adam, Weight w, float gradient_factor) {
    long n = w.size;
    for (long j = 0; j < n; j += LANES) {
        Vector gradient = load(w.gradient, j, n) * gradient_factor;
        Vector momentum = load(w.momentum, j, n), square = load(w.square, j, n);
        momentum += (gradient - momentum) * (1 - adam.beta1);
        square += (gradient * gradient - square) * (1 - adam.beta2);
        Vector value = load(w.value, j, n) - adam.rate * momentum / (square_root(square) + adam.epsilon);
        store(w.momentum, j, n, momentum);
        store(w.square, j, n, square);
        store(w.value, j, n, value);
        if (w.target) {
            Vector target = load(w.target, j, n);
            store(w.target, j, n, adam.tau == 1 ? value : target + adam.tau * (value - target));
        }
    }
}

/* Fills `squares` with each gradient's sum of squares before clipping. */
static void adam_step(const Adam *adam, const Weight *weights, long count, float *squares) {
    double total = 0;
    for (long i = 0; i < count; i++) {
        squares[i] = sum_of_squares(weights[i].gradient, weights[i].size);
        total += squares[i];
    }
    float norm = __builtin_sqrt(total);
    float factor = adam->clip && norm > adam->clip ? adam->clip / norm : 1;
    for (long i = 0; i < count; i++) descend(*adam, weights[i], factor);
}
