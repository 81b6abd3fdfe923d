"""The numbers in `info`: sums over an episode, last steps, and flags that only some episodes report."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from marl.runners.tally import Tally
from marl_envs import EnvError
from marl_envs.config import EnvConfig
from marl_envs.metrics import average_metrics, reduction
from marl_envs.team import open_env
from tests.envs import stubs
from tests.envs.support import one, play


class Wearing(stubs.Trio):
    """Two of three agents report a cost, of 1 and 2, in each step but the last. All report the heat."""

    def info(self, agent):
        costs = {"agent_0": 1, "agent_1": np.float32(2)} if self.t < self.length else {}
        return {"heat": self.t, "wear": {"belt": 2}} | ({"cost": costs[agent]} if agent in costs else {})


class WearingBatch(stubs.Counter):
    def step(self, rows, actions):
        step = super().step(rows, actions)
        step.metrics = {at: {"cost": 1.5, "heat": self.t[row]} for at, row in enumerate(rows)}
        return step


class WearingPair(gymnasium.Env):
    observation_space = action_space = spaces.Tuple([spaces.Discrete(2)] * 2)

    def __init__(self, cost):
        self.cost = cost

    def reset(self, seed=None, options=None):
        self.t = 0
        return (0, 0), {"cost": 100}

    def step(self, actions):
        self.t += 1
        return (0, 0), (0, 0), False, self.t == 4, {"cost": self.cost}


def metrics_of(env):
    _, steps = play(env)
    assert not any(step.metrics for step in steps[:-1])
    return steps[-1].metrics[0]


@pytest.mark.parametrize("settings", [{}, {"timeout": 60}, {"isolate": True}])
def test_cost_is_summed_over_each_episode_and_other_numbers_are_the_last_steps(settings):
    with one(Wearing, **settings) as env:
        play(env, most=2)  # an episode that is left unfinished
        assert metrics_of(env) == metrics_of(env) == {"cost": 6, "heat": 5, "wear.belt": 2}


def test_the_summed_names_are_a_setting():
    env = one(Wearing, summed=("heat", "wear.belt"), max_episode_steps=3)
    assert metrics_of(env) == {"cost": 1.5, "heat": 6, "wear.belt": 6}
    assert [reduction(name, env.summed) for name in ("heat", "cost")] == ["sum", "last"]
    assert [reduction(name) for name in ("cost", "cost_when_reported", "won")] == ["sum", "sum", "last"]


@pytest.mark.parametrize("cost", [1.5, [1, 2], np.array([1, 2]), {"agent_0": 1, "agent_1": 2}])
def test_one_info_for_the_team_may_hold_the_cost_of_each_agent(cost):
    assert metrics_of(one(WearingPair, args={"cost": cost}))["cost"] == 6


def test_a_cost_that_is_no_number_is_not_left_out_of_the_sum_in_silence():
    with pytest.raises(EnvError, match=r"NaN .* 'cost' at step 1"):
        play(one(WearingPair, args={"cost": np.nan}))


def test_each_row_of_a_batched_env_has_its_own_sum():
    env = open_env(EnvConfig(WearingBatch, max_episode_steps=2), 3)
    env.reset(np.arange(3), np.arange(3))
    ended = [
        env.step(np.array(rows), {"actions": np.zeros((2, 2, 1), np.int32)}).metrics
        for rows in ([0, 2], [1, 2])
    ]
    assert ended == [{}, {1: {"cost": 3, "heat": 2}}]


EPISODES = [{"won": 1, "margin": 4}, {"won": 1, "cost": 5}, {"won": 0, "margin": 0}, *[{}] * 97]
MEANS = {"won": 0.02, "won_when_reported": 2 / 3, "cost": 0.05, "cost_when_reported": 5, "margin": 2}


def test_a_flag_or_a_sum_counts_as_0_where_it_is_absent():
    assert average_metrics(EPISODES) == (MEANS, {"won": 3, "cost": 1, "margin": 2})


def test_a_flag_that_only_some_agents_set_is_still_a_flag():
    class Half(stubs.Stub):
        def info(self, agent):
            return {"home": agent == "agent_0"}

    assert average_metrics([metrics_of(one(Half)), {}])[0] == {"home": 0.25, "home_when_reported": 0.5}


def test_training_metrics_are_averaged_alike_and_a_row_without_a_win_says_0():
    actor, tally = Tally(), Tally()
    actor.add({"return_mean": 0}, 100)
    for metrics in EPISODES:
        actor.add_info(metrics)
    tally.merge(actor.sums)
    counts = {"won_episodes": 3, "cost_episodes": 1, "margin_episodes": 2}
    assert tally.take() == {"return_mean": 0} | {f"info_{k}": v for k, v in (MEANS | counts).items()}
    assert tally.take() == {}
    tally.add({"return_mean": 0}, 10)
    zeros = ("return_mean", "info_won", "info_won_episodes", "info_cost", "info_cost_episodes")
    assert tally.take() == dict.fromkeys(zeros, 0)
