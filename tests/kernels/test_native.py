"""The native kernels against their plain forms in double precision, in every form that this CPU runs."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from marl.kernels import entities
from marl.kernels.backend import Backend, Native
from marl.kernels.categorical import log_prob_and_entropy
from marl.kernels.gru import GRUWeights, gru_step
from marl.kernels.native import library, ops

generated = settings(max_examples=20, derandomize=True, deadline=None, database=None)
widths = st.integers(1, 70)


@pytest.fixture(scope="module", params=["portable", "avx2", "avx512"], autouse=True)
def form(request):
    loaded = library.load()
    before = loaded.form
    if not loaded.use_form(request.param):
        pytest.skip(f"This processor has no {request.param}.")
    yield
    loaded.use_form(before)


def normal(rng, *shape, scale=1.0):
    return (scale * rng.normal(size=shape)).astype(np.float32)


def close(actual, expected):
    """To 1e-5, of the largest value where that is above 1."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max(initial=1))


def agree(native, plain, arrays):
    """Compare two functions' values, and their gradients with respect to every array."""
    results = []
    for function, dtype in ((native, tf.float32), (plain, tf.float64)):
        inputs = [tf.constant(array, dtype) for array in arrays]
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = function(*inputs)
        d_y = tf.constant(normal(np.random.default_rng(1), *y.shape), dtype)
        results.append([y, *tape.gradient(y, inputs, d_y, unconnected_gradients="zero")])
    for actual, expected in zip(*results, strict=True):
        close(actual.numpy(), tf.convert_to_tensor(expected).numpy())


def plain_dense(activation, x, kernel, bias, *norm):
    y = x @ kernel + bias
    if norm:
        mean, variance = tf.nn.moments(y, -1, keepdims=True)
        y = (y - mean) * tf.math.rsqrt(variance + 1e-5) * norm[0] + norm[1]
    return y if activation == "linear" else getattr(tf.nn, activation)(y)


def plain_gru(sizes, x, h, *weights):
    states = []
    for x_t in tf.split(x, sizes):
        h = gru_step(x_t, h[: len(x_t)], GRUWeights(*weights))
        states.append(h)
    return tf.concat(states, 0)


def gru_weights(rng, inputs, units):
    depth = inputs + units
    kernels = [normal(rng, depth, n, scale=depth**-0.5) for n in (2 * units, units)]
    return [*kernels, normal(rng, 2 * units), normal(rng, units)]


@generated
@given(st.integers(0, 210), widths, widths, st.sampled_from(ops.ACTIVATIONS), st.booleans())
@example(100, 300, 270, "tanh", True)  # more than one block of every kind
@example(7, 0, 3, "elu", False)
def test_dense_has_the_plain_values_and_gradients(rows, inputs, outputs, activation, normalised):
    rng = np.random.default_rng(rows)
    arrays = [normal(rng, rows, inputs), normal(rng, inputs, outputs) / (inputs + 1) ** 0.5]
    arrays.append(normal(rng, outputs))
    if normalised and outputs > 3:  # a few numbers can be nearly equal, which magnifies rounding
        arrays += [normal(rng, outputs), normal(rng, outputs)]
    linear = plain_dense("linear", *(tf.constant(array, tf.float64) for array in arrays))
    assume(activation != "relu" or np.abs(linear).min(initial=1) > 1e-6)  # rounding could cross the kink
    agree(
        lambda x, kernel, bias, *norm: ops.dense(x, kernel, bias, activation, norm or None),
        lambda *tensors: plain_dense(activation, *tensors),
        arrays,
    )


@generated
@given(st.integers(1, 300), widths, widths, st.floats(0, 1), st.booleans())
def test_rows_pick_their_biases_and_those_without_a_gradient_are_skipped(
    rows, inputs, outputs, alive, normalised
):
    rng = np.random.default_rng(rows)
    picks, kept = rng.integers(4, size=rows, dtype=np.int32), rng.random((rows, 1)) < alive
    arrays = [normal(rng, rows, inputs), normal(rng, inputs, outputs) / inputs**0.5, normal(rng, 4, outputs)]
    if normalised and outputs > 3:
        arrays += [normal(rng, outputs), normal(rng, outputs)]
    agree(
        lambda x, kernel, table, *norm: ops.dense(x, kernel, table, "tanh", norm or None, picks) * kept,
        lambda x, kernel, table, *norm: plain_dense("tanh", x, kernel, tf.gather(table, picks), *norm) * kept,
        arrays,
    )


