"""The targets and gradients of the off-policy actor-critics, against plain loops."""

import itertools
from dataclasses import replace

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces

from examples.my_mixer import WeightedSum
from marl.algorithms import fitting
from marl.networks import Critic, weights
from marl.ops import first_step
from marl.update import step
from marl_envs import TeamSpec, spec_from_spaces
from tests.support import (
    PAIR,
    loss_inputs,
    make_config,
    make_updater,
    means,
    random_batch,
    randomise,
)

ARMS = TeamSpec(agents=("a", "b"), obs_size=3, control_sizes=(1, 1), max_episode_steps=9)
RAW = {"reward": {"standardise": False}, "obs": {"standardise": False}, "gamma": 0.9, "critic_size": 8}


def updater_of(algo, spec=ARMS, **settings):
    updater = make_updater(spec, algo=algo, **RAW | settings)
    randomise(updater.learner.networks)
    weights.copy(updater.state.weights, updater.state.target_weights)
    return updater


def q_of(learner, obs, controls):
    """The critics' values for one observation `[N, D]` and joint action `[N, 1]`."""
    batch = random_batch(learner, [1])
    batch["obs"][0, 0] = obs
    return learner.q(first_step(loss_inputs(batch)), tf.constant(controls[None, None], tf.float32)).numpy()[
        0, 0
    ]


def greedy(learner, obs):
    return learner.networks["agent"].step({"obs": tf.constant(obs), "agent": tf.range(2)})["controls"].numpy()


@pytest.mark.parametrize("window", [1, 4])
def test_a_target_is_an_n_step_return_on_the_lower_critic(window):
    learner = updater_of("matd3", n_step=2, target_noise=0, window=window).learner
    batch = random_batch(learner, [2, 1])
    batch["terminated"][1, 0] = True
    targets = learner.target(loss_inputs(batch))[:, 0, 0]
    last, (first, second), (only, _) = batch["obs"][0, 2], *batch["reward"]
    expected = first + 0.9 * second + 0.81 * q_of(learner, last, greedy(learner, last)).min()
    np.testing.assert_allclose(targets, [expected, only], atol=1e-5)


@pytest.mark.parametrize("algo", ["maddpg", "facmac"])
def test_maddpgs_actors_meet_the_stored_actions_and_facmacs_each_others(algo):
    learner = updater_of(algo).learner
    batch = random_batch(learner, [1])
    batch["controls"][0, 0, :, 0] = 0.5, -3  # the env clipped the second
    loss = learner.actor_loss(loss_inputs(batch)).metrics["policy_loss"][0, 0]
    obs = batch["obs"][0, 0]
    (a, b) = fresh = greedy(learner, obs)
    joints = [np.array([a, [-1]]), np.array([[0.5], b])] if algo == "maddpg" else [fresh]
    np.testing.assert_allclose(loss, [-q_of(learner, obs, joint)[0] for joint in joints], atol=1e-5)


def test_td3_bc_divides_the_value_by_its_mean_size():
    learner = updater_of("td3", bc_weight=0.4).learner
    batch = random_batch(learner, [1, 1, 1])
    batch["controls"][:] = np.clip(batch["controls"], -1, 1)
    loss = learner.actor_loss(loss_inputs(batch))
    values, distances = -loss.metrics["policy_loss"].numpy(), loss.metrics["bc_loss"].numpy()
    chosen = np.array([greedy(learner, obs) for obs in batch["obs"][:, 0]])
    np.testing.assert_allclose(
        distances[:, 0], np.square(chosen - batch["controls"][:, 0])[..., 0], atol=1e-5
    )
    wanted = -values / np.abs(values).mean() + 0.4 * distances + 1e-3 * loss.metrics["score_penalty"]
    np.testing.assert_allclose(loss.total, wanted, atol=1e-4)

    def slopes():
        with tf.GradientTape() as tape:
            total = means(learner, batch, learner.actor_loss)["loss"]
        return tape.gradient(total, learner.networks["agent"].towers[0].head.kernel)

    before, head = slopes(), learner.networks["critic"].heads[0]
    for variable in (head.kernel, head.bias):
        variable.assign(1000 * variable)
    np.testing.assert_allclose(slopes(), before, atol=1e-4)


def test_td3_adds_clipped_noise_to_the_controls_of_its_targets():
    learner = updater_of("td3", target_noise=0.1, target_noise_clip=0.15).learner
    head = learner.target_networks["agent"].towers[0].head
    for variable in (head.kernel, head.bias):
        variable.assign(0 * variable)
    noise = learner.next_actions(loss_inputs(random_batch(learner, [1] * 1000)))["controls"].numpy()
    assert np.abs(noise).max() == pytest.approx(0.15)
    assert np.mean(np.abs(noise) > 0.1) == pytest.approx(0.317, abs=0.03)


