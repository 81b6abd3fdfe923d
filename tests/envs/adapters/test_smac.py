"""What SMAC and SMACv2 get wrong, on a fake that keeps their books as they do."""

import random
import sys

import numpy as np
import pytest

from marl_envs import InputError
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvWarning
from marl_envs.team import open_env, open_evaluation_env
from tests.envs import stubs
from tests.envs.support import ROW, choose, ending, one, play, total


class StarCraft(stubs.Skirmish):
    """Until an episode has ended, each reset launches the game and adds to the rewards' divisor."""

    launches = []

    def __init__(self, seed=None, crash_at=None):
        self._seed, self.crash_at = seed, crash_at
        self._episode_count = self.force_restarts = self.max_reward = 0

    def reset(self):
        if self._episode_count == 0:
            self.launches.append(self._seed)
            self.max_reward += 5
        return super().reset()

    def step(self, actions):
        if self.t == self.crash_at:
            self.force_restarts += 1
            return 0, True, {}
        reward, terminated, info = super().step(actions)
        self._episode_count += terminated
        return reward / self.max_reward, terminated, info


class Distribution:
    def __init__(self, inner=None):
        self.inner, self.rng = inner, np.random.default_rng()

    def generate(self):
        return self.rng.random() + random.random() + (self.inner.generate() if self.inner else 0)


class CapabilityWrapper:
    """SMACv2 writes into its arguments, and draws each episode's set-up from unseeded generators."""

    def __init__(self, capability_config):
        assert "n_units" not in capability_config["team_gen"]
        capability_config["team_gen"]["n_units"] = 2
        self.env, self.env_key_to_distribution_map = StarCraft(), {"team_gen": Distribution(Distribution())}

    def __getattr__(self, name):
        return getattr(self.env, name)

    def reset(self):
        self.drawn = self.env_key_to_distribution_map["team_gen"].generate()
        return self.env.reset()

    def get_state(self):
        return np.full(5, self.drawn)


V2 = (CapabilityWrapper, {"capability_config": {"team_gen": {}}})


@pytest.fixture(autouse=True)
def launches():
    StarCraft.launches.clear()
    return StarCraft.launches


@pytest.mark.parametrize(("stub", "args"), [(StarCraft, {}), V2])
def test_resets_before_the_first_ending_launch_once_and_leave_the_rewards_alone(stub, args, launches):
    env = one(stub, args=args)
    for seed in (7, 8):
        env.reset(ROW, np.array([seed]))
    assert (total(play(env, actions=choose(1, 1))[1]), launches) == (1, [7])


def test_a_seed_in_env_args_is_kept(launches):
    play(one(StarCraft, args={"seed": 42}))
    assert launches == [42]


def test_smacv2_draws_from_the_episodes_seed_and_leaves_env_args_alone():
    config, rows = EnvConfig(*V2), np.arange(3)
    states = open_env(config, 3).reset(rows, np.array([1, 2, 1]))["state"][:, 0]
    assert states[0] == states[2] != states[1]
    assert config.args == {"capability_config": {"team_gen": {}}}


def test_a_crash_of_the_game_is_a_truncation():
    with pytest.warns(EnvWarning, match="crashed"):
        _, steps = play(one(StarCraft, args={"crash_at": 1}))
    assert [ending(step) for step in steps] == [None, "truncated"]
    assert steps[-1].observation["alive"].all()


def test_evaluation_runs_two_games_at_most(launches):
    assert (open_evaluation_env(EnvConfig(StarCraft), 20).num_envs, launches) == (2, [])
    assert open_evaluation_env(EnvConfig(stubs.Skirmish), 20).num_envs == 20


@pytest.mark.parametrize("package", ["smac", "smacv2"])
def test_a_failed_import_says_how_to_install(package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=rf"(?s)--no-deps .*oxwhirl/{package} .*IMPLEMENTATION=python"):
        one(f"{package}.env:StarCraft2Env")
