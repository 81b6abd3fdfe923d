"""Learning from each agent's own reward."""

import h5py
import numpy as np
import pytest

import marl
from marl.config.sections import Scaling
from marl.evaluation.collection import collect
from marl.learners.rewards import Rewards
from tests.cli.test_cli import cli  # noqa: F401
from tests.envs import stubs
from tests.runs import LINEAR, rows, train
from tests.support import make_learner, random_batch, tensors

LEAVING = "tests.envs.stubs:LeaverJoiner"


@pytest.mark.parametrize(
    ("weight", "rewards", "discounts"), [(1, [1, 5], [0.9, 0]), (0.5, [3.5, 5.5], [0.9, 0.9])]
)
def test_the_rewards_are_mixed_and_an_agent_that_leaves_gets_its_own_ending(weight, rewards, discounts):
    batch = {"reward": np.float32([[6]]), "own_reward": np.float32([[[1, 5]]]), "terminated": [[False]]}
    batch["alive"] = [[[True, True], [True, False]]]
    batch = tensors(batch | {"own_truncated": [[[False, False]]], "mask": [[True]]})
    mixed = Rewards(Scaling(), 0.9, weight)
    found = np.broadcast_arrays(mixed.rewards(batch), mixed.discounts(batch))
    np.testing.assert_allclose([x[0, 0] for x in found], [rewards, discounts])


@pytest.mark.parametrize(
    ("algo", "logged"), [("iql", "target_mean"), ("dqn", "target_mean"), ("ippo", "returns")]
)
def test_each_agents_target_is_its_own_reward(algo, logged):
    learner = make_learner(algo=algo, own_reward=1, gamma=0, reward={"standardise": False})
    batch = random_batch(learner, [1])
    batch["own_reward"][:] = 3, -2
    prepared = learner.prepare(tensors(batch))
    targets = prepared[logged] if logged in prepared else learner.loss(prepared).metrics[logged]
    np.testing.assert_allclose(targets[0, 0], [3, -2], atol=1e-6)


def test_a_run_logs_each_agents_return_and_reports_the_teams(tmp_path, linear):
    *_, row, evaluation = rows(train(tmp_path, LINEAR, env=LEAVING, own_reward=1, steps=40, log_every=40))
    assert [row[f"own_return_{name}"] for name in stubs.LeaverJoiner.names] == [5, 11, 2]
    assert row["return_mean"] == evaluation["eval_return_mean"] == 18


def test_a_mixer_refuses_it_and_names_what_fits(tmp_path):
    with pytest.raises(marl.InputError, match=r"ignored by qmix.*iql.*ippo"):
        train(tmp_path, own_reward=1)


def test_a_dataset_keeps_them_and_one_without_them_is_refused(tmp_path, linear):
    collect("random", tmp_path / "data.h5", 1, settings={"env": LEAVING})
    settings = {"algo": "linear", "dataset": tmp_path / "data.h5", "own_reward": 1, "steps": 10}
    with h5py.File(next(train(tmp_path / "run", settings).path.glob("replay/*.h5"))) as shard:
        assert shard["own_reward"][0].sum(axis=0).tolist() == [5, 11, 2]
    with h5py.File(tmp_path / "data.h5", "a") as file:
        del file["own_reward"]
    with pytest.raises(marl.InputError, match="only the team's rewards"):
        train(tmp_path / "other", settings)


def test_an_agent_takes_them_from_its_dict_of_rewards():
    env = stubs.Stub()
    agent = marl.Agent("ippo", env.sees, env.does, agents=env.names, own_reward=1, hidden_size=4)
    observations, _ = env.reset(seed=0)
    agent.observe(env.step(agent.act(observations))[0], {"agent_0": 1, "agent_1": 7}, truncated=True)
    assert agent._learning.buffer.save()["waiting"][0]["own_reward"].tolist() == [[[1, 7]]]


@pytest.mark.parametrize(("env", "is_local"), [("tests.tasks:Aim", True), ("games/two_step", False)])
def test_check_env_suggests_the_key_where_rewards_differ(env, is_local, cli):  # noqa: F811
    assert ("own_reward=1" in cli("check-env", env)[1]) == is_local
