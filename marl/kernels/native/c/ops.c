/* The kernels as TensorFlow ops. Each checks its shapes here, so that no kernel reads or writes out of
 * bounds. */

#include "call.h"

extern const Kernels *kernels;

/* The attributes of all ops. Each has only some. */
typedef struct {
    int32_t activation, weights, targets;
    unsigned char training, input_gradient, kernel_gradient;
    float beta1, beta2, epsilon, clip;
} Attributes;

static Dense dense_inputs(Call *call, const Attributes *attributes) {
    Dense layer = {.activation = attributes->activation};
    layer.x = input(call);
    layer.kernel = input(call);
    layer.bias = input(call);
    layer.scale = input(call);
    layer.offset = input(call);
    layer.picks = picks_input(call, layer.x.rows, layer.bias);
    long n = layer.kernel.columns, normalised = layer.scale.columns ? n : 0;
    require(call, layer.x.columns == layer.kernel.rows, "The input's last axis does not fit the kernel.");
    bool one_bias = layer.x.rows && !layer.picks;
    require(call, has_shape(layer.bias, one_bias ? 1 : layer.bias.rows, n),
            "The bias does not fit the kernel.");
    require(call, has_shape(layer.scale, 1, normalised) && has_shape(layer.offset, 1, normalised),
            "The layer norm does not fit the kernel.");
    return layer;
}

static void dense(Call *call, const void *attributes) {
    Dense layer = dense_inputs(call, attributes);
    long normalised_rows = layer.scale.columns ? layer.x.rows : 0;
    layer.y = output_like(call, 0, layer.kernel.columns);
    layer.standardised = matrix_output(call, normalised_rows, layer.kernel.columns);
    layer.inverse_std = matrix_output(call, normalised_rows, 1);
    if (ok(call)) kernels->dense_forward(&layer, &call->scratch);
}

static void dense_gradient(Call *call, const void *given) {
    const Attributes *attributes = given;
    Dense layer = dense_inputs(call, attributes);
    layer.y = input(call);
    layer.standardised = input(call);
    layer.inverse_std = input(call);
    DenseGradients d = {.y = input(call)};
    long rows = layer.x.rows, n = layer.kernel.columns, normalised_rows = layer.scale.columns ? rows : 0;
    require(call,
            has_shape(layer.y, rows, n) && has_shape(d.y, rows, n) &&
                has_shape(layer.standardised, normalised_rows, n) &&
                has_shape(layer.inverse_std, normalised_rows, 1),
            "The forward pass's results do not fit its inputs.");
    d.x = attributes->input_gradient ? output_like(call, 0, layer.x.columns) : matrix_output(call, 0, 0);
    d.kernel = attributes->kernel_gradient ? output_like(call, 1, n) : matrix_output(call, 0, 0);
    d.bias = output_like(call, 2, n);
    d.scale = output_like(call, 3, layer.scale.columns);
    d.offset = output_like(call, 4, layer.offset.columns);
    if (ok(call)) kernels->dense_backward(&layer, &d, &call->scratch);
}

static bool sizes_fit(const GRU *gru) {
    long total = 0, before = gru->start.rows;
    for (long t = 0; t < gru->steps; t++) {
        if (gru->sizes[t] < 0 || gru->sizes[t] > before) return false;
        before = gru->sizes[t];
        total += gru->sizes[t];
    }
    return total == gru->x.rows;
}

static GRU gru_inputs(Call *call) {
    GRU gru = {.x = input(call)};
    gru.start = input(call);
    Matrix sizes = input(call);
    gru.sizes = (const int32_t *)sizes.data;
    gru.steps = size_of(sizes);
    gru.w_ru = input(call);
    gru.w_c = input(call);
    gru.b_ru = input(call);
    gru.b_c = input(call);
    long n = gru.start.columns, depth = gru.x.columns + n;
    require(call,
            has_shape(gru.w_ru, depth, 2 * n) && has_shape(gru.w_c, depth, n) &&
                has_shape(gru.b_ru, 1, 2 * n) && has_shape(gru.b_c, 1, n),
            "The GRU's weights do not fit its input and its state.");
    require(call, sizes_fit(&gru),
            "The sizes must add up to the rows, never grow, and have a start state each.");
    return gru;
}

