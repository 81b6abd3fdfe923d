"""What a network of one's own is given, and what the built-in ones make of it."""

from dataclasses import replace
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf

import marl
from marl.checks.common import shake
from marl.checks.network import acted, between_agents, from_the_dead, sequences, unrolled
from marl.config.sections import Scaling
from marl.networks import Critic, Network, weights
from marl.networks.critics import PooledCritic
from marl.networks.normalisers import EntityNormaliser
from marl.runners.system import build_network
from marl_envs import Part, TeamSpec
from tests.learners.test_hooks import checked
from tests.mixers.zoo import Constrained
from tests.support import PAIR, make_config, make_updater, random_batch, tensors

SQUAD = TeamSpec(
    agents=("a", "b"),
    obs_size=7,
    action_sizes=(5,),
    parts=tuple(
        part
        for agent in (0, 1)
        for part in (Part("own", agent, "obs", 0, 1), Part("foes", agent, "obs", 1, 7, (3, 2), 2))
    ),
)


def built(spec, **settings):
    network = build_network(make_config(algo="iql", hidden_size=8, **settings).resolved(spec), spec)
    shake(network, np.random.default_rng(0))
    return network


def test_attention_scores_an_entity_alike_wherever_it_stands_in_the_list():
    network = built(SQUAD, network="attention")
    inputs = sequences(network, lengths=(2, 2))
    before = acted(network, inputs)
    inputs["obs"] = inputs["obs"][..., [0, 3, 4, 5, 6, 1, 2]]
    np.testing.assert_allclose(acted(network, inputs), before[..., [0, 1, 3, 4, 2]], atol=1e-6)
    assert np.ptp(before[..., 2:], axis=-1).min() > 1e-4


def test_an_absent_entity_changes_no_other_score():
    network = built(SQUAD, network="attention")
    inputs = sequences(network, lengths=(2, 2))
    grow = [(0, 0), (0, 0), (0, 0), (0, 1)]
    larger = inputs | {
        "obs": np.pad(np.pad(inputs["obs"], grow), grow),
        "legal": np.pad(inputs["legal"], grow),
    }
    scores = acted(network.resized(2, {"foes": 4}), larger)
    np.testing.assert_allclose(scores[..., :5], acted(network, inputs), atol=1e-6)


def test_attention_needs_a_list_of_entities():
    with pytest.raises(marl.InputError, match="needs at least one list"):
        built(PAIR, network="attention")


def test_entities_share_their_statistics_and_absent_ones_stay_zero():
    entities = np.float32([[[[1, 2], [1, 6], [0, 0]]]])
    normaliser = EntityNormaliser(Scaling(standardise=True), 2)
    normaliser.observe(tf.constant(entities), tf.constant([[True]]))
    np.testing.assert_allclose(normaliser(entities)[0, 0], [[1, -1], [1, 1], [0, 0]], atol=1e-6)


def test_comm_hears_the_living_only():
    network = built(PAIR, network="comm")
    assert network.communicates and from_the_dead(network) is None
    network.communicates = False
    assert between_agents(network)


TRIO = TeamSpec(agents=("a0", "b0", "a1"), groups=(0, 1, 0), obs_size=2, action_sizes=(4,))


@pytest.mark.parametrize("sharing", ["all", "groups", "none"])
@pytest.mark.parametrize("name", ["default", "comm"])
def test_acting_gives_the_scores_that_learning_does(name, sharing):
    network = built(TRIO, network=name, sharing=sharing, core="lstm", last_action=True, last_reward=True)
    batch = sequences(network, lengths=(3, 3))
    np.testing.assert_allclose(acted(network, batch), unrolled(network, batch), atol=1e-5)


class NonNegative(Network):
    def __init__(self, spec):
        super().__init__(spec)
        self.bounded = keras.layers.Dense(8, kernel_constraint="non_neg")

    def call(self, inputs):
        return self.bounded(inputs.obs)


