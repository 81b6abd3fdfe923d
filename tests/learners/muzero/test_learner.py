"""Targets and gradients against hand-worked numbers and plain loops."""

import numpy as np
import pytest
import tensorflow as tf

from marl.networks.weights import named_variables
from marl.ops import supports
from tests.support import loss_inputs, make_learner, random_batch

DEPTH, N_STEP, GAMMA, SUPPORT = 3, 2, 0.9, 4
LENGTHS, TERMINATED = [5, 2, 2, 1, 3, 4], [False, True, False, True, True, False]


@pytest.fixture(scope="module")
def learner():
    settings = {"unroll_steps": DEPTH, "n_step": N_STEP, "gamma": GAMMA, "support": SUPPORT}
    settings["reward.standardise"] = False
    learner, rng = make_learner(algo="muzero", **settings), np.random.default_rng(0)
    for variable in named_variables([learner.networks, learner.target_networks]).values():
        if variable.trainable:  # the target copy gets weights of its own
            variable.assign(rng.normal(0, 0.5, variable.shape).astype(np.float32))
    return learner


@pytest.fixture
def batch(learner):
    """Rows that are cut, terminated and truncated, with junk on the padding."""
    batch = random_batch(learner, LENGTHS, steps=6)
    batch["policy"][:] = np.random.default_rng(0).dirichlet(np.ones(9), (6, 6))
    batch["terminated"][:] = ~batch["mask"]
    batch["terminated"][np.arange(6), np.array(LENGTHS) - 1] = TERMINATED
    batch["truncated"][0] = batch["weight"][:, 1:] = False
    batch["weight"] /= 6
    batch["importance"][:] = np.linspace(0.2, 1, 6)
    return batch


def seen(batch, row, t):
    return {key: tf.constant(batch[key][row, t][None]) for key in ("obs", "alive")}


def test_targets_keep_termination_truncation_and_padding_apart(learner, batch):
    targets = {key: value.numpy() for key, value in learner.targets(loss_inputs(batch)).items()}
    for row, (length, ended) in enumerate(zip(LENGTHS, TERMINATED, strict=True)):
        for k in range(DEPTH + 1):
            assert targets["known"][row, k] == (ended or k <= length)
            np.testing.assert_equal(targets["policies"][row, k], batch["policy"][row, k] * (k < length))
            stop = min(k + N_STEP, length)
            value = float(
                learner.target_networks["agent"].initial_inference(seen(batch, row, stop))["root_value"][0]
            )
            value *= not (ended and stop == length)
            for t in reversed(range(k, stop)):
                value = batch["reward"][row, t] + GAMMA * value
            if targets["known"][row, k]:
                assert targets["values"][row, k] == pytest.approx(value, abs=1e-5)
        real = min(length, DEPTH)
        assert targets["rewards"][row].tolist() == [*batch["reward"][row, :real], *[0] * (DEPTH - real)]
        assert (
            targets["actions"][row, :real].tolist() == (batch["actions"][row, :real, :, 0] @ [3, 1]).tolist()
        )


def test_any_action_may_follow_a_termination(learner):
    actions = learner.targets(loss_inputs(random_batch(learner, [1] * 60)))["actions"].numpy()
    assert set(actions[:, 1]) == set(range(9))


def test_the_loss_and_its_scaled_gradients_are_those_of_a_plain_loop(learner, batch):
    network, targets = learner.networks["agent"], learner.targets(loss_inputs(batch))
    halved = tf.custom_gradient(lambda x: (tf.identity(x), lambda gradient: gradient / 2))

    def entropy(target, logits):
        return tf.nn.softmax_cross_entropy_with_logits(target, logits)

    with tf.GradientTape(persistent=True) as tape:
        prepared = learner.prepare(loss_inputs(batch))
        loss = learner.loss(prepared)
        total = loss.means(prepared)["loss"]
        state, rows = network.representation({k: tf.constant(batch[k][:, 0]) for k in ("obs", "alive")}), 0
        first = supports.from_support(network.prediction(state)[1])
        for k in range(DEPTH + 1):
            step = 0
            if k:
                state, reward = network.dynamics(halved(state), targets["actions"][:, k - 1])
                step += entropy(supports.to_support(targets["rewards"][:, k - 1], SUPPORT), reward)
            policy, value = network.prediction(state)
            step -= tf.reduce_sum(targets["policies"][:, k] * tf.nn.log_softmax(policy), axis=1)
            step += 0.25 * entropy(supports.to_support(targets["values"][:, k], SUPPORT), value)
            rows += step * targets["known"][:, k] / (DEPTH if k else 1)
        wanted = tf.reduce_mean(rows * batch["importance"])
    assert float(total) == pytest.approx(float(wanted), rel=1e-5)
    trained = [variable for variable in named_variables(learner.networks).values() if variable.trainable]
    for got, expected in zip(tape.gradient(total, trained), tape.gradient(wanted, trained), strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-5)
    errors = np.abs(supports.squash(first) - supports.squash(targets["values"][:, 0]))
    np.testing.assert_allclose(loss.errors[:, 0], errors, atol=1e-5)
