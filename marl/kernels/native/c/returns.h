/* The recursion behind λ-returns, GAE and V-trace. */

#pragma once

#include "kernels.h"

/* sums[t] = terms[t] + factors[t] sums[t + 1], within each run of `steps` rows. */
static void discounted_sum(Matrix terms, Matrix factors, long steps, Matrix sums) {
    for (long last = steps - 1; last < terms.rows; last += steps)
        for (long j = 0; j < terms.columns; j++) {
            float sum = row(terms, last)[j];
            row(sums, last)[j] = sum;
            for (long t = last - 1; t > last - steps; t--) {
                sum = row(terms, t)[j] + row(factors, t)[j] * sum;
                row(sums, t)[j] = sum;
            }
        }
}