static void gru(Call *call, const void *given) {
    const Attributes *attributes = given;
    GRU gru = gru_inputs(call);
    gru.states = output_like(call, 0, gru.start.columns);
    gru.gates = matrix_output(call, attributes->training ? gru.x.rows : 0, 3 * gru.start.columns);
    if (ok(call)) kernels->gru_forward(&gru, &call->scratch);
}

static void gru_gradient(Call *call, const void *attributes) {
    (void)attributes;
    GRU gru = gru_inputs(call);
    gru.states = input(call);
    gru.gates = input(call);
    GRUGradients d = {.states = input(call)};
    long rows = gru.x.rows, n = gru.start.columns;
    require(call,
            has_shape(gru.states, rows, n) && has_shape(d.states, rows, n) &&
                has_shape(gru.gates, rows, 3 * n),
            "The forward pass's results do not fit its inputs.");
    d.x = output_like(call, 0, gru.x.columns);
    d.start = output_like(call, 1, n);
    d.w_ru = output_like(call, 3, 2 * n);
    d.w_c = output_like(call, 4, n);
    d.b_ru = output_like(call, 5, 2 * n);
    d.b_c = output_like(call, 6, n);
    if (ok(call)) kernels->gru_backward(&gru, &d, &call->scratch);
}

static void discounted_sum(Call *call, const void *attributes) {
    (void)attributes;
    Matrix terms = input(call);
    Matrix factors = input(call);
    require(call, has_shape(factors, terms.rows, terms.columns), "The factors do not fit the terms.");
    require(call, ok(call) && TF_NumDims(call->inputs[0]) >= 2, "The terms need an axis of time.");
    Matrix sums = output_like(call, 0, terms.columns);
    if (!ok(call) || !terms.rows || !terms.columns) return;
    long steps = TF_Dim(call->inputs[0], 1), rows = TF_Dim(call->inputs[0], 0) * steps;
    long columns = size_of(terms) / rows;
    kernels->discounted_sum(matrix(terms.data, rows, columns), matrix(factors.data, rows, columns), steps,
                            matrix(sums.data, rows, columns));
}

static void standardise(Call *call, const void *attributes) {
    (void)attributes;
    Standardise s = {.x = input(call)};
    s.mean = input(call);
    s.factor = input(call);
    s.bound = input(call);
    s.picks = picks_input(call, s.x.rows, s.mean);
    long k = s.mean.rows, n = s.x.columns;
    require(call, has_shape(s.mean, k, n) && has_shape(s.factor, k, n) && has_shape(s.bound, k, n),
            "The tables do not fit the rows.");
    require(call, s.picks || !s.x.rows, "Each row must pick one row of the table.");
    s.y = output_like(call, 0, n);
    if (ok(call)) kernels->standardise(&s);
}

static void moments(Call *call, const void *attributes) {
    (void)attributes;
    Moments m = {.x = input(call)};
    m.weight = input(call);
    int64_t n = m.x.columns;
    require(call, has_shape(m.weight, m.x.rows, 1) || has_shape(m.weight, m.x.rows, n),
            "The weights do not fit the rows.");
    m.count = output(call, &n, 1);
    m.mean = output(call, &n, 1);
    m.deviation = output(call, &n, 1);
    if (ok(call)) kernels->moments(&m);
}

static Categorical categorical_inputs(Call *call) {
    Matrix logits = input(call), legal = input(call), actions = input(call);
    require(call,
            logits.columns && has_shape(legal, logits.rows, logits.columns) &&
                size_of(actions) == logits.rows,
            "Each row needs logits, as many flags for what is legal, and one action.");
    return (Categorical){
        .logits = logits, .legal = (const bool *)legal.data, .actions = (const int32_t *)actions.data};
}

static void categorical(Call *call, const void *attributes) {
    (void)attributes;
    Categorical c = categorical_inputs(call);
    c.log_prob = output_by_row(call, 0);
    c.entropy = output_by_row(call, 0);
    if (ok(call)) kernels->categorical_forward(&c, &call->scratch);
}

static void categorical_gradient(Call *call, const void *attributes) {
    (void)attributes;
    Categorical c = categorical_inputs(call), d = {.log_prob = input(call)};
    d.entropy = input(call);
    require(call, size_of(d.log_prob) == c.logits.rows && size_of(d.entropy) == c.logits.rows,
            "The gradients do not fit the rows.");
    d.logits = output_like(call, 0, c.logits.columns);
    if (ok(call)) kernels->categorical_backward(&c, &d, &call->scratch);
}

