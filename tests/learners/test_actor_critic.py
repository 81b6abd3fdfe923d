import numpy as np
import pytest
import tensorflow as tf

from tests.support import gradients, loss_inputs, make_learner, make_updater, random_batch


@pytest.mark.parametrize("algo", ["ippo", "a2c", "impala"])
def test_what_a_waiting_agent_did_teaches_nothing(algo):
    updater = make_updater(algo=algo)
    batch = random_batch(updater.learner, [4, 3])
    batch["acting"][:, 1:3, 0] = False
    before = gradients(updater, batch)[1]
    batch["actions"][:, 1:3, 0] = (batch["actions"][:, 1:3, 0] + 1) % 3
    np.testing.assert_array_equal(gradients(updater, batch)[1], before)


@pytest.mark.parametrize(("algo", "sees"), [("mappo", True), ("maa2c", True), ("ippo", False)])
def test_the_state_reaches_a_central_critic_only(algo, sees):
    learner = make_learner(algo=algo)
    learner.networks["critic"].heads[0].kernel.assign(
        tf.ones_like(learner.networks["critic"].heads[0].kernel)
    )
    batch = random_batch(learner, [3])
    before = learner.evaluate(loss_inputs(batch), training=False)
    batch["state"] += 1
    after = learner.evaluate(loss_inputs(batch), training=False)
    assert np.array_equal(before.values, after.values) != sees
    np.testing.assert_array_equal(before.log_prob, after.log_prob)
