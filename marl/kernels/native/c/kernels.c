/* The kernels for one instruction set. The build compiles this file once for each, and names it in FORM. */

#include "adam.h"
#include "categorical.h"
#include "dense.h"
#include "entities.h"
#include "gru.h"
#include "returns.h"
#include "statistics.h"

#define QUOTED(word) #word
#define NAME_OF(form) QUOTED(form)

const Kernels FORM = {
    .name = NAME_OF(FORM),
    .dense_forward = dense_forward,
    .dense_backward = dense_backward,
    .gru_forward = gru_forward,
    .gru_backward = gru_backward,
    .discounted_sum = discounted_sum,
    .standardise = standardise,
    .moments = moments,
    .categorical_forward = categorical_forward,
    .categorical_backward = categorical_backward,
    .presence = presence,
    .pool_forward = pool_forward,
    .pool_backward = pool_backward,
    .adam_step = adam_step,
};