static void presence(Call *call, const void *attributes) {
    (void)attributes;
    Matrix entities = input(call), present = output_by_row(call, 0);
    if (ok(call)) kernels->presence(entities, present.data);
}

static Pool pool_inputs(Call *call) {
    Pool pool = {.x = input(call)};
    pool.present = input(call);
    pool.queries = input(call);
    require(call, has_shape(pool.x, size_of(pool.present), pool.queries.columns),
            "Each entity needs a flag for its presence, and the width of a query.");
    return pool;
}

static void pool(Call *call, const void *attributes) {
    (void)attributes;
    Pool pool = pool_inputs(call);
    pool.means = output_like(call, 1, size_of(pool.queries));
    pool.weights = output_like(call, 1, pool.queries.rows * pool.present.columns);
    if (ok(call)) kernels->pool_forward(&pool, &call->scratch);
}

static void pool_gradient(Call *call, const void *attributes) {
    (void)attributes;
    Pool pool = pool_inputs(call);
    pool.weights = input(call);
    Pool d = {.means = input(call)};
    d.weights = input(call);
    long lists = pool.present.rows, weights = pool.queries.rows * pool.present.columns;
    require(call,
            has_shape(pool.weights, lists, weights) && has_shape(d.weights, lists, weights) &&
                has_shape(d.means, lists, size_of(pool.queries)),
            "The forward pass's results do not fit its inputs.");
    d.x = output_like(call, 0, pool.x.columns);
    d.queries = output_like(call, 2, pool.x.columns);
    if (ok(call)) kernels->pool_backward(&pool, &d, &call->scratch);
}

static void adam(Call *call, const void *given) {
    const Attributes *attributes = given;
    Adam adam = {.beta1 = attributes->beta1, .beta2 = attributes->beta2};
    adam.epsilon = attributes->epsilon;
    adam.clip = attributes->clip;
    adam.rate = scalar_input(call);
    adam.tau = scalar_input(call);

    int count = attributes->weights;
    require(call, !attributes->targets || attributes->targets == count,
            "All weights have a target, or none has.");
    Weight weights[count];
    for (int i = 0; i < count; i++) {
        Matrix gradient = input(call);
        weights[i] = (Weight){.size = size_of(gradient), .gradient = gradient.data};
    }
    for (int i = 0; i < count; i++) weights[i].value = variable_input(call, weights[i].size);
    for (int i = 0; i < count; i++) weights[i].momentum = variable_input(call, weights[i].size);
    for (int i = 0; i < count; i++) weights[i].square = variable_input(call, weights[i].size);
    if (attributes->targets && adam.tau)
        for (int i = 0; i < count; i++) weights[i].target = variable_input(call, weights[i].size);

    Matrix squares = output(call, (int64_t[]){count}, 1);
    if (ok(call)) kernels->adam_step(&adam, weights, count, squares.data);
}

typedef struct {
    const char *name;
    void (*compute)(void *attributes, TF_OpKernelContext *);
    const char *inputs[12], *outputs[8], *attributes[8];
} Op;

#define COMPUTE(body) \
    static void compute_##body(void *attributes, TF_OpKernelContext *context) { \
        run(context, body, attributes); \
    }
COMPUTE(dense)
COMPUTE(dense_gradient)
COMPUTE(gru)
COMPUTE(gru_gradient)
COMPUTE(discounted_sum)
COMPUTE(standardise)
COMPUTE(moments)
COMPUTE(categorical)
COMPUTE(categorical_gradient)
COMPUTE(presence)
COMPUTE(pool)
COMPUTE(pool_gradient)
COMPUTE(adam)

#define DENSE_INPUTS \
    "x: float", "kernel: float", "bias: float", "scale: float", "offset: float", "picks: int32"
#define CATEGORICAL_INPUTS "logits: float", "legal: bool", "actions: int32"
#define POOL_INPUTS "x: float", "present: float", "queries: float"
#define DENSE_OUTPUTS "y: float", "standardised: float", "inverse_std: float"
#define GRU_INPUTS \
    "x: float", "start: float", "sizes: int32", "w_ru: float", "w_c: float", "b_ru: float", "b_c: float"
#define GRU_OUTPUTS "states: float", "gates: float"