@generated
@given(st.integers(0, 70), widths)
def test_standardising_has_the_plain_values_and_gradients(rows, columns):
    rng = np.random.default_rng(rows)
    mean, factor = normal(rng, 3, columns), normal(rng, 3, columns)
    bound, picks = (
        np.float32(rng.choice([0.5, np.inf], (3, columns))),
        rng.integers(3, size=rows, dtype=np.int32),
    )
    agree(
        lambda x: ops.standardise(x, mean, factor, bound, picks),
        lambda x: Backend().standardise(x, *np.float64([mean, factor, bound]), picks),
        [normal(rng, rows, columns)],
    )


@generated
@given(st.integers(0, 400), widths, st.booleans(), st.floats(0, 1))
@example(20_000, 3, False, 0.5)
def test_the_moments_are_the_plain_ones(rows, columns, by_column, present):
    rng = np.random.default_rng(rows)
    x = normal(rng, rows, columns) + np.float32(10)
    weight = np.float32(rng.random((rows, columns if by_column else 1)) < present)
    x *= weight  # as for an agent that is dead
    for actual, expected in zip(ops.moments(x, weight), Backend().moments(x, weight), strict=True):
        close(actual.numpy(), expected.numpy())


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_moments_hold_in_any_units(unit):
    x = np.float32([[1], [2], [6]]) * np.float32(unit)
    _, mean, variance = ops.moments(x, np.ones((3, 1), np.float32))
    np.testing.assert_allclose([mean[0] / unit, variance[0] / unit**2], [3, 14 / 3], rtol=1e-6)


def test_a_constant_column_has_no_variance_at_all():
    weight = np.float32(np.arange(1000) % 3 > 0)[:, None]
    count, mean, variance = ops.moments(np.float32(1234.567) * weight, weight)
    assert (count, mean, variance) == (666, np.float32(1234.567), 0)


@generated
@given(st.integers(0, 40), st.integers(1, 40), st.sampled_from([1.0, 30.0]))
def test_a_categorical_has_the_plain_values_and_gradients(rows, choices, scale):
    rng = np.random.default_rng(rows)
    legal, actions = (
        rng.random((rows, 2, choices)) < 0.6,
        rng.integers(choices, size=(rows, 2), dtype=np.int32),
    )
    np.put_along_axis(legal, actions[..., None], True, -1)
    legal[:1] = False  # padding

    def plain(logits):
        log_p = tf.nn.log_softmax(tf.where(legal, logits, tf.constant(-1e30, tf.float64)))
        return tf.stack([tf.gather(log_p, actions, batch_dims=2), -tf.reduce_sum(tf.exp(log_p) * log_p, -1)])

    agree(
        lambda logits: tf.stack(ops.categorical(logits, legal, actions)),
        plain,
        [normal(rng, *legal.shape, scale=scale)],
    )


def test_a_categorical_has_a_second_gradient():
    logits, legal, actions = tf.constant([[0.5, -1, 2]]), [[True, False, True]], [2]

    def second_gradient(categorical):
        with tf.GradientTape() as outer:
            outer.watch(logits)
            with tf.GradientTape() as inner:
                inner.watch(logits)
                total = tf.add_n(categorical(logits, legal, actions))
            penalty = tf.square(inner.gradient(total, logits))
        return outer.gradient(penalty, logits).numpy()

    close(second_gradient(ops.categorical), second_gradient(log_prob_and_entropy))


