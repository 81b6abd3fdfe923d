import numpy as np
import pytest
import tensorflow as tf

from marl.ops.returns import counterfactual_advantages
from tests.learners.fixed_heads import one_step
from tests.support import (
    make_learner,
    means,
    random_batch,
    tensors,
)


def test_with_the_true_values_comas_expected_update_is_the_policy_gradient():
    payoffs, logits = (
        np.float32([[8, -12, 1], [-12, 0, 2], [3, 5, 0]]),
        tf.Variable([[0.3, -1, 0.5], [1, 0, 0.2]]),
    )
    with tf.GradientTape(persistent=True) as tape:
        probs, surrogate = tf.nn.softmax(logits), 0.0
        value = tf.einsum("a,ab,b", probs[0], payoffs, probs[1])
        for a, b in np.ndindex(3, 3):
            advantages = counterfactual_advantages(np.stack([payoffs[:, b], payoffs[a]]), probs, [a, b])
            taken = tf.stack([probs[0, a], probs[1, b]])
            surrogate += tf.stop_gradient(taken[0] * taken[1]) * tf.reduce_sum(
                advantages * tf.math.log(taken)
            )
    np.testing.assert_allclose(tape.gradient(surrogate, logits), tape.gradient(value, logits), atol=1e-5)


def test_comas_critic_sees_the_other_agents_action_and_not_its_own():
    learner = make_learner(algo="coma", critic_size=8)
    batch = tensors(random_batch(learner, [1]))
    first, second = (learner.q(batch, tf.constant([[[a, 0]] * 2]))[0, 0] for a in (0, 1))
    assert np.array_equal(first[0], second[0]) and not np.allclose(first[1], second[1])


def test_the_loss_by_hand():
    learner = make_learner(
        algo="coma", critic_size=8, entropy=0.1, value_weight=0.5, reward={"standardise": False}
    )
    heads = {
        learner.networks["agent"].towers[0].head: np.log([2, 1, 1]),
        learner.networks["critic"].heads[0]: [4, 0, 2],
    }
    for head, bias in heads.items():
        head.kernel.assign(tf.zeros_like(head.kernel))
        head.bias.assign(np.float32(bias))
    advantage = 4 - (0.5 * 4 + 0.25 * 2)
    wanted = np.log(2) * advantage - 0.1 * 1.5 * np.log(2) + 0.5 * (7 - 4) ** 2
    assert float(means(learner, one_step(learner, [7]))["loss"]) == pytest.approx(wanted)
