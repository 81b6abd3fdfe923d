import numpy as np
import pytest
import tensorflow as tf

from marl.kernels.backend import Fused
from marl.kernels.gru import GRUWeights, gru_step
from marl.kernels.packing import Packing
from marl.networks.cores import GRUCell, LSTMCell
from marl.networks.layers import LayerNorm
from marl.networks.weights import named_variables


def normal(rng, *shape):
    return tf.constant(rng.normal(size=shape), tf.float32)


def test_a_gru_step_matches_its_formula():
    rng = np.random.default_rng(0)
    x, h, *weights = (normal(rng, *s) for s in [(2, 3), (2, 4), (7, 8), (7, 4), (8,), (4,)])
    w_ru, w_c, b_ru, b_c = map(np.asarray, weights)
    r, u = np.split(1 / (1 + np.exp(-(np.hstack([x, h]) @ w_ru + b_ru))), 2, axis=1)
    wanted = u * h + (1 - u) * np.tanh(np.hstack([x, r * h]) @ w_c + b_c)
    np.testing.assert_allclose(gru_step(x, h, GRUWeights(*weights)), wanted, atol=1e-5)


@pytest.mark.parametrize("kind", [GRUCell, LSTMCell])
@pytest.mark.parametrize("lengths", [[1], [4, 4], [2, 7, 1, 7, 3]])
def test_fused_and_plain_forms_have_equal_values_and_gradients(kind, lengths):
    rng, core, steps = np.random.default_rng(0), kind(3, 5), max(lengths) + 2
    variables = list(named_variables(core).values())
    for variable in variables:
        variable.assign(0.5 * normal(rng, *variable.shape))
    x, start = normal(rng, len(lengths), steps, 2, 3), normal(rng, len(lengths), 2, core.state_size)
    cost = (
        normal(rng, len(lengths), steps, 2, 5)
        * (np.arange(steps) < np.array(lengths)[:, None])[..., None, None]
    )

    def run(tight, training=True):
        packing = Packing(tf.constant(lengths), tf.constant(steps), tight)
        with tf.GradientTape() as tape, Fused().active():
            tape.watch(x)
            outputs = cost * packing.unpack(
                core.unroll(packing.pack(x), packing.first(start), packing, training)
            )
        return [outputs, *(tape.gradient(outputs, [x, *variables]) if training else [])]

    plain = run(False)
    for fused in (run(True), tf.function(lambda: run(True), autograph=False)(), run(True, training=False)):
        for found, wanted in zip(fused, plain, strict=False):
            np.testing.assert_allclose(tf.convert_to_tensor(found), wanted, atol=2e-5)


def test_a_tight_packing_holds_real_steps_only():
    packing = Packing(tf.constant([1, 3, 2]), tf.constant(4), tight=True)
    packed = packing.pack(tf.reshape(tf.range(12.0), [3, 4]))
    assert packed.numpy().tolist() == [4, 8, 0, 5, 9, 6]
    assert packing.sizes.numpy().tolist() == [3, 2, 1]
    assert packing.unpack(packed).numpy().tolist() == [[0, 0, 0, 0], [4, 5, 6, 0], [8, 9, 0, 0]]


def test_layer_norm_matches_keras_in_values_and_gradients():
    rng = np.random.default_rng(0)
    x, cost, results = normal(rng, 4, 6), normal(rng, 4, 6), []
    for layer in (LayerNorm(6), tf.keras.layers.LayerNormalization(epsilon=1e-5)):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x) * cost
        results.append([y, tape.gradient(y, x)])
    np.testing.assert_allclose(*results, atol=1e-5)
