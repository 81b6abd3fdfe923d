import numpy as np
import pytest
import tensorflow as tf

from marl.ops import losses


def test_the_td_loss_is_squared_or_linear_beyond_hubers_bound():
    q, target = tf.constant([1.5, 0.0, 4.0]), tf.ones(3)
    assert losses.td_loss(q, target).numpy().tolist() == [0.25, 1, 9]
    assert losses.td_loss(q, target, huber=1.0).numpy().tolist() == [0.25, 1, 5]


def test_the_surrogate_clips_only_where_that_is_pessimistic():
    ratios, advantages = tf.constant([1.5, 1.5, 0.5, 0.5]), tf.constant([2.0, -2, 2, -2])
    np.testing.assert_allclose(losses.clipped_surrogate(ratios, advantages, 0.2), [-2.4, 3, -1, 1.6], 1e-6)


def test_the_clipped_value_loss_is_the_larger_error():
    values, old, returns = tf.constant([2.0, -2.0]), tf.zeros(2), tf.constant([3.0, 3.0])
    assert losses.clipped_value_loss(values, old, returns, 0.5).numpy().tolist() == [2.5**2, 25]


def test_a_stray_axis_is_refused():
    with pytest.raises(ValueError, match="incompatible"):
        losses.td_loss(tf.zeros((2, 2, 1)), tf.zeros((2, 2)))
