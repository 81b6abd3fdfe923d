/* The kernels for one instruction set. The build compiles this file once for each, and names it in FORM. */

#include "adam.h"
#include "dense.h"
#include "gru.h"
#include "returns.h"

#define QUOTED(word) #word
#define NAME_OF(form) QUOTED(form)

const Kernels FORM = {
    .name = NAME_OF(FORM),
    .dense_forward = dense_forward,
    .dense_backward = dense_backward,
    .gru_forward = gru_forward,
    .gru_backward = gru_backward,
    .discounted_sum = discounted_sum,
    .adam_step = adam_step,
};