@pytest.mark.parametrize(
    ("part", "weight"),
    [({"network": NonNegative}, "agent/towers/0/network/bounded"), ({"mixer": Constrained}, "mixer/sum")],
)
def test_keras_constraints_hold_from_the_start_and_after_each_step(part, weight):
    updater = make_updater(algo="qmix", **part)
    kernel = updater.state.weights[f"{weight}/kernel"]
    assert kernel.numpy().min() >= 0
    for value in (-9, 9):  # one of these pushes some weight down
        kernel.assign(tf.fill(kernel.shape, 1e-3))
        batch = random_batch(updater.learner, [3, 3])
        batch["reward"][:] = value
        updater.update(batch, [0.5], 0.0)
        assert kernel.numpy().min() >= 0 and (kernel.numpy() != np.float32(1e-3)).all()


class Reporter(Network):
    def __init__(self, spec):
        super().__init__(spec)
        self.dense = keras.layers.Dense(4)
        self.frozen = keras.layers.Dense(4, trainable=False)

    def call(self, inputs):
        self.log("foe_feature", inputs.parts["foes"][..., 1])
        self.log("run_progress", inputs.progress)
        return self.dense(self.frozen(inputs.obs))


@pytest.mark.parametrize("kernels", ["native", "plain"])
def test_a_network_logs_means_over_real_steps_and_sees_the_progress(kernels):
    updater = make_updater(SQUAD, algo="iql", network=Reporter, kernels=kernels, obs={"standardise": False})
    batch = random_batch(updater.learner, [1, 3])
    batch["obs"][..., [2, 4, 6]] = 5
    batch["obs"][0, 2:] = 99
    metrics, _ = updater.update(batch, [0.0], 0.25)
    assert (metrics["foe_feature"], metrics["run_progress"]) == pytest.approx((5, 0.25))


class ReportingCritic(Critic):
    def call(self, inputs, training=False):
        self.log("is_trained_copy", tf.cast(training, tf.float32) + 0 * inputs.obs)
        self.log("foe_feature", inputs.parts["foes"][..., 1])
        return tf.concat([inputs.obs, *inputs.extras.values()], axis=-1)


@pytest.mark.parametrize("algo", ["masac", "facmac", "coma"])
def test_a_critic_of_actions_logs_only_its_trained_copy_on_real_steps(algo):
    settings = {"core": "gru", "kernels": "plain", "obs": {"standardise": False}}
    updater = make_updater(SQUAD, algo=algo, critic=ReportingCritic, **settings)
    batch = random_batch(updater.learner, [1, 3])
    batch["obs"][..., [2, 4, 6]] = 5
    batch["obs"][0, 2:] = 99
    metrics, _ = updater.update(batch, [0.0], 0.0)
    assert (metrics["is_trained_copy"], metrics["foe_feature"]) == pytest.approx((1, 5))


def test_an_eager_update_keeps_the_kernels_that_were_asked_for():
    backend = make_updater(SQUAD, algo="iql", kernels="plain", eager=True, batch_splits=2).state.backend
    assert (backend.name, backend.splits) == ("plain", 1)


def test_a_frozen_layer_is_not_trained_and_keeps_the_split_batch():
    updater = checked(SQUAD, algo="iql", network=Reporter, eager=False, batch_splits=2)
    before = weights.read(updater.state.weights)
    updater.update(random_batch(updater.learner, [2, 3]), [0.1], 0.0)
    moved = {name for name, x in weights.read(updater.state.weights).items() if (x != before[name]).any()}
    assert any("dense" in name for name in moved) and not any("frozen" in name for name in moved)
    assert updater.state.backend.splits == 2


class Flat(Critic):
    def call(self, inputs):
        return inputs.state


def test_a_critic_of_the_wrong_shape_is_told_the_right_one():
    with pytest.raises(marl.InputError, match=r"Return features \[..., N, F\]"):
        make_updater(algo="mappo", critic=Flat)