@generated
@given(st.integers(0, 9), st.integers(1, 20), widths, st.integers(1, 18), st.floats(0, 1))
def test_pooling_has_the_plain_values_and_gradients(lists, size, width, heads, share):
    rng = np.random.default_rng(size)
    present = np.float32(rng.random((lists, 2, size)) < share)

    def means_and_weights(pool, x, kernel):
        means, weights = pool(x, tf.cast(present, x.dtype), kernel)
        return tf.concat([means, tf.reshape(weights, [lists, 2, heads * size])], -1)

    agree(
        lambda *tensors: means_and_weights(ops.pool, *tensors),
        lambda *tensors: means_and_weights(entities.pool, *tensors),
        [normal(rng, lists, 2, size, width), normal(rng, width, heads, scale=width**-0.5)],
    )


@pytest.mark.parametrize("pool", [ops.pool, entities.pool])
def test_pooling_by_hand(pool):
    x = tf.constant([[[0.0, 4], [9, 9], [np.log(3), 8]]] * 2, tf.float32)
    means, weights = pool(x, tf.constant([[1.0, 0, 1], [0, 0, 0]]), tf.constant([[1.0, 0], [0, 0]]))
    close(weights.numpy(), np.array([[[0.25, 0, 0.75], [0.5, 0, 0.5]], np.zeros((2, 3))]))
    close(means.numpy(), np.array([[0.75 * np.log(3), 7, 0.5 * np.log(3), 6], [0, 0, 0, 0]]))


def test_pooling_has_a_second_gradient():
    rng = np.random.default_rng(0)
    inputs = [tf.constant(normal(rng, 2, 3, 5)), tf.constant(normal(rng, 5, 2))]
    present = tf.constant([[1.0, 0, 1], [1, 1, 1]])

    def second_gradients(pool):
        with tf.GradientTape() as outer:
            outer.watch(inputs)
            with tf.GradientTape() as inner:
                inner.watch(inputs)
                squares = [tf.square(y) for y in pool(inputs[0], present, inputs[1])]
            penalties = [tf.square(gradient) for gradient in inner.gradient(squares, inputs)]
        return outer.gradient(penalties, inputs)

    for actual, expected in zip(second_gradients(ops.pool), second_gradients(entities.pool), strict=True):
        close(actual.numpy(), expected.numpy())


@pytest.mark.parametrize("features", [1, 13, 32, 37])
def test_an_entity_is_there_if_any_one_feature_is_not_zero(features):
    x = np.float32([*np.eye(features) * -1e-30, np.zeros(features), -np.zeros(features)])
    np.testing.assert_array_equal(ops.presence(x[None]), [[1] * features + [0, 0]])


@generated
@given(st.integers(0, 30), st.integers(1, 9), widths, widths)
def test_each_list_of_entities_takes_its_own_bias(lists, size, features, units):
    rng = np.random.default_rng(lists)
    kernel = normal(rng, features, units, scale=features**-0.5)
    agree(
        lambda *tensors: Native().dense_by_list(*tensors, keras.activations.tanh),
        lambda *tensors: Backend().dense_by_list(*tensors, tf.tanh),
        [normal(rng, lists, 2, size, features), kernel, normal(rng, lists, 2, units)],
    )


@pytest.mark.parametrize("activation", ops.ACTIVATIONS)
def test_an_activation_is_right_over_its_whole_range_and_keeps_nan(activation):
    x = np.float32([*np.linspace(-20, 20, 4001), -1e30, -100, 100, 1e30, np.nan])[:, None]
    y = ops.dense(x, np.ones((1, 1), np.float32), np.zeros(1, np.float32), activation).numpy()
    expected = plain_dense(activation, tf.constant(x[:-1], tf.float64), np.ones((1, 1)), 0.0)
    np.testing.assert_allclose(y[:-1], expected, rtol=0, atol=3e-7)
    assert np.isnan(y[-1])


def test_dense_takes_any_leading_axes_and_a_row_does_not_depend_on_its_batch():
    rng = np.random.default_rng(0)
    x, kernel, bias = normal(rng, 5, 11, 21), normal(rng, 21, 37), normal(rng, 37)
    whole = ops.dense(x, kernel, bias, "tanh").numpy()
    assert whole.shape == (5, 11, 37)
    np.testing.assert_array_equal(whole[3, 4], ops.dense(x[3, 4], kernel, bias, "tanh"))
    np.testing.assert_array_equal(whole[2], ops.dense(x[2], kernel, bias, "tanh"))


