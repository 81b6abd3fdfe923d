"""UNREAL as a whole. The contract tests cover its defaults, and test_learner.py its maths."""

import numpy as np
import pytest

import marl
from marl.networks import weights
from marl.update.exchange import Exchange
from tests.api.test_agent import cartpole_agent, drive
from tests.envs import stubs
from tests.support import gradients, make_runner
from tests.tasks import Uneven

pytestmark = pytest.mark.slow

ALL = {"algo": "unreal", "off_policy": {"enabled": True, "sampling": "rebalanced"}}
LOSSES = ["pixel_control_loss", "reward_prediction_loss", "value_replay_loss", "off_policy_loss"]


def finish(runner, steps):
    while runner.step < steps:
        runner.advance()
    return runner.learning.tally.take()


def next_batch(runner):
    runner.learning.add(runner._collectors[0].collect(0, 20, cut=True))
    return next(runner.learning.buffer.sample(1, 0))[1]


def test_it_solves_the_maze(tmp_path):
    run = marl.train("unreal_maze", out=tmp_path, seed=1, eval_every=0)
    assert run.evaluate(200).return_mean >= 0.9


def test_without_its_tasks_it_is_a3c(tmp_path):
    off = dict.fromkeys(("pixel_control", "reward_prediction", "value_replay"), False)
    common = {"env": Uneven, "steps": 100, "num_envs": 2, "rollout_steps": 5, "lr": 0.01}
    inputs = {"core_layers": 2, "last_action": True, "last_reward": True}
    unreal = finish(make_runner(tmp_path, algo="unreal", **common, **off), 100)
    assert unreal == finish(make_runner(tmp_path, algo="a3c", **common, **inputs), 100)


@pytest.mark.parametrize(
    "settings",
    [
        {"env": stubs.Unlike, "sharing": "groups", "critic": "state", "core": "gru"},
        {"env": stubs.LeaverJoiner, "batch_splits": 2, "reward.standardise": True},
        {"env": stubs.Turns, "core": "none"},
        {"env": stubs.DictObs, "frame_stack": 2},
    ],
    ids=lambda settings: settings["env"].__name__,
)
def test_every_task_serves_any_team(settings, tmp_path):
    metrics = finish(make_runner(tmp_path, steps=100, **ALL, **settings), 100)
    assert all(0 < abs(metrics[key]) < 1e4 for key in LOSSES)


def test_splits_and_kernels_change_no_gradient(tmp_path):
    found = []
    for i, form in enumerate([{}, {"batch_splits": 2, "kernels": "plain"}, {"kernels": "xla"}]):
        runner = make_runner(tmp_path / str(i), algo="unreal", env="games/maze", num_envs=3, **form)
        found.append(gradients(runner.learning.updater, next_batch(runner))[1])
    np.testing.assert_allclose(found[1:], [found[0]] * 2, rtol=1e-3, atol=1e-5)


def test_a_workers_gradient_makes_the_same_update_on_a_master_without_replay(tmp_path):
    runner = make_runner(tmp_path, env=Uneven, num_envs=2, **ALL, **{"reward.standardise": True})
    updater, batch = runner.learning.updater, next_batch(runner)
    exchange, start = Exchange(updater), weights.read(updater.state.variables)
    message, _ = exchange.compute(batch, 0.0)
    weights.load(updater.state.variables, start, "the start")
    exchange.apply(message, 0.01, 0.0)
    sent = weights.read(updater.state.variables)
    weights.load(updater.state.variables, start, "the start")
    updater.update(batch, [0.01], 0.0)
    for name, array in weights.read(updater.state.variables).items():
        np.testing.assert_allclose(sent[name], array, rtol=1e-3, atol=1e-5, err_msg=name)
    assert sent["rewards/moments/count"][0] == 20  # the fresh steps alone


def test_an_agent_in_your_own_loop_is_saved_with_its_replay(tmp_path):
    agent, env = cartpole_agent("unreal", rollout_steps=10)
    drive(agent, env, 135)
    agent.save(tmp_path / "agent")
    loaded = marl.Agent.load(tmp_path / "agent")
    assert drive(agent, env, 105, seed=1) == drive(loaded, env, 105, seed=1)
    np.testing.assert_equal(agent.get_weights(), loaded.get_weights())
    for _ in range(10):
        agent.act(np.zeros(4))
        agent.observe(np.zeros(4), 1)
    result = agent.update(per_instance=True)
    assert result.keys() > set(LOSSES[:3])
    assert len(result["losses"]) == 10


def test_it_trains_under_xla(tmp_path):
    metrics = finish(make_runner(tmp_path, steps=100, env=Uneven, kernels="xla", **ALL), 100)
    assert all(0 < abs(metrics[key]) < 1e4 for key in LOSSES)
