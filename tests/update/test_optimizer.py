import numpy as np
import pytest
import tensorflow as tf

from marl.config.keys import LearningSettings
from marl.update.optimizer import Optimizer

SLOPES = np.random.default_rng(0).normal(size=(5, 2, 2)).astype(np.float32)


def descend(starts, steps, rate=0.1, **settings):
    variables = {str(i): tf.Variable(np.float32(start)) for i, start in enumerate(starts)}
    optimizer = Optimizer(variables, LearningSettings(**{"grad_clip": None, **settings}))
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
