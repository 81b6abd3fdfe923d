"""Rules with memory, rule classes, and the actions that rules give."""

import threading

import h5py
import numpy as np
import pytest
from gymnasium import spaces

import marl
from marl.agents.agent import TeamAgent
from marl.agents.controller import Controlled, Controller
from marl.evaluation.collection import collect
from marl.evaluation.pools import Sources, fill_role
from marl.evaluation.scoring import evaluate, play
from marl.runners.seats import Pool
from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs

HERE = "tests.evaluation.test_rules"


class Taps(stubs.Stub):
    """For three steps, each agent is paid the flow of both taps."""

    does = spaces.Box(0, 10, (1,))

    def __init__(self):
        super().__init__(length=3)

    def info(self, agent):
        return {"wanted": 2.0 if agent == "agent_0" else 3.0}

    def reward(self, agent, action):
        return float(sum(flow[0] for flow in self.last_actions.values()))


calls, lock, noise = 0, threading.Lock(), np.random.default_rng(0)


def _next():
    global calls
    calls += 1
    return calls


def counting(observation):
    with lock:
        return _next()


def remembering(observation, seen=[]):  # noqa: B006
    seen.append(observation)
    return len(seen)


def _closure():
    count = 0

    def rule(observation):
        nonlocal count
        count += 1
        return count

    return rule


class Counting:
    def __init__(self):
        self.count = 0

    def __call__(self, observation):
        self.count += 1
        return self.count


class Named:
    def __init__(self, agent):
        self.extra = {"agent_0": 0, "agent_1": 4}[agent]

    def __call__(self, observation, info):
        return info["wanted"] + self.extra


def obedient(observation, info):
    return info["wanted"]


def excessive(observation):
    return 500 if observation[1] == 0 else 1


closure, instance = _closure(), Counting()


def team(rule, env=Taps, episodes=6):
    """Plays three envs side by side, and gives the evaluation and the share of clipped actions."""
    with open_env(EnvConfig(env), 3) as opened:
        selector = Controlled(Controller(rule), opened)
        return play(opened, TeamAgent(selector, 3), np.arange(episodes)), selector.clipped


def against(rule, env=Taps):
    """Each step of three envs in which `agent_0` does nothing."""
    config, rows = EnvConfig(env, team="agent_0", others=Pool()), np.arange(3)
    with open_env(config, 3) as opened:
        fill_role(opened.others, "opponents", ["self"], Sources(Controller(rule)), None, sample=False)
        idle = {
            key: np.full((3, *shape), -1, kind) for key, (shape, kind) in opened.spec.action_layout().items()
        }
        idle = idle if "controls" in idle else {"actions": idle["actions"] + 1}
        opened.reset(rows, rows)
        return [opened.step(rows, idle) for _ in range(3)]


@pytest.mark.parametrize("rule", [counting, remembering, closure, instance])
def test_a_function_starts_each_episode_afresh(rule):
    assert team(rule)[0].returns == pytest.approx([2 * 21] * 6)  # both agents count: 1 to 6
    assert np.allclose([step.reward for step in against(rule)], [[1] * 3, [2] * 3, [3] * 3])


def test_one_episode_scores_as_twenty_equal_ones():
    scores = [evaluate(f"{HERE}:counting", n, settings={"env": f"{HERE}:Taps"}).return_mean for n in (1, 20)]
    assert scores == pytest.approx([42, 42])


def test_a_functions_random_numbers_go_on_from_episode_to_episode():
    assert len(set(team(lambda observation: noise.random())[0].returns)) == 6


def test_a_class_is_built_for_each_agent_and_episode():
    assert team(Counting)[0].returns == pytest.approx([2 * 12] * 6)  # each agent counts: 1 to 3
    assert np.allclose([step.reward for step in against(Counting)], [[1] * 3, [2] * 3, [3] * 3])


def test_a_rule_may_ask_for_its_agents_name_and_info():
    assert team(obedient)[0].return_mean == pytest.approx(2 * 3 * (2 + 3))
    assert team(Named)[0].return_mean == pytest.approx(2 * 3 * (2 + 7))
    assert against(Named)[0].reward.tolist() == [7] * 3


def test_in_a_batched_env_the_info_holds_the_mask():
    def last_legal(observation, info):
        return np.flatnonzero(info["action_mask"])[-1]

    with open_env(EnvConfig("games/predator_prey"), 1) as env:
        row = np.zeros(1, int)
        seen = env.reset(row, row)
        actions = TeamAgent(Controlled(Controller(last_legal), env), 1).act(row, seen)["actions"]
    assert actions[0, :, 0].tolist() == [np.flatnonzero(mask)[-1] for mask in seen["legal"][0]]


def test_a_class_that_cannot_be_called_is_refused():
    with pytest.raises(marl.InputError, match="__call__"):
        Controller(Taps)


def test_actions_beyond_their_bounds_are_clipped_and_counted(tmp_path):
    result, clipped = team(excessive)
    assert (result.return_mean, clipped) == pytest.approx((2 * 2 * 12, 1 / 3))
    steps = against(excessive)
    assert steps[0].reward[0] == 10 and steps[-1].metrics[0]["opponents_clipped"] == pytest.approx(1 / 3)
    collect(f"{HERE}:excessive", tmp_path / "d.h5", 1, settings={"env": f"{HERE}:Taps"})
    with h5py.File(tmp_path / "d.h5") as file:
        assert file["controls"][0, :, 0, 0] == pytest.approx([1, -0.8, -0.8])


@pytest.mark.parametrize("choice", [1.9, -1, None])
@pytest.mark.parametrize("side", [team, against])
def test_a_choice_that_is_none_of_the_spaces_is_an_error(side, choice):
    with pytest.raises(marl.EnvError, match=f"action {choice} of agent"):
        side(lambda observation: choice, stubs.Stub)


def test_an_opponent_keeps_to_its_mask():
    class Masked(stubs.Stub):
        def info(self, agent):
            return {"action_mask": [1, 1, 0]}

    with pytest.raises(marl.EnvError, match="mask forbids"):
        against(lambda observation: 2, Masked)
