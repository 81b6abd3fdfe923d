/* One call of an op: its tensors as matrices, and its first error.

   Inputs are taken, and outputs made, in the order of the op's definition. After an error each of these
   functions does nothing, so an op needs to check only once, before it computes. */

#pragma once

#include <string.h>

#include "kernels.h"
#include "tensorflow.h"

typedef struct {
    TF_OpKernelContext *context;
    TF_Status *status;
    TF_Tensor **inputs, **outputs;
    int inputs_taken, outputs_made;
    Scratch scratch;
} Call;

static bool ok(const Call *call) { return TF_GetCode(call->status) == TF_OK; }

static void require(Call *call, bool condition, const char *message) {
    if (!condition && ok(call)) TF_SetStatus(call->status, TF_INVALID_ARGUMENT, message);
}

static bool has_shape(Matrix m, long rows, long columns) { return m.rows == rows && m.columns == columns; }

static long size_of(Matrix m) { return m.rows * m.columns; }

/* The last axis gives the columns, and all others the rows. */
static Matrix as_matrix(const TF_Tensor *tensor) {
    static float nothing; /* an empty tensor may have no address */
    if (!tensor) return matrix(&nothing, 0, 0);
    int rank = TF_NumDims(tensor);
    long rows = 1, columns = rank ? TF_Dim(tensor, rank - 1) : 1;
    for (int axis = 0; axis < rank - 1; axis++) rows *= TF_Dim(tensor, axis);
    return matrix(rows && columns ? TF_TensorData(tensor) : &nothing, rows, columns);
}

static Matrix input(Call *call) {
    TF_Tensor **tensor = &call->inputs[call->inputs_taken];
    if (ok(call)) TF_GetInput(call->context, call->inputs_taken++, tensor, call->status);
    return as_matrix(*tensor);
}

/* The next input, which picks a row of `table` for each of `rows` rows. Gives NULL if it is empty. */
static const int32_t *picks_input(Call *call, long rows, Matrix table) {
    Matrix m = input(call);
    const int32_t *picks = (const int32_t *)m.data;
    long count = size_of(m);
    bool fit = count == rows || count == 0;
    for (long i = 0; i < count; i++) fit &= 0 <= picks[i] && picks[i] < table.rows;
    require(call, fit, "Each row must pick one row of the table.");
    return count ? picks : NULL;
}

static float scalar_input(Call *call) {
    Matrix m = input(call);
    require(call, has_shape(m, 1, 1), "A scalar was expected.");
    return ok(call) ? m.data[0] : 0;
}

/* TensorFlow calls this before a variable is written to while a tensor still shares its memory. */
static void copy_tensor(TF_OpKernelContext *context, TF_Tensor *from, TF_Tensor *to) {
    (void)context;
    if (TF_TensorByteSize(from)) memcpy(TF_TensorData(to), TF_TensorData(from), TF_TensorByteSize(from));
    TF_DeleteTensor(from);
    TF_DeleteTensor(to);
}

/* The memory of the next input, a variable of `size` floats, to be written to. */
static float *variable_input(Call *call, long size) {
    if (!ok(call)) return NULL;
    TF_Tensor **tensor = &call->inputs[call->inputs_taken];
    TF_GetInputTensorFromVariable(call->context, call->inputs_taken++, false, false, false, copy_tensor,
                                  tensor, call->status);
    if (!ok(call)) return NULL;
    require(call,
            TF_TensorElementCount(*tensor) == size && TF_TensorByteSize(*tensor) == size * sizeof(float),
            "A variable is not of float32, or not of its gradient's size.");
    return TF_TensorData(*tensor);
}

static Matrix output(Call *call, const int64_t *shape, int rank) {
    if (!ok(call)) return as_matrix(NULL);
    size_t bytes = sizeof(float);
    for (int axis = 0; axis < rank; axis++) bytes *= shape[axis];
    int index = call->outputs_made++;
    call->outputs[index] =
        TF_AllocateOutput(call->context, index, TF_FLOAT, shape, rank, bytes, call->status);
    return as_matrix(call->outputs[index]);
}

static Matrix matrix_output(Call *call, long rows, long columns) {
    return output(call, (int64_t[]){rows, columns}, 2);
}

/* An output shaped like input number `index`, but with `columns` in its last axis. */
static Matrix output_like(Call *call, int index, long columns) {
    if (!ok(call)) return as_matrix(NULL);
    int rank = TF_NumDims(call->inputs[index]);
    require(call, rank > 0, "A scalar was given for an array.");
    int64_t shape[rank + 1];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = axis < rank - 1 ? TF_Dim(call->inputs[index], axis) : columns;
    return output(call, shape, rank);
}

/* An output with one number for each row of input number `index`, which keeps that one's leading axes. */
static Matrix output_by_row(Call *call, int index) {
    if (!ok(call)) return as_matrix(NULL);
    int rank = TF_NumDims(call->inputs[index]) - 1;
    require(call, rank >= 0, "A scalar was given for an array.");
    int64_t shape[rank + 2];
    for (int axis = 0; axis < rank; axis++) shape[axis] = TF_Dim(call->inputs[index], axis);
    return output(call, shape, rank);
}

/* Numbers too small for float32's exponent are slow on many processors, and Adam's moments decay into them.
   TensorFlow's own threads read them as 0. The calling thread must do so too, or results would depend on it.
 */
#ifdef __x86_64__
static unsigned flush_denormals(void) {
    enum { FLUSH_TO_ZERO = 0x8000, DENORMALS_ARE_ZERO = 0x40 };
    unsigned before = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(before | FLUSH_TO_ZERO | DENORMALS_ARE_ZERO);
    return before;
}
static void restore_denormals(unsigned before) { __builtin_ia32_ldmxcsr(before); }
#else
static unsigned flush_denormals(void) { return 0; }
static void restore_denormals(unsigned before) { (void)before; }
#endif

/* Runs `body`, reports its error and releases what it took. */
static void run(TF_OpKernelContext *context, void (*body)(Call *, const void *), const void *attributes) {
    int input_count = TF_NumInputs(context), count = input_count + TF_NumOutputs(context);
    TF_Tensor *tensors[count];
    memset(tensors, 0, sizeof tensors);
    Call call = {
        .context = context, .status = TF_NewStatus(), .inputs = tensors, .outputs = tensors + input_count};

    unsigned mode = flush_denormals();
    body(&call, attributes);
    restore_denormals(mode);

    if (call.scratch.failed) TF_SetStatus(call.status, TF_RESOURCE_EXHAUSTED, "A kernel ran out of memory.");
    if (!ok(&call)) TF_OpKernelContext_Failure(context, call.status);
    for (int i = 0; i < call.scratch.count; i++) free(call.scratch.blocks[i]);
    for (int i = 0; i < count; i++)
        if (tensors[i]) TF_DeleteTensor(tensors[i]);
    TF_DeleteStatus(call.status);
}
