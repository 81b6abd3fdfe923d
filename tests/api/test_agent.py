import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import marl
from tests.envs import stubs
from tests.fixtures import make_agent

SMALL = {"hidden_size": 16, "lr": 0.01, "batch_splits": 1}
CUE = {"cue": spaces.Discrete(2), "noise": spaces.Box(0, 1, (2,))}
NAMED = {"open": bool, "gear": spaces.Discrete(3), "throttle": spaces.Box(0, 10, ())}


def drive(agent, env, steps, seed=0):
    """Gives the actions taken."""
    taken, (observation, _) = [], env.reset(seed=seed)
    agent.reset()
    for _ in range(steps):
        taken.append(agent.act(observation))
        observation, _, terminated, truncated, _ = outcome = env.step(taken[-1])
        agent.observe(*outcome)
        agent.update()
        if terminated or truncated:
            observation, _ = env.reset()
    return taken


def cartpole_agent(algo, **settings):
    env = gymnasium.make("CartPole-v1")
    return marl.Agent(algo, env.observation_space, env.action_space, steps=1000, **SMALL | settings), env


def test_it_learns_named_actions_from_batches_of_named_states():
    agent, rng = (
        marl.Agent("ppo", CUE, NAMED, num_envs=32, rollout_steps=2, hidden_size=16, lr=2e-3, epochs=2),
        np.random.default_rng(0),
    )
    for _ in range(100):
        seen = {"cue": rng.integers(2, size=32), "noise": rng.random((32, 2))}
        action = agent.act(seen)
        assert (action["throttle"] >= 0).all() and (action["throttle"] <= 10).all()
        reward = (
            1.0 * (action["open"] == seen["cue"]) + (action["gear"] == 2) - np.abs(action["throttle"] - 7) / 5
        )
        agent.observe(seen, reward, terminated=True)
        agent.update()
    best = agent.act([{"cue": i % 2, "noise": np.full(2, 0.5)} for i in range(32)], deterministic=True)
    assert [action["open"] for action in best[:2]] == [False, True]
    assert type(best[0]["open"]) is bool
    assert best[0]["gear"] == 2
    assert best[0]["throttle"] == pytest.approx(7, abs=0.7)


@pytest.mark.parametrize(
    ("algo", "env", "best"), [("qmix", stubs.Unlike(), 10), ("mappo", stubs.LeaverJoiner(), 18)]
)
def test_it_serves_a_team(algo, env, best):
    names = env.possible_agents
    observations, actions = (
        {name: space(name) for name in names} for space in (env.observation_space, env.action_space)
    )
    agent = marl.Agent(algo, observations, actions, agents=names, steps=600, **SMALL)
    for episode in range(120):
        seen, infos = env.reset(seed=episode)
        while env.agents:
            seen, *_, infos = outcome = env.step(agent.act(seen, infos))
            agent.observe(*outcome)
        agent.update()
    policy, total, (seen, _) = agent.policy(), 0, env.reset(seed=0)
    while env.agents:
        seen, rewards, *_ = env.step(policy.act({name: seen[name] for name in env.agents}))
        total += sum(rewards.values())
    assert total == best


@pytest.mark.parametrize("algo", ["dqn", "ppo"])
def test_a_loaded_agent_goes_on_exactly_and_deterministic_calls_leave_no_trace(algo, tmp_path):
    agent, env = cartpole_agent(algo, core="gru", frame_stack=2)
    drive(agent, env, 130)
    for _ in range(2):
        agent.save(tmp_path / "agent")
    loaded, act = marl.Agent.load(tmp_path / "agent"), marl.Agent.act
    loaded.act = lambda seen: (act(loaded, seen + 1, deterministic=True), act(loaded, seen))[1]
    assert drive(agent, env, 100, seed=1) == drive(loaded, env, 100, seed=1)
    np.testing.assert_equal(agent.get_weights(), loaded.get_weights())


def test_saving_leaves_the_users_folders_alone(tmp_path):
    agent, _ = cartpole_agent("dqn")
    agent.save(tmp_path / "agent")
    for folder in ("agent", "other"):
        (tmp_path / folder / "replay-videos").mkdir(parents=True)
    agent.save(tmp_path / "agent")
    with pytest.raises(marl.InputError, match="something other"):
        agent.save(tmp_path / "other")
    assert len(list(tmp_path.glob("*/replay-videos"))) == 2


def test_a_state_without_a_state_space_is_refused():
    agent, env = cartpole_agent("dqn")
    with pytest.raises(marl.InputError, match="state_space"):
        agent.act(env.reset(seed=0)[0], state=np.zeros(3))


def test_weights_move_between_agents():
    (agent, env), (other, _) = cartpole_agent("a2c"), cartpole_agent("a2c", seed=1)
    drive(agent, env, 50)
    other.set_weights(agent.get_weights())
    np.testing.assert_equal(other.get_weights(), agent.get_weights())
    with pytest.raises(marl.InputError, match="missing"):
        other.set_weights({})