@pytest.mark.parametrize(
    ("alone", "own_reward", "progress", "of_own", "of_team"),
    [
        (0.2, 0, 0.2, 1, 0),
        (0.2, 0, 0.25, 0.75, 0.25),
        (0.2, 0, 1.0, 0, 1),
        (0, 0.5, 0.0, 1, 1),
        (0, 0, 0.0, None, 1),
    ],
)
def test_a_pooled_critic_goes_from_an_agents_features_to_the_living_teams(
    alone, own_reward, progress, of_own, of_team
):
    config = make_config(algo="mappo", hidden_size=4, own_reward=own_reward)
    critic = PooledCritic(SimpleNamespace(config=config), alone)
    hidden = np.random.default_rng(0).normal(size=(3, 5)).astype(np.float32)
    inputs = SimpleNamespace(
        hidden=tf.constant([hidden]), alive=tf.constant([[1.0, 0, 1]]), progress=progress
    )
    critic.call(inputs)
    shake(critic, np.random.default_rng(0))
    w = weights.read(weights.named_variables(critic))

    embedded = np.tanh(hidden @ w["embed/dense/0/kernel"] + w["embed/dense/0/bias"])
    team = of_team * (embedded[0] + embedded[2]) / 3
    rows = [team] if of_own is None else [np.concatenate([of_own * own, team]) for own in hidden]
    expected = np.tanh(np.array(rows) @ w["mlp/dense/0/kernel"] + w["mlp/dense/0/bias"])
    np.testing.assert_allclose(critic.call(inputs)[0], expected, atol=1e-5)


@pytest.mark.parametrize("alone", [-0.1, 0.6, "early"])
def test_a_pooled_critic_refuses_a_start_that_is_no_share_of_the_run(alone):
    with pytest.raises(marl.InputError, match="a share of the run"):
        make_updater(algo="mappo", critic="pooled", critic_args={"alone": alone})


def test_attention_takes_an_empty_list_and_an_agent_with_nothing_of_its_own():
    lists = (("friends", 0, 0, (0, 2)), ("foes", 0, 6, (3, 2)))
    parts = tuple(Part(name, 0, "obs", start, stop, shape) for name, start, stop, shape in lists)
    spec = TeamSpec(agents=("a",), obs_size=6, action_sizes=(2,), parts=parts)
    updater = make_updater(spec, algo="ppo", network="attention", critic="pooled")
    assert np.isfinite(updater.step_losses(random_batch(updater.learner, [3]), 0.0)).all()


def test_named_scalings_reach_a_state_of_joined_observations():
    settings = {"standardise": False, "parts": {"own": {"scale": 0}}}
    learner = make_updater(SQUAD, algo="qmix", obs=settings).learner
    batch = tensors(random_batch(learner, [2]))
    state = learner.networks["state"].encode(batch).numpy()
    assert list(np.flatnonzero(~state.any(axis=(0, 1)))) == [0, 7]


def test_waiting_agents_zeros_stay_out_of_the_statistics():
    updater = make_updater(replace(PAIR, turn_based=True), algo="iql", obs={"standardise": True})
    batch = random_batch(updater.learner, [4])
    batch["acting"][:, :, 1], batch["obs"][:, :, 1], batch["obs"][:, :, 0] = False, 0, 3
    updater.observe(batch)
    np.testing.assert_allclose(updater.state.weights["agent/inputs/normalisers/0/moments/0/mean"], 3)


def test_a_large_teams_critic_gives_the_same_values_without_a_state_for_each_agent(monkeypatch):
    learner = make_updater(replace(PAIR, state_size=11), algo="mappo", core="none").learner
    shake(learner.networks["critic"], np.random.default_rng(0))
    batch = tensors(random_batch(learner, [3]))
    small, widths, concat = learner.values(batch), [], tf.concat
    monkeypatch.setattr("marl.kernels.backend._WIDE", 1)
    monkeypatch.setattr(tf, "concat", lambda *a, **k: widths.append((x := concat(*a, **k)).shape[-1]) or x)
    np.testing.assert_allclose(learner.values(batch), small, atol=1e-6)
    assert max(widths) == 11  # the state, and never the state beside an agent's id
