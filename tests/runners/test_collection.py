"""Acting, recording and learning, joined by the runner."""

import numpy as np
import pytest
import tensorflow as tf

from marl.agents.model import NetworkModel
from marl.config.resolved import Epochs
from marl.learners import TeamValues
from marl.update.minibatches import shuffled
from marl.update.updater import example_batch
from tests.envs import stubs
from tests.support import make_runner, tensors
from tests.tasks import Chain, Uneven

EVERYTHING = {"last_action": True, "last_reward": True, "core_layers": 2, "layer_norm": True}


def run_to_end(runner, steps):
    while runner.step < steps:
        runner.advance()


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "qmix", "env": Uneven, "segment_steps": 4, "dueling": True, **EVERYTHING},
        {"algo": "iql", "env": stubs.LeaverJoiner, "sharing": "none", "core": "lstm"},
        {"algo": "vdn", "env": stubs.DictObs, "core": "none"},
    ],
    ids=lambda settings: settings["env"].__name__,
)
def test_values_seen_while_acting_equal_those_the_learner_recomputes(tmp_path, monkeypatch, settings):
    seen, call = [], NetworkModel.call
    monkeypatch.setattr(NetworkModel, "call", lambda *args: seen.append(call(*args)) or seen[-1])
    runner = make_runner(tmp_path, num_envs=1, rollout_steps=40, warmup_steps=1000, **settings)
    runner.learning.updater.observe = lambda experience: None  # the statistics would move in between
    runner.advance()
    learner, batch = runner.learning.updater.learner, tensors(runner.latest)
    scores = learner.networks["agent"].unroll(batch, False).scores.numpy()[:, :-1][runner.latest["mask"]]
    assert len(scores) > 30
    np.testing.assert_allclose(scores, [outputs["scores"] for outputs in seen[: len(scores)]], atol=1e-5)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "ppo", "env": Uneven},
        {"algo": "ippo", "env": Uneven, "core": "lstm", **EVERYTHING},
        {"algo": "mappo", "env": stubs.DictActions, "last_action": True, "epsilon.start": 0.5},
        {"algo": "mappo", "env": stubs.Turns, "sharing": "none"},
    ],
    ids=lambda settings: f"{settings['algo']}-{settings['env'].__name__}",
)
def test_ppos_first_ratio_is_one_in_every_later_round(tmp_path, settings):
    runner = make_runner(
        tmp_path, num_envs=3, rollout_steps=7, epochs=1, minibatches=1, clip=1e-5, lr=0.02, **settings
    )
    run_to_end(runner, 21)
    runner.learning.tally.take()  # the first round sets the inputs' statistics before its update
    run_to_end(runner, 4 * 21)
    metrics = runner.learning.tally.take()
    assert runner.learning.updates == 4
    assert metrics["grad_norm"] > 0
    assert metrics["clip_fraction"] == 0


@pytest.mark.parametrize(("lag", "drifts"), [(0, False), (1, True), (3, True)])
def test_impala_learns_from_a_policy_that_lags(tmp_path, lag, drifts):
    runner = make_runner(
        tmp_path, algo="impala", env=Uneven, steps=200, num_envs=2, rollout_steps=10, lag=lag
    )
    run_to_end(runner, 40)
    runner.learning.tally.take()  # the first update sets the inputs' statistics
    run_to_end(runner, 200)
    assert runner.learning.updates == 10
    assert (runner.learning.tally.take()["log_ratio"] > 1e-4) == drifts


@pytest.mark.parametrize(
    "lam", [pytest.param(0, marks=pytest.mark.slow), 0.95, pytest.param(1, marks=pytest.mark.slow)]
)
def test_q_values_of_a_chain(tmp_path, lam):
    runner = make_runner(
        tmp_path,
        algo="qmix",
        env=Chain,
        steps=2000,
        gamma=0.9,
        td_lambda=lam,
        lr=0.01,
        batch_size=2,
        **{"target.tau": 0.2, "reward.standardise": False},
    )
    run_to_end(runner, 2000)
    learner, batch = runner.learning.updater.learner, tensors(runner.latest)
    online = TeamValues(learner.networks, batch, training=False)
    np.testing.assert_allclose(
        learner.reward_scaling.raw_values(online.value(online.taken))[0, :, 0], [0.9, 1], atol=0.005
    )


@pytest.mark.parametrize(("algo", "rollout"), [("impala", 1), ("impala", 3), ("a2c", 1), ("ppo", 3)])
def test_critic_values_of_a_chain_with_the_reward_on_an_unrolls_edge(tmp_path, algo, rollout):
    runner = make_runner(
        tmp_path,
        algo=algo,
        env=Chain,
        steps=400 * rollout,
        gamma=0.9,
        num_envs=1,
        rollout_steps=rollout,
        lr=0.02,
        reward={"standardise": False},
    )
    run_to_end(runner, 400 * rollout)
    learner = runner.learning.updater.learner
    batch = example_batch(learner)
    batch["obs"][:, :, 0] = np.eye(3)
    np.testing.assert_allclose(learner.values(tensors(batch))[0, :-1, 0], [0.9, 1], atol=0.01)


def test_the_number_of_envs_changes_no_count_and_no_schedule(tmp_path):
    found = []
    for envs in (1, 8):
        runner = make_runner(
            tmp_path / str(envs), algo="dqn", env=Uneven, steps=1003, num_envs=envs, steps_per_update=7
        )
        rates, updater = [], runner.learning.updater
        updater.update = lambda batch, now, progress, rates=rates, update=updater.update: (
            rates.extend(now) or update(batch, now, progress)
        )
        run_to_end(runner, 1003)
        found.append((runner.step, rates, int(updater.state.optimizers[""].iterations)))
    assert found[0] == found[1]
    assert found[0][::2] == (1003, (1003 - 50) // 7)


@pytest.mark.parametrize("algo", ["qmix", "mappo"])
def test_lengths_from_1_to_200_and_a_changing_epsilon_cause_no_new_trace(tmp_path, monkeypatch, algo):
    sizes = (
        {"batch_size": 2, "steps_per_update": 100, "segment_steps": 200}
        if algo == "qmix"
        else {"epsilon.start": 0.5}
    )
    runner = make_runner(
        tmp_path,
        algo=algo,
        env=Uneven,
        env_args={"longest": 200},
        steps=6000,
        num_envs=5,
        rollout_steps=50,
        **sizes,
    )
    run_to_end(runner, 1500)
    graphs, create = [], tf.Graph.__init__
    monkeypatch.setattr(
        tf.Graph, "__init__", lambda *args, **kwargs: graphs.append(1) or create(*args, **kwargs)
    )
    run_to_end(runner, 6000)
    assert runner.learning.updates > 20
    assert not graphs


@pytest.mark.parametrize("by_step", [False, True])
def test_each_epoch_covers_everything_once_in_a_new_order(by_step):
    mask = np.arange(3) < np.array([3, 1, 2, 3, 3, 2, 1])[:, None]
    batch = {"mask": tf.constant(mask), "reward": tf.reshape(tf.range(21), [7, 3])}
    minibatches = shuffled(batch, Epochs(2, 3, by_step), tf.constant([1, 2]))
    picked = [minibatches.take(i) for i in range(minibatches.count)]
    epochs = [np.concatenate([b["reward"][b["mask"]] for b in picked[i : i + 3]]).tolist() for i in (0, 3)]
    assert sorted(epochs[0]) == sorted(epochs[1]) == np.flatnonzero(mask).tolist()
    assert epochs[0] != epochs[1]
    assert {b["mask"].shape[1] for b in picked} == {1 if by_step else 3}