def test_a_traced_gradient_has_shapes_and_skips_an_input_that_is_not_watched():
    kernel, bias = tf.Variable(tf.ones((3, 2))), tf.Variable(tf.zeros(2))

    @tf.function(input_signature=[tf.TensorSpec([None, 3])], autograph=False)
    def gradient(x):
        with tf.GradientTape() as tape:
            y = ops.dense(x, kernel, bias)
        assert y.shape.as_list() == [None, 2]
        return tape.gradient(y, kernel)

    graph = gradient.get_concrete_function().graph
    (backward,) = [op for op in graph.get_operations() if op.type == "MarlDenseGradient"]
    assert not backward.get_attr("input_gradient")
    assert graph.outputs[0].shape == (3, 2)
    np.testing.assert_array_equal(gradient([[1.0, 2, 3], [4, 5, 6]]), [[5, 5], [7, 7], [9, 9]])


@generated
@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), widths, widths, st.booleans())
@example([130, 100, 3], 20, 140, True)
@example([2] * 30, 5, 16, True)
def test_the_gru_has_the_plain_values_and_gradients(sizes, inputs, units, training):
    sizes, rng = sorted(sizes, reverse=True), np.random.default_rng(units)
    agree(
        lambda x, h, *weights: ops.gru(x, h, sizes, GRUWeights(*weights), training),
        lambda *tensors: plain_gru(sizes, *tensors),
        [normal(rng, sum(sizes), inputs), normal(rng, sizes[0], units), *gru_weights(rng, inputs, units)],
    )


@generated
@given(st.lists(st.integers(1, 60), min_size=1, max_size=5), widths, widths, st.floats(0, 1))
@example([130, 130, 100], 20, 40, 0.4)
@example([5, 5], 3, 4, 0.0)
def test_the_gru_skips_a_row_only_if_no_later_step_gives_it_a_gradient(sizes, inputs, units, alive):
    sizes, rng = sorted(sizes, reverse=True), np.random.default_rng(units)
    kept = rng.random((sum(sizes), 1)) < alive
    agree(
        lambda x, h, *weights: ops.gru(x, h, sizes, GRUWeights(*weights), training=True) * kept,
        lambda *tensors: plain_gru(sizes, *tensors) * kept,
        [normal(rng, sum(sizes), inputs), normal(rng, sizes[0], units), *gru_weights(rng, inputs, units)],
    )


def test_single_steps_of_the_gru_give_the_digits_of_the_sequence():
    rng = np.random.default_rng(0)
    x, h, weights = normal(rng, 4, 7, 9), normal(rng, 7, 20), GRUWeights(*gru_weights(rng, 9, 20))
    states = ops.gru(x, h, [7] * 4, weights, training=True)
    for t in range(4):
        h = ops.gru(x[t], h, [7], weights, training=False)
        np.testing.assert_array_equal(h, states[t])


@generated
@given(st.integers(0, 5), st.integers(0, 30), st.lists(st.integers(1, 4), max_size=2))
def test_the_discounted_sum_is_that_of_a_loop(rows, steps, rest):
    rng = np.random.default_rng(steps)
    terms = normal(rng, rows, steps, *rest)
    factors = rng.random((rows, steps, *[1] * len(rest)), np.float32)
    expected = terms.astype(np.float64)
    for t in reversed(range(steps - 1)):
        expected[:, t] += factors[:, t] * expected[:, t + 1]
    close(ops.discounted_sum(terms, factors).numpy(), expected)


