import keras
import numpy as np
import pytest
import tensorflow as tf

from marl.config.common import Config
from marl.update.optimizer import RULES, FromKeras, orthogonalised

SLOPES = np.random.default_rng(0).normal(size=(5, 2, 2)).astype(np.float32)


def descend(starts, steps, rate=0.1, own=None, **settings):
    variables = {str(i): tf.Variable(np.float32(start)) for i, start in enumerate(starts)}
    config = Config(**{"algo": "any", "grad_clip": None, **settings})
    optimizer = (
        FromKeras(own, 0.2, variables, config, {})
        if own
        else RULES[config.optimizer.name](variables, config, {})
    )
    for slopes in steps:
        optimizer.step([tf.constant(np.float32(slope)) for slope in slopes], tf.constant(rate))
    return [variable.numpy() for variable in variables.values()], optimizer


def seen_gradients(starts, slopes, **settings):
    """With no momentum, Adam's first slot is the gradient as it was applied."""
    _, optimizer = descend(starts, [slopes], optimizer={"momentum": 0}, **settings)
    return [slot.numpy().tolist() for slot in optimizer.slots["momentum"].values()]


def test_adam_matches_a_loop():
    w, m, v = np.ones((2, 2)), 0, 0
    for t, g in enumerate(SLOPES, 1):
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g * g
        w -= 0.1 * (m / (1 - 0.9**t)) / np.sqrt(v / (1 - 0.999**t))
    np.testing.assert_allclose(descend([np.ones((2, 2))], SLOPES[:, None])[0][0], w, atol=1e-4)


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize("momentum", [0, 0.5])
def test_rmsprop_matches_a_loop(centred, momentum):
    w, square, mean, velocity = np.ones((2, 2)), 0, 0, 0
    for g in SLOPES:
        square, mean = 0.9 * square + 0.1 * g * g, 0.9 * mean + 0.1 * g
        velocity = momentum * velocity + 0.1 * g / np.sqrt(square - centred * mean * mean + 0.01)
        w -= velocity
    settings = {"name": "rmsprop", "decay": 0.9, "epsilon": 0.01, "centred": centred, "momentum": momentum}
    np.testing.assert_allclose(
        descend([np.ones((2, 2))], SLOPES[:, None], optimizer=settings)[0][0], w, atol=1e-5
    )


@pytest.mark.parametrize(("by", "wanted"), [("global", [[1.5], [2]]), ("variable", [[2.5], [2.5]])])
def test_clipping(by, wanted):
    np.testing.assert_allclose(seen_gradients([[0], [0]], [[3], [4]], grad_clip=2.5, grad_clip_by=by), wanted)


def test_penalties_reach_matrices_and_not_biases():
    found = seen_gradients([[[2, -4]], [5]], [[[0, 0]], [0]], l1=1, l2=0.25)
    assert found == [[[2, -3]], [0]]


def test_adamw_shrinks_matrices_by_the_rate_times_the_decay():
    settings = {"name": "adamw", "weight_decay": 0.5}
    (matrix, bias), _ = descend([[[2.0]], [2.0]], [[[[0]], [0]]], optimizer=settings)
    assert matrix.item() == pytest.approx(1.9) and bias.item() == 2


@pytest.mark.parametrize("shape", [(8, 24), (24, 8)])
def test_orthogonalising_keeps_the_singular_vectors_and_brings_the_values_near_one(shape):
    x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    u, _, v = np.linalg.svd(x, full_matrices=False)
    inner = u.T @ orthogonalised(tf.constant(x)).numpy() @ v.T
    np.testing.assert_allclose(inner, np.diag(np.diag(inner)), atol=1e-4)
    assert np.diag(inner).min() > 0.65 and np.diag(inner).max() < 1.2


def test_muon_matches_a_loop_on_hidden_matrices_and_leaves_the_rest_to_adam():
    rng = np.random.default_rng(0)
    steps = [[rng.normal(size=(2, 4)), rng.normal(size=(3, 2))] for _ in range(3)]
    starts = [np.zeros((2, 4)), np.zeros((3, 2))]
    w, momentum = starts[0].copy(), 0
    for g, _ in steps:
        momentum = 0.95 * momentum + g
        x = (g + 0.95 * momentum) / np.linalg.norm(g + 0.95 * momentum)
        for _ in range(5):
            a = x @ x.T
            x = 3.4445 * x + (-4.7750 * a + 2.0315 * a @ a) @ x
        w -= 0.1 * 3 * np.sqrt(4 / 2) * x
    found, _ = descend(starts, steps, hidden_size=2, optimizer={"name": "muon", "matrix_factor": 3})
    np.testing.assert_allclose(found[0], w, atol=1e-4)
    np.testing.assert_array_equal(found[1], descend(starts, steps)[0][1])


def test_a_keras_optimizer_keeps_its_rate_under_the_schedule_and_gets_clipped_gradients():
    (found,), _ = descend([[0, 0]], [[[3, 4]]], own=keras.optimizers.SGD(4.0), grad_clip=1)
    np.testing.assert_allclose(found, -4.0 * (0.1 / 0.2) * np.array([0.6, 0.8]), rtol=1e-6)


@pytest.mark.parametrize("own", [None, keras.optimizers.Adam])
def test_a_cleared_weight_forgets_and_the_others_step_as_before(own):
    def last_steps(cleared):
        variables = {name: tf.Variable([0.0]) for name in "ab"}
        config = Config(algo="any")
        optimizer = (
            FromKeras(own(0.1), 0.1, variables, config, {}) if own else RULES["adam"](variables, config, {})
        )
        optimizer.allow_clearing()
        for _ in range(10):
            optimizer.step([tf.ones(1), tf.ones(1)], tf.constant(0.1))
        optimizer.clear(cleared)
        optimizer.step([-tf.ones(1), -tf.ones(1)], tf.constant(0.1))
        return [variable.numpy().item() + 1 for variable in variables.values()]

    a, b = last_steps(["a"])
    assert a > 0 > b == last_steps([])[1]
    assert last_steps(["a", "b"]) == pytest.approx([0.1, 0.1], abs=1e-3)
    assert own or a == pytest.approx(0.1, abs=1e-3)
