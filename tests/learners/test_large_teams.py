"""The forms that keep a large team cheap give what the plain ones do."""

import numpy as np
import pytest
import tensorflow as tf

from marl.config.checks.memory import network_bytes
from marl.kernels.backend import choose_backend
from marl.networks import Joint, Unrolled
from marl.update.gradients import total_loss
from marl.update.repeats import in_random_order
from marl_envs import TeamSpec
from marl_envs.fast.smax.scenarios import battle_spec
from tests.support import (
    loss_inputs,
    make_config,
    make_learner,
    make_updater,
    means,
    random_batch,
    randomise,
    tensors,
)


def team(n, **more):
    sizes = {"obs_size": 3, "state_size": 4, "action_sizes": (5,), "max_episode_steps": 9}
    return TeamSpec(agents=tuple(f"agent_{i}" for i in range(n)), **sizes | more)


def largest_tensor(updater):
    """The most numbers for a step that any op makes on the way to the loss."""
    batch = random_batch(updater.learner, [1])
    traced = tf.function(lambda: total_loss(updater.state, tensors(batch)), autograph=False)
    needed, waiting = set(), list(traced.get_concrete_function().outputs)
    while waiting:
        x = waiting.pop()
        if x.ref() not in needed:
            needed.add(x.ref())
            waiting += x.op.inputs
    computed = [x.deref() for x in needed if x.deref().op.inputs and x.deref().op.type != "ReadVariableOp"]
    return max(np.prod([size or 1 for size in x.shape]) for x in computed if x.shape.rank)


@pytest.mark.parametrize("algo", ["maddpg", "coma"])
def test_a_critic_gives_the_same_values_and_gradients_without_writing_out_the_joint_action(algo):
    updater = make_updater(team(40), algo=algo, critic_size=8, hidden_size=4)
    learner = updater.learner
    randomise(learner.networks)
    batch = random_batch(learner, [2, 1])
    batch["acting"][0, :, 3] = False
    variables = [variable for variable in updater.state.weights.values() if variable.trainable]

    def loss_and_slopes():
        with choose_backend("native").active(), tf.GradientTape() as tape:
            loss = means(learner, batch, learner.stages()[-1].loss)["loss"]
        slopes = tape.gradient(loss, variables, unconnected_gradients="zero")
        return np.concatenate([[loss], *(np.ravel(tf.convert_to_tensor(x)) for x in slopes)])

    lean = loss_and_slopes()
    assert largest_tensor(updater) < 40 * 40 * 5
    for networks in (learner.networks, learner.target_networks):
        networks["critic"].takes_joint = False
    np.testing.assert_allclose(lean, loss_and_slopes(), rtol=1e-3, atol=1e-4)


def test_a_joint_written_out_by_hand():
    joint = Joint(team=tf.constant([[1.0], [2.0], [3.0]]), own=tf.constant([[7.0], [8.0], [9.0]]))
    assert joint.written_out()[..., 0].numpy().tolist() == [[7, 2, 3], [1, 8, 3], [1, 2, 9]]


@pytest.mark.parametrize("network", ["default", "comm"])
def test_a_group_alone_gives_its_share_of_the_teams_outputs(network):
    spec = team(3, groups=(0, 1, 0), control_sizes=(2, 1, 2))
    learner = make_learner(spec, algo="happo", sharing="groups", network=network, last_reward=True)
    agent = learner.networks["agent"]
    randomise(agent)
    batch = random_batch(learner, [2, 3])
    whole = agent.unroll(loss_inputs(batch))
    for group, members in enumerate(([0, 2], [1])):
        alone = agent.unroll_group(learner.turn_batch(loss_inputs(batch), group), group)
        beside = agent.unroll_beside(loss_inputs(batch), group, Unrolled(*(0 * x for x in whole)))
        for own, placed, x in zip(alone, beside, whole, strict=True):
            np.testing.assert_allclose(own, x.numpy()[:, :, members], atol=1e-5)
            np.testing.assert_allclose(placed, x * np.isin(range(3), members)[:, None], atol=1e-5)


def test_a_turn_of_hasac_reads_one_actor_and_hands_on_its_new_outputs():
    learner = make_learner(team(3), algo="hasac", critic_size=8)
    agent = learner.networks["agent"]
    batch = tensors(random_batch(learner, [3, 1]))
    batch |= learner.before_turns(loss_inputs(batch))
    randomise(agent.towers[1])
    with tf.GradientTape() as tape:
        loss = means(learner, batch, learner.stages()[2].loss)["loss"]
    read = {id(variable) for variable in tape.watched_variables()}
    assert [id(tower.head.kernel.value) in read for tower in agent.towers] == [False, True, False]
    assert float(loss) == pytest.approx(float(means(learner, batch, learner.actor_loss)["loss"]), rel=1e-5)
    handed = learner.after_turn(loss_inputs(batch), 1)["team_scores"]
    np.testing.assert_allclose(handed, learner.before_turns(loss_inputs(batch))["team_scores"], atol=1e-6)


def test_every_job_runs_once_and_gets_what_the_one_before_handed_on():
    count = 13
    places = tf.Variable(tf.zeros(count))

    def job(k):
        def run(handed):
            places.assign_add(tf.one_hot(k, count) * handed["place"])
            return {"k": tf.constant(float(k))}, {"place": handed["place"] + 1}

        return run

    def run_all():
        return in_random_order([job(k) for k in range(count)], {"place": tf.ones([])}, tf.constant([1, 2]))

    assert float(tf.function(run_all, autograph=False)()["k"]) == 6
    assert sorted(places.numpy()) == list(range(1, count + 1)) != list(places.numpy())


def test_mats_graph_for_acting_does_not_grow_with_the_team():
    def ops(n):
        agent = make_learner(team(n), algo="mat").networks["agent"]
        inputs = {
            key: tf.TensorSpec((None, *shape), kind) for key, (shape, kind) in agent.input_layout.items()
        }
        return len(
            tf.function(agent.step, autograph=False).get_concrete_function(inputs).graph.get_operations()
        )

    assert ops(3) == ops(12)


@pytest.mark.parametrize(
    ("settings", "floats"),
    [
        ({"algo": "maddpg"}, 128 * 500 * 2 * 128),  # two layers of the critic for each agent
        ({"algo": "maddpg", "critic": "examples/my_critic.py:Attentive"}, 128 * 500 * 500 * 5),
        ({"algo": "mat", "num_envs": 10, "rollout_steps": 10, "minibatches": 1}, 100 * 2 * 500 * 500),
    ],
)
def test_the_estimate_counts_what_grows_with_the_team(settings, floats):
    config = make_config(**settings).resolved(team(500))
    assert sum(network_bytes(config, team(500)).values()) > 4 * floats


def test_the_estimate_counts_an_embedding_for_each_entity():
    spec = battle_spec(27, 30, 100)
    config = make_config(algo="mappo", network="attention", num_envs=10, rollout_steps=10, minibatches=1)
    assert sum(network_bytes(config.resolved(spec), spec).values()) > 4 * 100 * 27 * 56 * config.hidden_size