def test_update_gives_the_loss_of_each_instance_once_a_round_is_full():
    raw_units = {"normalise_values": False, "reward.standardise": False}
    agent = marl.Agent("a2c", spaces.Discrete(2), spaces.Discrete(2), rollout_steps=4, entropy=0, **raw_units)
    for reward in (1, 2, 3, 4):
        assert agent.update() == {}
        agent.act(0)
        agent.observe(1, reward, terminated=True)
    result, rewards = agent.update(per_instance=True), np.arange(1, 5)
    np.testing.assert_allclose(result["losses"], np.log(2) * rewards + 0.5 * rewards**2, rtol=0.01)
    assert result["loss"] == pytest.approx(result["losses"].mean(), rel=1e-5)


def test_calls_out_of_order_and_bad_values_are_refused(tmp_path):
    agent = marl.Agent("dqn", spaces.Box(-1, 1, (2,)), spaces.Discrete(2))
    with pytest.raises(marl.InputError, match="Call act first"):
        agent.observe(np.zeros(2), 0)
    with pytest.raises(marl.InputError, match="NaN"):
        agent.act(np.array([0, np.nan]))
    agent.act(np.zeros(2))
    for call, message in [
        (lambda: agent.act(np.zeros(2)), "Call observe in between"),
        (agent.update, "Call observe first"),
        (lambda: agent.observe(np.zeros(2), np.nan), "finite"),
        (lambda: agent.observe(np.zeros(3), 0), "shape"),
        (lambda: marl.Agent.load(tmp_path), "not a saved Agent"),
        (lambda: marl.Agent("dqn", CUE, NAMED), "Use one of: .*ppo"),
        (lambda: marl.Agent("ppo", CUE, NAMED, eval_every=5), "would be ignored"),
    ]:
        with pytest.raises(marl.InputError, match=message):
            call()
    agent.observe(np.zeros(2), 1)


def test_the_mean_team_reward_is_that_of_training():
    """It is over the agents that were alive or got a reward, whichever of them the dict lists."""
    agent = marl.Agent(
        "iql", stubs.vector(2), stubs.Stub.does, agents="abcd", team_reward="mean", core="none"
    )
    seen = dict.fromkeys("ab", np.zeros(2, np.float32))
    for rewards, expected in [
        ({"a": 6.0}, 3),
        ({"a": 6.0, "b": 0, "c": 0, "d": 0}, 3),
        ({"a": 6, "c": 3}, 3),
    ]:
        agent.act(seen)
        agent.observe(seen, rewards)
        assert agent._actor.carried["last_reward"] == [expected]


def test_values_from_the_loop_are_checked_and_its_policy_knows_of_masks():
    agent = marl.Agent("iql", stubs.vector(2), stubs.Stub.does, agents=["a_0", "a_1"], core="none")
    seen = dict.fromkeys(["a_0", "a_1", "rival"], np.zeros(2))
    infos = dict.fromkeys(seen, {"action_mask": [0, 0, 1]})  # noqa: RUF024
    assert agent.act(seen, infos) == {"a_0": 2, "a_1": 2}
    for given, message in [
        ({"reward": {"a_0": 1, "a1": 1}}, "Did you mean 'a_1'"),
        ({"reward": "1"}, "finite number"),
        ({"terminated": "False"}, "True or False"),
        ({"truncated": {"a1": True}}, "no agent 'a1'"),
        ({"observation": seen | {"a_1": None}}, "'a_1' is None"),
        ({"observation": {"a_0": [0, 0], "a1": [0, 0]}}, "no agent 'a1'"),
    ]:
        with pytest.raises(marl.InputError, match=message):
            agent.observe(**{"observation": seen, "reward": 0} | given)
    agent.observe({}, dict.fromkeys(seen, 1), dict.fromkeys(seen, False), dict.fromkeys(seen, True))
    for act in (agent.act, agent.policy().act):
        with pytest.raises(marl.InputError, match="no action mask"):
            act(seen)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_an_agent_that_was_saved_in_each_format_acts_as_it_did(version):
    folder = Path(make_agent.__file__).parent / "agents" / version
    actions = marl.Agent.load(folder).act(make_agent.SEEN, deterministic=True)
    wanted = json.loads((folder / "actions.json").read_text())
    assert {name: action.item() for name, action in actions.items()} == pytest.approx(wanted)


def test_a_final_observation_does_not_bring_an_agent_back():
    box = spaces.Box(0, 1, (1,))
    agent = marl.Agent("iql", box, spaces.Discrete(2), agents=["a", "b"], core="none")
    both = {"a": [0.0], "b": [1.0]}
    agent.act(both)
    agent.observe(both, 0.0, {"a": False, "b": True}, False)
    assert set(agent.act(both)) == {"a"}
    agent.observe({"a": [0.0]}, 0.0, {"a": True}, False)
    assert set(agent.act(both)) == {"a", "b"}  # a new episode