def test_sacs_three_losses_by_hand():
    """The critics say 1 and 3, their targets 6 and 2, and each agent's two choices are equally likely."""
    learner = updater_of(
        "masac", replace(PAIR, action_sizes=(2,)), alpha=0.5, target_entropy_share=0.25
    ).learner
    learner.networks["temperature"].log_alpha.assign(np.log(0.5))
    critics = [*learner.networks["critic"].heads, *learner.target_networks["critic"].heads]
    for head, bias in zip([learner.networks["agent"].towers[0].head, *critics], [0, 1, 3, 6, 2], strict=True):
        head.kernel.assign(0 * head.kernel)
        head.bias.assign(0 * head.bias + bias)
    batch = random_batch(learner, [1])
    batch["reward"][:] = 1
    bonus = 0.5 * 2 * np.log(2)
    target = 1 + 0.9 * (2 + bonus)
    found = means(learner, batch)
    assert float(found["critic_loss"]) == pytest.approx(((target - 1) ** 2 + (target - 3) ** 2) / 2)
    assert float(found["alpha_loss"]) == pytest.approx(np.log(0.5) * 0.75 * np.log(2))
    assert float(means(learner, batch, learner.actor_loss)["loss"]) == pytest.approx(-1 - bonus)


def test_td3s_actors_and_a_critic_with_a_head_start_wait_their_turn():
    updater = updater_of("td3", steps=100, critic_head_start=50)
    batch, moved = random_batch(updater.learner, [1, 1]), []
    for progress in (0.4, 0.4, 0.6, 0.6):
        before = weights.read(updater.state.weights)
        updater.update(batch, [0.01], progress)
        after = weights.read(updater.state.weights)
        changed = [
            name for name in before if (before[name] != after[name]).any() and name != "agent/progress"
        ]
        moved.append({name.partition("/")[0] for name in changed})
    assert moved == [{"critic"}] * 3 + [{"critic", "agent"}]


class Own(Critic):
    def __init__(self, spec):
        super().__init__(spec)
        self.dense = keras.layers.Dense(4, activation="tanh")

    def call(self, inputs):
        return self.dense(tf.concat([inputs.obs, inputs.extras["action"]], axis=-1))


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "facmac", "mixer": WeightedSum, "critic": Own},
        {"algo": "masac", "core": "gru", "network": "comm"},
    ],
)
def test_a_users_parts_and_a_recurrent_actor_are_trained(settings):
    updater = updater_of(**settings)
    before = weights.read(updater.state.weights)
    updater.update(random_batch(updater.learner, [3, 2]), [0.01], 0.0)
    still = [
        name for name, v in updater.state.weights.items() if v.trainable and (v.numpy() == before[name]).all()
    ]
    assert still == []


def test_a_fixed_alpha_outlasts_loaded_weights():
    temperature = make_updater(ARMS, algo="masac", alpha=3, tune_alpha=False).learner.networks["temperature"]
    temperature.log_alpha.assign(0.0)
    assert temperature.alpha == 3


def test_controls_without_bounds_are_left_to_other_algorithms():
    spec = spec_from_spaces({"a": spaces.Discrete(2)}, {"a": spaces.Box(0, np.inf, (1,))})
    assert "ppo" in fitting(spec) and "sac" not in fitting(spec)


def test_in_a_turn_only_that_agent_moves_and_the_order_changes(monkeypatch):
    updater = make_updater(algo="hasac", critic_size=4, batch_size=2)
    batch, run, order = random_batch(updater.learner, [1, 1]), step.gradient_step, []

    def watched(*arguments):
        before = weights.read(updater.state.weights)
        result = run(*arguments)
        moved = [name for name, x in weights.read(updater.state.weights).items() if (x != before[name]).any()]
        order.append({name[:14] for name in moved if name.startswith("agent")})
        return result

    monkeypatch.setattr(step, "gradient_step", watched)
    for _ in range(6):
        updater.update(batch, [0.01], 0.0)
    assert order[::3] == [set()] * 6
    assert {(*a, *b) for a, b in zip(order[1::3], order[2::3], strict=True)} == set(
        itertools.permutations(["agent/towers/0", "agent/towers/1"])
    )


def test_a_team_that_is_told_no_time_limit_looks_less_far_ahead():
    unknown = replace(ARMS, max_episode_steps=None)
    alone = TeamSpec(agents=("a",), obs_size=3, control_sizes=(1,))
    specs = unknown, alone, replace(ARMS, max_episode_steps=1000)
    assert [make_config(algo="matd3").resolved(spec).gamma for spec in specs] == [0.95, 0.99, 0.99]
