"""What the driver orders and when it learns. Ray is not started."""

import numpy as np
import pytest

from marl.agents import ActorSpec
from marl.agents.agent import TeamAgent
from marl.agents.model import NetworkModel
from marl.algorithms import method_of
from marl.evaluation.scoring import play
from marl.networks import weights
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.runners.ray.support import finish, make_remote
from tests.support import make_runner
from tests.tasks import Copy, Pick, Uneven

PLAIN = {"env": Uneven, "core": "none", "num_envs": 4, "rollout_steps": 5}


def variables(runner):
    return weights.read(runner.learning.updater.state.variables)


@pytest.mark.parametrize(
    "settings",
    [
        {"algo": "a3c", "reward.standardise": True, "grad_clip": 0.05},
        {"algo": "async_dqn", "core": "lstm", "target.every": 3},
    ],
    ids=lambda settings: settings["algo"],
)
def test_a_gradient_sent_to_the_master_equals_a_local_update(tmp_path, settings):
    settings = {"env": Uneven, "steps": 105, "num_envs": 2, "rollout_steps": 5, "actors": 1, **settings}
    local, (remote, _) = make_runner(tmp_path, **settings), make_remote(tmp_path, **settings)
    ours, theirs = finish(local, 105), finish(remote, 105)
    assert {key: theirs[key] for key in ours} == pytest.approx(ours, rel=1e-4, abs=1e-6)
    assert remote.learning.updates == local.learning.updates == 11
    for name, array in variables(local).items():
        np.testing.assert_allclose(variables(remote)[name], array, rtol=1e-3, atol=1e-5, err_msg=name)


def test_local_workers_take_turns_and_each_keeps_its_memory(tmp_path):
    runner = make_runner(tmp_path, algo="a3c", env=Copy, actors=3, num_envs=1, rollout_steps=2, steps=100)
    lengths, ends, starts = [], [], []
    for i in range(4):
        runner.advance()
        state = runner.state()
        lengths.append([int(state[key]["lengths"][0]) for key in ("collector", "collector1", "collector2")])
        ends.append(state["collector"]["agent"]["carried"]["memory"].copy())
        starts.append(runner.latest["memory"][0])
        assert runner.learning.updates == i + 1
    assert lengths == [[2, 0, 0], [2, 2, 0], [2, 2, 2], [1, 2, 2]]  # an episode has three steps
    assert ends[0].any() and not starts[1].any()
    np.testing.assert_array_equal(starts[3], ends[0][0])


def test_replay_keeps_its_update_rate_and_each_actor_has_its_own_epsilon(tmp_path, linear):
    pace = {"steps": 333, "steps_per_update": 10, "warmup_steps": 30, "batch_size": 4}
    runner, pool = make_remote(
        tmp_path, algo="linear", actors=3, epsilon={"start": 0.25, "end": 0.25}, **PLAIN | pace
    )
    metrics = finish(runner, 333)
    assert (runner.step, runner.learning.updates, pool.most_requests) == (333, 30, 6)
    explorers = [actor._collector._agent.actor.explorer for actor in pool.actors.values()]
    assert [explorer._epsilons(0).item() for explorer in explorers] == pytest.approx([0.5, 0.25, 0.0625])
    assert metrics["policy_lag"] > 0 and not any(
        hasattr(actor, "_learning") for actor in pool.actors.values()
    )


@pytest.mark.parametrize("lag", [0, 1])
def test_ppo_stays_synchronous_even_without_one_of_its_actors(tmp_path, lag):
    runner, pool = make_remote(tmp_path, algo="ppo", steps=200, lag=lag, epochs=1, minibatches=1, **PLAIN)
    finish(runner, 20)
    before = finish(runner, 100)
    pool.lose(0)
    after = finish(runner, 200)
    assert (runner.learning.updates, runner.metrics()["actors"], before["policy_lag"]) == (10, 1, lag)
    assert (before["approx_kl"] < 1e-9) == (lag == 0) and after["policy_lag"] <= lag


def test_impala_learns_from_a_bounded_queue_of_older_rollouts(tmp_path):
    runner, pool = make_remote(tmp_path, algo="impala", steps=200, actors=4, **PLAIN)
    finish(runner, 20)
    metrics = finish(runner, 200)
    assert (runner.learning.updates, pool.most_requests, metrics["policy_lag"]) == (10, 8, 1)
    assert metrics["log_ratio"] > 1e-6


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo", ["wqmix", "qtran", "pqn", "mappo", "async_dqn", "unreal", "muzero", "rec_dqn"]
)
def test_every_kind_of_learner_learns_from_actors(tmp_path, algo):
    task = {"env": Pick if algo == "rec_dqn" else Copy, "hidden_size": 32, "lr": 0.005}
    runner, _ = make_remote(tmp_path, algo=algo, steps=1500, actors=2, num_envs=2, **task)
    finish(runner, 1500)  # the steps that the contract test gives this task
    with open_env(EnvConfig(task["env"]), 3) as env:
        agent = TeamAgent(
            method_of(runner._config).actor(
                ActorSpec(env.spec, NetworkModel(runner.learning.network), runner._config)
            ),
            3,
        )
        assert play(env, agent, np.arange(3)).return_mean == 6


def test_a_checkpoint_moves_between_the_runners(tmp_path):
    settings = PLAIN | {"algo": "a2c", "steps": 300}
    local, (remote, _) = make_runner(tmp_path, **settings), make_remote(tmp_path, **settings)
    finish(local, 100)
    remote.restore(local.state(), "")
    assert remote.metrics()["episodes"] == local.metrics()["episodes"] > 0
    finish(remote, 200)
    local = make_runner(tmp_path, **settings)
    local.restore(remote.state(), "")
    assert local.metrics()["episodes"] == remote.metrics()["episodes"]
    np.testing.assert_equal(variables(local), variables(remote))
    finish(local, 300)
    assert local.learning.updates == 15
