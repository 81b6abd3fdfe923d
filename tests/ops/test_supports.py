import numpy as np
import tensorflow as tf

from marl.ops import supports


def test_the_scaling_and_its_inverse():
    np.testing.assert_allclose(supports.squash(tf.constant([0.0, 3, -8])), [0, 1.003, -2.008], rtol=1e-6)
    x = np.float32([-5e4, -3.7, -1e-4, 0, 1e-6, 0.5, 640])
    np.testing.assert_allclose(supports.unsquash(supports.squash(tf.constant(x))), x, rtol=1e-5)


def test_a_number_is_spread_over_its_two_neighbours_and_read_back():
    weights = supports.to_support(tf.constant([3.0, -1.25, 0, 1e6]), 2)
    wanted = [[0, 0, 0, 0.997, 0.003], [0, 0.50125, 0.49875, 0, 0], [0, 0, 1, 0, 0], [0, 0, 0, 0, 1]]
    np.testing.assert_allclose(weights, wanted, atol=1e-6)
    np.testing.assert_allclose(supports.from_support(tf.math.log(weights))[:3], [3, -1.25, 0], atol=1e-5)