static const Op OPS[] = {
    {"MarlDense", compute_dense, {DENSE_INPUTS}, {DENSE_OUTPUTS}, {"activation: int"}},
    {"MarlDenseGradient",
     compute_dense_gradient,
     {DENSE_INPUTS, DENSE_OUTPUTS, "d_y: float"},
     {"d_x: float", "d_kernel: float", "d_bias: float", "d_scale: float", "d_offset: float"},
     {"activation: int", "input_gradient: bool", "kernel_gradient: bool"}},
    {"MarlGru", compute_gru, {GRU_INPUTS}, {GRU_OUTPUTS}, {"training: bool"}},
    {"MarlGruGradient",
     compute_gru_gradient,
     {GRU_INPUTS, GRU_OUTPUTS, "d_states: float"},
     {"d_x: float", "d_start: float", "d_w_ru: float", "d_w_c: float", "d_b_ru: float", "d_b_c: float"},
     {NULL}},
    {"MarlDiscountedSum",
     compute_discounted_sum,
     {"terms: float", "factors: float"},
     {"sums: float"},
     {NULL}},
    {"MarlStandardise",
     compute_standardise,
     {"x: float", "mean: float", "factor: float", "bound: float", "picks: int32"},
     {"y: float"},
     {NULL}},
    {"MarlMoments",
     compute_moments,
     {"x: float", "weight: float"},
     {"count: float", "mean: float", "deviation: float"},
     {NULL}},
    {"MarlCategorical",
     compute_categorical,
     {CATEGORICAL_INPUTS},
     {"log_prob: float", "entropy: float"},
     {NULL}},
    {"MarlCategoricalGradient",
     compute_categorical_gradient,
     {CATEGORICAL_INPUTS, "d_log_prob: float", "d_entropy: float"},
     {"d_logits: float"},
     {NULL}},
    {"MarlPresence", compute_presence, {"entities: float"}, {"present: float"}, {NULL}},
    {"MarlPool", compute_pool, {POOL_INPUTS}, {"means: float", "weights: float"}, {NULL}},
    {"MarlPoolGradient",
     compute_pool_gradient,
     {POOL_INPUTS, "weights: float", "d_means: float", "d_weights: float"},
     {"d_x: float", "d_queries: float"},
     {NULL}},
    {"MarlAdam",
     compute_adam,
     {"rate: float", "tau: float", "gradient: weights * float", "value: weights * resource",
      "momentum: weights * resource", "square: weights * resource", "target: targets * resource"},
     {"squares: float"},
     {"weights: int >= 1", "targets: int >= 0", "beta1: float", "beta2: float", "epsilon: float",
      "clip: float"}},
};

static void *read_attributes(TF_OpKernelConstruction *op) {
    Attributes *attributes = calloc(1, sizeof *attributes);
    if (!attributes) abort();
    TF_Status *status = TF_NewStatus();
#define READ(Type, name) \
    if (TF_OpKernelConstruction_HasAttr(op, #name, status)) \
    TF_OpKernelConstruction_GetAttr##Type(op, #name, &attributes->name, status)
    READ(Int32, activation);
    READ(Int32, weights);
    READ(Int32, targets);
    READ(Bool, training);
    READ(Bool, input_gradient);
    READ(Bool, kernel_gradient);
    READ(Float, beta1);
    READ(Float, beta2);
    READ(Float, epsilon);
    READ(Float, clip);
    TF_DeleteStatus(status);
    return attributes;
}

/* Runs when the library is loaded. The outputs' shapes are left for the Python wrappers to state. */
__attribute__((constructor)) static void register_ops(void) {
    TF_Status *status = TF_NewStatus();
    for (const Op *op = OPS; op < OPS + sizeof OPS / sizeof *OPS; op++) {
        TF_OpDefinitionBuilder *definition = TF_NewOpDefinitionBuilder(op->name);
        for (int i = 0; op->inputs[i]; i++) TF_OpDefinitionBuilderAddInput(definition, op->inputs[i]);
        for (int i = 0; op->outputs[i]; i++) TF_OpDefinitionBuilderAddOutput(definition, op->outputs[i]);
        for (int i = 0; op->attributes[i]; i++) TF_OpDefinitionBuilderAddAttr(definition, op->attributes[i]);
        TF_OpDefinitionBuilderSetShapeInferenceFunction(definition, TF_ShapeInferenceContextSetUnknownShape);
        TF_RegisterOpDefinition(definition, status);
        TF_KernelBuilder *kernel = TF_NewKernelBuilder(op->name, "CPU", read_attributes, op->compute, free);
        TF_RegisterKernelBuilder(op->name, kernel, status);
    }
    TF_DeleteStatus(status);
}
