/* The log-probability of an action, and the entropy, under the softmax of the legal logits.

   There are few actions and many rows, so each lane of a vector takes a row of its own. */

#pragma once

#include "vector.h"

static const float NEVER = -1e30f; /* the logit of an illegal action, as in marl/kernels/categorical.py */

/* The distributions of up to LANES rows, with one vector for each action. */
typedef struct {
    Vector *log_p, *p;
    Vector entropy;
} Softmax;

static Softmax softmax_room(Scratch *scratch, long actions) {
    return (Softmax){.log_p = (Vector *)scratch_matrix(scratch, actions, LANES).data,
                     .p = (Vector *)scratch_matrix(scratch, actions, LANES).data};
}

static void softmax(const Categorical *c, long top, long rows, Softmax *s) {
    long n = c->logits.columns;
    if (rows < LANES) memset(s->log_p, 0, n * sizeof(Vector));
    for (long lane = 0; lane < rows; lane++)
        for (long a = 0; a < n; a++) {
            const float masked[] = {NEVER, row(c->logits, top + lane)[a]};
            s->log_p[a][lane] = masked[c->legal[(top + lane) * n + a]];
        }

    Vector greatest = s->log_p[0], total = {0}, log_total = {0};
    for (long a = 1; a < n; a++) greatest = where(s->log_p[a] > greatest, s->log_p[a], greatest);
    for (long a = 0; a < n; a++) {
        s->log_p[a] -= greatest;
        s->p[a] = where(s->log_p[a] < -80, all(0), exponential(s->log_p[a]));
        total += s->p[a];
    }
    for (int lane = 0; lane < LANES; lane++) log_total[lane] = __builtin_logf(total[lane]);

    s->entropy = all(0);
    for (long a = 0; a < n; a++) {
        s->log_p[a] -= log_total;
        s->p[a] /= total;
        s->entropy -= s->p[a] * s->log_p[a];
    }
}

static bool is_action(const Categorical *c, long action) { return 0 <= action && action < c->logits.columns; }

static void categorical_forward(const Categorical *c, Scratch *scratch) {
    Softmax s = softmax_room(scratch, c->logits.columns);
    if (scratch->failed) return;

    for (long top = 0; top < c->logits.rows; top += LANES) {
        long rows = least(LANES, c->logits.rows - top);
        softmax(c, top, rows, &s);
        store(c->entropy.data, top, c->logits.rows, s.entropy);
        for (long lane = 0; lane < rows; lane++) {
            long action = c->actions[top + lane];
            c->log_prob.data[top + lane] = is_action(c, action) ? s.log_p[action][lane] : 0;
        }
    }
}

/* `d` holds the gradients of `log_prob` and `entropy`, and gets that of `logits`. */
static void categorical_backward(const Categorical *c, const Categorical *d, Scratch *scratch) {
    long n = c->logits.columns;
    Softmax s = softmax_room(scratch, n);
    if (scratch->failed) return;

    for (long top = 0; top < c->logits.rows; top += LANES) {
        long rows = least(LANES, c->logits.rows - top);
        softmax(c, top, rows, &s);
        Vector actions = {0};
        for (long lane = 0; lane < rows; lane++) actions[lane] = c->actions[top + lane];
        Vector d_entropy = load(d->entropy.data, top, c->logits.rows);
        Vector d_log_prob = load(d->log_prob.data, top, c->logits.rows);
        d_log_prob = where((actions >= 0) & (actions < (float)n), d_log_prob, all(0));

        for (long a = 0; a < n; a++) {
            Vector taken = where(actions == (float)a, all(1), all(0));
            Vector d_logit = d_log_prob * (taken - s.p[a]) - d_entropy * s.p[a] * (s.log_p[a] + s.entropy);
            for (long i = top; i < top + rows; i++)
                row(d->logits, i)[a] = d_logit[i - top] * c->legal[i * n + a];
        }
    }
}
