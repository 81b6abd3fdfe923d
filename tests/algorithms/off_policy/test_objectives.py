"""The targets and gradients of the off-policy actor-critics, against plain loops."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from gymnasium import spaces
from marl.networks.custom import leaks

from examples.my_mixer import WeightedSum
from marl.algorithms import fitting
from marl.networks import Critic, weights
from marl.ops.distributions import SquashedDistribution
from marl_envs import TeamSpec, spec_from_spaces
from tests.support import make_updater, random_batch, tensors

ARMS = TeamSpec(agents=("a", "b"), obs_size=3, control_sizes=(1, 1), max_episode_steps=9)
RAW = {"reward": {"standardise": False}, "obs": {"standardise": False}, "gamma": 0.9, "critic_size": 8}
SEED = {"seed": tf.constant([1, 2], tf.int64)}


def updater_of(algo, spec=ARMS, **settings):
    updater = make_updater(spec, algo=algo, **RAW | settings)
    leaks.shake(updater.learner.networks)
    updater.sync_target()
    return updater


def q_of(learner, obs, controls):
    """The critics' values for one observation `[N, D]` and joint action `[N, 1]`."""
    batch = random_batch(learner, [1])
    batch["obs"][0, 0] = obs
    view = learner.view(tensors(batch), learner.networks, learner.networks)
    return learner.q(learner.networks, view.seen, tf.constant(controls[None], tf.float32)).numpy()[0]


def greedy(learner, obs):
    return learner.networks["agent"].step({"obs": tf.constant(obs), "agent": tf.range(2)})["controls"].numpy()


@pytest.mark.parametrize("window", [1, 4])
def test_a_target_is_an_n_step_return_on_the_lower_critic(window):
    learner = updater_of("matd3", n_step=2, target_noise=0, window=window).learner
    batch = random_batch(learner, [2, 1])
    batch["terminated"][1, 0] = True
    targets = learner.target(learner.prepare(tensors(batch)) | SEED)[:, 0, 0]
    last, (first, second), (only, _) = batch["obs"][0, 2], *batch["reward"]
    expected = first + 0.9 * second + 0.81 * q_of(learner, last, greedy(learner, last)).min()
    np.testing.assert_allclose(targets, [expected, only], atol=1e-5)


@pytest.mark.parametrize("algo", ["maddpg", "facmac"])
def test_maddpgs_actors_meet_the_stored_actions_and_facmacs_each_others(algo):
    learner = updater_of(algo).learner
    batch = random_batch(learner, [1])
    batch["controls"][0, 0, :, 0] = 0.5, -3  # the env clipped the second
    loss = learner.actor_loss(learner.prepare(tensors(batch)) | SEED).terms["policy_loss"].values[0, 0]
    obs = batch["obs"][0, 0]
    (a, b) = fresh = greedy(learner, obs)
    joints = [np.array([a, [-1]]), np.array([[0.5], b])] if algo == "maddpg" else [fresh]
    np.testing.assert_allclose(loss, [-q_of(learner, obs, joint)[0] for joint in joints], atol=1e-5)


def test_a_squashed_draw_has_the_entropy_of_its_histogram():
    scores = tf.tile([[0.8, -0.3]], [200_000, 1])
    controls, entropy = SquashedDistribution(scores, (), None, np.ones(1, np.float32)).draw(
        SEED["seed"], True
    )
    density, edges = np.histogram(controls, bins=200, range=(-1, 1), density=True)
    expected = -np.sum(density * np.log(density + 1e-12) * np.diff(edges))
    assert float(tf.reduce_mean(entropy)) == pytest.approx(expected, abs=0.01)


def test_a_drawn_choice_is_legal_and_follows_the_softmax():
    logits, legal = tf.math.log(tf.tile([[1.0, 3.0, 9.0]], [20_000, 1])), np.array([True, True, False])
    draws, _ = SquashedDistribution(logits, (3,), legal, None).draw(SEED["seed"], True)
    np.testing.assert_allclose(np.mean(draws, axis=0), [0.25, 0.75, 0], atol=0.01)


def test_td3s_actors_and_a_critic_with_a_head_start_wait_their_turn():
    updater = updater_of("td3", steps=100, critic_head_start=50)
    batch, moved = random_batch(updater.learner, [1, 1]), []
    for progress in (0.4, 0.4, 0.6, 0.6):
        before = weights.read(updater.weights)
        updater.set_progress(progress)
        updater.update(batch, [0.01])
        after = weights.read(updater.weights)
        moved.append({name.partition("/")[0] for name in before if (before[name] != after[name]).any()})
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
    before = weights.read(updater.weights)
    updater.update(random_batch(updater.learner, [3, 2]), [0.01])
    still = [name for name, v in updater.weights.items() if v.trainable and (v.numpy() == before[name]).all()]
    assert still == []


def test_a_fixed_alpha_outlasts_loaded_weights():
    temperature = make_updater(ARMS, algo="masac", alpha=3, tune_alpha=False).learner.networks["temperature"]
    temperature.log_alpha.assign(0.0)
    assert temperature.alpha == 3


def test_controls_without_bounds_are_left_to_other_algorithms():
    spec = spec_from_spaces({"a": spaces.Discrete(2)}, {"a": spaces.Box(0, np.inf, (1,))})
    assert "ppo" in fitting(spec) and "sac" not in fitting(spec)
