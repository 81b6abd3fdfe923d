"""HAPPO, HASAC, COMA and MAT on tasks whose answers are known."""

import itertools

import numpy as np
import tensorflow as tf
from marl.networks.custom import leaks

import marl
from marl.networks import weights
from marl.ops.returns import counterfactual_advantages
from marl_envs import TeamSpec
from tests.support import PAIR, make_learner, make_updater, random_batch, tensors
from tests.tasks import Differ

GAME = TeamSpec(agents=("a", "b"), obs_size=1, action_sizes=(2,), max_episode_steps=1)
PAYOFFS = np.float32([[0, 2], [2, -1]])


def after_one_round(algo, seed):
    """Both agents start with P(0) = 0.7, and take full steps on a batch that has exactly those odds."""
    settings = {
        "epochs": 150,
        "minibatches": 1,
        "clip": 100,
        "entropy": 0,
        "lr": 0.1,
        "normalise_advantages": False,
    }
    settings |= {"core": "none", "layers": 0, "sharing": "none", "value_weight": 0, "normalise_values": False}
    updater = make_updater(GAME, eager=False, algo=algo, seed=seed, **settings)
    agent, start = updater.learner.networks["agent"], np.log([0.7, 0.3])
    for tower in agent.towers:
        tower.head.bias.assign(start)
    batch = random_batch(updater.learner, [1] * 100)
    batch["actions"][:, 0, :, 0] = list(itertools.product([0] * 7 + [1] * 3, repeat=2))
    batch["reward"][:, 0] = PAYOFFS[tuple(batch["actions"][:, 0, :, 0].T)]
    batch["obs"][:], batch["logits"][:], batch["terminated"][:] = 0, start, True
    updater.update(batch, [0.1])
    return PAYOFFS[tuple(np.argmax(tower.head.bias) for tower in agent.towers)]


def test_simultaneous_updates_land_on_minus_one_and_happos_on_two():
    assert (after_one_round("mappo", 0), after_one_round("happo", 0)) == (-1, 2)


def test_in_a_turn_only_that_agent_moves_and_the_order_changes(monkeypatch):
    updater = make_updater(algo="hasac", critic_size=4, batch_size=2)
    batch, run, order = random_batch(updater.learner, [1, 1]), updater._run, []

    def watched(stage, *others):
        before = weights.read(updater.weights)
        result = run(stage, *others)
        moved = [name for name, x in weights.read(updater.weights).items() if (x != before[name]).any()]
        order.append({name[:14] for name in moved if name.startswith("agent")})
        return result

    monkeypatch.setattr(updater, "_run", watched)
    for _ in range(6):
        updater.update(batch, [0.01])
    assert order[::3] == [set()] * 6
    assert {(*a, *b) for a, b in zip(order[1::3], order[2::3], strict=True)} == set(
        itertools.permutations(["agent/towers/0", "agent/towers/1"])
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
    hidden, packing = learner.outputs(batch).hidden, learner.packing(batch)
    first, second = (
        learner._q(learner.networks, batch, hidden, tf.constant([[[a, 0]] * 2]), packing)[0, 0]
        for a in (0, 1)
    )
    assert np.array_equal(first[0], second[0]) and not np.allclose(first[1], second[1])


def test_mat_learns_from_the_scores_that_it_acted_on():
    learner = make_learner(PAIR, algo="mat")
    agent, batch = learner.networks["agent"], random_batch(learner, [1] * 9)
    leaks.shake(agent)
    inputs = {key: batch[key][:, 0] for key in ("obs", "legal", "alive")}
    noise = np.random.default_rng(0).gumbel(size=(9, 2, 3)).astype(np.float32)
    acted = agent.step(tensors(inputs | {"agent": np.int32([[0, 1]] * 9), "noise": noise}))
    batch["actions"][:, 0] = acted["actions"]
    np.testing.assert_allclose(learner.outputs(tensors(batch)).scores[:, 0], acted["scores"], atol=1e-5)
    assert len(np.unique(acted["actions"])) == 3


def test_mat_tells_identical_agents_apart(tmp_path):
    settings = {"agent_id": False, "hidden_size": 16, "lr": 0.005, "num_envs": 20, "rollout_steps": 5}
    run = marl.train(algo="mat", env=Differ, steps=1500, epochs=2, eval_every=0, out=tmp_path, **settings)
    assert run.evaluate(1).return_mean == 1 and run.evaluate(200, sample=True).return_mean > 0.95