@generated
@given(
    st.lists(st.lists(st.integers(1, 40), max_size=2), min_size=1, max_size=3),
    st.sampled_from([0.0, 0.5, 1e6]),
    st.sampled_from([0.0, 0.1, 1.0]),
)
def test_adam_clips_descends_and_moves_the_target(shapes, clip, tau):
    rng = np.random.default_rng(len(shapes))
    gradients, *state = ([np.array(rng.normal(size=s), np.float32) for s in shapes] for _ in range(5))
    state[2] = [np.square(square) for square in state[2]]
    variables = [[tf.Variable(array) for array in group] for group in state]
    rule = {"rate": 0.01, "beta1": 0.9, "beta2": 0.99, "epsilon": 1e-3}

    squares = ops.adam(gradients, *variables[:3], **rule, clip=clip, targets=variables[3], tau=tau)

    expected_norm = np.sqrt(sum(np.square(g, dtype=np.float64).sum() for g in gradients))
    close(squares.numpy(), np.array([np.square(g, dtype=np.float64).sum() for g in gradients]))
    for i, gradient in enumerate(gradients):
        value, momentum, square, target = (group[i].astype(np.float64) for group in state)
        gradient = gradient * min(1, clip / expected_norm if clip else 1)
        momentum = 0.9 * momentum + 0.1 * gradient
        square = 0.99 * square + 0.01 * gradient**2
        value = value - 0.01 * momentum / (np.sqrt(square) + 1e-3)
        for group, expected in zip(
            variables, (value, momentum, square, target + tau * (value - target)), strict=True
        ):
            close(group[i].numpy(), expected)


def test_adam_leaves_a_tensor_alone_that_was_read_from_a_variable():
    value, momentum, square = (tf.Variable(tf.ones(5)) for _ in range(3))
    read = tf.convert_to_tensor(value)
    ops.adam([tf.ones(5)], [value], [momentum], [square], rate=0.5, beta1=0.9, beta2=0.9, epsilon=0.0)
    np.testing.assert_array_equal(read, [1.0] * 5)
    np.testing.assert_array_equal(value, [0.5] * 5)


def ones(*shape):
    return tf.ones(shape)


def one_unit():
    return GRUWeights(ones(2, 2), ones(2, 1), ones(2), ones(1))


def adam_on(variable):
    rule = {"rate": 1.0, "beta1": 0.9, "beta2": 0.9, "epsilon": 0.1}
    return ops.adam([ones(3)], [variable], [variable], [variable], **rule)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.dense(ones(2, 3), ones(4, 5), ones(5)), "last axis"),
        (lambda: ops.dense(ones(2, 4), ones(4, 5), ones(6)), "bias"),
        (lambda: ops.dense(ones(2, 4), ones(4, 5), ones(5), norm=(ones(5), ones(4))), "layer norm"),
        (lambda: ops.dense(ones(), ones(1, 5), ones(5)), "scalar"),
        (lambda: ops.dense(ones(2, 4), ones(4, 5), ones(3, 5)), "bias"),
        (lambda: ops.dense(ones(2, 4), ones(4, 5), ones(3, 5), picks=[0, 3]), "pick one row"),
        (lambda: ops.pool(ones(2, 3, 4), ones(2, 2), ones(4, 1)), "flag for its presence"),
        (lambda: ops.pool(ones(2, 3, 4), ones(2, 3), ones(5, 1)), "width of a query"),
        (lambda: ops.standardise(ones(2, 4), ones(1, 4), ones(1, 4), ones(1, 3), [0, 0]), "tables"),
        (lambda: ops.standardise(ones(2, 4), *[ones(1, 4)] * 3, [0]), "pick one row"),
        (lambda: ops.moments(ones(2, 4), ones(2, 3)), "weights"),
        (lambda: ops.categorical(ones(2, 4), ones(2, 4) > 0, [0]), "one action"),
        (lambda: ops.gru(ones(3, 2), ones(3, 1), [3], one_unit(), True), "weights"),
        (lambda: ops.gru(ones(3, 1), ones(2, 1), [1, 2], one_unit(), True), "never grow"),
        (lambda: ops.gru(ones(3, 1), ones(2, 1), [2, 2], one_unit(), True), "add up"),
        (lambda: ops.gru(ones(3, 1), ones(2, 1), [3], one_unit(), True), "start state"),
        (lambda: ops.discounted_sum(ones(3), ones(3)), "axis of time"),
        (lambda: adam_on(tf.Variable(ones(2))), "gradient's size"),
        (lambda: adam_on(tf.Variable(tf.ones(3, tf.float16))), "float32"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(call, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call()
