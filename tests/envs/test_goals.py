"""What an env gives a run with a rule, limits, or agents that wait for a decision."""

from functools import partial

import numpy as np
import pytest

from examples.plants import chargers, dispatch
from marl.agents.controller import Controller
from marl_envs.check.habits import reported_numbers, with_habits
from marl_envs.codec.translator import Codec
from marl_envs.config import EnvConfig
from marl_envs.limits import Limit
from marl_envs.team import open_env
from tests.envs import stubs

ROWS = np.arange(2)


def idle(env):
    return {key: np.zeros((2, *shape), kind) for key, (shape, kind) in env.spec.action_layout().items()}


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(("plant", "name"), [(chargers, "Chargers"), (dispatch, "Dispatch")])
def test_following_the_advice_plays_the_rule(plant, name, workers):
    own = getattr(plant, name)()
    seen, _ = own.reset(seed=1)
    wanted = 0.0
    while own.agents:
        seen, rewards, *_ = own.step({agent: plant.rule(seen[agent]) for agent in own.agents})
        wanted += sum(rewards.values())

    config = EnvConfig(f"{plant.__name__}:{name}", rule=partial(Controller, f"{plant.__name__}:rule"))
    with open_env(config, 2, workers) as env:
        row, total, ended = ROWS[1:], 0.0, False
        advice = env.reset(row, row)["advice"]
        while not ended:
            choices = advice.argmax(-1)[..., None].astype(np.int32)
            step = env.step(row, {"controls": advice} if env.spec.n_controls else {"actions": choices})
            advice, total, ended = step.observation["advice"], total + step.reward[0], step.terminated[0]
    assert total == pytest.approx(wanted, rel=1e-5)


class Costly(stubs.Stub):
    def __init__(self):
        super().__init__(length=3)

    def info(self, agent):
        return {"each": 1.0, "one": 4.0} if agent == "agent_0" else {"each": 3.0}


def test_a_step_is_charged_to_each_agent_and_under_a_share_once_it_is_above_the_bound():
    limits = {"each": Limit(1), "one": Limit(1)}
    with open_env(EnvConfig(Costly, limits=limits), 2) as env:
        env.reset(ROWS, ROWS)
        fields = env.step(ROWS, idle(env)).fields
    assert fields["charge/each"].tolist() == [[1, 3]] * 2 and fields["charge/one"].tolist() == [[4, 4]] * 2
    with open_env(EnvConfig(Costly, limits={"each": Limit(2, 0.1)}), 2) as env:
        env.reset(ROWS, ROWS)
        assert [env.step(ROWS, idle(env)).fields["charge/each"][0, 0] for _ in range(3)] == [0, 1, 1]


def test_random_play_finds_the_numbers_and_whether_rewards_are_the_agents_own():
    assert reported_numbers(EnvConfig(Costly), ["each", "none"])["each"][:2] == [3, 3]
    for plant, differ in ((chargers.Chargers, True), (dispatch.Dispatch, False)):
        with open_env(EnvConfig(plant), 1) as env:
            assert with_habits(env.spec, EnvConfig(plant), 0).own_rewards == differ


class Waiting(stubs.Stub):
    def info(self, agent):
        return {"acting": agent == "agent_0"}

    def step(self, actions):
        assert list(actions) == ["agent_0"]
        return super().step({agent: actions[agent] for agent in self.agents})


def test_an_agent_without_a_decision_looks_on_and_is_given_no_action():
    with open_env(EnvConfig(Waiting), 2) as env:
        env.reset(ROWS, ROWS)
        seen = env.step(ROWS, idle(env)).observation
        assert seen["acting"][0].tolist() == [True, False] and seen["alive"].all() and seen["obs"][0, 1].any()
        assert seen["legal"][0, 1].sum() == 1
        codec = Codec(env.spec)
        codec.encode(env.own_observations(0), env.own_infos(0))
    actions = codec.decode({"actions": np.array([[2], [2]])})
    assert actions == {"agent_0": 2} and actions["agent_1"] == 0


def test_under_a_negative_bound_an_episode_is_charged_for_ending_above_it():
    sums, ended = np.array([-50, -50, -150]), np.array([False, True, True])
    assert Limit(-100, 0.05).step_charges(-np.ones(3), -np.ones((3, 1)), sums, ended)[:, 0].tolist() == [
        0,
        1,
        0,
    ]
