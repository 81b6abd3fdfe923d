import numpy as np
import pytest
import tensorflow as tf

from tests.support import gradients, make_learner, make_updater, means, random_batch, tensors

BARE = {"entropy": 0, "normalise_values": False, "core": "none", "gamma": 0.5}


def fix(learner, logits, value):
    for head, bias in [
        (learner.networks["agent"].towers[0].head, logits),
        (learner.networks["critic"].heads[0], [value]),
    ]:
        head.kernel.assign(tf.zeros_like(head.kernel))
        head.bias.assign(np.float32(bias))


def one_step(learner, rewards):
    """Terminal steps on which both agents took action 0 with probability 1/3."""
    batch = random_batch(learner, [1] * len(rewards))
    batch["actions"][:], batch["terminated"][:], batch["reward"][:, 0] = 0, True, rewards
    batch["log_prob"][:] = np.log(1 / 3)
    return batch


def test_ppo_clips_the_ratio_only_where_that_is_pessimistic():
    updater = make_updater(algo="ppo", value_weight=0, normalise_advantages=False, **BARE)
    learner = updater.learner
    fix(learner, np.log([2, 1, 1]), 0)  # a ratio of 1.5
    np.testing.assert_allclose(
        updater.step_losses(one_step(learner, [2, -2])), [-1.2 * 2, 1.5 * 2], rtol=1e-5
    )


def test_ppo_clips_the_value_around_the_old_one():
    learner = make_learner(algo="ppo", value_clip=0.5, **BARE)
    fix(learner, [0, 0, 0], 0)
    batch = learner.prepare(tensors(one_step(learner, [3])))
    fix(learner, [0, 0, 0], 2)
    assert means(learner, batch)["value_loss"].numpy() == pytest.approx(2.5**2)


def test_a2c_weighs_the_log_probability_by_the_advantage_and_pays_for_entropy():
    updater = make_updater(algo="a2c", **BARE | {"entropy": 0.1})
    learner = updater.learner
    fix(learner, [0, 0, 0], 1)
    wanted = np.log(3) * 4 + 0.5 * 4**2 - 0.1 * np.log(3)
    np.testing.assert_allclose(updater.step_losses(one_step(learner, [5])), [wanted], rtol=1e-5)


def test_impala_weighs_by_the_clipped_ratio_to_the_behaviour_policy():
    learner = make_learner(algo="impala", **BARE)
    fix(learner, [0, 0, 0], 1)
    batch = one_step(learner, [5, 5])
    batch["log_prob"][:, 0] = np.log([[2 / 3], [0.01]])
    prepared = learner.prepare(tensors(batch))
    np.testing.assert_allclose(prepared["advantages"][:, 0, 0], [2, 4], rtol=1e-5)
    np.testing.assert_allclose(prepared["returns"][:, 0, 0], [3, 5], rtol=1e-5)


def test_value_normalisation_leaves_advantages_in_raw_units():
    found = []
    for normalise in (False, True):
        learner = make_learner(algo="mappo", seed=1, normalise_values=normalise)
        head = learner.networks["critic"].heads[0]
        head.kernel.assign(tf.ones_like(head.kernel))
        head.bias.assign([1000.0])
        batch = random_batch(learner, [4, 6])
        batch["reward"] += 10
        learner.observe_targets(learner.prepare(tensors(batch)))
        prepared = learner.prepare(tensors(batch))
        found.append((prepared["returns"] - prepared["old_values"]).numpy()[batch["mask"]])
    assert learner.networks["critic"].units()[0].numpy() == pytest.approx(1000, abs=20)
    assert abs(head.bias.numpy()[0]) < 20
    np.testing.assert_allclose(*found, atol=2e-3)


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
    before = learner.evaluate(tensors(batch), final=True, training=False)
    batch["state"] += 1
    after = learner.evaluate(tensors(batch), final=True, training=False)
    assert np.array_equal(before.values, after.values) != sees
    np.testing.assert_array_equal(before.log_prob, after.log_prob)
