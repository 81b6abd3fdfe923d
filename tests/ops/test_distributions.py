import numpy as np
import pytest
import tensorflow as tf

from marl.ops.distributions import SquashedDistribution

SEED = tf.constant([1, 2], tf.int64)


def test_a_squashed_draw_has_the_entropy_of_its_histogram():
    scores = tf.tile([[0.8, -0.3]], [200_000, 1])
    controls, entropy = SquashedDistribution(scores, (), None, np.ones(1, np.float32)).draw(SEED, True)
    density, edges = np.histogram(controls, bins=200, range=(-1, 1), density=True)
    expected = -np.sum(density * np.log(density + 1e-12) * np.diff(edges))
    assert float(tf.reduce_mean(entropy)) == pytest.approx(expected, abs=0.01)


def test_a_drawn_choice_is_legal_and_follows_the_softmax():
    logits, legal = tf.math.log(tf.tile([[1.0, 3.0, 9.0]], [20_000, 1])), np.array([True, True, False])
    draws, _ = SquashedDistribution(logits, (3,), legal, None).draw(SEED, True)
    np.testing.assert_allclose(np.mean(draws, axis=0), [0.25, 0.75, 0], atol=0.01)
