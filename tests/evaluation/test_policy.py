"""What `Policy` makes of the observations that a program gives it."""

import numpy as np
import pytest

import marl
from marl.agents.model import NetworkModel
from marl.evaluation.policy import Policy
from marl.evaluation.trained import Trained
from marl.runners.system import build_network
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs
from tests.support import make_config

SEEN = np.float32([0.5, 0.5])


def trained(env, **settings):
    with open_env(EnvConfig(env), 1) as opened:
        spec = opened.spec
    config = make_config(algo="iql", hidden_size=4, **settings).resolved(spec)
    return Trained(config, spec, NetworkModel(build_network(config, spec)))


def test_unknown_agents_are_named_once_and_the_known_still_act(caplog):
    policy = Policy(trained(stubs.Stub))
    for _ in range(2):
        assert policy.act({"agent_0": SEEN, "agent_1": SEEN, "ghost": SEEN}).keys() == {"agent_0", "agent_1"}
    assert caplog.text.count("no action for ghost") == 1


def test_no_known_agent_is_an_error():
    with pytest.raises((marl.InputError, marl.EnvError), match="agent_0"):
        Policy(trained(stubs.Stub)).act({"ghost": SEEN})


def test_nan_is_blamed_on_the_agents_observation():
    with pytest.raises(marl.EnvError, match=r"agent 'agent_1'.*holds NaN"):
        Policy(trained(stubs.Stub)).act({"agent_0": SEEN, "agent_1": SEEN * np.nan})


def test_a_communicating_policy_asks_for_the_whole_team():
    with pytest.raises(marl.InputError, match=r"whole team.*lack agent_1"):
        Policy(trained(stubs.Stub, network="comm")).act({"agent_0": SEEN})


def test_an_agent_that_joins_late_gets_the_inputs_that_training_gave_it():
    team, row = trained(stubs.LeaverJoiner, last_action=True), np.zeros(1, int)
    agent, policy, own = team.agent(1), Policy(team), stubs.LeaverJoiner()
    with open_env(EnvConfig(stubs.LeaverJoiner), 1) as env:
        batched, observations = env.reset(row, row), own.reset(seed=0)[0]
        for _ in range(4):
            batched = env.step(row, agent.act(row, batched)).observation
            observations = own.step(policy.act({name: observations[name] for name in own.agents}))[0]
    np.testing.assert_allclose(
        policy._agent.carried["memory"][0, 2], agent.carried["memory"][0, 2], atol=1e-6
    )


def test_one_agent_can_forget_while_the_others_go_on():
    policy, seen = Policy(trained(stubs.Stub)), {"agent_0": SEEN, "agent_1": SEEN}
    memories = []
    for _ in range(2):
        policy.act(seen)
        memories.append(policy._agent.carried["memory"][0].copy())
        policy.reset("agent_1")
    assert np.array_equal(memories[0][1], memories[1][1]) and not np.allclose(memories[0][0], memories[1][0])
    with pytest.raises(marl.InputError, match="no agent 'agent_2'"):
        policy.reset("agent_2")


@pytest.mark.parametrize(
    ("observations", "infos", "words"),
    [
        ({"agent_0": SEEN, "agent_1": None}, None, "'agent_1' is None"),
        ({"agent_0": SEEN, "agnet_1": SEEN}, None, "Did you mean 'agent_1'"),
        ({"agent_0": SEEN}, {"agent_0": {"action_mask": [0, 0, 0]}}, "no legal action"),
    ],
)
def test_a_slip_that_would_cost_an_agent_its_action_is_refused(observations, infos, words):
    with pytest.raises(marl.InputError, match=words):
        Policy(trained(stubs.Stub)).act(observations, infos)


def test_a_run_and_its_export_know_that_training_saw_masks_in_info(tmp_path):
    env = {"env": "tests.envs.stubs:NoLegalAction", "env_args": {"at": -1}}
    run = marl.train(
        algo="iql", core="none", steps=4, eval_episodes=1, out=tmp_path / "run", progress=False, **env
    )
    observations, infos = stubs.NoLegalAction().reset(seed=0)
    for source in (run, run.export(tmp_path / "policy.onnx")):
        policy = marl.load_policy(source)
        assert policy.act(observations, infos).keys() == observations.keys()
        with pytest.raises(marl.InputError, match="no action mask"):
            policy.act(observations)
