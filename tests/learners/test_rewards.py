"""The rewards that a learner sees, against hand-worked numbers."""

import numpy as np
import pytest
import tensorflow as tf

from marl.config.sections import Scaling
from marl.learners.rewards import Rewards
from tests.support import loss_inputs, make_learner, random_batch, tensors

GAMMA = 0.9


def episodes(*rewards, terminated=True, start_step=0):
    """A batch with junk on its padding. `terminated` and `start_step` are for all sequences, or for each."""
    lengths = np.array([len(own) for own in rewards])
    mask = np.arange(lengths.max()) < lengths[:, None]
    batch = {"mask": mask, "reward": np.full(mask.shape, 99, np.float32), "terminated": ~mask}
    batch["reward"][mask] = np.concatenate(rewards)
    batch["terminated"][np.arange(len(lengths)), lengths - 1] = terminated
    return tensors(batch | {"start_step": np.zeros(len(lengths), np.int32) + np.int32(start_step)})


def after(*batches, gamma=GAMMA, **settings):
    scaling = Rewards(Scaling(standardise=True, **settings), gamma)
    for batch in batches:
        scaling.observe(batch)
    return scaling


def learnt(scaling, batch):
    """Each sequence's rewards, as the learner sees them."""
    rewards = scaling.rewards(batch).numpy()[..., 0]
    return [own[real] for own, real in zip(rewards, batch["mask"].numpy(), strict=True)]


def discounted(rewards, gamma=GAMMA):
    return np.float32(gamma ** np.arange(len(rewards)) @ rewards)


def test_rewards_are_scaled_and_then_clipped():
    batch = episodes([1, -9])
    assert learnt(Rewards(Scaling(scale=0.5, clip=1.0), GAMMA), batch)[0].tolist() == [0.5, -1]


@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1, -10), (1e-7, 0), (1e7, 3e7)])
def test_episodes_of_one_length_lose_their_mean_and_their_units(terminated, scale, shift):
    batch = episodes(*np.array([[1, 5], [5, 1]]) * scale + shift, terminated=terminated)
    np.testing.assert_allclose(learnt(after(batch), batch), [[-1, 1], [1, -1]], atol=1e-5)


def test_an_episode_has_its_one_length_however_it_is_cut():
    first = episodes([1, 5, 1], [5], terminated=False)
    rest = episodes([5], [1, 5, 1], start_step=[3, 1])
    np.testing.assert_allclose(np.concatenate(learnt(after(first, rest), rest)), [1, -1, 1, -1], atol=1e-5)


def test_with_varying_lengths_the_moments_are_standard_and_every_return_is_kept():
    rng = np.random.default_rng(0)
    raw = [rng.normal(3, 1, length) for length in (2, 7, 4, 5)]
    batch = episodes(*raw, terminated=[True, True, False, False])
    scaling = after(batch, scale=2.0)
    rewards = learnt(scaling, batch)
    assert np.concatenate(rewards).mean() == pytest.approx(0, abs=1e-5)
    assert np.concatenate(rewards).std() == pytest.approx(1, abs=1e-5)
    for row in (0, 1):
        assert float(scaling.raw_values(discounted(rewards[row]))) == pytest.approx(
            discounted(raw[row]), 1e-4
        )


@pytest.mark.parametrize("reward", [1, -1, 1e-7, 1e7])
def test_a_constant_reward_for_staying_alive_keeps_its_signal(reward):
    """One step in four ends an episode, so a standardised flag for that is √3 or −1 / √3."""
    batch = episodes([reward] * 2, [reward] * 6)
    short, long = learnt(after(batch), batch)
    np.testing.assert_allclose(short * np.sign(reward), [3**-0.5, -(3**0.5)], rtol=1e-4)
    assert np.sign(discounted(long) - discounted(short)) == np.sign(reward)


def test_a_time_limit_that_others_fall_short_of_is_a_varying_length():
    batch = episodes([1] * 2, [1] * 2, terminated=[True, False])
    fell, stood = learnt(after(batch), batch)
    assert fell[1] < 0 < stood[1]


@pytest.mark.parametrize("gamma", [GAMMA, 1.0])
def test_raw_values_of_episodes_of_one_length_are_right_on_average(gamma):
    raw = np.array([[1, 5, 9], [2, 0, 4]], float)
    batch = episodes(*raw)
    scaling = after(batch, gamma=gamma)
    values = np.array([discounted(own[t:], gamma) for own in learnt(scaling, batch) for t in range(3)])
    wanted = np.mean([discounted(own[t:], gamma) for own in raw for t in range(3)])
    assert np.mean(scaling.raw_values(values)) == pytest.approx(wanted, rel=1e-5)


def test_the_raw_value_of_a_constant_reward_under_a_time_limit_is_its_endless_sum():
    batch = episodes([2] * 3, terminated=False)
    scaling = after(batch)
    assert learnt(scaling, batch)[0].tolist() == [0, 0, 0]
    assert float(scaling.raw_values(np.float32(0))) == pytest.approx(2 / (1 - GAMMA))


def with_leavers(batch):
    """Both agents are paid 1 a step. After the second step, the first dies and the second is truncated."""
    shape = (*batch["mask"].shape, 2)
    left = {"own_reward": np.ones(shape, np.float32), "own_truncated": np.zeros(shape, bool)}
    left["own_truncated"][:, 1, 1] = True
    left["alive"] = left["acting"] = np.tile(np.arange(shape[1] + 1)[:, None] < 2, (shape[0], 1, 2))
    return batch | left


def test_an_agent_that_is_truncated_alone_is_not_charged_for_ending():
    scaling, batch = (
        Rewards(Scaling(standardise=True), GAMMA, 1.0),
        tensors(with_leavers(episodes([0] * 3, terminated=False))),
    )
    scaling.observe(batch)
    assert scaling.moments.mean.numpy()[1] == pytest.approx(1 / 6)
    (before, _), (died, truncated), _ = scaling.rewards(batch)[0].numpy()
    assert died < before == truncated


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("iql", {"td_lambda": 1}),
        ("dqn", {"n_step": 3}),
        ("ippo", {"gae_lambda": 1}),
        ("a2c", {"gae_lambda": 1}),
        ("impala", {}),
    ],
)
def test_an_agent_that_is_truncated_alone_bootstraps_and_one_that_dies_does_not(algo, settings):
    learner = make_learner(
        algo=algo, own_reward=1, core="none", gamma=0.5, reward={"standardise": False}, **settings
    )
    networks = learner.target_networks or learner.networks
    head = networks["critic"].heads[0] if "critic" in networks else networks["agent"].towers[0].head
    head.kernel.assign(tf.zeros_like(head.kernel))
    head.bias.assign(tf.fill(head.bias.shape, 8.0))
    batch = with_leavers(random_batch(learner, [3]))
    if "log_prob" in batch:
        batch["log_prob"][:] = -9  # so that V-trace's ratios are cut to 1
    batch = loss_inputs(batch)
    returns = learner.prepare(batch)["returns"] if "critic" in networks else learner.target(batch)
    np.testing.assert_allclose(returns[0, :2], [[1.5, 1.5 + 0.25 * 8], [1, 1 + 0.5 * 8]])
