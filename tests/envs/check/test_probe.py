"""The env checker: its facts, and each mistake that it looks for."""

import json
import random
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo.test import parallel_api_test

from marl_envs import spec_from_spaces
from marl_envs.check import probe as check
from marl_envs.check.bounds import wide_bounds
from marl_envs.check.probe import check_env
from marl_envs.config import EnvConfig
from marl_envs.loading.names import load_object
from tests.envs import stubs

WAREHOUSE = f"{Path(__file__).parents[3]}/examples/warehouse.py:make_env"


def report_on(env, **settings):
    return check_env(EnvConfig(env, **settings), episodes=6, seconds=60)


def test_the_example_is_a_sound_env():
    report = report_on(WAREHOUSE)
    assert (report.problems, report.masks, report.repeats) == ([], "observation", True)
    assert (report.episodes, report.length_mean, list(report.metrics)) == (6, 30, ["delivered"])
    data = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert (data["agents"], data["state_source"], data["ok"]) == (["robot_0", "robot_1"], "env", True)
    assert data["action_spaces"]["robot_0"] == "Discrete(5)"
    assert data["steps_per_second"] > 0
    parallel_api_test(load_object(WAREHOUSE)())


def test_a_batched_env_is_checked_too():
    report = report_on(stubs.Counter)
    assert (report.kind, report.length_max, report.ok) == ("batched", 3, True)


class Outside(stubs.Stub):
    sees = spaces.Box(0, 0.5, (2,))


class Unseeded(stubs.Stub):
    def observe(self, agent):
        return np.array([random.SystemRandom().random(), 0], np.float32)


class Leaky(stubs.Stub):
    wear = 0

    def reward(self, agent, action):
        self.wear += 1
        return self.wear


class OldReset(stubs.Stub):
    state = None

    def reset(self, seed=None, options=None):
        return super().reset(seed)[0]


class FourValues(stubs.Stub):
    def step(self, actions):
        return super().step(actions)[:4]


class Endless(stubs.Stub):
    def __init__(self):
        super().__init__(length=10**9)


@pytest.mark.parametrize(
    ("stub", "what", "remedy"),
    [
        (Outside, "outside its space", "widen"),
        (stubs.NanAtSeven, "NaN in the observation of agent 'agent_1'", "division by zero"),
        (Unseeded, "Seeding does not repeat", "generator"),
        (Leaky, "depends on the ones before it", "reset()"),
        (Endless, "never ends", "max_episode_steps"),
        (stubs.NoLegalAction, "no legal action", "Correct"),
        (stubs.Raising, "the conveyor jammed", "Correct"),
        (OldReset, "reset() must return", "Correct"),
        (FourValues, "five dicts", "Correct"),
    ],
)
def test_each_mistake_is_found_with_its_remedy(stub, what, remedy, monkeypatch):
    monkeypatch.setattr(check, "_ENDLESS_STEPS", 300)
    report = report_on(stub, team_reward="mean")
    assert not report.ok
    assert all(what in problem.what and remedy in problem.remedy for problem in report.problems)


def test_equal_rewards_may_be_shares_or_copies():
    ((severity, what, remedy),) = report_on(stubs.Trio).problems
    assert (severity, "cannot tell" in what) == ("warning", True)
    assert "For shares, keep team_reward at sum. For copies, set it to mean" in remedy
    assert not report_on(stubs.Trio, team_reward="mean").problems
    assert not report_on(stubs.Skirmish).problems


def test_a_check_that_runs_out_of_time_says_so():
    report = check_env(EnvConfig(Endless, team_reward="mean"), seconds=0)
    assert (report.episodes, report.return_mean, report.ok) == (0, None, True)
    assert "had not ended" in report.problems[0].what


def test_an_image_that_stays_black_draws_a_warning():
    class Dark(stubs.Stub):
        sees = spaces.Box(0, 255, (4, 4), np.uint8)

        def observe(self, agent):
            return np.zeros((4, 4), np.uint8)

    assert "always black" in report_on(Dark, team_reward="mean").problems[0].what


def only_warning(env, episodes=6, **settings):
    ((severity, what, remedy),) = check_env(
        EnvConfig(env, team_reward="mean", **settings), episodes=episodes, seconds=60
    ).problems
    assert severity == "warning"
    return f"{what} {remedy}"


def test_inputs_in_raw_units_draw_a_warning():
    class Plant(stubs.Stub):
        sees = spaces.Dict(flow=stubs.vector(1), meters=stubs.vector(2))

        def observe(self, agent):
            return {"flow": [0.5], "meters": [1, -86_400]}

    assert "entry 1 of 'meters' reaches 86,400" in only_warning(Plant)


def test_a_grid_of_floats_is_pointed_out():
    class Map(stubs.Stub):
        sees = spaces.Box(0, 1, (5, 5, 2))

        def observe(self, agent):
            return np.ones((5, 5, 2), np.float32)

    assert "set images to obs" in only_warning(Map)
    assert not report_on(Map, team_reward="mean", images=("obs",)).problems


def test_sides_show_in_names_in_rewards_that_cancel_and_in_opposed_returns():
    class Armies(stubs.Stub):
        names = ("red_0", "red_1", "blue_0")

    class Duel(stubs.Stub):
        def reward(self, agent, action):
            return 1.0 if agent == "agent_0" else -1.0

    class Tug(stubs.Stub):
        names = ("north_0", "south_0")

        def start(self):
            self.pull = self.rng.normal()

        def reward(self, agent, action):
            return -0.1 + (self.pull if agent == "north_0" else -2 * self.pull)

    assert "team: blue or red" in only_warning(Armies)
    assert "team: agent_0 or agent_1" in only_warning(Duel)
    assert "team: north or south" in only_warning(Tug, episodes=10)
    assert not report_on(Armies, team_reward="mean", team=("red", "blue")).problems


def test_a_number_that_only_some_episodes_report_comes_with_its_count():
    report = check_env(EnvConfig(stubs.RareWinner, team_reward="mean"), episodes=20)
    wins = sum(np.random.default_rng(seed).random() < 0.25 for seed in range(20))
    assert report.metrics == {"margin": 3, "won": wins / 20, "won_when_reported": 1}
    assert (report.metric_counts["won"], report.problems) == (wins, [])


@pytest.mark.parametrize(("bound", "text"), [(100, "-100 to 100"), (1e6, "-1,000,000 to 1,000,000")])
def test_wide_action_bounds_are_named(bound, text):
    class Crane(stubs.Stub):
        does = spaces.Dict(grip=spaces.Box(0, 1, (1,)), swing=spaces.Box(-bound, bound, (2,)))

    assert f"'swing' of agent 'agent_0' has the wide bounds {text}" in only_warning(Crane)


@pytest.mark.parametrize(("low", "high"), [(0, 100), (-np.inf, np.inf), (0, np.finfo("f4").max)])
def test_a_percentage_and_an_open_end_are_no_wide_bounds(low, high):
    space = spaces.Box(low, high, (1,))
    assert wide_bounds(spec_from_spaces({"a": stubs.vector(1)}, {"a": space})) is None


@pytest.mark.parametrize(
    ("stub", "parts"),
    [
        (stubs.DictObs, {"cue": (3,), "position": (2,), "camera": (12, 12, 3)}),
        (stubs.Largest, {"clock": (1,), "entities": (3, 2)}),
        (stubs.Unlike, {"other": (11,)}),
    ],
)
def test_the_names_that_a_network_reads_are_listed(stub, parts):
    assert report_on(stub).to_json()["parts"] == parts
